// `forward` with any word lists, lengths and history, with and without beams.
#include <optional>

#include "choices.h"
#include "tokendraw/tokendraw.h"

namespace fuzz {
namespace {

namespace td = tokendraw;

constexpr int32_t kVocabSize = 4;
constexpr int32_t kSteps = 8;

/// [lists, 2, size], mostly well formed.
Ids wordLists(Choices& choices, int32_t lists, int32_t size) {
  Ids planes = choices.ids(lists * 2 * size, 0, kVocabSize - 1);
  for (int32_t list = 0; list < lists; ++list) {
    int32_t end = 0;
    for (int32_t& entry : std::span(planes).subspan((2 * list + 1) * size, size)) {
      end += choices.between(1, 3);
      entry = choices.oneIn(16) ? choices.near(-1, size) : end <= size ? end : -1;
    }
  }
  return planes;
}

/// Whether a history ends in one of a list's words; nothing if the list is not well formed.
std::optional<bool> endsInWord(std::span<const int32_t> history, std::span<const int32_t> list) {
  const auto size = static_cast<int32_t>(list.size() / 2);
  bool found = false;
  int32_t begin = 0;
  for (const int32_t end : list.subspan(size)) {
    if (end != -1 && (begin < 0 || end <= begin || end > size)) return {};
    if (end != -1 && end - begin <= std::ssize(history))
      found |= std::ranges::equal(list.subspan(begin, end - begin), history.last(end - begin));
    begin = end;
  }
  return found;
}

}  // namespace

void run(std::string_view bytes) try {
  Choices choices(bytes);
  const int32_t batch = choices.between(1, 3);
  const int32_t width = choices.pick({1, 1, 2, 3});
  const int32_t rows = batch * width;
  const int32_t size = choices.between(1, 6);
  const bool shared = choices.oneIn(2);
  const Ids bad_words = wordLists(choices, shared ? 1 : batch, size);
  const Ids stop_words = wordLists(choices, batch, size);
  const Ids prompt_length{choices.between(0, 3)};
  const Ids lengths = choices.ids(rows, 0, prompt_length[0]);
  const Ids end_ids = choices.ids(batch, 0, kVocabSize - 1);
  const Ids min_length = choices.ids(1, 0, 3);
  const std::vector penalty{choices.real({1, 2})};
  Ids step = prompt_length;
  Ids ids = choices.ids(kSteps * rows, 0, kVocabSize - 1);
  Ids parents(ids.size());
  std::vector<td::Status> status(rows);
  std::vector<uint8_t> finished(rows);

  using td::Tensor;
  td::TensorMap inputs{
      {"bad_words_list",
       Tensor::of(bad_words).view(shared ? td::Shape{2, size} : td::Shape{batch, 2, size})},
      {"stop_words_list", Tensor::of(stop_words).view({batch, 2, size})},
      {"max_input_length", Tensor::of(prompt_length)},
      {"input_lengths", Tensor::of(lengths)},
      {"end_id", Tensor::of(end_ids)},
      {"min_length", Tensor::of(min_length)},
      {"repetition_penalty", Tensor::of(penalty)},
      {"step", Tensor::of(step)}};
  td::TensorMap outputs{{"output_ids", Tensor::of(ids).view({kSteps, batch, width})},
                        {"parent_ids", Tensor::of(parents).view({kSteps, batch, width})},
                        {"status", Tensor::of(status)},
                        {"finished", Tensor::of(finished)}};
  td::Allocator allocator(td::Place::kHost);
  td::DynamicDecodeLayer layer(kVocabSize, kVocabSize, 0, nullptr, allocator);
  layer.setup(batch, width, &inputs);

  for (; step[0] < kSteps; step[0] += choices.pick({1, 1, 1, 2})) {
    const std::vector<float> logits = choices.logits(rows * kVocabSize);
    inputs.insert("logits", Tensor::of(logits).view({batch, width, kVocabSize}));
    layer.forward(&outputs, &inputs);
    for (int32_t row = 0; width == 1 && row < rows; ++row) {
      if (status[row] != td::Status::kRunning || finished[row] != 0) continue;
      Ids history;
      for (int32_t at = 0; at <= step[0]; ++at) {
        if (at < lengths[row] || at >= prompt_length[0]) history.push_back(ids[at * rows + row]);
      }
      check(history.back() >= 0 && history.back() < kVocabSize);
      const auto list = std::span(bad_words).subspan(shared ? 0 : row * 2 * size, 2 * size);
      check(endsInWord(history, list) != true);
    }
  }
} catch (const td::Error& error) {
  check(error.code() == td::ErrorCode::kInvalidArgument);
}

}  // namespace fuzz
