#include <algorithm>
#include <iomanip>
#include <numeric>
#include <span>
#include <sstream>
#include <utility>
#include <vector>

#include "kernels/draw/cuda/timeline.h"
#include "utils/cuda_check.h"
#include "utils/gpu.h"

namespace tokendraw::kernels::cuda {
namespace {

constexpr int32_t kMostRows = 1 << 17;

struct Records {
  Timeline* device = nullptr;
  std::vector<int32_t> ends = {0};  ///< Of each launch's rows.
};

Records& records() {
  static Records all;
  return all;
}

void checked(cudaError_t result) { gpu::check(result, "recording timelines"); }

uint32_t cyclesOf(const Timeline& row) {
  return std::accumulate(std::begin(row.stages), std::end(row.stages), 0U,
                         [](uint32_t sum, Timeline::Total stage) { return sum + stage.cycles; });
}

void describe(std::ostream& out, const char* title, std::span<const Timeline> rows) {
  int kilohertz = 0;
  checked(cudaDeviceGetAttribute(&kilohertz, cudaDevAttrClockRate, 0));
  const auto count = static_cast<double>(rows.size());
  out << "\n    " << title << ":" << std::fixed << std::setprecision(1);
  for (size_t stage = 0; stage < kStageNames.size(); ++stage) {
    double cycles = 0;
    double visits = 0;
    for (const Timeline& row : rows) {
      cycles += row.stages[stage].cycles;
      visits += row.stages[stage].visits;
    }
    const double microseconds = cycles / count * 1e3 / kilohertz;
    if (microseconds < 0.05) continue;
    out << " " << kStageNames[stage] << " " << microseconds;
    if (visits > 1.05 * count) out << " (" << visits / count << "x)";
  }
}

}  // namespace

Timeline* timelinesFor(int32_t rows, Stream stream) {
  Records& all = records();
  const bool captured = gpu::isCapturing(stream);
  if (!captured && all.device == nullptr)
    checked(cudaMalloc(&all.device, kMostRows * sizeof(Timeline)));
  const int32_t first = all.ends.back();
  if (!captured || all.device == nullptr || rows > kMostRows - first) return nullptr;
  all.ends.push_back(first + rows);
  return all.device + first;
}

std::string takeTimelines() {
  const std::vector<int32_t> ends = std::exchange(records().ends, {0});
  std::vector<Timeline> rows(ends.back());
  if (rows.empty()) return {};
  checked(cudaMemcpy(rows.data(), records().device, rows.size() * sizeof(Timeline),
                     cudaMemcpyDeviceToHost));
  std::vector<Timeline> slowest;
  for (size_t launch = 1; launch < ends.size(); ++launch) {
    slowest.push_back(*std::ranges::max_element(rows.begin() + ends[launch - 1],
                                                rows.begin() + ends[launch], {}, cyclesOf));
  }
  std::ostringstream out;
  describe(out, "mean row", rows);
  if (slowest.size() < rows.size()) describe(out, "slowest row", slowest);
  return out.str();
}

}  // namespace tokendraw::kernels::cuda
