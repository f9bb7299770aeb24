#pragma once

#include "gpt2/model.h"
#include "tokendraw/dynamic_decode_layer.h"
#include "tokendraw/lm_head.h"

namespace gpt2 {

/// A decoder with a slot for each of the model's sequences.
inline tokendraw::DecoderConfig decoderConfigFor(const Model& model) {
  return {.device = model.device(),
          .vocab_size = model.config().vocab_size,
          .max_slots = model.maxSequences(),
          .max_length = model.maxLength(),
          // Spinning OpenMP threads would take the cores from the model's BLAS threads.
          .threads = 1};
}

/// The whole LM head, with `rows` for each of the model's sequences.
inline tokendraw::LmHeadConfig headConfigFor(const Model& model, int32_t rows = 1) {
  return {.device = model.device(),
          .weights = model.headWeights(),
          .max_rows = model.maxSequences() * rows};
}

/// The seed of a prompt's sample number `index`. With steps of 1, seeds 7 and 8 would share
/// samples.
constexpr uint64_t seedOfSample(uint64_t seed, int32_t index) {
  return seed + index * uint64_t{0x9E3779B97F4A7C15};
}

}  // namespace gpt2
