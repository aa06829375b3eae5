#include "foveal/nn/image_model.h"

#include <map>
#include <string>
#include <vector>

#include "core/check.h"

namespace foveal::nn {

Tensor ImageModel::predict(const Tensor& pixels) const {
  const Program softmax([](Value logits) { return logits.softmax(); }, {.precision = 32});
  return softmax((*this)(pixels));
}

void ImageModel::assign_head(const Tensor& weight, const Tensor& bias) {
  const auto list = parameters();
  std::map<std::string, Parameter> own(list.begin(), list.end());
  check(own.contains("head.weight") && own.contains("head.bias"), "this model has no linear layer 'head'");
  std::vector<std::string> heads = {"head"};
  if (own.contains("head_dist.weight")) heads.emplace_back("head_dist");
  const Index count = std::ssize(heads);
  const Index width = own.at("head.weight").shape()[1];
  check(weight.shape() == Shape{classes(), count * width} && bias.shape() == Shape{classes()},
        "expected a head's weight of shape [{0}, {1}] and bias of shape [{0}], got {2} and {3}", classes(),
        count * width, to_string(weight.shape()), to_string(bias.shape()));

  // The logits are the mean of the heads', and each head reads its own part of the features.
  for (Index head = 0; head < count; ++head) {
    Tensor part = Tensor::uninitialized({classes(), width});
    for (Index i = 0; i < part.size(); ++i) {
      part.data()[i] =
          static_cast<float>(count) * weight.data()[(i / width * count + head) * width + i % width];
    }
    own.at(heads[head] + ".weight").assign(part);
    own.at(heads[head] + ".bias").assign(bias);
  }
}

void ImageModel::require_classifier() const {
  check(classes() > 0, "this model has no classifier, so it can only embed");
}

}  // namespace foveal::nn
