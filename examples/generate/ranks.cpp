#include "generate/ranks.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <string>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "tokendraw/mpi.h"

namespace generate {
namespace {

constexpr const char* kRankMark = "--as-rank";
// Goes before each argument, or mpirun would take a prompt such as ":" for its own.
constexpr char kShield = '+';

// As root too, with more ranks than cores, and talking through shared memory and loopback alone.
constexpr auto kOpenMpiSettings = std::to_array<std::pair<const char*, const char*>>({
    {"OMPI_ALLOW_RUN_AS_ROOT", "1"},
    {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
    {"OMPI_MCA_rmaps_base_oversubscribe", "1"},
    {"OMPI_MCA_hwloc_base_binding_policy", "none"},
    {"OMPI_MCA_mpi_yield_when_idle", "1"},
    {"OMPI_MCA_plm", "isolated"},
    {"OMPI_MCA_oob_tcp_if_include", "lo"},
    {"OMPI_MCA_pml", "ob1"},
    {"OMPI_MCA_osc", "sm"},
    {"OMPI_MCA_btl", "self,vader"},
    {"OMPI_MCA_btl_vader_single_copy_mechanism", "none"},
    {"OMPI_MCA_orte_execute_quiet", "1"},  // Or a page about the abort would follow each error.
});

/// Tells one rank that it failed first, without the help of the others, which may be waiting for
/// it.
class FirstFailure {
 public:
  FirstFailure() {
    MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD,
                     static_cast<void*>(&failures_), &window_);
    *failures_ = 0;
    MPI_Barrier(MPI_COMM_WORLD);
  }
  FirstFailure(const FirstFailure&) = delete;
  FirstFailure& operator=(const FirstFailure&) = delete;
  ~FirstFailure() { MPI_Win_free(&window_); }

  bool claim() {
    const int one = 1;
    int earlier = 0;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, /*rank=*/0, 0, window_);
    MPI_Fetch_and_op(&one, &earlier, MPI_INT, /*target_rank=*/0, 0, MPI_SUM, window_);
    MPI_Win_unlock(/*rank=*/0, window_);
    return earlier == 0;
  }

 private:
  int* failures_ = nullptr;  // Rank 0's counts.
  MPI_Win window_ = MPI_WIN_NULL;
};

/// Leaves `std::clog` for errors.
void discardOutput() {
  // Never destroyed, as the streams are flushed at exit.
  static auto* const nowhere = new std::ofstream("/dev/null");
  std::cout.rdbuf(nowhere->rdbuf());
  std::cerr.rdbuf(nowhere->rdbuf());
}

}  // namespace

void launchRanks(int32_t ranks, std::span<char*> arguments) {
  for (const auto& [name, value] : kOpenMpiSettings) setenv(name, value, /*replace=*/0);
  const unsigned threads = std::max(std::thread::hardware_concurrency() / ranks, 1U);
  setenv("OPENBLAS_NUM_THREADS", std::to_string(threads).c_str(), /*replace=*/0);

  const std::string program = std::filesystem::read_symlink("/proc/self/exe");
  std::vector<std::string> words{"mpirun", "--stdin", "none", "-n", std::to_string(ranks),
                                 program,  kRankMark};
  for (const char* argument : arguments) words.push_back(kShield + std::string(argument));
  std::vector<char*> command(words.size() + 1);
  std::ranges::transform(words, command.begin(), [](std::string& word) { return word.data(); });
  execvp(command[0], command.data());
  throw std::system_error(errno, std::generic_category(), "--ranks: cannot run mpirun");
}

bool isRank(std::span<char*> arguments) {
  return arguments.size() > 2 && std::string(arguments[1]) == kRankMark &&
         std::ranges::all_of(arguments.subspan(2),
                             [](const char* word) { return *word == kShield; });
}

int runAsRank(std::span<char*> arguments,
              const std::function<int(std::span<char*>, tokendraw::Collective*)>& work) {
  std::vector<char*> given;
  for (char* shielded : arguments.subspan(2)) given.push_back(shielded + 1);

  int exit_code = 1;
  MPI_Init(nullptr, nullptr);
  {
    FirstFailure first_failure;
    tokendraw::MpiCollective collective(MPI_COMM_WORLD);
    if (collective.rank() != 0) discardOutput();
    try {
      exit_code = work(given, &collective);
    } catch (const std::exception& error) {
      // Ending any sooner could cut off the first one's message.
      if (!first_failure.claim()) pause();
      std::clog << "generate: " + std::string(error.what()) + "\n" << std::flush;
      MPI_Abort(MPI_COMM_WORLD, exit_code);
    }
  }
  MPI_Finalize();
  return exit_code;
}

}  // namespace generate
