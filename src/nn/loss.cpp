#include "foveal/nn/trainer.h"
#include "ops/ops.h"

namespace foveal::nn {
namespace {

void expect_pair(std::string_view loss, Value logits, Value targets) {
  expect_rank(loss, "logits", logits, 2, "[batch, classes]");
  expect_shape(loss, "targets", targets, logits.shape());
}

}  // namespace

Value cross_entropy(Value logits, Value targets) {
  expect_pair("cross_entropy", logits, targets);
  return (targets * logits.log_softmax()).sum({0, 1}) / -static_cast<float>(logits.size(0));
}

Value binary_cross_entropy(Value logits, Value targets) {
  expect_pair("binary_cross_entropy", logits, targets);
  return (logits.apply(Function::softplus) - targets * logits).mean({0, 1});
}

}  // namespace foveal::nn
