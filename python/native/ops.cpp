// The module tokendraw._ops. It stands apart because it links the vendors' libraries.
#include "tokendraw/ops.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <map>
#include <mutex>

#include "bindings.h"
#include "call.h"

namespace tokendraw::python {
namespace {

using nb::handle;

/// One device's context. Its calls share scratch memory, so they take turns, across streams too.
struct Shared {
  explicit Shared(Device device)
      : context({.device = device,
                 .log_sink = [this](LogLevel, std::string_view text) { warning = text; }}) {}

  std::mutex mutex;
  std::optional<std::string> warning;
  StreamOrder order;
  ops::Context context;
};

/// Under the GIL.
Shared& sharedFor(const Call& call) {
  // Never destroyed: CUDA may have shut down by then.
  static auto& by_gpu = *new std::map<int, Shared>;
  return by_gpu.try_emplace(call.gpu(), call.device()).first->second;
}

/// Returns the warning that `work` logged, if any.
template <class Work>
std::optional<std::string> run(const Call& call, const Work& work) {
  Shared& shared = sharedFor(call);
  const nb::gil_scoped_release unlocked;
  const std::scoped_lock lock(shared.mutex);
  if (call.gpu() != kNoGpu) shared.order.awaitMark(call.stream());
  work(shared.context);
  if (call.gpu() != kNoGpu) shared.order.mark(call.stream());
  return std::exchange(shared.warning, std::nullopt);
}

bool toFlag(const char* field, handle value) { return toNumber<int32_t>(field, value) != 0; }

nb::tuple assertTrue(handle condition, const std::string& message, handle only_warn,
                     handle stream) {
  Call call("condition", condition, stream);
  const Tensor flags = call.dense("condition", condition, Call::Elements::kFlags);
  const bool warns = toFlag("only_warn", only_warn);
  const auto copy = call.allocate(flags.type(), flags.shape());
  const auto warning = run(call, [&](ops::Context& context) {
    context.registerMessage(0, message);
    context.assertTrue(flags, copy.second, 0, warns, call.stream());
  });
  return nb::make_tuple(call.arrayOf(copy.first, flags.shape(), condition), warning);
}

template <auto kFill>
void fillWith(handle out, double first, double second, handle seed, handle stream) {
  Call call("out", out, stream);
  const Tensor numbers = call.writable("out", out, Call::Elements::kAny);
  const auto bits = toNumber<uint64_t>("seed", seed);
  run(call, [&](ops::Context& context) {
    (context.*kFill)(numbers, first, second, bits, call.stream());
  });
}

void gaussian(handle out, handle mean, handle deviation, handle seed, handle stream) {
  fillWith<&ops::Context::gaussian>(out, toNumber<double>("mean", mean),
                                    toNumber<double>("deviation", deviation), seed, stream);
}

void uniform(handle out, handle min, handle max, handle seed, handle stream) {
  fillWith<&ops::Context::uniform>(out, toNumber<double>("min", min), toNumber<double>("max", max),
                                   seed, stream);
}

nb::tuple cholesky(handle matrices, handle upper, handle stream) {
  Call call("a", matrices, stream);
  const Tensor a = call.dense("a", matrices);
  const bool above = toFlag("upper", upper);
  const Shape batch(a.shape().extents().first(std::max(a.shape().rank() - 2, 0)));
  const auto factor = call.allocate(a.type(), a.shape());
  const auto info = call.allocate(DataType::kInt32, batch);
  run(call, [&](ops::Context& context) {
    context.cholesky(a, factor.second, info.second, above, call.stream());
  });
  return nb::make_tuple(call.arrayOf(factor.first, a.shape(), matrices),
                        call.arrayOf(info.first, batch));
}

nb::object triangularSolve(handle matrices, handle sides, handle left, handle upper,
                           handle transpose, handle unit_diagonal, handle stream) {
  Call call("a", matrices, stream);
  const Tensor a = call.dense("a", matrices);
  const Tensor b = call.dense("b", sides);
  const ops::SolveFlags flags{toFlag("left", left), toFlag("upper", upper),
                              toFlag("transpose", transpose),
                              toFlag("unit_diagonal", unit_diagonal)};
  const auto x = call.allocate(a.type(), b.shape());
  run(call, [&](ops::Context& context) {
    context.triangularSolve(a, b, x.second, flags, call.stream());
  });
  return call.arrayOf(x.first, b.shape(), matrices);
}

}  // namespace
}  // namespace tokendraw::python

// tokendraw._tensor_ops has the names and the defaults of the parameters.
NB_MODULE(_ops, module) {
  using namespace tokendraw::python;
  startModule();
  const auto any = nb::arg().none();
  module.def("assert_true", assertTrue, any, nb::arg(), any, any);
  module.def("gaussian", gaussian, any, any, any, any, any);
  module.def("uniform", uniform, any, any, any, any, any);
  module.def("cholesky", cholesky, any, any, any);
  module.def("triangular_solve", triangularSolve, any, any, any, any, any, any, any);
}
