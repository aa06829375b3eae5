#include "npy.h"

#include <fmt/core.h>

#include <bit>
#include <string>

namespace foveal::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

/// Always 128 bytes, which holds any shape, so that it can be rewritten in place.
std::string header(Index rows, Index width) {
  constexpr char kTextSize = 128 - 10;
  const std::string magic_version_and_size{'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, kTextSize, 0};
  const std::string text =
      fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}", rows, width);
  return magic_version_and_size + text + std::string(kTextSize - 1 - text.size(), ' ') + '\n';
}

}  // namespace

NpyWriter::NpyWriter(File& file) : file_(file) { file_.append(header(0, 0)); }

void NpyWriter::add(std::span<const float> row) {
  file_.append({reinterpret_cast<const char*>(row.data()), row.size_bytes()});
  width_ = std::ssize(row);
  ++rows_;
}

void NpyWriter::finish() { file_.write_at(0, header(rows_, width_)); }

}  // namespace foveal::cli
