// D = alpha A B + beta C + bias, all row-major, by cuBLASLt. The library is column-major, so it is asked for
// the transpose, with our B as its first operand. A B that is given as [N,K] makes the "TN" form that fp8
// needs.
#include <cublasLt.h>

#include <array>
#include <span>

#include "vendor.hpp"

namespace lastbit::capture {
namespace {

void check(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  const std::string message = std::string(call) + " gave " + cublasLtGetStatusName(status);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_ARCH_MISMATCH)
    throw Unsupported(message);
  throw std::runtime_error(message);
}

#define CALL(function, ...) check(function(__VA_ARGS__), #function)

cudaDataType_t type_of(const Request& request, const std::string& operand) {
  return request.choice<cudaDataType_t>(operand + "_format", {{"f32", CUDA_R_32F},
                                                              {"tf32", CUDA_R_32F},
                                                              {"f16", CUDA_R_16F},
                                                              {"bf16", CUDA_R_16BF},
                                                              {"e4m3", CUDA_R_8F_E4M3},
                                                              {"e5m2", CUDA_R_8F_E5M2}});
}

// Beside an fp8 D, C must be described in 16 bits, as the bias is, even though it is not read.
cudaDataType_t type_of_c(const Request& request) {
  const cudaDataType_t d = type_of(request, "d");
  if (d != CUDA_R_8F_E4M3 && d != CUDA_R_8F_E5M2) return d;
  if (request.has("c_address")) throw std::runtime_error("an fp8 output cannot have the input c");
  return request.has("bias_format") ? type_of(request, "bias") : CUDA_R_16BF;
}

auto make_layout(cudaDataType_t type, int rows, int columns) {
  cublasLtMatrixLayout_t layout = nullptr;
  CALL(cublasLtMatrixLayoutCreate, &layout, type, rows, columns, rows);
  return owned(layout, cublasLtMatrixLayoutDestroy);
}

// `Value` must have the very size that the header gives for the attribute.
template <typename Value>
void set(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t attribute, Value value) {
  CALL(cublasLtMatmulDescSetAttribute, operation, attribute, static_cast<const void*>(&value), sizeof(Value));
}

void set_scales(cublasLtMatmulDesc_t operation, const Request& request, const std::string& name) {
  if (!request.has(name + "_address")) return;
  const bool first = name == "scale_b";
  set(operation, first ? CUBLASLT_MATMUL_DESC_A_SCALE_POINTER : CUBLASLT_MATMUL_DESC_B_SCALE_POINTER,
      request.address(name + "_address"));
  if (request.text(name + "_mode") == "tensor") return;
#if CUBLAS_VERSION >= 120900
  set(operation, first ? CUBLASLT_MATMUL_DESC_A_SCALE_MODE : CUBLASLT_MATMUL_DESC_B_SCALE_MODE,
      request.choice<std::int32_t>(name + "_mode",
                                   {{"row", CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F},
                                    {"1x128", CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F},
                                    {"128x128", CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F}}));
#else
  throw Unsupported("scales for rows or blocks need cuBLASLt 12.9");
#endif
}

auto make_operation(const Request& request) {
  const bool tf32 = request.text("a_format") == "tf32";
  cublasLtMatmulDesc_t operation = nullptr;
  CALL(cublasLtMatmulDescCreate, &operation, tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
       CUDA_R_32F);
  auto owner = owned(operation, cublasLtMatmulDescDestroy);
  set<std::int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSA,
                    request.integer("transpose_b") != 0 ? CUBLAS_OP_T : CUBLAS_OP_N);
  if (request.integer("fast_accumulation") != 0)
    set<std::int8_t>(operation, CUBLASLT_MATMUL_DESC_FAST_ACCUM, 1);
  set_scales(operation, request, "scale_a");
  set_scales(operation, request, "scale_b");
  if (request.has("out_scale_address"))
    set(operation, CUBLASLT_MATMUL_DESC_D_SCALE_POINTER, request.address("out_scale_address"));
  if (request.has("bias_address")) {
    set<std::uint32_t>(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    set<std::int32_t>(operation, CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, type_of(request, "bias"));
    set(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, request.address("bias_address"));
  }
  return owner;
}

struct Matmul {
  cublasLtHandle_t library;
  cublasLtMatmulDesc_t operation;
  cublasLtMatrixLayout_t first;
  cublasLtMatrixLayout_t second;
  cublasLtMatrixLayout_t addend;
  cublasLtMatrixLayout_t result;
  std::uint64_t workspace_bytes;
};

template <typename Value>
bool configure(cublasLtMatmulAlgo_t& algorithm, cublasLtMatmulAlgoConfigAttributes_t attribute, Value value) {
  return cublasLtMatmulAlgoConfigSetAttribute(&algorithm, attribute, &value, sizeof value) ==
         CUBLAS_STATUS_SUCCESS;
}

bool takes_split(const Matmul& matmul, cublasLtMatmulAlgo_t& algorithm, std::int32_t split,
                 std::uint32_t scheme) {
  cublasLtMatmulHeuristicResult_t needs{};
  return configure(algorithm, CUBLASLT_ALGO_CONFIG_SPLITK_NUM, split) &&
         configure(algorithm, CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME, scheme) &&
         cublasLtMatmulAlgoCheck(matmul.library, matmul.operation, matmul.first, matmul.second, matmul.addend,
                                 matmul.result, &algorithm, &needs) == CUBLAS_STATUS_SUCCESS &&
         needs.workspaceSize <= matmul.workspace_bytes;
}

// The heuristic's first choice; with a stated split, the first of its choices that takes that split.
cublasLtMatmulAlgo_t choose_algorithm(const Matmul& matmul, const Request& request) {
  cublasLtMatmulPreference_t preference = nullptr;
  CALL(cublasLtMatmulPreferenceCreate, &preference);
  const auto owner = owned(preference, cublasLtMatmulPreferenceDestroy);
  CALL(cublasLtMatmulPreferenceSetAttribute, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
       &matmul.workspace_bytes, sizeof matmul.workspace_bytes);

  const int split = request.integer("split_k");
  const std::string& partials = request.text("split_k_format");
  if (partials != "f32" && partials != request.text("d_format")) {
    throw std::runtime_error("split_k_format must be f32 or the output's format");
  }
  const std::uint32_t scheme = split == 1          ? CUBLASLT_REDUCTION_SCHEME_NONE
                               : partials == "f32" ? CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE
                                                   : CUBLASLT_REDUCTION_SCHEME_OUTPUT_TYPE;
  std::array<cublasLtMatmulHeuristicResult_t, 16> choices{};
  int count = 0;
  CALL(cublasLtMatmulAlgoGetHeuristic, matmul.library, matmul.operation, matmul.first, matmul.second,
       matmul.addend, matmul.result, preference, split == 0 ? 1 : choices.size(), choices.data(), &count);
  for (cublasLtMatmulHeuristicResult_t& choice : std::span(choices).first(count)) {
    if (choice.state != CUBLAS_STATUS_SUCCESS) continue;
    if (split == 0 || takes_split(matmul, choice.algo, split, scheme)) return choice.algo;
  }
  throw Unsupported("cuBLASLt offers no algorithm for it");
}

// `Value` must have the very size that the header gives for the attribute.
template <typename Value>
std::string setting(const cublasLtMatmulAlgo_t& algorithm, const std::string& name,
                    cublasLtMatmulAlgoConfigAttributes_t attribute) {
  Value value{};
  std::size_t written = 0;
  CALL(cublasLtMatmulAlgoConfigGetAttribute, &algorithm, attribute, &value, sizeof value, &written);
  return name + ' ' + std::to_string(value) + ' ';
}

std::string describe(const cublasLtMatmulAlgo_t& algorithm) {
  return setting<std::int32_t>(algorithm, "id", CUBLASLT_ALGO_CONFIG_ID) +
         setting<std::uint32_t>(algorithm, "tile", CUBLASLT_ALGO_CONFIG_TILE_ID) +
         setting<std::uint32_t>(algorithm, "stages", CUBLASLT_ALGO_CONFIG_STAGES_ID) +
         setting<std::int32_t>(algorithm, "split_k", CUBLASLT_ALGO_CONFIG_SPLITK_NUM) +
         setting<std::uint32_t>(algorithm, "reduction_scheme", CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME) +
         setting<std::uint32_t>(algorithm, "swizzling", CUBLASLT_ALGO_CONFIG_CTA_SWIZZLING) +
         setting<std::uint32_t>(algorithm, "custom_option", CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION) +
         setting<std::uint16_t>(algorithm, "inner_shape", CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID) +
         setting<std::uint16_t>(algorithm, "cluster_shape", CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID);
}

std::string run_matmul(const Request& request) {
  const int m = request.integer("m");
  const int n = request.integer("n");
  const int k = request.integer("k");
  const auto operation = make_operation(request);
  const bool transposed = request.integer("transpose_b") != 0;
  const auto b = make_layout(type_of(request, "b"), transposed ? k : n, transposed ? n : k);
  const auto a = make_layout(type_of(request, "a"), k, m);
  const auto c = make_layout(type_of_c(request), n, m);
  const auto d = make_layout(type_of(request, "d"), n, m);
  cublasLtHandle_t library = nullptr;
  CALL(cublasLtCreate, &library);
  const auto owner = owned(library, cublasLtDestroy);  // Destroying it waits for the GPU.

  const Matmul matmul{.library = library,
                      .operation = operation.get(),
                      .first = b.get(),
                      .second = a.get(),
                      .addend = c.get(),
                      .result = d.get(),
                      .workspace_bytes = static_cast<std::uint64_t>(request.integer("workspace_bytes"))};
  const cublasLtMatmulAlgo_t algorithm = choose_algorithm(matmul, request);
  const float alpha = request.real("alpha");
  const float beta = request.real("beta");
  // C is not read if beta is 0, and D may stand for it only if their types agree.
  const void* addend = request.has("c_address")                      ? request.address("c_address")
                       : type_of_c(request) == type_of(request, "d") ? request.address("d_address")
                                                                     : nullptr;
  CALL(cublasLtMatmul, library, operation.get(), &alpha, request.address("b_address"), b.get(),
       request.address("a_address"), a.get(), &beta, addend, c.get(), request.address("d_address"), d.get(),
       &algorithm, request.address("workspace"), matmul.workspace_bytes, nullptr);
  return "cuBLASLt " + std::to_string(cublasLtGetVersion()) + '\n' + describe(algorithm) +
         "workspace_bytes " + request.text("workspace_bytes");
}

}  // namespace
}  // namespace lastbit::capture

extern "C" const char* lastbit_run(const char* request) {
  return lastbit::capture::reply_to(request, lastbit::capture::run_matmul);
}
