// Kernels that break a rule end with a message, and the next launch is none the worse.
#include "testing.hpp"

namespace lastbit::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::StartsWith;

std::string error_of(void (*kernel)(), const LaunchOptions& options = {.arch = "sm80", .block = 64}) {
  try {
    launch(kernel, options);
  } catch (const InputError& error) {
    return error.what();
  }
  return "";
}

void multiply_zeros() {
  const std::uint32_t a[4]{};
  const std::uint32_t b[2]{};
  float d[4]{};
  ptx::mma<"mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32">(d, a, b, d);
}

TEST(LaneErrors, ALaneThatMissesAWarpInstructionIsNamed) {
  const auto one_returns = [] {
    if (blockIdx.x != 2 || threadIdx.x != 39) multiply_zeros();
  };
  for (const bool lenient : {false, true}) {
    EXPECT_THAT(
        error_of(one_returns, {.arch = "sm80", .grid = 4, .block = 64, .allow_early_return = lenient}),
        ContainsRegex(R"(^block \(2,0,0\), warp 1, lane 7, threadIdx \(39,0,0\): it misses mma.sync.*f32 at )"
                      "errors_test.cpp:[0-9]+, reached by lanes 0-6, 8-31: it has returned$"));
  }
  EXPECT_THAT(error_of([] {
                if (threadIdx.x != 0) multiply_zeros();
                __syncthreads();
              }),
              ContainsRegex("lane 0, .* misses mma.* lanes 1-31: it waits for __syncthreads at"));
  EXPECT_THAT(error_of(multiply_zeros, {.arch = "sm80", .block = 48}),
              ContainsRegex("warp 1, lane 16: .* does not exist"));
  EXPECT_THAT(
      error_of([] { threadIdx.x == 5 ? __shfl_up_sync(~0U, 1, 1) : __shfl_down_sync(~0U, 1, 1); }),
      ContainsRegex("lane 5, .* misses __shfl_down_sync of mask 0xffffffff .* waits for __shfl_up_sync"));
  EXPECT_THAT(error_of([] { __syncwarp(threadIdx.x == 3 ? 0xf : ~0U); }),
              ContainsRegex("lane 3, .* mask 0x0000000f"));
  EXPECT_THAT(error_of([] { __syncwarp(0xffff); }), ContainsRegex("lane 16, .* is not in that mask"));
  EXPECT_THAT(error_of([] { __shfl_sync(~0U, 1, 0, threadIdx.x == 9 ? 12 : 8); }),
              ContainsRegex("lane 9, .* its width is 12"));
}

TEST(LaneErrors, AThreadThatMissesABarrierIsNamed) {
  const auto some_return = []() noexcept {
    if (threadIdx.x >= 40) return;
    if (__syncthreads_count(1) != 40) __trap();
    if (__shfl_down_sync(~0U, 0, 1) != (threadIdx.x == 39 ? -1 : 0)) __trap();
  };
  EXPECT_THAT(error_of(some_return),
              ContainsRegex("warp 1, lane 8, .* reached by threads 0-39: it has returned; "));
  EXPECT_EQ(error_of(some_return, {.arch = "sm80", .block = 64, .allow_early_return = true}), "");
  const auto two_barriers = [] {
    if (threadIdx.x == 1) {  // NOLINT(bugprone-branch-clone)
      __syncthreads();
    } else {
      __syncthreads();
    }
  };
  EXPECT_THAT(error_of(two_barriers),
              ContainsRegex("warp 0, lane 1, .* threads 0, 2-63: it waits for __syncthreads at"));
}

template <int Lane, int Offset, bool Global = false>
void load_rows() {
  __shared__ std::byte rows[1024];
  alignas(16) static const std::byte elsewhere[16]{};
  std::uint32_t d[2];
  const std::byte* wrong = Global ? elsewhere : &rows[Offset];
  ptx::ldmatrix<"ldmatrix.sync.aligned.m8n8.x2.shared.b16">(d, threadIdx.x == Lane ? wrong : rows);
}

TEST(LaneErrors, ABadRowOfLdmatrixIsNamed) {
  EXPECT_THAT(error_of(load_rows<45, 24>),
              ContainsRegex("warp 1, lane 13, .*: ldmatrix.* misaligned: it lies 8 bytes"));
  EXPECT_THAT(error_of(load_rows<3, 0, true>), ContainsRegex("lane 3, .* not in shared memory"));
  EXPECT_EQ(error_of(load_rows<16, 2>), "");
  EXPECT_THAT(error_of(load_rows<16, 2>, {.arch = "sm75", .block = 32}), HasSubstr("lane 16"));
  EXPECT_THAT(error_of(
                  [] {
                    std::uint32_t d[4];
                    ptx::ldmatrix<"ldmatrix.sync.aligned.m8n8.x4.shared.b16">(
                        d, dynamic_shared<int4>() + threadIdx.x);
                  },
                  {.arch = "sm80", .block = 32, .shared_bytes = 500}),
              ContainsRegex("lane 31, .* not in shared memory"));
}

template <int Offset, int Stride, int PerLane = 0>
void load_tile() {
  __shared__ half tile[1024];
  nvcuda::wmma::fragment<nvcuda::wmma::matrix_a, 16, 16, 16, half, nvcuda::wmma::row_major> a;
  nvcuda::wmma::load_matrix_sync(a, tile + Offset + threadIdx.x / 20 * PerLane, Stride);
}

TEST(LaneErrors, WmmaChecksItsArguments) {
  EXPECT_THAT(error_of(load_tile<4, 16>), HasSubstr("it lies 8 bytes past a multiple of 16"));
  EXPECT_THAT(error_of(load_tile<0, 20>), HasSubstr("its ldm is 20, and must be a multiple of 8"));
  EXPECT_THAT(error_of(load_tile<0, 16, 16>), ContainsRegex("lane 20, .* differs from lane 0's"));
}

TEST(LaneErrors, InstructionsMustSuitTheArchitectureAndTheirOperands) {
  EXPECT_THAT(error_of(multiply_zeros, {.arch = "t4", .block = 32}), ContainsRegex("warp 0: mma.sync.*sm75"));
  EXPECT_THAT(error_of([] {
                const std::uint32_t a[2]{};
                float d[4]{};
                ptx::mma<"mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32">(d, a, a, d);
              }),
              HasSubstr("its A is an array of 8 bytes, and the instruction takes 16"));
  EXPECT_THAT(error_of([] { ptx::cvt<"cvt.rn.satfinite.e4m3x2.f32", short>(1.0F, 2.0F); }),
              HasSubstr("needs sm89"));
  EXPECT_THAT(error_of([] { ptx::cvt<"cvt.rn.f16x2.f32", int>(1.0F); }), HasSubstr("takes 2 operands"));
  EXPECT_THAT(error_of([] { ptx::cvt<"cvt.rn.f16.f32", half>(1.0); }),
              HasSubstr("takes operands of 4 bytes"));
  EXPECT_THAT(error_of([] { ptx::cvt<"cvt.rn.f16.f32", float>(1.0F); }), HasSubstr("its result has 2 bytes"));
  EXPECT_THAT(error_of([] { ptx::op<"rsqrt.approx.f64">(1.0); }),
              ContainsRegex("lane 0, .* is not modelled"));
  EXPECT_THAT(error_of([] { ptx::op<"tanh.approx.bf16">(nv_bfloat16(1)); }), HasSubstr("needs sm90"));
}

TEST(LaneErrors, ABadLaunchIsRefused) {
  const auto idle = [] {};
  EXPECT_THAT(error_of(idle, {}), HasSubstr("names no architecture"));
  EXPECT_THAT(error_of(idle, {.arch = "mi300x"}), HasSubstr("choose an NVIDIA GPU"));
  EXPECT_THAT(error_of(idle, {.arch = "sm80", .grid = 0}), StartsWith("the grid is (0,1,1)"));
  EXPECT_THAT(error_of(idle, {.arch = "sm80", .block = {1, 1, 65}}), StartsWith("the block is (1,1,65)"));
  EXPECT_THAT(error_of(idle, {.arch = "sm80", .block = {33, 32}}), HasSubstr("1056 threads"));
  EXPECT_THAT(error_of(idle, {.arch = "sm86", .shared_bytes = 100 << 10}), HasSubstr("99 KiB"));
  EXPECT_THAT(error_of([] { (void)dynamic_shared<int>(); }), HasSubstr("has no shared_bytes"));
  EXPECT_THAT(error_of([] { launch(multiply_zeros, {.arch = "sm80"}); }), HasSubstr("cannot launch another"));
  EXPECT_THROW(__syncthreads(), InputError);
}

TEST(LaneErrors, AKernelsOwnExceptionReachesTheCaller) {
  const auto throws = [] {
    __syncthreads();
    if (threadIdx.x == 33) throw std::out_of_range("mine");
    __syncthreads();
  };
  EXPECT_THROW(error_of(throws, {.arch = "sm80", .grid = 8, .block = 64, .threads = 2}), std::out_of_range);
  EXPECT_THAT(error_of([] { __trap(); }, {.arch = "sm80", .block = 64, .reverse = true}),
              ContainsRegex("warp 1, lane 31, .* __trap"));
}

}  // namespace
}  // namespace lastbit::test
