// One tensor-core instruction, which different GPUs answer differently.
//
//   build/bin/lastbit_first_kernel v100 a100 h100                       on the emulator
//   nvcc -std=c++20 -arch=native -Iinclude first_kernel.cu && ./a.out   on the GPU in this machine
#include <bit>
#include <cstdio>
#include <lastbit/lanes.hpp>

using namespace nvcuda;

__global__ void multiply(const half* a, const half* b, float* d) {
  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a_tile;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> b_tile;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sums;
  wmma::load_matrix_sync(a_tile, a, 16);
  wmma::load_matrix_sync(b_tile, b, 16);
  wmma::fill_fragment(sums, 0.0F);
  wmma::mma_sync(sums, a_tile, b_tile, sums);
  wmma::store_matrix_sync(d, sums, 16, wmma::mem_row_major);
}

int main(int argc, char** argv) try {
  // D[0,0] is 1 + 15 * 3 * 2^-25. Each unit drops other bits of the small terms.
  lastbit::ManagedVector<half> a(256, half(0x3p-12F));
  lastbit::ManagedVector<half> b(256, half(0x1p-13F));
  lastbit::ManagedVector<float> d(256);
  a[0] = b[0] = half(1.0F);

  std::vector<std::string> archs(argv + 1, argv + argc);
  if (archs.empty()) archs = {"h100"};
  for (const std::string& arch : archs) {
    lastbit::launch(multiply, {.arch = arch, .block = 32}, a.data(), b.data(), d.data());
#ifdef __CUDACC__
    const char* machine = "this GPU";
#else
    const char* machine = arch.c_str();
#endif
    std::printf("%s: %.8f (%08x)\n", machine, d[0], std::bit_cast<unsigned>(d[0]));
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
