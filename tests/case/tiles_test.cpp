// The capture runner's own kernels, run lane by lane with the model as their matrix instruction.
#include "../../tools/capture/tiles.cuh"

#include <bit>

#include "case/generate.hpp"
#include "support/testing.hpp"

namespace lastbit::test {
namespace {

// A lane needs the others only through the instruction. So a first pass gathers every lane's operands, and a
// second hands out the results.
template <typename WordType, int Depth>
struct ModelMma {
  using Word = WordType;
  static constexpr int depth = Depth;

  std::function<void(capture::Registers&)> call;
  void operator()(capture::Registers& registers) const { call(registers); }
};

// The PTX ISA's fragments of m16n8.
template <typename Word, int Depth>
void gather_lane(const capture::Registers& registers, int lane, std::int64_t first_k, Tensor& a, Tensor& b) {
  constexpr int run = 4 / sizeof(Word);
  const std::int64_t depth = a.shape()[1];
  for (int i = 0; i < Depth / 2; ++i) {
    const int word = i / run;
    const int shift = 8 * sizeof(Word) * (i % run);
    const std::int64_t k = first_k + (lane % 4) * run + i % run;
    a.set_bits((lane / 4 + 8 * (word % 2)) * depth + k + (word / 2) * 4 * run,
               static_cast<Word>(registers.a[word] >> shift));
    if (i < Depth / 4)
      b.set_bits((lane / 4) * depth + k + word * 4 * run, static_cast<Word>(registers.b[word] >> shift));
  }
}

template <typename Word, int Depth, typename Operands>
Tensor run_tiles(const Operands& operands, const Format& format, const float* acc_init, GemmOptions options) {
  Tensor d(f32, {operands.rows(), operands.columns()});
  const std::int64_t depth = (operands.depth() + Depth - 1) / Depth * Depth;
  const auto place = [](int lane, int i) { return (lane / 4 + 8 * (i / 2)) * 8 + 2 * (lane % 4) + i % 2; };
  for (int tile = 0; tile < (operands.rows() + 15) / 16 * ((operands.columns() + 7) / 8); ++tile) {
    const auto run = [&](int lane, const auto& call) {
      capture::compute_tile(ModelMma<Word, Depth>{call}, operands, acc_init,
                            reinterpret_cast<float*>(d.mutable_data()), tile, lane);
    };
    Tensor a(format, {16, depth});
    Tensor b(format, {8, depth});
    options.acc_init = Tensor(f32, {16, 8});
    for (int lane = 0; lane < 32; ++lane) {
      std::int64_t k = 0;
      run(lane, [&](const capture::Registers& registers) {
        gather_lane<Word, Depth>(registers, lane, std::exchange(k, k + Depth), a, b);
        for (int i = 0; i < 4; ++i)
          options.acc_init->set_bits(place(lane, i), std::bit_cast<std::uint32_t>(registers.accumulator[i]));
      });
    }
    const Tensor sums = gemm(a, b, options);
    for (int lane = 0; lane < 32; ++lane) {
      run(lane, [&](capture::Registers& registers) {
        for (int i = 0; i < 4; ++i) registers.accumulator[i] = static_cast<float>(sums.value(place(lane, i)));
      });
    }
  }
  return d;
}

template <typename Word, int Depth>
void expect_tiled_gemm(const Format& format) {
  const Tensor a = internal::normal_tensor(format, {19, 75}, 1);
  const Tensor b = internal::normal_tensor(format, {11, 75}, 2);
  const Tensor c = internal::normal_tensor(f32, {19, 11}, 3);
  const GemmOptions options{.arch = "sm89",
                            .instruction = "mma.m16n8k" + std::to_string(Depth),
                            .transpose_b = true,
                            .acc_init = c};
  const capture::GemmOperands<Word> operands{
      {19, 11, 75}, reinterpret_cast<const Word*>(a.data()), reinterpret_cast<const Word*>(b.data())};
  const Tensor d =
      run_tiles<Word, Depth>(operands, format, reinterpret_cast<const float*>(c.data()), options);
  EXPECT_EQ(codes_of(d), codes_of(gemm(a, b, options))) << format.name;
}

TEST(CaptureKernels, TheGemmIsOneChain) {
  expect_tiled_gemm<std::uint16_t, 8>(f16);
  expect_tiled_gemm<std::uint16_t, 16>(bf16);
  expect_tiled_gemm<std::uint32_t, 8>(tf32);
  expect_tiled_gemm<std::uint8_t, 32>(e4m3);
}

TEST(CaptureKernels, TheConvolutionIsAGemmOverUnfoldedPatches) {
  const capture::ConvSizes z{.n = 2,
                             .h = 7,
                             .w = 6,
                             .c = 5,
                             .k = 9,
                             .r = 3,
                             .s = 2,
                             .p = 4,
                             .q = 7,
                             .stride_h = 2,
                             .stride_w = 1,
                             .pad_h = 1,
                             .pad_w = 2,
                             .dilation_h = 1,
                             .dilation_w = 3};
  const Tensor x = internal::normal_tensor(bf16, {z.n, z.h, z.w, z.c}, 1);
  const Tensor filters = internal::normal_tensor(bf16, {z.k, z.r * z.s * z.c}, 2);

  // Patches are a strided view of the padded image.
  Tensor padded(bf16, {z.n, z.h + 2 * z.pad_h, z.w + 2 * z.pad_w, z.c});
  Tensor inside = padded.slice(1, z.pad_h, z.h).slice(2, z.pad_w, z.w);
  for (std::int64_t i = 0; i < x.size(); ++i) inside.set_bits(i, x.bits(i));
  const Shape& step = padded.strides();
  const Tensor patches = Tensor::view(padded.data(), bf16, {z.n, z.p, z.q, z.r, z.s, z.c},
                                      {step[0], step[1] * z.stride_h, step[2] * z.stride_w,
                                       step[1] * z.dilation_h, step[2] * z.dilation_w, 1});
  const Tensor unfolded = Tensor::from_bits(bf16, {z.n * z.p * z.q, z.r * z.s * z.c}, codes_of(patches));

  const GemmOptions options{.arch = "sm80", .transpose_b = true};
  const capture::ConvOperands<std::uint16_t> operands{z, reinterpret_cast<const std::uint16_t*>(x.data()),
                                                      reinterpret_cast<const std::uint16_t*>(filters.data())};
  const Tensor y = run_tiles<std::uint16_t, 16>(operands, bf16, nullptr, options);
  EXPECT_EQ(codes_of(y), codes_of(gemm(unfolded, filters, options)));
}

}  // namespace
}  // namespace lastbit::test
