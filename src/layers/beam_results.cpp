#include "layers/beam_results.h"

#include "kernels/beams/tasks.h"
#include "layers/arguments.h"

namespace tokendraw {

kernels::SearchProgress readSearch(Device device, const kernels::SlotStore& store, int32_t slot,
                                   Stream stream) {
  return download(device, &kernels::BeamSearch(store, slot).state().progress, 1, stream).front();
}

std::vector<Hypothesis> readHypotheses(Device device, const kernels::SlotStore& store, int32_t slot,
                                       Allocator& allocator, Stream stream) {
  const kernels::SearchProgress progress = readSearch(device, store, slot, stream);
  if (progress.generated == 0) return {};
  const Shape shape{progress.settings.width, progress.generated};
  const Buffer found(allocator, DataType::kUint8, {shape[0], sizeof(kernels::Finished)}, stream,
                     true);
  const Buffer tokens(allocator, DataType::kInt32, shape, stream, true);
  const Buffer logprobs(allocator, DataType::kFp32, shape, stream, true);
  const kernels::SpellTask task{store,
                                slot,
                                static_cast<kernels::Finished*>(found.tensor().raw()),
                                progress.generated,
                                tokens.data<int32_t>(),
                                logprobs.data<float>()};
  runOn(device, task, 1, stream);

  const auto all_tokens = toVector<int32_t>(tokens.tensor(), stream);
  const auto all_logprobs = toVector<float>(logprobs.tensor(), stream);
  std::vector<Hypothesis> hypotheses;
  for (const kernels::Finished& one : download(device, task.hypotheses, shape[0], stream)) {
    if (one.length == 0) break;
    const auto own = [&](const auto& all) {
      const auto begin = all.begin() + std::ssize(hypotheses) * task.pitch;
      return std::vector(begin, begin + one.length);
    };
    hypotheses.push_back({own(all_tokens), own(all_logprobs), one.sum, one.score(),
                          one.ending.status, one.ending.stop_word});
  }
  return hypotheses;
}

void updateCacheIndirection(Device device, const CacheIndirectionArgs& args, Stream stream) {
  const Argument source("source", args.source);
  const Shape shape = source.required().ofRank(2).tensor().shape();
  source.must(shape[0] <= kMaxRows && shape[1] <= kMaxRows, "have at most ", kMaxRows,
              " rows and columns");
  const auto ids = [&](const char* name, const Tensor& tensor, const Shape& wanted) {
    return Argument(name, tensor).required().reachableBy(device).ofShape(wanted).pointer<int32_t>();
  };
  const Argument parents("parents", args.parents);
  parents.required().ofRank(1).must(args.parents.elements() >= shape[0], "have at least ", shape[0],
                                    " rows");
  const Argument error("error", args.error);
  const kernels::IndirectionTask task{
      .rows = static_cast<int32_t>(shape[0]),
      .length = static_cast<int32_t>(shape[1]),
      .source = ids("source", args.source, shape),
      .target = ids("target", args.target, shape),
      .parents = parents.reachableBy(device).pointer<int32_t>(),
      .positions = {0, ids("positions", args.positions, {shape[0]}), DataType::kInt32},
      .slots = ids("slots", args.slots, {shape[0]}),
      .error = reinterpret_cast<uint32_t*>(
          error.reachableBy(device).withElements(1).pointer<int32_t>())};
  requireApart("target", args.target, "source", args.source);
  for (int32_t row = 0; device == Device::kCpu && row < task.rows; ++row) {
    require(task.pads(row) || task.valid(row), "row ", row, " has parent ", task.parents[row],
            " and position ", task.positions[row], ", one of which is out of range");
  }
  if (error) fill(Tensor(placeOf(device), {1}, task.error), uint32_t{0}, stream);
  runOn(device, task, task.rows, stream);
}

}  // namespace tokendraw
