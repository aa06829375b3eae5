#pragma once

#include <map>
#include <optional>
#include <vector>

#include "graph/trace.h"

namespace foveal {

/// The gradient of a scalar with respect to each of `sources`, as further nodes of the current trace. Nothing
/// is emitted for what depends on no source. A source that the scalar does not depend on has no gradient.
///
/// It comes before fusion, whose forms of the ops have no rules.
std::vector<std::optional<Value>> gradients(Value scalar, const std::vector<Value>& sources);

/// The gradient that the readers of one value have given it so far.
class GradientSum {
 public:
  void add(Value term);
  void add_slice(int axis, Index begin, Value part);

  /// It may be smaller than the value, and then stands for its broadcast.
  std::optional<Value> total(const Shape& shape);

 private:
  struct Part {
    Index begin;
    Value value;
  };
  void join_parts(const Shape& shape);

  std::optional<Value> total_;
  /// Slices along one axis wait here, to be joined rather than each padded and added.
  std::map<int, std::vector<Part>> parts_;
};

/// One node on the way back, as its op's rule sees it.
class Backward {
 public:
  Backward(NodeId id, Value gradient, const std::vector<bool>& needed, std::vector<GradientSum>& sums)
      : id_(id), gradient_(gradient), needed_(needed), sums_(sums) {}

  Value y() const { return value_of(id_); }
  const Node& node() const { return node_of(y()); }
  Value input(int slot) const { return value_of(node().inputs[slot]); }
  /// The gradient of the result.
  Value dy() const { return gradient_.broadcast_to(y().shape()); }
  /// The same, perhaps with size 1 where it does not vary. For rules that broadcast it anyway.
  Value compact_dy() const { return gradient_; }

  bool wants(int slot) const { return node().has(slot) && needed_[node().inputs[slot]]; }
  /// Adds to an input's gradient. What is given to an input that needs none is dropped with the dead nodes.
  void give(int slot, Value gradient) const { sums_[node().inputs[slot]].add(gradient); }
  void give_slice(int slot, int axis, Index begin, Value part) const {
    sums_[node().inputs[slot]].add_slice(axis, begin, part);
  }
  /// For an input that was broadcast to the result's shape: sums over the axes that were stretched.
  void give_unbroadcast(int slot, Value gradient) const;

 private:
  NodeId id_;
  Value gradient_;
  const std::vector<bool>& needed_;
  std::vector<GradientSum>& sums_;
};

// The rules. Each stands beside its op's shape rule.
void backward(const op::View& op, const Backward& b);
void backward(const op::Permute& op, const Backward& b);
void backward(const op::Slice& op, const Backward& b);
void backward(const op::Broadcast& op, const Backward& b);
void backward(const op::Concat& op, const Backward& b);
void backward(const op::Unary& op, const Backward& b);
void backward(const op::Arithmetic& op, const Backward& b);
void backward(const op::Sum& op, const Backward& b);
void backward(const op::Softmax& op, const Backward& b);
void backward(const op::LayerNorm& op, const Backward& b);
void backward(const op::BatchNorm& op, const Backward& b);
void backward(const op::Attention& op, const Backward& b);
void backward(const op::Pool& op, const Backward& b);
void backward(const op::Product& op, const Backward& b);

}  // namespace foveal
