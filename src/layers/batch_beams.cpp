// The beam searches of the TensorMap front.
#include "kernels/batch/beam_tasks.h"
#include "layers/batch_decoder.h"
#include "layers/beam_results.h"

namespace tokendraw {

void BatchDecoder::forwardBeams(ForwardArgs& args) {
  kernels::BatchJob& job = args.job;
  const kernels::BatchWindow& window = job.window;
  const int32_t rows = job.logits.rows;
  if (job.max_length > batch_.columns_length) {
    const auto layout =
        kernels::SlotLayout::of(vocab_size_, job.max_length, 0, 0, 0, 2 * batch_.width);
    batch_.column_memory =
        Buffer(allocator_, DataType::kUint8, {window.batch_size, layout.size}, stream_, true);
    batch_.columns = {static_cast<std::byte*>(batch_.column_memory.tensor().raw()), layout,
                      window.batch_size, vocab_size_};
    batch_.columns_length = job.max_length;
    std::ranges::fill(batch_.next_steps, kNoStep);
  }
  job.columns = batch_.columns;
  job.window.first_marks.capacity = kernels::TokenMarks::capacityFor(0, batch_.columns_length);
  const bool starts = window.step == window.max_input_length;
  if (starts || !readyFor(window, rows)) {
    require(starts || job.cum_log_probs != nullptr,
            "cum_log_probs is missing: a beam search needs it to go on from another step than the "
            "next");
    backend_.run(kernels::RebuildSearchTask{job, args.output_log_probs}, rows / window.width,
                 stream_);
  }
  backend_.draw(job, stream_);
  backend_.run(args.indirection, args.indirection.rows, stream_);
}

void BatchDecoder::gather(const TensorMap& outputs, const TensorMap& inputs) {
  requireSearch("gather");
  logUnknownKeys(inputs);
  logUnknownKeys(outputs);
  kernels::GatherTask task = readGatherArgs(outputs, inputs, shape());
  task.columns = batch_.columns;
  task.end_ids = endIds(inputs);
  backend_.run(task, batch_.size, stream_);
}

std::vector<Hypothesis> BatchDecoder::hypotheses(int32_t request) const {
  requireSearch("hypotheses");
  require(kernels::inRange(request, batch_.size), "the batch has no request ", request);
  return readHypotheses(backend_.device(), batch_.columns, request * batch_.width, allocator_,
                        stream_);
}

void BatchDecoder::requireSearch(const char* call) const {
  require(batch_.columns.memory != nullptr, call,
          " needs a call of setup with a beam_width above 1, and one of forward");
}

}  // namespace tokendraw
