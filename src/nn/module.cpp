#include "foveal/nn/module.h"

#include <algorithm>

#include "core/check.h"
#include "graph/geometry.h"
#include "graph/trace.h"

namespace foveal::nn {
namespace {

/// An error that already names its layer, so that the layers around it leave it alone.
class LayerError : public Error {
 public:
  using Error::Error;
};

/// Collects the layers that this thread calls while it lives.
class Recorder {
 public:
  Recorder() : outer_(std::exchange(current, this)) {}
  ~Recorder() { current = outer_; }
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  template <class Forward>
  Value record(const Module& module, const Forward& forward) {
    const Graph& graph = Trace::current().graph();
    const NodeId first = graph.size();
    const std::size_t position = layers.size();
    layers.push_back({.path = module.path(), .kind = module.kind(), .depth = depth_++});
    const Value result = forward();
    --depth_;
    LayerSummary& layer = layers[position];
    layer.output = result.shape();
    layer.parameters = module.parameter_count();
    for (NodeId id = first; id < graph.size(); ++id) {
      if (!graph[id].constant) layer.multiply_adds += multiply_adds(graph, graph[id]);
    }
    return result;
  }

  static inline thread_local Recorder* current = nullptr;
  std::vector<LayerSummary> layers;

 private:
  Recorder* outer_;
  int depth_ = 0;
};

}  // namespace

Value Module::operator()(Value x) const {
  try {
    if (Recorder::current == nullptr) return forward(x);
    return Recorder::current->record(*this, [&] { return forward(x); });
  } catch (const LayerError&) {
    throw;
  } catch (const Error& error) {
    const std::string name = parent_ == nullptr ? kind_ : fmt::format("{} ({})", path(), kind_);
    throw LayerError(fmt::format("{}: {}", name, error.what()));
  }
}

Tensor Module::operator()(const Tensor& x) const {
  std::call_once(compiled_, [this] { program_ = compile({.precision = 32}); });
  return (*program_)(x);
}

Program Module::compile(const Options& options) const {
  return Program([this](Value x) { return (*this)(x); }, options);
}

std::string Module::path() const {
  const std::string above = parent_ == nullptr ? "" : parent_->path();
  return above.empty() ? name_ : above + '.' + name_;
}

std::vector<std::pair<std::string, Parameter>> Module::parameters() const {
  std::vector<std::pair<std::string, Parameter>> all;
  all.reserve(entries_.size());
  for (const Entry& entry : entries_) all.emplace_back(entry.name, entry.parameter);
  for (const auto& child : children_) {
    for (const auto& [name, parameter] : child->parameters())
      all.emplace_back(child->name_ + '.' + name, parameter);
  }
  return all;
}

bool Module::is_statistic(const Parameter& parameter) const {
  return std::ranges::any_of(
             entries_,
             [&](const Entry& entry) { return !entry.trainable && entry.parameter == parameter; }) ||
         std::ranges::any_of(children_, [&](const auto& child) { return child->is_statistic(parameter); });
}

Index Module::parameter_count() const {
  Index count = 0;
  for (const Entry& entry : entries_) count += entry.trainable ? element_count(entry.parameter.shape()) : 0;
  for (const auto& child : children_) count += child->parameter_count();
  return count;
}

StateDict Module::state_dict() const {
  StateDict state;
  for (const auto& [name, parameter] : parameters()) state[name] = parameter.values();
  return state;
}

void Module::load_state_dict(const StateDict& state) {
  auto own = parameters();
  StateDict unused = state;
  for (const auto& [name, parameter] : own) {
    check(unused.erase(name) == 1, "{}: the state has no tensor '{}'", kind_, name);
    check(state.at(name).shape() == parameter.shape(), "{}: expected '{}' of shape {}, got {}", kind_, name,
          to_string(parameter.shape()), to_string(state.at(name).shape()));
  }
  if (!unused.empty())
    fail("{}: the state's tensor '{}' is no parameter of it", kind_, unused.begin()->first);
  for (auto& [name, parameter] : own) parameter.assign(state.at(name));
}

Parameter Module::add_parameter(std::string name, Parameter parameter) {
  check_unused(name);
  entries_.push_back({std::move(name), parameter, true});
  return parameter;
}

Parameter Module::add_statistic(std::string name, Parameter statistic) {
  check_unused(name);
  entries_.push_back({std::move(name), statistic, false});
  return statistic;
}

void Module::adopt(std::string name, std::unique_ptr<Module> child) {
  check_unused(name);
  child->name_ = std::move(name);
  child->parent_ = this;
  children_.push_back(std::move(child));
}

void Module::check_unused(const std::string& name) const {
  const bool used = std::ranges::any_of(entries_, [&](const Entry& entry) { return entry.name == name; }) ||
                    std::ranges::any_of(children_, [&](const auto& child) { return child->name_ == name; });
  check(!name.empty() && !used, "{}: the name '{}' is empty or taken", kind_, name);
}

std::vector<LayerSummary> summarize(const Module& module, const Shape& input) {
  Trace trace;
  Recorder recorder;
  module(trace.input(input));
  return std::move(recorder.layers);
}

}  // namespace foveal::nn
