#include <algorithm>

#include "core/check.h"
#include "ops/gradient.h"
#include "ops/ops.h"

namespace foveal {
namespace {

Value reduce(std::string_view name, Value x, std::vector<int> axes, bool keep_axes, bool mean) {
  for (int& axis : axes) axis = resolve_axis(name, x, axis);
  std::ranges::sort(axes);
  check(std::ranges::adjacent_find(axes) == axes.end(), "{}: an axis is given twice", name);
  const Value sum = sum_over(x, axes, mean, Function::identity);
  if (keep_axes) return sum;
  Shape rest;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!std::ranges::binary_search(axes, axis)) rest.push_back(x.size(axis));
  }
  return sum.reshape(rest);
}

}  // namespace

Value sum_over(Value x, std::vector<int> axes, bool mean, Function each) {
  std::ranges::sort(axes);
  for (std::size_t i = 0; i < axes.size();) {  // One node for each run of neighbouring axes.
    op::Sum sum{.begin = axes[i], .end = axes[i], .mean = mean, .each = i == 0 ? each : Function::identity};
    Shape shape = x.shape();
    for (; i < axes.size() && axes[i] == sum.end; ++i) shape[sum.end++] = 1;
    x = emit(sum, {x}, shape);
  }
  return x;
}

Value Value::sum(const std::vector<int>& axes, bool keep_axes) const {
  return reduce("sum", *this, axes, keep_axes, false);
}

Value Value::mean(const std::vector<int>& axes, bool keep_axes) const {
  return reduce("mean", *this, axes, keep_axes, true);
}

void backward(const op::Sum& op, const Backward& b) {
  const Index count = element_count(b.input(0).shape()) / element_count(b.y().shape());
  b.give(0, op.mean ? b.compact_dy() / static_cast<float>(count) : b.compact_dy());
}

}  // namespace foveal
