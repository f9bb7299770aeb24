// A layer owns one concern. It checks its part of a request and writes its part of the request's
// state. The kernel runs all layers' stages fused, so a layer adds no pass over the logits.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "kernels/batch/batch_job.h"
#include "kernels/slots/slot.h"
#include "layers/setup_args.h"
#include "tokendraw/dynamic_decode_layer.h"

namespace tokendraw {

/// A request on its way into a slot: the record, then the lists that layers append.
class SlotImage {
 public:
  explicit SlotImage(const DecoderConfig& config) : config_(config) {}

  const DecoderConfig& config() const { return config_; }

  /// Starts on the next request, keeping the memory.
  void clear();

  kernels::Extent append(std::span<const int32_t> values);
  /// Refuses, by `field`, ids outside the vocabulary.
  kernels::Extent appendIds(std::string_view field, std::span<const int32_t> ids);
  kernels::WordExtents appendWords(std::string_view field,
                                   const std::vector<std::vector<int32_t>>& words);

  /// The record and the lists, as the slot holds them.
  std::span<const std::byte> bytes();

  kernels::SlotRecord record;
  kernels::BeamSettings beams;

 private:
  const DecoderConfig& config_;
  std::vector<int32_t> words_;
};

class Layer {
 public:
  virtual ~Layer() = default;

  /// For a request that goes into a slot.
  virtual void admit(const Request& request, SlotImage& image) const = 0;

  /// For one request of a batch that is driven through tensor maps.
  virtual void setup(SetupArgs& /*args*/, int32_t /*row*/, kernels::BatchRecord& /*record*/) const {
  }
};

using Layers = std::vector<std::unique_ptr<const Layer>>;

std::unique_ptr<Layer> makePenaltyLayer();
std::unique_ptr<Layer> makeBanLayer();
std::unique_ptr<Layer> makeTemperatureLayer();
/// A filter that is not `enabled` refuses requests that ask for it.
std::unique_ptr<Layer> makeTopKLayer(bool enabled);
std::unique_ptr<Layer> makeTopPLayer(bool enabled);
std::unique_ptr<Layer> makeBeamLayer(bool enabled);
std::unique_ptr<Layer> makeStopCriteriaLayer();
std::unique_ptr<Layer> makeLogprobsLayer();

void requireIds(std::string_view field, std::span<const int32_t> ids, int32_t vocab_size);

/// Refuses, by `field`, more than `capacity` of something.
void requireRoom(std::string_view field, size_t count, std::string_view capacity_field,
                 int32_t capacity);

}  // namespace tokendraw
