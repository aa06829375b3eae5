#pragma once

// Foveal's own config.json, which docs/checkpoints.md specifies. Every later release must open what this one
// writes: never rename a key or a value, or change what an absent key means.

#include <string>

#include "checkpoint/checkpoint.h"
#include "checkpoint/config.h"
#include "checkpoint/network_config.h"
#include "checkpoint/tensor_names.h"

namespace foveal {

bool is_own_format(const Config& config);

/// The network is not yet loaded.
Checkpoint read_own_config(const Config& config);
std::string write_own_config(const Checkpoint& checkpoint);

/// Each parameter is stored under its own name.
TensorNames own_names(const nn::Module& network);

/// A JSON object of every argument, so equal texts mean equal networks.
std::string write_network(NetworkConfig config);

}  // namespace foveal
