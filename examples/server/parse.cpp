#include "server/parse.h"

#include <charconv>
#include <format>

#include "server/fields.h"
#include "tokendraw/error.h"

namespace server {
namespace {

namespace td = tokendraw;
using Json = nlohmann::json;
using Tokens = std::vector<int32_t>;

constexpr int32_t kDefaultMaxTokens = 16;
constexpr size_t kMaxChoices = 128;
constexpr size_t kMaxStops = 16;
// Spares the tokenizer, whose time grows with the square of a word's length. Prose has about 4.
constexpr size_t kMaxBytesPerToken = 16;

void requireIn(const std::string& field, int64_t value, int64_t low, int64_t high,
               const std::string& why = {}) {
  if (value >= low && value <= high) return;
  throw badField(field, std::format("must be from {} to {}{}, got {}", low, high, why, value));
}

Fields fieldsOf(std::string_view body) try {
  Json root = Json::parse(body);
  if (!root.is_object()) throw Refusal(400, "the body must be a JSON object");
  return {std::move(root), ""};
} catch (const Json::exception& error) {
  throw Refusal(400, std::string("the body is not valid JSON: ") + error.what());
}

Tokens readPrompt(const Json& prompt, const Service& service) {
  if (prompt.is_array()) {
    if (prompt.empty()) throw badField("prompt", "is an empty array");
    return convert<Tokens>(prompt, "prompt");
  }
  const auto text = convert<std::string>(prompt, "prompt");
  const size_t limit = kMaxBytesPerToken * service.decoder.max_length;
  if (text.size() > limit) throw badField("prompt", "has over " + std::to_string(limit) + " bytes");
  return text.empty() ? Tokens{service.model.bos_id} : service.tokenizer.encode(text);
}

void readPrompts(Fields& fields, const Service& service, Order& order) {
  fields.read("n", order.n);
  requireIn("n", order.n, 1, std::min<int64_t>(service.decoder.max_slots, kMaxChoices));
  const Json prompt = fields.take("prompt");
  if (!prompt.is_array() || prompt.empty() || prompt.front().is_number()) {
    order.prompts = {readPrompt(prompt, service)};
    return;
  }
  if (prompt.size() * order.n > kMaxChoices) {
    throw badField("prompt", "and n ask for over " + std::to_string(kMaxChoices) + " choices");
  }
  for (const Json& each : prompt) order.prompts.push_back(readPrompt(each, service));
}

std::map<int32_t, float> readBiases(const Json& object) {
  const std::string field = "logit_bias";
  if (!object.is_null() && !object.is_object()) throw badField(field, "needs an object");
  std::map<int32_t, float> biases;
  for (const auto& entry : object.items()) {
    const std::string& key = entry.key();
    int32_t id = 0;
    std::from_chars(key.data(), key.data() + key.size(), id);
    if (std::to_string(id) != key) throw badField(field, "needs token ids as keys, got " + key);
    biases[id] = convert<float>(entry.value(), field);
  }
  return biases;
}

td::Request readRequest(Fields& fields, const Service& service) {
  td::Request request{.seed = fields.take<uint64_t>("seed"),
                      .logit_bias = readBiases(fields.take("logit_bias")),
                      .end_ids = {service.model.eos_id}};
  fields.read("output", request.output);
  fields.read("temperature", request.temperature);
  fields.read("top_k", request.top_k);
  fields.read("top_p", request.top_p);
  fields.read("min_p", request.min_p);
  fields.read("repetition_penalty", request.repetition_penalty);
  fields.read("presence_penalty", request.presence_penalty);
  fields.read("frequency_penalty", request.frequency_penalty);
  fields.read("no_repeat_ngram_size", request.no_repeat_ngram_size);
  fields.read("bad_words", request.bad_words);
  fields.read("stop_words", request.stop_words);
  fields.read("end_ids", request.end_ids);
  fields.read("min_new_tokens", request.min_new_tokens);
  if (const auto top = fields.take<int32_t>("logprobs")) {
    requireIn("logprobs", *top, 0, service.decoder.max_top_logprobs);
    request.logprobs = true;
    request.top_logprobs = *top;
  }
  return request;
}

void readLength(Fields& fields, const Service& service, Order& order) {
  const int32_t max_tokens = fields.take<int32_t>("max_tokens").value_or(kDefaultMaxTokens);
  const int64_t resumed = std::ssize(order.request.output);
  const std::string context = "context of " + std::to_string(service.decoder.max_length);
  for (const Tokens& prompt : order.prompts) {
    const int64_t room = service.decoder.max_length - std::ssize(prompt) - resumed;
    if (room < 1) throw badField("prompt", "leaves no room in the " + context + " tokens");
    requireIn("max_tokens", max_tokens, 1, room, " for this prompt in a " + context);
  }
  order.request.max_new_tokens = static_cast<int32_t>(resumed) + max_tokens;
}

std::vector<std::string> readStops(const Json& stop) {
  if (stop.is_null()) return {};
  auto stops = stop.is_array() ? convert<std::vector<std::string>>(stop, "stop")
                               : std::vector{convert<std::string>(stop, "stop")};
  if (stops.size() > kMaxStops) {
    throw badField("stop", "has over " + std::to_string(kMaxStops) + " strings");
  }
  if (std::ranges::any_of(stops, &std::string::empty))
    throw badField("stop", "has an empty string");
  return stops;
}

void readStreaming(Fields& fields, Order& order) {
  fields.read("stream", order.stream);
  Json object = fields.take("stream_options");
  if (object.is_null()) return;
  if (!object.is_object()) throw badField("stream_options", "needs an object");
  Fields options(std::move(object), "stream_options.");
  options.read("include_usage", order.stream_usage);
  options.take<bool>("include_obfuscation");
  options.refuseTheRest();
}

// Clients send some fields that we lack with values that change nothing.
template <class T>
void allowOnly(Fields& fields, const std::string& key, std::initializer_list<T> harmless) {
  const std::optional<T> value = fields.take<T>(key);
  if (value && !std::ranges::contains(harmless, *value)) throw badField(key, "is not supported");
}

// The library knows best what it accepts, but the engine's decoder belongs to another thread and
// may be full. So a throwaway one is asked. Its messages start with the field's name.
void askTheLibrary(const Order& order, td::DecoderConfig config) try {
  config.device = td::Device::kCpu;
  config.max_slots = 1;
  td::DynamicDecodeLayer decoder(config);
  for (size_t prompt = 0; prompt < order.prompts.size(); ++prompt) {
    const td::Slot slot = decoder.add(order.requestFor(prompt));
    if (decoder.state(slot).status != td::Status::kRunning) throw badField("output", "has ended");
    decoder.release(slot);
  }
} catch (const td::Error& error) {
  if (error.code() != td::ErrorCode::kInvalidArgument) throw;
  const std::string message = error.what();
  throw Refusal(400, message, message.substr(0, message.find_first_of(" [:")));
}

}  // namespace

Order parseOrder(std::string_view body, const Service& service) {
  Fields fields = fieldsOf(body);
  if (fields.take<std::string>("model").value_or(service.model_name) != service.model_name) {
    throw Refusal(404, "model must be " + service.model_name, "model");
  }
  Order order;
  order.request = readRequest(fields, service);
  order.stop = readStops(fields.take("stop"));
  readPrompts(fields, service, order);
  readLength(fields, service, order);
  readStreaming(fields, order);
  allowOnly(fields, "echo", {false});
  allowOnly(fields, "best_of", {1, order.n});
  allowOnly(fields, "suffix", {std::string()});
  fields.take<std::string>("user");
  fields.refuseTheRest();
  askTheLibrary(order, service.decoder);
  return order;
}

}  // namespace server
