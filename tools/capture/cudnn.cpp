// A convolution or one of its gradients by cuDNN, with channels last and f32 sums. It uses the calls that
// take an algorithm by name, since a case has to say what ran. A gradient goes by the letter of its tensor.
#include <cudnn.h>

#include <array>
#include <span>
#include <utility>

#include "vendor.hpp"

namespace lastbit::capture {
namespace {

void check(cudnnStatus_t status, const char* call) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  const std::string message = std::string(call) + " gave " + cudnnGetErrorString(status);
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) throw Unsupported(message);
  throw std::runtime_error(message);
}

#define CALL(function, ...) check(function(__VA_ARGS__), #function)

cudnnDataType_t type_of(const Request& request, const std::string& operand) {
  return request.choice<cudnnDataType_t>(operand + "_format", {{"f32", CUDNN_DATA_FLOAT},
                                                               {"tf32", CUDNN_DATA_FLOAT},
                                                               {"f16", CUDNN_DATA_HALF},
                                                               {"bf16", CUDNN_DATA_BFLOAT16}});
}

// cuDNN takes sizes as N, C, H, W, whatever the layout.
auto make_tensor(cudnnDataType_t type, int images, int channels, int height, int width) {
  cudnnTensorDescriptor_t tensor = nullptr;
  CALL(cudnnCreateTensorDescriptor, &tensor);
  auto owner = owned(tensor, cudnnDestroyTensorDescriptor);
  CALL(cudnnSetTensor4dDescriptor, tensor, CUDNN_TENSOR_NHWC, type, images, channels, height, width);
  return owner;
}

auto make_filter(const Request& request) {
  cudnnFilterDescriptor_t filter = nullptr;
  CALL(cudnnCreateFilterDescriptor, &filter);
  auto owner = owned(filter, cudnnDestroyFilterDescriptor);
  CALL(cudnnSetFilter4dDescriptor, filter, type_of(request, "w"), CUDNN_TENSOR_NHWC, request.integer("k"),
       request.integer("c") / request.integer("groups"), request.integer("r"), request.integer("s"));
  return owner;
}

auto make_convolution(const Request& request) {
  cudnnConvolutionDescriptor_t convolution = nullptr;
  CALL(cudnnCreateConvolutionDescriptor, &convolution);
  auto owner = owned(convolution, cudnnDestroyConvolutionDescriptor);
  CALL(cudnnSetConvolution2dDescriptor, convolution, request.integer("pad_h"), request.integer("pad_w"),
       request.integer("stride_h"), request.integer("stride_w"), request.integer("dilation_h"),
       request.integer("dilation_w"), CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT);
  CALL(cudnnSetConvolutionGroupCount, convolution, request.integer("groups"));
  return owner;
}

// Floats go to the tensor cores as tf32 by default, and only CUDNN_FMA_MATH keeps them whole.
cudnnMathType_t math_of(const Request& request) {
  const std::string& format = request.text(request.text("direction") == "dgrad" ? "w_format" : "x_format");
  return format == "f32" ? CUDNN_FMA_MATH : format == "tf32" ? CUDNN_DEFAULT_MATH : CUDNN_TENSOR_OP_MATH;
}

// A ranked entry has a math type of its own, which may narrow floats further than the case allows.
bool keeps_precision(cudnnMathType_t offered, cudnnMathType_t asked) {
  if (asked == CUDNN_FMA_MATH) return offered == CUDNN_FMA_MATH;
  return asked != CUDNN_DEFAULT_MATH || offered != CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION;
}

template <typename Descriptor>
struct Operand {
  Descriptor descriptor;
  void* address;
};

// The calls of the three directions differ only in their names and in the order of the tensors.
template <typename Choice, auto Rank, auto Measure, auto Run>
std::string run_direction(const Request& request, const std::map<std::string, decltype(Choice::algo)>& named,
                          const auto& first, const auto& second, const auto& result) {
  const auto convolution = make_convolution(request);
  const cudnnMathType_t asked = math_of(request);
  CALL(cudnnSetConvolutionMathType, convolution.get(), asked);
  // Kept for the life of the process, since making one is slow.
  static cudnnHandle_t library = nullptr;
  if (library == nullptr) CALL(cudnnCreate, &library);

  const auto limit = static_cast<std::size_t>(request.integer("workspace_bytes"));
  const auto first_ranked = [&] {
    std::array<Choice, 16> choices{};
    int count = 0;
    check(Rank(library, first.descriptor, second.descriptor, convolution.get(), result.descriptor,
               choices.size(), &count, choices.data()),
          "ranking the algorithms");
    for (const Choice& choice : std::span(choices).first(count)) {
      if (choice.status == CUDNN_STATUS_SUCCESS && choice.memory <= limit &&
          keeps_precision(choice.mathType, asked)) {
        return std::pair(choice.algo, choice.mathType);
      }
    }
    throw Unsupported("cuDNN offers no algorithm for it");
  };
  const auto [algorithm, math] = request.text("algorithm") == "heuristic"
                                     ? first_ranked()
                                     : std::pair(request.choice("algorithm", named), asked);
  CALL(cudnnSetConvolutionMathType, convolution.get(), math);
  std::size_t needed = 0;
  check(Measure(library, first.descriptor, second.descriptor, convolution.get(), result.descriptor, algorithm,
                &needed),
        "sizing the workspace");
  if (needed > limit) throw Unsupported("cuDNN wants a workspace of " + std::to_string(needed) + " bytes");

  const float alpha = 1;
  const float beta = 0;
  check(Run(library, &alpha, first.descriptor, first.address, second.descriptor, second.address,
            convolution.get(), algorithm, request.address("workspace"), limit, &beta, result.descriptor,
            result.address),
        "the convolution");
  return "cuDNN " + std::to_string(cudnnGetVersion()) + "\nid " + std::to_string(algorithm) + " math_type " +
         std::to_string(math) + " workspace_bytes " + std::to_string(needed);
}

std::string run_convolution(const Request& request) {
  const int images = request.integer("n");
  const auto input = make_tensor(type_of(request, "x"), images, request.integer("c"), request.integer("h"),
                                 request.integer("w"));
  const auto output = make_tensor(type_of(request, "y"), images, request.integer("k"), request.integer("p"),
                                  request.integer("q"));
  const auto filter = make_filter(request);
  const Operand<cudnnTensorDescriptor_t> x{input.get(), request.address("x_address")};
  const Operand<cudnnFilterDescriptor_t> w{filter.get(), request.address("w_address")};
  const Operand<cudnnTensorDescriptor_t> y{output.get(), request.address("y_address")};

  if (request.text("direction") == "dgrad") {
    return run_direction<cudnnConvolutionBwdDataAlgoPerf_t, cudnnGetConvolutionBackwardDataAlgorithm_v7,
                         cudnnGetConvolutionBackwardDataWorkspaceSize, cudnnConvolutionBackwardData>(
        request, {{"deterministic", CUDNN_CONVOLUTION_BWD_DATA_ALGO_1}}, w, y, x);
  }
  if (request.text("direction") == "wgrad") {
    return run_direction<cudnnConvolutionBwdFilterAlgoPerf_t, cudnnGetConvolutionBackwardFilterAlgorithm_v7,
                         cudnnGetConvolutionBackwardFilterWorkspaceSize, cudnnConvolutionBackwardFilter>(
        request, {{"deterministic", CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1}}, x, y, w);
  }
  return run_direction<cudnnConvolutionFwdAlgoPerf_t, cudnnGetConvolutionForwardAlgorithm_v7,
                       cudnnGetConvolutionForwardWorkspaceSize, cudnnConvolutionForward>(
      request,
      {{"implicit_gemm", CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM},
       {"implicit_precomp_gemm", CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM}},
      x, w, y);
}

}  // namespace
}  // namespace lastbit::capture

extern "C" const char* lastbit_run(const char* request) {
  return lastbit::capture::reply_to(request, lastbit::capture::run_convolution);
}
