#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "core/thread_pool.h"
#include "foveal/program.h"
#include "graph/graph.h"
#include "passes/passes.h"

namespace foveal {

/// Memory of a back end, aligned to kAlignment. Only that back end may look inside.
using Buffer = std::shared_ptr<std::byte>;

class Queue;

/// The memory that one run of a kernel works on.
struct Launch {
  /// Null where the node has no input.
  std::vector<std::byte*> inputs;
  std::byte* output = nullptr;
  std::byte* scratch = nullptr;
  Queue* queue = nullptr;

  template <class T = float>
  const T* in(int slot) const {
    return reinterpret_cast<const T*>(inputs[slot]);
  }
  template <class T = float>
  T* out(std::size_t offset = 0) const {
    return reinterpret_cast<T*>(output + offset);
  }
};

/// A node made ready to run. It holds no state, so that many threads can run it at once, and it must not
/// allocate, nor refer to the graph.
struct Kernel {
  std::function<void(const Launch&)> run;
  std::size_t scratch_bytes = 0;
  /// The slot of an input whose memory the result may take over, or -1.
  int may_overwrite = -1;
};

struct Step {
  const Kernel* kernel;
  Launch launch;
};

/// Does work in order for one caller at a time. The work may go on after a call returns, until wait().
class Queue {
 public:
  virtual ~Queue() = default;

  virtual void upload(std::byte* to, const void* host, std::size_t bytes) = 0;
  virtual void download(void* host, const std::byte* from, std::size_t bytes) = 0;
  virtual void wait() = 0;

  /// A queue is given the same steps every time, so it may record them once. Unless the back end uses host
  /// memory, their addresses stay the same too.
  virtual void replay(std::span<const Step> steps) {
    for (const Step& step : steps) step.kernel->run(step.launch);
  }
};

/// Allocates, copies, and turns nodes into kernels. Every method may be called from several threads.
class Backend {
 public:
  explicit Backend(std::shared_ptr<ThreadPool> pool) : pool_(std::move(pool)) {}
  virtual ~Backend() = default;

  virtual Engine describe() const = 0;
  /// If so, kernels work on the caller's memory in place, which is aligned only as floats are.
  virtual bool uses_host_memory() const = 0;
  virtual Buffer allocate(std::size_t bytes) const = 0;
  virtual std::unique_ptr<Queue> make_queue() const = 0;

  virtual Fusions fusions() const { return {}; }
  /// The last pass, which is the back end's own: it packs weights and picks formats. The graph's inputs and
  /// outputs stay float32.
  virtual Graph lower(const Graph& graph) const { return graph; }
  /// For any node of a lowered graph but an Input, a Constant, a State or a View.
  virtual Kernel compile(const Graph& graph, const Node& node) const = 0;

  ThreadPool& pool() const { return *pool_; }

 private:
  std::shared_ptr<ThreadPool> pool_;
};

}  // namespace foveal
