// Graphs, streams and threads.
#include <atomic>
#include <deque>
#include <future>
#include <set>
#include <thread>

#include "support/counting_allocator.h"
#include "support/cuda_graph.h"
#include "support/traffic.h"

namespace tokendraw::test {
namespace {

class CudaStreams : public OnGpu {};

void replayAgainstCpu(int32_t vocab_size, int32_t rows, int replays) {
  const OwnStream stream;
  Cases cases(rows);
  Rig cpu(Device::kCpu);
  Rig gpu(Device::kCuda, stream);
  AllocationLog log;
  CountingAllocator allocator(Place::kDevice, log);
  CountingAllocator host_allocator(Place::kPinned, log);
  DecoderConfig config = gpu.config(vocab_size, rows, 200);
  config.allocator = allocator.get();
  config.host_allocator = host_allocator.get();
  DynamicDecodeLayer decoder(config);
  DynamicDecodeLayer cpu_decoder(cpu.config(vocab_size, rows, 200));
  OutputBuffers buffers(Device::kCuda, rows, 20, stream);
  Traffic traffic(cases, config, {&decoder, &cpu_decoder});

  // Each step takes a window of one pool of rows.
  Rows pool(size_t{2} * rows + 40);
  for (Row& row : pool) {
    row = cases.oneIn(3) ? cases.row(vocab_size, DataType::kBf16)
                         : cases.chattyRow(vocab_size, DataType::kBf16);
  }
  const Tensor host_pool = cpu.logits(pool, {DataType::kBf16});
  const StepMasks first_masks(cases, rows, vocab_size);
  const StepInputs inputs{gpu.put(host_pool.slice(0, rows)), gpu.put(Ids(rows)),
                          gpu.put(first_masks.tensor()), gpu.put(first_masks.of_row)};
  const Outputs cpu_outputs = cpu.outputs(rows, 20);
  const int calls_before = log.calls;
  const Graph graph(stream, [&] { decoder.step(inputs, buffers.outputs(), stream); });
  EXPECT_EQ(graph.nodes(), 1);

  for (int replay = 0; replay < replays; ++replay) {
    for (int changes = cases.between(0, 2 + rows / 3); changes > 0; --changes) traffic.change();
    const Ids slots = traffic.lineUp(rows);
    const StepMasks masks(cases, rows, vocab_size);
    const StepInputs host{host_pool.slice(cases.between(0, rows + 40), rows), Tensor::of(slots),
                          masks.tensor(), Tensor::of(masks.of_row)};
    for (const auto field :
         {&StepInputs::logits, &StepInputs::slots, &StepInputs::mask, &StepInputs::mask_rows}) {
      copy(inputs.*field, host.*field, stream);
    }
    graph.replay();
    buffers.fetch(stream);
    cpu_decoder.step(host, cpu_outputs);
    const Results expected = download(cpu_outputs, rows);
    const Results results = download(buffers.take(), rows, stream);
    for (int32_t row = 0; row < rows; ++row) {
      ASSERT_EQ(results[row], expected[row]) << "replay " << replay << " row " << row;
      traffic.record(slots[row], expected[row]);
    }
  }
  EXPECT_EQ(log.calls, calls_before);
}

TEST_F(CudaStreams, OneGraphServesChangingRequests) {
  replayAgainstCpu(33000, 6, unlessBrief(25, 5));
}

TEST_F(CudaStreams, OneGraphServesChangingRequestsAtScale) {
  replayAgainstCpu(50257, 16, 1000);
  replayAgainstCpu(151936, 48, 40);
  replayAgainstCpu(32000, 256, 40);
}

TEST_F(CudaStreams, AGraphOfLookupAndVerifyDecodesAsPlainStepsDo) {
  constexpr int32_t kWidth = 4;
  const OwnStream stream;
  Rig rig(Device::kCuda, stream);
  Rig cpu(Device::kCpu);
  DynamicDecodeLayer decoder(rig.config(5000, 1, 1000));
  DynamicDecodeLayer plain(cpu.config(5000, 1, 1000));
  const Row row = Cases(1).chattyRow(5000, DataType::kFp32);
  const Tensor slots = rig.put(Ids{0});
  const Tensor drafts = rig.put(Ids(kWidth)).view({1, kWidth});
  const VerifyInputs inputs{rig.logits(Rows(kWidth + 1, row)).view({1, kWidth + 1, 5000}), slots,
                            drafts};
  const VerifyOutputs outputs{rig.outputs(kWidth + 1), rig.put(Ids(1))};
  const Graph graph(stream, [&] {
    decoder.lookUpDrafts({slots, drafts}, stream);
    decoder.verify(inputs, outputs, stream);
  });
  const Request request{.seed = 1, .top_k = 3, .frequency_penalty = 0.01F};
  decoder.add(request, stream);
  plain.add(request);
  for (int replay = 0; replay < 100; ++replay) graph.replay();
  const Ids tokens = decoder.tokens({0}, stream);
  EXPECT_GT(tokens.size(), 110);
  for (size_t i = 0; i < tokens.size(); ++i) cpu.step(plain, {row}, {0});
  EXPECT_EQ(tokens, plain.tokens({0}));
}

TEST_F(CudaStreams, WhatAReplayWouldGetWrongIsRefusedUnderCapture) {
  const OwnStream stream;
  Rig rig(Device::kCuda, stream);
  DynamicDecodeLayer decoder(rig.config(4));
  OutputBuffers buffers(Device::kCuda, 1, 0, stream);
  const Slot slot = decoder.add({}, stream);
  const Tensor logits = rig.logits({{0, 0, 99, 0}});
  const Graph graph(stream, [&] {
    EXPECT_REFUSED(sample(logits, {}, buffers.outputs(), stream), "seed is missing");
    EXPECT_REFUSED(decoder.add({}, stream), "captured");
    EXPECT_REFUSED(decoder.release(slot, stream), "captured");
    EXPECT_REFUSED(decoder.fork(slot, 1, stream), "captured");
    EXPECT_REFUSED(buffers.fetch(stream), "captured");
    sample(logits, {.seed = 1, .position = 0}, buffers.outputs(), stream);
  });
  graph.replay();
  EXPECT_EQ(toVector<int32_t>(buffers.outputs().tokens, stream), Ids{2});
  EXPECT_EQ(decoder.freeSlots(), 7);
}

TEST_F(CudaStreams, NoCallWaitsForABusyStreamAtScale) {
  const OwnStream stream;
  Rig rig(Device::kCuda, stream);
  DynamicDecodeLayer decoder(rig.config(4, 8, 8192));
  OutputBuffers buffers(Device::kCuda, 1, 0, stream);
  const StepInputs inputs{rig.logits({{0, 0, 99, 0}}), rig.put(Ids{1})};
  const auto serve = [&] {
    const Slot slot = decoder.add({.prompt = Ids(4096, 1), .repetition_penalty = 1.1F}, stream);
    const Slot child = decoder.fork(slot, {}, stream);
    decoder.append(child, Ids{3, 3}, stream);
    decoder.rollBack(child, 1, stream);
    decoder.step(inputs, buffers.outputs(), stream);
    buffers.fetch(stream);
    decoder.release(slot, stream);
  };
  // The first use of a kernel loads it, which may wait.
  serve();
  decoder.release({1}, stream);
  synchronize(Device::kCuda, stream);

  // The stream stands still until this test lets it go, so a call that waited would hang.
  std::atomic<bool> open = false;
  ASSERT_EQ(
      cudaLaunchHostFunc(
          stream, [](void* gate) { static_cast<std::atomic<bool>*>(gate)->wait(false); }, &open),
      cudaSuccess);
  serve();
  EXPECT_EQ(cudaStreamQuery(stream), cudaErrorNotReady);
  open = true;
  open.notify_one();
  EXPECT_EQ(decoder.tokens({1}, stream), (Ids{3, 2}));
}

TEST_F(CudaStreams, UploadsOutrunningTheGpuStayIntact) {
  constexpr int32_t kLength = 100000;
  const OwnStream stream;
  Rig rig(Device::kCuda, stream);
  DynamicDecodeLayer decoder(rig.config(50, 30, kLength));
  for (int32_t i = 0; i < 30; ++i) decoder.add({.output = Ids(kLength - i, i)}, stream);
  for (int32_t i = 0; i < 30; ++i) ASSERT_EQ(decoder.tokens({i}, stream), Ids(kLength - i, i));
}

TEST_F(CudaStreams, TwoDecodersOnTwoThreadsAtScale) {
  constexpr int32_t kSteps = 100000;
  const auto decode = [](Device device, uint64_t seed) {
    const OwnStream stream;
    Rig rig(device, stream);
    Cases cases(seed);
    DynamicDecodeLayer decoder(rig.config(8200, 1, kSteps));
    const Slot slot = decoder.add(
        {.seed = seed, .top_k = seed == 1 ? 0 : 20, .top_p = 0.9F, .frequency_penalty = 1e-4F},
        stream);
    const StepInputs inputs{rig.logits({cases.chattyRow(8200, DataType::kFp32)}),
                            rig.put(Ids{slot.index})};
    const Outputs outputs{rig.put(Ids(1))};
    for (int32_t step = 0; step < kSteps; ++step) decoder.step(inputs, outputs, stream);
    return decoder.tokens(slot, stream);
  };
  std::array<Ids, 4> tokens;
  {
    std::vector<std::jthread> threads;
    threads.reserve(tokens.size());
    for (size_t i = 0; i < tokens.size(); ++i) {
      threads.emplace_back(
          [&, i] { tokens[i] = decode(i < 2 ? Device::kCuda : Device::kCpu, 1 + i % 2); });
    }
  }
  EXPECT_EQ(tokens[0].size(), kSteps);
  EXPECT_EQ(tokens[0], tokens[2]);
  EXPECT_EQ(tokens[1], tokens[3]);
}

/// All blocks of a team race a top-p row. Here the commit would turn a late one away from the
/// winner, to a token whose place takes the whole team to find. Other programs make blocks late.
TEST_F(CudaStreams, NoBlockOfATeamSeesTheCommitAtScale) {
  constexpr int32_t kVocabSize = 70000;
  constexpr int32_t kHeavyTokens = 16;
  constexpr int kStreams = 8;
  Cases cases(3);
  Row row(kVocabSize);
  for (float& value : row) value = cases.uniform(-1, 1);
  std::fill_n(row.begin(), kHeavyTokens, 9);
  const auto decode = [&](Device device, int32_t batch, int rounds) {
    const OwnStream stream;
    Rig rig(device, stream);
    DynamicDecodeLayer decoder(rig.config(kVocabSize, batch));
    const Tensor logits = rig.logits(Rows(batch, row));
    const Outputs outputs{rig.put(Ids(batch))};
    std::set<Ids> texts;
    for (int round = 0; round < rounds; ++round) {
      std::vector<Slot> slots;
      Ids indices;
      for (int32_t seed = 0; seed < batch; ++seed) {
        slots.push_back(decoder.add({.seed = seed, .top_p = 0.9F, .presence_penalty = 30}, stream));
        indices.push_back(slots.back().index);
      }
      const StepInputs inputs{logits, rig.put(indices)};
      for (int32_t step = 0; step < kHeavyTokens; ++step) decoder.step(inputs, outputs, stream);
      texts.insert(decoder.tokens(slots[0], stream));
      for (const Slot slot : slots) decoder.release(slot, stream);
    }
    return texts;
  };
  const std::set<Ids> expected = decode(Device::kCpu, 1, 1);
  std::vector<std::future<std::set<Ids>>> lanes;
  lanes.reserve(kStreams);
  for (int lane = 0; lane < kStreams; ++lane)
    lanes.push_back(std::async(std::launch::async, decode, Device::kCuda, 3 + 6 * lane, 200));
  for (auto& lane : lanes) EXPECT_EQ(lane.get(), expected);
}

/// A few long rows spread over the GPU, and the blocks of all such calls meet in one table.
void drawLongRowsOnManyStreams(int streams, int32_t calls, int replays) {
  constexpr int32_t kVocabSize = 140000;
  Cases cases(2);
  Rig cpu(Device::kCpu);
  Rig gpu(Device::kCuda);
  const Rows rows = cases.rows(streams + 2, kVocabSize, DataType::kBf16);
  const Tensor cpu_logits = cpu.logits(rows, {DataType::kBf16});
  const Tensor gpu_logits = gpu.put(cpu_logits);
  const std::vector<OwnStream> lanes(streams);
  std::deque<Graph> graphs;
  std::vector<Ids> expected(streams);
  std::vector<Tensor> tokens;
  for (int lane = 0; lane < streams; ++lane) {
    const int32_t batch = 1 + lane % 3;
    const auto params_of = [&](int32_t call) {
      return SampleParams{
          .temperature = call % 4 == 3 ? 0.0F : 3.0F, .seed = lane, .position = call};
    };
    for (int32_t call = 0; call < calls; ++call) {
      const Ids drawn = cpu.sampleTokens(cpu_logits.slice(lane, batch), params_of(call));
      expected[lane].append_range(drawn);
    }
    tokens.push_back(gpu.put(Ids(expected[lane].size(), -1)));
    graphs.emplace_back(lanes[lane], [&] {
      for (int32_t call = 0; call < calls; ++call) {
        sample(gpu_logits.slice(lane, batch), params_of(call),
               {tokens[lane].slice(int64_t{call} * batch, batch)}, lanes[lane]);
      }
    });
  }
  synchronize(Device::kCuda, nullptr);
  for (int replay = 0; replay < replays; ++replay) {
    for (const Graph& graph : graphs) graph.replay();
    for (int lane = 0; lane < streams; ++lane)
      ASSERT_EQ(toVector<int32_t>(tokens[lane], lanes[lane]), expected[lane]) << lane;
  }
}

TEST_F(CudaStreams, LongRowsOnSeveralStreamsStayApart) { drawLongRowsOnManyStreams(3, 4, 1); }

TEST_F(CudaStreams, LongRowsOnManyStreamsStayApartAtScale) {
  drawLongRowsOnManyStreams(24, 200, 50);
}

}  // namespace
}  // namespace tokendraw::test
