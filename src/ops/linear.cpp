#include "core/check.h"
#include "graph/trace.h"
#include "ops/ops.h"

namespace foveal {

Value linear(Value x, Value weight, std::optional<Value> bias) {
  expect_rank("linear", "a weight", weight, 2, "[out, in]");
  check(x.rank() > 0 && x.size(-1) == weight.size(1), "linear: expected an input of shape [..., {}], got {}",
        weight.size(1), to_string(x.shape()));
  if (bias) expect_shape("linear", "a bias", *bias, {weight.size(0)});
  Shape shape = x.shape();
  shape.back() = weight.size(0);
  std::vector<std::optional<Value>> inputs{x, weight, bias};
  inputs.resize(op::Product::slot_count);
  return emit(op::Product{}, inputs, shape);
}

}  // namespace foveal
