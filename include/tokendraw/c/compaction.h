/* Shared-context compaction, as <tokendraw/compaction.h> describes it. Include <tokendraw/c_api.h>.
 *
 * N is `batch_size`, C `compact_size` and L `length`. Arrays are dense, in memory that `device` can
 * reach. An element size is 1, 2, 4 or 8 bytes. `error` is null, or [1] and out.
 */
#ifndef TOKENDRAW_C_COMPACTION_H
#define TOKENDRAW_C_COMPACTION_H

/* NOLINTBEGIN(readability-identifier-naming, modernize-use-using) */

#include "tokendraw/c/common.h"

#ifdef __cplusplus
extern "C" {
#endif

/** Rows of tokens to search. */
typedef struct td_prompts {
  td_device device;
  int32_t batch_size;
  int32_t length;
  const int32_t* input_ids; /**< [N, L] */
  const int32_t* lengths;   /**< Null, or [N]. */
} td_prompts;

/** Aligned to 8 bytes. With `data` null, the call allocates its own. */
typedef struct td_scratch {
  void* data;
  size_t bytes;
} td_scratch;

typedef struct td_context_dups_args {
  size_t size;
  td_prompts prompts;
  int32_t* first_row;        /**< [N], out. */
  int32_t* batch_to_compact; /**< [N], out. */
  int32_t* compact_to_batch; /**< [N], out as far as C. */
  int32_t* compact_size;     /**< [1], out. */
  int32_t* error;
  td_scratch scratch;
} td_context_dups_args;

td_result td_context_dups_scratch_bytes(int32_t batch_size, size_t* bytes);
/** Finds equal rows. */
td_result td_find_context_dups(const td_context_dups_args* args, td_stream stream);

typedef struct td_shared_blocks_args {
  size_t size;
  td_prompts prompts;
  int32_t block_size;
  int32_t* owners; /**< [N, ceil(L / block_size)], out. */
  int32_t* error;
  td_scratch scratch;
} td_shared_blocks_args;

td_result td_shared_blocks_scratch_bytes(int32_t batch_size, int32_t blocks, size_t* bytes);
/** Finds, for each row and block, the lowest row with the same tokens up to the block's end. */
td_result td_find_shared_blocks(const td_shared_blocks_args* args, td_stream stream);

/** Each pair of an input and its compact output may be null. */
typedef struct td_compact_inputs_args {
  size_t size;
  td_device device;
  int32_t batch_size;
  int32_t compact_size;
  int32_t length;
  int32_t hidden_size;
  int32_t hidden_element_size;
  int32_t mask_element_size;
  const int32_t* compact_to_batch; /**< [C] */
  const int32_t* used_rows;        /**< Null, or [1]: rows from here on are left alone. */
  const int32_t* input_ids;        /**< [N, L] */
  const void* hidden_states;       /**< [N, L, hidden_size] */
  const void* attention_mask;      /**< [N, L, L] */
  const int32_t* lengths;          /**< [N] */
  int32_t* compact_input_ids;
  void* compact_hidden_states;
  void* compact_attention_mask;
  int32_t* compact_lengths;
  int32_t* error;
} td_compact_inputs_args;

td_result td_compact_inputs(const td_compact_inputs_args* args, td_stream stream);

typedef struct td_uncompact_outputs_args {
  size_t size;
  td_device device;
  int32_t batch_size;
  int32_t compact_size;
  int64_t row_bytes;
  const int32_t* batch_to_compact; /**< [N] */
  const void* compact_outputs;     /**< C rows. */
  void* outputs;                   /**< N rows, out. */
  int32_t* error;
} td_uncompact_outputs_args;

td_result td_uncompact_outputs(const td_uncompact_outputs_args* args, td_stream stream);

/** x elements make 16 bytes, and S is `max_length`. The K pair or the V pair may be null. */
typedef struct td_uncompact_caches_args {
  size_t size;
  td_device device;
  int32_t batch_size;
  int32_t compact_size; /**< The rows that the sources have. */
  int32_t heads;
  int32_t head_size;
  int32_t length;
  int32_t max_length;
  int32_t element_size;
  int32_t local_batch_size; /**< 0 for no windows. */
  int32_t ite;
  const int32_t* batch_to_compact; /**< [N] */
  const void* compact_k;           /**< [C, heads, head_size / x, L, x] */
  const void* compact_v;           /**< [C, heads, L, head_size] */
  void* k_cache;                   /**< [N, heads, head_size / x, S, x], out. */
  void* v_cache;                   /**< [N, heads, S, head_size], out. */
  int32_t* error;
} td_uncompact_caches_args;

td_result td_uncompact_caches(const td_uncompact_caches_args* args, td_stream stream);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(readability-identifier-naming, modernize-use-using) */

#endif
