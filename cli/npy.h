#pragma once

#include <span>

#include "core/file.h"
#include "foveal/tensor.h"

namespace foveal::cli {

/// Writes a float32 matrix in NumPy's format, a row at a time, without knowing how many will come.
class NpyWriter {
 public:
  /// `file` must be empty, and outlive the writer.
  explicit NpyWriter(File& file);

  /// All rows must be equally wide.
  void add(std::span<const float> row);
  /// Records the shape in the header.
  void finish();

  Index rows() const { return rows_; }
  Index width() const { return width_; }

 private:
  File& file_;
  Index rows_ = 0;
  Index width_ = 0;
};

}  // namespace foveal::cli
