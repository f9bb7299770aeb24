#include "gpt2/safetensors.h"

#include <cmath>

#include "model_files.h"

namespace gpt2 {
namespace {

using testing::ElementsAre;

constexpr const char* kName = "test.safetensors";

class SafetensorsTest : public ModelFiles {
 protected:
  std::vector<float> loadFile(const std::string& bytes, const tokendraw::Shape& shape) const {
    tokendraw::Allocator allocator(tokendraw::Place::kHost);
    const Safetensors file(write(kName, bytes));
    return tokendraw::toVector<float>(file.load("w", shape, allocator).tensor());
  }

  std::vector<float> load(const Json& entry, const std::string& data,
                          const tokendraw::Shape& shape) const {
    return loadFile(safetensorsBytes({{"__metadata__", {{"format", "pt"}}}, {"w", entry}}, data),
                    shape);
  }
};

TEST_F(SafetensorsTest, ReadsFp32AtAnyAlignment) {
  for (size_t gap = 0; gap < 4; ++gap) {
    EXPECT_THAT(load(tensorEntry("F32", {2, 1}, {gap, gap + 8}),
                     std::string(gap, 'x') + rawBytes<float>({1.5F, -2}), {2, 1}),
                ElementsAre(1.5F, -2));
  }
}

TEST_F(SafetensorsTest, WidensFp16AndBf16) {
  EXPECT_THAT(load(tensorEntry("F16", {6}, {0, 12}),
                   rawBytes<uint16_t>({0x3C00, 0xC100, 0x0001, 0x7BFF, 0xFC00, 0x7E00}), {6}),
              ElementsAre(1, -2.5F, 0x1p-24F, 65504, -INFINITY, testing::IsNan()));
  EXPECT_THAT(load(tensorEntry("BF16", {2}, {0, 4}), rawBytes<uint16_t>({0x3F80, 0xC020}), {2}),
              ElementsAre(1, -2.5F));
}

TEST_F(SafetensorsTest, RefusesEveryTruncation) {
  const std::string whole =
      safetensorsBytes({{"w", tensorEntry("F32", {2}, {0, 8})}}, rawBytes<float>({1, 2}));
  for (size_t size = 1; size < whole.size(); ++size) {
    EXPECT_THAT([&] { loadFile(whole.substr(0, size), {2}); },
                blames(kName, size <= 8 ? "not a safetensors file" : "cut off"));
  }
}

TEST_F(SafetensorsTest, RefusesBadEntries) {
  const std::vector<std::pair<Json, std::string>> faults = {
      {tensorEntry("F32", {2}, {8, 0}), "not a range"},
      {tensorEntry("F32", {2}, {0}), "not a range"},
      {tensorEntry("F32", {2}, {-4, 4}), "data_offsets"},
      {tensorEntry("F32", {2}, {0, UINT64_MAX}), "data_offsets"},
      {tensorEntry("F32", {2}, {0, 4}), "has 4 bytes"},
      {tensorEntry("F32", {-2}, {0, 8}), "shape"},
      {tensorEntry("F32", {INT64_MAX, 4}, {0, 8}), "too many elements"},
      {tensorEntry("F32", {1, 2}, {0, 8}), "has shape [1, 2]"},
      {tensorEntry("I32", {2}, {0, 8}), "has type I32"},
      {7, "dtype is missing"}};
  for (const auto& fault : faults) {
    EXPECT_THAT([&] { load(fault.first, rawBytes<float>({1, 2}), {2}); },
                blames(kName, fault.second));
  }
}

TEST_F(SafetensorsTest, RefusesOtherContents) {
  EXPECT_THAT([&] { loadFile(safetensorsBytes(Json::object(), ""), {2}); },
              blames(kName, "tensor w is missing"));
  EXPECT_THAT([&] { loadFile("PK\3\4 a zipped checkpoint", {2}); },
              blames(kName, "not a safetensors file"));
  EXPECT_THAT([&] { loadFile(rawBytes<uint64_t>({UINT64_MAX}) + "{}", {2}); },
              blames(kName, "cut off"));
}

}  // namespace
}  // namespace gpt2
