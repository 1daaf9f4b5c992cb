#include <lastbit/lanes.hpp>

__global__ void sum(float* x) {
  float total = x[threadIdx.x];
#pragma unroll
  for (int step = 16; step > 0; step /= 2) total += __shfl_xor_sync(~0U, total, step);
  x[threadIdx.x] = total;
}

int main() {
  lastbit::ManagedVector<float> x(32, 0.5F);
  lastbit::launch(sum, {.arch = "h100", .grid = 1, .block = 32}, x.data());
  printf("%g\n", x[7]);
}
