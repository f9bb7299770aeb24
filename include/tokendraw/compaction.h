// Shared-context compaction: prefill equal prompts once, then hand the results to every copy.
// N is the batch, C the number of compact rows and L the longest prompt. Ids, lengths and indices
// are int32, and all tensors lie in memory that the back end can reach. No call waits, and each can
// be captured in a graph.
//
// The CPU refuses a length or index that is out of range. CUDA leaves that row out, and sets the
// optional `error` [1] to 1 if there was one and else to 0.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tokendraw/tensor.h"

namespace tokendraw {

struct ContextDupsArgs {
  Tensor input_ids = {};         ///< [N, L]
  Tensor lengths = {};           ///< Optional [N]. What follows a row's length counts for nothing.
  Tensor first_row = {};         ///< [N], out: the lowest row equal to each.
  Tensor batch_to_compact = {};  ///< [N], out. Compact ids follow first appearance.
  Tensor compact_to_batch = {};  ///< [N], out. Entries from `size` on are left alone.
  Tensor size = {};              ///< [1], out: C.
  Tensor error = {};             ///< A row with a bad length equals no other.
  /// Optional: `contextDupsScratchBytes` aligned to 8, which may hold anything. Without it the call
  /// takes them from the built-in allocator, in stream order.
  Tensor scratch = {};
};

size_t contextDupsScratchBytes(int64_t rows);

/// Finds equal rows, in time linear in the input.
void findContextDups(Device device, const ContextDupsArgs& args, Stream stream = nullptr);

/// For paged caches.
struct SharedBlocksArgs {
  Tensor input_ids = {};  ///< [N, L]
  Tensor lengths = {};    ///< Optional [N].
  int32_t block_size = 0;
  /// [N, ceil(L / block_size)], out: the lowest row that has the same tokens from the start to the
  /// end of each block. A partial block is shared by equal rows alone, and an empty one gets -1.
  Tensor owners = {};
  Tensor error = {};    ///< A row with a bad length counts as empty.
  Tensor scratch = {};  ///< Optional: `sharedBlocksScratchBytes`, as above.
};

/// The columns of `owners`.
int64_t blockCount(int64_t length, int32_t block_size);
size_t sharedBlocksScratchBytes(int64_t rows, int64_t blocks);

/// Finds equal prefixes, in time linear in the input.
void findSharedBlocks(Device device, const SharedBlocksArgs& args, Stream stream = nullptr);

// The calls below copy elements of any type as they are. An output must not overlap its input.

/// Each pair of an input and its compact output is optional.
struct CompactInputsArgs {
  Tensor compact_to_batch = {};  ///< At least [C].
  /// Optional [1], for a host that has not read it: rows from `size` on are left alone.
  Tensor size = {};
  Tensor input_ids = {};               ///< [N, L]
  Tensor hidden_states = {};           ///< [N, L, H]
  Tensor attention_mask = {};          ///< [N, L, L]
  Tensor lengths = {};                 ///< [N]
  Tensor compact_input_ids = {};       ///< [C, L], out.
  Tensor compact_hidden_states = {};   ///< [C, L, H], out.
  Tensor compact_attention_mask = {};  ///< [C, L, L], out.
  Tensor compact_lengths = {};         ///< [C], out.
  Tensor error = {};
};

void compactInputs(Device device, const CompactInputsArgs& args, Stream stream = nullptr);

struct UncompactOutputsArgs {
  Tensor batch_to_compact = {};  ///< [N]
  Tensor compact_outputs = {};   ///< [C, ...]
  Tensor outputs = {};           ///< [N, ...], out.
  Tensor error = {};
};

void uncompactOutputs(Device device, const UncompactOutputsArgs& args, Stream stream = nullptr);

/// One layer's caches, whose positions from L on are left alone. x elements make 16 bytes, and S is
/// at least L. K and V are each optional.
struct UncompactCachesArgs {
  Tensor batch_to_compact = {};  ///< [N]
  Tensor compact_k = {};         ///< [C, heads, dim / x, L, x]
  Tensor compact_v = {};         ///< [C, heads, L, dim]
  Tensor k_cache = {};           ///< [N, heads, dim / x, S, x], out.
  Tensor v_cache = {};           ///< [N, heads, S, dim], out.
  /// With n above 0, the sources hold compact rows [ite * n, (ite + 1) * n), or fewer in the last
  /// window. A row whose compact id lies elsewhere in [0, N) is skipped.
  int32_t local_batch_size = 0;
  int32_t ite = 0;
  Tensor error = {};
};

void uncompactCaches(Device device, const UncompactCachesArgs& args, Stream stream = nullptr);

}  // namespace tokendraw
