#include "tasks/schedule.h"

#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <ranges>
#include <utility>
#include <vector>

#include "core/rows.h"
#include "core/thread_pool.h"
#include "foveal/coded_error.h"
#include "tasks/read_ahead.h"

namespace foveal {
namespace {

/// How many results per core may wait behind a slow image before the cores do.
constexpr Index kWindowPerCore = 16;
constexpr Index kGpuBatch = 32;
constexpr Index kGpuBatchesUnderWay = 3;

/// What every way of running a stream needs.
struct Job {
  const Program& program;
  const Preprocessing& preprocessing;
  const OutputSink& sink;
  ThreadPool& pool;

  /// Fills `pixels`, or records the error and returns false.
  bool read(Input& input, std::span<float> pixels) const {
    if (!input.error.empty()) return false;
    try {
      if (input.image) {
        preprocess(*input.image, preprocessing, pixels);
      } else if (input.encoded) {
        preprocess(decode_image(*input.encoded), preprocessing, pixels);
      } else {
        preprocess_file(input.path, preprocessing, pixels);
      }
    } catch (const Error& error) {
      input.error = error.what();
      input.error_code = code_of(error);
    }
    return input.error.empty();
  }

  /// Reads each input into a row of `pixels`, on all the cores.
  void read_all(std::vector<Input>& inputs, Tensor& pixels) const {
    pool.for_each(std::ssize(inputs), [&](Index i, int) { read(inputs[i], row_in(pixels, i)); });
  }

  void deliver(Input& input, std::span<float> output) const {
    sink(input, input.error.empty() ? output : std::span<float>());
  }
};

/// A stream that can be looked ahead in.
class Queue {
 public:
  explicit Queue(const InputStream& stream) : stream_(stream) {}

  /// How many inputs remain, counting no further than `most`.
  Index count(Index most) {
    while (!ended_ && std::ssize(ahead_) < most) {
      std::optional<Input> input = stream_.next();
      ended_ = !input;
      if (input) ahead_.push_back(std::move(*input));
    }
    return std::min(most, std::ssize(ahead_));
  }

  /// Only after count() has found one.
  Input take() {
    Input input = std::move(ahead_.front());
    ahead_.pop_front();
    return input;
  }

  std::vector<Input> take_up_to(Index most) {
    std::vector<Input> inputs(count(most));
    for (Input& input : inputs) input = take();
    return inputs;
  }

 private:
  const InputStream& stream_;
  std::deque<Input> ahead_;
  bool ended_ = false;
};

/// Gives each core whole images, and leaves in the queue a last few that are too few for that. Results pass
/// through a ring of slots, which restores their order.
class WholeImages {
 public:
  WholeImages(const Job& job, Queue& queue)
      : job_(job),
        queue_(queue),
        shape_(pixel_shape(job.preprocessing, 1)),
        slots_(kWindowPerCore * job.pool.size()),
        outputs_(Tensor::uninitialized({std::ssize(slots_), element_count(job.program.prepare(shape_))})) {}

  void run() {
    job_.pool.for_each(job_.pool.size(), [&](Index, int) {
      try {
        work();
      } catch (...) {
        abandon();
        throw;
      }
    });
  }

 private:
  struct Slot {
    Input input;
    bool done = false;
  };

  void work() {
    Tensor pixels = Tensor::uninitialized(shape_);
    while (const std::optional<Index> slot = claim()) {
      if (job_.read(slots_[*slot].input, pixels.values())) {
        job_.program.run(shape_, pixels.values(), row_in(outputs_, *slot));
      }
      finish(*slot);
    }
  }

  /// Puts the next input in a slot. Finding it holds up other claims, but no delivery.
  std::optional<Index> claim() {
    const std::scoped_lock lock(input_mutex_);
    if (!wait_for_slot() || !has_whole_image()) return {};
    const Index slot = claimed_++ % std::ssize(slots_);
    slots_[slot].input = queue_.take();
    return slot;
  }

  bool wait_for_slot() {
    std::unique_lock lock(output_mutex_);
    freed_.wait(lock, [&] { return abandoned_ || claimed_ - delivered_ < std::ssize(slots_); });
    return !abandoned_;
  }

  bool has_whole_image() {
    const int cores = job_.pool.size();
    const bool starts_round = claimed_ % cores == 0;
    return starts_round ? !job_.pool.wants_teams(queue_.count(cores)) : queue_.count(1) == 1;
  }

  void finish(Index slot) {
    const std::scoped_lock lock(output_mutex_);
    slots_[slot].done = true;
    for (Index first = delivered_ % std::ssize(slots_); slots_[first].done && !abandoned_;
         first = ++delivered_ % std::ssize(slots_)) {
      // Emptied first: if the sink throws, no later result can pass this slot.
      Input input = std::exchange(slots_[first], {}).input;
      job_.deliver(input, row_in(outputs_, first));
    }
    freed_.notify_all();
  }

  void abandon() {
    const std::scoped_lock lock(output_mutex_);
    abandoned_ = true;
    freed_.notify_all();
  }

  const Job& job_;
  Queue& queue_;
  const Shape shape_;
  std::vector<Slot> slots_;
  Tensor outputs_;

  std::mutex input_mutex_;
  Index claimed_ = 0;

  std::mutex output_mutex_;
  std::condition_variable freed_;
  Index delivered_ = 0;
  bool abandoned_ = false;
};

/// For fewer images than there are cores.
void run_few(const Job& job, std::vector<Input> inputs) {
  const Shape shape = pixel_shape(job.preprocessing, 1);
  Tensor pixels = Tensor::uninitialized(pixel_shape(job.preprocessing, std::ssize(inputs)));
  // A lone file keeps only one core busy, so it is decoded while the first run's weights are packed.
  const bool lone_file = inputs.size() == 1 && !inputs[0].image && job.pool.size() > 1;
  std::future<void> reading = std::async(lone_file ? std::launch::async : std::launch::deferred,
                                         [&] { job.read_all(inputs, pixels); });
  Tensor outputs = Tensor::uninitialized({std::ssize(inputs), element_count(job.program.prepare(shape))});
  reading.get();
  job.pool.for_each_in_teams(std::ssize(inputs), [&](Index i, int) {
    if (inputs[i].error.empty()) job.program.run(shape, row_in(pixels, i), row_in(outputs, i));
  });
  for (Index i = 0; i < std::ssize(inputs); ++i) job.deliver(inputs[i], row_in(outputs, i));
}

void run_on_cpu(const Job& job, Queue& queue) {
  const int cores = job.pool.size();
  // Each image under way has an arena. If there is no room for them all, the cores share one image at a time.
  if (const auto images = static_cast<int>(queue.count(cores));
      images > 1 && !job.program.has_room_for(pixel_shape(job.preprocessing, 1), images)) {
    while (queue.count(1) == 1) run_few(job, queue.take_up_to(1));
    return;
  }
  if (!job.pool.wants_teams(queue.count(cores))) WholeImages(job, queue).run();
  run_few(job, queue.take_up_to(cores));
}

/// Each batch runs on a thread of its own, and so on a stream of its own. The cores decode one while the one
/// before is uploaded, and the one before that is computed. A short batch keeps its size, so one plan serves
/// them all.
class GpuBatches {
 public:
  GpuBatches(const Job& job, Queue& queue)
      : job_(job), queue_(queue), size_(queue.count(2) == 2 ? kGpuBatch : 1), at_once_(size_) {}

  void run() {
    while (queue_.count(1) == 1) {
      start_next();
      while (std::ssize(batches_) >= most_under_way_) finish_oldest();
    }
    while (!batches_.empty()) finish_oldest();
  }

 private:
  struct Batch {
    std::vector<Input> inputs;
    Tensor pixels, outputs;
    /// Last, so that its thread ends before the tensors.
    std::future<void> computed;
  };

  void compute(Batch& batch, Index at_once) const {
    const Shape shape = pixel_shape(job_.preprocessing, at_once);
    batch.outputs = Tensor::uninitialized({size_, element_count(job_.program.prepare(shape)) / at_once});
    for (Index first = 0; first < std::ssize(batch.inputs); first += at_once)
      job_.program.run(shape, rows_in(batch.pixels, first, at_once), rows_in(batch.outputs, first, at_once));
  }

  void start_next() {
    Batch& batch =
        batches_.emplace_back(queue_.take_up_to(size_),
                              spare_.size() > 0 ? std::exchange(spare_, {})
                                                : Tensor::filled(pixel_shape(job_.preprocessing, size_), 0));
    job_.read_all(batch.inputs, batch.pixels);
    batch.computed = std::async(std::launch::async, &GpuBatches::compute, this, std::ref(batch), at_once_);
  }

  /// Each batch under way has an arena, and the GPU may have room for only one, or for part of one.
  void compute_in_less_memory(Batch& batch) {
    most_under_way_ = 1;
    for (const Batch& later : batches_ | std::views::drop(1)) later.computed.wait();
    for (;; at_once_ /= 2) {
      try {
        return compute(batch, at_once_);
      } catch (const Error& error) {
        if (code_of(error) != std::errc::not_enough_memory || at_once_ == 1) throw;
      }
    }
  }

  void finish_oldest() {
    Batch& batch = batches_.front();
    try {
      batch.computed.get();
    } catch (const Error& error) {
      if (code_of(error) != std::errc::not_enough_memory) throw;
      compute_in_less_memory(batch);
    }
    for (Index i = 0; i < std::ssize(batch.inputs); ++i)
      job_.deliver(batch.inputs[i], row_in(batch.outputs, i));
    spare_ = std::move(batch.pixels);
    batches_.pop_front();
  }

  const Job& job_;
  Queue& queue_;
  const Index size_;
  /// How many of a batch's images the GPU takes at a time. It divides size_.
  Index at_once_;
  Index most_under_way_ = kGpuBatchesUnderWay;
  /// The pixels of the batch that ended last, for the next to use again.
  Tensor spare_;
  std::deque<Batch> batches_;
};

}  // namespace

Shape pixel_shape(const Preprocessing& preprocessing, Index batch) {
  return {batch, std::ssize(preprocessing.mean), preprocessing.size.height, preprocessing.size.width};
}

void run_stream(const Program& program, const Options& options, const Preprocessing& preprocessing,
                const InputStream& inputs, const OutputSink& sink) {
  const std::shared_ptr<ThreadPool> pool = ThreadPool::shared(options.threads);
  const Job job{program, preprocessing, sink, *pool};
  const bool on_cpu = options.device == Device::cpu;
  const auto run = [&](const InputStream& stream) {
    Queue queue(stream);
    on_cpu ? run_on_cpu(job, queue) : GpuBatches(job, queue).run();
  };
  if (!inputs.live || (on_cpu && pool->size() == 1)) return run(inputs);

  // Whatever has arrived runs as a stream of its own, so a lone image waits for no other and gets every core.
  ReadAhead reader(inputs, on_cpu ? kWindowPerCore * pool->size() : kGpuBatchesUnderWay * kGpuBatch);
  while (reader.wait()) run({[&] { return reader.take(); }});
}

Tensor run_batch(const Program& program, const Options& options, const Tensor& pixels) {
  if (options.device != Device::cpu) return program(pixels);
  const Index images = pixels.shape()[0];
  Shape shape = pixels.shape();
  shape[0] = 1;
  Shape output_shape = program.prepare(shape);
  output_shape[0] = images;
  Tensor outputs = Tensor::uninitialized(std::move(output_shape));
  const Index size = element_count(shape);
  const auto run = [&](Index i, int) {
    program.run(shape, pixels.values().subspan(i * size, size), row_in(outputs, i));
  };
  const std::shared_ptr<ThreadPool> pool = ThreadPool::shared(options.threads);
  if (images == 1 || program.has_room_for(shape, static_cast<int>(std::min<Index>(images, pool->size())))) {
    pool->for_each_in_teams(images, run);
  } else {
    for (Index i = 0; i < images; ++i) run(i, 0);
  }
  return outputs;
}

}  // namespace foveal
