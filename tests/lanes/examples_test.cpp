// Each example, run lane by lane, against the library's call on whole tensors.
#include "../../examples/kernels/binary_op.cu"
#include "../../examples/kernels/conv.cu"
#include "../../examples/kernels/gemm.cu"
#include "testing.hpp"

namespace lastbit::test {
namespace {

using examples::tile_threads;
using examples::tiles_in;

template <typename Kernel>
void expect_gemm(Kernel kernel, const Format& format, const char* instruction,
                 std::initializer_list<const char*> archs) {
  constexpr int m = 37, n = 35, k = 75;
  Tensor a = seeded(format, {m, k}, 1);
  const Tensor b = seeded(format, {n, k}, 2);
  const Tensor c = seeded(formats::f32, {m, n}, 3);
  const Tensor hard = seeded(format, {4, k}, 4, Pattern::mixed);
  for (std::int64_t i = 0; i < hard.size(); ++i) a.set_bits(i, hard.bits(i));
  for (const char* arch : archs) {
    OnDevice d(formats::f32, {m, n});
    launch(kernel, {.arch = arch, .grid = tiles_in(m) * tiles_in(n), .block = tile_threads}, {m, n, k},
           OnDevice(a), OnDevice(b), OnDevice(c), d);
    EXPECT_EQ(
        d.codes(),
        all_codes(gemm(a, b, {.arch = arch, .instruction = instruction, .transpose_b = true, .acc_init = c})))
        << arch << ' ' << format.name;
  }
}

TEST(ExampleKernels, TheGemmGivesTheBitsOfGemm) {
  expect_gemm(examples::gemm_f16, formats::f16, "mma.m16n8k8", {"sm75", "sm90"});
  expect_gemm(examples::gemm_bf16, formats::bf16, "mma.m16n8k16", {"sm80", "sm90"});
  expect_gemm(examples::gemm_tf32, formats::tf32, "mma.m16n8k8", {"sm86", "sm100"});
  expect_gemm(examples::gemm_e4m3, formats::e4m3, "mma.m16n8k32", {"sm89", "sm90", "sm120"});
}

TEST(ExampleKernels, TheGemmGivesTheSameInAnyOrder) {
  const Tensor a = seeded(formats::bf16, {70, 40}, 1);
  const std::vector<std::uint64_t> golden = all_codes(gemm(a, a, {.arch = "a100", .transpose_b = true}));
  for (const int threads : {1, 3}) {
    OnDevice d(formats::f32, {70, 70});
    launch(examples::gemm_bf16,
           {.arch = "a100", .grid = 9, .block = tile_threads, .reverse = true, .threads = threads},
           {70, 70, 40}, OnDevice(a), OnDevice(a), nullptr, d);
    EXPECT_EQ(d.codes(), golden);
  }
}

template <typename Kernel>
void expect_conv(Kernel kernel, const Format& format, const char* instruction, const char* arch) {
  const Tensor x = seeded(format, {2, 7, 6, 13}, 1);
  const Tensor w = seeded(format, {9, 3, 2, 13}, 2);
  const Tensor golden =
      conv(x, w, {.layout = Convolution::Layout::nhwc, .stride = {2, 1}, .pad = {1, 2}, .dilation = {1, 3}},
           {.arch = arch, .instruction = instruction});
  ASSERT_EQ(golden.shape(), (Shape{2, 4, 7, 9}));
  OnDevice y(formats::f32, golden.shape());
  launch(kernel, {.arch = arch, .grid = tiles_in(2 * 4 * 7), .block = tile_threads},
         {2, 7, 6, 13, 9, 3, 2, 4, 7, 2, 1, 1, 2, 1, 3}, OnDevice(x), OnDevice(w), y);
  EXPECT_EQ(y.codes(), all_codes(golden)) << format.name;
}

TEST(ExampleKernels, TheConvolutionGivesTheBitsOfConv) {
  expect_conv(examples::conv_f16, formats::f16, "mma.m16n8k8", "sm75");
  expect_conv(examples::conv_bf16, formats::bf16, "mma.m16n8k16", "sm90");
  expect_conv(examples::conv_tf32, formats::tf32, "mma.m16n8k8", "sm80");
  expect_conv(examples::conv_e4m3, formats::e4m3, "mma.m16n8k32", "sm89");
}

template <typename Kernel>
void expect_ops(Kernel kernel, const Format& format) {
  constexpr int count = 5001;
  const Tensor a = seeded(format, {count}, 1, Pattern::mixed);
  const Tensor b = seeded(format, {count}, 2, Pattern::mixed);
  using enum examples::BinaryOp;
  for (const auto& [operation, name] : {std::pair(add, "add"), {sub, "sub"}, {mul, "mul"}, {div, "div"}}) {
    OnDevice d(format, {count});
    launch(kernel, {.arch = "sm75", .grid = 3, .block = 50}, {operation, count}, OnDevice(a), OnDevice(b), d);
    EXPECT_EQ(d.codes(), all_codes(op(name, {a, b}, {.like = {Vendor::cuda}}))) << name << ' ' << format.name;
  }
}

TEST(ExampleKernels, TheBinaryOpGivesTheBitsOfOp) {
  expect_ops(examples::op_f32, formats::f32);
  expect_ops(examples::op_f16, formats::f16);
  expect_ops(examples::op_bf16, formats::bf16);
}

}  // namespace
}  // namespace lastbit::test
