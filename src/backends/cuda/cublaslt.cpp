// cuBLASLt is column-major, so it is asked for the transposed product: outᵀ = bᵀ · aᵀ.

#include "backends/cuda/cublaslt.h"

#include <cublasLt.h>

#include <cstdint>
#include <numeric>

#include "backends/cuda/kernels/elements.h"
#include "backends/cuda/library.h"
#include "core/check.h"
#include "core/coded_check.h"
#include "core/memory.h"

#define FOVEAL_CUBLASLT(function, ...) \
  (use_gpu(), expect(FOVEAL_FUNCTION(library(), function)(__VA_ARGS__), #function))
#define FOVEAL_SET(function, object, attribute, value) \
  FOVEAL_CUBLASLT(function, (object).get(), attribute, static_cast<const void*>(&(value)), sizeof(value))

namespace foveal::cuda {
namespace {

constexpr std::uint64_t kMostWorkspace = 32 << 20;

const Library& library() {
  static const Library opened("cuBLASLt", fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR));
  return opened;
}

void expect(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_ALLOC_FAILED)
    fail_as(std::errc::not_enough_memory, "cuBLASLt: {} ran out of memory; see nvidia-smi", call);
  if (status != CUBLAS_STATUS_SUCCESS)
    fail("cuBLASLt: {} failed: {}", call, FOVEAL_FUNCTION(library(), cublasLtGetStatusString)(status));
}

/// Threads may share it. It is never destroyed, since the driver may be gone by the time that the program
/// ends.
cublasLtHandle_t handle() {
  static auto* const shared = [] {
    const std::size_t version = FOVEAL_FUNCTION(library(), cublasLtGetVersion)();
    check(version / 10000 == CUBLAS_VER_MAJOR, "Foveal needs cuBLASLt {}, but found version {}",
          CUBLAS_VER_MAJOR, version);
    cublasLtHandle_t created = nullptr;
    FOVEAL_CUBLASLT(cublasLtCreate, &created);
    return created;
  }();
  return shared;
}

Owned<cublasLtMatrixLayout_t> layout(Storage storage, Index rows, Index columns, Matmul::Strides strides,
                                     Index batch) {
  cublasLtMatrixLayout_t created = nullptr;
  const cudaDataType type = storage == Storage::float16    ? CUDA_R_16F
                            : storage == Storage::bfloat16 ? CUDA_R_16BF
                                                           : CUDA_R_32F;
  FOVEAL_CUBLASLT(cublasLtMatrixLayoutCreate, &created, type, columns, rows, strides.row);
  Owned<cublasLtMatrixLayout_t> result(created, FOVEAL_FUNCTION(library(), cublasLtMatrixLayoutDestroy));
  const auto count = static_cast<std::int32_t>(batch);
  FOVEAL_SET(cublasLtMatrixLayoutSetAttribute, result, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, count);
  FOVEAL_SET(cublasLtMatrixLayoutSetAttribute, result, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
             strides.batch);
  return result;
}

std::uint32_t epilogue_of(const Matmul& matmul) {
  if (matmul.extra == Matmul::slope) return CUBLASLT_EPILOGUE_DGELU;
  if (matmul.extra == Matmul::row_sums) return CUBLASLT_EPILOGUE_BGRADB;
  std::uint32_t epilogue = matmul.bias ? CUBLASLT_EPILOGUE_BIAS : 0;
  if (matmul.activation == Function::relu) epilogue |= CUBLASLT_EPILOGUE_RELU;
  if (matmul.activation == Function::gelu_tanh)
    epilogue |= matmul.extra == Matmul::kept_sums ? CUBLASLT_EPILOGUE_GELU_AUX : CUBLASLT_EPILOGUE_GELU;
  return epilogue != 0 ? epilogue : std::uint32_t{CUBLASLT_EPILOGUE_DEFAULT};
}

/// It holds addresses, so each launch makes its own.
Owned<cublasLtMatmulDesc_t> describe(const Matmul& matmul, const Matmul::Addresses& at) {
  cublasLtMatmulDesc_t created = nullptr;
  FOVEAL_CUBLASLT(cublasLtMatmulDescCreate, &created,
                  matmul.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F);
  Owned<cublasLtMatmulDesc_t> result(created, FOVEAL_FUNCTION(library(), cublasLtMatmulDescDestroy));
  const auto transpose = [&](cublasLtMatmulDescAttributes_t operand, bool transposed) {
    const std::int32_t operation = transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    FOVEAL_SET(cublasLtMatmulDescSetAttribute, result, operand, operation);
  };
  transpose(CUBLASLT_MATMUL_DESC_TRANSA, matmul.b_transposed);
  transpose(CUBLASLT_MATMUL_DESC_TRANSB, matmul.a_transposed);

  const auto set = [&](cublasLtMatmulDescAttributes_t attribute, const auto& value) {
    FOVEAL_SET(cublasLtMatmulDescSetAttribute, result, attribute, value);
  };
  set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_of(matmul));
  set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, matmul.extra == Matmul::row_sums ? at.extra : at.bias);
  if (matmul.extra == Matmul::kept_sums || matmul.extra == Matmul::slope) {
    set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, at.extra);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, matmul.out.row);
  }
  return result;
}

Owned<cublasLtMatmulPreference_t> preferences(const Matmul& matmul) {
  cublasLtMatmulPreference_t created = nullptr;
  FOVEAL_CUBLASLT(cublasLtMatmulPreferenceCreate, &created);
  Owned<cublasLtMatmulPreference_t> result(created,
                                           FOVEAL_FUNCTION(library(), cublasLtMatmulPreferenceDestroy));
  const std::uint32_t in_float = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
  FOVEAL_SET(cublasLtMatmulPreferenceSetAttribute, result, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
             in_float);
  FOVEAL_SET(cublasLtMatmulPreferenceSetAttribute, result, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
             kMostWorkspace);
  const auto align = [&](cublasLtMatmulPreferenceAttributes_t matrix, Storage storage) {
    const std::uint32_t bytes =
        std::gcd<Index>(matmul.alignment, kAlignment / sizeof(float)) * bytes_of(storage);
    FOVEAL_SET(cublasLtMatmulPreferenceSetAttribute, result, matrix, bytes);
  };
  align(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, matmul.operands);
  align(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, matmul.operands);
  align(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, matmul.result);
  align(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, matmul.result);
  return result;
}

/// By the release notes of CUDA 13.4 Update 1, algorithm 66 was wrong until then if it split the depth into
/// whole stages and a rest. Every stage is a multiple of 8 deep.
bool splits_wrongly(const cublasLtMatmulAlgo_t& algorithm, Index depth) {
  const auto read = [&](cublasLtMatmulAlgoConfigAttributes_t name) {
    std::int32_t value = 0;
    std::size_t written = 0;
    FOVEAL_CUBLASLT(cublasLtMatmulAlgoConfigGetAttribute, &algorithm, name, &value, sizeof value, &written);
    return value;
  };
  if (read(CUBLASLT_ALGO_CONFIG_ID) != 66) return false;
  const Index splits = read(CUBLASLT_ALGO_CONFIG_SPLITK_NUM);
  return splits > 1 && depth % splits != 0 && depth / splits % 8 == 0;
}

}  // namespace

std::vector<Matmul::Algorithm> cublaslt_algorithms(const Matmul& matmul, int most) {
  const Matmul& m = matmul;
  const auto a = m.a_transposed ? layout(m.operands, m.depth, m.rows, m.a, m.batch)
                                : layout(m.operands, m.rows, m.depth, m.a, m.batch);
  const auto b = m.b_transposed ? layout(m.operands, m.columns, m.depth, m.b, m.batch)
                                : layout(m.operands, m.depth, m.columns, m.b, m.batch);
  const auto out = layout(m.result, m.rows, m.columns, m.out, m.batch);

  std::vector<cublasLtMatmulHeuristicResult_t> found(most + 8);  // Some may be left out.
  int count = 0;
  alignas(kAlignment) std::byte unread{};  // cuBLASLt refuses to consider an epilogue that has no address.
  const cublasStatus_t status = FOVEAL_FUNCTION(library(), cublasLtMatmulAlgoGetHeuristic)(
      handle(), describe(m, {.extra = &unread}).get(), b.get(), a.get(), out.get(), out.get(),
      preferences(m).get(), static_cast<int>(found.size()), found.data(), &count);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return {};
  // Training's epilogues have limits of their own, and a second pass can always stand in for one.
  if (status == CUBLAS_STATUS_INVALID_VALUE && m.extra != Matmul::none) return {};
  expect(status, "cublasLtMatmulAlgoGetHeuristic");

  std::vector<Matmul::Algorithm> algorithms;
  for (const cublasLtMatmulHeuristicResult_t& choice : std::span(found).first(count)) {
    if (std::ssize(algorithms) == most) break;
    if (choice.state != CUBLAS_STATUS_SUCCESS || splits_wrongly(choice.algo, m.depth)) continue;
    const auto run = [=](const Matmul::Addresses& at, cudaStream_t stream) {
      const float residual_scale = at.residual != nullptr ? 1 : 0;
      FOVEAL_CUBLASLT(cublasLtMatmul, handle(), describe(m, at).get(), &m.scale, at.b, b.get(), at.a, a.get(),
                      &residual_scale, at.residual != nullptr ? at.residual : at.out, out.get(), at.out,
                      out.get(), &choice.algo, at.workspace, choice.workspaceSize, stream);
    };
    algorithms.push_back({run, choice.workspaceSize});
  }
  return algorithms;
}

}  // namespace foveal::cuda
