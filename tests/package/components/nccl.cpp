#include <tokendraw/error.h>
#include <tokendraw/nccl.h>

#include <cstdio>

// There is no communicator, so this prints the refusal.
int main() try {
  const tokendraw::NcclCollective collective(nullptr);
} catch (const tokendraw::Error& error) {
  std::puts(error.what());
}
