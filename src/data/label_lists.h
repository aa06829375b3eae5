#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

// Cells that hold several labels.

namespace foveal {

/// What parts the labels in a column: the first of ';', '|' and ',' that occurs in it. If none does, spaces
/// part them only where `words` says so.
char find_separator(std::span<const std::string_view> cells, bool words);

/// The labels in a cell, which may also be a list as Python or JSON writes it: ['cat', 'dog'].
std::vector<std::string> split_list(std::string_view cell, char separator);

}  // namespace foveal
