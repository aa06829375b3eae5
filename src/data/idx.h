#pragma once

#include <filesystem>
#include <vector>

#include "data/labelled_set.h"

// IDX is the format of MNIST and its kin: one file of pictures and one of labels for each split.

namespace foveal {

/// Whether a file is named as IDX pictures are, such as "train-images-idx3-ubyte.gz".
bool is_idx_file(const std::filesystem::path& file);

/// Reads each file of pictures, gzipped or not, with the file of labels beside it. The names give the splits.
std::vector<NamedExample> read_idx_files(const std::vector<std::filesystem::path>& files);

}  // namespace foveal
