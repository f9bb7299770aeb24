#pragma once

#include <string>
#include <string_view>

#include "gpt2/config.h"
#include "gpt2/tokenizer.h"
#include "server/job.h"
#include "tokendraw/dynamic_decode_layer.h"

namespace server {

/// What a request is checked against.
struct Service {
  std::string model_name;
  gpt2::Config model;
  const gpt2::Tokenizer& tokenizer;
  tokendraw::DecoderConfig decoder;
};

/// Reads the body of /v1/completions, or throws a `Refusal`. The decoder accepts what it returns.
Order parseOrder(std::string_view body, const Service& service);

}  // namespace server
