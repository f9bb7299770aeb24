#include "results.h"

#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <utility>

namespace tokendraw::python {
namespace {

enum class Group { kAlways, kDetails, kTop };

struct Field {
  const char* name;
  Tensor Outputs::* tensor;
  DataType type;
  Group group;

  int64_t width(Results::Choice choice) const {
    return group == Group::kTop ? choice.top_width : group == Group::kAlways || choice.details;
  }
};

constexpr std::array<Field, 11> kFields{{
    {"tokens", &Outputs::tokens, DataType::kInt32, Group::kAlways},
    {"position_status", &Outputs::status, DataType::kInt32, Group::kAlways},
    {"stop_words", &Outputs::stop_words, DataType::kInt32, Group::kDetails},
    {"logprobs", &Outputs::logprobs, DataType::kFp32, Group::kDetails},
    {"cum_logprobs", &Outputs::cum_logprobs, DataType::kFp32, Group::kDetails},
    {"ranks", &Outputs::ranks, DataType::kInt32, Group::kDetails},
    {"sampled_logprobs", &Outputs::sampled_logprobs, DataType::kFp32, Group::kDetails},
    {"kept_sizes", &Outputs::kept_sizes, DataType::kInt32, Group::kDetails},
    {"parents", &Outputs::parents, DataType::kInt32, Group::kDetails},
    {"top_ids", &Outputs::top_ids, DataType::kInt32, Group::kTop},
    {"top_logprobs", &Outputs::top_logprobs, DataType::kFp32, Group::kTop},
}};

}  // namespace

Results::Results(const Call& call, Choice choice)
    : framework_(nb::borrow(call.framework())),
      gpu_(call.gpu()),
      rows_(call.rows()),
      choice_(choice) {
  const bool verifies = choice.positions > 0;
  const int64_t rows = verifies ? rows_ * choice.positions : rows_;
  int64_t words = verifies ? 2 * rows_ + rows : 0;
  for (const Field& field : kFields) words += rows * field.width(choice);
  // At least one word, so that an empty batch has an address too.
  block_ = call.allocate(std::max<int64_t>(words, 1));
  auto* next = block_.words.data<int32_t>();
  const auto cut = [&](DataType type, const Shape& shape) {
    return Tensor(block_.words.place(), type, shape, std::exchange(next, next + shape.elements()));
  };
  for (const Field& field : kFields) {
    const int64_t width = field.width(choice);
    if (width == 0) continue;
    outputs_.positions.*field.tensor =
        cut(field.type, field.group == Group::kTop ? Shape{rows, width} : Shape{rows});
  }
  if (verifies) {
    outputs_.counts = cut(DataType::kInt32, {rows_});
    outputs_.status = cut(DataType::kInt32, {rows_});
    outputs_.path = cut(DataType::kInt32, {rows_, choice.positions});
  } else {
    outputs_.status = outputs_.positions.status;
  }
}

nb::object Results::reuseOrMake(nb::handle out, const Call& call, Choice choice) {
  if (out.is_none()) return nb::cast(Results(call, choice));
  if (!nb::isinstance<Results>(out)) refuseType("out", "the result of an earlier call", out);
  auto& results = nb::cast<Results&>(out);
  if (results.gpu_ != call.gpu() || results.rows_ != call.rows() || results.choice_ != choice ||
      !results.framework_.type().is(call.framework().type())) {
    refuseValue("out", "must come from a call with the same framework, device, rows and outputs");
  }
  results.framework_ = nb::borrow(call.framework());
  return nb::borrow(out);
}

const Outputs& Results::outputsOf(nb::handle results) { return verifyOutputsOf(results).positions; }

const VerifyOutputs& Results::verifyOutputsOf(nb::handle results) {
  return nb::cast<const Results&>(results).outputs_;
}

nb::object Results::view(const Tensor& tensor, bool by_position) const {
  if (!tensor) return nb::none();
  const auto start = static_cast<int32_t*>(tensor.raw()) - block_.words.data<int32_t>();
  std::vector<int64_t> shape{rows_};
  if (by_position && choice_.positions > 0) shape.push_back(choice_.positions);
  if (tensor.shape().rank() == 2) shape.push_back(tensor.shape()[1]);
  return framework_.attr("view")(block_.owner, start, start + tensor.elements(), shape,
                                 tensor.type() == DataType::kFp32);
}

void Results::bind(nb::module_& module) {
  nb::class_<Results> type(module, "Outputs", "One entry per row of logits, on their device.");
  for (const Field& field : kFields) {
    type.def_prop_ro(field.name, [tensor = field.tensor](const Results& results) {
      return results.view(results.outputs_.positions.*tensor, true);
    });
  }
  for (const auto& [name, member] :
       {std::pair{"status", &VerifyOutputs::status}, std::pair{"counts", &VerifyOutputs::counts},
        std::pair{"path", &VerifyOutputs::path}}) {
    type.def_prop_ro(name, [tensor = member](const Results& results) {
      return results.view(results.outputs_.*tensor);
    });
  }
}

}  // namespace tokendraw::python
