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
    run(tasks, &body, call_body<Body>);
  }

  /// As for_each(), for long tasks with loops of their own. When the tasks that remain are too few for the
  /// threads, each gets a team of them, which shares its loops. The pool keeps the teams for later calls.
  template <class Body>
  void for_each_in_teams(std::int64_t tasks, const Body& body) {
    run_in_teams(tasks, &body, call_body<Body>);
  }

  /// Whether so many tasks are better off with a team each than with a thread each.
  bool wants_teams(std::int64_t tasks) const { return 4 * tasks < 3 * size_; }

  /// How many threads would share a loop that the caller started now.
  int available() const;

 private:
  using Call = void (*)(const void* context, std::int64_t task, int worker);
  class Crew;

  template <class Body>
  static void call_body(const void* body, std::int64_t task, int worker) {
    (*static_cast<const Body*>(body))(task, worker);
  }

  void run(std::int64_t tasks, const void* context, Call call);
  void run_in_teams(std::int64_t tasks, const void* context, Call call);
  Crew& crew();

  int size_;
  std::atomic<Crew*> crew_ = nullptr;
};

}  // namespace foveal
