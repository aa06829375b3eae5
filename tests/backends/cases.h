#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"

namespace foveal::test {

struct Case {
  std::string name;
  /// As traced, before any pass.
  Graph graph;
};

/// Every op, alone and in the company that passes rewrite, on sizes that do and do not fill a tile.
const std::vector<Case>& cases();

}  // namespace foveal::test
