#pragma once

#include <cstdint>

#include "foveal/nn/module.h"
#include "train/dataset.h"

// Hashes that tell whether a resumed run has what it started with. They are stored, so they must never
// change.

namespace foveal {

/// Of the parameters' shapes and, if asked, their values.
std::uint64_t fingerprint_of(const nn::Module& network, bool with_values);

/// Of the images' names, labels, splits and bytes.
std::uint64_t fingerprint_of(const Dataset& dataset);

}  // namespace foveal
