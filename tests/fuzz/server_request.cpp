// The body of /v1/completions. It must be refused as the client's fault, or fit the context.
#include "fuzzer.h"
#include "server/parse.h"
#include "server/refusal.h"

void fuzz::run(std::string_view bytes) try {
  static const gpt2::Tokenizer tokenizer(SMALL_TOKENIZER);
  const server::Service service{"small",
                                {.vocab_size = 262, .bos_id = 260, .eos_id = 260},
                                tokenizer,
                                {.vocab_size = 262, .max_slots = 4, .max_length = 32}};
  const server::Order order = server::parseOrder(bytes, service);
  check(order.choices() > 0 && order.n <= service.decoder.max_slots);
  for (const auto& prompt : order.prompts) {
    check(!prompt.empty());
    check(std::ssize(prompt) + order.request.max_new_tokens <= service.decoder.max_length);
  }
} catch (const server::Refusal& refusal) {
  check(refusal.status == 400 || refusal.status == 404);
}
