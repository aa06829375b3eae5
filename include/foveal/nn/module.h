#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "foveal/parameter.h"
#include "foveal/program.h"
#include "foveal/tensor.h"
#include "foveal/value.h"

namespace foveal::nn {

using StateDict = std::map<std::string, Tensor>;

/// A layer or a model: named parameters, named children and a forward function.
///
///     class Head : public Module {
///      public:
///       explicit Head(Index width) : Module("Head"), fc_(add<Linear>("fc", width, 10)) {}
///
///      private:
///       Value forward(Value x) const override { return fc_(x.relu()); }
///       const Linear& fc_;
///     };
class Module {
 public:
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  virtual ~Module() = default;

  /// Traces the layer as a part of a larger function. Errors gain the layer's name.
  Value operator()(Value x) const;
  /// Runs the layer on the CPU at 32 bits. For other options, use compile().
  Tensor operator()(const Tensor& x) const;
  /// The module must outlive the program.
  Program compile(const Options& options = {}) const;

  /// The class's name, such as "Linear".
  const std::string& kind() const { return kind_; }
  /// The dotted name under the outermost module, such as "blocks.0.attn". Empty for that module itself.
  std::string path() const;

  /// Every parameter and statistic by dotted name: the module's own, then its children's in order.
  std::vector<std::pair<std::string, Parameter>> parameters() const;
  /// Whether one of parameters() is a statistic, which has no gradient.
  bool is_statistic(const Parameter& parameter) const;
  /// The number of trainable values, which leaves statistics out.
  Index parameter_count() const;
  StateDict state_dict() const;
  /// Throws, changing nothing, unless the names and shapes are exactly those of parameters().
  void load_state_dict(const StateDict& state);

 protected:
  explicit Module(std::string kind = "Module") : kind_(std::move(kind)) {}

  /// Builds a child, which lives as long as this module. The name may hold dots, as in "blocks.0".
  template <class Layer, class... Args>
  Layer& add(std::string name, Args&&... args) {
    auto child = std::make_unique<Layer>(std::forward<Args>(args)...);
    Layer& layer = *child;
    adopt(std::move(name), std::move(child));
    return layer;
  }
  Parameter add_parameter(std::string name, Parameter parameter);
  /// State that is saved with the module but has no gradient.
  Parameter add_statistic(std::string name, Parameter statistic);

 private:
  struct Entry {
    std::string name;
    Parameter parameter;
    bool trainable;
  };

  virtual Value forward(Value x) const = 0;
  void adopt(std::string name, std::unique_ptr<Module> child);
  void check_unused(const std::string& name) const;

  std::string kind_;
  std::string name_;
  const Module* parent_ = nullptr;
  std::vector<Entry> entries_;
  std::vector<std::unique_ptr<Module>> children_;
  mutable std::once_flag compiled_;
  mutable std::optional<Program> program_;
};

/// One call of a layer.
struct LayerSummary {
  std::string path;
  std::string kind;
  /// 0 for the module that was summarised, 1 for the layers that it calls, and so on.
  int depth = 0;
  Shape output;
  /// Both counts include the layers inside this one.
  Index parameters = 0;
  /// In matrix products, convolutions and attention, as written, before any optimisation.
  Index multiply_adds = 0;
};

/// Every layer that a forward pass calls, callers first. Nothing is loaded or computed.
std::vector<LayerSummary> summarize(const Module& module, const Shape& input);

}  // namespace foveal::nn
