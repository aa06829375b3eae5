#pragma once

#include "backends/cpu/simd/vector.h"
#include "foveal/value.h"

// After highway.h, on which it depends.
#include <hwy/contrib/math/math-inl.h>

/// The element-wise functions. The polynomials are minimax fits.
namespace foveal::cpu::FOVEAL_ISA {

inline constexpr float kLog2e = 1.44269504F;

/// c0 + c1 x + c2 x² + ...
template <class... Rest>
HWY_INLINE Floats polynomial(Floats x, float c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(c0);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat(c0));
  }
}

/// 2^x for |x| up to 126, within 2e-7 relative: 2^round(x) goes straight into an exponent field.
HWY_INLINE Floats exp2(Floats x) {
  const Floats rounded = x + splat(kRounder + 127);
  const Floats fraction = x - (rounded - splat(kRounder + 127));
  const Floats power = hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kInts, rounded)));
  return power *
         polynomial(fraction, 1.0F, 0.693146978F, 0.24022242F, 0.0555073375F, 0.00967151667F, 0.00132647387F);
}

/// max(x, floor) that keeps NaN, as the processors' own maxima do not all do.
HWY_INLINE Floats at_least(Floats x, float floor) {
  if constexpr (HWY_ARCH_X86 && HWY_TARGET != HWY_EMU128) return hn::Max(splat(floor), x);
  return hn::IfThenElse(x < splat(floor), splat(floor), x);
}

/// Stops at 2^-100, so that what is computed from it stays clear of the slow subnormal range.
HWY_INLINE Floats exp2_of_negative(Floats x) { return exp2(at_least(x, -100)); }

HWY_INLINE Floats sigmoid(Floats x) {
  const Floats small = exp2_of_negative(hn::Abs(x) * splat(-kLog2e));
  return hn::IfThenElse(x < zeros(), small, splat(1)) / (small + splat(1));
}

/// x Φ(x) = max(x, 0) − |x| Φ(−|x|), where log₂ Φ(−t) is close to a polynomial. Within 1e-6 of erf's value.
HWY_INLINE Floats gelu(Floats x) {
  const Floats t = hn::Min(hn::Abs(x), splat(8));
  const Floats log_tail =
      polynomial(t, -1.0F, -1.15107016F, -0.459368185F, -0.0523880643F, 0.00730067935F, -0.000502870734F);
  return hn::NegMulAdd(t, exp2(log_tail), at_least(x, 0));
}

/// (1 + tanh(u)) / 2 is sigmoid(2u).
HWY_INLINE Floats gelu_tanh(Floats x) {
  return x * sigmoid(x * polynomial(x * x, 1.59576912F, 0.0713548163F));
}

/// Calls use(f), where f computes the function on a vector. A loop in `use` is thus compiled for each
/// function.
template <class Use>
HWY_INLINE void with_function(Function function, const Use& use) {
  switch (function) {
    case Function::identity: return use([](Floats x) FOVEAL_INLINE { return x; });
    case Function::relu: return use([](Floats x) FOVEAL_INLINE { return at_least(x, 0); });
    case Function::gelu: return use([](Floats x) FOVEAL_INLINE { return gelu(x); });
    case Function::gelu_tanh: return use([](Floats x) FOVEAL_INLINE { return gelu_tanh(x); });
    case Function::quick_gelu:
      return use([](Floats x) FOVEAL_INLINE { return x * sigmoid(x * splat(1.702F)); });
    case Function::silu: return use([](Floats x) FOVEAL_INLINE { return x * sigmoid(x); });
    case Function::sigmoid: return use([](Floats x) FOVEAL_INLINE { return sigmoid(x); });
    case Function::tanh:
      return use([](Floats x)
                     FOVEAL_INLINE { return hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(kFloats, x)); });
    case Function::sqrt: return use([](Floats x) FOVEAL_INLINE { return hn::Sqrt(x); });
    case Function::abs: return use([](Floats x) FOVEAL_INLINE { return hn::Abs(x); });
    case Function::square: return use([](Floats x) FOVEAL_INLINE { return x * x; });
  }
}

}  // namespace foveal::cpu::FOVEAL_ISA
