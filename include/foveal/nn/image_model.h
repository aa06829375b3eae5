#pragma once

#include "foveal/nn/module.h"

namespace foveal::nn {

/// How a model's features become one vector per image.
enum class Pool {
  native,  ///< The model's own embedding.
  cls,     ///< The class token.
  mean,    ///< The mean over patches or positions.
};

/// A backbone with an optional classifier. It maps pixels [batch, channels, height, width] to logits.
class ImageModel : public Module {
 public:
  virtual Index channels() const = 0;
  /// 0 for a model without a classifier, which can only embed.
  virtual Index classes() const = 0;
  /// [batch, width]. Throws if the model has no such pooling.
  virtual Value embed(Value pixels, Pool pool) const = 0;

  /// [batch, width]: exactly what the classifier reads, so the logits are a linear function of it. For a
  /// distilled DeiT that is the class and distillation tokens, side by side.
  virtual Value features(Value pixels) const { return embed(pixels, Pool::native); }
  /// Makes the logits features() × weightᵀ + bias, given weight [classes, width] and bias [classes].
  void assign_head(const Tensor& weight, const Tensor& bias);

  /// The softmax of the logits, on the CPU at 32 bits.
  Tensor predict(const Tensor& pixels) const;

 protected:
  using Module::Module;

  /// Throws unless there is a classifier.
  void require_classifier() const;
};

}  // namespace foveal::nn
