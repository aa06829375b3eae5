#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>

#include "checkpoint/safetensors.h"
#include "core/file.h"
#include "foveal/nn/module.h"

namespace foveal {

/// The contents of a safetensors file.
struct TensorFile {
  nn::StateDict tensors;
  Metadata metadata;
};

/// The file takes its name only once it is complete. The same contents always give the same bytes.
void save_tensors(const std::filesystem::path& path, const TensorFile& contents);

/// The tensors are copies, which may be written to.
TensorFile load_tensors(const std::filesystem::path& path);

/// A tensor whose values are produced only when their turn comes to be written.
struct OutgoingTensor {
  Shape shape;
  /// Gives F32 values. Without it the tensor is I64 zeros, as PyTorch's counters start.
  std::function<Tensor()> load;
};

using OutgoingTensors = std::map<std::string, OutgoingTensor>;

/// Fills an empty file, holding one tensor in memory at a time.
void write_safetensors(File& file, const OutgoingTensors& tensors, const Metadata& metadata);

}  // namespace foveal
