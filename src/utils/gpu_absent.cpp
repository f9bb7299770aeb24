// Stands in for gpu.cu in a build without CUDA.
#include "utils/gpu.h"

namespace tokendraw {

bool cudaAvailable() { return false; }

namespace gpu {

void* allocate(Place, size_t, Stream) { refuseAbsent(); }
void release(Place, void*, Stream) noexcept {}
void copy(void*, const void*, size_t, Stream) { refuseAbsent(); }
void fill(void*, const void*, size_t, size_t, Stream) { refuseAbsent(); }
void synchronize(Stream) { refuseAbsent(); }
void drain() noexcept {}
bool isCapturing(Stream) { refuseAbsent(); }
Event::Event() { refuseAbsent(); }
void Event::record(Stream) { refuseAbsent(); }
bool Event::reached() const { refuseAbsent(); }
void Event::wait() const { refuseAbsent(); }

}  // namespace gpu
}  // namespace tokendraw
