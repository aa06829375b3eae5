// The functions of the CUDA runtime that the back end calls.

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "core/check.h"
#include "core/memory.h"
#include "simulator.h"

using Work = std::vector<std::function<void()>>;

struct CUstream_st {
  std::mutex mutex;
  Work waiting;
  std::optional<Work> captured;
};

struct CUgraph_st {
  Work work;
};

struct CUgraphExec_st {
  Work work;
};

namespace foveal::simulator {
namespace {

constexpr int kDevices = 2;
constexpr std::size_t kMemory = std::size_t{4} << 30;

thread_local bool device_is_chosen = false;

/// Does what a call asks for, if its thread may make it.
template <class Call>
cudaError_t on_device(const Call& call) {
  if (!device_is_chosen) return cudaErrorInvalidDevice;
  call();
  return cudaSuccess;
}

class Heap {
 public:
  explicit Heap(std::size_t capacity) : capacity_(capacity) {}

  cudaError_t allocate(void** address, std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    std::size_t used = 0;
    for (const auto& [start, block] : blocks_) used += block.second;
    if (bytes > capacity_ - used) return cudaErrorMemoryAllocation;
    return on_device([&] {
      const std::shared_ptr<std::byte> memory = allocate_host(bytes);
      *address = std::memset(memory.get(), 0xff, bytes);
      blocks_[memory.get()] = {memory, bytes};
    });
  }

  cudaError_t release(void* address) {
    const std::scoped_lock lock(mutex_);
    return on_device([&] { blocks_.erase(static_cast<std::byte*>(address)); });
  }

  bool holds(const void* address, std::size_t bytes) {
    const auto* first = static_cast<const std::byte*>(address);
    const std::scoped_lock lock(mutex_);
    const auto block = blocks_.lower_bound(first);
    return block != blocks_.end() && first + bytes <= block->first + block->second.second;
  }

 private:
  std::size_t capacity_;
  std::mutex mutex_;
  std::map<const std::byte*, std::pair<std::shared_ptr<std::byte>, std::size_t>, std::greater<>> blocks_;
};

std::size_t device_memory() {
  const char* bytes = std::getenv("FOVEAL_SIMULATED_BYTES");
  return bytes != nullptr ? std::stoull(bytes) : kMemory;
}

struct Heaps {
  Heap device{device_memory()};
  Heap pinned{kMemory};
};

/// Never destroyed, since static objects may still hold memory.
Heaps& heaps() {
  static Heaps& both = *new Heaps;
  return both;
}

}  // namespace

void enqueue(cudaStream_t stream, std::function<void()> work) {
  check(device_is_chosen, "a thread that has chosen no device started a kernel");
  const std::scoped_lock lock(stream->mutex);
  (stream->captured ? *stream->captured : stream->waiting).push_back(std::move(work));
}

bool is_on_device(const void* address, std::size_t bytes) { return heaps().device.holds(address, bytes); }

}  // namespace foveal::simulator

using namespace foveal::simulator;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
cudaError_t cudaGetLastError() { return cudaSuccess; }

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorInvalidDevice ? "the thread has chosen no device" : "the simulator refuses this";
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = kDevices;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  std::snprintf(properties->name, sizeof properties->name, "simulated GPU %d", device);
  properties->major = 9;
  properties->multiProcessorCount = 1;
  return device < kDevices ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaSetDevice(int device) {
  static const int first = device;  // A process keeps to one.
  device_is_chosen = device == first;
  return device_is_chosen ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaMalloc(void** address, std::size_t bytes) { return heaps().device.allocate(address, bytes); }
cudaError_t cudaFree(void* address) { return heaps().device.release(address); }
cudaError_t cudaMallocHost(void** address, std::size_t bytes) {
  return heaps().pinned.allocate(address, bytes);
}
cudaError_t cudaFreeHost(void* address) { return heaps().pinned.release(address); }

cudaError_t cudaMemGetInfo(std::size_t* available, std::size_t* total) {
  return on_device([&] { *available = *total = device_memory(); });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  const bool up = kind == cudaMemcpyHostToDevice;
  const void* host = up ? from : to;
  if (!is_on_device(up ? to : from, bytes) || is_on_device(host, 1)) return cudaErrorInvalidValue;
  if (heaps().pinned.holds(host, bytes))
    return on_device([&] { enqueue(stream, [=] { std::memcpy(to, from, bytes); }); });
  if (!up || stream->captured) return cudaErrorInvalidValue;
  const std::string staged(static_cast<const char*>(from), bytes);  // As the driver does for pageable memory.
  return on_device([&] { enqueue(stream, [=] { std::memcpy(to, staged.data(), bytes); }); });
}

cudaError_t cudaMemsetAsync(void* to, int value, std::size_t bytes, cudaStream_t stream) {
  return on_device([&] { enqueue(stream, [=] { std::memset(to, value, bytes); }); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  return on_device([&] { *stream = new CUstream_st; });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return on_device([&] { delete stream; });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  if (stream->captured) return cudaErrorStreamCaptureUnsupported;
  return on_device([&] {
    for (const auto& work : std::exchange(stream->waiting, {})) work();
  });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  return on_device([&] { stream->captured.emplace(); });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return on_device([&] { *graph = new CUgraph_st{std::exchange(stream->captured, {}).value()}; });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return on_device([&] { delete graph; });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  return on_device([&] { *executable = new CUgraphExec_st{graph->work}; });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return on_device([&] { delete executable; });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return on_device([&] {
    for (const auto& work : executable->work) enqueue(stream, work);
  });
}

// All kernels take no time, so the tuner keeps the first.
cudaError_t cudaEventCreate(cudaEvent_t* /*event*/) { return cudaSuccess; }
cudaError_t cudaEventRecord(cudaEvent_t /*event*/, cudaStream_t /*stream*/) { return cudaSuccess; }
cudaError_t cudaEventDestroy(cudaEvent_t /*event*/) { return cudaSuccess; }
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t /*start*/, cudaEvent_t /*end*/) {
  return on_device([&] { *milliseconds = 0; });
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
