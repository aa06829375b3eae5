#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "checkpoint/mapped_file.h"
#include "foveal/tensor.h"

namespace foveal {

/// Where a tensor lies in a safetensors file.
struct StoredTensor {
  std::shared_ptr<const MappedFile> file;
  std::string dtype;
  Shape shape;
  /// From the start of the file.
  Index offset = 0;
  Index bytes = 0;

  /// F32, F16 and BF16 can be loaded. Other types can only be skipped.
  bool is_loadable() const;
  /// Aligned F32 values stay in the mapped file, so the result must not be written to.
  Tensor load() const;
  void load_into(float* values) const;
};

using Metadata = std::map<std::string, std::string>;
using StoredTensors = std::map<std::string, StoredTensor, std::less<>>;

/// Reads and checks the header alone, and its metadata if asked. `name` stands for the file in messages.
StoredTensors read_safetensors(const std::filesystem::path& path, const std::string& name,
                               Metadata* metadata = nullptr);

/// Room for a weight on its way to being packed. The heap would hold on to such blocks, and add several of
/// them to the peak.
Tensor room_for_weight(const Shape& shape);

}  // namespace foveal
