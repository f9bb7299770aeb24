#include <hwy/targets.h>
#include <sys/mman.h>
#include <unistd.h>

#include <thread>

#include "support/beam_host.h"
#include "support/verification.h"

namespace tokendraw::test {
namespace {

Results randomSteps() {
  constexpr int32_t kVocabSize = 3001;
  constexpr int32_t kBatch = 40;
  Cases cases(1);
  Rig rig(Device::kCpu);
  Results all;
  for (const DataType type : kLogitTypes) {
    DynamicDecodeLayer decoder(rig.config(kVocabSize, kBatch));
    Ids slots;
    std::vector<uint32_t> masks;
    for (int32_t row = 0; row < kBatch; ++row) {
      slots.push_back(decoder.add(cases.request(kVocabSize, 64)).index);
      masks.append_range(cases.mask(kVocabSize));
    }
    const Tensor mask = rig.put(masks).view({kBatch, std::ssize(masks) / kBatch});
    for (const Tensor& step_mask : {Tensor(), mask}) {
      Rows rows = cases.rows(kBatch, kVocabSize, type);
      rows[cases.between(0, kBatch - 1)][9] = kNan;
      rows[cases.between(0, kBatch - 1)][9] = kInf;
      std::ranges::copy(rig.step(decoder, rows, slots, {.mask = step_mask}, 20, {type}),
                        std::back_inserter(all));
    }
  }
  return all;
}

Results randomSearches() {
  constexpr int32_t kVocabSize = 1001;
  Cases cases(2);
  Rig rig(Device::kCpu);
  DynamicDecodeLayer decoder(rig.config(kVocabSize));
  Results all;
  for (int32_t width = 2; width <= 8; ++width) {
    const Layout layout = cases.layout();
    Hosted hosted(decoder, beamRequest(cases, kVocabSize, width, 64),
                  {cases.bits(), kVocabSize, layout.type, cases.oneIn(2)});
    for (int step = 0; step < 8 && hosted.status == Status::kRunning; ++step) {
      const HostedRows rows({&hosted}, kVocabSize);
      const Results results = rows.step(rig, decoder, layout);
      rows.follow(results);
      all.append_range(results);
    }
    decoder.release(hosted.slot);
  }
  return all;
}

Results randomRejections() {
  constexpr int32_t kVocabSize = 1001;
  constexpr int32_t kBatch = 24;
  Cases cases(3);
  Rig rig(Device::kCpu);
  DynamicDecodeLayer decoder(rig.config(kVocabSize, kBatch));
  Ids slots(kBatch);
  for (int32_t& slot : slots) slot = decoder.add(cases.request(kVocabSize, 64)).index;
  const Tensor drafter = logitsOf(rig, Rows(kBatch, Row(kVocabSize)), kBatch);
  const Rows target = cases.rows(size_t{2} * kBatch, kVocabSize, DataType::kFp32);
  return verify(rig, decoder, target, slots, cases.ids(kBatch, kVocabSize),
                {.draft_logits = drafter})
      .positions;
}

std::vector<Results> everyKindOfStep() {
  return {randomSteps(), randomSearches(), randomRejections()};
}

TEST(Cpu, EveryInstructionSetGivesTheSameResults) {
  const auto expected = everyKindOfStep();
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    hwy::GetChosenTarget().Update(target);
    EXPECT_EQ(everyKindOfStep(), expected) << hwy::TargetName(target);
  }
  hwy::SetSupportedTargetsForTest(0);
  hwy::GetChosenTarget().Update(hwy::SupportedTargets());
}

TEST(Cpu, DecodersOnSeveralThreadsGiveWhatOneGivesAlone) {
  std::array<std::vector<Results>, 4> results;
  {
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (auto& own : results) threads.emplace_back([&own] { own = everyKindOfStep(); });
  }
  EXPECT_THAT(results, testing::Each(everyKindOfStep()));
}

TEST(Cpu, ReadsNothingOutsideARow) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  auto* pages =
      static_cast<char*>(mmap(nullptr, 4 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ASSERT_EQ(mprotect(pages + page, 2 * page, PROT_READ), 0);
  Rig rig(Device::kCpu);
  for (const DataType type : kLogitTypes) {
    for (const int64_t vocab_size : {5, 256, 777}) {
      for (const char* start : {pages + page, pages + 3 * page - vocab_size * sizeOf(type)}) {
        const Tensor logits(Place::kHost, type, {1, vocab_size}, start);
        EXPECT_EQ(rig.sampleTokens(logits, {.temperature = 0.0F}), Ids{0});
        EXPECT_EQ(rig.sample(logits, {}, 3)[0].kept_size, vocab_size);
      }
    }
  }
  munmap(pages, 4 * page);
}

}  // namespace
}  // namespace tokendraw::test
