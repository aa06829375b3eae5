#pragma once

#include <functional>
#include <span>

#include "foveal/input.h"
#include "foveal/options.h"
#include "foveal/preprocessing.h"
#include "foveal/program.h"

// How images are shared out among the cores, or gathered into batches for a GPU.
//
// On the CPU every run is of one image. A core that has an image to itself never waits for another core, and
// decodes while the others compute, so whole images are handed out for as long as there are enough. The few
// that are left over get a team of cores each.

namespace foveal {

/// Gets each input, in order, with its output, which it may change. One that failed has an error instead.
using OutputSink = std::function<void(Input&, std::span<float>)>;

/// [batch, channels, height, width].
Shape pixel_shape(const Preprocessing& preprocessing, Index batch);

/// The items of a list, which must outlive the stream, each turned into an input by `convert`.
template <class List, class Convert = std::identity>
InputStream stream_of(const List& list, Convert convert = {}) {
  return {[&list, convert, item = list.begin()]() mutable -> std::optional<Input> {
    if (item == list.end()) return {};
    return Input(std::invoke(convert, *item++));
  }};
}

/// Decodes, preprocesses and runs every input. `options` says where the program runs.
void run_stream(const Program& program, const Options& options, const Preprocessing& preprocessing,
                const InputStream& inputs, const OutputSink& sink);

/// Runs pixels [batch, channels, height, width].
Tensor run_batch(const Program& program, const Options& options, const Tensor& pixels);

}  // namespace foveal
