#pragma once

#include <string_view>
#include <vector>

#include "foveal/nn/image_model.h"
#include "foveal/train.h"

namespace foveal {

/// The defaults that decide which model is opened, and how.
void fill_opening_defaults(TrainOptions& options);

/// The others, which depend on the network, the size of its input and the number of training images. Throws
/// if the options do not suit the network or each other.
void fill_defaults(TrainOptions& options, const nn::ImageModel& network, Size input, Index images,
                   bool multi_label);

/// A part of a recipe.
struct Stage {
  enum class Kind { probe, gates, full };
  Kind kind = Kind::full;
  Index epochs = 0;
  double peak_rate = 0;

  std::string_view name() const;
};

/// These and the functions below take options with their defaults filled in.
std::vector<Stage> stages_of(const TrainOptions& options);

/// `fresh_head` says that the classifier has not been trained yet. The network must outlive the result.
nn::TrainerSettings trainer_settings(const TrainOptions& options, const nn::ImageModel& network,
                                     Stage::Kind kind, bool fresh_head);

/// The share of the peak rate at a step, counted from 0: a straight rise over the share `warmup` of the
/// steps, then half a cosine that would reach 0 after the last.
double rate_share(Index step, Index steps, double warmup);

}  // namespace foveal
