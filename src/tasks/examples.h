#pragma once

#include <vector>

#include "data/labelled_set.h"
#include "tasks/schedule.h"

namespace foveal {

/// The examples must outlive the stream.
inline InputStream stream_of_examples(const std::vector<Example>& examples) {
  return stream_of(examples, [](const Example& example) {
    Input input(example.path);
    input.image = example.image;
    return input;
  });
}

}  // namespace foveal
