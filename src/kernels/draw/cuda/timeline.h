// Where a row's time goes. A build with TOKENDRAW_TIMELINES records it for the draws of a graph.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "tokendraw/device.h"

namespace tokendraw::kernels::cuda {

enum class Stage : uint8_t {
  kOpen,
  kBans,
  kPass,
  kReceive,
  kPeak,
  kPivot,
  kScout,
  kGather,
  kCollect,
  kSort,
  kTrim,
  kRace,
  kSum,
  kBin,
  kCut,
  kTeam,
  kReport,
  kClose,
};

inline constexpr std::array kStageNames{"open",  "bans",   "pass",    "receive", "peak",   "pivot",
                                        "scout", "gather", "collect", "sort",    "trim",   "race",
                                        "sum",   "bin",    "cut",     "team",    "report", "close"};

/// As the first thread of a row's first block saw it.
struct Timeline {
  struct alignas(8) Total {
    uint32_t cycles;
    uint32_t visits;
  };
  Total stages[kStageNames.size()];
};

/// Device memory for the timelines of one launch. It is null unless the stream is being captured.
Timeline* timelinesFor(int32_t rows, Stream stream);

/// The mean microseconds of each stage since the last call: over all rows, and over the slowest
/// row of each launch. It is empty if nothing was recorded.
std::string takeTimelines();

}  // namespace tokendraw::kernels::cuda
