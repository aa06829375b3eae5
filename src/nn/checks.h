#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "foveal/value.h"

namespace foveal::nn {

/// Checks a layer's constructor arguments, and converts to the layer's kind. As the argument of Module's
/// constructor it runs before any member is built, so that errors speak of what the caller wrote.
class Arguments {
 public:
  struct Size {
    std::string_view name;
    Index value;
    Index minimum = 1;
  };

  /// Sizes also have an upper limit, under which products of two cannot overflow.
  Arguments(std::string_view kind, std::initializer_list<Size> sizes);

  const Arguments& divides(const Size& divisor, const Size& dividend) const;
  const Arguments& dropout(float rate) const;
  /// Finite and not negative.
  const Arguments& magnitude(std::string_view name, float value) const;
  /// Few enough blocks to build at once, whatever a file asks for.
  const Arguments& blocks(Index count) const;
  const Arguments& require(bool condition, std::string_view message) const;

  operator std::string() const { return std::string(kind_); }

 private:
  std::string_view kind_;
};

// Each throws unless x has that shape. Module adds the layer's name.

/// [..., width]
void expect_width(Value x, Index width);
/// [batch, tokens, width]
void expect_tokens(Value x, Index width);
/// [batch, channels, height, width]
void expect_maps(Value x, Index channels);
/// The same, with any number of channels.
void expect_maps(Value x);

}  // namespace foveal::nn
