#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "gpt2/model.h"
#include "gpt2/tokenizer.h"
#include "server/job.h"
#include "tokendraw/dynamic_decode_layer.h"
#include "tokendraw/lm_head.h"

namespace server {

/// Continuous batching: between any two steps, sequences leave the batch and waiting ones join it.
/// One thread calls `run`, and alone touches the model and the decoder. Any may call the rest.
class Engine {
 public:
  struct Load {
    size_t running;  ///< Sequences, each in a slot.
    size_t waiting;  ///< Jobs with a prompt that has no slots yet.
  };

  /// The model has a sequence for each of the decoder's slots.
  Engine(gpt2::Model& model, const gpt2::Tokenizer& tokenizer,
         const tokendraw::DecoderConfig& config, size_t max_waiting);

  /// Queues a job, or throws a `Refusal`.
  void submit(std::shared_ptr<Job> job);
  Load load() const;

  void run(const std::atomic<bool>& interrupted);
  /// Once `run` has ended: cancels all jobs and refuses new ones.
  void close();

 private:
  struct Waiting {
    std::shared_ptr<Job> job;
    size_t prompt = 0;  // The next to start.
  };

  struct Sequence {
    std::shared_ptr<Job> job;
    gpt2::Run run;  // Its index in the KV cache is its slot.
    Choice choice;
    bool finished = false;
  };

  std::optional<Waiting> nextThatFits();
  void start(const Waiting& waiting);
  void step();
  void releaseEnded();

  gpt2::Model& model_;
  const gpt2::Tokenizer& tokenizer_;
  tokendraw::LmHead head_;
  tokendraw::DynamicDecodeLayer decoder_;
  tokendraw::OutputBuffers buffers_;
  tokendraw::Allocator allocator_;
  tokendraw::Buffer row_slots_;
  std::vector<Sequence> batch_;
  std::atomic<size_t> running_ = 0;

  size_t max_waiting_;
  mutable std::mutex mutex_;  // Guards what follows.
  std::condition_variable submitted_;
  std::deque<Waiting> queue_;
  bool closed_ = false;
};

}  // namespace server
