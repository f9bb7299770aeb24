#include "tokendraw/compaction.h"

#include "capi/edge.h"
#include "capi/views.h"
#include "layers/arguments.h"

using namespace tokendraw;
using namespace tokendraw::capi;

namespace {

int64_t extent(const char* name, int64_t value) {
  requireNotNegative(name, value);
  return value;
}

/// The copies move bits, so any type of the size serves.
DataType typeOfSize(const char* name, int32_t bytes) {
  switch (bytes) {
    case 1: return DataType::kUint8;
    case 2: return DataType::kFp16;
    case 4: return DataType::kFp32;
    case 8: return DataType::kFp64;
    default: refuse(name, " must be 1, 2, 4 or 8, got ", bytes);
  }
}

/// The fields that both searches have.
template <class Args, class Given>
Args searchArgs(const Given& given, Place place) {
  const int64_t rows = extent("batch_size", given.prompts.batch_size);
  const auto bytes = static_cast<int64_t>(given.scratch.bytes);
  return {
      .input_ids = {place, {rows, extent("length", given.prompts.length)}, given.prompts.input_ids},
      .lengths = {place, {rows}, given.prompts.lengths},
      .error = {place, {1}, given.error},
      .scratch = {place, DataType::kUint8, {extent("scratch.bytes", bytes)}, given.scratch.data}};
}

CompactInputsArgs toArgs(const td_compact_inputs_args& given, Place place) {
  const int64_t batch = extent("batch_size", given.batch_size);
  const int64_t compact = extent("compact_size", given.compact_size);
  const int64_t length = extent("length", given.length);
  CompactInputsArgs args{.compact_to_batch = {place, {compact}, given.compact_to_batch},
                         .size = {place, {1}, given.used_rows},
                         .input_ids = {place, {batch, length}, given.input_ids},
                         .lengths = {place, {batch}, given.lengths},
                         .compact_input_ids = {place, {compact, length}, given.compact_input_ids},
                         .compact_lengths = {place, {compact}, given.compact_lengths},
                         .error = {place, {1}, given.error}};
  if (given.hidden_states != nullptr || given.compact_hidden_states != nullptr) {
    const DataType type = typeOfSize("hidden_element_size", given.hidden_element_size);
    const int64_t hidden = extent("hidden_size", given.hidden_size);
    args.hidden_states = {place, type, {batch, length, hidden}, given.hidden_states};
    args.compact_hidden_states = {
        place, type, {compact, length, hidden}, given.compact_hidden_states};
  }
  if (given.attention_mask != nullptr || given.compact_attention_mask != nullptr) {
    const DataType type = typeOfSize("mask_element_size", given.mask_element_size);
    args.attention_mask = {place, type, {batch, length, length}, given.attention_mask};
    args.compact_attention_mask = {
        place, type, {compact, length, length}, given.compact_attention_mask};
  }
  return args;
}

UncompactOutputsArgs toArgs(const td_uncompact_outputs_args& given, Place place) {
  const int64_t batch = extent("batch_size", given.batch_size);
  const int64_t compact = extent("compact_size", given.compact_size);
  const int64_t bytes = extent("row_bytes", given.row_bytes);
  return {.batch_to_compact = {place, {batch}, given.batch_to_compact},
          .compact_outputs = {place, DataType::kUint8, {compact, bytes}, given.compact_outputs},
          .outputs = {place, DataType::kUint8, {batch, bytes}, given.outputs},
          .error = {place, {1}, given.error}};
}

UncompactCachesArgs toArgs(const td_uncompact_caches_args& given, Place place) {
  const int64_t batch = extent("batch_size", given.batch_size);
  const int64_t compact = extent("compact_size", given.compact_size);
  const int64_t heads = extent("heads", given.heads);
  const int64_t dim = extent("head_size", given.head_size);
  const int64_t length = extent("length", given.length);
  const int64_t room = extent("max_length", given.max_length);
  const DataType type = typeOfSize("element_size", given.element_size);
  UncompactCachesArgs args{.batch_to_compact = {place, {batch}, given.batch_to_compact},
                           .local_batch_size = given.local_batch_size,
                           .ite = given.ite,
                           .error = {place, {1}, given.error}};
  if (given.compact_k != nullptr || given.k_cache != nullptr) {
    const int64_t x = 16 / given.element_size;
    require(dim % x == 0, "head_size must be a multiple of ", x, " for K, got ", dim);
    args.compact_k = {place, type, {compact, heads, dim / x, length, x}, given.compact_k};
    args.k_cache = {place, type, {batch, heads, dim / x, room, x}, given.k_cache};
  }
  if (given.compact_v != nullptr || given.v_cache != nullptr) {
    args.compact_v = {place, type, {compact, heads, length, dim}, given.compact_v};
    args.v_cache = {place, type, {batch, heads, room, dim}, given.v_cache};
  }
  return args;
}

template <class Given, class Copy>
td_result copyWith(Copy copy, const Given* args, td_stream stream) {
  return guarded([&] {
    const Given given = readSized("args", args);
    const Device device = toDevice("args", given.device);
    copy(device, toArgs(given, placeOf(device)), stream);
  });
}

}  // namespace

td_result td_context_dups_scratch_bytes(int32_t batch_size, size_t* bytes) {
  return guarded([&] { required("bytes", bytes) = contextDupsScratchBytes(batch_size); });
}

td_result td_find_context_dups(const td_context_dups_args* args, td_stream stream) {
  return guarded([&] {
    const td_context_dups_args given = readSized("args", args);
    const Device device = toDevice("prompts", given.prompts.device);
    const Place place = placeOf(device);
    auto tensors = searchArgs<ContextDupsArgs>(given, place);
    tensors.first_row = perRowOf(tensors.input_ids, given.first_row);
    tensors.batch_to_compact = perRowOf(tensors.input_ids, given.batch_to_compact);
    tensors.compact_to_batch = perRowOf(tensors.input_ids, given.compact_to_batch);
    tensors.size = {place, {1}, &required("compact_size", given.compact_size)};
    findContextDups(device, tensors, stream);
  });
}

td_result td_shared_blocks_scratch_bytes(int32_t batch_size, int32_t blocks, size_t* bytes) {
  return guarded([&] { required("bytes", bytes) = sharedBlocksScratchBytes(batch_size, blocks); });
}

td_result td_find_shared_blocks(const td_shared_blocks_args* args, td_stream stream) {
  return guarded([&] {
    const td_shared_blocks_args given = readSized("args", args);
    const Device device = toDevice("prompts", given.prompts.device);
    auto tensors = searchArgs<SharedBlocksArgs>(given, placeOf(device));
    tensors.block_size = given.block_size;
    const int64_t blocks = blockCount(given.prompts.length, given.block_size);
    tensors.owners = {placeOf(device), {given.prompts.batch_size, blocks}, given.owners};
    findSharedBlocks(device, tensors, stream);
  });
}

td_result td_compact_inputs(const td_compact_inputs_args* args, td_stream stream) {
  return copyWith(compactInputs, args, stream);
}

td_result td_uncompact_outputs(const td_uncompact_outputs_args* args, td_stream stream) {
  return copyWith(uncompactOutputs, args, stream);
}

td_result td_uncompact_caches(const td_uncompact_caches_args* args, td_stream stream) {
  return copyWith(uncompactCaches, args, stream);
}
