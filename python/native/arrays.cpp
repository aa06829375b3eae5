// Between Python's arrays and the library's tensors and pictures.

#include "binding.h"
#include "image/samples.h"

namespace foveal::python {
namespace {

using Samples = nb::ndarray<nb::ro, nb::ndim<3>, nb::c_contig, nb::device::cpu>;

/// Samples of 16 bits and transparency are treated as they are in a file.
Image image_of(const Samples& samples) {
  const Size size{static_cast<Index>(samples.shape(0)), static_cast<Index>(samples.shape(1))};
  const auto bands = static_cast<Index>(samples.shape(2));
  const Index channels = bands < 3 ? 1 : 3;
  const bool wide = samples.itemsize() == 2;
  const auto* bytes = static_cast<const std::uint8_t*>(samples.data());
  if (!wide && bands == channels) return Image::view(bytes, size, channels);

  const auto pixels = std::make_shared_for_overwrite<std::uint8_t[]>(samples.size());
  if (wide) {
    narrow_samples({static_cast<const std::uint16_t*>(samples.data()), samples.size()}, 0xFFFF, pixels.get());
    bytes = pixels.get();
  }
  if (bands > channels) blend_on_white(bytes, size.height * size.width, channels, pixels.get());
  return {{pixels, pixels.get()}, size, channels};
}

Input input_of(nb::handle item) {
  if (nb::isinstance<nb::str>(item)) return bytes_of(item);
  if (!nb::isinstance<nb::bytes>(item)) return image_of(nb::cast<Samples>(item, false));
  const auto contents = nb::borrow<nb::bytes>(item);
  Input input;
  input.encoded = {static_cast<const std::byte*>(contents.data()), contents.size()};
  return input;
}

}  // namespace

Tensor view_of(const Floats& array) {
  return Tensor::wrap(Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()),
                      {std::shared_ptr<void>(), const_cast<float*>(array.data())});
}

nb::object array_of(Tensor tensor) {
  const std::vector<std::size_t> shape(tensor.shape().begin(), tensor.shape().end());
  float* values = tensor.data();
  const nb::capsule owner(new Tensor(std::move(tensor)),
                          [](void* kept) noexcept { delete static_cast<Tensor*>(kept); });
  return nb::ndarray<nb::numpy, float>(values, shape.size(), shape.data(), owner).cast();
}

std::vector<Input> inputs_of(const nb::list& items) {
  std::vector<Input> inputs;
  inputs.reserve(items.size());
  for (const nb::handle item : items) inputs.push_back(input_of(item));
  return inputs;
}

}  // namespace foveal::python
