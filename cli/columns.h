#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace foveal::cli {

using Row = std::vector<std::string>;

/// Lines up rows of equal length: the first `text_columns` to the left, and the rest to the right.
std::string aligned(const std::vector<Row>& rows, std::size_t text_columns);

}  // namespace foveal::cli
