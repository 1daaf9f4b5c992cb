// Kernels for the parts of lanes.hpp that the examples leave out. kernels_test.cpp runs them, and
// test_lanes.py has nvcc compile them, which shows that our declarations agree with CUDA's.
#include <lastbit/lanes.hpp>

namespace lastbit::test {

namespace wmma = nvcuda::wmma;

__global__ void number_threads(unsigned* out) {
  const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  // Lane 0 of each warp tells the others its number.
  out[block * blockDim.x * blockDim.y * blockDim.z + thread] += 1000 * block + __shfl_sync(~0U, thread, 0);
}

__global__ void exchange(int width, int argument, int4* out) {
  const int lane = static_cast<int>(threadIdx.x);
  out[lane] = make_int4(__shfl_sync(~0U, lane, argument, width), __shfl_up_sync(~0U, lane, argument, width),
                        __shfl_down_sync(~0U, lane, argument, width),
                        static_cast<int>(__shfl_xor_sync(~0U, static_cast<double>(lane), argument, width)));
}

// The halves of a warp vote apart, and then meet at two different calls.
__global__ void vote(unsigned* out) {
  const unsigned lane = threadIdx.x % warpSize;
  const unsigned own_half = lane < 16 ? 0xffffU : 0xffff0000U;
  out += 7 * threadIdx.x;
  out[0] = __ballot_sync(own_half, lane % 3 == 0);
  out[1] = __all_sync(own_half, lane < 20);
  out[2] = __any_sync(own_half, lane == 31);
  out[3] = lane < 16 ? __shfl_xor_sync(~0U, 1, 16) : __shfl_xor_sync(~0U, 2, 16);
  __syncwarp();
  out[4] = __syncthreads_count(threadIdx.x % 2);
  out[5] = __syncthreads_and(threadIdx.x != 40);
  out[6] = __syncthreads_or(threadIdx.x == 40);
}

__global__ void rotate(bool with_barrier, float* values) {
  auto* staged = dynamic_shared<float>();
  staged[threadIdx.x] = values[threadIdx.x];
  if (with_barrier) __syncthreads();
  values[threadIdx.x] = staged[(threadIdx.x + 1) % blockDim.x];
}

__global__ void use_atomics(int* counters, float* sums) {
  __shared__ float shared_sum;
  const int thread = static_cast<int>(threadIdx.x);
  if (thread == 0) shared_sum = 0;
  __syncthreads();
  atomicAdd(&counters[0], thread);
  atomicMax(&counters[1], min(thread, 50));
  if (atomicCAS(&counters[2], 0, thread + 1) == 0) atomicOr(&counters[3], 1 << __popc(thread));
  atomicAdd(&shared_sum, __uint_as_float(1));
  atomicAdd(&sums[0], __uint_as_float(1));
  __syncthreads();
  if (thread == 0) sums[1] = shared_sum;
}

inline constexpr int scalar_results = 19;

__global__ void use_scalars(const float* xs, const float* ys, unsigned* out) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  const float x = __ldg(&xs[i]);
  const float y = ys[i];
  const half2 pair = __floats2half2_rn(x, y);
  out += scalar_results * i;
  *out++ = __half_as_ushort(__float2half_ru(x));
  *out++ = __bfloat16_as_ushort(__float2bfloat16_rd(x));
  *out++ = __float_as_uint(__fmul_rz(x, y));
  *out++ = __float_as_uint(__fmaf_rd(x, y, x));
  *out++ = __float_as_uint(max(x, y));
  *out++ = __float2int_ru(x);
  *out++ = __half_as_ushort(__hsub(pair.x, __high2half(pair)));
  *out++ = __half_as_ushort(__hfma2(pair, pair, pair).y);
  *out++ = pair.x < pair.y;
  *out++ = __hge(make_half2(x, y).x, __half2half2(pair.y).x);
  *out++ = __hisnan(pair.x);
  *out++ = __half_as_ushort(__int2half_rn(__float2int_ru(x)));
#if LASTBIT_HAS_SM(89)
  const auto fp8 = ptx::cvt<"cvt.rn.satfinite.e4m3x2.f32", std::uint16_t>(y, x);
  const auto widened = ptx::cvt<"cvt.rn.f16x2.e4m3x2", half2>(fp8);
  *out++ = fp8 & 0xff;
  *out++ = fp8 >> 8;
  *out++ = __half_as_ushort(widened.y);
  *out++ = __half_as_ushort(ptx::op<"mul.rn.sat.f16x2">(pair, pair).y);
  *out++ = __float_as_uint(wmma::__float_to_tf32(x));
#endif
#if LASTBIT_HAS_SM(100)
  const auto fp4 = ptx::cvt<"cvt.rn.satfinite.e2m1x2.f32", std::uint8_t>(y, x);
  *out++ = fp4 >> 4;
  *out++ = __half_as_ushort(ptx::cvt<"cvt.rn.f16x2.e2m1x2", half2>(fp4).x);
#endif
}

/// D [m, n] = A [m, k] by rows, times B [k, n] by columns, plus C by columns. A block is one warp and one
/// tile.
template <int M, int N, int K, typename Input, typename Sum, typename Stored = Input>
__global__ void wmma_gemm(int m, int n, int k, const Stored* a, const Stored* b, const Sum* c, Sum* d) {
  const int row = static_cast<int>(blockIdx.y) * M;
  const int column = static_cast<int>(blockIdx.x) * N;
  wmma::fragment<wmma::matrix_a, M, N, K, Input, wmma::row_major> a_tile;
  wmma::fragment<wmma::matrix_b, M, N, K, Input, wmma::col_major> b_tile;
  wmma::fragment<wmma::accumulator, M, N, K, Sum> sums;
  wmma::load_matrix_sync(sums, c + column * m + row, m, wmma::mem_col_major);
  for (int first = 0; first < k; first += K) {
    wmma::load_matrix_sync(a_tile, a + row * k + first, k);
    wmma::load_matrix_sync(b_tile, b + column * k + first, k);
    wmma::mma_sync(sums, a_tile, b_tile, sums);
  }
  wmma::store_matrix_sync(d + row * n + column, sums, n, wmma::mem_row_major);
}

#ifdef __CUDACC__
template __global__ void wmma_gemm<8, 32, 16, half, half>(int, int, int, const half*, const half*,
                                                          const half*, half*);
template __global__ void wmma_gemm<16, 16, 8, wmma::precision::tf32, float, float>(int, int, int,
                                                                                   const float*, const float*,
                                                                                   const float*, float*);
#endif

template <typename Use, int M, int N, int K, typename T, typename Layout = wmma::row_major>
inline constexpr int elements_of = wmma::fragment<Use, M, N, K, T, Layout>::num_elements;
static_assert(elements_of<wmma::matrix_b, 32, 8, 16, half> == 16);
static_assert(elements_of<wmma::matrix_b, 32, 8, 16, nv_bfloat16> == 4);
static_assert(elements_of<wmma::matrix_a, 32, 8, 16, signed char> == 16);
static_assert(elements_of<wmma::matrix_a, 16, 16, 8, wmma::precision::tf32> == 4);
static_assert(elements_of<wmma::accumulator, 8, 8, 4, double, void> == 2);

#if LASTBIT_HAS_SM(90)
/// Transposes the 8 by 8 matrix `in` twice over: into `out` by ldmatrix, and after it by movmatrix.
__global__ void transpose(const std::uint32_t* in, std::uint32_t* out) {
  __shared__ __align__(16) std::uint32_t staged[64];
  staged[threadIdx.x] = in[threadIdx.x];
  __syncwarp();
  std::uint32_t registers[2];
  std::uint32_t loaded[1];
  ptx::ldmatrix<"ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16">(loaded, &staged[threadIdx.x % 8 * 4]);
  registers[0] = loaded[0];
  registers[1] = ptx::movmatrix<"movmatrix.sync.aligned.m8n8.trans.b16">(in[threadIdx.x]);
  ptx::stmatrix<"stmatrix.sync.aligned.m8n8.x2.shared.b16">(&staged[threadIdx.x % 16 * 4], registers);
  __syncwarp();
  out[threadIdx.x] = staged[threadIdx.x];
  out[32 + threadIdx.x] = staged[32 + threadIdx.x];
}
#endif

/// Writes one row of `out` for each function.
__global__ void approximate(const float* a, const float* b, float* out) {
  const float x = a[threadIdx.x];
  const float y = b[threadIdx.x];
  float sine = 0;
  float cosine = 0;
  __sincosf(x, &sine, &cosine);
  const float results[]{__expf(x),    __exp10f(x),      __logf(x),
                        __log2f(x),   __log10f(x),      __sinf(x),
                        __cosf(x),    __tanf(x),        __tanhf(x),
                        rsqrtf(x),    expf(x),          exp2f(x),
                        sine,         cosine,           ptx::op<"lg2.approx.ftz.f32">(x),
                        __powf(x, y), __fdividef(x, y), ptx::op<"div.full.f32">(x, y)};
  for (unsigned i = 0; i < sizeof results / sizeof x; ++i) out[i * blockDim.x + threadIdx.x] = results[i];
}

__global__ void approximate_pairs(const half2* a, const half2* b, half2* out) {
  const half2 x = a[threadIdx.x];
  const half2 results[]{h2exp(x),          h2exp2(x), h2exp10(x), h2log(x),  h2log2(x),
                        h2log10(x),        h2rcp(x),  h2rsqrt(x), h2sqrt(x), ptx::op<"ex2.approx.f16x2">(x),
                        x / b[threadIdx.x]};
  for (unsigned i = 0; i < sizeof results / sizeof x; ++i) out[i * blockDim.x + threadIdx.x] = results[i];
}

// Each of these takes every lane's registers, lane by lane.

__global__ void multiply_f64(const double (*a)[1], const double (*b)[1], double (*d)[2]) {
  const unsigned lane = threadIdx.x;
  ptx::mma<"mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64">(d[lane], a[lane], b[lane], d[lane]);
}

__global__ void multiply_sparse(const half2 (*a)[4], const half2 (*b)[4], const unsigned* metadata,
                                float (*d)[4]) {
  const unsigned lane = threadIdx.x;
  ptx::mma_sparse<"mma.sp::ordered_metadata.sync.aligned.m16n8k32.row.col.f32.f16.f16.f32", 1>(
      d[lane], a[lane], b[lane], d[lane], metadata[lane]);
}

#define SCALED_SPELLING \
  "mma.sync.aligned.m16n8k64.row.col.kind::mxf4.block_scale.scale_vec::2X.f32.e2m1.e2m1.f32.ue8m0"
#if LASTBIT_HAS_SM(120)
__global__ void multiply_scaled(const unsigned (*a)[4], const unsigned (*b)[2], const uint2* scales,
                                float (*d)[4]) {
  const unsigned lane = threadIdx.x;
  ptx::mma_scaled<SCALED_SPELLING, 2, 1, 0, 3>(d[lane], a[lane], b[lane], d[lane], scales[lane].x,
                                               scales[lane].y);
}
#endif

}  // namespace lastbit::test
