#include "failing_heap.h"

#include <atomic>
#include <cstdlib>
#include <thread>

namespace tokendraw::test {
namespace {

thread_local bool at_risk = false;
std::atomic<int> until_failure = 0;
std::atomic<int> live = 0;

void* take(size_t bytes, std::align_val_t alignment = std::align_val_t{16}) noexcept {
  void* block = nullptr;
  if (at_risk && --until_failure == 0) return nullptr;
  if (posix_memalign(&block, std::max<size_t>(static_cast<size_t>(alignment), 16), bytes) == 0)
    ++live;
  return block;
}

void* orThrow(void* block) { return block != nullptr ? block : throw std::bad_alloc(); }

void giveBack(void* block) noexcept {
  if (block != nullptr) --live;
  std::free(block);
}

}  // namespace

HeapAtRisk::HeapAtRisk() { at_risk = true; }
HeapAtRisk::~HeapAtRisk() { at_risk = false; }

void failEachHeapAllocation(const std::function<void()>& work) {
  // Each run has a new thread, so that thread-local scratch is allocated and freed every time.
  const auto run = [&](int failing) {
    until_failure = failing;
    std::thread([&] { EXPECT_NO_THROW(work()); }).join();
    return until_failure <= 0;
  };
  run(0);  // Fills what lasts as long as the process.
  const int live_before = live;
  int failing = 1;
  for (; run(failing); ++failing) {
    const int leaked = live - live_before;
    ASSERT_FALSE(testing::Test::HasFailure()) << "failing allocation " << failing;
    ASSERT_EQ(leaked, 0) << "failing allocation " << failing;
  }
  EXPECT_GT(failing, 1) << "nothing was allocated";
}

}  // namespace tokendraw::test

using std::align_val_t;
using std::nothrow_t;
using namespace tokendraw::test;

void* operator new(size_t bytes) { return orThrow(take(bytes)); }
void* operator new(size_t bytes, align_val_t to) { return orThrow(take(bytes, to)); }
void* operator new(size_t bytes, const nothrow_t&) noexcept { return take(bytes); }
void* operator new(size_t bytes, align_val_t to, const nothrow_t&) noexcept {
  return take(bytes, to);
}
void operator delete(void* block) noexcept { giveBack(block); }
void operator delete(void* block, size_t) noexcept { giveBack(block); }
void operator delete(void* block, align_val_t) noexcept { giveBack(block); }
void operator delete(void* block, size_t, align_val_t) noexcept { giveBack(block); }
