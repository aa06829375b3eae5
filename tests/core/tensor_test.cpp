#include "foveal/tensor.h"

#include "foveal/parameter.h"
#include "support/expect.h"

namespace foveal::test {
namespace {

TEST(Tensor, RefusesImpossibleShapes) {
  EXPECT_THAT([] { Tensor::filled({2, -1}, 0); }, fails_with("[2, -1]"));
  EXPECT_THAT([] { Tensor::filled({1L << 40, 1L << 40}, 0); }, fails_with("impossible shape"));
  EXPECT_THAT([] { Tensor({2, 2}, {1, 2, 3}); }, fails_with("takes 4 values, got 3"));
}

TEST(Parameter, IsNotChangedThroughATensor) {
  Tensor given({2}, {1, 2});
  const Parameter parameter(given);
  given.data()[0] = 5;
  parameter.values().data()[1] = 7;
  EXPECT_TRUE(is_close(parameter.values(), Tensor({2}, {1, 2}), 0));
}

TEST(Parameter, KeepsItsShape) {
  Parameter parameter = Parameter::filled({2, 3}, 1);
  EXPECT_THAT([&] { parameter.assign(Tensor::filled({3, 2}, 0)); }, fails_with("[2, 3]", "[3, 2]"));
  parameter.assign([] { return Tensor::filled({6}, 0); });
  EXPECT_THAT([&] { parameter.values(); }, fails_with("[2, 3]", "[6]"));
}

TEST(Parameter, FollowsTheSeed) {
  manual_seed(3);
  const Parameter first = Parameter::normal({50}, 1);
  const Parameter second = Parameter::normal({50}, 1);
  manual_seed(3);
  EXPECT_TRUE(is_close(Parameter::normal({50}, 1).values(), first.values(), 0));
  EXPECT_FALSE(is_close(second.values(), first.values(), 0.1));
}

}  // namespace
}  // namespace foveal::test
