#pragma once

#include <cmath>

#include "foveal/nn/module.h"
#include "support/stored_outputs.h"

namespace foveal::test {

/// Gives each parameter the values of parameter() in tests/oracle/make_layers.py.
inline void make_up_parameters(nn::Module& module) {
  for (auto& [name, parameter] : module.parameters()) {
    const Shape& shape = parameter.shape();
    if (name.ends_with("weight") && shape.size() > 1) {
      const Index inputs = element_count(shape) / shape[0];
      parameter.assign(made_up(name, shape, std::sqrt(3.0 / inputs)));
    } else {
      const bool near_one =
          name.ends_with("weight") || name.ends_with("running_var") || name.ends_with("alpha");
      parameter.assign(made_up(name, shape, 0.5, near_one ? 1 : 0));
    }
  }
}

}  // namespace foveal::test
