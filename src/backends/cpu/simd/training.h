#pragma once

#include "backends/cpu/routines.h"
#include "backends/cpu/simd/rows.h"

/// The routines that only training uses.
namespace foveal::cpu::FOVEAL_ISA {

inline void unary_gradient(Function function, const Run* dy_and_x, Index count, float* dx) {
  const Run dy = dy_and_x[0];
  const float* x = dy_and_x[1].data;
  with_derivative(function, [&](auto slope) FOVEAL_INLINE {
    along(count, [&](auto at) FOVEAL_INLINE { at.store(read(dy, at) * slope(at.load(x)), dx); });
  });
}

inline void softmax_gradient(const Matrix& y, float factor, float* dy) {
  for (Index row = 0; row < y.rows; ++row, dy += y.stride) {
    const float* weights = y.data + row * y.stride;
    const Floats mean =
        splat(sum_along(y.columns, [&](auto at) FOVEAL_INLINE { return at.load(weights) * at.load(dy); }));
    along(y.columns, [&](auto at) FOVEAL_INLINE {
      at.store(at.load(weights) * splat(factor) * (at.load(dy) - mean), dy);
    });
  }
}

/// With s the standardised row and g = dy × gain, dx is (g − mean g − s × mean(g s)) / deviation.
inline void layer_norm_gradient(const Matrix& x, const Norm& norm, const float* dy, float* dx, float* dgain,
                                float* dbias) {
  const Index count = x.columns;
  const float* gain = norm.gain;
  for (Index row = 0; row < x.rows; ++row, dy += x.stride, dx += x.stride) {
    const Standardized standard(x.data + row * x.stride, count, norm.eps);
    const auto scaled = [&](auto at) FOVEAL_INLINE { return at.load(dy) * at.load(gain); };
    const Floats level = splat(sum_along(count, scaled) / static_cast<float>(count));
    const Floats tilt =
        splat(sum_along(count, [&](auto at) FOVEAL_INLINE { return scaled(at) * standard(at); }) /
              static_cast<float>(count));
    along(count, [&](auto at) FOVEAL_INLINE {
      const Floats s = standard(at);
      at.store(hn::MulAdd(at.load(dy), s, at.load(dgain)), dgain);
      at.store(at.load(dy) + at.load(dbias), dbias);
      at.store(hn::NegMulAdd(s, tilt, scaled(at) - level) * standard.factor, dx);
    });
  }
}

inline void add_moments(const Matrix& x, const float* centre, const float* dy, float* first, float* second) {
  const Matrix m = x;
  for (Index top = 0; top < m.rows; top += kRowsAtOnce) {
    along(m.columns, [&](auto at) FOVEAL_INLINE {
      Floats sum = zeros();
      Floats moment = zeros();
      for (Index row = top; row < HWY_MIN(top + kRowsAtOnce, m.rows); ++row) {
        const Floats centred = at.load(m.data + row * m.stride) - at.load(centre);
        const Floats weight = dy != nullptr ? at.load(dy + row * m.stride) : centred;
        sum += weight;
        moment = hn::MulAdd(weight, centred, moment);
      }
      at.store(at.load(first) + sum, first);
      at.store(at.load(second) + moment, second);
    });
  }
}

inline void map_channels(const Matrix& x, const float* dy, const ChannelMap& map, float* y) {
  const Matrix m = x;
  const ChannelMap c = map;
  for (Index first = 0; first < m.rows * m.stride; first += m.stride) {
    along(m.columns, [&](auto at) FOVEAL_INLINE {
      const Floats line =
          hn::MulAdd(at.load(m.data + first) - at.load(c.centre), at.load(c.slope), at.load(c.offset));
      at.store(dy != nullptr ? hn::MulAdd(at.load(dy + first), at.load(c.dy_slope), line) : line, y + first);
    });
  }
}

inline void pool_gradient(op::Pool::Kind kind, const PoolWindow& window, const float* x,
                          const float* dy_pixel, float* dx) {
  const PoolWindow w = window;
  along(w.channels, [&](auto at) FOVEAL_INLINE {
    const auto give = [&](Index pixel, Floats share)
                          FOVEAL_INLINE { at.store(at.load(dx + pixel) + share, dx + pixel); };
    Floats dy = at.load(dy_pixel);
    if (kind == op::Pool::mean) {
      dy /= splat(static_cast<float>(w.rows * w.columns));
      return for_each_pixel(w, [&](Index pixel) FOVEAL_INLINE { give(pixel, dy); });
    }
    const Floats most = max_under(w, x, at);
    for_each_pixel(w, [&](Index pixel) FOVEAL_INLINE {
      const auto wins = at.load(x + pixel) == most;
      give(pixel, hn::IfThenElseZero(wins, dy));
      dy = hn::IfThenZeroElse(wins, dy);
    });
  });
}

inline void descend(const Descent& descent, const float* gradient, Index count, float* weights,
                    Index moment_stride) {
  const Descent d = descent;
  float* firsts = weights + moment_stride;
  const auto gradient_at = [&](auto at)
                               FOVEAL_INLINE { return at.load(gradient) * splat(d.gradient_factor); };
  // A moment whose gradient has stopped would otherwise decay into the slow subnormal range and stay there.
  const auto flushed = [](Floats x)
                           FOVEAL_INLINE { return hn::IfThenZeroElse(hn::Abs(x) < splat(1e-30F), x); };
  if (d.op.kind == op::Update::sgd) {
    return along(count, [&](auto at) FOVEAL_INLINE {
      const Floats decayed = hn::MulAdd(at.load(weights), splat(d.op.weight_decay), gradient_at(at));
      const Floats first = hn::MulAdd(at.load(firsts), splat(d.op.momentum), decayed);
      at.store(flushed(first), firsts);
      at.store(hn::NegMulAdd(first, splat(d.rate), at.load(weights)), weights);
    });
  }
  float* seconds = firsts + moment_stride;
  const Floats step = splat(d.rate / d.first_correction);
  const Floats unbias = splat(1 / __builtin_sqrtf(d.second_correction));
  along(count, [&](auto at) FOVEAL_INLINE {
    const Floats g = gradient_at(at);
    const Floats first = hn::MulAdd(at.load(firsts), splat(d.op.momentum), g * splat(1 - d.op.momentum));
    const Floats second = hn::MulAdd(at.load(seconds), splat(d.op.beta2), g * g * splat(1 - d.op.beta2));
    at.store(flushed(first), firsts);
    at.store(flushed(second), seconds);
    const Floats direction = first / hn::MulAdd(hn::Sqrt(second), unbias, splat(d.op.eps));
    at.store(hn::NegMulAdd(direction, step, at.load(weights) * splat(1 - d.rate * d.op.weight_decay)),
             weights);
  });
}

}  // namespace foveal::cpu::FOVEAL_ISA
