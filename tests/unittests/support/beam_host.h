// A server's side of some requests: it follows each row's output by the parents that steps report.
#pragma once

#include "beam_reference.h"

namespace tokendraw::test {

struct Hosted {
  Hosted(DecodeLayer& decoder, const Request& request, ToyModel toy, Stream stream = nullptr)
      : slot(decoder.add(request, stream)),
        model(toy),
        outputs(request.beam_width, request.output) {}

  void follow(std::span<const Result> results) {
    if (status != Status::kRunning) return;
    const std::vector<Ids> before = outputs;
    for (size_t beam = 0; beam < outputs.size(); ++beam) {
      outputs[beam] = before.at(results[beam].parent);
      outputs[beam].push_back(results[beam].token);
    }
    status = results[0].status;
  }

  Slot slot;
  ToyModel model;
  std::vector<Ids> outputs;  ///< For each of its rows.
  Status status = Status::kRunning;
};

/// The inputs of a step over some requests, of which null ones are padding.
struct HostedRows {
  explicit HostedRows(std::vector<Hosted*> in_order, int32_t vocab_size)
      : requests(std::move(in_order)) {
    for (const Hosted* request : requests) {
      const ToyModel model = request != nullptr ? request->model : ToyModel{0, vocab_size};
      for (const Ids& output : request != nullptr ? request->outputs : std::vector<Ids>(1)) {
        logits.push_back(model.logits(output));
        slots.push_back(request != nullptr ? request->slot.index : kPaddingRow);
        masks.append_range(model.mask(output));
      }
    }
  }

  Tensor mask() const {
    return Tensor::of(masks).view({std::ssize(slots), std::ssize(masks) / std::ssize(slots)});
  }

  Results step(Rig& rig, DecodeLayer& decoder, Layout layout = {}) const {
    return rig.step(decoder, logits, slots, {.mask = rig.put(mask())}, 0, layout);
  }

  void follow(std::span<const Result> results) const {
    for (Hosted* request : requests) {
      if (request != nullptr) request->follow(results);
      results = results.subspan(request != nullptr ? request->outputs.size() : 1);
    }
  }

  std::vector<Hosted*> requests;
  Rows logits;
  Ids slots;
  std::vector<uint32_t> masks;
};

}  // namespace tokendraw::test
