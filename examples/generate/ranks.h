// Runs the program as several MPI processes on this machine. Only builds with MPI define these.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "tokendraw/shard.h"

namespace generate {

/// Replaces this process by mpirun, which starts the program `ranks` times with these `arguments`.
[[noreturn]] void launchRanks(int32_t ranks, std::span<char*> arguments);

/// Whether `launchRanks` started this process.
bool isRank(std::span<char*> arguments);

/// Calls `work` with the arguments that `launchRanks` was given. Only rank 0's output is shown.
/// The first rank on which it throws prints the error, and ends them all.
int runAsRank(std::span<char*> arguments,
              const std::function<int(std::span<char*>, tokendraw::Collective*)>& work);

}  // namespace generate
