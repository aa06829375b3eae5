#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "foveal/error.h"
#include "foveal/tensor.h"

namespace foveal::test {

/// Matches a callable that throws an Error whose message holds every one of the parts.
template <class... Parts>
auto fails_with(const Parts&... parts) {
  return ::testing::ThrowsMessage<Error>(::testing::AllOf(::testing::HasSubstr(parts)...));
}

/// Succeeds if the shapes are equal and no difference exceeds `tolerance` times the largest expected value.
inline ::testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected, double tolerance) {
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
