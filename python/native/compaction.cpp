#include "tokendraw/compaction.h"

#include <nanobind/stl/vector.h>

#include <algorithm>

#include "bindings.h"
#include "call.h"
#include "tokendraw/memory.h"

namespace tokendraw::python {
namespace {

using nb::handle;

/// A list of indices. The library cannot refuse one that has gone to the GPU, so this does.
Tensor indicesBelow(Call& call, const char* field, handle value, int64_t limit) {
  const Tensor indices = call.table(field, value);
  if (indices.shape().rank() != 1) refuseValue(field, "must be 1-D");
  for (const int32_t index : call.uploaded().find(field).span<int32_t>()) {
    if (index >= 0 && index < limit) continue;
    refuseValue(field,
                "must be in [0, " + std::to_string(limit - 1) + "], got " + std::to_string(index));
  }
  return indices;
}

/// What both searches start with.
struct Search {
  Search(handle given_ids, handle given_lengths, handle stream)
      : array(asArray("ids", given_ids)),
        call("ids", array, stream),
        ids(call.table("ids", array)) {
    if (ids.shape().rank() != 2) refuseValue("ids", "must be 2-D");
    if (call.gpu() == kNoGpu) frameworks().attr("require_int32")("ids", array);
    if (!given_lengths.is_none())
      lengths = indicesBelow(call, "lengths", given_lengths, call.columns() + 1);
  }

  nb::object array;
  Call call;
  Tensor ids;
  Tensor lengths;
};

/// One block of the framework's memory: three arrays, the size and the error flag.
class ContextDups {
 public:
  static ContextDups find(handle ids, handle lengths, handle stream) {
    const Search search(ids, lengths, stream);
    const Call& call = search.call;
    const int64_t rows = call.rows();
    ContextDups found(call);
    const auto [owner, scratch] =
        call.allocate(DataType::kUint8, {static_cast<int64_t>(contextDupsScratchBytes(rows))});
    const Tensor& words = found.block_.words;
    const ContextDupsArgs args{.input_ids = search.ids,
                               .lengths = search.lengths,
                               .first_row = words.slice(0, rows),
                               .batch_to_compact = words.slice(rows, rows),
                               .compact_to_batch = words.slice(2 * rows, rows),
                               .size = words.slice(3 * rows, 1),
                               .error = words.slice(3 * rows + 1, 1),
                               .scratch = scratch};
    call.run(findContextDups, args);
    return found;
  }

  nb::object firstRow() const { return view(0, rows_); }
  nb::object batchToCompact() const { return view(rows_, rows_); }
  nb::object compactToBatch() const { return view(2 * rows_, size()); }

  /// Read at each use, since a graph may have been replayed.
  int32_t size() const {
    // A graph is replayed on the current stream, and not on the one that captured it.
    Stream stream =
        captured_ ? toStream(frameworks().attr("stream_address")(nb::none(), gpu_)) : stream_;
    const GpuScope scope(gpu_);
    if (gpu_ != kNoGpu && isCapturing(stream))
      refuseValue("size", "cannot be read while a graph is captured");
    const nb::gil_scoped_release unlocked;
    const auto size_and_error = toVector<int32_t>(block_.words.slice(3 * rows_, 2), stream);
    if (size_and_error[1] != 0) refuseValue("lengths", "must be between 0 and the columns of ids");
    return size_and_error[0];
  }

 private:
  explicit ContextDups(const Call& call)
      : framework_(nb::borrow(call.framework())),
        gpu_(call.gpu()),
        stream_(call.stream()),
        captured_(gpu_ != kNoGpu && isCapturing(stream_)),
        rows_(call.rows()),
        block_(call.allocate(3 * rows_ + 2)) {}

  nb::object view(int64_t start, int64_t count) const {
    return framework_.attr("view")(block_.owner, start, start + count, std::vector{count}, false);
  }

  nb::object framework_;
  int gpu_;
  Stream stream_;
  bool captured_;
  int64_t rows_;
  Call::Block block_;
};

nb::object findBlocks(handle ids, handle block_size, handle lengths, handle error, handle stream) {
  Search search(ids, lengths, stream);
  Call& call = search.call;
  const auto size = toNumber<int32_t>("block_size", block_size);
  const Shape shape{call.rows(), blockCount(call.columns(), size)};
  const auto [result, owners] = call.allocate(DataType::kInt32, shape);
  const auto [owner, scratch] = call.allocate(
      DataType::kUint8, {static_cast<int64_t>(sharedBlocksScratchBytes(shape[0], shape[1]))});
  call.run(findSharedBlocks, SharedBlocksArgs{search.ids, search.lengths, size, owners,
                                              call.writableOrNone("error", error), scratch});
  return call.arrayOf(result, shape);
}

/// Rows of one array, picked by a map, in `out` or in a new array.
class Gather {
 public:
  Gather(const char* field, handle rows, const char* map_field, handle indices, handle out,
         handle stream)
      : call(field, rows, stream), source(call.dense(field, rows)), like_(rows), out_(out) {
    if (source.shape().rank() == 0) refuseValue(field, "must have rows");
    map = indicesBelow(call, map_field, indices, call.rows());
    std::vector<int64_t> extents(source.shape().extents().begin(), source.shape().extents().end());
    extents[0] = map.shape()[0];
    const Shape shape(extents);
    if (out.is_none()) {
      std::tie(block_, target) = call.allocate(source.type(), shape);
      return;
    }
    target = call.writable("out", out, Call::Elements::kAny);
    if (target.shape() != shape || target.type() != source.type()) {
      refuseValue("out", std::string("must be ") + nameOf(source.type()) + " " + shape.toString() +
                             ", got " + target.toString());
    }
  }

  nb::object result() const {
    return out_.is_none() ? call.arrayOf(block_, target.shape(), like_) : nb::borrow(out_);
  }

  Call call;
  Tensor source;
  Tensor map;
  Tensor target;

 private:
  handle like_;
  handle out_;
  Call::Block block_;
};

/// Any array can pass for hidden states.
Tensor asHiddenStates(const Tensor& rows) {
  const Shape& shape = rows.shape();
  return {rows.place(),
          rows.type(),
          {shape[0], 1, Shape(shape.extents().subspan(1)).elements()},
          rows.raw()};
}

nb::object compact(handle inputs, handle compact_to_batch, handle out, handle error,
                   handle stream) {
  Gather gather("inputs", inputs, "compact_to_batch", compact_to_batch, out, stream);
  gather.call.run(compactInputs,
                  CompactInputsArgs{.compact_to_batch = gather.map,
                                    .hidden_states = asHiddenStates(gather.source),
                                    .compact_hidden_states = asHiddenStates(gather.target),
                                    .error = gather.call.writableOrNone("error", error)});
  return gather.result();
}

nb::object uncompact(handle outputs, handle batch_to_compact, handle out, handle error,
                     handle stream) {
  Gather gather("compact_outputs", outputs, "batch_to_compact", batch_to_compact, out, stream);
  gather.call.run(uncompactOutputs,
                  UncompactOutputsArgs{gather.map, gather.source, gather.target,
                                       gather.call.writableOrNone("error", error)});
  return gather.result();
}

void fillCaches(handle batch_to_compact, handle compact_k, handle compact_v, handle k_cache,
                handle v_cache, handle local_batch_size, handle ite, handle error, handle stream) {
  const bool has_k = !compact_k.is_none();
  Call call(has_k ? "compact_k" : "compact_v", has_k ? compact_k : compact_v, stream);
  UncompactCachesArgs args{
      .compact_k = has_k ? call.dense("compact_k", compact_k) : Tensor(),
      .compact_v = compact_v.is_none() ? Tensor() : call.dense("compact_v", compact_v),
      .k_cache = call.writableOrNone("k_cache", k_cache, Call::Elements::kAny),
      .v_cache = call.writableOrNone("v_cache", v_cache, Call::Elements::kAny),
      .local_batch_size = toNumber<int32_t>("local_batch_size", local_batch_size),
      .ite = toNumber<int32_t>("ite", ite),
      .error = call.writableOrNone("error", error)};
  const Tensor& source = has_k ? args.compact_k : args.compact_v;
  int64_t limit = int64_t{args.ite} * args.local_batch_size + source.shape()[0];
  // The rows of other windows are skipped.
  if (const Tensor& cache = has_k ? args.k_cache : args.v_cache;
      cache && args.local_batch_size != 0)
    limit = std::max(limit, cache.shape()[0]);
  args.batch_to_compact = indicesBelow(call, "batch_to_compact", batch_to_compact, limit);
  call.run(uncompactCaches, args);
}

}  // namespace

void bindCompaction(nb::module_& module) {
  nb::class_<ContextDups>(module, "ContextDups", "Which rows of a batch are equal.")
      .def_prop_ro("first_row", &ContextDups::firstRow)
      .def_prop_ro("batch_to_compact", &ContextDups::batchToCompact)
      .def_prop_ro("compact_to_batch", &ContextDups::compactToBatch, "Waits for the stream.")
      .def_prop_ro("size", &ContextDups::size, "Waits for the stream.");

  module.def("find_context_dups", ContextDups::find, parameter("ids"), optional("lengths"),
             nb::kw_only(), optional("stream"), "Finds the equal rows of a batch of prompts.");
  module.def("find_shared_blocks", findBlocks, parameter("ids"), parameter("block_size"),
             optional("lengths"), nb::kw_only(), optional("error"), optional("stream"),
             "For each row and block, the lowest row with the same tokens up to the block's end.");
  module.def("compact_inputs", compact, parameter("inputs"), parameter("compact_to_batch"),
             nb::kw_only(), optional("out"), optional("error"), optional("stream"),
             "One row of `inputs` for each distinct prompt.");
  module.def("uncompact_outputs", uncompact, parameter("compact_outputs"),
             parameter("batch_to_compact"), nb::kw_only(), optional("out"), optional("error"),
             optional("stream"), "One row of `compact_outputs` for each row of the batch.");
  module.def("uncompact_caches", fillCaches, nb::kw_only(), parameter("batch_to_compact"),
             optional("compact_k"), optional("compact_v"), optional("k_cache"), optional("v_cache"),
             parameter("local_batch_size") = 0, parameter("ite") = 0, optional("error"),
             optional("stream"), "Copies one layer's compact K and V into the batch's caches.");
}

}  // namespace tokendraw::python
