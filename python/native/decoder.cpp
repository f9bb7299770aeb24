#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <mutex>

#include "bindings.h"
#include "results.h"
#include "tokendraw/dynamic_decode_layer.h"

namespace tokendraw::python {
namespace {

using nb::handle;

Request toRequest(handle source) {
  if (!nb::isinstance(source, nb::module_::import_("tokendraw._request").attr("Request"))) {
    refuseType("request", "a tokendraw.Request", source);
  }
  const auto read = [&]<class T>(const char* field, T& into) {
    if constexpr (std::is_arithmetic_v<T>) {
      into = toNumber<T>(field, source.attr(field));
    } else {
      into = toList<typename T::value_type>(field, source.attr(field));
    }
  };
  Request request;
  read("prompt", request.prompt);
  read("output", request.output);
  request.seed = toOptional<uint64_t>("seed", source.attr("seed"));
  read("temperature", request.temperature);
  read("top_k", request.top_k);
  read("top_p", request.top_p);
  read("min_p", request.min_p);
  read("repetition_penalty", request.repetition_penalty);
  read("presence_penalty", request.presence_penalty);
  read("frequency_penalty", request.frequency_penalty);
  const nb::object biases = source.attr("logit_bias");
  if (!nb::hasattr(biases, "items")) refuseType("logit_bias", "a mapping", biases);
  for (const handle entry : biases.attr("items")()) {
    request.logit_bias[toNumber<int32_t>("a key of logit_bias", entry[0])] =
        toNumber<float>("a value of logit_bias", entry[1]);
  }
  read("no_repeat_ngram_size", request.no_repeat_ngram_size);
  read("bad_words", request.bad_words);
  read("stop_words", request.stop_words);
  read("end_ids", request.end_ids);
  read("min_new_tokens", request.min_new_tokens);
  request.max_new_tokens = toOptional<int32_t>("max_new_tokens", source.attr("max_new_tokens"))
                               .value_or(request.max_new_tokens);
  request.logprobs = toNumber<int32_t>("logprobs", source.attr("logprobs")) != 0;
  read("top_logprobs", request.top_logprobs);
  return request;
}

Slot toSlot(handle slot) { return {toNumber<int32_t>("slot", slot)}; }

int toGpu(handle device) {
  const nb::object index = frameworks().attr("parse_device")(device);
  return index.is_none() ? currentGpu() : toNumber<int32_t>("device", index);
}

class Decoder {
 public:
  Decoder(handle vocab_size, handle max_slots, handle max_length, handle device,
          handle max_top_logprobs, handle max_end_ids, handle max_word_tokens, handle max_biases,
          handle bias, handle threads)
      : gpu_(toGpu(device)),
        config_{.device = gpu_ == kNoGpu ? Device::kCpu : Device::kCuda,
                .vocab_size = toNumber<int32_t>("vocab_size", vocab_size),
                .max_slots = toNumber<int32_t>("max_slots", max_slots),
                .max_length = toNumber<int32_t>("max_length", max_length),
                .max_top_logprobs = toNumber<int32_t>("max_top_logprobs", max_top_logprobs),
                .max_end_ids = toNumber<int32_t>("max_end_ids", max_end_ids),
                .max_word_tokens = toNumber<int32_t>("max_word_tokens", max_word_tokens),
                .max_biases = toNumber<int32_t>("max_biases", max_biases),
                .bias = bias.is_none() ? std::vector<float>() : toList<float>("bias", bias),
                .threads = toNumber<int32_t>("threads", threads)} {
    locked([&] { layer_ = std::make_unique<DynamicDecodeLayer>(config_); });
  }

  ~Decoder() {
    try {
      const GpuScope scope(gpu_);
      layer_.reset();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): CUDA has shut down.
    }
  }

  int32_t add(handle source, handle stream) {
    const Request request = toRequest(source);
    return onStream(stream, [&](Stream on) { return layer_->add(request, on).index; });
  }

  void release(handle slot, handle stream) {
    onStream(stream, [&, target = toSlot(slot)](Stream on) { layer_->release(target, on); });
  }

  int32_t fork(handle slot, handle seed, handle stream) {
    const Slot parent = toSlot(slot);
    const auto child_seed = toOptional<uint64_t>("seed", seed);
    return onStream(stream, [&](Stream on) { return layer_->fork(parent, child_seed, on).index; });
  }

  void rollBack(handle slot, handle count, handle stream) {
    const Slot target = toSlot(slot);
    const auto taken_back = toNumber<int32_t>("count", count);
    onStream(stream, [&](Stream on) { layer_->rollBack(target, taken_back, on); });
  }

  void append(handle slot, handle tokens, handle stream) {
    const Slot target = toSlot(slot);
    const auto ids = toList<int32_t>("tokens", tokens);
    onStream(stream, [&](Stream on) { layer_->append(target, ids, on); });
  }

  nb::object step(handle logits, handle slots, handle mask, handle mask_rows, handle out,
                  handle stream) {
    Call call(logits, stream);
    if (call.gpu() != gpu_) {
      refuseValue("logits",
                  "are on " + deviceName(call.gpu()) + ", and the decoder is on " + device());
    }
    const StepInputs inputs{
        .logits = call.logits(config_.vocab_size),
        .slots = call.indices("slots", slots),
        .mask = mask.is_none() ? Tensor() : call.mask(mask),
        .mask_rows = mask_rows.is_none() ? Tensor() : call.indices("mask_rows", mask_rows)};
    // Room for all that a request may ask, since a captured step serves later requests too.
    nb::object results = Results::reuseOrMake(out, call, {true, config_.max_top_logprobs});
    const Outputs& outputs = Results::outputsOf(results);
    locked([&] { layer_->step(inputs, outputs, call.stream()); });
    return results;
  }

  SlotState state(handle slot, handle stream) {
    const Slot target = toSlot(slot);
    return onStream(stream, [&](Stream on) { return layer_->state(target, on); });
  }

  std::vector<int32_t> tokens(handle slot, handle stream) { return state(slot, stream).tokens; }

  uint64_t seed(handle slot) {
    return locked([&, target = toSlot(slot)] { return layer_->seed(target); });
  }

  int32_t freeSlots() {
    return locked([&] { return layer_->freeSlots(); });
  }

  std::string device() const { return deviceName(gpu_); }

 private:
  /// Runs `work` alone, on the decoder's GPU. The GIL goes first, or two threads could deadlock.
  template <class Work>
  std::invoke_result_t<Work> locked(const Work& work) {
    const nb::gil_scoped_release unlocked;
    const std::scoped_lock lock(mutex_);
    const GpuScope scope(gpu_);
    return work();
  }

  template <class Work>
  std::invoke_result_t<Work, Stream> onStream(handle stream, const Work& work) {
    Stream chosen = toStream(frameworks().attr("stream_address")(stream, gpu_));
    return locked([&] { return work(chosen); });
  }

  int gpu_;
  DecoderConfig config_;
  std::mutex mutex_;
  std::unique_ptr<DynamicDecodeLayer> layer_;
};

}  // namespace

void bindDecoder(nb::module_& module) {
  nb::class_<SlotState>(module, "SlotState", "A request's progress.")
      .def_ro("tokens", &SlotState::tokens)
      .def_ro("status", &SlotState::status)
      .def_ro("stop_word", &SlotState::stop_word)
      .def_ro("cum_logprob", &SlotState::cum_logprob);

  const DecoderConfig defaults;
  const auto slot = parameter("slot");
  const auto stream = parameter("stream") = nb::none();
  nb::class_<Decoder>(module, "Decoder", "Decodes many requests step by step.")
      .def(nb::init<handle, handle, handle, handle, handle, handle, handle, handle, handle,
                    handle>(),
           parameter("vocab_size"), parameter("max_slots") = defaults.max_slots,
           parameter("max_length") = defaults.max_length, parameter("device") = "cpu",
           nb::kw_only(), parameter("max_top_logprobs") = defaults.max_top_logprobs,
           parameter("max_end_ids") = defaults.max_end_ids,
           parameter("max_word_tokens") = defaults.max_word_tokens,
           parameter("max_biases") = defaults.max_biases, parameter("bias") = nb::none(),
           parameter("threads") = defaults.threads)
      .def("add", &Decoder::add, parameter("request"), nb::kw_only(), stream,
           "Puts a request into the lowest free slot, and returns that.")
      .def("release", &Decoder::release, slot, nb::kw_only(), stream, "Frees a slot.")
      .def("fork", &Decoder::fork, slot, parameter("seed") = nb::none(), nb::kw_only(), stream,
           "Copies a request, as it stands, into a new slot with another seed.")
      .def("roll_back", &Decoder::rollBack, slot, parameter("count"), nb::kw_only(), stream,
           "Takes back the last tokens of the output; a request that had ended goes on.")
      .def("append", &Decoder::append, slot, parameter("tokens"), nb::kw_only(), stream,
           "Commits tokens as if they had been drawn.")
      .def("step", &Decoder::step, parameter("logits"), parameter("slots"),
           parameter("mask") = nb::none(), nb::kw_only(), parameter("mask_rows") = nb::none(),
           parameter("out") = nb::none(), stream,
           "Draws and commits one token per row. A slot of -1 marks a padding row.")
      .def("state", &Decoder::state, slot, nb::kw_only(), stream,
           "The request's progress. Waits for the stream.")
      .def("tokens", &Decoder::tokens, slot, nb::kw_only(), stream,
           "The ids generated so far. Waits for the stream.")
      .def("seed", &Decoder::seed, slot, "The request's seed, given or fresh.")
      .def("free_slots", &Decoder::freeSlots, "How many more requests fit.")
      .def_prop_ro("device", &Decoder::device);
}

}  // namespace tokendraw::python
