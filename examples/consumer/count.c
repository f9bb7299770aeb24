/* Decodes from a model that counts upwards, with 5 banned and 7 as the end. */
#include <stdio.h>
#include <stdlib.h>
#include <tokendraw/c_api.h>

constexpr int32_t kVocabSize = 10;

static void check(td_result result) {
  if (result == TD_OK) return;
  fprintf(stderr, "%s\n", td_last_error());
  exit(EXIT_FAILURE);
}

static void runModel(int32_t last, float* logits) {
  for (int32_t id = 0; id < kVocabSize; ++id) logits[id] = id > last ? -8.0f * id : -1000.0f;
}

int main() {
  td_decoder_config config;
  check(td_decoder_config_init(&config, sizeof config));
  config.vocab_size = kVocabSize;
  td_decoder* decoder;
  check(td_decoder_create(&config, &decoder));

  const int32_t prompt[] = {1, 2};
  const int32_t five = 5;
  const int32_t seven = 7;
  const td_ids banned = {&five, 1};
  td_request request;
  check(td_request_init(&request, sizeof request));
  request.prompt = (td_ids){prompt, 2};
  request.top_p = 0.9f;
  request.bad_words = (td_words){&banned, 1};
  request.end_ids = (td_ids){&seven, 1};
  int32_t slot;
  check(td_decoder_add(decoder, &request, nullptr, &slot));

  float logits[kVocabSize];
  int32_t token = prompt[1];
  td_status status = TD_STATUS_RUNNING;
  const td_step_inputs inputs = {.size = sizeof inputs,
                                 .logits = {logits, TD_TYPE_FP32, TD_DEVICE_CPU, 1, kVocabSize},
                                 .slots = &slot};
  const td_outputs outputs = {
      .size = sizeof outputs, .rows = 1, .tokens = &token, .status = &status};
  while (status == TD_STATUS_RUNNING) {
    runModel(token, logits);
    check(td_decoder_step(decoder, &inputs, &outputs, nullptr));
    printf("%d ", token);
  }
  puts(td_status_name(status));
  td_decoder_destroy(decoder);
  return EXIT_SUCCESS;
}
