#include "layers/speculation_layer.h"

#include "kernels/speculation/speculation_job.h"
#include "kernels/speculation/tasks.h"
#include "layers/arguments.h"

namespace tokendraw {
namespace {

using kernels::SpeculationJob;
using Mode = SpeculationJob::Mode;

/// An int32 tensor of one shape. It is required if `needed` and the shape is not empty.
int32_t* ids(const char* name, const Tensor& tensor, const Shape& shape, Device device,
             bool needed) {
  return Argument(name, tensor)
      .required(needed && shape.elements() > 0)
      .reachableBy(device)
      .ofShape(shape)
      .pointer<int32_t>();
}

kernels::SamplingOverrides checkOverrides(const DraftSampling& given, int32_t vocab_size) {
  kernels::SamplingOverrides overrides{{},
                                       given.temperature.has_value(),
                                       given.top_k.has_value(),
                                       given.top_p.has_value(),
                                       given.min_p.has_value()};
  requireTemperature("the drafter's temperature", given.temperature.value_or(1));
  requireTopK("the drafter's top_k", given.top_k.value_or(0));
  requireProbability("the drafter's top_p", given.top_p.value_or(1));
  requireProbability("the drafter's min_p", given.min_p.value_or(0));
  overrides.values =
      kernels::Sampling::of(given.temperature.value_or(1), given.top_k.value_or(0),
                            given.top_p.value_or(1), given.min_p.value_or(0), vocab_size);
  return overrides;
}

kernels::Speculation checkCall(const kernels::StepJob& state, const Tensor& slots,
                               const Tensor& drafts, int64_t width, int32_t max_drafts,
                               Device device) {
  require(width <= max_drafts, "drafts needs room for ", width, ", and max_drafts is ", max_drafts);
  const int64_t requests = slots.shape().elements();
  require(requests <= kMaxRows / (width + 1), "slots has too many entries: ", requests);
  kernels::Speculation call{state, {}};
  call.step.slots = ids("slots", slots, {requests}, device, true);
  call.drafts = {static_cast<int32_t>(requests), static_cast<int32_t>(width),
                 ids("drafts", drafts, {requests, width}, device, true)};
  return call;
}

/// K of a [n, K] tensor, or 0 if it is absent.
int64_t widthOf(const Tensor& drafts) {
  return Argument("drafts", drafts).ofRank(2) ? drafts.shape()[1] : 0;
}

/// Logits of shape [n, rows, pitch], as rows.
Tensor nodeRows(const char* name, const Tensor& logits, int64_t requests, int64_t rows,
                int32_t columns, Device device) {
  const Argument argument(name, logits);
  const Shape& shape = logits.shape();
  argument.required(columns > 0 || shape.rank() != 3).ofRank(3).ofFloats().reachableBy(device);
  argument.must(shape[0] == requests && shape[1] == rows && shape[2] >= columns, "have shape [",
                requests, ", ", rows, ", at least ", columns, "]");
  return {logits.place(), logits.type(), {requests * rows, shape[2]}, logits.raw()};
}

}  // namespace

void SpeculationLayer::draft(const DraftInputs& inputs, Stream stream) const {
  const Device device = backend_.device();
  const int32_t vocab_size = slots_.store.vocab_size;
  SpeculationJob job;
  job.mode = Mode::kDraft;
  job.call =
      checkCall(slots_, inputs.slots, inputs.drafts, widthOf(inputs.drafts), max_drafts_, device);
  job.logits = job.call.step.logits = checkLogits(inputs.logits, vocab_size, device);
  require(job.logits.rows == job.call.drafts.requests, "logits must have a row for each of the ",
          job.call.drafts.requests, " slots, got ", job.logits.rows);
  if (job.logits.rows == 0) return;
  require(kernels::inRange(inputs.index, job.call.drafts.width), "index must be in [0, ",
          job.call.drafts.width, "), got ", inputs.index);
  require(!inputs.for_rejection || !inputs.mask, "mask cannot be given with for_rejection");
  job.call.step.masks = checkMasks(inputs.mask, inputs.mask_rows, job.logits, device);
  job.draft_index = inputs.index;
  job.unedited = inputs.for_rejection;
  job.overrides = checkOverrides(inputs.sampling, vocab_size);
  backend_.draw(job, stream);
}

void SpeculationLayer::lookUp(const LookupInputs& inputs, Stream stream) const {
  const Device device = backend_.device();
  const auto call =
      checkCall(slots_, inputs.slots, inputs.drafts, widthOf(inputs.drafts), max_drafts_, device);
  const int32_t requests = call.drafts.requests;
  Argument("drafts", inputs.drafts).required(requests > 0);
  requireWithin("max_ngram", inputs.max_ngram, 1, kernels::LookupTask::kMaxNgram);
  requireWithin("min_ngram", inputs.min_ngram, 1, inputs.max_ngram);
  int32_t* counts = ids("draft_counts", inputs.draft_counts, {requests}, device, false);
  backend_.run(kernels::LookupTask{call, counts, inputs.min_ngram, inputs.max_ngram}, requests,
               stream);
}

void SpeculationLayer::verify(const VerifyInputs& inputs, const VerifyOutputs& outputs,
                              Stream stream) const {
  const Device device = backend_.device();
  const int32_t vocab_size = slots_.store.vocab_size;
  const int64_t width = widthOf(inputs.drafts);
  SpeculationJob job;
  kernels::Speculation& call = job.call;
  call = checkCall(slots_, inputs.slots, inputs.drafts, width, max_drafts_, device);
  const int32_t requests = call.drafts.requests;
  if (requests == 0) return;
  call.rows_per_request = call.drafts.width + 1;
  const bool split = shards_ != nullptr;
  const Tensor rows = nodeRows("logits", inputs.logits, requests, width + 1,
                               split ? shards_->columns() : vocab_size, device);
  job.logits = call.step.logits =
      split ? shards_->checkLogits(rows) : checkLogits(rows, vocab_size, device);
  call.drafts.counts = ids("draft_counts", inputs.draft_counts, {requests}, device, false);
  call.drafts.parents =
      ids("draft_parents", inputs.draft_parents, {requests, width}, device, false);
  call.step.masks = checkMasks(inputs.mask, inputs.mask_rows, job.logits, device);
  Argument("outputs.tokens", outputs.positions.tokens).required();
  call.step.outputs = checkOutputs(outputs.positions, job.logits.rows, device);
  const kernels::AcceptTask accept{
      call, static_cast<bool>(inputs.draft_logits),
      ids("outputs.counts", outputs.counts, {requests}, device, true),
      reinterpret_cast<Status*>(ids("outputs.status", outputs.status, {requests}, device, false)),
      ids("outputs.path", outputs.path, {requests, width + 1}, device, false)};
  if (device == Device::kCpu) {
    for (int32_t request = 0; request < requests; ++request) {
      require(call.step.slots[request] == -1 || !call.drafts.malformed<kernels::OneWorker>(request),
              "request ", request, " needs draft_counts in [0, ", width,
              "] and draft_parents that are -1 or earlier drafts");
    }
  }

  if (inputs.draft_logits) {
    require(!inputs.draft_parents,
            "draft_parents cannot be given with draft_logits: rejection sampling takes chains");
    require(!split, "draft_logits cannot be given with a split vocabulary: verify by token match");
    job.draft_logits = checkLogits(
        nodeRows("draft_logits", inputs.draft_logits, requests, width, vocab_size, device),
        vocab_size, device);
    SpeculationJob weigh = job;
    weigh.mode = Mode::kWeighDrafts;
    weigh.logits = job.draft_logits;
    weigh.unedited = true;
    weigh.overrides = checkOverrides(inputs.draft_sampling, vocab_size);
    backend_.draw(weigh, stream);
    job.mode = Mode::kReject;
  }
  if (split) {
    shards_->draw(job, stream);
  } else {
    backend_.draw(job, stream);
  }
  backend_.run(accept, requests, stream);
}

void acceptTokens(Device device, const AcceptTokensArgs& args, Stream stream) {
  const Shape shape =
      Argument("target_tokens", args.target_tokens).required().ofRank(3).tensor().shape();
  const Shape rows{shape[0], shape[1]};
  const int64_t steps =
      Argument("finished_steps", args.finished_steps).required().ofRank(3).tensor().shape()[0];
  require(rows.elements() <= kMaxRows && shape[2] <= kMaxRows && steps >= 1 && steps <= kMaxRows,
          "target_tokens and finished_steps must have at most ", kMaxRows, " rows and steps");
  const auto flags = [&](const char* name, const Tensor& tensor, const Shape& wanted) {
    return Argument(name, tensor).required().reachableBy(device).ofShape(wanted).flags();
  };
  const kernels::AcceptTokensTask task{
      .rows = static_cast<int32_t>(rows.elements()),
      .beam_width = static_cast<int32_t>(shape[1]),
      .max_drafts = static_cast<int32_t>(steps - 1),
      .max_length = static_cast<int32_t>(shape[2]),
      .drafts =
          ids("draft_tokens", args.draft_tokens, {shape[0], shape[1], steps - 1}, device, true),
      .targets = ids("target_tokens", args.target_tokens, shape, device, true),
      .context_lengths = ids("context_lengths", args.context_lengths, rows, device, true),
      .num_drafts = ids("num_drafts", args.num_drafts, {shape[0]}, device, true),
      .finished_steps = flags("finished_steps", args.finished_steps, {steps, shape[0], shape[1]}),
      .sequence_lengths = ids("sequence_lengths", args.sequence_lengths, rows, device, true),
      .finished = flags("finished", args.finished, rows),
      .finished_sum = ids("finished_sum", args.finished_sum, {1}, device, true),
      .bad_rows = ids("bad_rows", args.bad_rows, {1}, device, false)};
  for (int32_t row = 0; device == Device::kCpu && row < task.rows; ++row) {
    require(task.compared(row) >= 0, "row ", row,
            " has context_lengths, sequence_lengths or num_drafts out of range");
  }
  runOn(device, task, 1, stream);
}

}  // namespace tokendraw
