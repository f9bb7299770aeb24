#include "support/rig.h"

namespace tokendraw::test {
namespace {

using testing::ElementsAre;

TEST(Tensor, CountsAndReadsItsElements) {
  const Ids values{0, 1, 2, 3, 4, 5};
  const Tensor tensor(Place::kHost, {3, 2}, values.data());
  EXPECT_EQ(tensor.type(), DataType::kInt32);
  EXPECT_EQ(tensor.elements(), 6);
  EXPECT_EQ(tensor.bytes(), 24);
  EXPECT_EQ(tensor.at<int32_t>(4), 4);
  EXPECT_EQ(tensor.toString(), "host int32 [3, 2]");
  EXPECT_EQ(tensor.slice(1, 2).shape(), (Shape{2, 2}));
  EXPECT_THAT(toVector<int32_t>(tensor.slice(1, 2)), ElementsAre(2, 3, 4, 5));
  EXPECT_THAT(toVector<int32_t>(tensor.view({2}, 3)), ElementsAre(3, 4));
}

TEST(Tensor, RefusesWhatDoesNotFit) {
  const Row values(6);
  const Tensor tensor(Place::kHost, {3, 2}, values.data());
  EXPECT_REFUSED(tensor.data<int32_t>(), "as int32");
  EXPECT_REFUSED(tensor.at<float>(6), "offset 6");
  EXPECT_REFUSED(tensor.slice(2, 2), "does not fit");
  EXPECT_REFUSED(tensor.view({2}, -1), "does not fit");
  EXPECT_REFUSED(tensor.shape()[2], "no axis 2");
  EXPECT_REFUSED(Tensor(Place::kDevice, {6}, values.data()).span<float>(), "cannot read");
  EXPECT_REFUSED(Shape({2, -1}), "negative");
  EXPECT_REFUSED(Shape({int64_t{1} << 40, int64_t{1} << 40}), "too many elements");
  EXPECT_REFUSED(Shape({1, 1, 1, 1, 1, 1, 1}), "at most 6 axes");
}

TEST(TensorMap, TreatsANullPointerAsAbsent) {
  const float value = 1;
  const Tensor absent(Place::kHost, DataType::kFp32, {1}, nullptr);
  TensorMap map{{"here", {Place::kHost, {1}, &value}}, {"gone", absent}};
  EXPECT_EQ(map.size(), 1);
  EXPECT_EQ(map.at("here").at<float>(0), 1);
  EXPECT_FALSE(map.contains("gone"));
  EXPECT_FALSE(map.find("gone"));
  EXPECT_REFUSED(map.at("gone"), "gone is missing");
  map.insert("here", absent);
  EXPECT_FALSE(map.contains("here"));
}

}  // namespace
}  // namespace tokendraw::test
