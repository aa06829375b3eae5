#pragma once

#include <string>
#include <string_view>

#include "checkpoint/repository.h"
#include "checkpoint/safetensors.h"

namespace foveal {

/// How messages refer to one of a model's files.
std::string name_of(const Repository& repository, std::string_view file);

/// Throws, naming the file, if the model is known to hold pickled weights and no others.
void refuse_pickle(const Repository& repository);

/// The tensors of model.safetensors, or of the shards that model.safetensors.index.json lists.
StoredTensors open_weights(Repository& repository);

}  // namespace foveal
