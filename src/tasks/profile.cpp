#include "tasks/profile.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <memory>
#include <typeinfo>

#include "core/check.h"
#include "core/median.h"
#include "graph/geometry.h"
#include "runtime/profiler.h"

namespace foveal {
namespace {

/// The name of the op's struct in graph/op.h.
std::string type_name(const Op& op) {
  const char* mangled = std::visit([](const auto& kind) { return typeid(kind).name(); }, op);
  const std::unique_ptr<char, decltype(&std::free)> full(
      abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr), &std::free);
  const std::string name = full ? full.get() : mangled;
  return name.substr(name.rfind(':') + 1);
}

std::string window_words(const std::optional<op::Product::Window>& window) {
  if (!window) return "";
  std::string words = fmt::format(" {}x{}", window->kernel_height, window->kernel_width);
  if (window->stride > 1) words += fmt::format("/{}", window->stride);
  return window->groups > 1 ? words + " grouped" : words;
}

std::string kind_of(const Node& node) {
  if (const auto* gradient = node.as<op::WeightGradient>())
    return type_name(node.op) + window_words(gradient->window);
  const auto* product = node.as<op::Product>();
  if (product == nullptr) return type_name(node.op);
  std::string kind = product->window ? "Conv" + window_words(product->window) : "Linear";
  if (node.has(op::Product::norm_gain)) kind += " +norm";
  if (node.has(op::Product::input_gate) || node.has(op::Product::output_gate)) kind += " +gate";
  if (node.has(op::Product::residual)) kind += " +residual";
  if (product->activation != Function::identity) kind += " +activation";
  return product->summary ? kind + " +pool" : kind;
}

Shape shape_of(const Graph& graph, const Node& node) {
  if (node.as<op::Product>() != nullptr || node.as<op::WeightGradient>() != nullptr) {
    const Sliding s = sliding_of(graph, node);
    return {s.batch * s.out_pixels(), s.depth(), s.out_channels};
  }
  if (node.as<op::Attention>() == nullptr && node.as<op::AttentionGradient>() == nullptr) return node.shape;
  const AttentionSizes s = attention_sizes_of(graph, node);
  return {s.batch * s.heads, s.queries, s.keys, s.key_width};
}

}  // namespace

std::vector<OpProfile> profile_ops(const std::function<void()>& work) {
  Profiler profiler;  // NOLINT(misc-const-correctness): the plans write to it.
  work();

  struct Totals {
    Index calls = 0;
    double seconds = 0;
    double operations = 0;
  };
  std::map<std::pair<std::string, Shape>, Totals> groups;
  for (const auto& [place, times] : profiler.times()) {
    const Graph& graph = *place.first;
    const Node& node = graph[place.second];
    const auto images = static_cast<double>(graph[graph.inputs[0]].shape[0]);
    Totals& totals = groups[{kind_of(node), shape_of(graph, node)}];
    ++totals.calls;
    totals.seconds += median(times) / images;
    totals.operations += 2 * static_cast<double>(multiply_adds(graph, node)) / images;
  }

  std::vector<OpProfile> ops;
  ops.reserve(groups.size());
  for (const auto& [key, totals] : groups)
    ops.push_back(
        {key.first, key.second, totals.calls, 1000 * totals.seconds, totals.operations / totals.seconds});
  std::ranges::sort(ops, std::greater(), &OpProfile::ms_per_image);
  return ops;
}

}  // namespace foveal
