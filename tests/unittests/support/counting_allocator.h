#pragma once

#include "tokendraw/memory.h"

namespace tokendraw::test {

struct AllocationLog {
  int calls = 0;
  int live = 0;
  /// The call of this number, counted from 1, finds no memory.
  int failing_call = 0;
};

/// A caller's own allocator that keeps a log.
class CountingAllocator {
 public:
  CountingAllocator(Place place, AllocationLog& log)
      : source_(place),
        counted_(
            place,
            [this, &log](size_t bytes, Stream stream) -> void* {
              if (++log.calls == log.failing_call) return nullptr;
              ++log.live;
              return source_.allocate(bytes, stream);
            },
            [this, &log](void* block, size_t, Stream stream) {
              --log.live;
              source_.deallocate(block, stream);
            }) {}

  Allocator* get() { return &counted_; }

 private:
  Allocator source_;
  Allocator counted_;
};

}  // namespace tokendraw::test
