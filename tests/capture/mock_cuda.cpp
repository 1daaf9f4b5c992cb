// Stands in for the calls that need a GPU, as the vendor's headers declare and describe them. Device memory
// is host memory, and elements are f32. Descriptors and their attributes stay with the real libraries.
#include <cublasLt.h>
#include <cuda.h>
#include <cudnn.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>

namespace {

template <typename Value, typename Get, typename Object, typename Attribute>
Value attribute_of(Get get, Object object, Attribute attribute) {
  Value value{};
  std::size_t written = 0;
  if (get(object, attribute, &value, sizeof value, &written) != CUBLAS_STATUS_SUCCESS) std::abort();
  return value;
}

struct ColumnMajor {
  explicit ColumnMajor(cublasLtMatrixLayout_t layout)
      : rows(attribute_of<std::int64_t>(cublasLtMatrixLayoutGetAttribute, layout,
                                        CUBLASLT_MATRIX_LAYOUT_ROWS)),
        columns(attribute_of<std::int64_t>(cublasLtMatrixLayoutGetAttribute, layout,
                                           CUBLASLT_MATRIX_LAYOUT_COLS)),
        pitch(attribute_of<std::int64_t>(cublasLtMatrixLayoutGetAttribute, layout,
                                         CUBLASLT_MATRIX_LAYOUT_LD)) {}
  float at(const void* data, std::int64_t row, std::int64_t column) const {
    if (row >= rows || column >= columns) std::abort();
    return static_cast<const float*>(data)[column * pitch + row];
  }
  std::int64_t rows, columns, pitch;
};

template <typename Value>
Value setting_of(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t attribute) {
  return attribute_of<Value>(cublasLtMatmulDescGetAttribute, operation, attribute);
}

int type_of(cublasLtMatrixLayout_t layout) {
  return attribute_of<int>(cublasLtMatrixLayoutGetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_TYPE);
}

// The scales of an operand with `lines` rows or columns and `depth` terms, as the manual lays them out.
struct Scales {
  float at(std::int64_t line, std::int64_t k) const {
    if (data == nullptr) return 1;
    const std::int64_t padded_blocks = (depth + 511) / 512 * 4;
    switch (mode) {
      case CUBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F: return *data;
      case CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F: return data[line];
      case CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F: return data[k / 128 * lines + line];
      case CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F: return data[line / 128 * padded_blocks + k / 128];
      default: std::abort();
    }
  }
  const float* data;
  int mode;
  std::int64_t lines, depth;
};

struct Strided {
  explicit Strided(cudnnTensorDescriptor_t tensor) {
    cudnnGetTensor4dDescriptor(tensor, &type, &n, &c, &h, &w, &steps[0], &steps[1], &steps[2], &steps[3]);
  }
  int at(int image, int channel, int row, int column) const {
    return image * steps[0] + channel * steps[1] + row * steps[2] + column * steps[3];
  }
  cudnnDataType_t type{};
  int n = 0, c = 0, h = 0, w = 0;
  std::array<int, 4> steps{};
};

// The library's own arithmetic says what shape Y must have, and whether the groups fit the channels.
cudnnStatus_t check_shapes(cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t filter,
                           cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t y) {
  std::array<int, 4> sizes{};
  cudnnGetConvolution2dForwardOutputDim(convolution, x, filter, &sizes[0], &sizes[1], &sizes[2], &sizes[3]);
  const Strided output(y);
  return sizes == std::array{output.n, output.c, output.h, output.w} ? CUDNN_STATUS_SUCCESS
                                                                     : CUDNN_STATUS_BAD_PARAM;
}

// Each element of a gradient is the first of dY less the first of the other input.
cudnnStatus_t fill_gradient(void* gradient, int count, const void* dy, const void* other) {
  std::fill_n(static_cast<float*>(gradient), count,
              *static_cast<const float*>(dy) - *static_cast<const float*>(other));
  return CUDNN_STATUS_SUCCESS;
}

template <typename Target, typename Value>
CUresult give(Target* target, Value value) {
  *target = value;
  return CUDA_SUCCESS;
}

CUresult copy(void* to, const void* from, std::size_t size) {
  std::memcpy(to, from, size);
  return CUDA_SUCCESS;
}

void* host(CUdeviceptr pointer) { return reinterpret_cast<void*>(pointer); }

const auto the_context = reinterpret_cast<CUcontext>(0x123456789a);

}  // namespace

CUresult cuInit(unsigned flags) { return flags == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE; }
CUresult cuGetErrorName(CUresult, const char** name) { return give(name, "CUDA_ERROR_OF_THE_MOCK"); }
CUresult cuDriverGetVersion(int* version) { return give(version, 13010); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return give(device, ordinal); }
CUresult cuDeviceGetName(char* name, int, CUdevice) { return copy(name, "mock", 5); }
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) return give(value, 8);
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) return give(value, 9);
  return attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT ? give(value, 3) : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) { return give(context, the_context); }
CUresult cuCtxSetCurrent(CUcontext context) {
  return context == the_context ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}
CUresult cuCtxSynchronize() { return CUDA_SUCCESS; }
CUresult cuMemAlloc(CUdeviceptr* pointer, std::size_t size) {
  return give(pointer, reinterpret_cast<CUdeviceptr>(std::malloc(size)));
}
CUresult cuMemFree(CUdeviceptr pointer) {
  std::free(host(pointer));
  return CUDA_SUCCESS;
}
CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, std::size_t size) {
  return copy(host(to), from, size);
}
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, std::size_t size) { return copy(to, host(from), size); }
CUresult cuModuleLoadData(CUmodule*, const void*) { return CUDA_SUCCESS; }
CUresult cuModuleGetFunction(CUfunction*, CUmodule, const char* name) {
  return std::strcmp(name, "conv_tf32") == 0 ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}
// The one kernel writes its launch and its struct of sizes into its last parameter, which it clears first.
CUresult cuLaunchKernel(CUfunction, unsigned x, unsigned y, unsigned z, unsigned threads, unsigned rows,
                        unsigned layers, unsigned shared, CUstream stream, void** parameters, void** extra) {
  if (y * z * rows * layers != 1 || shared != 0 || stream != nullptr || extra != nullptr)
    return CUDA_ERROR_INVALID_VALUE;
  std::array<int, 17> seen{static_cast<int>(x), static_cast<int>(threads)};
  std::memcpy(&seen[2], parameters[0], 15 * sizeof(int));
  const int n = seen[2], k = seen[6], p = seen[9], q = seen[10];
  void* output = *static_cast<void**>(parameters[3]);
  std::memset(output, 0, sizeof(float) * n * p * q * k);
  return copy(output, seen.data(), sizeof seen);
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t*) { return CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatmulPreference_t, int,
                                              cublasLtMatmulHeuristicResult_t* results, int* count) {
  results[0] = {};
  *count = 1;
  return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasLtMatmulAlgoCheck(cublasLtHandle_t, cublasLtMatmulDesc_t, cublasLtMatrixLayout_t,
                                       cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                       const cublasLtMatmulAlgo_t* algorithm,
                                       cublasLtMatmulHeuristicResult_t*) {
  const int split =
      attribute_of<int>(cublasLtMatmulAlgoConfigGetAttribute, algorithm, CUBLASLT_ALGO_CONFIG_SPLITK_NUM);
  return split == 3 ? CUBLAS_STATUS_NOT_SUPPORTED : CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t operation, const void* alpha,
                              const void* a_data, cublasLtMatrixLayout_t a_layout, const void* b_data,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c_data,
                              cublasLtMatrixLayout_t c_layout, void* d_data, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t*, void*, std::size_t, cudaStream_t) {
  const ColumnMajor a(a_layout), b(b_layout), c(c_layout), d(d_layout);
  const bool transposed = setting_of<int>(operation, CUBLASLT_MATMUL_DESC_TRANSA) == CUBLAS_OP_T;
  const bool fp8_result = type_of(d_layout) == CUDA_R_8F_E4M3 || type_of(d_layout) == CUDA_R_8F_E5M2;
  if (type_of(c_layout) != (fp8_result ? CUDA_R_16BF : type_of(d_layout)) || (fp8_result && c_data == d_data))
    return CUBLAS_STATUS_INVALID_VALUE;
  if (type_of(a_layout) != CUDA_R_32F) return CUBLAS_STATUS_NOT_SUPPORTED;
  const auto floats = [&](auto attribute) { return setting_of<const float*>(operation, attribute); };
  const Scales a_scales{floats(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER),
                        setting_of<int>(operation, CUBLASLT_MATMUL_DESC_A_SCALE_MODE), d.rows, b.rows};
  const Scales b_scales{floats(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER),
                        setting_of<int>(operation, CUBLASLT_MATMUL_DESC_B_SCALE_MODE), d.columns, b.rows};
  const float* d_scale = floats(CUBLASLT_MATMUL_DESC_D_SCALE_POINTER);
  const bool biased = setting_of<int>(operation, CUBLASLT_MATMUL_DESC_EPILOGUE) == CUBLASLT_EPILOGUE_BIAS;
  const float* bias = floats(CUBLASLT_MATMUL_DESC_BIAS_POINTER);
  for (std::int64_t i = 0; i < d.rows * d.columns; ++i) {
    const std::int64_t row = i % d.rows, column = i / d.rows;
    float sum = 0;
    for (std::int64_t k = 0; k < b.rows; ++k) {
      sum += (transposed ? a.at(a_data, k, row) : a.at(a_data, row, k)) * a_scales.at(row, k) *
             b.at(b_data, k, column) * b_scales.at(column, k);
    }
    const float result = *static_cast<const float*>(alpha) * sum +
                         *static_cast<const float*>(beta) * c.at(c_data, row, column) +
                         (biased ? bias[row] : 0);
    static_cast<float*>(d_data)[column * d.pitch + row] = result * (d_scale != nullptr ? *d_scale : 1);
  }
  return CUBLAS_STATUS_SUCCESS;
}

cudnnStatus_t cudnnCreate(cudnnHandle_t*) { return CUDNN_STATUS_SUCCESS; }
cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(cudnnHandle_t, cudnnTensorDescriptor_t,
                                                     cudnnFilterDescriptor_t, cudnnConvolutionDescriptor_t,
                                                     cudnnTensorDescriptor_t, int, int* count,
                                                     cudnnConvolutionFwdAlgoPerf_t* results) {
  const auto entry = [](cudnnConvolutionFwdAlgo_t algorithm, cudnnMathType_t math) {
    cudnnConvolutionFwdAlgoPerf_t result{};
    result.algo = algorithm;
    result.mathType = math;
    return result;
  };
  results[0].status = CUDNN_STATUS_NOT_SUPPORTED;
  results[1] = entry(CUDNN_CONVOLUTION_FWD_ALGO_GEMM, CUDNN_DEFAULT_MATH);
  results[2] = entry(CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, CUDNN_TENSOR_OP_MATH);
  results[3] = entry(CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, CUDNN_FMA_MATH);
  *count = 4;
  return CUDNN_STATUS_SUCCESS;
}
cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t, cudnnTensorDescriptor_t x,
                                                      cudnnFilterDescriptor_t filter,
                                                      cudnnConvolutionDescriptor_t convolution,
                                                      cudnnTensorDescriptor_t y, cudnnConvolutionFwdAlgo_t,
                                                      std::size_t*) {
  return check_shapes(x, filter, convolution, y);
}
// Each output is channel 1 of pixel (2, 3) of its image, less the first weight. If it has 16 bits, it is
// the descriptor's math type instead.
cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t, const void*, cudnnTensorDescriptor_t x_layout,
                                      const void* x, cudnnFilterDescriptor_t, const void* w,
                                      cudnnConvolutionDescriptor_t convolution, cudnnConvolutionFwdAlgo_t,
                                      void*, std::size_t, const void*, cudnnTensorDescriptor_t y_layout,
                                      void* y) {
  const Strided input(x_layout), output(y_layout);
  if (output.type != CUDNN_DATA_FLOAT) {
    cudnnMathType_t math{};
    cudnnGetConvolutionMathType(convolution, &math);
    std::fill_n(static_cast<std::uint16_t*>(y), output.n * output.steps[0], math);
    return CUDNN_STATUS_SUCCESS;
  }
  for (int i = 0; i < output.n * output.steps[0]; ++i) {
    static_cast<float*>(y)[i] =
        static_cast<const float*>(x)[input.at(i / output.steps[0], 1, 2, 3)] - *static_cast<const float*>(w);
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(cudnnHandle_t, cudnnFilterDescriptor_t,
                                                          cudnnTensorDescriptor_t,
                                                          cudnnConvolutionDescriptor_t,
                                                          cudnnTensorDescriptor_t, int, int* count,
                                                          cudnnConvolutionBwdDataAlgoPerf_t*) {
  *count = 1;
  return CUDNN_STATUS_SUCCESS;
}
cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(cudnnHandle_t, cudnnFilterDescriptor_t filter,
                                                           cudnnTensorDescriptor_t dy,
                                                           cudnnConvolutionDescriptor_t convolution,
                                                           cudnnTensorDescriptor_t dx,
                                                           cudnnConvolutionBwdDataAlgo_t, std::size_t*) {
  return check_shapes(dx, filter, convolution, dy);
}
cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t, const void*, cudnnFilterDescriptor_t, const void* w,
                                           cudnnTensorDescriptor_t, const void* dy,
                                           cudnnConvolutionDescriptor_t, cudnnConvolutionBwdDataAlgo_t, void*,
                                           std::size_t, const void*, cudnnTensorDescriptor_t dx_layout,
                                           void* dx) {
  const Strided output(dx_layout);
  return fill_gradient(dx, output.n * output.steps[0], dy, w);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(cudnnHandle_t, cudnnTensorDescriptor_t,
                                                            cudnnTensorDescriptor_t,
                                                            cudnnConvolutionDescriptor_t,
                                                            cudnnFilterDescriptor_t, int, int* count,
                                                            cudnnConvolutionBwdFilterAlgoPerf_t*) {
  *count = 1;
  return CUDNN_STATUS_SUCCESS;
}
cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(cudnnHandle_t, cudnnTensorDescriptor_t x,
                                                             cudnnTensorDescriptor_t dy,
                                                             cudnnConvolutionDescriptor_t convolution,
                                                             cudnnFilterDescriptor_t dw,
                                                             cudnnConvolutionBwdFilterAlgo_t, std::size_t*) {
  return check_shapes(x, dw, convolution, dy);
}
cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t, const void*, cudnnTensorDescriptor_t,
                                             const void* x, cudnnTensorDescriptor_t, const void* dy,
                                             cudnnConvolutionDescriptor_t, cudnnConvolutionBwdFilterAlgo_t,
                                             void*, std::size_t, const void*,
                                             cudnnFilterDescriptor_t dw_layout, void* dw) {
  std::size_t bytes = 0;
  cudnnGetFilterSizeInBytes(dw_layout, &bytes);
  return fill_gradient(dw, static_cast<int>(bytes / sizeof(float)), dy, x);
}
