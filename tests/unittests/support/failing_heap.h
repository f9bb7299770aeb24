// Makes the host's heap fail, which reaches containers and the built-in allocator. A program that
// links failing_heap.cpp has its `operator new` replaced.
#pragma once

#include <functional>

#include "rig.h"

namespace tokendraw::test {

/// While one lives, this thread's allocations may fail.
class HeapAtRisk {
 public:
  HeapAtRisk();
  HeapAtRisk(const HeapAtRisk&) = delete;
  HeapAtRisk& operator=(const HeapAtRisk&) = delete;
  ~HeapAtRisk();
};

/// Makes a call at risk, and again if it found no memory.
template <class Call>
auto retrying(Call call) {
  try {
    const HeapAtRisk risk;
    return call();
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::kOutOfMemory) << error.what();
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
  }
  return call();
}

/// Runs `work` with the n-th allocation at risk failing, for every n. Nothing may leak.
void failEachHeapAllocation(const std::function<void()>& work);

}  // namespace tokendraw::test
