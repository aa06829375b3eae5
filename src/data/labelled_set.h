#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "foveal/tensor.h"

namespace foveal {

/// The part of a data set that an image belongs to, in rising order of its claim to be evaluated on.
enum class Split { none, train, validation, test };

/// "train", "validation" or "test"; "all" for Split::none.
std::string_view name_of(Split split);

struct Example {
  std::filesystem::path path;
  /// A position in LabelledSet::classes.
  Index label = 0;
  Split split = Split::none;
};

struct LabelledSet {
  /// The labels that occur, as written, in natural order ("2" before "10").
  std::vector<std::string> classes;
  std::vector<Example> examples;
};

/// Reads DATA: a folder of class folders, perhaps within split folders; a table of paths and labels; or a
/// folder that holds such a table. Never empty. The images are not opened, and need not exist.
LabelledSet read_labelled_set(const std::filesystem::path& data);

/// The split to measure a model on: test if there is one, else validation, else whatever there is.
Split evaluation_split(const LabelledSet& set);

/// The examples of one split, and only the classes that occur in it.
LabelledSet select_split(const LabelledSet& set, Split split);

}  // namespace foveal
