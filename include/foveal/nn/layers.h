#pragma once

#include <optional>

#include "foveal/nn/module.h"

namespace foveal::nn {

/// y = x Wᵀ + b over the last axis. Parameters: `weight` [out, in] and `bias` [out].
class Linear : public Module {
 public:
  Linear(Index in, Index out, bool bias = true);

 private:
  Value forward(Value x) const override;

  Parameter weight_;
  std::optional<Parameter> bias_;
};

/// Normalises the last axis. Parameters: `weight` and `bias`, each [dim].
class LayerNorm : public Module {
 public:
  explicit LayerNorm(Index dim, float eps = 1e-5F);

 private:
  Value forward(Value x) const override;

  float eps_;
  Parameter weight_;
  Parameter bias_;
};

/// y = γ x over the last axis. Parameter: `gamma` [dim].
class LayerScale : public Module {
 public:
  LayerScale(Index dim, float initial_value);

 private:
  Value forward(Value x) const override;

  Parameter gamma_;
};

/// Parameters: `weight` [out, in / groups, kernel, kernel] and `bias` [out].
class Conv2d : public Module {
 public:
  Conv2d(Index in, Index out, Index kernel, const ConvOptions& options = {}, bool bias = true);

 private:
  Value forward(Value x) const override;

  ConvOptions options_;
  Parameter weight_;
  std::optional<Parameter> bias_;
};

/// Normalises each channel by its running statistics. Parameters: `weight` and `bias`. Statistics:
/// `running_mean` and `running_var`. Each is [channels].
class BatchNorm2d : public Module {
 public:
  explicit BatchNorm2d(Index channels, float eps = 1e-5F);

 private:
  Value forward(Value x) const override;

  float eps_;
  Parameter weight_;
  Parameter bias_;
  Parameter mean_;
  Parameter variance_;
};

class MaxPool2d : public Module {
 public:
  explicit MaxPool2d(const PoolOptions& options = {});

 private:
  Value forward(Value x) const override;

  PoolOptions options_;
};

/// Padding takes no part in the mean.
class AvgPool2d : public Module {
 public:
  explicit AvgPool2d(const PoolOptions& options = {});

 private:
  Value forward(Value x) const override;

  PoolOptions options_;
};

/// The mean over height and width: [batch, channels, height, width] to [batch, channels].
class GlobalAvgPool2d : public Module {
 public:
  GlobalAvgPool2d();

 private:
  Value forward(Value x) const override;
};

}  // namespace foveal::nn
