#include "support/expect.h"

#include <algorithm>
#include <cmath>

namespace foveal::test {

::testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (actual.shape() != expected.shape()) {
    return ::testing::AssertionFailure()
           << "shape " << to_string(actual.shape()) << ", expected " << to_string(expected.shape());
  }
  double largest = 0;
  for (const float value : expected.values()) largest = std::max<double>(largest, std::abs(value));
  for (Index i = 0; i < actual.size(); ++i) {
    const double difference = std::abs(double{actual.data()[i]} - expected.data()[i]);
    if (std::isnan(difference) || difference > tolerance * largest) {
      return ::testing::AssertionFailure()
             << "element " << i << " of " << to_string(actual.shape()) << " is " << actual.data()[i]
             << ", expected " << expected.data()[i] << ": relative error " << difference / largest;
    }
  }
  return ::testing::AssertionSuccess();
}

}  // namespace foveal::test
