#pragma once

#include <cstdint>
#include <filesystem>

#include "foveal/nn/module.h"
#include "train/dataset.h"

// Hashes that tell whether a resumed run has what it started with. They are stored, so they must never
// change.

namespace foveal {

std::uint64_t fingerprint_of_file(const std::filesystem::path& path);

/// Of the shapes and values of its parameters.
std::uint64_t fingerprint_of(const nn::Module& network);

/// Of the images' names, labels, splits and bytes.
std::uint64_t fingerprint_of(const Dataset& dataset);

}  // namespace foveal
