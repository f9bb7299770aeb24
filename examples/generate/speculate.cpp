#include "generate/speculate.h"

#include <algorithm>

namespace generate {
namespace {

namespace td = tokendraw;

/// Records one request's rows of a verification, which end at the first idle one.
void recordRound(const td::Outputs& outputs, int64_t first_row, std::span<const int32_t> drafts,
                 Sequence& sequence, Completion& completion) {
  ++completion.target_calls;
  for (int64_t j = 0; j <= std::ssize(drafts); ++j) {
    if (outputs.status.at<td::Status>(first_row + j) == td::Status::kIdle) return;
    record(outputs, first_row + j, completion);
    if (completion.failed()) return;
    sequence.tokens.push_back(completion.draws.back().token);
    if (j < std::ssize(drafts) && drafts[j] >= 0) {
      ++completion.drafts_tested;
      if (drafts[j] == sequence.tokens.back()) ++completion.drafts_accepted;
    }
  }
}

}  // namespace

std::vector<Completion> speculate(Target& target, Drafter& drafter, int32_t draft_tokens,
                                  std::span<const td::Request> requests,
                                  const AfterStep& after_step) {
  td::DecoderConfig config = target.configFor(requests);
  config.max_drafts = draft_tokens;
  td::DynamicDecodeLayer decoder(config);
  td::OutputBuffers buffers(config.device, config.max_slots * (draft_tokens + 1),
                            config.max_top_logprobs);
  td::Allocator allocator(td::placeOf(config.device));
  const td::Buffer slot_buffer(allocator, td::DataType::kInt32, {config.max_slots});
  const td::Buffer counts(allocator, td::DataType::kInt32, {config.max_slots});
  const td::Buffer draft_space(allocator, td::DataType::kInt32, {config.max_slots, draft_tokens});
  CachedModel model(target.model());

  std::vector<Completion> completions;
  std::vector<Sequence> running;
  for (const td::Request& request : requests) {
    const td::Slot slot = decoder.add(request);
    completions.push_back({.request = completions.size(), .seed = decoder.seed(slot)});
    running.push_back({slot.index, request.prompt});
  }
  if (const auto shared = target.findShared(requests)) {
    model.prefill(*shared);
    drafter.prefill(*shared);
  }

  while (!running.empty()) {
    const td::Tensor slots = uploadSlots(running, &Sequence::slot, slot_buffer);
    const int32_t limit = std::min(draft_tokens, model.room(running));
    const Drafts drafts = drafter.propose(decoder, running, slots, limit, draft_space.tensor());

    const int32_t rows = drafts.width + 1;
    target.head().verify(
        decoder, model.forward(drafts.appendedTo(running, drafts.width), rows),
        {.slots = slots, .drafts = drafts.tensor, .draft_logits = drafts.logits},
        {.positions = buffers.outputs(), .counts = counts.tensor().slice(0, std::ssize(running))});
    buffers.fetch();
    const td::Outputs& outputs = buffers.take();

    for (int64_t i = 0; i < std::ssize(running); ++i) {
      recordRound(outputs, i * rows, drafts.of(i), running[i], completions[running[i].slot]);
    }
    std::erase_if(running, [&](const Sequence& sequence) {
      return completions[sequence.slot].status != td::Status::kRunning;
    });
    after_step(completions);
  }
  return completions;
}

}  // namespace generate
