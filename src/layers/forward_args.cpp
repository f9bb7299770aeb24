#include "layers/forward_args.h"

#include <algorithm>
#include <array>

namespace tokendraw {
namespace {

constexpr auto kKnownKeys = [] {
  auto keys = std::to_array<std::string_view>({"bad_words_list",
                                               "beam_search_diversity_rate",
                                               "cum_log_probs",
                                               "early_stopping",
                                               "embedding_bias",
                                               "end_id",
                                               "final_ids",
                                               "final_lengths",
                                               "final_log_probs",
                                               "final_scores",
                                               "finished",
                                               "frequency_penalty",
                                               "input_lengths",
                                               "ite",
                                               "len_penalty",
                                               "local_batch_size",
                                               "logits",
                                               "max_input_length",
                                               "min_length",
                                               "output_ids",
                                               "output_log_probs",
                                               "parent_ids",
                                               "presence_penalty",
                                               "random_seed",
                                               "repetition_penalty",
                                               "runtime_min_p",
                                               "runtime_top_k",
                                               "runtime_top_p",
                                               "sequence_length",
                                               "sequence_limit_length",
                                               "should_stop",
                                               "src_cache_indirection",
                                               "status",
                                               "step",
                                               "stop_words_list",
                                               "temperature",
                                               "tgt_cache_indirection",
                                               "top_p_decay",
                                               "top_p_min",
                                               "top_p_reset_ids"});
  std::ranges::sort(keys, TensorMap::KeyOrder());
  return keys;
}();

constexpr int64_t kMaxSteps = 1 << 24;

/// Reads one of the two maps.
class Reader {
 public:
  Reader(const TensorMap& map, const BatchShape& batch) : map_(map), batch_(batch) {}

  Argument tensor(std::string_view key) const { return checked(key, batch_.device); }
  Argument perRow(std::string_view key) const { return checked(key, batch_.device, batch_.rows()); }
  Argument hostScalar(std::string_view key) const { return checked(key, Device::kCpu, 1); }

  int32_t integer(std::string_view key, int64_t least, int64_t most,
                  std::optional<int64_t> otherwise = {}) const {
    const Argument argument = hostScalar(key);
    if (!otherwise) argument.required();
    const int64_t value = argument.column<int64_t>(otherwise.value_or(0))[0];
    requireWithin(key, value, least, most);
    return static_cast<int32_t>(value);
  }

  /// A tensor of shape [steps, N, W], or with its last two axes as one. Returns its steps.
  int64_t steps(const Argument& argument) const {
    const Shape& shape = argument.tensor().shape();
    argument.must(shape.rank() >= 2 && (shape[1] == batch_.size || shape[1] == batch_.rows()) &&
                      shape.elements() == shape[0] * batch_.rows(),
                  "have shape [steps, ", batch_.size, ", ", batch_.width, "]");
    return shape[0];
  }

  kernels::WordLists words(std::string_view key, bool may_share) const {
    const Argument argument = tensor(key);
    if (!argument) return {};
    const Shape& shape = argument.tensor().shape();
    const int64_t size = shape.rank() > 0 ? shape[shape.rank() - 1] : 0;
    const bool shared = may_share && shape == Shape{2, size};
    argument
        .must(shared || shape == Shape{batch_.size, 2, size}, "have shape [", batch_.size,
              ", 2, L]", may_share ? " or [2, L]" : "")
        .must(size <= kMaxSteps, "have an L of at most ", kMaxSteps);
    return {argument.pointer<int32_t>(), shared ? 0 : 2 * size, static_cast<int32_t>(size)};
  }

 private:
  Argument checked(std::string_view key, Device device,
                   std::optional<int64_t> elements = {}) const {
    Argument argument(key, map_.find(key));
    if (!argument) return argument;
    argument.reachableBy(device);
    if (elements) argument.withElements(*elements);
    return argument;
  }

  const TensorMap& map_;
  const BatchShape& batch_;
};

/// Returns the steps of `output_ids`.
int32_t readHistory(const Reader& in, const Reader& out, const BatchShape& batch,
                    kernels::BatchWindow& window) {
  const Argument output_ids = out.tensor("output_ids").required();
  const int64_t steps = out.steps(output_ids);
  require(steps >= 1 && steps <= kMaxSteps, "output_ids must have 1 to ", kMaxSteps, " steps, got ",
          steps);
  window.output_ids = output_ids.pointer<int32_t>();
  window.batch_size = batch.rows();
  window.width = batch.width;
  window.vocab_size = batch.vocab_size;
  window.step = window.max_input_length = in.integer("max_input_length", 0, steps - 1);
  window.input_lengths = in.perRow("input_lengths").pointer<int32_t>();
  return static_cast<int32_t>(steps);
}

void readWindow(const Reader& in, const BatchShape& batch, kernels::BatchJob& job) {
  kernels::BatchWindow& window = job.window;
  window.step = in.integer("step", window.max_input_length, job.max_length - 1);
  const int32_t requests = in.integer("local_batch_size", 1, batch.size, batch.size);
  const int32_t rows = requests * batch.width;
  window.first_row = rows * in.integer("ite", 0, batch.size / requests - 1, 0);

  const Argument logits = in.tensor("logits").required();
  const Shape flat{batch.rows(), batch.vocab_size_padded};
  const Shape& shape = logits.tensor().shape();
  logits.must(shape == flat || shape == Shape{batch.size, batch.width, batch.vocab_size_padded},
              "have shape [", batch.size, ", ", batch.width, ", ", batch.vocab_size_padded, "]");
  job.logits = checkLogits(logits.tensor().view(flat).slice(window.first_row, rows),
                           batch.vocab_size, batch.device);
}

void readBeams(const Reader& in, const Reader& out, const BatchShape& batch, ForwardArgs& args) {
  kernels::BatchJob& job = args.job;
  const kernels::BatchWindow& window = job.window;
  const Argument parents = out.tensor("parent_ids").required();
  job.parent_ids = parents
                       .must(out.steps(parents) == job.max_length, "have the ", job.max_length,
                             " steps of output_ids")
                       .pointer<int32_t>();

  const Argument target = out.tensor("tgt_cache_indirection");
  if (!target) return;
  const Argument source = in.tensor("src_cache_indirection").required();
  const Shape& shape = target.ofRank(3).tensor().shape();
  const int32_t requests = job.logits.rows / batch.width;
  target.must((shape[0] == requests || shape[0] == batch.size) && shape[1] == batch.width &&
                  shape[2] > window.step && shape[2] <= kMaxSteps,
              "have shape [", requests, ", ", batch.width, ", more than ", window.step, "]");
  requireApart("tgt_cache_indirection", target.tensor(), "src_cache_indirection",
               source.ofShape(shape).tensor());
  const int64_t skipped = shape[0] == requests ? 0 : window.first_row * shape[2];
  args.indirection = {
      .rows = job.logits.rows,
      .length = static_cast<int32_t>(shape[2]),
      .source = source.pointer<int32_t>() + skipped,
      .target = target.pointer<int32_t>() + skipped,
      .parents = job.parent_ids + int64_t{window.step} * window.batch_size + window.first_row,
      .positions = {window.step},
      .width = batch.width};
}

}  // namespace

bool isKnownKey(std::string_view key) {
  return std::ranges::binary_search(kKnownKeys, key, TensorMap::KeyOrder());
}

ForwardArgs readForwardArgs(const TensorMap& outputs, const TensorMap& inputs,
                            const BatchShape& batch) {
  const Reader in(inputs, batch);
  const Reader out(outputs, batch);
  ForwardArgs args;
  kernels::BatchJob& job = args.job;
  job.max_length = readHistory(in, out, batch, job.window);
  readWindow(in, batch, job);
  if (batch.width > 1) readBeams(in, out, batch, args);

  const Tensor bias =
      in.tensor("embedding_bias").ofFloats().withElements(batch.vocab_size_padded).tensor();
  job.bias = {bias.raw(), bias.type()};
  job.length_limits = in.tensor("sequence_limit_length")
                          .withElements(batch.size)
                          .ofType({DataType::kInt32, DataType::kUint32})
                          .column<int64_t>(kernels::kLargestInt);
  job.bad_words = in.words("bad_words_list", true);
  job.stop_words = in.words("stop_words_list", false);

  job.finished = out.perRow("finished").flags();
  job.sequence_lengths = out.perRow("sequence_length").pointer<int32_t>();
  job.cum_log_probs = out.perRow("cum_log_probs").pointer<float>();
  job.status = out.perRow("status").pointer<Status>();
  if (const Argument log_probs = out.tensor("output_log_probs")) {
    const int64_t generated = job.window.step - job.window.max_input_length;
    log_probs.must(out.steps(log_probs) > generated, "have at least ", generated + 1, " steps");
    job.step_log_probs = log_probs.pointer<float>() + generated * batch.rows();
    args.output_log_probs = log_probs.pointer<float>();
  }
  args.should_stop = out.hostScalar("should_stop").flags();
  return args;
}

kernels::GatherTask readGatherArgs(const TensorMap& outputs, const TensorMap& inputs,
                                   const BatchShape& batch) {
  const Reader out(outputs, batch);
  kernels::GatherTask task;
  task.max_length = readHistory(Reader(inputs, batch), out, batch, task.window);
  const Shape shape{batch.size, batch.width, task.max_length};
  task.ids = out.tensor("final_ids").required().ofShape(shape).pointer<int32_t>();
  requireApart("final_ids", outputs.at("final_ids"), "output_ids", outputs.at("output_ids"));
  task.log_probs = out.tensor("final_log_probs").ofShape(shape).pointer<float>();
  task.lengths = out.perRow("final_lengths").pointer<int32_t>();
  task.scores = out.perRow("final_scores").pointer<float>();
  return task;
}

}  // namespace tokendraw
