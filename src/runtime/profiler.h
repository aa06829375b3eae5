#pragma once

#include <map>
#include <utility>
#include <vector>

#include "runtime/backend.h"

namespace foveal {

/// While one exists, the plans that its thread runs wait for each kernel and time it.
class Profiler {
 public:
  /// The seconds of each run of each node. The graphs are those of the plans, and last as long as they do.
  using Times = std::map<std::pair<const Graph*, NodeId>, std::vector<double>>;

  Profiler();
  ~Profiler();
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;

  /// The calling thread's, or null.
  static Profiler* current();

  /// A kernel that has only some of the CPU's threads, while the rest run other images, is charged that
  /// fraction of its time.
  void run(const Backend& backend, const Graph& graph, NodeId id, const Step& step);

  const Times& times() const { return times_; }

 private:
  Profiler* outer_;
  Times times_;
};

}  // namespace foveal
