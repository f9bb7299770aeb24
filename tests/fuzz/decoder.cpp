// Call sequences on a decoder of the C interface. A twin gets only the calls that were accepted,
// and must answer alike: a refusal changes nothing.
#include <array>
#include <map>
#include <memory>

#include "c_calls.h"

namespace fuzz {
namespace {

constexpr int32_t kMaxRows = 12;
constexpr int32_t kMaxDrafts = 4;

td_ids listOf(const Ids& ids) { return {ids.data(), ids.size()}; }

/// Outputs, of which some are left out.
struct Report {
  Report(Choices& choices, int32_t rows) {
    outputs.rows = rows;
    outputs.top_width = choices.between(0, 3);
    outputs.tokens = integers.emplace_back(rows).data();
    for (int32_t** field : {&outputs.status, &outputs.stop_words, &outputs.ranks,
                            &outputs.kept_sizes, &outputs.parents}) {
      if (!choices.oneIn(4)) *field = integers.emplace_back(rows).data();
    }
    for (float** field : {&outputs.logprobs, &outputs.cum_logprobs, &outputs.sampled_logprobs}) {
      if (!choices.oneIn(4)) *field = reals.emplace_back(rows).data();
    }
    outputs.top_ids = integers.emplace_back(rows * outputs.top_width).data();
    outputs.top_logprobs = reals.emplace_back(rows * outputs.top_width).data();
  }

  td_outputs outputs{.size = sizeof outputs};
  std::vector<Ids> integers;
  std::vector<std::vector<float>> reals;
};

class Script {
 public:
  explicit Script(std::string_view bytes) : choices_(bytes) {}

  void run() {
    if (!create()) return;
    while (!choices_.spent()) {
      (this->*choices_.pick({&Script::add, &Script::add, &Script::step, &Script::step,
                             &Script::step, &Script::release, &Script::fork, &Script::rollBack,
                             &Script::append, &Script::draft, &Script::lookUp, &Script::verify,
                             &Script::hypotheses}))();
    }
    for (const auto& [slot, width] : widths_) compareStates(slot);
  }

 private:
  struct Destroy {
    void operator()(td_decoder* decoder) const { td_decoder_destroy(decoder); }
  };

  /// `answer` is what the call writes.
  template <class Call, class Answer = int>
  bool onBoth(const Call& call, const Answer& answer = {}) {
    if (!accepted(call(decoders_[0].get()))) return false;
    const Answer first = answer;  // NOLINT(performance-unnecessary-copy-initialization)
    check(call(decoders_[1].get()) == TD_OK);
    check(answer == first);
    return true;
  }

  bool create() {
    td_decoder_config_init(&config_, sizeof config_);
    config_.vocab_size = choices_.pick({7, 1, 2, 33, 256, 257, 700});
    config_.max_slots = kMaxRows - choices_.near(0, kMaxRows - 1) % 1000;
    config_.max_length = choices_.pick({40, 1, 2, 9});
    config_.max_top_logprobs = choices_.pick({3, 0});
    config_.max_end_ids = choices_.pick({3, 0});
    config_.max_word_tokens = choices_.pick({6, 0});
    config_.max_biases = choices_.pick({3, 0});
    config_.max_drafts = choices_.pick({kMaxDrafts, 1, 0});
    config_.threads = 1;
    const auto bias = choices_.logits(choices_.oneIn(4) ? config_.vocab_size : 0);
    config_.bias = {bias.data(), bias.size()};
    for (auto& decoder : decoders_) {
      td_decoder* made = nullptr;
      if (!accepted(td_decoder_create(&config_, &made))) return false;
      decoder.reset(made);
    }
    return true;
  }

  /// Few distinct ones, so that words and drafts come to match.
  Ids tokens(int32_t count) {
    const int32_t last = config_.vocab_size - 1;
    return choices_.ids(count, choices_.oneIn(4) ? 0 : std::max(last - 2, 0), last);
  }

  int32_t anySlot() {
    if (widths_.empty() || choices_.oneIn(8)) return choices_.near(-1, config_.max_slots - 1);
    return std::next(widths_.begin(), choices_.between(0, std::ssize(widths_) - 1))->first;
  }

  Ids lineUp(bool beams) {
    Ids slots;
    for (const auto& [slot, width] : widths_) {
      if (!choices_.oneIn(4) && (beams || width == 1)) slots.insert(slots.end(), width, slot);
    }
    if (slots.empty() || choices_.oneIn(8))
      slots.insert(slots.begin() + choices_.between(0, std::ssize(slots)), anySlot());
    slots.shrink_to_fit();
    return slots;
  }

  /// Valid until the next call of the script. The narrow types get whatever the bits make.
  td_logits logits(std::vector<float>& room, int32_t rows) {
    const int32_t pitch = config_.vocab_size + choices_.pick({0, 0, 1, 5});
    const td_type type = choices_.oneIn(8) ? choices_.near(TD_TYPE_FP16, TD_TYPE_BF16) : 0;
    room = choices_.logits(type == TD_TYPE_FP32 ? rows * pitch : (rows * pitch + 1) / 2);
    return {room.data(), type, TD_DEVICE_CPU, rows, pitch};
  }

  template <class Inputs>
  void feed(Inputs& inputs, int32_t rows) {
    inputs.logits = logits(logits_, rows);
    if (!choices_.oneIn(4)) return;
    inputs.mask_count = 2;
    inputs.mask_pitch = (config_.vocab_size + 31) / 32;
    mask_ = std::vector(2 * inputs.mask_pitch, choices_.between(0, 255) * 0x01010101U);
    mask_rows_ = choices_.ids(rows, -1, 1);
    inputs.mask = mask_.data();
    inputs.mask_rows = choices_.oneIn(4) ? nullptr : mask_rows_.data();
  }

  template <class Sampling>
  void chooseSampling(Sampling& sampling) {
    sampling.temperature = choices_.real({1, 0, 0.5F, 3});
    sampling.top_k = choices_.oneIn(2) ? choices_.near(-1, config_.vocab_size) : 0;
    sampling.top_p = choices_.real({1, 0.9F, 0.5F, 0.99999F});
    sampling.min_p = choices_.real({0, 0, 0.1F, 1});
  }

  td_draft_sampling draftSampling() {
    if (!choices_.oneIn(4)) return {};
    td_draft_sampling sampling{true, true, true, true};
    chooseSampling(sampling);
    return sampling;
  }

  td_words words(std::vector<Ids>& ids, std::vector<td_ids>& lists) {
    for (int32_t n = choices_.pick({0, 0, 1, 2}); n > 0; --n)
      lists.push_back(listOf(ids.emplace_back(tokens(choices_.pick({1, 2, 2, 3, 3, 0})))));
    return {lists.data(), lists.size()};
  }

  void add() {
    td_request request;
    td_request_init(&request, sizeof request);
    request.has_seed = true;
    request.seed = choices_.between(0, 255);
    if (choices_.oneIn(3)) {
      request.beam_width = choices_.near(2, 5);
      request.length_penalty = choices_.real({1, 0, -1, 32, -32});
      request.early_stopping = choices_.near(0, 2);
      request.diversity_rate = choices_.real({0, 0.5F, -1});
    } else {
      chooseSampling(request);
      request.top_logprobs = choices_.near(0, config_.max_top_logprobs);
    }
    request.logprobs = choices_.oneIn(2);
    if (choices_.oneIn(2)) {
      request.repetition_penalty = choices_.real({1, 2, 0.5F});
      request.presence_penalty = choices_.real({0, 1, -1});
      request.frequency_penalty = choices_.real({0, 1, -1});
      request.no_repeat_ngram_size = choices_.near(0, 3);
      request.min_new_tokens = choices_.near(0, 4);
      request.max_new_tokens = choices_.near(4, 40);
    }
    std::vector<Ids> ids;
    for (td_ids* list : {&request.prompt, &request.output, &request.end_ids})
      *list = listOf(ids.emplace_back(tokens(choices_.pick({0, 0, 0, 1, 3}))));
    std::array<std::vector<td_ids>, 2> lists;
    request.bad_words = words(ids, lists[0]);
    request.stop_words = words(ids, lists[1]);
    std::vector<td_bias> biases;
    for (const int32_t id : tokens(choices_.pick({0, 0, 1, 3})))
      biases.push_back({id, choices_.real({100, -100})});
    request.logit_bias = {biases.data(), biases.size()};
    int32_t slot = -1;
    if (onBoth([&](td_decoder* to) { return td_decoder_add(to, &request, nullptr, &slot); }, slot))
      check(widths_.emplace(slot, request.beam_width).second);
  }

  void release() {
    const int32_t slot = anySlot();
    const bool released = onBoth([&](td_decoder* to) { return td_decoder_release(to, slot, {}); });
    check(released == (widths_.erase(slot) == 1));
  }

  void fork() {
    const int32_t slot = anySlot();
    const uint64_t seed = choices_.between(0, 255);
    int32_t child = -1;
    if (onBoth([&](td_decoder* to) { return td_decoder_fork(to, slot, &seed, {}, &child); }, child))
      check(widths_.emplace(child, widths_.at(slot)).second);
  }

  void rollBack() {
    const int32_t slot = anySlot();
    const int32_t count = choices_.near(0, 4);
    onBoth([&](td_decoder* to) { return td_decoder_roll_back(to, slot, count, nullptr); });
  }

  void append() {
    const int32_t slot = anySlot();
    const Ids ids = tokens(choices_.pick({1, 0, 3, 16}));
    onBoth([&](td_decoder* to) { return td_decoder_append(to, slot, listOf(ids), nullptr); });
  }

  void step() {
    const Ids slots = lineUp(true);
    td_step_inputs inputs{.size = sizeof inputs, .slots = slots.data()};
    feed(inputs, std::ssize(slots));
    const Report report(choices_, std::ssize(slots));
    onBoth([&](td_decoder* to) { return td_decoder_step(to, &inputs, &report.outputs, nullptr); },
           report.integers);
    checkTokens(report.integers[0]);
  }

  void draft() {
    const Ids slots = lineUp(false);
    const int32_t width = choices_.between(1, kMaxDrafts);
    Ids drafts = tokens(std::ssize(slots) * width);
    td_draft_inputs inputs{.size = sizeof inputs,
                           .slots = slots.data(),
                           .drafts = drafts.data(),
                           .draft_width = width,
                           .index = choices_.near(0, width - 1),
                           .sampling = draftSampling(),
                           .for_rejection = choices_.oneIn(2)};
    feed(inputs, std::ssize(slots));
    onBoth([&](td_decoder* to) { return td_decoder_draft(to, &inputs, nullptr); }, drafts);
  }

  void lookUp() {
    const Ids slots = lineUp(false);
    const int32_t width = choices_.between(0, kMaxDrafts);
    Ids drafts(slots.size() * width);
    const td_lookup_inputs inputs{.size = sizeof inputs,
                                  .requests = static_cast<int32_t>(slots.size()),
                                  .draft_width = width,
                                  .slots = slots.data(),
                                  .drafts = drafts.data(),
                                  .min_ngram = choices_.near(1, 2),
                                  .max_ngram = choices_.near(2, 64)};
    onBoth([&](td_decoder* to) { return td_decoder_look_up_drafts(to, &inputs, {}); }, drafts);
    checkTokens(drafts);
  }

  void verify() {
    const Ids slots = lineUp(false);
    const auto requests = static_cast<int32_t>(slots.size());
    const int32_t width = choices_.between(0, kMaxDrafts);
    const Ids drafts = tokens(requests * width);
    const Ids draft_counts = choices_.ids(choices_.oneIn(2) ? requests : 0, 0, width);
    Ids parents(choices_.oneIn(3) ? drafts.size() : 0);
    for (int32_t i = 0; int32_t& parent : parents) parent = choices_.near(-1, i++ % width - 1);
    td_verify_inputs inputs{.size = sizeof inputs,
                            .requests = requests,
                            .draft_width = width,
                            .slots = slots.data(),
                            .drafts = drafts.data(),
                            .draft_counts = draft_counts.data(),
                            .draft_parents = parents.data()};
    const int32_t rows = requests * (width + 1);
    feed(inputs, rows);
    std::vector<float> draft_logits;
    if (choices_.oneIn(3)) {
      inputs.draft_logits = logits(draft_logits, requests * width);
      inputs.draft_sampling = draftSampling();
    }
    Report report(choices_, rows);
    const td_verify_outputs outputs{.size = sizeof outputs,
                                    .positions = &report.outputs,
                                    .counts = report.integers.emplace_back(requests).data(),
                                    .status = report.integers.emplace_back(requests).data(),
                                    .path = report.integers.emplace_back(rows).data()};
    onBoth([&](td_decoder* to) { return td_decoder_verify(to, &inputs, &outputs, nullptr); },
           report.integers);
    checkTokens(report.integers[0]);
  }

  void hypotheses() {
    const int32_t slot = anySlot();
    const int32_t rows = choices_.pick({5, 2, 0});
    const int32_t columns = choices_.pick({config_.max_length, 1, 0});
    Ids ids(rows * columns);
    std::vector<float> logprobs(ids.size());
    std::vector<float> scores(rows);
    td_hypotheses room{.size = sizeof room,
                       .rows = rows,
                       .columns = columns,
                       .tokens = ids.data(),
                       .logprobs = logprobs.data(),
                       .scores = scores.data()};
    onBoth([&](td_decoder* to) { return td_decoder_hypotheses(to, slot, nullptr, &room); }, ids);
    checkTokens(ids);
    for (int32_t i = 1; i < std::min(room.count, rows); ++i) check(scores[i - 1] >= scores[i]);
  }

  void compareStates(int32_t slot) {
    Ids ids(config_.max_length);
    td_slot_state state{.size = sizeof state};
    check(onBoth(
        [&](td_decoder* to) {
          std::ranges::fill(ids, -1);
          return td_decoder_state(to, slot, nullptr, &state, ids.data(), ids.size());
        },
        ids));
    checkTokens(ids);
  }

  void checkTokens(const Ids& ids) const {
    for (const int32_t id : ids) check(id >= -1 && id < config_.vocab_size);
  }

  Choices choices_;
  td_decoder_config config_{};
  std::array<std::unique_ptr<td_decoder, Destroy>, 2> decoders_;
  std::map<int32_t, int32_t> widths_;  ///< Of the requests, by slot.
  std::vector<float> logits_;
  std::vector<uint32_t> mask_;
  Ids mask_rows_;
};

}  // namespace

void run(std::string_view bytes) { Script(bytes).run(); }

}  // namespace fuzz
