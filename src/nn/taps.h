#pragma once

#include <vector>

#include "foveal/nn/module.h"

// Layers point out the inner values that tell what they looked at. That adds nothing to a graph.

namespace foveal::nn {

enum class Tapped {
  attention,  ///< The result of attention() over all tokens. Its node leads to the queries, keys and values.
  tokens,     ///< [batch, tokens, dim] after a ViT's blocks. The last one is what the model pools.
  feature_map,  ///< [batch, channels, height, width], about to be pooled.
  gate,         ///< [batch, channels, 1, 1]: a gate's factors.
};

struct Tap {
  Tapped kind;
  const Module* layer;
  Value value;
};

/// Collects what this thread's layers tap while it lives.
class TapRecorder {
 public:
  TapRecorder();
  ~TapRecorder();
  TapRecorder(const TapRecorder&) = delete;
  TapRecorder& operator=(const TapRecorder&) = delete;

  /// In the order of the trace.
  std::vector<Tap> all(Tapped kind) const;

 private:
  friend Value tap(const Module& layer, Tapped kind, Value value);

  TapRecorder* outer_;
  std::vector<Tap> taps_;
};

/// Returns the value, after showing it to the recorder if there is one.
Value tap(const Module& layer, Tapped kind, Value value);

}  // namespace foveal::nn
