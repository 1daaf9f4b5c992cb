// Elementwise arithmetic, with the bits of lastbit::op under the profile `cuda`. Any grid will do.
#include <cstdint>
#include <lastbit/lanes.hpp>

namespace lastbit::examples {

// NOLINTNEXTLINE(performance-enum-size): the capture runner passes it as an int.
enum class BinaryOp : int { add, sub, mul, div };

struct BinaryTask {
  BinaryOp operation;
  int count;
};

// With `.rn` spelled out, nvcc fuses none of these with a neighbour.
__device__ inline float apply(BinaryOp operation, float a, float b) {
  switch (operation) {
    case BinaryOp::add: return ptx::op<"add.rn.f32">(a, b);
    case BinaryOp::sub: return ptx::op<"sub.rn.f32">(a, b);
    case BinaryOp::mul: return ptx::op<"mul.rn.f32">(a, b);
    case BinaryOp::div: break;
  }
  return ptx::op<"div.rn.f32">(a, b);
}

/// A 16-bit result is rounded twice, and f32 is wide enough for that to equal rounding once.
template <typename T>
__device__ void binary_op(BinaryTask task, const T* a, const T* b, T* d) {
  const auto count = static_cast<unsigned>(task.count);
  for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    d[i] = T(apply(task.operation, static_cast<float>(a[i]), static_cast<float>(b[i])));
  }
}

extern "C" __global__ void op_f32(BinaryTask task, const float* a, const float* b, float* d) {
  binary_op(task, a, b, d);
}
extern "C" __global__ void op_f16(BinaryTask task, const half* a, const half* b, half* d) {
  binary_op(task, a, b, d);
}
extern "C" __global__ void op_bf16(BinaryTask task, const nv_bfloat16* a, const nv_bfloat16* b,
                                   nv_bfloat16* d) {
  binary_op(task, a, b, d);
}

}  // namespace lastbit::examples
