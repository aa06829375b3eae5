#pragma once

#include "backends/cpu/simd/vector.h"

/// The operand formats. A tile multiplies 32-bit words, each of which holds kPerWord neighbouring elements
/// along the dot product: a word of a row, repeated in every lane, meets one word of each of kLanes columns.
namespace foveal::cpu::FOVEAL_ISA {

/// What bounds a vector's elements, lane by lane.
struct Extent {
  Floats squares = zeros();
  Floats largest = zeros();

  HWY_INLINE Extent with(Floats x) const { return {hn::MulAdd(x, x, squares), hn::Max(largest, hn::Abs(x))}; }
  HWY_INLINE Extent with(const Extent& other) const {
    return {squares + other.squares, hn::Max(largest, other.largest)};
  }
};

struct Float32 {
  using Element = float;
  using Sum = Floats;
  static constexpr const char* kName = "float32";
  static constexpr bool kScaled = false;
  static constexpr Index kPerWord = 1;
  static constexpr int kRows = 6;
  static constexpr int kVectors = kHas32Registers ? 4 : 2;

  static HWY_INLINE Sum start() { return zeros(); }
  static HWY_INLINE void add_products(Sum& sum, Floats a, Floats b) { sum = hn::MulAdd(a, b, sum); }
  static HWY_INLINE Floats total(Sum sum) { return sum; }

  /// Writes a whole vector of elements.
  static HWY_INLINE void store(Floats x, Floats /*inverse_scale*/, Element* to) {
    hn::StoreU(x, kFloats, to);
  }
  /// The words for kLanes columns, from the kPerWord rows that they span.
  static HWY_INLINE Floats words(const Floats* x, Floats /*inverse_scale*/) { return x[0]; }
};

/// 16-bit integers with a scale for each row and column. They multiply twice as fast as floats on x86, and
/// are several times as accurate as bfloat16.
///
/// Each row and column is scaled to a Euclidean norm below √(2³¹). By Cauchy–Schwarz their dot product then
/// fits 32 bits, whatever its length.
struct Int16 {
  using Element = std::int16_t;
  /// Arm keeps the products in two vectors until the end. On x86 the second stays zero and costs nothing.
  struct Sum {
    Ints first, second;
  };
  static constexpr const char* kName = "int16";
  static constexpr bool kScaled = true;
  static constexpr Index kPerWord = 2;
  static constexpr int kRows = 6;
  static constexpr int kVectors = kLanes == 16 ? 4 : 2;

  static HWY_INLINE Sum start() { return {hn::Zero(kInts), hn::Zero(kInts)}; }

  static HWY_INLINE void add_products(Sum& sum, Floats a, Floats b) {
    // Assembly, because GCC regroups the additions of the intrinsics and then runs out of registers.
#if defined(__AVX512VNNI__)
    asm("vpdpwssd %2, %1, %0" : "+v"(sum.first.raw) : "v"(a.raw), "v"(b.raw));
#elif defined(__AVX2__)
    Floats pairs;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
        : "+v"(sum.first.raw), "=&v"(pairs.raw)
        : "v"(a.raw), "v"(b.raw));
#else
    const hn::ScalableTag<Element> elements;
    sum.first = hn::ReorderWidenMulAccumulate(kInts, hn::BitCast(elements, a), hn::BitCast(elements, b),
                                              sum.first, sum.second);
#endif
  }

  static HWY_INLINE Floats total(Sum sum) {
    return hn::ConvertTo(kFloats, hn::RearrangeToOddPlusEven(sum.first, sum.second));
  }

  /// The scale for `length` elements with this sum of squares, none above `largest`. NaN stays NaN.
  static HWY_INLINE Floats scale_for(Floats squares, Floats largest, Index length) {
    // √(2³¹) is 46,340. Rounding adds up to √length / 2 to a norm, and `squares` is itself rounded.
    const float norm_limit = 46300 - __builtin_sqrtf(static_cast<float>(length)) / 2;
    const Floats by_norm = hn::Sqrt(squares) * splat(1 / norm_limit);
    // Below the floor, squares would underflow and so understate the norm.
    const Floats by_element = hn::Max(largest * splat(1.0F / 32767), splat(1e-18F));
    return hn::IfThenElse(by_norm < by_element, by_element, by_norm);
  }

  static HWY_INLINE void store(Floats x, Floats inverse_scale, Element* to) {
    const hn::Rebind<Element, decltype(kFloats)> elements;
    hn::StoreU(hn::DemoteTo(elements, rounded(x, inverse_scale)), elements, to);
  }

  static HWY_INLINE Floats words(const Floats* x, Floats inverse_scale) {
    const Ints low = rounded(x[0], inverse_scale) & hn::Set(kInts, 0xFFFF);
    return hn::BitCast(kFloats, low | hn::ShiftLeft<16>(rounded(x[1], inverse_scale)));
  }

 private:
  static HWY_INLINE Ints rounded(Floats x, Floats factor) {
    return hn::BitCast(kInts, hn::MulAdd(x, factor, splat(kRounder))) - hn::BitCast(kInts, splat(kRounder));
  }
};

/// A panel is kPanelWidth scales, then for each word along the dot product that word of each column.
template <class Dot>
inline constexpr Index kPanelWidth = Dot::kVectors * kLanes;

}  // namespace foveal::cpu::FOVEAL_ISA
