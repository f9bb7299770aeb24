// Ranks as threads of this process, which share one back end. They run in turn, since racecheck
// cannot follow launches from several threads at once.
#pragma once

#include <barrier>
#include <functional>
#include <mutex>
#include <thread>

#include "rig.h"

namespace tokendraw::test {

class ThreadCollective final : public Collective {
 public:
  /// Runs `work` on each of `ranks` threads.
  static void run(int32_t ranks, const std::function<void(ThreadCollective&)>& work) {
    Meeting meeting{std::barrier(ranks), std::vector<Tensor>(ranks)};
    std::vector<std::jthread> threads;
    threads.reserve(ranks);
    for (int32_t rank = 0; rank < ranks; ++rank) {
      threads.emplace_back([&, rank] {
        ThreadCollective collective(meeting, rank);
        const std::scoped_lock turn(meeting.turn);
        EXPECT_NO_THROW(work(collective));
        meeting.barrier.arrive_and_drop();
      });
    }
  }

  int32_t rank() const override { return rank_; }
  int32_t ranks() const override { return static_cast<int32_t>(meeting_.sent.size()); }

  void allGather(const Tensor& sent, const Tensor& received, Stream stream) override {
    exchange(sent, received, stream, [](const Tensor& all, int32_t) { return all; });
  }

  void allToAll(const Tensor& sent, const Tensor& received, std::span<const int64_t> sizes,
                Stream stream) override {
    exchange(sent, received, stream, [&](const Tensor& all, int32_t from) {
      EXPECT_EQ(all.elements(), sizes[from] * ranks());
      return all.slice(rank_ * sizes[from], sizes[from]);
    });
  }

  int calls = 0;
  int64_t bytes_from_others = 0;
  /// The call of this number throws.
  int fails_at = -1;
  /// The call of this number delivers nothing, and does not say so.
  int drops_at = -1;

 private:
  struct Meeting {
    std::barrier<> barrier;
    std::vector<Tensor> sent;
    std::mutex turn = {};

    void awaitAll() {
      turn.unlock();
      barrier.arrive_and_wait();
      turn.lock();
    }
  };

  ThreadCollective(Meeting& meeting, int32_t rank) : meeting_(meeting), rank_(rank) {}

  template <class PartOf>
  void exchange(const Tensor& sent, const Tensor& received, Stream stream, PartOf part_of) {
    const int call = calls++;
    if (call == fails_at) throw Error(ErrorCode::kCollective, "the link is down");
    if (call == drops_at) return;
    const Device device = sent.place() == Place::kDevice ? Device::kCuda : Device::kCpu;
    synchronize(device, stream);
    meeting_.sent[rank_] = sent;
    meeting_.awaitAll();
    int64_t filled = 0;
    for (int32_t from = 0; from < ranks(); ++from) {
      const Tensor part = part_of(meeting_.sent[from], from);
      copy(received.slice(filled, part.elements()), part, stream);
      filled += part.elements();
      if (from != rank_) bytes_from_others += part.elements();
    }
    EXPECT_EQ(filled, received.elements());
    synchronize(device, stream);
    meeting_.awaitAll();
  }

  Meeting& meeting_;
  int32_t rank_;
};

}  // namespace tokendraw::test
