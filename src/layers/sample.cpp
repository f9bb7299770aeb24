#include "tokendraw/sample.h"

#include "kernels/sample/sample_job.h"
#include "layers/arguments.h"
#include "layers/backend.h"

namespace tokendraw {
namespace {

Device deviceOf(const Tensor& logits) {
  return logits.place() == Place::kDevice ? Device::kCuda : Device::kCpu;
}

/// Applies `check` to the values that the CPU can read now. The kernel checks the others.
template <class Wide, class T, class Check>
kernels::Column<Wide> checkPerRow(const char* name, const PerRow<T>& values, int32_t rows,
                                  Device device, Check check) {
  const Argument argument(name, values.each);
  const auto column = argument.reachableBy(device).withElements(rows).column<Wide>(values.all);
  if (!argument) {
    check(name, values.all);
  } else if (device == Device::kCpu) {
    for (int32_t row = 0; row < rows; ++row) check(name, column[row]);
  }
  return column;
}

kernels::SampleJob makeJob(const Tensor& logits, const SampleParams& params,
                           const Outputs& outputs) {
  const Device device = deviceOf(logits);
  kernels::SampleJob job;
  job.logits = checkLogits(logits, params.vocab_size, device);
  const int32_t rows = job.logits.rows;
  job.outputs = checkOutputs(outputs, rows, device);
  job.temperature =
      checkPerRow<float>("temperature", params.temperature, rows, device, requireTemperature);
  job.top_k = checkPerRow<int64_t>("top_k", params.top_k, rows, device, requireTopK);
  job.top_p = checkPerRow<float>("top_p", params.top_p, rows, device, requireProbability);
  job.min_p = checkPerRow<float>("min_p", params.min_p, rows, device, requireProbability);
  job.more_per_row =
      params.temperature.each || params.top_k.each || params.top_p.each || params.min_p.each;
  job.sampling_for_all = kernels::Sampling::of(job.temperature.all, job.top_k.all, job.top_p.all,
                                               job.min_p.all, job.logits.vocab_size);
  requireNotNegative("threads", params.threads);
  return job;
}

/// The calling thread's scratch, which only grows.
std::byte* cpuScratch(size_t bytes) {
  thread_local Allocator allocator(Place::kHost);
  thread_local Buffer scratch;
  if (scratch.tensor().bytes() < bytes) {
    scratch = Buffer(allocator, DataType::kUint8, {static_cast<int64_t>(bytes)});
  }
  return static_cast<std::byte*>(scratch.tensor().raw());
}

void run(const kernels::SampleJob& job, Device device, int32_t threads, Stream stream) {
  namespace cpu = kernels::cpu;
  std::byte* scratch = nullptr;
  if (device == Device::kCpu) {
    threads = cpu::threadsFor(job.logits, cpu::threadLimit(threads));
    scratch = cpuScratch(threads * cpu::Row::scratchBytes(job.logits.vocab_size));
  }
  drawOn(device, job, threads, scratch, stream);
}

}  // namespace

void sample(const Tensor& logits, const SampleParams& params, const Outputs& outputs,
            Stream stream) {
  const Device device = deviceOf(logits);
  kernels::SampleJob job = makeJob(logits, params, outputs);
  const int32_t rows = job.logits.rows;
  Argument("outputs.tokens", outputs.tokens).required(rows > 0);
  if (params.position) {
    job.position =
        checkPerRow<int64_t>("position", *params.position, rows, device, requireNotNegative);
  }
  if (params.seed) {
    require(params.position.has_value(), "position is missing: a seed needs one");
    job.seed = checkPerRow<uint64_t>("seed", *params.seed, rows, device, [](auto, auto) {});
  } else if (params.temperature.each || params.temperature.all != 0) {
    require(device == Device::kCpu || !gpu::isCapturing(stream),
            "seed is missing: under graph capture a fresh one would repeat at every replay");
    job.seed.all = freshSeed();
    job.seed_step = 1;
  }
  run(job, device, params.threads, stream);
}

void score(const Tensor& logits, const Tensor& tokens, const SampleParams& params,
           const Outputs& outputs, Stream stream) {
  const Device device = deviceOf(logits);
  kernels::SampleJob job = makeJob(logits, params, outputs);
  Argument("tokens", tokens).required(job.logits.rows > 0);
  job.given = checkPerRow<int64_t>(
      "tokens", PerRow<int32_t>(tokens), job.logits.rows, device,
      [&](const char* name, int64_t id) { requireId(name, id, job.logits.vocab_size); });
  job.more_per_row = true;
  run(job, device, params.threads, stream);
}

}  // namespace tokendraw
