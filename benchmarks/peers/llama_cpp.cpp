// llama.cpp's sampler chain on the same rows, with the filling of its candidate array.
#include <llama.h>

#include <memory>

#include "../calls.h"
#include "../cpu.h"

namespace bench {
namespace {

/// The same stages in the same order as ours, so that the kept sets agree.
std::shared_ptr<llama_sampler> makeChain(const tokendraw::Request& request) {
  std::shared_ptr<llama_sampler> chain(
      llama_sampler_chain_init(llama_sampler_chain_default_params()), llama_sampler_free);
  const auto add = [&](llama_sampler* stage) { llama_sampler_chain_add(chain.get(), stage); };
  const auto history = static_cast<int32_t>(request.prompt.size() + request.output.size());
  if (history > 0) {
    add(llama_sampler_init_penalties(history, request.repetition_penalty, request.frequency_penalty,
                                     request.presence_penalty));
  }
  if (request.temperature == 0) {
    add(llama_sampler_init_greedy());
    return chain;
  }
  // Top-k does not depend on the temperature, and going first spares the peer a pass.
  if (request.top_k > 0) add(llama_sampler_init_top_k(request.top_k));
  add(llama_sampler_init_temp(request.temperature));
  if (request.top_p < 1) add(llama_sampler_init_top_p(request.top_p, 1));
  if (request.min_p > 0) add(llama_sampler_init_min_p(request.min_p, 1));
  add(llama_sampler_init_dist(1));
  for (const int32_t id : request.prompt) llama_sampler_accept(chain.get(), id);
  for (const int32_t id : request.output) llama_sampler_accept(chain.get(), id);
  return chain;
}

}  // namespace

void registerLlamaCpp(const Options& options) {
  if (options.cpu_type != tokendraw::DataType::kFp32) return;
  for (const std::string& kind : rowKinds(options)) {
    for (const Workload& workload : workloads(options.sweep)) {
      if (workload.allowed != Allowed::kNoMask ||
          rowsPerRequest(workload.interfaces[0], workload) > 1)
        continue;
      registerCpuCell("llama.cpp/" + workload.name, kind, options, [&](const Rows& rows) {
        return [&rows, chain = makeChain(workload.request(0, rows.vocab_size)),
                candidates = std::vector<llama_token_data>(rows.vocab_size)](int32_t row) mutable {
          const float* logits = rows.tensor().slice(row, 1).data<float>();
          for (int32_t id = 0; id < rows.vocab_size; ++id) candidates[id] = {id, logits[id], 0};
          llama_token_data_array array{candidates.data(), candidates.size(), -1, false};
          llama_sampler_apply(chain.get(), &array);
        };
      });
    }
  }
}

}  // namespace bench
