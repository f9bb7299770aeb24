// Searches, plain requests and speculation come and go under two graphs, against the CPU.
#include <list>

#include "support/beam_reference.h"
#include "support/counting_allocator.h"
#include "support/cuda_graph.h"
#include "support/traffic.h"
#include "support/verification.h"

namespace tokendraw::test {
namespace {

constexpr int32_t kMaxLength = 60;
constexpr int32_t kDrafts = 3;
constexpr int32_t kTop = 5;
/// Each call takes a window of one pool of rows, which is this much longer.
constexpr int32_t kSpareRows = 30;

/// One back end's decoder, with the fixed buffers of its calls.
class Side {
 public:
  Side(Device device, Stream stream, const Tensor& host_pool, const StepMasks& masks,
       int32_t vocab_size)
      : stream_(stream),
        rig_(device, stream),
        rows_(static_cast<int32_t>(masks.of_row.size())),
        requests_(rows_ / (kDrafts + 1)),
        allocator_(placeOf(device), log_),
        decoder_(config(vocab_size)),
        buffers_(device, rows_, kTop, stream),
        pool_(rig_.put(host_pool)),
        inputs_{rig_.put(host_pool.slice(0, rows_)), rig_.put(Ids(rows_)), rig_.put(masks.tensor()),
                rig_.put(masks.of_row)},
        drafts_(matrixOf(rig_, Ids(size_t{kDrafts} * requests_), requests_)),
        counts_(rig_.put(Ids(requests_))) {
    if (device == Device::kCpu) return;
    EXPECT_EQ(graphs_[0].emplace(stream, [&] { call(false); }).nodes(), 1);
    graphs_[1].emplace(stream, [&] { call(true); });
  }

  DecodeLayer& decoder() { return decoder_; }
  int liveBlocks() const { return log_.live; }

  void start(bool speculate, const Ids& slots, int32_t first_row) {
    copy(inputs_.logits, pool_.slice(first_row, rows_), stream_);
    copy(inputs_.slots, Tensor::of(slots), stream_);
    if (const auto& graph = graphs_[speculate ? 1 : 0]) {
      graph->replay();
    } else {
      call(speculate);
    }
    buffers_.fetch(stream_);
  }

  Results results() { return download(buffers_.take(), rows_, stream_); }

 private:
  DecoderConfig config(int32_t vocab_size) {
    DecoderConfig made = rig_.config(vocab_size, rows_, kMaxLength);
    made.allocator = allocator_.get();
    return made;
  }

  void call(bool speculate) {
    if (!speculate) return decoder_.step(inputs_, buffers_.outputs(), stream_);
    const Tensor slots = inputs_.slots.slice(0, requests_);
    const Tensor logits = inputs_.logits.view({requests_, kDrafts + 1, inputs_.logits.shape()[1]});
    decoder_.lookUpDrafts({slots, drafts_}, stream_);
    decoder_.verify({logits, slots, drafts_}, {buffers_.outputs(), counts_}, stream_);
  }

  Stream stream_;
  Rig rig_;
  int32_t rows_;
  int32_t requests_;
  AllocationLog log_;
  CountingAllocator allocator_;
  DynamicDecodeLayer decoder_;
  OutputBuffers buffers_;
  Tensor pool_;
  StepInputs inputs_;
  Tensor drafts_;
  Tensor counts_;
  std::array<std::optional<Graph>, 2> graphs_;
};

class Soak {
 public:
  /// `rows` is a multiple of `kDrafts + 1`.
  Soak(int32_t vocab_size, int32_t rows, int32_t widest)
      : cases_(rows + vocab_size),
        vocab_size_(vocab_size),
        rows_(rows),
        widest_(widest),
        pool_(makePool()),
        masks_(cases_, rows, vocab_size),
        cpu_(Device::kCpu, nullptr, pool_, masks_, vocab_size),
        gpu_(Device::kCuda, stream_, pool_, masks_, vocab_size) {}

  /// Goes on until that many tokens have been committed.
  void run(int64_t tokens) {
    const int blocks = gpu_.liveBlocks();
    for (int64_t committed = 0; committed < tokens && !testing::Test::HasFailure();) {
      admit();
      committed += call(cases_.oneIn(4));
    }
    EXPECT_EQ(gpu_.liveBlocks(), blocks);
  }

 private:
  struct Running {
    Slot slot;
    int32_t width;
  };

  Tensor makePool() {
    const Layout layout = cases_.layout();
    Rows pool(rows_ + kSpareRows);
    for (Row& row : pool)
      row = cases_.oneIn(3) ? cases_.row(vocab_size_, layout.type)
                            : cases_.chattyRow(vocab_size_, layout.type);
    return host_.logits(pool, layout);
  }

  /// About half of the rows go to searches.
  void admit() {
    while (true) {
      const int32_t width = cases_.oneIn(1 + widest_ / 3)
                                ? cases_.pick({2, 4, cases_.between(2, widest_), widest_})
                                : 1;
      if (width > cpu_.decoder().freeSlots()) return;
      const Request request = width > 1 ? beamRequest(cases_, vocab_size_, width, kMaxLength)
                                        : cases_.request(vocab_size_, kMaxLength);
      cpu_.decoder().add(request);
      running_.push_back({gpu_.decoder().add(request, stream_), width});
    }
  }

  int64_t call(bool speculate) {
    std::vector<std::list<Running>::iterator> called;
    Ids slots;
    for (auto request = running_.begin(); request != running_.end(); ++request) {
      if (speculate && (request->width > 1 || std::ssize(slots) == rows_ / (kDrafts + 1))) continue;
      slots.insert(slots.end(), request->width, request->slot.index);
      called.push_back(request);
    }
    slots.resize(rows_, kPaddingRow);
    const int32_t first_row = cases_.between(0, kSpareRows);
    gpu_.start(speculate, slots, first_row);
    cpu_.start(speculate, slots, first_row);
    const Results expected = cpu_.results();
    EXPECT_EQ(gpu_.results(), expected);

    int64_t committed = 0;
    for (auto result = expected.begin(); const auto request : called) {
      bool ended = false;
      for (const auto end = result + (speculate ? kDrafts + 1 : request->width); result != end;
           ++result) {
        committed += result->status <= Status::kLength && result->cum_logprob != -kInf ? 1 : 0;
        ended |= result->status != Status::kRunning && result->status != Status::kIdle;
      }
      if (ended) retire(request);
    }
    return committed;
  }

  void retire(std::list<Running>::iterator request) {
    if (request->width > 1) {
      EXPECT_EQ(gpu_.decoder().hypotheses(request->slot, stream_),
                cpu_.decoder().hypotheses(request->slot));
    }
    gpu_.decoder().release(request->slot, stream_);
    cpu_.decoder().release(request->slot);
    running_.erase(request);
  }

  Cases cases_;
  int32_t vocab_size_;
  int32_t rows_;
  int32_t widest_;
  OwnStream stream_;
  Rig host_{Device::kCpu};
  Tensor pool_;
  StepMasks masks_;
  Side cpu_;
  Side gpu_;
  std::list<Running> running_;
};

class CudaSoak : public OnGpu {};

TEST_F(CudaSoak, BeamsSamplingAndSpeculationShareADecoder) {
  Soak(33000, 8, 4).run(unlessBrief(200, 20));
}

TEST_F(CudaSoak, OnRealVocabulariesAtScale) {
  Soak(151936, 8, 4).run(2000);
  Soak(50257, 64, 16).run(20000);
  Soak(32000, 132, kMaxBeamWidth).run(20000);
  Soak(9000, 700, kMaxBeamWidth).run(100000);
}

TEST_F(CudaSoak, TenMillionTokensAtScale) {
  Soak soak(1500, 1024, 16);
  const auto free_bytes = [] {
    size_t free = 0;
    size_t total = 0;
    EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
    EXPECT_EQ(cudaMemGetInfo(&free, &total), cudaSuccess);
    return free;
  };
  soak.run(500000);
  const size_t settled = free_bytes();
  soak.run(10000000);
  EXPECT_GE(free_bytes(), settled);
}

}  // namespace
}  // namespace tokendraw::test
