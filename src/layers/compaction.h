// The searches with a chosen hash function, as `kernels::Prompts::key` describes.
#pragma once

#include "tokendraw/compaction.h"

namespace tokendraw {

void findContextDups(Device device, const ContextDupsArgs& args, uint64_t key, Stream stream);
void findSharedBlocks(Device device, const SharedBlocksArgs& args, uint64_t key, Stream stream);

}  // namespace tokendraw
