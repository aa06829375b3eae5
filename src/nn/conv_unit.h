#pragma once

#include <vector>

#include "foveal/nn/module.h"

namespace foveal::nn {

/// Calls each layer on the result of the one before.
Value run(const std::vector<const Module*>& layers, Value x);

struct Convolution {
  Index in;
  Index out;
  Index kernel;
  Index stride = 1;
  Index groups = 1;
  Function activation = Function::relu;
};

/// activation(bn(conv(x))), padded so that only the stride shrinks the map. If `gated`, x first goes through
/// GCT.
class ConvUnit : public Module {
 public:
  ConvUnit(const Convolution& convolution, bool gated);

 private:
  Value forward(Value x) const override;

  Function activation_;
  std::vector<const Module*> layers_;
};

}  // namespace foveal::nn
