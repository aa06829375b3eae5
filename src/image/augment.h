#pragma once

#include "foveal/image.h"
#include "image/random.h"

namespace foveal {

/// Random changes to a training picture, in the order that they are made. The defaults change nothing.
/// Photos suit a random crop. Tiny pictures such as 28x28 are blurred by one, and suit a shift.
struct Augmentation {
  /// A random crop keeps from this fraction of the area up to all that the model's fit can show.
  /// 1 turns cropping off.
  double crop_scale = 1;
  /// A random crop is up to this many times too wide or too tall.
  double crop_stretch = 4.0 / 3;
  /// Brightness, contrast and saturation are each scaled by 1 plus or minus up to this.
  double jitter = 0;
  /// Moves the picture by up to this many of the model's pixels along each axis, over black.
  Index shift = 0;
  /// Mirrors half of the pictures, left to right.
  bool flip = false;

  bool crops() const { return crop_scale < 1; }
};

/// Throws, naming the setting, if one is out of range.
void check_augmentation(const Augmentation& augmentation);

/// The size that a picture can be reduced to and still have the detail that random crops need.
Size size_for_crops(Size picture, const Preprocessing& preprocessing, const Augmentation& augmentation);

/// A random part of the picture, at the model's size. The model's fit decides its proportions: the model's
/// own if it crops, and the picture's if it squashes or pads.
Image random_crop(const Image& image, const Preprocessing& preprocessing, const Augmentation& augmentation,
                  Random& random);

/// Jitters, shifts and flips a picture.
Image perturb(const Image& image, const Augmentation& augmentation, Random& random);

}  // namespace foveal
