// Every name of lastbit/lanes.hpp, in kernels that run on the emulator.
#include "lastbit/lanes.hpp"
#include "require.hpp"

#if !LASTBIT_HAS_SM(90)
#error "the emulator compiles the code of every architecture"
#endif

namespace {

__constant__ const int two = 2;

__host__ __device__ __forceinline__ void use_vectors() {
  use<char2, uchar2, short2, ushort2, int2, uint2, float2, double2>(
      make_char2(1, 2), make_uchar2(1, 2), make_short2(1, 2), make_ushort2(1, 2), make_int2(1, 2),
      make_uint2(1, 2), make_float2(1, 2), make_double2(1, 2));
  use<char4, uchar4, short4, ushort4, int4, uint4, float4>(
      make_char4(1, 2, 3, 4), make_uchar4(1, 2, 3, 4), make_short4(1, 2, 3, 4), make_ushort4(1, 2, 3, 4),
      make_int4(1, 2, 3, 4), make_uint4(1, 2, 3, 4), make_float4(1, 2, 3, 4));
  const int4 four = make_int4(1, 2, 3, 4);
  require(four.x + four.y + four.z + four.w == 10 && dim3(uint3{1, 2, 3}).z == 3);
}

#define USE_MODE(mode)                                                                            \
  require(__fadd_##mode(1, 1) + __fsub_##mode(1, 1) + __fmul_##mode(1, 1) + __fdiv_##mode(1, 1) + \
              __frcp_##mode(1) + __fsqrt_##mode(1) + __fmaf_##mode(1, 1, 1) +                     \
              __int2float_##mode(__float2int_##mode(1)) ==                                        \
          9);                                                                                     \
  require(__dadd_##mode(1, 1) + __dsub_##mode(1, 1) + __dmul_##mode(1, 1) + __ddiv_##mode(1, 1) + \
              __drcp_##mode(1) + __dsqrt_##mode(1) + __fma_##mode(1, 1, 1) ==                     \
          8)

__device__ void use_scalars() {
  USE_MODE(rn);
  USE_MODE(rz);
  USE_MODE(ru);
  USE_MODE(rd);
  require(min(1, 2) + max(1, 2) + min(1.0F, 2.0F) + max(1.0F, 2.0F) + min(1.0, 2.0) + max(1.0, 2.0) == 9);
  require(__uint_as_float(__float_as_uint(1)) == __int_as_float(__float_as_int(1)));
  require(__popc(3) == __ldg(&two) && __clz(1) == 31 && __ffs(4) == 3);
  int count = 0;
  use(atomicAdd(&count, 1), atomicSub(&count, 1), atomicAnd(&count, 1), atomicOr(&count, 1),
      atomicXor(&count, 1), atomicExch(&count, 1), atomicMin(&count, 1), atomicMax(&count, 1),
      atomicCAS(&count, 1, 1));
  float single = 0;
  double wide = 0;
  require(atomicAdd(&single, 1.0F) == atomicAdd(&wide, 1.0) && single == wide);
}

#define USE_CONVERSIONS(name, x, pair)                                                             \
  use(__float2##name(1), __float2##name##_rn(1), __float2##name##_rz(1), __float2##name##_ru(1),   \
      __float2##name##_rd(1), __double2##name(1), __int2##name##_rn(1), __##name##2float(x),       \
      __ushort_as_##name(__##name##_as_ushort(x)), __halves2##name##2(x, x), make_##name##2(x, x), \
      __##name##2##name##2(x), __floats2##name##2_rn(1, 1), __float2##name##2_rn(1),               \
      __float22##name##2_rn(__##name##22float2(pair)), __low2##name(pair), __high2##name(pair))

template <typename Half, typename Pair>
__device__ void use_arithmetic(Half x, Pair pair) {
  use(__hadd(x, x), __hsub(x, x), __hmul(x, x), __hadd_rn(x, x), __hsub_rn(x, x), __hmul_rn(x, x), __hneg(x),
      __habs(x), __hmin(x, x), __hmax(x, x), __hadd2(pair, pair), __hsub2(pair, pair), __hmul2(pair, pair));
  require(__heq(x, x) && __hle(x, x) && __hge(x, x) && !__hlt(x, x) && !__hgt(x, x) && !__hisnan(x));
  require(__hfma(x, x, x) == __hfma2(pair, pair, pair).x && __low2float(pair) == __high2float(pair));
  x += x, x -= x, x *= x, pair += pair, pair -= pair, pair *= pair;
  require(atomicAdd(&x, x + x - x * -x) == (pair + pair - pair * -pair).y);
}

__global__ void scalars(const __grid_constant__ float value) {
  use_vectors();
  use_scalars();
  const half h = value;
  const half2 hh{h, h};
  const nv_bfloat16 b = value;
  const nv_bfloat162 bb{b, b};
  USE_CONVERSIONS(half, h, hh);
  USE_CONVERSIONS(bfloat16, b, bb);
  use_arithmetic<__half, __half2>(h, hh);
  use_arithmetic<__nv_bfloat16, __nv_bfloat162>(b, bb);
  require(lastbit::ptx::cvt<"cvt.rn.f16.f32", std::uint16_t>(value) == 0x3c00);
  require(lastbit::ptx::op<"fma.rz.ftz.f32">(value, value, value) == 2);
}

__global__ void __launch_bounds__(32) exchanges() {
  const int lane = static_cast<int>(threadIdx.x);
  if (blockIdx.x != 0 || blockDim.x != warpSize || gridDim.x != 1) __trap();
  __syncthreads();
  __syncwarp();
  __threadfence();
  __threadfence_block();
  require(__syncthreads_count(1) == 32 && __syncthreads_and(1) != 0 && __syncthreads_or(0) == 0);
  require(__ballot_sync(~0U, 1) == ~0U && __all_sync(~0U, 1) != 0 && __any_sync(~0U, 0) == 0);
  require(__shfl_sync(~0U, lane, 3) == 3 && __shfl_xor_sync(~0U, lane, 1, 32) == (lane ^ 1));
  require(__shfl_up_sync(~0U, lane, 1) == max(lane - 1, 0) &&
          __shfl_down_sync(~0U, lane, 1) == min(lane + 1, 31));
}

__global__ void instructions() {
  namespace ptx = lastbit::ptx;
  __shared__ __align__(16) std::uint32_t rows[32][4];
  const std::uint32_t ones[4]{0x3c003c00, 0x3c003c00, 0x3c003c00, 0x3c003c00};
  const std::uint32_t b[2]{ones[0], ones[1]};
  std::uint32_t a[4]{};
  float d[4]{};
  ptx::stmatrix<"stmatrix.sync.aligned.m8n8.x4.shared.b16">(rows[threadIdx.x], ones);
  __syncthreads();
  ptx::ldmatrix<"ldmatrix.sync.aligned.m8n8.x4.shared.b16">(a, rows[threadIdx.x]);
  a[0] = ptx::movmatrix<"movmatrix.sync.aligned.m8n8.trans.b16">(a[0]);
  ptx::mma<"mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32">(d, a, b, d);
  ptx::mma_scaled<
      "mma.sync.aligned.m16n8k32.row.col.kind::mxf8f6f4.block_scale.scale_vec::1X.f32.e4m3.e4m3.f32.ue8m0", 0,
      0, 0, 0>(d, a, b, d, 127, 127);
  require(d[0] == 52);
}

__global__ void sparse_instruction() {
  const std::uint32_t ones[4]{0x3c003c00, 0x3c003c00, 0x3c003c00, 0x3c003c00};
  float d[4]{};
  lastbit::ptx::mma_sparse<"mma.sp::ordered_metadata.sync.aligned.m16n8k32.row.col.f32.f16.f16.f32", 0>(
      d, ones, ones, d, 0x44444444);
  require(d[0] == 16);
}

__global__ void fragments(const half* ones, float* result) {
  namespace wmma = nvcuda::wmma;
  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> b;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sum;
  using Narrow = wmma::fragment<wmma::matrix_a, 16, 16, 8, wmma::precision::tf32, wmma::row_major>;
  static_assert(Narrow::num_elements == 4 && Narrow::num_storage_elements == 4);
  static_assert(!std::is_same_v<Narrow::element_type, Narrow::storage_element_type>);
  auto* scratch = lastbit::dynamic_shared<float>();
  constexpr wmma::layout_t by_columns = wmma::mem_col_major;
  wmma::load_matrix_sync(a, ones, 16);
  wmma::load_matrix_sync(b, ones, 16);
  wmma::fill_fragment(sum, wmma::__float_to_tf32(1));
  wmma::store_matrix_sync(scratch, sum, 16, by_columns);
  __syncthreads();
  wmma::load_matrix_sync(sum, scratch, 16, by_columns);
  wmma::mma_sync(sum, a, b, sum);
  require(sum.x[0] == 17);
  wmma::store_matrix_sync(result, sum, 16, wmma::mem_row_major);
}

}  // namespace

int main() {
  const lastbit::LaunchOptions warp{.arch = "sm120",
                                    .grid = 1,
                                    .block = dim3(32, 1, 1),
                                    .shared_bytes = 1024,
                                    .allow_early_return = false,
                                    .reverse = false,
                                    .threads = 1};
  lastbit::launch(scalars, {.arch = "h100"}, 1);
  lastbit::launch(exchanges, warp);
  lastbit::launch_lanes(warp, instructions);
  lastbit::launch(sparse_instruction, {.arch = "sm80", .block = 32});
  const std::vector<half, lastbit::ManagedAllocator<half>> ones(256, half(1));
  lastbit::ManagedVector<float> result(256);
  lastbit::launch(fragments, warp, ones.data(), result.data());
  require(result[255] == 17);
}
