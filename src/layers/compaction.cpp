#include "layers/compaction.h"

#include <optional>

#include "kernels/compaction/duplicates.h"
#include "kernels/compaction/shared_blocks.h"
#include "layers/arguments.h"
#include "layers/backend.h"
#include "layers/compaction_arguments.h"

namespace tokendraw {
namespace {

/// Secret, so that nobody can write prompts that collide and slow the search.
uint64_t processKey() {
  static const uint64_t key = freshSeed() | 1;
  return key;
}

kernels::Prompts checkPrompts(const Tensor& input_ids, const Tensor& lengths, uint64_t key,
                              Device device) {
  const Shape& shape = shapeOf("input_ids", input_ids, 2);
  require(shape[1] <= kMaxRows, "input_ids must have at most ", kMaxRows, " columns");
  const kernels::Prompts prompts{indices("input_ids", input_ids, shape, device),
                                 optionalIndices("lengths", lengths, {shape[0]}, device),
                                 static_cast<int32_t>(shape[0]), static_cast<int32_t>(shape[1]),
                                 key};
  for (int32_t row = 0; device == Device::kCpu && lengths && row < prompts.rows; ++row) {
    require(prompts.length(row) >= 0, "lengths must be in [0, ", prompts.width, "], got ",
            prompts.lengths[row], " in row ", row);
  }
  return prompts;
}

/// The caller's scratch, or else some that lasts for the work enqueued while this lives.
class Scratch {
 public:
  Scratch(const Tensor& given, size_t bytes, Device device, Stream stream) : block_(given.raw()) {
    Argument("scratch", given)
        .reachableBy(device)
        .must(given.bytes() >= bytes, "have at least ", bytes, " bytes")
        .must(reinterpret_cast<uintptr_t>(block_) % sizeof(uint64_t) == 0, "be aligned to 8 bytes");
    if (!given) block_ = allocator_.emplace(placeOf(device)).allocate(bytes, stream);
  }

  uint64_t* words() const { return static_cast<uint64_t*>(block_); }

 private:
  void* block_;
  std::optional<Allocator> allocator_;
};

void clearTables(uint64_t* entries, int64_t count, Device device, Stream stream) {
  const kernels::ClearTablesTask task{entries, count};
  runOn(device, task, task.runs(), stream);
}

void requireCount(const char* name, int64_t count) { requireWithin(name, count, 0, kMaxRows); }

}  // namespace

size_t contextDupsScratchBytes(int64_t rows) {
  requireCount("rows", rows);
  return kernels::RowTable::sizeFor(rows) * sizeof(uint64_t);
}

void findContextDups(Device device, const ContextDupsArgs& args, uint64_t key, Stream stream) {
  const kernels::Prompts prompts = checkPrompts(args.input_ids, args.lengths, key, device);
  const Shape rows{prompts.rows};
  kernels::NumberClassesTask number{
      .prompts = prompts,
      .table = {nullptr, static_cast<int32_t>(kernels::RowTable::sizeFor(prompts.rows))},
      .first_row = indices("first_row", args.first_row, rows, device),
      .batch_to_compact = indices("batch_to_compact", args.batch_to_compact, rows, device),
      .compact_to_batch = indices("compact_to_batch", args.compact_to_batch, rows, device),
      .size = indices("size", args.size, {1}, device),
      .error = optionalIndices("error", args.error, {1}, device)};
  const Scratch scratch(args.scratch, contextDupsScratchBytes(prompts.rows), device, stream);
  number.table.entries = scratch.words();

  clearTables(number.table.entries, number.table.size, device, stream);
  runOn(device, kernels::ClassifyRowTask{prompts, number.table, number.first_row}, prompts.rows,
        stream);
  runOn(device, number, 1, stream);
}

void findContextDups(Device device, const ContextDupsArgs& args, Stream stream) {
  findContextDups(device, args, processKey(), stream);
}

int64_t blockCount(int64_t length, int32_t block_size) {
  requireCount("length", length);
  require(block_size >= 1, "block_size must be at least 1, got ", block_size);
  return (length + block_size - 1) / block_size;
}

size_t sharedBlocksScratchBytes(int64_t rows, int64_t blocks) {
  requireCount("rows", rows);
  requireCount("blocks", blocks);
  // The tables, the hashes and a flag.
  return ((kernels::RowTable::sizeFor(rows) + rows) * blocks + 1) * sizeof(uint64_t);
}

void findSharedBlocks(Device device, const SharedBlocksArgs& args, uint64_t key, Stream stream) {
  const kernels::Prompts prompts = checkPrompts(args.input_ids, args.lengths, key, device);
  const int32_t rows = prompts.rows;
  const auto blocks = static_cast<int32_t>(blockCount(prompts.width, args.block_size));
  int32_t* owners = indices("owners", args.owners, {rows, blocks}, device);
  int32_t* error = optionalIndices("error", args.error, {1}, device);
  const Scratch scratch(args.scratch, sharedBlocksScratchBytes(rows, blocks), device, stream);
  const int64_t entries = kernels::RowTable::sizeFor(rows) * blocks;
  uint64_t* tables = scratch.words() + 1;
  const kernels::BlockSearch search{.prompts = prompts,
                                    .block_size = args.block_size,
                                    .blocks = blocks,
                                    .owners = owners,
                                    .hashes = tables + entries,
                                    .tables = tables,
                                    .collided = reinterpret_cast<uint32_t*>(scratch.words())};

  clearTables(tables, entries, device, stream);
  runOn(device, kernels::HashPrefixesTask{search}, rows, stream);
  runOn(device, kernels::ProposeOwnersTask{search}, rows, stream);
  runOn(device, kernels::CheckOwnersTask{search}, rows, stream);
  // An empty batch has its error flag written too.
  runOn(device, kernels::RepairOwnersTask{search, error}, kernels::larger(rows, 1), stream);
}

void findSharedBlocks(Device device, const SharedBlocksArgs& args, Stream stream) {
  findSharedBlocks(device, args, processKey(), stream);
}

}  // namespace tokendraw
