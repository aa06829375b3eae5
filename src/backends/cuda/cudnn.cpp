// Convolutions and attention through cuDNN's graph API, in which everything is a descriptor with attributes.

#include "backends/cuda/cudnn.h"

#include <cudnn_graph.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <map>
#include <mutex>
#include <span>

#include "backends/cuda/library.h"
#include "backends/cuda/queue.h"
#include "core/check.h"
#include "core/coded_check.h"

static_assert(CUDNN_VERSION >= 91900, "Foveal needs the headers of cuDNN 9.19 or later");

#define FOVEAL_CUDNN(function, ...) \
  (use_gpu(), expect(FOVEAL_FUNCTION(library(), function)(__VA_ARGS__), #function))

namespace foveal::cuda {
namespace {

using op::Product;

constexpr Index kMostWorkspace = 256 << 20;
/// A tensor's identifier is its slot in the node, or one of these.
constexpr Index kResult = Product::slot_count;
constexpr Index kScale = kResult + 1;
constexpr Index kFirstVirtual = kScale + 1;

const Library& library() {
  static const Library opened("cuDNN", fmt::format("libcudnn.so.{}", CUDNN_MAJOR));
  return opened;
}

void expect(cudnnStatus_t status, const char* call) {
  if (status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED)
    fail_as(std::errc::not_enough_memory, "cuDNN: {} ran out of memory; see nvidia-smi", call);
  if (status != CUDNN_STATUS_SUCCESS)
    fail("cuDNN: {} failed: {}", call, FOVEAL_FUNCTION(library(), cudnnGetErrorString)(status));
}

/// For one thread at a time, which holds recording_mutex(). Like cuBLASLt's, it is never destroyed.
cudnnHandle_t handle() {
  static auto* const shared = [] {
    const std::size_t version = FOVEAL_FUNCTION(library(), cudnnGetVersion)();
    const std::size_t toolkit = FOVEAL_FUNCTION(library(), cudnnGetCudartVersion)();
    check(version / 10000 == CUDNN_MAJOR && toolkit / 1000 == CUDART_VERSION / 1000,
          "Foveal needs cuDNN {} for CUDA {}, but found cuDNN {} for CUDA {}", CUDNN_MAJOR,
          CUDART_VERSION / 1000, version / 10000, toolkit / 1000);
    cudnnHandle_t created = nullptr;
    FOVEAL_CUDNN(cudnnCreate, &created);
    return created;
  }();
  return shared;
}

/// Keeps alive the descriptors that it refers to.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t created = nullptr;
    FOVEAL_CUDNN(cudnnBackendCreateDescriptor, type, &created);
    handle_ = {created, FOVEAL_FUNCTION(library(), cudnnBackendDestroyDescriptor)};
  }

  cudnnBackendDescriptor_t get() const { return handle_.get(); }

  template <class T>
  Descriptor& set(Name name, cudnnBackendAttributeType_t type, const T* values, Index count) {
    FOVEAL_CUDNN(cudnnBackendSetAttribute, get(), name, type, count, static_cast<const void*>(values));
    return *this;
  }
  template <class T>
  Descriptor& set(Name name, cudnnBackendAttributeType_t type, T value) {
    return set(name, type, &value, 1);
  }
  Descriptor& set(Name name, const Shape& values) {
    return set(name, CUDNN_TYPE_INT64, values.data(), std::ssize(values));
  }
  Descriptor& link(Name name, const std::vector<Descriptor>& others) {
    parts_.insert(parts_.end(), others.begin(), others.end());
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles_of(others).data(), std::ssize(others));
  }

  /// Returns how many values there were.
  Index read(Name name, cudnnBackendAttributeType_t type, void* values, Index most) const {
    Index count = 0;
    FOVEAL_CUDNN(cudnnBackendGetAttribute, get(), name, type, most, &count, values);
    return std::min(count, most);
  }
  std::vector<Descriptor> read(Name name, cudnnBackendDescriptorType_t type, Index most) const {
    std::vector<Descriptor> found;
    for (Index i = 0; i < most; ++i) found.emplace_back(type).parts_.push_back(*this);
    found.erase(found.begin() + read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                                     static_cast<void*>(handles_of(found).data()), most),
                found.end());
    return found;
  }

  Descriptor& finalize() {
    FOVEAL_CUDNN(cudnnBackendFinalize, get());
    return *this;
  }
  /// Finalizing is also how cuDNN is asked whether it supports something.
  bool try_finalize() {
    constexpr std::array kFaults{CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH,
                                 CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED,
                                 CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED,
                                 CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED};
    const cudnnStatus_t status = FOVEAL_FUNCTION(library(), cudnnBackendFinalize)(get());
    if (std::ranges::contains(kFaults, status)) expect(status, "cudnnBackendFinalize");
    return status == CUDNN_STATUS_SUCCESS;
  }

 private:
  static std::vector<cudnnBackendDescriptor_t> handles_of(const std::vector<Descriptor>& descriptors) {
    std::vector<cudnnBackendDescriptor_t> handles(descriptors.size());
    std::ranges::transform(descriptors, handles.begin(), &Descriptor::get);
    return handles;
  }

  std::vector<Descriptor> parts_;
  Owned<cudnnBackendDescriptor_t> handle_;
};

/// What lies between two operations is virtual, and float.
Descriptor tensor(Index id, const Shape& sizes, const Shape& strides, Storage storage) {
  const bool is_virtual = id >= kFirstVirtual;
  const cudnnDataType_t type = is_virtual || storage == Storage::float32 ? CUDNN_DATA_FLOAT
                               : storage == Storage::float16             ? CUDNN_DATA_HALF
                                                                         : CUDNN_DATA_BFLOAT16;
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, sizes)
      .set(CUDNN_ATTR_TENSOR_STRIDES, strides)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {16})
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual)
      .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, id == kScale)
      .finalize();
}

/// `shape` is channels-last.
Descriptor tensor(Index id, const Shape& shape, Storage storage) {
  return tensor(id, {shape[0], shape[3], shape[1], shape[2]},
                {shape[1] * shape[2] * shape[3], 1, shape[2] * shape[3], shape[3]}, storage);
}

Shape input_shape(const Sliding& s) { return {s.batch, s.height, s.width, s.channels}; }
Shape output_shape(const Sliding& s) { return {s.batch, s.out_height, s.out_width, s.out_channels}; }
Shape weight_shape(const Sliding& s) {
  return {s.out_channels, s.window.kernel_height, s.window.kernel_width, s.channels / s.window.groups};
}

Descriptor window(const Product::Window& w) {
  return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2})
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, {1, 1})
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {w.stride, w.stride})
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {w.padding, w.padding})
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {w.padding, w.padding})
      .finalize();
}

Descriptor convolve(const Convolution& c, const Descriptor& result) {
  const Sliding& s = c.sizes;
  return Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
      .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, {window(s.window)})
      .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, {tensor(Product::x, input_shape(s), c.storage)})
      .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, {tensor(Product::weight, weight_shape(s), c.storage)})
      .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, {result})
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 0.0F)
      .finalize();
}

/// x + term, or relu(x) without a term.
Descriptor pointwise(const Descriptor& x, const std::optional<Descriptor>& term, const Descriptor& result) {
  const Descriptor function = Descriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
                                  .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE,
                                       term ? CUDNN_POINTWISE_ADD : CUDNN_POINTWISE_RELU_FWD)
                                  .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
                                  .finalize();
  Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  if (term) operation.link(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, {*term});
  return operation.link(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, {function})
      .link(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, {x})
      .link(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, {result})
      .finalize();
}

std::vector<Descriptor> operations_of(const Convolution& c) {
  const Shape shape = output_shape(c.sizes);
  std::vector<std::optional<Descriptor>> terms;
  if (c.residual) terms.emplace_back(tensor(Product::residual, shape, c.storage));
  if (c.bias) terms.emplace_back(tensor(Product::bias, {1, 1, 1, shape[3]}, c.storage));
  if (c.relu) terms.emplace_back();

  std::vector<Descriptor> results;
  results.reserve(terms.size() + 1);
  for (Index i = 0; i < std::ssize(terms); ++i)
    results.push_back(tensor(kFirstVirtual + i, shape, c.storage));
  results.push_back(tensor(kResult, shape, c.storage));
  std::vector<Descriptor> operations{convolve(c, results[0])};
  for (std::size_t i = 0; i < terms.size(); ++i)
    operations.push_back(pointwise(results[i], terms[i], results[i + 1]));
  return operations;
}

/// Leaves out engines that lose accuracy or vary from run to run, and those that call cuBLASLt, which could
/// pick an algorithm that cublaslt.cpp avoids. Compiling one takes about a second.
bool is_acceptable(const Descriptor& configuration, bool tensor_cores, bool may_compile) {
  const Descriptor engine =
      configuration.read(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
  std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> notes{};
  Index count =
      engine.read(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, notes.data(), notes.size());
  const bool exact = std::all_of(notes.begin(), notes.begin() + count, [&](cudnnBackendNumericalNote_t note) {
    return note == CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && tensor_cores);
  });
  std::array<cudnnBackendBehaviorNote_t, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT> habits{};
  count =
      engine.read(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, habits.data(), habits.size());
  const auto has = [&](cudnnBackendBehaviorNote_t habit) {
    return std::ranges::contains(std::span(habits).first(count), habit);
  };
  return exact && !has(CUDNN_BEHAVIOR_NOTE_CUBLASLT_DEPENDENCY) &&
         (may_compile || !has(CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION));
}

/// The addresses of a launch's tensors, by identifier, but for the result's.
using Binder = std::function<std::map<Index, const void*>(const Launch&)>;

void execute(const Descriptor& plan, const Binder& bind, const Launch& launch) {
  Shape ids{kResult};
  std::vector<const void*> addresses{launch.output};
  for (const auto& [id, address] : bind(launch)) {
    ids.push_back(id);
    addresses.push_back(address);
  }
  const Descriptor arguments =
      Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
          .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
          .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses.data(),
               std::ssize(addresses))
          .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, launch.scratch)
          .finalize();
  const std::scoped_lock lock(recording_mutex());
  FOVEAL_CUDNN(cudnnSetStream, handle(), stream_of(launch));
  FOVEAL_CUDNN(cudnnBackendExecute, handle(), plan.get(), arguments.get());
  FOVEAL_CUDNN(cudnnSetStream, handle(), cudaStreamPerThread);  // The queue's stream may not last.
}

/// The first engines of one of cuDNN's rankings that are acceptable.
std::vector<Kernel> advised_kernels(const Descriptor& graph, cudnnBackendHeurMode_t mode, const Binder& bind,
                                    bool tensor_cores, int most, bool may_compile) {
  Descriptor advice(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  advice.link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {graph})
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
  if (!advice.try_finalize()) return {};

  std::vector<Kernel> kernels;
  for (const Descriptor& configuration :
       advice.read(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, 64)) {
    if (std::ssize(kernels) == most) break;
    if (!is_acceptable(configuration, tensor_cores, may_compile)) continue;
    Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle())
        .link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {configuration});
    if (!plan.try_finalize()) continue;
    Index workspace = 0;
    plan.read(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, &workspace, 1);
    if (workspace > kMostWorkspace) continue;
    kernels.push_back(
        {[=](const Launch& launch) { execute(plan, bind, launch); }, static_cast<std::size_t>(workspace)});
  }
  return kernels;
}

std::vector<Kernel> kernels_for(const std::vector<Descriptor>& operations, const Binder& bind,
                                bool tensor_cores, int most, bool may_compile) {
  const std::scoped_lock lock(recording_mutex());
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle())
      .link(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations);
  if (!graph.try_finalize()) return {};
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    std::vector<Kernel> kernels = advised_kernels(graph, mode, bind, tensor_cores, most, may_compile);
    if (!kernels.empty()) return kernels;
  }
  return {};
}

}  // namespace

std::vector<Kernel> cudnn_kernels(const Convolution& convolution, int most) {
  const auto bind = [convolution](const Launch& launch) {
    std::map<Index, const void*> addresses;
    for (const int slot : {Product::x, Product::weight}) addresses[slot] = launch.inputs[slot];
    if (convolution.bias) addresses[Product::bias] = launch.inputs[Product::bias];
    if (convolution.residual) addresses[Product::residual] = launch.inputs[Product::residual];
    return addresses;
  };
  return kernels_for(operations_of(convolution), bind,
                     convolution.storage != Storage::float32 || convolution.tf32, most, false);
}

std::vector<Kernel> cudnn_weight_gradients(const Sliding& s, Storage storage, bool tf32, int most) {
  const Descriptor operation =
      Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR)
          .link(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, {window(s.window)})
          .link(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, {tensor(0, input_shape(s), storage)})
          .link(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY, {tensor(1, output_shape(s), storage)})
          .link(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, {tensor(kResult, weight_shape(s), storage)})
          .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
          .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA, CUDNN_TYPE_FLOAT, 0.0F)
          .finalize();
  const auto bind = [](const Launch& launch) {
    return std::map<Index, const void*>{{0, launch.inputs[0]}, {1, launch.inputs[1]}};
  };
  return kernels_for({operation}, bind, storage != Storage::float32 || tf32, most, false);
}

std::vector<Kernel> cudnn_attention(const AttentionSizes& s, Storage storage) {
  if (FOVEAL_FUNCTION(library(), cudnnGetVersion)() < 91301) return {};
  const auto heads = [&](Index id, Index tokens, Index width, Index stride) {
    return tensor(id, {s.batch, s.heads, tokens, width}, {tokens * stride, width, stride, 1}, storage);
  };
  Descriptor operation(CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR);
  operation.link(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, {heads(0, s.queries, s.key_width, s.stride[0])})
      .link(CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC, {heads(1, s.keys, s.key_width, s.stride[1])})
      .link(CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, {heads(2, s.keys, s.value_width, s.stride[2])})
      .link(CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC,
            {heads(kResult, s.queries, s.value_width, s.heads * s.value_width)})
      .link(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC, {tensor(kScale, {1, 1, 1, 1}, Storage::float32)});
  if (!operation.try_finalize()) return {};

  struct alignas(16) Scale {
    float value;
  };
  const auto bind = [s, scale = Scale{1 / std::sqrt(static_cast<float>(s.key_width))}](const Launch& launch) {
    std::map<Index, const void*> addresses{{kScale, &scale}};
    for (const int slot : {0, 1, 2}) addresses[slot] = launch.in<std::uint16_t>(slot) + s.first_column[slot];
    return addresses;
  };
  return kernels_for({operation}, bind, true, 1, true);
}

}  // namespace foveal::cuda
