#pragma once

#include <set>
#include <string>
#include <vector>

#include "layers/backend.h"
#include "layers/forward_args.h"
#include "layers/layer.h"
#include "layers/staging.h"
#include "utils/logger.h"

namespace tokendraw {

/// The TensorMap front of a `DecodeLayer`.
class BatchDecoder {
 public:
  BatchDecoder(int32_t vocab_size, int32_t vocab_size_padded, int32_t end_id, Stream stream,
               Allocator& allocator, LogSink log_sink, Layers layers);
  BatchDecoder(const BatchDecoder&) = delete;
  BatchDecoder& operator=(const BatchDecoder&) = delete;
  ~BatchDecoder() { backend_.drain(); }

  void setup(int32_t batch_size, int32_t beam_width, const TensorMap& args);
  void forward(const TensorMap& outputs, const TensorMap& inputs);
  void gather(const TensorMap& outputs, const TensorMap& inputs);
  std::vector<Hypothesis> hypotheses(int32_t request) const;

 private:
  static constexpr int64_t kNoStep = -1;

  /// What `setup` makes. It is replaced whole, so a refused call changes nothing.
  struct Batch {
    int32_t size = 0;
    int32_t width = 1;
    bool penalties = false;
    bool min_length = false;
    bool decay = false;
    Buffer records;
    Buffer merged_masks;
    Buffer end_ids;
    std::vector<int32_t> uploaded_end_ids;
    /// For each row, the step that its state is ready for.
    std::vector<int64_t> next_steps;
    Buffer mark_codes;
    Buffer mark_entries;
    uint32_t mark_capacity = 0;
    // For beams.
    Buffer column_memory;
    kernels::SlotStore columns;
    int32_t columns_length = 0;
  };

  void logUnknownKeys(const TensorMap& map);
  const int32_t* endIds(const TensorMap& inputs);
  void reserveMarks(int32_t max_length);
  /// Whether the window's state is that for its step.
  bool readyFor(const kernels::BatchWindow& window, int32_t rows) const;
  BatchShape shape() const;
  void forwardSequences(kernels::BatchJob& job);
  void forwardBeams(ForwardArgs& args);
  void requireSearch(const char* call) const;

  int32_t vocab_size_;
  int32_t vocab_size_padded_;
  int32_t default_end_id_;
  Stream stream_;
  Allocator& allocator_;
  Layers layers_;
  Logger logger_;
  Backend backend_;
  Allocator host_allocator_;
  Staging staging_;
  Batch batch_;
  std::set<std::string, std::less<>> unknown_keys_;
};

}  // namespace tokendraw
