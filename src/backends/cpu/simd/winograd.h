#pragma once

#include "backends/cpu/routines.h"
#include "backends/cpu/simd/pack.h"
#include "backends/cpu/simd/rotate.h"
#include "backends/cpu/simd/tile.h"

/// The input and output transforms of backends/cpu/winograd.h.
namespace foveal::cpu::FOVEAL_ISA {

/// Bᵀ along one axis.
HWY_INLINE void spread_four(Floats& a, Floats& b, Floats& c, Floats& d) {
  const Floats second = b;
  a = a - c;
  d = second - d;
  b = second + c;
  c = c - second;
}

template <class Dot>
void pack_winograd(const float* const* pixels, Index channels, const float* gate, const PackedRows& to) {
  HWY_ALIGN float buffer[Dot::kScaled ? 16 * kWinogradMostChannels : 1];
  float* out = Dot::kScaled ? buffer : reinterpret_cast<float*>(to.data);
  const Index stride = Dot::kScaled ? channels : to.stride / Index{sizeof(float)};
  along(channels, [&](auto at) FOVEAL_INLINE {
    const Floats factor = gate != nullptr ? at.load(gate) : splat(1);
    Floats d[16];
    FOVEAL_UNROLL for (int j = 0; j < 4; ++j) {
      FOVEAL_UNROLL for (int i = j; i < 16; i += 4) d[i] = at.load(pixels[i]);
      spread_four(d[j], d[j + 4], d[j + 8], d[j + 12]);
    }
    FOVEAL_UNROLL for (int i = 0; i < 16; i += 4) {
      spread_four(d[i], d[i + 1], d[i + 2], d[i + 3]);
      FOVEAL_UNROLL for (int j = i; j < i + 4; ++j) at.store(d[j] * factor, out + j * stride);
    }
  });
  if constexpr (Dot::kScaled) {
    pack_rows<Dot>({buffer, 16, channels, stride}, {}, to);
  } else {
    for (int i = 0; i < 16; ++i) to.scales[i] = 1;
  }
}

inline void finish_winograd(const float* sums, Index place_stride, Index width, const Multiply& job) {
  const Multiply m = job;
  const Index height = m.rows / width;
  for (Index top = 0; top < height; top += 2) {
    for (Index left = 0; left < width; left += 2, sums += m.columns) {
      for (Whole at{0}; at.offset < m.columns; at.offset += kLanes) {
        Floats halves[2][4];  // Aᵀ down the columns, and below along the rows.
        FOVEAL_UNROLL for (int j = 0; j < 4; ++j) {
          const auto place = [&](int i) FOVEAL_INLINE { return at.load(sums + (4 * i + j) * place_stride); };
          halves[0][j] = place(0) + place(1) + place(2);
          halves[1][j] = place(1) - place(2) - place(3);
        }
        const Floats bias = m.bias != nullptr ? at.load(m.bias) : zeros();
        const Floats gate = m.gate != nullptr ? at.load(m.gate) : splat(1);
        FOVEAL_UNROLL for (int i = 0; i < 2; ++i) {
          const Floats* h = halves[i];
          FOVEAL_UNROLL for (int j = 0; j < 2; ++j) {
            if (top + i == height || left + j == width) continue;
            const Index pixel = ((top + i) * width + left + j) * m.out_stride;
            Floats y = ((j == 0 ? h[0] + h[1] + h[2] : h[1] - h[2] - h[3]) + bias) * gate;
            if (m.residual != nullptr) y += at.load(m.residual + pixel);
            at.store(m.activation == Function::relu ? at_least(y, 0) : y, m.out + pixel);
          }
        }
      }
    }
    finish_rows(m, top * width, HWY_MIN(2, height - top) * width);
  }
}

}  // namespace foveal::cpu::FOVEAL_ISA
