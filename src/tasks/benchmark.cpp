#include <algorithm>
#include <chrono>
#include <vector>

#include "core/check.h"
#include "foveal/measure.h"

namespace foveal {
namespace {

/// The milliseconds of each run, going on until there are both enough runs and enough time.
std::vector<double> time_runs(const Model& model, const Tensor& pixels, Index runs, double seconds) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> times;
  for (double total = 0; std::ssize(times) < runs || total < seconds * 1000; total += times.back()) {
    const Clock::time_point start = Clock::now();
    model(pixels);
    times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
  }
  return times;
}

}  // namespace

Benchmark benchmark(const Model& model, const BenchmarkOptions& options) {
  check(options.batch >= 1, "batch must be at least 1, got {}", options.batch);
  const Tensor pixels = Tensor::uniform(model.input_shape(options.batch), -1, 1, 0);
  model(pixels);  // Plans, and packs the weights.
  time_runs(model, pixels, 1, options.seconds / 10);
  std::vector<double> times = time_runs(model, pixels, 3, options.seconds);

  std::ranges::sort(times);
  const double median = (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
  const auto batch = static_cast<double>(options.batch);
  return {
      .ms_per_image = median / batch, .fastest_ms_per_image = times[0] / batch, .runs = std::ssize(times)};
}

}  // namespace foveal
