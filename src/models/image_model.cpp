#include "foveal/nn/image_model.h"

#include "core/check.h"

namespace foveal::nn {

Tensor ImageModel::predict(const Tensor& pixels) const {
  const Program softmax([](Value logits) { return logits.softmax(); }, {.precision = 32});
  return softmax((*this)(pixels));
}

void ImageModel::require_classifier() const {
  check(classes() > 0, "this model has no classifier, so it can only embed");
}

}  // namespace foveal::nn
