// Which format each Product multiplies in.

#include "backends/cpu/kernels.h"

namespace foveal::cpu {
namespace {

using op::Product;

/// Whether a value is the graph's input, merely rearranged.
bool is_raw(const Graph& graph, const Node* node) {
  while (node->as<op::View>() != nullptr || node->as<op::Permute>() != nullptr) node = &graph.input(*node, 0);
  return node->as<op::Input>() != nullptr;
}

}  // namespace

op::PackWeight format_of(const Machine& machine, const Graph& graph, const Node& node) {
  const Sliding s = sliding_of(graph, node);
  op::PackWeight format{machine.precision_of(node), s.window.groups};
  // With one row for each image, as in a classifier, reading the weights takes longer than multiplying them.
  const bool many_rows = !node.constant && element_count(node.shape) > node.shape[0] * s.out_channels;
  const Index columns = s.out_channels / s.window.groups;
  if (!many_rows || columns < 64) return format;

  // Pixels are mostly their mean, and what matters in them would round away. Windows would each need
  // rotating anew, and Winograd's transform saves as much on them.
  const bool whole_rows = s.depth() == s.channels && s.window.groups == 1 && s.window.padding == 0;
  if (machine.precision == 8 && whole_rows && s.depth() >= 128 && s.depth() <= kInt8MostDepth &&
      graph.input(node, Product::weight).constant && !is_raw(graph, &graph.input(node, Product::x)))
    format.precision = 8;
  // Enough columns repay the rows' terms.
  format.paired = machine.pairs && columns >= 128 && s.depth() >= 64;
  return format;
}

}  // namespace foveal::cpu
