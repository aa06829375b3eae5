#pragma once

// The C++ side of tests/oracle/stored_outputs.py. Both make up the same inputs, so only outputs are stored.

#include <cstdint>
#include <fstream>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>

#include "foveal/tensor.h"

namespace foveal::test {

/// offset + scale × values in [-1, 1) that depend on the name alone.
inline Tensor made_up(std::string_view name, const Shape& shape, double scale = 1, double offset = 0) {
  std::uint32_t seed = 0;
  for (const char letter : name) seed = seed * 31 + static_cast<unsigned char>(letter);
  Tensor tensor = Tensor::uninitialized(shape);
  for (float *value = tensor.data(), *end = value + tensor.size(); value != end; ++value) {
    std::uint32_t x = seed++;
    x = (x ^ (x >> 16)) * 0x45D9F3B;
    x = (x ^ (x >> 16)) * 0x45D9F3B;
    *value = static_cast<float>(offset + scale * ((x >> 16) / 32768.0 - 1));
  }
  return tensor;
}

/// `file` is relative to tests/fixtures.
inline std::map<std::string, Tensor> read_outputs(const std::string& file) {
  std::ifstream in(FOVEAL_FIXTURES "/" + file);
  std::map<std::string, Tensor> outputs;
  std::string name;
  for (std::size_t rank = 0; in >> name >> rank;) {
    Shape shape(rank);
    for (Index& size : shape) in >> size;
    outputs[name] = Tensor::uninitialized(shape);
    for (float& value : outputs[name].values()) in >> value;
  }
  if (!in.eof()) throw std::runtime_error("could not read " + file);
  return outputs;
}

}  // namespace foveal::test
