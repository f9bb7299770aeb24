#include "cases.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <functional>
#include <sstream>

namespace tokendraw::test {

int32_t Cases::between(int32_t low, int32_t high) {
  return low + static_cast<int32_t>(random_() % (high - low + 1));
}

float Cases::uniform(float low, float high) {
  return low + (high - low) * static_cast<float>(random_() >> 40) * 0x1p-24F;
}

Layout Cases::layout() {
  const DataType type = kLogitTypes[between(0, 2)];
  return oneIn(2) ? Layout{type} : Layout{type, between(0, 9), between(0, 9)};
}

Row Cases::row(int32_t vocab_size, DataType type) {
  const auto bell = [&] { return uniform(-1, 1) + uniform(-1, 1) + uniform(-1, 1); };
  const float slope = uniform(1.1F, 3);
  const float level = pick({0.0F, 20.0F, -100.0F});
  const float largest = type == DataType::kFp16 ? 6e4F : 3e38F;
  const float masked = type == DataType::kFp32 && oneIn(2) ? -FLT_MAX : -kInf;
  const auto zipf = [&](float id) { return level - slope * (std::log(id + 1) + 1.5F * bell()); };
  const std::array<std::function<float(float)>, 13> kinds{
      zipf,
      zipf,
      [&](float) { return level + bell(); },
      [&](float) { return level + slope * bell(); },
      [&](float) { return level; },
      [&](float) { return pick({0.0F, -0.0F, 1.0F, -1.0F}); },
      [&](float id) { return id * slope * 1e-3F; },
      [&](float id) { return id * -1e-6F; },
      [&](float) { return oneIn(vocab_size / 5 + 1) ? bell() : masked; },
      [&](float id) { return oneIn(2) ? zipf(id) : masked; },
      [&](float) { return oneIn(300) ? bell() : -largest; },
      [&](float) { return uniform(-1, 1) * largest; },
      [&](float) { return bell() + (oneIn(vocab_size) ? 30.0F : 0.0F); }};
  const auto& kind = kinds[between(0, kinds.size() - 1)];
  Row values(vocab_size);
  for (int32_t id = 0; id < vocab_size; ++id)
    values[id] = rounded(kind(static_cast<float>(id)), type);
  float& survivor = values[between(0, vocab_size - 1)];
  if (survivor <= -FLT_MAX) survivor = 0;
  return values;
}

Rows Cases::rows(size_t count, int32_t vocab_size, DataType type) {
  Rows made(count);
  for (Row& values : made) values = row(vocab_size, type);
  return made;
}

Row Cases::chattyRow(int32_t vocab_size, DataType type) {
  Row values(vocab_size);
  for (float& value : values) value = rounded(uniform(-9, -2), type);
  for (const int32_t favoured : ids(6, vocab_size))
    values[favoured] = rounded(uniform(-1, 7), type);
  return values;
}

std::vector<uint32_t> Cases::mask(int32_t vocab_size) {
  if (oneIn(4)) return maskOf(ids(between(0, 5), vocab_size), vocab_size);
  std::vector<uint32_t> words = maskOf({}, vocab_size);
  for (uint32_t& word : words) word = static_cast<uint32_t>(bits() | bits());
  return words;
}

int32_t Cases::id(int32_t vocab_size) {
  if (oneIn(8)) return between(0, vocab_size - 1);
  return pick({0, 1, 7, 258, vocab_size - 1}) % vocab_size;
}

Ids Cases::ids(int32_t count, int32_t vocab_size) {
  Ids made(count);
  for (int32_t& token : made) token = id(vocab_size);
  return made;
}

Request Cases::sampling(int32_t vocab_size) {
  Request made{.prompt = ids(between(0, 6), vocab_size), .seed = bits()};
  made.temperature =
      oneIn(5) ? pick({0.0F, 1.0F, 1.0F, 1e-6F, 1e-38F, 50.0F, 2e38F}) : uniform(0.1F, 2);
  if (oneIn(2)) {
    made.top_k =
        pick({-1, 1, 2, 50, between(2, 200), between(200, 1100), between(1, vocab_size + 1)});
  }
  if (oneIn(2)) made.top_p = oneIn(4) ? pick({0.0F, 0.5F, 0.999F, 0.9999999F}) : uniform(0.05F, 1);
  if (oneIn(4)) made.min_p = pick({1.0F, 1e-7F, 0.05F, uniform(0, 0.5F)});
  return made;
}

Request Cases::request(int32_t vocab_size, int32_t max_length) {
  Request made = sampling(vocab_size);
  const auto words = [&] {
    std::vector<Ids> list(between(1, 4));
    for (Ids& word : list) word = ids(between(1, 4), vocab_size);
    return list;
  };
  if (oneIn(3)) made.prompt = ids(between(0, max_length / 4), vocab_size);
  if (oneIn(3)) made.output = ids(between(0, max_length / 2), vocab_size);
  if (oneIn(3)) made.repetition_penalty = uniform(0.5F, 2);
  if (oneIn(3)) made.presence_penalty = uniform(-1, 2);
  if (oneIn(3)) made.frequency_penalty = uniform(-0.1F, 0.3F);
  for (const int32_t biased : ids(oneIn(3) ? between(1, 30) : 0, vocab_size)) {
    made.logit_bias[biased] = oneIn(10) ? -kInf : uniform(-3, 3);
  }
  if (oneIn(4)) made.no_repeat_ngram_size = between(1, 4);
  if (oneIn(3)) made.bad_words = words();
  if (oneIn(4)) made.stop_words = words();
  if (oneIn(4)) made.end_ids = ids(between(1, 3), vocab_size);
  if (oneIn(2)) made.min_new_tokens = between(0, 12);
  if (oneIn(3)) made.max_new_tokens = between(1, max_length);
  made.logprobs = oneIn(2);
  if (oneIn(3)) made.top_logprobs = between(1, 20);
  return made;
}

SampleParams paramsOf(Rig& rig, const std::vector<Request>& requests, int32_t vocab_size) {
  const auto column = [&](auto field) { return rig.put(columnOf(requests, field)); };
  return {.vocab_size = vocab_size,
          .temperature = column(&Request::temperature),
          .top_k = column(&Request::top_k),
          .top_p = column(&Request::top_p),
          .min_p = column(&Request::min_p),
          .seed = column([](const Request& request) { return request.seed.value_or(0); }),
          .position = column([](const Request& request) { return request.prompt.size(); })};
}

std::string describe(const Request& request) {
  std::ostringstream out;
  out << "T " << request.temperature << " k " << request.top_k << " p " << request.top_p
      << " min-p " << request.min_p << " after " << request.prompt.size() << " + "
      << request.output.size();
  return out.str();
}

}  // namespace tokendraw::test
