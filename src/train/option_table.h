#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "foveal/train.h"

namespace foveal {

/// One of the options that are saved with a run. Its value has one spelling, on the command line, in an
/// options file and in messages.
struct TrainOption {
  /// The key in a file, such as "weight_decay".
  std::string name;
  std::string help;
  /// Such as "N" or "adamw|sgd".
  std::string placeholder;
  /// Such as "a number from 0 to 1".
  std::string expected;
  /// Whether JSON writes the value as a string.
  bool quoted = false;
  std::function<std::optional<std::string>(const TrainOptions&)> get;
  /// Returns false if the text is not as expected.
  std::function<bool(TrainOptions&, const std::string&)> set;

  /// Such as "--weight-decay".
  std::string flag() const;
  /// As set(), but throws.
  void assign(TrainOptions& options, const std::string& text) const;
};

const std::vector<TrainOption>& train_option_table();

/// Gives each option that is absent the value that it has in `fallback`.
void fill_absent(TrainOptions& options, const TrainOptions& fallback);

/// Throws if a value is out of its range.
void check_ranges(const TrainOptions& options);

}  // namespace foveal
