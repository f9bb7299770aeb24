#include "c_rig.h"
#include "support/counting_allocator.h"

namespace tokendraw::test {
namespace {

TEST_ON_EACH_BACKEND(CMemory);

td_allocator inC(CountingAllocator& counting) {
  return {[](void* user, size_t bytes, td_stream stream) -> void* {
            try {
              return static_cast<Allocator*>(user)->allocate(bytes, stream);
            } catch (const Error&) {
              return nullptr;
            }
          },
          [](void* user, void* block, size_t, td_stream stream) {
            static_cast<Allocator*>(user)->deallocate(block, stream);
          },
          counting.get()};
}

/// Fails each allocation in turn, until a handle comes to be.
template <class Config, class Handle>
void expectCleanFailures(Device device, Config config, td_result (*make)(const Config*, Handle**),
                         void (*destroy)(Handle*)) {
  for (int failing = 1;; ++failing) {
    AllocationLog log{.failing_call = failing};
    CountingAllocator own(placeOf(device), log);
    CountingAllocator host(device == Device::kCuda ? Place::kPinned : Place::kHost, log);
    config.allocator = inC(own);
    config.host_allocator = inC(host);
    Handle* handle = nullptr;
    const td_result result = make(&config, &handle);
    EXPECT_EQ(handle != nullptr, result == TD_OK);
    destroy(handle);
    EXPECT_EQ(log.live, 0);
    if (log.calls < failing) {
      EXPECT_OK(result);
      EXPECT_GE(log.calls, 2);
      return;
    }
    ASSERT_EQ(result, TD_ERROR_OUT_OF_MEMORY) << td_last_error();
  }
}

TEST_P(CMemory, ADecoderThatFindsNoMemoryLeaksNone) {
  expectCleanFailures(GetParam(), configFor(GetParam()), td_decoder_create, td_decoder_destroy);
}

TEST_P(CMemory, OutputBuffersThatFindNoMemoryLeakNone) {
  auto config = sized<td_output_buffers_config>();
  config.device = test::inC(GetParam());
  config.rows = 2;
  expectCleanFailures(GetParam(), config, td_output_buffers_create, td_output_buffers_destroy);
}

TEST(CAllocator, NeedsBothFunctions) {
  td_decoder_config config = configFor(Device::kCpu);
  config.host_allocator.free = [](void*, void*, size_t, td_stream) {};
  td_decoder* decoder = nullptr;
  EXPECT_INVALID(td_decoder_create(&config, &decoder), "host_allocator");
}

}  // namespace
}  // namespace tokendraw::test
