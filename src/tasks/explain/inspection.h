#pragma once

#include <memory>
#include <string>
#include <vector>

#include "foveal/explain.h"

namespace foveal {

class Plan;

/// A model's forward pass with its taps, and the gradients of one class, as a plan of its own.
class Inspection {
 public:
  Inspection(const Model& model, bool keep_attention);

  /// Fills in the method, the gates and the tensors but `components`. `map` is not scaled yet. `target`
  /// counts only for a classifier.
  Explanation run(const Tensor& pixels, Index target) const;

  /// The top-left part of the model's input that the rows and columns cover.
  Size covered() const { return covered_; }

 private:
  class Builder;

  Index classes_;
  Size covered_;
  std::string method_;
  /// The plan's outputs are these fields, and then the values of these gates.
  std::vector<Tensor Explanation::*> fields_;
  std::vector<std::string> gates_;
  std::shared_ptr<const Plan> plan_;
};

}  // namespace foveal
