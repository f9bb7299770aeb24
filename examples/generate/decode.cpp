#include "generate/decode.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "generate/beams.h"

namespace generate {
namespace {

namespace td = tokendraw;

/// A row of the batch. A request has one for each beam.
struct Row {
  size_t request;
  int32_t slot;
};

}  // namespace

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

std::vector<Completion> decode(Target& target, std::span<const td::Request> requests,
                               const AfterStep& after_step) {
  gpt2::Model& model = target.model();
  const td::DecoderConfig config = target.configFor(requests);
  td::DynamicDecodeLayer decoder(config);
  td::OutputBuffers buffers(config.device, config.max_slots, config.max_top_logprobs);
  td::Allocator allocator(td::placeOf(config.device));
  const td::Buffer slot_buffer(allocator, td::DataType::kInt32, {config.max_slots});

  std::vector<Completion> completions;
  std::vector<Row> rows;
  std::vector<gpt2::Run> runs;  // One for each row.
  for (const td::Request& request : requests) {
    const td::Slot slot = decoder.add(request);
    for (int32_t beam = 0; beam < request.beam_width; ++beam) {
      rows.push_back({completions.size(), slot.index});
      runs.push_back({.sequence = static_cast<int32_t>(runs.size()), .tokens = request.prompt});
    }
    completions.push_back({.request = completions.size(), .seed = decoder.seed(slot)});
  }

  std::vector<std::vector<td::Hypothesis>> hypotheses(requests.size());
  for (auto shared = target.findShared(requests); !runs.empty(); shared.reset()) {
    const td::Tensor hidden = shared ? model.prefill(*shared) : model.forward(runs);
    const td::Tensor slots = uploadSlots(rows, &Row::slot, slot_buffer);
    target.head().step(decoder, hidden, {.slots = slots}, buffers.outputs());
    buffers.fetch();
    const td::Outputs& outputs = buffers.take();

    std::vector<gpt2::Run> next_runs;
    for (int64_t row = 0, width = 0; row < std::ssize(rows); row += width) {
      const auto [request, slot] = rows[row];
      width = requests[request].beam_width;
      Completion& completion = completions[request];
      completion.status = outputs.status.at<td::Status>(row);
      if (width == 1) record(outputs, row, completion);
      if (completion.status == td::Status::kRunning) {
        std::ranges::move(followParents(model, std::span(runs).subspan(row, width),
                                        outputs.parents.slice(row, width).span<int32_t>(),
                                        outputs.tokens.slice(row, width).span<int32_t>()),
                          std::back_inserter(next_runs));
      } else {
        if (width > 1) hypotheses[request] = decoder.hypotheses(td::Slot{slot});
        decoder.release(td::Slot{slot});
      }
    }
    runs = std::move(next_runs);
    std::erase_if(rows, [&](const Row& row) {
      return completions[row.request].status != td::Status::kRunning;
    });
    after_step(completions);
  }

  std::vector<Completion> all;
  for (const Completion& completion : completions) {
    std::ranges::move(completionsOf(completion, hypotheses[completion.request]),
                      std::back_inserter(all));
  }
  return all;
}

}  // namespace generate
