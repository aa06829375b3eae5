#include "nn/muon.h"

#include <algorithm>
#include <cmath>

namespace foveal::nn {
namespace {

constexpr Index kNarrowest = 32;
constexpr float kMomentum = 0.95F;
/// The root mean square of a typical AdamW step at a rate of 1.
constexpr float kAdamwStep = 0.2F;

/// Each Newton–Schulz round maps the singular values through one odd quintic, and five bring nearly all of
/// them to between 0.7 and 1.2.
Value orthogonalized(Value x) {
  if (x.size(0) > x.size(1)) return orthogonalized(x.permute({1, 0})).permute({1, 0});
  x = x * (1 / (x.square().sum({1}).sum({0}).sqrt() + 1e-7F));
  for (int round = 0; round < 5; ++round) {
    const Value gram = linear(x, x);
    x = x * 3.4445F + linear(gram * -4.775F + linear(gram, gram) * 2.0315F, x.permute({1, 0}));
  }
  return x;
}

}  // namespace

bool suits_muon(std::string_view name, const Shape& shape) {
  return name.ends_with("weight") && shape.size() > 1 &&
         std::min(shape[0], element_count(shape) / shape[0]) >= kNarrowest;
}

MuonState muon_step(const MuonState& state, Value gradient, Value rate, float weight_decay) {
  const Value momentum = state.momentum * kMomentum + gradient;
  const Value ahead = (momentum * kMomentum + gradient).reshape({gradient.size(0), -1});
  const float length = kAdamwStep * std::sqrt(static_cast<float>(std::max(ahead.size(0), ahead.size(1))));
  const Value direction = orthogonalized(ahead).reshape(gradient.shape());
  return {state.weight * (1 - rate * weight_decay) + direction * (rate * -length), momentum};
}

}  // namespace foveal::nn
