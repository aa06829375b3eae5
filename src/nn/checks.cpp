#include "nn/checks.h"

#include <cmath>

#include "core/check.h"

namespace foveal::nn {
namespace {

constexpr Index kMaxSize = Index{1} << 24;
constexpr Index kMaxBlocks = 2048;

[[noreturn]] void wrong_shape(Value x, const std::string& expected) {
  fail("expected an input of shape {}, got {}", expected, to_string(x.shape()));
}

}  // namespace

Arguments::Arguments(std::string_view kind, std::initializer_list<Size> sizes) : kind_(kind) {
  for (const auto& [name, value, minimum] : sizes) {
    check(value >= minimum, "{}: expected {} to be at least {}, got {}", kind, name, minimum, value);
    check(value <= kMaxSize, "{}: expected {} to be at most {}, got {}", kind, name, kMaxSize, value);
  }
}

const Arguments& Arguments::divides(const Size& divisor, const Size& dividend) const {
  check(dividend.value % divisor.value == 0, "{}: expected {} to be a multiple of {} = {}, got {}", kind_,
        dividend.name, divisor.name, divisor.value, dividend.value);
  return *this;
}

const Arguments& Arguments::dropout(float rate) const {
  check(rate >= 0 && rate < 1, "{}: expected dropout to be at least 0 and below 1, got {}", kind_, rate);
  return *this;
}

const Arguments& Arguments::magnitude(std::string_view name, float value) const {
  check(std::isfinite(value) && value >= 0, "{}: expected {} to be finite and not negative, got {}", kind_,
        name, value);
  return *this;
}

const Arguments& Arguments::blocks(Index count) const {
  check(count <= kMaxBlocks, "{}: expected a depth of at most {}, got {}", kind_, kMaxBlocks, count);
  return *this;
}

const Arguments& Arguments::require(bool condition, std::string_view message) const {
  check(condition, "{}: {}", kind_, message);
  return *this;
}

void expect_width(Value x, Index width) {
  if (x.rank() == 0 || x.size(-1) != width) wrong_shape(x, fmt::format("[..., {}]", width));
}

void expect_tokens(Value x, Index width) {
  if (x.rank() != 3 || x.size(2) != width) wrong_shape(x, fmt::format("[batch, tokens, {}]", width));
}

void expect_maps(Value x, Index channels) {
  if (x.rank() != 4 || x.size(1) != channels) {
    wrong_shape(x, fmt::format("[batch, {}, height, width]", channels));
  }
}

void expect_maps(Value x) {
  if (x.rank() != 4) wrong_shape(x, "[batch, channels, height, width]");
}

}  // namespace foveal::nn
