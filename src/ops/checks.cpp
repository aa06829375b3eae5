#include "core/check.h"
#include "ops/ops.h"

namespace foveal {

int resolve_axis(std::string_view op, Value x, int axis) {
  if (axis < -x.rank() || axis >= x.rank()) fail("{}: {} has no axis {}", op, to_string(x.shape()), axis);
  return axis < 0 ? axis + x.rank() : axis;
}

void expect_shape(std::string_view op, std::string_view what, Value x, const Shape& shape) {
  if (x.shape() == shape) return;
  fail("{}: expected {} of shape {}, got {}", op, what, to_string(shape), to_string(x.shape()));
}

void expect_rank(std::string_view op, std::string_view what, Value x, int rank, std::string_view layout) {
  if (x.rank() != rank) fail("{}: expected {} of shape {}, got {}", op, what, layout, to_string(x.shape()));
}

}  // namespace foveal
