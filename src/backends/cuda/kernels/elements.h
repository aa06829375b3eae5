#pragma once

#include <cuda_fp16.h>

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "graph/graph.h"

/// Marks code that the GPU runs, and that tests run on the host.
#ifdef __CUDACC__
#define FOVEAL_SHARED __host__ __device__ __forceinline__
#define FOVEAL_UNROLL _Pragma("unroll")
#else
#define FOVEAL_SHARED inline
#define FOVEAL_UNROLL
#endif

/// Kernels count elements in `int`: the back end refuses larger tensors.
namespace foveal::cuda {

/// The elements that a thread moves at once where sizes allow it: 16 bytes of float16.
inline constexpr int kVector = 8;

FOVEAL_SHARED int bytes_of(Storage storage) { return storage == Storage::float16 ? 2 : 4; }

/// Divides by multiplying, since a GPU has no integer division. For dividends from 0 to 2³¹ − 1.
class Divisor {
 public:
  struct Result {
    int quotient, remainder;
  };

  Divisor(Index value = 1) : value_(static_cast<int>(value)) {
    while ((Index{1} << shift_) < value) ++shift_;
    factor_ = static_cast<std::uint32_t>((((Index{1} << shift_) - value) << 32) / value + 1);
  }

  FOVEAL_SHARED int value() const { return value_; }
  FOVEAL_SHARED Result divide(int dividend) const {
    const auto n = static_cast<std::uint32_t>(dividend);
    const auto high = static_cast<std::uint32_t>(std::uint64_t{n} * factor_ >> 32);
    const auto quotient = static_cast<int>((high + n) >> shift_);
    return {quotient, dividend - quotient * value_};
  }

 private:
  int value_;
  int shift_ = 0;
  std::uint32_t factor_;
};

/// N neighbouring elements, where N is 1 or kVector.
template <int N>
struct Floats {
  float at[N];

  FOVEAL_SHARED float& operator[](int i) { return at[i]; }
  FOVEAL_SHARED float operator[](int i) const { return at[i]; }

  FOVEAL_SHARED static Floats all(float value) {
    return Floats{}.map([=](float) { return value; });
  }
  /// function(element, the others' elements...) for each place.
  template <class F, class... Others>
  FOVEAL_SHARED Floats map(F function, const Others&... others) const {
    Floats result;
    FOVEAL_UNROLL
    for (int i = 0; i < N; ++i) result[i] = function(at[i], others[i]...);
    return result;
  }
};

/// A vector as it lies in memory. Loading is apart from converting, so that several loads can be in flight.
struct Loaded {
  uint4 low, high;
};

/// A value's memory, read and written as floats whatever its storage. A vector starts at a multiple of
/// kVector.
struct Array {
  std::byte* data = nullptr;
  Storage storage = Storage::float32;

  FOVEAL_SHARED explicit operator bool() const { return data != nullptr; }
  FOVEAL_SHARED bool half() const { return storage == Storage::float16; }
  FOVEAL_SHARED std::byte* address(int index) const {
    return data + std::ptrdiff_t{index} * bytes_of(storage);
  }

  FOVEAL_SHARED Loaded fetch(int index) const {
    const auto* from = reinterpret_cast<const uint4*>(address(index));
    Loaded loaded{from[0]};
    if (!half()) loaded.high = from[1];
    return loaded;
  }

  FOVEAL_SHARED Floats<kVector> widen(const Loaded& loaded) const {
    Floats<kVector> values;
    memcpy(values.at, &loaded, sizeof values);
    if (!half()) return values;
    __half_raw halves[kVector];
    memcpy(halves, &loaded.low, sizeof halves);
    FOVEAL_UNROLL
    for (int i = 0; i < kVector; ++i) values[i] = __half2float(halves[i]);
    return values;
  }

  template <int N>
  FOVEAL_SHARED Floats<N> load(int index) const {
    if constexpr (N == kVector) {
      return widen(fetch(index));
    } else if (half()) {
      return {__half2float(*reinterpret_cast<const __half*>(address(index)))};
    } else {
      return {*reinterpret_cast<const float*>(address(index))};
    }
  }

  FOVEAL_SHARED void store(int index, const Floats<1>& value) const {
    if (half()) {
      *reinterpret_cast<__half*>(address(index)) = __float2half_rn(value[0]);
    } else {
      *reinterpret_cast<float*>(address(index)) = value[0];
    }
  }

  FOVEAL_SHARED void store(int index, const Floats<kVector>& values) const {
    auto* to = reinterpret_cast<uint4*>(address(index));
    Loaded bits;
    if (half()) {
      __half2_raw pairs[kVector / 2];
      FOVEAL_UNROLL
      for (int i = 0; i < kVector; i += 2) pairs[i / 2] = __floats2half2_rn(values[i], values[i + 1]);
      memcpy(&bits.low, pairs, sizeof pairs);
    } else {
      memcpy(&bits, values.at, sizeof bits);
      to[1] = bits.high;
    }
    to[0] = bits.low;
  }
};

FOVEAL_SHARED float sigmoid(float x) { return 1 / (1 + expf(-x)); }

template <int N>
FOVEAL_SHARED Floats<N> apply(Function function, const Floats<N>& v) {
  switch (function) {
    case Function::identity: break;
    case Function::relu: return v.map([](float x) { return x < 0 ? 0 : x; });
    case Function::gelu: return v.map([](float x) { return 0.5F * x * (1 + erff(x * 0.70710678F)); });
    case Function::gelu_tanh:
      return v.map([](float x) { return x * sigmoid(1.59576912F * (x + 0.044715F * x * x * x)); });
    case Function::quick_gelu: return v.map([](float x) { return x * sigmoid(1.702F * x); });
    case Function::silu: return v.map([](float x) { return x * sigmoid(x); });
    case Function::sigmoid: return v.map([](float x) { return sigmoid(x); });
    case Function::tanh: return v.map([](float x) { return tanhf(x); });
    case Function::sqrt: return v.map([](float x) { return sqrtf(x); });
    case Function::abs: return v.map([](float x) { return fabsf(x); });
    case Function::square: return v.map([](float x) { return x * x; });
    case Function::softplus: return v.map([](float x) { return fmaxf(x, 0) + log1pf(expf(-fabsf(x))); });
  }
  return v;
}

struct Plus {
  FOVEAL_SHARED float operator()(float a, float b) const { return a + b; }
};

struct Times {
  FOVEAL_SHARED float operator()(float a, float b) const { return a * b; }
};

struct Larger {
  FOVEAL_SHARED float operator()(float a, float b) const { return fmaxf(a, b); }
};

}  // namespace foveal::cuda
