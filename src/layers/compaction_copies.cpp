#include <algorithm>
#include <cstring>

#include "kernels/compaction/row_copy.h"
#include "layers/compaction_arguments.h"
#include "tokendraw/compaction.h"
#include "utils/gpu.h"

namespace tokendraw {
namespace {

using kernels::RowCopy;
using kernels::RowMap;

/// A source and its target. They have one shape but for their rows and, if `time_axis` is above 0,
/// that axis.
struct Pair {
  const char* source_name;
  const Tensor& source;
  const char* target_name;
  const Tensor& target;
  int rank;
  int time_axis = 0;
};

int64_t product(std::span<const int64_t> extents) { return Shape(extents).elements(); }

bool overlap(const Tensor& a, const Tensor& b) {
  return a.bytes() > 0 && b.bytes() > 0 && !apart(a, b);
}

RowCopy checkPair(const Pair& pair, Device device) {
  const Shape& from = shapeOf(pair.source_name, pair.source, pair.rank);
  const Shape& to = shapeOf(pair.target_name, pair.target, pair.rank);
  for (int axis = 1; axis < pair.rank; ++axis) {
    if (axis == pair.time_axis ? to[axis] >= from[axis] : to[axis] == from[axis]) continue;
    refuse(pair.target_name, " ", to.toString(), " does not fit ", pair.source_name, " ",
           from.toString(), " in axis ", axis);
  }
  const DataType type = pair.source.type();
  Argument(pair.source_name, pair.source).reachableBy(device);
  Argument(pair.target_name, pair.target)
      .reachableBy(device)
      .must(pair.target.type() == type, "be ", nameOf(type), " as ", pair.source_name, " is")
      .must(!overlap(pair.source, pair.target), "not overlap ", pair.source_name);
  const int split = std::max(pair.time_axis, 1);
  const auto bytes = static_cast<int64_t>(sizeOf(type));
  return {.map = {.target_rows = static_cast<int32_t>(to[0]),
                  .source_rows = static_cast<int32_t>(from[0])},
          .source = static_cast<const std::byte*>(pair.source.raw()),
          .target = static_cast<std::byte*>(pair.target.raw()),
          .segments = product(from.extents().subspan(1, split - 1)),
          .segment_bytes = product(from.extents().subspan(split)) * bytes,
          .pitch = product(to.extents().subspan(split)) * bytes};
}

/// For a map that has been checked.
void copyOnCpu(const RowCopy& copy) {
  if (copy.error != nullptr) *copy.error = 0;
  for (int32_t row = 0; row < copy.map.target_rows && copy.segment_bytes > 0; ++row) {
    const int32_t source = copy.map.sourceOf(row);
    for (int64_t segment = 0; source >= 0 && segment < copy.segments; ++segment) {
      std::memcpy(copy.target + (row * copy.segments + segment) * copy.pitch,
                  copy.source + (source * copy.segments + segment) * copy.segment_bytes,
                  copy.segment_bytes);
    }
  }
}

/// The copies of one call, which share a map. All are checked before any runs.
class Copies {
 public:
  Copies(std::initializer_list<Pair> pairs, Device device) : device_(device) {
    const Pair* first = nullptr;
    for (const Pair& pair : pairs) {
      if (!stated(pair.source) && !stated(pair.target)) continue;
      copies_.at(count_++) = checkPair(pair, device);
      if (first == nullptr) first = &pair;
      requireRows(pair.source_name, pair.source, map().source_rows, first->source_name);
      requireRows(pair.target_name, pair.target, map().target_rows, first->target_name);
    }
    require(count_ > 0, pairs.begin()->source_name,
            " is missing, and there is nothing else to copy");
  }

  RowMap& map() { return copies_[0].map; }

  void run(const char* map_name, const Tensor& error, Stream stream) {
    copies_[0].error = optionalIndices("error", error, {1}, device_);
    if (device_ == Device::kCpu) requireGoodIndices(map_name);
    for (RowCopy& copy : std::span(copies_).first(count_)) {
      copy.map = map();
      if (device_ == Device::kCpu) {
        copyOnCpu(copy);
      } else if constexpr (gpu::kBuilt) {
        launch(copy, stream);
      } else {
        gpu::refuseAbsent();
      }
    }
  }

 private:
  static void requireRows(const char* name, const Tensor& tensor, int32_t rows, const char* like) {
    require(tensor.shape()[0] == rows, name, " must have the ", rows, " rows of ", like, ", got ",
            tensor.shape()[0]);
  }

  void requireGoodIndices(const char* name) {
    const RowMap& rows = map();
    if (rows.badSize()) refuse("size must be in [0, ", rows.target_rows, "], got ", *rows.size);
    for (int32_t row = 0; row < rows.target_rows; ++row) {
      require(rows.sourceOf(row) != RowMap::kBad, name, "[", row, "] is ", rows.indices[row],
              ", and the source holds rows [", rows.window_start, ", ",
              rows.window_start + rows.source_rows, ")");
    }
  }

  Device device_;
  std::array<RowCopy, 4> copies_{};
  size_t count_ = 0;
};

}  // namespace

void compactInputs(Device device, const CompactInputsArgs& args, Stream stream) {
  Copies copies({{"hidden_states", args.hidden_states, "compact_hidden_states",
                  args.compact_hidden_states, 3},
                 {"attention_mask", args.attention_mask, "compact_attention_mask",
                  args.compact_attention_mask, 3},
                 {"input_ids", args.input_ids, "compact_input_ids", args.compact_input_ids, 2},
                 {"lengths", args.lengths, "compact_lengths", args.compact_lengths, 1}},
                device);
  RowMap& map = copies.map();
  const Shape& entries = shapeOf("compact_to_batch", args.compact_to_batch, 1);
  require(entries[0] >= map.target_rows, "compact_to_batch must have at least ", map.target_rows,
          " entries, got ", entries[0]);
  map.indices = indices("compact_to_batch", args.compact_to_batch, entries, device);
  map.size = optionalIndices("size", args.size, {1}, device);
  copies.run("compact_to_batch", args.error, stream);
}

void uncompactOutputs(Device device, const UncompactOutputsArgs& args, Stream stream) {
  const int rank = std::max(1, args.compact_outputs.shape().rank());
  Copies copies({{"compact_outputs", args.compact_outputs, "outputs", args.outputs, rank}}, device);
  RowMap& map = copies.map();
  map.indices = indices("batch_to_compact", args.batch_to_compact, {map.target_rows}, device);
  copies.run("batch_to_compact", args.error, stream);
}

void uncompactCaches(Device device, const UncompactCachesArgs& args, Stream stream) {
  Copies copies({{"compact_k", args.compact_k, "k_cache", args.k_cache, 5, 3},
                 {"compact_v", args.compact_v, "v_cache", args.v_cache, 4, 2}},
                device);
  if (const Tensor& k = args.compact_k) {
    const auto x = static_cast<int64_t>(16 / sizeOf(k.type()));
    Argument("compact_k", k).must(k.shape()[4] == x, "have ", x, " elements in its last axis");
    const Shape& v = args.compact_v.shape();
    Argument("compact_v", args.compact_v)
        .must(args.compact_v && v[1] == k.shape()[1] && v[2] == k.shape()[3],
              "have the heads and positions of compact_k");
  }
  RowMap& map = copies.map();
  requireNotNegative("local_batch_size", args.local_batch_size);
  requireNotNegative("ite", args.ite);
  map.window = args.local_batch_size;
  map.window_start = int64_t{args.ite} * map.window;
  require(map.window > 0 || args.ite == 0, "ite needs local_batch_size");
  require(map.window == 0 || map.source_rows <= map.window, "local_batch_size is ", map.window,
          ", and the sources have ", map.source_rows, " rows");
  map.indices = indices("batch_to_compact", args.batch_to_compact, {map.target_rows}, device);
  copies.run("batch_to_compact", args.error, stream);
}

}  // namespace tokendraw
