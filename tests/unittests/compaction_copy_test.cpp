#include <algorithm>
#include <cstring>

#include "support/blank.h"
#include "support/cases.h"

namespace tokendraw::test {
namespace {

TEST_ON_EACH_BACKEND(CompactionCopies);

/// A tensor of random bytes between two margins, and what the host expects all of that to hold.
class Mirrored {
 public:
  Mirrored(Rig& rig, Cases& cases, DataType type, const Shape& shape, bool aligned = true)
      : size_(sizeOf(type)),
        margin_(32 + (aligned ? 0 : cases.between(0, 3) * size_)),
        expected_(2 * margin_ + shape.elements() * size_) {
    std::ranges::generate(expected_, [&] { return cases.bits(); });
    all_ = rig.put(expected_);
    tensor_ = {all_.place(), type, shape, all_.data<uint8_t>() + margin_};
  }

  operator Tensor() const { return tensor_; }

  void expectElement(int64_t at, const Mirrored& source, int64_t from) {
    std::memcpy(&expected_[margin_ + at * size_], &source.expected_[source.margin_ + from * size_],
                size_);
  }

  /// Rows with a negative index stay.
  void expectRows(const Mirrored& source, const Ids& indices) {
    const int64_t stride = Shape(tensor_.shape().extents().subspan(1)).elements();
    for (int64_t row = 0; row < std::ssize(indices); ++row) {
      for (int64_t i = 0; indices[row] >= 0 && i < stride; ++i)
        expectElement(row * stride + i, source, indices[row] * stride + i);
    }
  }

  bool asExpected() const { return toVector<uint8_t>(all_) == expected_; }

 private:
  size_t size_;
  size_t margin_;
  Bytes expected_;
  Tensor all_;
  Tensor tensor_;
};

Ids randomIndices(Cases& cases, int32_t count, int32_t limit) {
  Ids indices(count);
  std::ranges::generate(indices, [&] { return cases.between(0, limit - 1); });
  return indices;
}

DataType randomFloats(Cases& cases) { return kLogitTypes[cases.between(0, 2)]; }

TEST_P(CompactionCopies, CompactsEveryElementOfTheInputs) {
  for (int seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    Cases cases(seed);
    const int32_t batch = cases.between(1, 9);
    const int32_t room = cases.between(1, batch);
    const int32_t length = cases.pick({1, 7, 32, 65});
    const int32_t hidden = cases.pick({1, 3, 64, 129});
    Ids map = randomIndices(cases, batch, batch);
    const int32_t size = cases.oneIn(2) ? room : cases.between(0, room);
    std::fill(map.begin() + size, map.end(), kUntouched);

    std::vector<Mirrored> in, out;
    const auto add_pair = [&](DataType type, auto... extents) {
      in.emplace_back(rig_, cases, type, Shape{batch, extents...}, seed % 2 == 0);
      out.emplace_back(rig_, cases, type, Shape{room, extents...}, seed % 2 == 0)
          .expectRows(in.back(), map);
    };
    add_pair(DataType::kInt32, length);
    add_pair(randomFloats(cases), length, hidden);
    add_pair(cases.oneIn(3) ? DataType::kBool : randomFloats(cases), length, length);
    add_pair(DataType::kInt32);
    const Tensor error = blank(rig_, {1});
    compactInputs(GetParam(), {rig_.put(map), size < room ? rig_.put(Ids{size}) : Tensor(), in[0],
                               in[1], in[2], in[3], out[0], out[1], out[2], out[3], error});
    for (const Mirrored& output : out) EXPECT_TRUE(output.asExpected());
    EXPECT_EQ(idsOf(error), Ids{0});
    rig_.clear();
  }
}

TEST_P(CompactionCopies, UncompactsEveryElementOfTheOutputs) {
  for (int seed = 0; seed < 50; ++seed) {
    SCOPED_TRACE(seed);
    Cases cases(seed);
    const int32_t stride = cases.pick({0, 1, 5, 8, 4096, 4104, 50'257});
    // The largest batches make the kernel take rows in groups.
    const int32_t batch = stride < 9 ? cases.pick({0, 33, 20'001, 300'007}) : cases.between(1, 12);
    const int32_t compact = cases.pick({1, 3, 40});
    const DataType type = randomFloats(cases);
    const Ids map = randomIndices(cases, batch, compact);
    const Mirrored source(rig_, cases, type, {compact, stride}, seed % 2 == 0);
    Mirrored target(rig_, cases, type, {batch, stride}, seed % 2 == 0);
    target.expectRows(source, map);
    const Tensor error = blank(rig_, {1});
    uncompactOutputs(GetParam(), {rig_.put(map), source, target, error});
    EXPECT_TRUE(target.asExpected());
    EXPECT_EQ(idsOf(error), Ids{0});
    rig_.clear();
  }
}

struct CacheSizes {
  DataType type = DataType::kFp16;
  int32_t batch = 4, compact = 2, heads = 2, dim = 16, length = 3, max_length = 5;
  bool aligned = true;

  int32_t x() const { return static_cast<int32_t>(16 / sizeOf(type)); }
};

class Caches {
 public:
  Caches(Rig& rig, Cases& cases, const CacheSizes& s)
      : sizes_(s),
        compact_k_(rig, cases, s.type, {s.compact, s.heads, s.dim / s.x(), s.length, s.x()}),
        compact_v_(rig, cases, s.type, {s.compact, s.heads, s.length, s.dim}, s.aligned),
        k_(rig, cases, s.type, {s.batch, s.heads, s.dim / s.x(), s.max_length, s.x()}, s.aligned),
        v_(rig, cases, s.type, {s.batch, s.heads, s.max_length, s.dim}) {}

  UncompactCachesArgs args(Rig& rig, const Ids& map, int32_t window = 0, int32_t ite = 0) const {
    return {rig.put(map), compact_k_, compact_v_, k_, v_, window, ite, blank(rig, {1})};
  }

  void expectRow(int64_t row, int64_t source) {
    const CacheSizes& s = sizes_;
    for (int64_t head = 0; head < s.heads; ++head) {
      for (int64_t t = 0; t < s.length; ++t) {
        for (int64_t d = 0; d < s.dim; ++d) {
          const auto in_k = [&](int64_t r, int64_t times) {
            return (((r * s.heads + head) * (s.dim / s.x()) + d / s.x()) * times + t) * s.x() +
                   d % s.x();
          };
          const auto in_v = [&](int64_t r, int64_t times) {
            return ((r * s.heads + head) * times + t) * s.dim + d;
          };
          k_.expectElement(in_k(row, s.max_length), compact_k_, in_k(source, s.length));
          v_.expectElement(in_v(row, s.max_length), compact_v_, in_v(source, s.length));
        }
      }
    }
  }

  bool asExpected() const { return k_.asExpected() && v_.asExpected(); }

 private:
  CacheSizes sizes_;
  Mirrored compact_k_, compact_v_, k_, v_;
};

TEST_P(CompactionCopies, UncompactsEveryElementOfAWindowAndLeavesTheTails) {
  for (int seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    Cases cases(seed);
    CacheSizes sizes{.type = randomFloats(cases),
                     .batch = cases.between(1, 10),
                     .heads = cases.between(1, 3),
                     .dim = cases.pick({16, 24, 64}),
                     .length = cases.pick({1, 5, 32, 131}),
                     .aligned = !cases.oneIn(3)};
    sizes.max_length = sizes.length + cases.pick({0, 1, 20});
    const int32_t compact = cases.between(1, sizes.batch);
    const int32_t window = cases.between(0, 3);
    // It may lie past the last compact row, and then matches nothing.
    const int32_t ite = window == 0 ? 0 : cases.between(0, compact / window);
    sizes.compact = window == 0 ? compact : std::min(window, compact - ite * window);
    const Ids map = randomIndices(cases, sizes.batch, compact);
    Caches caches(rig_, cases, sizes);
    for (int32_t row = 0; row < sizes.batch; ++row) {
      if (window == 0 || map[row] / window == ite) caches.expectRow(row, map[row] - ite * window);
    }
    const UncompactCachesArgs args = caches.args(rig_, map, window, ite);
    uncompactCaches(GetParam(), args);
    EXPECT_TRUE(caches.asExpected());
    EXPECT_EQ(idsOf(args.error), Ids{0});
    rig_.clear();
  }
}

// The kernel takes the rows of a large source in the order of their sources, a run at a time.
TEST_P(CompactionCopies, UncompactsLargeSources) {
  Cases cases(1);
  Caches caches(
      rig_, cases,
      {.type = DataType::kFp32, .batch = 5, .dim = 520, .length = 1031, .max_length = 1040});
  const Ids map{3, 0, 2, 3, 4};
  for (const int32_t row : {0, 2, 3}) caches.expectRow(row, map[row] - 2);
  uncompactCaches(GetParam(), caches.args(rig_, map, 2, 1));
  EXPECT_TRUE(caches.asExpected());

  constexpr int32_t kStride = 65'540;
  const Mirrored source(rig_, cases, DataType::kFp32, {33, kStride});
  for (const Ids& rows : {randomIndices(cases, 256, 33), Ids{0, 0, 5, 32, 32}}) {
    Mirrored target(rig_, cases, DataType::kFp32, {std::ssize(rows), kStride});
    target.expectRows(source, rows);
    uncompactOutputs(GetParam(), {rig_.put(rows), source, target});
    EXPECT_TRUE(target.asExpected());
  }
}

TEST_P(CompactionCopies, ReadsNothingForAWindowThatMatchesNoRow) {
  Cases cases(1);
  const Caches caches(rig_, cases, {});
  UncompactCachesArgs args = caches.args(rig_, {0, 1, 1, 0}, 2, 1);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): reading it would fault.
  const auto* nowhere = reinterpret_cast<const void*>(uintptr_t{16});
  for (Tensor* source : {&args.compact_k, &args.compact_v})
    *source = {source->place(), source->type(), source->shape(), nowhere};
  uncompactCaches(GetParam(), args);
  EXPECT_TRUE(caches.asExpected());
}

TEST_P(CompactionCopies, WritesNothingForABadIndex) {
  const bool cpu = GetParam() == Device::kCpu;
  const auto expect_reported = [&](auto call, const auto& args, const std::string& message) {
    if (cpu) {
      EXPECT_REFUSED(call(GetParam(), args, nullptr), message);
    } else {
      call(GetParam(), args, nullptr);
      EXPECT_EQ(idsOf(args.error), Ids{1});
    }
  };
  Cases cases(1);
  for (const int32_t bad : {-1, 4, INT32_MAX, INT32_MIN}) {
    const std::string message = "[1] is " + std::to_string(bad);
    const Mirrored source(rig_, cases, DataType::kFp32, {4, 2, 2});
    for (const bool compacting : {false, true}) {
      Mirrored target(rig_, cases, DataType::kFp32, {3, 2, 2});
      if (!cpu) target.expectRows(source, {3, -1, 0});
      const Tensor map = rig_.put(Ids{3, bad, 0});
      if (compacting) {
        expect_reported(compactInputs,
                        CompactInputsArgs{.compact_to_batch = map,
                                          .attention_mask = source,
                                          .compact_attention_mask = target,
                                          .error = blank(rig_, {1})},
                        "compact_to_batch" + message);
      } else {
        expect_reported(uncompactOutputs,
                        UncompactOutputsArgs{map, source, target, blank(rig_, {1})},
                        "batch_to_compact" + message);
      }
      EXPECT_TRUE(target.asExpected());
    }
    Caches caches(rig_, cases, {});
    if (!cpu) caches.expectRow(2, 1);
    expect_reported(uncompactCaches, caches.args(rig_, {0, bad, 3, 1}, 2, 1), message);
    EXPECT_TRUE(caches.asExpected());
  }

  const Caches caches(rig_, cases, {.compact = 1});
  expect_reported(uncompactCaches, caches.args(rig_, {0, 3, 0, 0}, 2, 1),
                  "is 3, and the source holds rows [2, 3)");
  EXPECT_TRUE(caches.asExpected());

  const Mirrored lengths(rig_, cases, DataType::kInt32, {3});
  Mirrored compact(rig_, cases, DataType::kInt32, {2});
  if (!cpu) compact.expectRows(lengths, {0, 1});
  expect_reported(compactInputs,
                  CompactInputsArgs{.compact_to_batch = rig_.put(Ids{0, 1, 2}),
                                    .size = rig_.put(Ids{3}),
                                    .lengths = lengths,
                                    .compact_lengths = compact,
                                    .error = blank(rig_, {1})},
                  "size must be in [0, 2], got 3");
  EXPECT_TRUE(compact.asExpected());
}

TEST_P(CompactionCopies, RefusesShapesThatDoNotFitAndWritesNothing) {
  Cases cases(1);
  const Caches caches(rig_, cases, {});
  const UncompactCachesArgs good = caches.args(rig_, {0, 1, 1, 0});
  const auto with = [&](auto change) {
    UncompactCachesArgs args = good;
    change(args);
    uncompactCaches(GetParam(), args);
  };
#define EXPECT_CHANGE_REFUSED(change, text) EXPECT_REFUSED(with([&](auto& a) { change; }), text)
  EXPECT_CHANGE_REFUSED(a.v_cache = {}, "v_cache is missing");
  EXPECT_CHANGE_REFUSED(a.v_cache = a.v_cache.view({4, 2, 2, 16}),
                        "v_cache [4, 2, 2, 16] does not fit compact_v [2, 2, 3, 16] in axis 2");
  EXPECT_CHANGE_REFUSED(a.k_cache = a.k_cache.view({4, 1, 2, 5, 8}), "in axis 1");
  EXPECT_CHANGE_REFUSED(a.v_cache = a.v_cache.slice(0, 3), "must have the 4 rows of k_cache");
  EXPECT_CHANGE_REFUSED(a.compact_v = a.compact_v.view({2, 2, 2, 16}), "positions of compact_k");
  EXPECT_CHANGE_REFUSED(a.compact_v = a.v_cache.view(a.compact_v.shape(), 8), "not overlap");
  EXPECT_CHANGE_REFUSED(a.compact_k = a.compact_v, "compact_k must have 5 axes");
  EXPECT_CHANGE_REFUSED((a.compact_k = a.compact_k.view({2, 2, 4, 3, 4}),
                         a.k_cache = a.k_cache.view({4, 2, 4, 5, 4})),
                        "compact_k must have 8 elements in its last axis");
  EXPECT_CHANGE_REFUSED(a.v_cache = blank(rig_, a.v_cache.shape()), "v_cache must be fp16");
  EXPECT_CHANGE_REFUSED(a.batch_to_compact = a.error, "batch_to_compact must have shape [4]");
  EXPECT_CHANGE_REFUSED(a.local_batch_size = 1, "local_batch_size is 1, and the sources have 2");
  EXPECT_CHANGE_REFUSED(a.ite = 1, "ite needs local_batch_size");
  EXPECT_CHANGE_REFUSED(a.ite = -1, "ite must not be negative");
#undef EXPECT_CHANGE_REFUSED
  EXPECT_TRUE(caches.asExpected());

  EXPECT_REFUSED(compactInputs(GetParam(), {good.batch_to_compact}), "nothing else to copy");
  EXPECT_REFUSED(compactInputs(GetParam(), {.compact_to_batch = good.error,
                                            .lengths = good.batch_to_compact,
                                            .compact_lengths = blank(rig_, {2})}),
                 "compact_to_batch must have at least 2 entries");
}

}  // namespace
}  // namespace tokendraw::test
