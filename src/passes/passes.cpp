#include "passes/passes.h"

namespace foveal {

Graph optimize(const Graph& graph, const Fusions& fusions) { return fuse(simplify(graph), fusions); }

Graph simplify(const Graph& graph) {
  Graph result = cancel_permutes(graph);
  result = drop_unread_rows(result);
  result = fold_channel_arithmetic(result);
  return pool_before_products(result);
}

}  // namespace foveal
