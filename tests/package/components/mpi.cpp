#include <tokendraw/error.h>
#include <tokendraw/mpi.h>

#include <cstdio>

// MPI has not been started, so this prints the refusal.
int main() try {
  const tokendraw::MpiCollective collective(MPI_COMM_WORLD);
} catch (const tokendraw::Error& error) {
  std::puts(error.what());
}
