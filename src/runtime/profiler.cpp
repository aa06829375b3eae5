#include "runtime/profiler.h"

#include <chrono>

namespace foveal {
namespace {

thread_local Profiler* current_profiler = nullptr;

}  // namespace

Profiler::Profiler() : outer_(std::exchange(current_profiler, this)) {}

Profiler::~Profiler() { current_profiler = outer_; }

Profiler* Profiler::current() { return current_profiler; }

void Profiler::run(const Backend& backend, const Graph& graph, NodeId id, const Step& step) {
  const ThreadPool& pool = backend.pool();
  const double fraction =
      backend.uses_host_memory() ? static_cast<double>(pool.available()) / pool.size() : 1;
  step.launch.queue->wait();
  const auto start = std::chrono::steady_clock::now();
  step.kernel->run(step.launch);
  step.launch.queue->wait();
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  times_[{&graph, id}].push_back(fraction * seconds.count());
}

}  // namespace foveal
