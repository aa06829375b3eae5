#pragma once

#include <cstdint>
#include <memory>

#include "foveal/image.h"

namespace foveal {

/// An image that is being painted. It starts out black, and its rows have no gaps.
class Canvas {
 public:
  Canvas(Size size, Index channels)
      : samples_(std::make_shared<std::uint8_t[]>(size.height * size.width * channels)),
        image_({samples_, samples_.get()}, size, channels) {}

  std::uint8_t* row(Index y) { return samples_.get() + y * image_.size().width * image_.channels(); }
  const Image& image() const { return image_; }

 private:
  std::shared_ptr<std::uint8_t[]> samples_;
  Image image_;
};

}  // namespace foveal
