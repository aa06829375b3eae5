#include "layer_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>
#include <vector>

#include "columns.h"
#include "text.h"

namespace foveal::cli {
namespace {

using Layers = std::span<const nn::LayerSummary>;

/// The first layer and those inside it.
Layers first_tree(Layers layers) {
  std::size_t size = 1;
  while (size < layers.size() && layers[size].depth > layers[0].depth) ++size;
  return layers.first(size);
}

/// "blocks." for "blocks.11". Empty if the path does not end in such a number.
std::string_view series_of(std::string_view path) {
  const std::string_view series = path.substr(0, path.find_last_not_of("0123456789") + 1);
  return series.ends_with('.') ? series : std::string_view();
}

bool repeats(Layers tree, Layers other) {
  const auto figures = [](const nn::LayerSummary& layer) {
    return std::tie(layer.kind, layer.output, layer.parameters, layer.multiply_adds);
  };
  const std::string_view series = series_of(tree[0].path);
  return !series.empty() && series == series_of(other[0].path) &&
         std::ranges::equal(tree, other, {}, figures, figures);
}

std::string count_cell(Index count) { return count == 0 ? "" : abbreviate(static_cast<double>(count)); }

/// Adds the rows of the layers inside the first.
void add_rows(Layers family, std::vector<Row>& rows, std::size_t indent) {
  const std::string prefix = family[0].path + '.';
  for (Layers rest = family.subspan(1); !rest.empty();) {
    const Layers tree = first_tree(rest);
    const nn::LayerSummary& layer = tree[0];
    std::string_view last_path;
    int count = 0;
    do {
      last_path = rest[0].path;
      rest = rest.subspan(tree.size());
      ++count;
    } while (!rest.empty() && repeats(tree, first_tree(rest)));

    std::string name = layer.path.substr(layer.path.starts_with(prefix) ? prefix.size() : 0);
    if (count > 1)
      name += fmt::format("-{} (each of {})", last_path.substr(series_of(last_path).size()), count);
    rows.push_back({std::string(indent, ' ') + name, layer.kind, to_string(layer.output),
                    count_cell(layer.parameters), count_cell(layer.multiply_adds)});
    add_rows(tree, rows, indent + 2);
  }
}

}  // namespace

std::string layer_table(Layers layers) {
  std::vector<Row> rows{{"Layer", "Kind", "Output", "Parameters", "Multiply-adds"}};
  add_rows(layers, rows, 0);
  return aligned(rows, 3);
}

}  // namespace foveal::cli
