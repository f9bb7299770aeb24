#include "generate/decode.h"

#include <algorithm>
#include <utility>

#include "gpt2/decoder_config.h"

namespace generate {

namespace td = tokendraw;

td::DecoderConfig configFor(const gpt2::Model& model, std::span<const td::Request> requests) {
  const int32_t top = std::ranges::max(requests, {}, &td::Request::top_logprobs).top_logprobs;
  td::DecoderConfig config = gpt2::decoderConfigFor(model);
  config.max_top_logprobs = std::clamp(top, 0, td::kMaxTopLogprobs);
  return config;
}

void record(const td::Outputs& outputs, int64_t row, Completion& completion) {
  completion.status = outputs.status.at<td::Status>(row);
  if (completion.failed()) return;
  Draw draw{outputs.tokens.at<int32_t>(row), outputs.logprobs.at<float>(row),
            outputs.sampled_logprobs.at<float>(row)};
  const std::span ids = outputs.top_ids.slice(row, 1).span<int32_t>();
  const std::span logprobs = outputs.top_logprobs.slice(row, 1).span<float>();
  for (size_t i = 0; i < ids.size() && ids[i] >= 0; ++i) draw.top.push_back({ids[i], logprobs[i]});
  completion.draws.push_back(std::move(draw));
}

std::vector<Completion> decode(gpt2::Model& model, std::span<const td::Request> requests,
                               const AfterStep& after_step) {
  const td::DecoderConfig config = configFor(model, requests);
  td::DynamicDecodeLayer decoder(config);
  td::OutputBuffers buffers(config.device, config.max_slots, config.max_top_logprobs);
  td::Allocator allocator(td::placeOf(config.device));
  const td::Buffer slot_buffer(allocator, td::DataType::kInt32, {config.max_slots});

  // Request i gets slot i, which serves as its sequence in the KV cache too.
  std::vector<Completion> completions;
  std::vector<gpt2::Run> runs;
  for (const td::Request& request : requests) {
    const td::Slot slot = decoder.add(request);
    completions.push_back({.seed = decoder.seed(slot)});
    runs.push_back({.sequence = slot.index, .tokens = request.prompt});
  }

  while (!runs.empty()) {
    const td::Tensor slots = uploadSlots(runs, &gpt2::Run::sequence, slot_buffer);
    decoder.step({.logits = model.forward(runs), .slots = slots}, buffers.outputs());
    buffers.fetch();
    const td::Outputs& outputs = buffers.take();

    std::vector<gpt2::Run> next_runs;
    for (int64_t row = 0; row < std::ssize(runs); ++row) {
      Completion& completion = completions[runs[row].sequence];
      record(outputs, row, completion);
      if (completion.status == td::Status::kRunning) {
        next_runs.push_back(runs[row].followedBy(completion.draws.back().token));
      } else {
        decoder.release(td::Slot{runs[row].sequence});
      }
    }
    runs = std::move(next_runs);
    after_step(completions);
  }
  return completions;
}

}  // namespace generate
