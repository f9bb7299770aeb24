// Tensor operations on vendors' libraries. Link tokendraw::ops; docs/tensor-ops.md describes them.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "tokendraw/log.h"
#include "tokendraw/memory.h"

namespace tokendraw::ops {

struct Config {
  Device device = Device::kCpu;
  /// For scratch memory on CUDA; as in `DecoderConfig`.
  Allocator* allocator = nullptr;
  Stream stream = nullptr;
  /// Receives the warnings of `assertTrue`.
  LogSink log_sink = {};
};

struct SolveFlags {
  bool left = true;  ///< A x = b, and else x A = b.
  bool upper = true;
  bool transpose = false;      ///< With the transpose of A.
  bool unit_diagonal = false;  ///< Takes A's diagonal for ones.
};

/// A flag may also be given as 0 or 1, and a real number as an integer.
using Attribute = std::variant<bool, int64_t, uint64_t, double>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

/// Holds one back end's library handles, scratch memory and messages. One thread uses it at a time.
/// Tensors lie in memory that the back end can reach; numbers are fp32 or fp64. An output may be
/// the very tensor that it is computed from, and must not overlap another otherwise. On CUDA, calls
/// enqueue their work and do not wait, except `assertTrue`; the caller orders calls made on
/// different streams. Destruction waits for the device.
class Context {
 public:
  explicit Context(const Config& config = {});
  Context(Context&&) noexcept;
  Context& operator=(Context&&) noexcept;
  ~Context();

  /// Adds or replaces a message for `assertTrue`.
  void registerMessage(int64_t key, std::string message);
  /// Copies the bool tensor `condition` to `out`. If an element is false, it then throws the key's
  /// message as `ErrorCode::kAssertion`, or with `only_warn` logs it.
  void assertTrue(const Tensor& condition, const Tensor& out, int64_t key, bool only_warn = false,
                  Stream stream = nullptr);

  // Element i of a fill depends on the arguments, the type and i alone.

  void gaussian(const Tensor& out, double mean, double deviation, uint64_t seed,
                Stream stream = nullptr);
  /// In [min, max), with both rounded to the type of `out`.
  void uniform(const Tensor& out, double min, double max, uint64_t seed, Stream stream = nullptr);

  /// Factors each matrix of `a` ([..., n, n]) as L L^T, or with `upper` as U^T U. Only that
  /// triangle of `a` counts, and the other is zero in `factor`. `info` (int32, one per matrix) gets
  /// 0, or the number, from 1, of the first pivot that is not positive and finite.
  void cholesky(const Tensor& a, const Tensor& factor, const Tensor& info, bool upper = false,
                Stream stream = nullptr);

  /// Solves for `x`, which has the shape of `b`. With `a` of [..., n, n], that is [..., n, k] on
  /// the left, [..., k, n] on the right, or [..., n] for one vector each.
  void triangularSolve(const Tensor& a, const Tensor& b, const Tensor& x, SolveFlags flags = {},
                       Stream stream = nullptr);

  /// One of the above by name: "assert_true", "gaussian", "uniform", "cholesky" or
  /// "triangular_solve". `tensors` come in its order, and `attributes` have its names.
  void call(std::string_view name, std::span<const Tensor> tensors,
            const Attributes& attributes = {}, Stream stream = nullptr);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace tokendraw::ops
