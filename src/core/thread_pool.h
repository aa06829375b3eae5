#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

namespace foveal {

/// Persistent threads that share the tasks of one loop at a time. They spin briefly between loops, then
/// sleep. The pool goes on working in the child of a fork.
class ThreadPool {
 public:
  /// The count includes the thread that calls for_each().
  explicit ThreadPool(int threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  /// The process's pool of this size, where 0 stands for default_thread_count().
  static std::shared_ptr<ThreadPool> shared(int threads);

  int size() const { return size_; }

  /// Calls body(task, worker) for each task in [0, tasks), and rethrows the first exception. No two calls
  /// that overlap within one loop have the same worker, which is below size(). Allocates nothing.
  ///
  /// Each worker goes through a contiguous share of the tasks in order, then helps with the others' shares.
  /// If the pool is busy, as it is for a loop inside a loop, the caller does every task itself as worker 0.
  template <class Body>
  void for_each(std::int64_t tasks, const Body& body) {
    run(tasks, &body, [](const void* context, std::int64_t task, int worker) {
      (*static_cast<const Body*>(context))(task, worker);
    });
  }

 private:
  using Call = void (*)(const void* context, std::int64_t task, int worker);
  class Crew;

  void run(std::int64_t tasks, const void* context, Call call);
  Crew& crew();

  int size_;
  std::atomic<Crew*> crew_ = nullptr;
};

}  // namespace foveal
