#include "core/check.h"
#include "ops/gradient.h"
#include "ops/ops.h"

namespace foveal {

Value attention(Value q, Value k, Value v, Index heads) {
  for (const Value x : {q, k, v}) expect_rank("attention", "q, k and v", x, 3, "[batch, tokens, width]");
  expect_shape("attention", "keys", k, {q.size(0), k.size(1), q.size(2)});
  expect_shape("attention", "values", v, {q.size(0), k.size(1), v.size(2)});
  check(heads > 0 && q.size(2) % heads == 0 && v.size(2) % heads == 0,
        "attention: {} heads do not divide the key width {} and the value width {}", heads, q.size(2),
        v.size(2));
  return emit(op::Attention{heads, q.size(2)}, {q, k, v}, {q.size(0), q.size(1), v.size(2)});
}

void backward(const op::Attention& op, const Backward& b) {
  const std::vector<Value> inputs{b.input(0), b.input(1), b.input(2), b.y(), b.dy()};
  const auto parts = emit_parts(op::AttentionGradient{op}, inputs,
                                {inputs[0].shape(), inputs[1].shape(), inputs[2].shape()});
  for (int slot = 0; slot < 3; ++slot) b.give(slot, parts[slot]);
}

}  // namespace foveal
