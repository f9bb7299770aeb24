// Highway compiles this file once for each instruction set. Loops over a shared rule are left to
// the compiler's vectoriser, so that the rule is written once.
#include "kernels/draw/cpu/loops.h"

// Shared rules must be seen before any target is.
#include "kernels/draw/short_list.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/draw/cpu/loops.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include "kernels/draw/cpu/clock_loops.h"
#include "kernels/draw/cpu/list_loops.h"
#include "kernels/draw/cpu/tile_loops.h"

HWY_BEFORE_NAMESPACE();
namespace tokendraw::kernels::cpu::HWY_NAMESPACE {

const Loops* loopsOfTarget() {
  static constexpr Loops kLoops{maxima,   load,         add,       mask,       applyMarks, maximum,
                                tileMass, peak,         totalMass, tileClocks, tileBounds, count,
                                mass,     estimateMass, gather,    level,      sift,       ranks,
                                heat,     sortFew,      weights,   scores};
  return &kLoops;
}

}  // namespace tokendraw::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tokendraw::kernels::cpu {

HWY_EXPORT(loopsOfTarget);

const Loops& loops() { return *HWY_DYNAMIC_DISPATCH(loopsOfTarget)(); }

}  // namespace tokendraw::kernels::cpu
#endif
