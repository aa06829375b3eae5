#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "foveal/error.h"
#include "foveal/tensor.h"

namespace foveal::test {

/// Matches a callable that throws an Error whose message holds every one of the parts.
template <class... Parts>
auto fails_with(const Parts&... parts) {
  return ::testing::ThrowsMessage<Error>(::testing::AllOf(::testing::HasSubstr(parts)...));
}

/// Succeeds if the shapes are equal and no difference exceeds `tolerance` times the largest expected value.
::testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected, double tolerance);

}  // namespace foveal::test
