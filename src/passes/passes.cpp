#include "passes/passes.h"

namespace foveal {

Graph optimize(const Graph& graph, const Fusions& fusions) {
  Graph result = cancel_permutes(graph);
  result = drop_unread_rows(result);
  result = fold_channel_arithmetic(result);
  result = pool_before_products(result);
  return fuse(result, fusions);
}

}  // namespace foveal
