#include "server/engine.h"

#include <chrono>
#include <utility>

#include "gpt2/decoder_config.h"
#include "server/refusal.h"

namespace server {
namespace {

namespace td = tokendraw;

// A signal handler may not notify, so an idle engine looks up this often.
constexpr std::chrono::milliseconds kIdleWait(100);

}  // namespace

Engine::Engine(gpt2::Model& model, const gpt2::Tokenizer& tokenizer,
               const td::DecoderConfig& config, size_t max_waiting)
    : model_(model),
      tokenizer_(tokenizer),
      head_(gpt2::headConfigFor(model)),
      decoder_(config),
      buffers_(config.device, config.max_slots, config.max_top_logprobs),
      allocator_(td::placeOf(config.device)),
      row_slots_(allocator_, td::DataType::kInt32, {config.max_slots}),
      max_waiting_(max_waiting) {}

void Engine::submit(std::shared_ptr<Job> job) {
  const std::lock_guard lock(mutex_);
  if (closed_) throw Refusal(503, "the server is stopping");
  if (queue_.size() >= max_waiting_) throw Refusal(429, "the queue is full; try again later");
  queue_.push_back({std::move(job)});
  submitted_.notify_one();
}

Engine::Load Engine::load() const {
  const std::lock_guard lock(mutex_);
  return {running_, queue_.size()};
}

void Engine::run(const std::atomic<bool>& interrupted) {
  while (!interrupted) {
    while (const std::optional<Waiting> next = nextThatFits()) start(*next);
    if (!batch_.empty()) step();
    releaseEnded();
  }
}

void Engine::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  for (const Waiting& waiting : queue_) waiting.job->cancel();
  for (const Sequence& sequence : batch_) sequence.job->cancel();
}

// First come, first served, so that a large n does not starve.
std::optional<Engine::Waiting> Engine::nextThatFits() {
  std::unique_lock lock(mutex_);
  if (batch_.empty()) submitted_.wait_for(lock, kIdleWait, [&] { return !queue_.empty(); });
  std::erase_if(queue_, [](const Waiting& waiting) { return waiting.job->cancelled(); });
  if (queue_.empty()) return {};
  Waiting next = queue_.front();
  const Order& order = next.job->order();
  if (order.n > decoder_.freeSlots()) return {};
  if (++queue_.front().prompt == order.prompts.size()) queue_.pop_front();
  running_ += order.n;
  return next;
}

// The model reads the prompt once, but for its last token, which each choice feeds in the batch.
void Engine::start(const Waiting& waiting) {
  const Order& order = waiting.job->order();
  const td::Request request = order.requestFor(waiting.prompt);
  const td::Slot first = decoder_.add(request);

  std::vector<int32_t> context = request.prompt;
  context.append_range(request.output);
  const auto shared = static_cast<int32_t>(context.size()) - 1;
  const gpt2::Run prefill{
      .sequence = first.index, .tokens = {context.begin(), context.end() - 1}, .logit_rows = 0};
  if (shared > 0) model_.forward({&prefill, 1});

  for (int32_t i = 0; i < order.n; ++i) {
    const uint64_t seed = gpt2::seedOfSample(decoder_.seed(first), i);
    const td::Slot slot = i == 0 ? first : decoder_.fork(first, seed);
    model_.copySequence(first.index, slot.index, shared);
    gpt2::Run run{.sequence = slot.index, .position = shared, .tokens = {context.back()}};
    Choice choice(waiting.prompt * order.n + i, seed, tokenizer_, context, order.stop);
    batch_.push_back({waiting.job, std::move(run), std::move(choice)});
  }
}

void Engine::step() {
  std::vector<gpt2::Run> runs;
  std::vector<int32_t> slots;
  for (const Sequence& sequence : batch_) {
    runs.push_back(sequence.run);
    slots.push_back(sequence.run.sequence);
  }
  const td::Tensor row_slots = row_slots_.tensor().slice(0, std::ssize(slots));
  td::copy(row_slots, td::Tensor::of(slots));
  head_.step(decoder_, model_.forward(runs), {.slots = row_slots}, buffers_.outputs());
  buffers_.fetch();
  const td::Outputs& outputs = buffers_.take();

  for (int64_t row = 0; row < std::ssize(batch_); ++row) {
    Sequence& sequence = batch_[row];
    Piece piece = sequence.choice.advance(outputs, row);
    sequence.finished = !piece.finish_reason.empty();
    sequence.run = sequence.run.followedBy(outputs.tokens.at<int32_t>(row));
    if (sequence.finished || !piece.text.empty()) sequence.job->push(std::move(piece));
  }
}

void Engine::releaseEnded() {
  running_ -= std::erase_if(batch_, [&](const Sequence& sequence) {
    const bool ended = sequence.finished || sequence.job->cancelled();
    if (ended) decoder_.release(td::Slot{sequence.run.sequence});
    return ended;
  });
}

}  // namespace server
