#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "data/labelled_set.h"

namespace foveal {

/// An example whose class has no number yet.
struct LabelledPath {
  std::filesystem::path path;
  std::string label;
  Split split = Split::none;
};

/// Whether a file is text that lists images beside something else.
bool is_label_table(const std::filesystem::path& file);

/// Reads a table of image paths and labels, as docs/images.md describes it. Never empty.
std::vector<LabelledPath> read_label_table(const std::filesystem::path& file);

}  // namespace foveal
