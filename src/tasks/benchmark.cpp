#include <algorithm>
#include <chrono>
#include <functional>
#include <memory>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "checkpoint/labels.h"
#include "core/check.h"
#include "foveal/measure.h"
#include "foveal/nn/trainer.h"

namespace foveal {
namespace {

/// The milliseconds of each run, going on until there are both enough runs and enough time.
std::vector<double> time_runs(const std::function<void()>& run, Index runs, double seconds) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> times;
  for (double total = 0; std::ssize(times) < runs || total < seconds * 1000; total += times.back()) {
    const Clock::time_point start = Clock::now();
    run();
    times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
  }
  return times;
}

std::function<void()> training_step(const Model& model, const Tensor& pixels) {
  const Checkpoint copy = model.labels().empty()
                              ? with_new_head(model.checkpoint(), numbered_labels(10), false)
                              : with_drop_rates(model.checkpoint(), {});
  const auto treatment = [](const std::string&, const Shape&) {
    return nn::Treatment{.weight_decay = 0.05F};
  };
  const auto trainer = std::make_shared<nn::Trainer>(
      *copy.network, nn::TrainerSettings{.optimizer = {.clip_norm = 1}, .treatment = treatment},
      model.options());
  const Index batch = pixels.shape()[0];
  const Index classes = copy.network->classes();
  Tensor targets = Tensor::filled({batch, classes}, 0);
  for (Index row = 0; row < batch; ++row) targets.data()[row * classes + row % classes] = 1;
  // A small rate keeps the weights, and so the work, as they are.
  return [network = copy.network, trainer, pixels, targets] { trainer->step(pixels, targets, 1e-6F); };
}

}  // namespace

Benchmark benchmark(const Model& model, const BenchmarkOptions& options) {
  check(options.batch >= 1, "batch must be at least 1, got {}", options.batch);
  const Tensor pixels = Tensor::uniform(model.input_shape(options.batch), -1, 1, 0);
  const std::function<void()> run = options.train ? training_step(model, pixels) : [&] { model(pixels); };
  run();  // Plans, and packs the weights.
  time_runs(run, 1, options.seconds / 10);
  std::vector<double> times = time_runs(run, 3, options.seconds);

  std::ranges::sort(times);
  const double median = (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
  const auto batch = static_cast<double>(options.batch);
  return {
      .ms_per_image = median / batch, .fastest_ms_per_image = times[0] / batch, .runs = std::ssize(times)};
}

}  // namespace foveal
