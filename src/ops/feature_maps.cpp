#include "ops/feature_maps.h"

#include "core/check.h"

namespace foveal {

Shape slide(std::string_view op, Value x, const op::Product::Window& window, Index channels, bool ceil_mode) {
  constexpr Index kLongestStep = Index{1} << 24;
  check(window.stride > 0 && window.stride <= kLongestStep && window.padding >= 0 &&
            window.padding <= kLongestStep,
        "{}: impossible stride {} or padding {}", op, window.stride, window.padding);
  const auto positions = [&](Index size, Index kernel) {
    const Index room = size + 2 * window.padding - kernel + (ceil_mode ? window.stride - 1 : 0);
    check(room >= 0, "{}: a {}x{} window with padding {} does not fit an input of shape {}", op,
          window.kernel_height, window.kernel_width, window.padding, to_string(x.shape()));
    const Index last = room / window.stride;
    return ceil_mode && last * window.stride >= size + window.padding ? last : last + 1;
  };
  return {x.size(0), positions(x.size(2), window.kernel_height), positions(x.size(3), window.kernel_width),
          channels};
}

}  // namespace foveal
