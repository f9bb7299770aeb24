// Drives the TensorMap front with plain vectors.
#pragma once

#include <deque>

#include "rig.h"

namespace tokendraw::test {

inline constexpr int32_t kUnwritten = -7;

/// A host that keeps one map of inputs and one of outputs.
class Host {
 public:
  Host(Rig& rig, int32_t batch, int32_t vocab_size, int32_t max_length, int32_t padding = 0,
       int32_t width = 1)
      : layer(vocab_size, vocab_size + padding, 0, nullptr, rig.allocator(),
              [this](LogLevel, std::string_view message) { messages.emplace_back(message); }),
        rig_(rig),
        batch_(batch),
        width_(width),
        padding_(padding) {
    outputs.insert("output_ids",
                   rig.put(Ids(static_cast<size_t>(max_length) * batch * width, kUnwritten))
                       .view({max_length, batch, width}));
    set("max_input_length", Ids{0});
  }

  /// Adds a host tensor to the inputs.
  template <class T>
  void set(const std::string& key, const std::vector<T>& values) {
    inputs.insert(key, held_.emplace_back(clone(Tensor::of(values), host_)).tensor());
  }

  template <class T>
  void want(const std::string& key) {
    outputs.insert(key, rig_.put(std::vector<T>(static_cast<size_t>(batch_) * width_)));
  }

  template <class T>
  std::vector<T> get(const std::string& key) const {
    return toVector<T>(outputs.at(key));
  }

  Tensor idsAt(int32_t step) const { return outputs.at("output_ids").slice(step, 1); }
  void setup() { layer.setup(batch_, width_, &inputs); }

  /// Returns the step's row of `output_ids`.
  Ids forward(int32_t step, const Rows& rows, DataType type = DataType::kFp32) {
    const Tensor logits = rig_.logits(rows, {type, padding_});
    inputs.insert("logits", logits.view({batch_, width_, logits.shape()[1]}));
    set("step", Ids{step});
    layer.forward(&outputs, &inputs);
    return toVector<int32_t>(idsAt(step));
  }

  std::vector<std::string> messages;
  DynamicDecodeLayer layer;
  TensorMap inputs;
  TensorMap outputs;

 private:
  Rig& rig_;
  int32_t batch_;
  int32_t width_;
  int32_t padding_;
  Allocator host_{Place::kHost};
  std::deque<Buffer> held_;
};

inline Tensor wordLists(Rig& rig, const std::vector<Request>& requests,
                        std::vector<Ids> Request::* field) {
  constexpr int32_t kSize = 16;
  Ids planes(requests.size() * 2 * kSize, -1);
  for (int32_t* tokens = planes.data(); const Request& request : requests) {
    int32_t end = 0;
    int32_t* ends = tokens + kSize;
    for (const Ids& word : request.*field) {
      for (const int32_t id : word) tokens[end++] = id;
      *ends++ = end;
    }
    tokens += ptrdiff_t{2} * kSize;
  }
  return rig.put(planes).view({std::ssize(requests), 2, kSize});
}

}  // namespace tokendraw::test
