// Passes that rest on a Product being linear. They run before fusion, so it has no epilogue but its bias.

#include "passes/passes.h"
#include "passes/rewrite.h"

namespace foveal {
namespace {

using op::Arithmetic;
using op::Product;

/// `product` ∘ `operand`, if the operand is a constant with one value per channel, or one in all.
std::optional<Value> fold(Node product, Arithmetic::Kind kind, Value operand) {
  const Value weight = value_of(product.inputs[Product::weight]);
  const Index channels = product.shape.back();
  const Index count = element_count(operand.shape());
  const bool per_channel = count == 1 || (count == channels && operand.size(-1) == channels);
  if (!per_channel || !node_of(operand).constant || !node_of(weight).constant) return std::nullopt;

  const auto combine = [&](Value left, Value right) {
    return emit(Arithmetic{kind}, {left, right}, left.shape());
  };
  if (kind == Arithmetic::multiply || kind == Arithmetic::divide) {
    Shape column(weight.rank(), 1);
    column[0] = count;
    product.inputs[Product::weight] = id_of(combine(weight, operand.reshape(column)));
    if (!product.has(Product::bias)) return add(product);
  }
  const Value bias = product.has(Product::bias) ? value_of(product.inputs[Product::bias])
                                                : Value(0.0F).broadcast_to({channels});
  product.inputs[Product::bias] = id_of(combine(bias, operand.reshape({count})));
  return add(product);
}

}  // namespace

Graph fold_channel_arithmetic(const Graph& graph) {
  return rewrite(graph, [](Site& site) -> std::optional<Value> {
    const auto* arithmetic = site.node.as<Arithmetic>();
    if (arithmetic == nullptr) return std::nullopt;
    const bool commutes = arithmetic->kind == Arithmetic::add || arithmetic->kind == Arithmetic::multiply;
    for (int slot = 0; slot < (commutes ? 2 : 1); ++slot) {
      const Node* product = site.absorbable<Product>(slot);
      if (product == nullptr || product->shape != site.node.shape) continue;
      if (const auto folded = fold(*product, arithmetic->kind, site.input(1 - slot))) return folded;
    }
    return std::nullopt;
  });
}

Graph pool_before_products(const Graph& graph) {
  return rewrite(graph, [](Site& site) -> std::optional<Value> {
    const auto* sum = site.node.as<op::Sum>();
    if (sum == nullptr || *sum != op::Sum{.begin = 1, .end = 3, .mean = true}) return std::nullopt;
    Node product = node_of(site.input(0));
    if (product.as<Product>() == nullptr || product.as<Product>()->window != Product::Window{})
      return std::nullopt;
    product.inputs[Product::x] = id_of(value_of(product.inputs[Product::x]).mean({1, 2}, true));
    return add(product, site.node.shape);
  });
}

}  // namespace foveal
