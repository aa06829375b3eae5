#pragma once

#include "foveal/nn/module.h"

namespace foveal::nn {

/// How a model's features become one vector per image.
enum class Pool {
  native,  ///< The model's own embedding.
  cls,     ///< The class token.
  mean,    ///< The mean over patches or positions.
};

/// A backbone with an optional classifier. Calling it on pixels [batch, channels, height, width] gives logits.
class ImageModel : public Module {
 public:
  virtual Index channels() const = 0;
  /// 0 for a model without a classifier, which can only embed.
  virtual Index classes() const = 0;
  /// [batch, width]. Throws if the model has no such pooling.
  virtual Value embed(Value pixels, Pool pool) const = 0;

  /// The softmax of the logits, on the CPU at 32 bits.
  Tensor predict(const Tensor& pixels) const;

 protected:
  using Module::Module;

  /// Throws unless there is a classifier.
  void require_classifier() const;
};

}  // namespace foveal::nn
