#pragma once

#include <functional>
#include <string>

#include "rows.h"
#include "workloads.h"

namespace bench {

/// Draws from the pool's row of this number.
using RowCall = std::function<void(int32_t row)>;

/// Times calls on one thread, a request at a time. `prepare` is called again, off the clock, before
/// any request can reach its length.
void registerCpuCell(const std::string& name, const std::string& kind, const Options& options,
                     const std::function<RowCall(const Rows&)>& prepare);

void registerLlamaCpp(const Options& options);

}  // namespace bench
