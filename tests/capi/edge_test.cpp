#include <stdexcept>
#include <string>
#include <thread>

#include "c_rig.h"

namespace tokendraw::test {
namespace {

using testing::HasSubstr;

TEST(CEdge, RefusesNullArguments) {
  const td_decoder_config config = configFor(Device::kCpu);
  const CDecoder owner = create(config);
  td_decoder* decoder = owner.get();
  const td_request request = defaults(td_request_init);
  const int32_t slot = add(owner, request);
  const auto inputs = sized<td_step_inputs>();
  auto outputs = sized<td_outputs>();
  auto state = sized<td_slot_state>();
  const td_logits logits{};
  int32_t number = 0;
  td_decoder* created = decoder;
  td_output_buffers* buffers = nullptr;

  EXPECT_INVALID(td_request_init(nullptr, sizeof request), "request is null");
  EXPECT_INVALID(td_decoder_create(&config, nullptr), "decoder is null");
  EXPECT_INVALID(td_decoder_create(nullptr, &created), "config is null");
  EXPECT_EQ(created, nullptr);
  EXPECT_INVALID(td_decoder_add(nullptr, &request, nullptr, &number), "decoder is null");
  EXPECT_INVALID(td_decoder_add(decoder, nullptr, nullptr, &number), "request is null");
  EXPECT_INVALID(td_decoder_add(decoder, &request, nullptr, nullptr), "slot is null");
  EXPECT_INVALID(td_decoder_release(nullptr, slot, nullptr), "decoder is null");
  EXPECT_INVALID(td_decoder_fork(decoder, slot, nullptr, nullptr, nullptr), "child is null");
  EXPECT_INVALID(td_decoder_roll_back(nullptr, slot, 0, nullptr), "decoder is null");
  EXPECT_INVALID(td_decoder_append(decoder, slot, {nullptr, 1}, nullptr), "tokens is null");
  EXPECT_INVALID(td_decoder_step(decoder, nullptr, &outputs, nullptr), "inputs is null");
  EXPECT_INVALID(td_decoder_step(decoder, &inputs, nullptr, nullptr), "outputs is null");
  EXPECT_INVALID(td_decoder_state(decoder, slot, nullptr, nullptr, nullptr, 0), "state is null");
  EXPECT_INVALID(td_decoder_state(nullptr, slot, nullptr, &state, nullptr, 0), "decoder is null");
  EXPECT_INVALID(td_decoder_seed(decoder, slot, nullptr), "seed is null");
  EXPECT_INVALID(td_decoder_free_slots(decoder, nullptr), "count is null");
  EXPECT_INVALID(td_sample(&logits, nullptr, &outputs, nullptr), "params is null");
  EXPECT_INVALID(td_sample(nullptr, nullptr, &outputs, nullptr), "logits is null");
  EXPECT_INVALID(td_output_buffers_create(nullptr, &buffers), "config is null");
  EXPECT_INVALID(td_output_buffers_outputs(nullptr, &outputs), "buffers is null");
  EXPECT_INVALID(td_output_buffers_fetch(nullptr, nullptr), "buffers is null");
  EXPECT_INVALID(td_output_buffers_take(nullptr, &outputs), "buffers is null");
  td_decoder_destroy(nullptr);
  td_output_buffers_destroy(nullptr);

  EXPECT_OK(td_decoder_free_slots(decoder, &number));
  EXPECT_EQ(number, config.max_slots - 1);
}

TEST(CEdge, RefusesBadRequests) {
  const CDecoder decoder = create(configFor(Device::kCpu));
  const auto refused = [&](const char* text, const auto& spoil) {
    td_request request = defaults(td_request_init);
    spoil(request);
    int32_t slot = -1;
    EXPECT_INVALID(td_decoder_add(decoder.get(), &request, nullptr, &slot), text);
    EXPECT_EQ(slot, -1);
  };
  const td_ids null_word{nullptr, 2};
  const td_bias twice[] = {{1, 1}, {1, 2}};
  const int32_t id = 0;
  refused("request.size must be at least", [](auto& request) { request.size = 164; });
  refused("this version of the library", [](auto& request) { request.size += 8; });
  refused("temperature", [](auto& request) { request.temperature = -1; });
  refused("prompt has a count", [&](auto& request) { request.prompt = {&id, SIZE_MAX}; });
  refused("bad_words is null", [&](auto& request) { request.bad_words = {&null_word, 1}; });
  refused("logit_bias has id 1 twice", [&](auto& request) { request.logit_bias = {twice, 2}; });
}

TEST(CEdge, EachThreadHasItsOwnMessage) {
  EXPECT_INVALID(td_synchronize(7, nullptr), "device");
  std::thread([] {
    EXPECT_STREQ(td_last_error(), "");
    EXPECT_INVALID(td_request_init(nullptr, 0), "request");
  }).join();
  EXPECT_THAT(td_last_error(), HasSubstr("device"));
}

TEST(CEdge, StopsAnExceptionFromACallback) {
  td_decoder_config config = configFor(Device::kCpu);
  config.allocator.allocate = [](void*, size_t, td_stream) -> void* {
    throw std::logic_error("from the host");
  };
  config.allocator.free = [](void*, void*, size_t, td_stream) {};
  td_decoder* decoder = nullptr;
  EXPECT_EQ(td_decoder_create(&config, &decoder), TD_ERROR_INTERNAL);
  EXPECT_STREQ(td_last_error(), "from the host");
}

TEST(CEdge, LogsToTheCallersSink) {
  std::string log;
  td_decoder_config config = configFor(Device::kCpu);
  config.log_sink = {[](void* user, td_log_level level, const char* message) {
                       if (level == TD_LOG_DEBUG) *static_cast<std::string*>(user) += message;
                     },
                     &log};
  create(config);
  EXPECT_THAT(log, HasSubstr("4 slots"));
}

TEST(CEdge, ReportsAMissingGpu) {
  if (td_cuda_available()) GTEST_SKIP() << "needs a machine without a GPU";
  const td_decoder_config config = configFor(Device::kCuda);
  td_decoder* decoder = nullptr;
  EXPECT_EQ(td_decoder_create(&config, &decoder), TD_ERROR_CUDA);
}

TEST(CEdge, NamesStatusesAndTheVersion) {
  EXPECT_STREQ(td_status_name(TD_STATUS_NO_CANDIDATE), "NO_CANDIDATE");
  EXPECT_STREQ(td_status_name(TD_STATUS_INVALID_LOGITS), "INVALID_LOGITS");
  EXPECT_STREQ(td_status_name(TD_STATUS_BAD_INPUT), "BAD_INPUT");
  EXPECT_STREQ(td_status_name(TD_STATUS_IDLE), "IDLE");
  EXPECT_EQ(td_status_name(-1), nullptr);
  EXPECT_THAT(td_version(), testing::MatchesRegex("[0-9]+\\.[0-9]+\\.[0-9]+"));
}

}  // namespace
}  // namespace tokendraw::test
