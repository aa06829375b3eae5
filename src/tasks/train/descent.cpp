// The stages that take optimiser steps.

#include <algorithm>
#include <cmath>
#include <future>

#include "checkpoint/config.h"
#include "core/arithmetic.h"

#include "core/coded_check.h"
#include "nn/training_memory.h"
#include "tasks/train/frozen_blocks.h"
#include "tasks/train/session.h"
#include "train/batches.h"

namespace foveal {
namespace {

BatchOptions batch_options(const Session& session) {
  const TrainOptions& options = session.options();
  return {.size = *options.batch,
          .seed = static_cast<std::uint64_t>(*options.seed),
          .targets = session.target_options(),
          .mixup = *options.mixup,
          .cutmix = *options.cutmix};
}

nn::TrainerSettings settings_for(const Session& session, Index stage) {
  const TrainOptions& options = session.options();
  nn::TrainerSettings settings = trainer_settings(
      options, *session.checkpoint.network, session.stages[stage].kind, session.fresh_head && stage == 0);
  if (session.dataset.multi_label()) settings.loss = nn::binary_cross_entropy;
  const Index images = std::ssize(session.dataset.training());
  settings.whole_batch = std::min(*options.batch, images);
  settings.whole_step = std::min(*options.batch * *options.accumulate, images);
  settings.micro_batch = session.micro_batch;
  settings.ranks = &session.ranks;
  return settings;
}

std::optional<FrozenBlocks> frozen_blocks(const Session& session, Index stage) {
  const Index blocks = session.options().freeze.value_or(0);
  if (blocks == 0 || session.stages[stage].kind != Stage::Kind::full) return {};
  return FrozenBlocks(*session.checkpoint.network, blocks, session.dataset.input_shape(1), session.engine);
}

/// Whether each image is only ever seen as it is, or mirrored.
bool images_repeat(const TrainOptions& options) {
  return options.crop_scale == 1 && options.shift == 0 && options.color_jitter == 0 && options.mixup == 0 &&
         options.cutmix == 0;
}

nn::Trainer make_trainer(Session& session, nn::Module& trained) {
  nn::Trainer trainer(trained, settings_for(session, session.state.position.stage), session.engine);
  if (!session.state.trainer.empty())
    naming(session.folder.path().string(), [&] { trainer.load_state(session.state.trainer); });
  session.state.trainer.clear();
  return trainer;
}

/// Accuracy decides, and then the loss. A probe gives way on a tie: a fine-tune that starts from it tends to
/// do better on new photos (Kumar et al., 2022), and label smoothing makes their losses incomparable. Without
/// validation, the latest model is the best.
bool beats(const EpochSummary& challenger, const EpochSummary* holder) {
  if (holder == nullptr || !challenger.validation || !holder->validation) return true;
  const Score& a = *challenger.validation;
  const Score& b = *holder->validation;
  return a.accuracy != b.accuracy ? a.accuracy > b.accuracy : holder->epoch == 0 || a.loss < b.loss;
}

class Descent {
 public:
  explicit Descent(Session& session)
      : session_(session),
        position_(session.state.position),
        stage_(session.stage()),
        first_epoch_(session.epochs_before(position_.stage)),
        batches_(session.dataset, batch_options(session)),
        accumulate_(*session.options().accumulate),
        steps_per_epoch_(divide_up(batches_.per_epoch(), accumulate_)),
        frozen_(frozen_blocks(session, position_.stage)),
        trainer_(make_trainer(session, frozen_ ? frozen_->rest() : *session.checkpoint.network)) {}

  void run() {
    const Index stage = position_.stage;
    try {
      while (position_.stage == stage) {
        while (position_.batch < batches_.per_epoch()) take_step();
        end_epoch();
      }
    } catch (const Stopped&) {
      if (session_.state.kept() == nullptr) {
        trainer_.write_back();
        // An earlier run's model is worth more than one that has never been judged.
        if (!std::filesystem::exists(session_.folder.path() / "config.json")) session_.save_model();
      }
      save_state();
      wait_for_first(session_.ranks);  // A rank that ends takes the others with it.
      throw;
    }
  }

 private:
  double rate_at(Index step_in_epoch) const {
    return stage_.peak_rate * rate_share(position_.epoch * steps_per_epoch_ + step_in_epoch,
                                         stage_.epochs * steps_per_epoch_, *session_.options().warmup);
  }

  /// While a GPU works on a batch, the cores prepare the epoch's next one.
  Batch take_batch() {
    const auto prepare = [this, epoch = first_epoch_ + position_.epoch](Index number) {
      const Rows own = share_of(batches_.size_of(number), session_.ranks);
      return batches_.get(epoch, number, own.size() > 0 ? own : Rows{0, 1});
    };
    Batch batch = next_batch_.valid() ? next_batch_.get() : prepare(position_.batch);
    if (session_.engine.device != Device::cpu && position_.batch + 1 < batches_.per_epoch())
      next_batch_ = std::async(std::launch::async, prepare, position_.batch + 1);
    return batch;
  }

  void take_step() {
    const Index images = std::ssize(session_.dataset.training());
    session_.advance("training", position_.epoch * images + position_.images, stage_.epochs * images);
    const Stopwatch stopwatch;
    const auto rate = static_cast<float>(rate_at(position_.batch / accumulate_));
    const Index end = std::min(position_.batch + accumulate_, batches_.per_epoch());
    for (; position_.batch < end; ++position_.batch) {
      const Index size = batches_.size_of(position_.batch);
      Batch batch = take_batch();
      if (frozen_) batch.input = (*frozen_)(batch.input, images_repeat(session_.options()));
      const nn::StepResult result = position_.batch + 1 < end
                                        ? trainer_.accumulate(batch.input, batch.targets, size)
                                        : trainer_.step(batch.input, batch.targets, rate, size);
      require_finite("loss", result.loss);
      require_finite("gradient's norm", result.gradient_norm);
      position_.images += size;
      position_.loss += result.loss * static_cast<double>(size);
    }

    position_.seconds += stopwatch.seconds();
    if (since_saving_.seconds() >= session_.options().save_seconds) save_state();
  }

  void end_epoch() {
    const Stopwatch stopwatch;
    trainer_.write_back();
    // With nothing to validate on, one image still shows whether the last step broke the model.
    const std::span<const Index> validation = session_.dataset.validation();
    const std::span<const Index> images =
        validation.empty() ? session_.dataset.training().first(1) : validation;
    const Tensor logits = session_.outputs(session_.checkpoint.network->compile(session_.engine), images);
    if (session_.leads()) judge_epoch(logits, images, stopwatch);
    broadcast_run_state(session_.ranks, session_.state);
  }

  void judge_epoch(const Tensor& logits, std::span<const Index> images, const Stopwatch& stopwatch) {
    EpochSummary summary{.stage = std::string(stage_.name()),
                         .epoch = first_epoch_ + position_.epoch + 1,
                         .train_loss = position_.loss / static_cast<double>(position_.images),
                         .lr = rate_at(steps_per_epoch_ - 1)};
    const Score score = score_of(session_.measure(logits, images));
    require_finite("loss in evaluation", score.loss);
    if (!session_.dataset.validation().empty()) summary.validation = score;

    summary.saved = beats(summary, session_.state.kept());
    if (summary.saved) {
      session_.save_model();
      if (summary.validation) session_.state.validation_logits = logits;
    }
    summary.seconds = position_.seconds + stopwatch.seconds();
    position_ = {.stage = position_.stage, .epoch = position_.epoch + 1};
    const bool stalled = position_.epoch < stage_.epochs && has_stalled(summary);
    if (stalled || position_.epoch >= stage_.epochs) {
      session_.next_stage();
    } else {
      session_.state.trainer = trainer_.state();
    }
    session_.record(summary);
    session_.state.trainer.clear();
    since_saving_ = {};
    if (stalled) {
      session_.observer.on_message(fmt::format("Stopping early: validation has not improved for {} epochs.",
                                               *session_.options().patience));
    }
  }

  /// Whether too many of this stage's epochs have set no record, in accuracy or in loss. The probe's records
  /// do not count, because a fine-tune often falls behind before it overtakes.
  bool has_stalled(const EpochSummary& latest) const {
    const Index patience = *session_.options().patience;
    if (patience == 0 || !latest.validation || stage_.kind != Stage::Kind::full) return false;
    std::vector<EpochSummary> epochs = session_.state.history;
    epochs.push_back(latest);
    std::erase_if(epochs, [&](const EpochSummary& e) { return e.epoch <= first_epoch_ || !e.validation; });
    const auto most_accurate =
        std::ranges::max_element(epochs, {}, [](auto& e) { return e.validation->accuracy; });
    const auto least_loss = std::ranges::min_element(epochs, {}, [](auto& e) { return e.validation->loss; });
    return latest.epoch - std::max(most_accurate->epoch, least_loss->epoch) >= patience;
  }

  void save_state() {
    if (!session_.folder.exists()) return;
    session_.state.trainer = trainer_.state();
    session_.folder.save_state(session_.state);
    session_.state.trainer.clear();
    since_saving_ = {};
  }

  void require_finite(std::string_view what, double value) const {
    if (std::isfinite(value)) return;
    const Index step = std::min(position_.batch / accumulate_, steps_per_epoch_ - 1);
    const bool untouched = position_.stage == 0 && position_.epoch == 0 && position_.batch == 0;
    const std::string cause =
        untouched
            ? "Nothing had been trained yet, so the model's weights may be damaged"
            : fmt::format("The learning rate, then {:.3g}, is probably too high: start again with a lower {}",
                          rate_at(step), stage_.kind == Stage::Kind::gates ? "--gate-lr" : "--lr");
    fail_as(std::errc::result_out_of_range, "the {} became {} in epoch {}, step {}. {}. {} {}", what,
            std::isnan(value) ? "NaN" : "infinite", first_epoch_ + position_.epoch + 1, step + 1, cause,
            session_.folder.exists() ? session_.folder.path().string() : "The module",
            session_.state.kept() != nullptr ? "keeps the best model so far" : "has no trained model yet");
  }

  Session& session_;
  RunPosition& position_;
  Stage stage_;
  Index first_epoch_;
  Batches batches_;
  Index accumulate_;
  Index steps_per_epoch_;
  std::optional<FrozenBlocks> frozen_;
  nn::Trainer trainer_;
  Stopwatch since_saving_;
  /// Last, so that its thread ends before what it reads.
  std::future<Batch> next_batch_;
};

}  // namespace

void fit_in_memory(Session& session) {
  const Index asked = session.options().micro_batch.value_or(0);
  const Dataset& dataset = session.dataset;
  session.micro_batch = asked;
  for (Index stage = session.state.position.stage; stage < std::ssize(session.stages); ++stage) {
    if (session.stages[stage].kind == Stage::Kind::probe) continue;
    const nn::TrainerSettings settings = settings_for(session, stage);
    const Index batch = settings.whole_batch;
    const std::optional<FrozenBlocks> frozen = frozen_blocks(session, stage);
    session.micro_batch = nn::fitting_micro_batch(
        frozen ? frozen->rest() : *session.checkpoint.network, settings, session.engine,
        frozen ? frozen->output_shape(batch) : dataset.input_shape(batch),
        {batch, std::ssize(dataset.classes())}, true);
  }
  if (session.micro_batch == asked) return;
  // Saved, so that a resumed run rounds as this one does.
  session.state.options.micro_batch = session.micro_batch;
  session.observer.on_message(
      fmt::format("Memory is short, so each batch runs with --micro-batch {}, which changes only rounding.",
                  session.micro_batch));
}

void run_descent(Session& session) { Descent(session).run(); }

}  // namespace foveal
