#pragma once

#include <optional>
#include <string>

#include "checkpoint/checkpoint.h"
#include "checkpoint/tensor_file.h"

namespace foveal {

/// What a model's files are to hold.
struct ModelFiles {
  std::string config;
  /// Empty where config.json holds the preprocessing.
  std::string preprocessor_config;
  OutgoingTensors tensors;
};

/// The files of the library that the model came from, or nothing if that library cannot express it.
std::optional<ModelFiles> in_library_format(const Checkpoint& checkpoint);

}  // namespace foveal
