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

EarlyStopping toEarlyStopping(handle value) {
  if (value.is(Py_False)) return EarlyStopping::kFalse;
  if (value.is(Py_True)) return EarlyStopping::kTrue;
  if (!nb::isinstance<nb::str>(value)) refuseType("early_stopping", "a bool or 'never'", value);
  if (value.equal(nb::str("never"))) return EarlyStopping::kNever;
  refuseValue("early_stopping",
              std::string("must be False, True or 'never', got ") + nb::repr(value).c_str());
}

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
  read("beam_width", request.beam_width);
  read("length_penalty", request.length_penalty);
  request.early_stopping = toEarlyStopping(source.attr("early_stopping"));
  read("diversity_rate", request.diversity_rate);
  return request;
}

Slot toSlot(handle slot) { return {toNumber<int32_t>("slot", slot)}; }

int toGpu(handle device) {
  const nb::object index = frameworks().attr("parse_device")(device);
  return index.is_none() ? currentGpu() : toNumber<int32_t>("device", index);
}

DraftSampling toSampling(handle temperature, handle top_k, handle top_p, handle min_p) {
  return {.temperature = toOptional<float>("the drafter's temperature", temperature),
          .top_k = toOptional<int32_t>("the drafter's top_k", top_k),
          .top_p = toOptional<float>("the drafter's top_p", top_p),
          .min_p = toOptional<float>("the drafter's min_p", min_p)};
}

class Decoder {
 public:
  Decoder(handle vocab_size, handle max_slots, handle max_length, handle device,
          handle max_top_logprobs, handle max_end_ids, handle max_word_tokens, handle max_biases,
          handle max_drafts, handle max_beam_width, handle bias, handle threads)
      : gpu_(toGpu(device)),
        config_{.device = gpu_ == kNoGpu ? Device::kCpu : Device::kCuda,
                .vocab_size = toNumber<int32_t>("vocab_size", vocab_size),
                .max_slots = toNumber<int32_t>("max_slots", max_slots),
                .max_length = toNumber<int32_t>("max_length", max_length),
                .max_top_logprobs = toNumber<int32_t>("max_top_logprobs", max_top_logprobs),
                .max_end_ids = toNumber<int32_t>("max_end_ids", max_end_ids),
                .max_word_tokens = toNumber<int32_t>("max_word_tokens", max_word_tokens),
                .max_biases = toNumber<int32_t>("max_biases", max_biases),
                .max_drafts = toNumber<int32_t>("max_drafts", max_drafts),
                .bias = bias.is_none() ? std::vector<float>() : toList<float>("bias", bias),
                .threads = toNumber<int32_t>("threads", threads),
                .max_beam_width = toNumber<int32_t>("max_beam_width", max_beam_width)} {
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
    const StepInputs inputs = stepInputs(call, slots, mask, mask_rows);
    // Room for all that a request may ask, since a captured step serves later requests too.
    nb::object results = Results::reuseOrMake(out, call, {true, config_.max_top_logprobs});
    const Outputs& outputs = Results::outputsOf(results);
    locked([&] { layer_->step(inputs, outputs, call.stream()); });
    return results;
  }

  void draft(handle logits, handle slots, handle drafts, handle index, handle mask,
             handle mask_rows, handle temperature, handle top_k, handle top_p, handle min_p,
             handle for_rejection, handle stream) {
    Call call(logits, stream);
    const StepInputs step = stepInputs(call, slots, mask, mask_rows);
    const DraftInputs inputs{
        .logits = step.logits,
        .slots = step.slots,
        .drafts = call.writable("drafts", drafts),
        .index = toNumber<int32_t>("index", index),
        .mask = step.mask,
        .mask_rows = step.mask_rows,
        .sampling = toSampling(temperature, top_k, top_p, min_p),
        .for_rejection = toNumber<int32_t>("for_rejection", for_rejection) != 0};
    locked([&] { layer_->draft(inputs, call.stream()); });
  }

  void lookUpDrafts(handle slots, handle drafts, handle draft_counts, handle min_ngram,
                    handle max_ngram, handle stream) {
    Call call("drafts", drafts, stream);
    requireOwnDevice(call);
    const LookupInputs inputs{.slots = call.table("slots", slots),
                              .drafts = call.writable("drafts", drafts),
                              .draft_counts = call.writableOrNone("draft_counts", draft_counts),
                              .min_ngram = toNumber<int32_t>("min_ngram", min_ngram),
                              .max_ngram = toNumber<int32_t>("max_ngram", max_ngram)};
    locked([&] { layer_->lookUpDrafts(inputs, call.stream()); });
  }

  nb::object verify(handle logits, handle slots, handle drafts, handle mask, handle mask_rows,
                    handle draft_counts, handle draft_parents, handle draft_logits,
                    handle temperature, handle top_k, handle top_p, handle min_p, handle out,
                    handle stream) {
    Call call(logits, stream, 3);
    const StepInputs step = stepInputs(call, slots, mask, nb::none());
    const auto table = [&](const char* field, handle value) {
      return value.is_none() ? Tensor() : call.table(field, value);
    };
    const VerifyInputs inputs{
        .logits = step.logits,
        .slots = step.slots,
        .drafts = call.table("drafts", drafts),
        .draft_counts = table("draft_counts", draft_counts),
        .draft_parents = table("draft_parents", draft_parents),
        .mask = step.mask,
        .mask_rows = table("mask_rows", mask_rows),
        .draft_logits = draft_logits.is_none()
                            ? Tensor()
                            : call.moreLogits("draft_logits", draft_logits, config_.vocab_size),
        .draft_sampling = toSampling(temperature, top_k, top_p, min_p)};
    nb::object results =
        Results::reuseOrMake(out, call, {true, config_.max_top_logprobs, call.extent(1)});
    const VerifyOutputs& outputs = Results::verifyOutputsOf(results);
    locked([&] { layer_->verify(inputs, outputs, call.stream()); });
    return results;
  }

  SlotState state(handle slot, handle stream) {
    const Slot target = toSlot(slot);
    return onStream(stream, [&](Stream on) { return layer_->state(target, on); });
  }

  std::vector<int32_t> tokens(handle slot, handle stream) { return state(slot, stream).tokens; }

  nb::list hypotheses(handle slot, handle stream) {
    const Slot target = toSlot(slot);
    const nb::object type = nb::module_::import_("tokendraw._hypothesis").attr("Hypothesis");
    nb::list best;
    for (const Hypothesis& found :
         onStream(stream, [&](Stream on) { return layer_->hypotheses(target, on); })) {
      const nb::object pair = type(found.tokens, found.score);
      pair.attr("logprobs") = found.logprobs;
      pair.attr("cum_logprob") = found.cum_logprob;
      pair.attr("status") = found.status;
      pair.attr("stop_word") = found.stop_word;
      best.append(pair);
    }
    return best;
  }

  uint64_t seed(handle slot) {
    return locked([&, target = toSlot(slot)] { return layer_->seed(target); });
  }

  int32_t freeSlots() {
    return locked([&] { return layer_->freeSlots(); });
  }

  std::string device() const { return deviceName(gpu_); }

 private:
  void requireOwnDevice(const Call& call) const {
    if (call.gpu() == gpu_) return;
    refuseValue(call.leadName(),
                "are on " + deviceName(call.gpu()) + ", and the decoder is on " + device());
  }

  StepInputs stepInputs(Call& call, handle slots, handle mask, handle mask_rows) const {
    requireOwnDevice(call);
    return {.logits = call.logits(config_.vocab_size),
            .slots = call.indices("slots", slots),
            .mask = mask.is_none() ? Tensor() : call.mask(mask),
            .mask_rows = mask_rows.is_none() ? Tensor() : call.indices("mask_rows", mask_rows)};
  }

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
  const LookupInputs lookup;
  const auto slot = parameter("slot");
  const auto stream = parameter("stream") = nb::none();
  nb::class_<Decoder>(module, "Decoder", "Decodes many requests step by step.")
      .def(nb::init<handle, handle, handle, handle, handle, handle, handle, handle, handle, handle,
                    handle, handle>(),
           parameter("vocab_size"), parameter("max_slots") = defaults.max_slots,
           parameter("max_length") = defaults.max_length, parameter("device") = "cpu",
           nb::kw_only(), parameter("max_top_logprobs") = defaults.max_top_logprobs,
           parameter("max_end_ids") = defaults.max_end_ids,
           parameter("max_word_tokens") = defaults.max_word_tokens,
           parameter("max_biases") = defaults.max_biases,
           parameter("max_drafts") = defaults.max_drafts,
           parameter("max_beam_width") = defaults.max_beam_width, parameter("bias") = nb::none(),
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
      .def("draft", &Decoder::draft, parameter("logits"), parameter("slots"), parameter("drafts"),
           parameter("index"), optional("mask"), nb::kw_only(), optional("mask_rows"),
           optional("temperature"), optional("top_k"), optional("top_p"), optional("min_p"),
           parameter("for_rejection") = false, stream,
           "Draws from a draft model's logits into column `index` of `drafts`. Commits nothing.")
      .def("look_up_drafts", &Decoder::lookUpDrafts, parameter("slots"), parameter("drafts"),
           nb::kw_only(), optional("draft_counts"), parameter("min_ngram") = lookup.min_ngram,
           parameter("max_ngram") = lookup.max_ngram, stream,
           "Fills `drafts` from each request's own history, padded with -1. Commits nothing.")
      .def("verify", &Decoder::verify, parameter("logits"), parameter("slots"), parameter("drafts"),
           optional("mask"), nb::kw_only(), optional("mask_rows"), optional("draft_counts"),
           optional("draft_parents"), optional("draft_logits"), optional("draft_temperature"),
           optional("draft_top_k"), optional("draft_top_p"), optional("draft_min_p"),
           optional("out"), stream,
           "Commits the drafts that the target's logits accept, and one token more.")
      .def("state", &Decoder::state, slot, nb::kw_only(), stream,
           "The request's progress. Waits for the stream.")
      .def("tokens", &Decoder::tokens, slot, nb::kw_only(), stream,
           "The ids generated so far. Waits for the stream.")
      .def("hypotheses", &Decoder::hypotheses, slot, nb::kw_only(), stream,
           "A beam search's (ids, score) pairs, best first. Waits for the stream.")
      .def("seed", &Decoder::seed, slot, "The request's seed, given or fresh.")
      .def("free_slots", &Decoder::freeSlots, "How many more requests fit.")
      .def_prop_ro("device", &Decoder::device);
}

}  // namespace tokendraw::python
