#pragma once

#include <string_view>
#include <vector>

#include "foveal/value.h"

/// What the ops offer to each other and to passes, beyond foveal/value.h.
namespace foveal {

/// An axis of x, counted from the front. Throws in the name of the op if x has no such axis.
int resolve_axis(std::string_view op, Value x, int axis);

/// Throws in the name of the op unless x has this shape or rank. `layout` is as in "[batch, tokens, width]".
void expect_shape(std::string_view op, std::string_view what, Value x, const Shape& shape);
void expect_rank(std::string_view op, std::string_view what, Value x, int rank, std::string_view layout);

/// x with axes of size 1 put in front, up to this rank.
Value with_rank(Value x, int rank);

/// The sum or mean of each(x) over distinct axes, counted from the front, which stay with size 1.
Value sum_over(Value x, std::vector<int> axes, bool mean, Function each);

/// The permutation that undoes this one.
std::vector<int> inverse_of(const std::vector<int>& order);

}  // namespace foveal
