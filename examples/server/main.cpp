// Serves GPT-2 in the style of OpenAI's completions API. engine.cpp embeds the library.

#include <atomic>
#include <csignal>
#include <iostream>

#include "gpt2/decoder_config.h"
#include "gpt2/hub.h"
#include "gpt2/model_flags.h"
#include "server/api.h"

namespace server {
namespace {

struct Options {
  std::string model = gpt2::kDefaultModel;
  tokendraw::Device device = tokendraw::Device::kCpu;
  int32_t slots = 16;
  int32_t max_length = 0;
  HttpOptions http;
};

std::atomic<bool> interrupted = false;

void addFlags(CLI::App& app, Options& options) {
  app.option_defaults()->always_capture_default();
  gpt2::addModelFlags(app, options.model, options.device);
  app.add_option("--host", options.http.host, "Whoever can reach this address may use the server")
      ->check([](const std::string& host) { return host.empty() ? "is empty" : ""; });
  app.add_option("--port", options.http.port, "0 picks a free one")->check(CLI::Range(0, 65535));
  app.add_option("--slots", options.slots, "Sequences decoded at once")->check(CLI::Range(1, 1024));
  app.add_option("--max-length", options.max_length, "Prompt and output; 0 is the model's context");
  app.add_option("--max-queue", options.http.max_queue, "Requests that may wait for slots")
      ->check(CLI::Range(1, 1024));
  app.add_option("--max-request-bytes", options.http.max_request_bytes, "The largest body")
      ->check(CLI::Range(1, INT32_MAX));
}

void serve(const Options& options) {
  const std::filesystem::path folder = gpt2::findModel(options.model);
  const gpt2::Config config = gpt2::readConfig(folder / gpt2::kConfigFile);
  const gpt2::Tokenizer tokenizer(folder / gpt2::kTokenizerFile);
  gpt2::Model model(folder, options.device, options.slots,
                    options.max_length != 0 ? options.max_length : config.context_length);
  const Service service{options.model, config, tokenizer, gpt2::decoderConfigFor(model)};
  Engine engine(model, tokenizer, service.decoder, options.http.max_queue);

  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, [](int) { interrupted = true; });
  const Api api(options.http, service, engine);
  std::cout << "Serving " << options.model << " at http://" << options.http.host << ':'
            << api.port() << "/v1\n"
            << std::flush;
  engine.run(interrupted);
}

}  // namespace
}  // namespace server

int main(int argc, char** argv) try {
  server::Options options;
  CLI::App app("Serves GPT-2 at /v1/completions, in the style of OpenAI.", "server");
  server::addFlags(app, options);
  CLI11_PARSE(app, argc, argv);
  server::serve(options);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "server: " << error.what() << '\n';
  return 1;
}
