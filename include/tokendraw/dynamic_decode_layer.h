#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "tokendraw/beams.h"
#include "tokendraw/log.h"
#include "tokendraw/memory.h"
#include "tokendraw/outputs.h"
#include "tokendraw/request.h"
#include "tokendraw/shard.h"
#include "tokendraw/speculation.h"
#include "tokendraw/tensor_map.h"

namespace tokendraw {

/// A request's place in a decoder. `index` is what goes into `StepInputs::slots`.
struct Slot {
  int32_t index;
  bool operator==(const Slot&) const = default;
};

/// The entry of `StepInputs::slots` for a padding row.
inline constexpr int32_t kPaddingRow = -1;

struct DecoderConfig {
  Device device = Device::kCpu;
  int32_t vocab_size = 0;
  int32_t max_slots = 64;
  /// Prompt and output together.
  int32_t max_length = 4096;

  // Capacities per request.
  int32_t max_top_logprobs = 20;
  int32_t max_end_ids = 64;
  /// The tokens of all bad words together, and likewise of all stop words.
  int32_t max_word_tokens = 1024;
  int32_t max_biases = 1024;
  int32_t max_drafts = 8;

  /// Added to every row: empty, or one value per token.
  std::vector<float> bias = {};

  /// For the decoder's state, in the back end's place. Null picks the built-in one.
  Allocator* allocator = nullptr;
  /// For requests on their way to the GPU, in pinned memory. Null picks the built-in one.
  Allocator* host_allocator = nullptr;
  /// Orders the allocation and release of the state. It must outlive the decoder.
  Stream stream = nullptr;
  /// CPU threads across rows. 0 leaves the number to OpenMP.
  int32_t threads = 0;
  LogSink log_sink = {};
  /// With 1, slots keep no room for beams.
  int32_t max_beam_width = kMaxBeamWidth;
  /// For a vocabulary that is split over ranks. Construction is then a collective call.
  Shard shard = {};
};

/// All in memory that the back end can reach.
struct StepInputs {
  /// [rows, pitch >= vocab_size]; fp32, fp16 or bf16.
  Tensor logits = {};
  /// int32 [rows]: each row's slot, in any order, or `kPaddingRow`. A beam search fills
  /// `beam_width` consecutive rows, in beam order.
  Tensor slots = {};
  /// Optional int32 [masks, >= ceil(vocab_size / 32)]: bit t % 32 of word t / 32 allows token t.
  Tensor mask = {};
  /// Optional int32 [rows]: each row's mask, or -1 for none. Without it, row i has mask i.
  Tensor mask_rows = {};
};

/// A request's progress. A beam search has the tokens and the sum of its best hypothesis.
struct SlotState {
  std::vector<int32_t> tokens;  ///< The output so far, the ending token included.
  Status status;
  int32_t stop_word;  ///< Which stop word ended it, or -1.
  double cum_logprob;
};

/// Which filters a layer composes. It refuses a request that asks for another.
struct Filters {
  bool top_k;
  bool top_p;  ///< With min-p.
  bool beams = false;

  constexpr Filters operator|(Filters other) const {
    return {top_k || other.top_k, top_p || other.top_p, beams || other.beams};
  }
};

class BatchDecoder;
class SlotDecoder;

/// Decodes many requests step by step; build one of the layers named below. One thread uses it at a
/// time. On CUDA, calls enqueue their work on the stream given and do not wait, except `state`,
/// `tokens` and `hypotheses`; the caller orders calls made on different streams. Destruction waits
/// for the device.
class DecodeLayer {
 public:
  DecodeLayer(DecodeLayer&&) noexcept;
  DecodeLayer& operator=(DecodeLayer&&) noexcept;
  virtual ~DecodeLayer();

  /// Puts a request into the lowest free slot. A beam search takes the next free ones too.
  Slot add(const Request& request, Stream stream = nullptr);
  void release(Slot slot, Stream stream = nullptr);
  /// Copies a request, as it stands, into a new slot with another seed (by default a fresh one).
  Slot fork(Slot slot, std::optional<uint64_t> seed = {}, Stream stream = nullptr);
  /// Takes back the last `count` tokens of the output; a request that had ended goes on.
  void rollBack(Slot slot, int32_t count, Stream stream = nullptr);
  /// Commits tokens as if they had been drawn, up to the one that ends the request.
  void append(Slot slot, std::span<const int32_t> tokens, Stream stream = nullptr);

  /// Draws and commits one token per row. It is one kernel, allocates nothing and never waits, so
  /// a captured step serves any mix of requests.
  void step(const StepInputs& inputs, const Outputs& outputs, Stream stream = nullptr);

  // Speculation, which docs/speculation.md describes. These too allocate nothing and never wait.

  /// Draws each request's next draft with the request's own clocks. It commits nothing.
  void draft(const DraftInputs& inputs, Stream stream = nullptr);
  /// Drafts from each request's history. It commits nothing.
  void lookUpDrafts(const LookupInputs& inputs, Stream stream = nullptr);
  /// Commits each request's drafts as far as they stand, and one token more.
  void verify(const VerifyInputs& inputs, const VerifyOutputs& outputs, Stream stream = nullptr);

  SlotState state(Slot slot, Stream stream = nullptr) const;
  std::vector<int32_t> tokens(Slot slot, Stream stream = nullptr) const;
  /// A beam search's best sequences, best first; at most `beam_width`. While it runs, its live
  /// beams count as if they had ended. It waits for the stream.
  std::vector<Hypothesis> hypotheses(Slot slot, Stream stream = nullptr) const;
  uint64_t seed(Slot slot) const;
  int32_t freeSlots() const;

  /// Starts a batch. docs/fastertransformer.md lists the keys of these calls.
  void setup(int32_t batch_size, int32_t beam_width, const TensorMap* args);
  void forward(TensorMap* outputs, const TensorMap* inputs);
  /// Writes the beam searches' hypotheses as tensors. `hypotheses({n})` gives those of request n.
  void gather(TensorMap* outputs, const TensorMap* inputs);

 protected:
  DecodeLayer(Filters filters, const DecoderConfig& config);
  DecodeLayer(Filters filters, int32_t vocab_size, int32_t vocab_size_padded, int32_t end_id,
              Stream stream, Allocator& allocator, LogSink log_sink);

 private:
  SlotDecoder& slots() const;
  BatchDecoder& batch() const;

  std::unique_ptr<SlotDecoder> slots_;
  std::unique_ptr<BatchDecoder> batch_;
};

template <Filters kOwnFilters>
class SamplingLayer final : public DecodeLayer {
 public:
  static constexpr Filters kFilters = kOwnFilters;

  /// A layer driven through slots.
  explicit SamplingLayer(const DecoderConfig& config) : DecodeLayer(kFilters, config) {}

  /// A layer driven through `setup` and `forward`. The allocator's place picks the back end.
  SamplingLayer(int32_t vocab_size, int32_t vocab_size_padded, int32_t end_id, Stream stream,
                Allocator& allocator, LogSink log_sink = {})
      : DecodeLayer(kFilters, vocab_size, vocab_size_padded, end_id, stream, allocator,
                    std::move(log_sink)) {}
};

using TopKSamplingLayer = SamplingLayer<Filters{.top_k = true, .top_p = false}>;
using TopPSamplingLayer = SamplingLayer<Filters{.top_k = false, .top_p = true}>;
using BeamSearchLayer = SamplingLayer<Filters{.top_k = false, .top_p = false, .beams = true}>;
/// All in one, for any mix of requests.
using DynamicDecodeLayer = SamplingLayer<TopKSamplingLayer::kFilters | TopPSamplingLayer::kFilters |
                                         BeamSearchLayer::kFilters>;

}  // namespace tokendraw
