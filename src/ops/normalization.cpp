#include <cmath>

#include "core/check.h"
#include "graph/trace.h"
#include "ops/ops.h"

namespace foveal {

Value Value::softmax() const {
  resolve_axis("softmax", *this, -1);
  return emit(op::Softmax{}, {*this}, shape());
}

Value layer_norm(Value x, Value gain, Value bias, float eps) {
  const Index width = x.size(resolve_axis("layer_norm", x, -1));
  expect_shape("layer_norm", "a gain", gain, {width});
  expect_shape("layer_norm", "a bias", bias, {width});
  check(eps >= 0 && std::isfinite(eps), "layer_norm: expected an eps of 0 or more, got {}", eps);
  return emit(op::LayerNorm{eps}, {x, gain, bias}, x.shape());
}

}  // namespace foveal
