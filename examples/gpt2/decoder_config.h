#pragma once

#include "gpt2/model.h"
#include "tokendraw/dynamic_decode_layer.h"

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

}  // namespace gpt2
