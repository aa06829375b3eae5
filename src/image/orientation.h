#pragma once

#include "foveal/preprocessing.h"

namespace foveal {

/// How the stored pixels become upright: reverse their rows and columns, then transpose.
struct Orientation {
  bool reverse_rows = false;
  bool reverse_columns = false;
  bool transpose = false;

  /// From the EXIF tag, 1 to 8.
  static Orientation from_exif(int tag) {
    return {.reverse_rows = tag == 3 || tag == 4 || tag == 6 || tag == 7,
            .reverse_columns = tag == 2 || tag == 3 || tag == 7 || tag == 8,
            .transpose = tag >= 5};
  }

  /// The upright size of a stored one, and the reverse.
  Size turned(Size size) const { return transpose ? Size{size.width, size.height} : size; }

  bool operator==(const Orientation&) const = default;
};

/// Finds upright pixels in stored rows that have no gaps.
class UprightLayout {
 public:
  UprightLayout(Size stored, Index channels, Orientation orientation) {
    const Index row = stored.width * channels;
    if (orientation.reverse_rows) origin_ += (stored.height - 1) * row;
    if (orientation.reverse_columns) origin_ += row - channels;
    const Index along_rows = orientation.reverse_rows ? -row : row;
    const Index along_columns = orientation.reverse_columns ? -channels : channels;
    down_ = orientation.transpose ? along_columns : along_rows;
    right_ = orientation.transpose ? along_rows : along_columns;
  }

  Index offset(Index y, Index x) const { return origin_ + y * down_ + x * right_; }

 private:
  Index origin_ = 0;
  Index down_;
  Index right_;
};

}  // namespace foveal
