#pragma once

#include <filesystem>
#include <vector>

#include "data/labelled_set.h"

namespace foveal {

/// Whether a file is text that lists images beside something else.
bool is_label_table(const std::filesystem::path& file);

/// Reads a table of image paths and labels, as docs/images.md describes it. Never empty.
std::vector<NamedExample> read_label_table(const std::filesystem::path& file);

}  // namespace foveal
