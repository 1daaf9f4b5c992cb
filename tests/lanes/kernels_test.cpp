#include "kernels.cu"

#include <cfenv>
#include <lastbit/warp.hpp>

#include "testing.hpp"

namespace lastbit::test {
namespace {

using testing::ElementsAre;

TEST(Lanes, EachThreadRunsOnceAndWarpsCountXFastest) {
  ManagedVector<unsigned> out(std::size_t{12} * 60);
  launch(number_threads, {.arch = "sm80", .grid = {2, 3, 2}, .block = {5, 4, 3}}, out.data());
  for (unsigned i = 0; i < out.size(); ++i) ASSERT_EQ(out[i], 1000 * (i / 60) + i % 60 / 32 * 32) << i;
}

// The judge is the pseudo-code of shfl.sync in the PTX ISA, with the operand c that CUDA's header gives it.
TEST(Lanes, ShufflesFollowThePtxIsa) {
  ManagedVector<int4> out(32);
  for (const int width : {1, 2, 4, 8, 16, 32}) {
    for (int argument = -1; argument < 34; ++argument) {
      launch(exchange, {.arch = "sm80", .block = 32}, width, argument, out.data());
      const int b = argument & 31;
      const int segment = 32 - width;
      for (int lane = 0; lane < 32; ++lane) {
        const int lowest = lane & segment;
        const int highest = lowest | (31 & ~segment);
        const auto if_within = [&](int source) { return source <= highest ? source : lane; };
        ASSERT_THAT((std::array{out[lane].x, out[lane].y, out[lane].z, out[lane].w}),
                    ElementsAre(lowest | (b & ~segment), lane - b >= lowest ? lane - b : lane,
                                if_within(lane + b), if_within(lane ^ b)))
            << "width " << width << ", argument " << argument << ", lane " << lane;
      }
    }
  }
}

std::vector<std::uint64_t> rows_of_op(std::initializer_list<const char*> unary,
                                      std::initializer_list<const char*> binary, const Tensor& a,
                                      const Tensor& b) {
  std::vector<std::uint64_t> codes;
  for (const char* name : unary) std::ranges::copy(all_codes(op(name, {a})), std::back_inserter(codes));
  for (const char* name : binary) std::ranges::copy(all_codes(op(name, {a, b})), std::back_inserter(codes));
  return codes;
}

TEST(Lanes, ApproximateFunctionsGiveTheBitsOfOp) {
  const Tensor a = seeded(formats::f32, {64}, 1);
  const Tensor b = seeded(formats::f32, {64}, 2);
  OnDevice out(formats::f32, {18, 64});
  launch(approximate, {.arch = "sm80", .block = 64}, OnDevice(a), OnDevice(b), out);
  EXPECT_EQ(out.codes(),
            rows_of_op({"__expf", "__exp10f", "__logf", "__log2f", "__log10f", "__sinf", "__cosf", "__tanf",
                        "__tanhf", "rsqrtf", "expf", "exp2f", "__sinf", "__cosf", "lg2.approx.ftz.f32"},
                       {"__powf", "__fdividef", "div.full.f32"}, a, b));

  const Tensor c = cast(a, formats::f16);
  const Tensor d = cast(b, formats::f16);
  OnDevice pairs(formats::f16, {11, 64});
  launch(approximate_pairs, {.arch = "sm80", .block = 32}, OnDevice(c), OnDevice(d), pairs);
  EXPECT_EQ(pairs.codes(), rows_of_op({"exp", "exp2", "exp10", "log", "log2", "log10", "rcp", "rsqrt", "sqrt",
                                       "ex2.approx.f16"},
                                      {"div"}, c, d));
}

TEST(Lanes, HostCodeKeepsTheHostsExponential) {
  for (int step = -64; step < 64; ++step) {
    const float x = static_cast<float>(step) / 7;
    EXPECT_EQ(std::expf(x), std::exp(x));
    EXPECT_EQ(::exp2f(x), std::exp2(x));
  }
}

TEST(Lanes, VotesCoverTheirMaskAndBarriersTheBlock) {
  ManagedVector<unsigned> out(std::size_t{7} * 64);
  launch(vote, {.arch = "sm80", .block = 64}, out.data());
  EXPECT_THAT(std::vector(&out[7 * 3], &out[7 * 4]), ElementsAre(0x9249, 1, 0, 2, 32, 0, 1));
  EXPECT_THAT(std::vector(&out[7 * 50], &out[7 * 51]), ElementsAre(0x49240000, 0, 1, 1, 32, 0, 1));
}

TEST(Lanes, AMissingBarrierShowsAsADifferenceBetweenTheOrders) {
  const auto run = [](bool with_barrier, bool reverse) {
    OnDevice values(seeded(formats::f32, {1024}, 1));
    launch(rotate, {.arch = "sm80", .block = 1024, .shared_bytes = 4096, .reverse = reverse}, with_barrier,
           values);
    return values.codes();
  };
  std::vector<std::uint64_t> rotated = all_codes(seeded(formats::f32, {1024}, 1));
  std::ranges::rotate(rotated, rotated.begin() + 1);
  EXPECT_EQ(run(true, false), rotated);
  EXPECT_EQ(run(true, true), rotated);
  EXPECT_EQ(run(false, false)[0], 0xffffffff);
  EXPECT_EQ(run(false, true)[0], rotated[0]);
}

TEST(Lanes, AtomicsFlushInGlobalMemoryAlone) {
  ManagedVector<int> counters(4);
  OnDevice sums(formats::f32, {2});
  launch(use_atomics, {.arch = "sm80", .block = 64}, counters.data(), sums);
  EXPECT_THAT(counters, ElementsAre(63 * 64 / 2, 50, 1, 1));
  EXPECT_THAT(sums.codes(), ElementsAre(0, 64));
}

TEST(Lanes, KernelsRoundToNearestWhateverTheCallerHasSet) {
  volatile float sum = 1;
  std::fesetround(FE_UPWARD);
  launch(+[](volatile float* x) { *x = *x + 0x1p-30F; }, {.arch = "sm80"}, &sum);
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(sum, 1);
}

TEST(Lanes, ScalarsGiveTheBitsOfCastAndOp) {
  constexpr int count = 1024;
  const Tensor x =
      generate(formats::f32, {count}, {.pattern = Pattern::mixed, .seed = 1, .target = formats::f16});
  const Tensor y =
      generate(formats::f32, {count}, {.pattern = Pattern::mixed, .seed = 2, .target = formats::e4m3});
  OnDevice out(formats::u32, {count, scalar_results});
  launch(use_scalars, {.arch = "sm100", .grid = count / 64, .block = 64}, OnDevice(x), OnDevice(y), out);

  using enum Rounding;
  constexpr Profile cuda{Vendor::cuda};
  const auto to = [&](const Format& format, const Tensor& from, Rounding mode = nearest_even) {
    return cast(from, format, {.round = mode, .like = cuda});
  };
  const Tensor low = to(formats::f16, x);
  const Tensor high = to(formats::f16, y);
  const std::array<Tensor, scalar_results> golden{to(formats::f16, x, up),
                                                  to(formats::bf16, x, down),
                                                  op("mul", {x, y}, {.round = toward_zero, .like = cuda}),
                                                  op("fma", {x, y, x}, {.round = down, .like = cuda}),
                                                  op("max", {x, y}, {.like = cuda}),
                                                  to(formats::s32, x, up),
                                                  op("sub", {low, high}, {.like = cuda}),
                                                  op("fma", {high, high, high}, {.like = cuda}),
                                                  op("lt", {low, high}),
                                                  op("ge", {low, high}),
                                                  op("unordered", {low, low}),
                                                  to(formats::f16, to(formats::s32, x, up)),
                                                  to(formats::e4m3, x),
                                                  to(formats::e4m3, y),
                                                  to(formats::f16, to(formats::e4m3, y)),
                                                  op("mul", {high, high}, {.like = cuda, .sat = true}),
                                                  to(formats::tf32, x, nearest_away),
                                                  to(formats::e2m1, y),
                                                  to(formats::f16, to(formats::e2m1, x))};
  const std::vector<std::uint64_t> got = out.codes();
  for (int i = 0; i < count * scalar_results; ++i) {
    ASSERT_EQ(got[i], golden[i % scalar_results].bits(i / scalar_results))
        << "result " << i % scalar_results << " of element " << i / scalar_results;
  }
}

template <int M, int N, int K, typename Input, typename Sum, typename Stored = Input>
void expect_wmma(const char* arch, const Format& input, const Format& sum) {
  constexpr int m = 32, n = 64, k = 32;
  const Tensor a = seeded(input, {m, k}, 1);
  const Tensor b = seeded(input, {n, k}, 2);
  const Tensor c = seeded(sum, {n, m}, 3);
  OnDevice d(sum, {m, n});
  launch(wmma_gemm<M, N, K, Input, Sum, Stored>, {.arch = arch, .grid = {n / N, m / M}, .block = 32}, m, n, k,
         OnDevice(a), OnDevice(b), OnDevice(c), d);
  const GemmOptions options{.arch = arch,
                            .instruction = "wmma",
                            .acc_format = sum,
                            .transpose_b = true,
                            .acc_init = c.transposed()};
  EXPECT_EQ(d.codes(), all_codes(gemm(a, b, options))) << arch << ' ' << input.name;
}

TEST(Lanes, WmmaGivesTheBitsOfGemm) {
  expect_wmma<16, 16, 16, half, float>("sm70", formats::f16, formats::f32);
  expect_wmma<8, 32, 16, half, half>("sm75", formats::f16, formats::f16);
  expect_wmma<32, 8, 16, nv_bfloat16, float>("sm80", formats::bf16, formats::f32);
  expect_wmma<16, 16, 8, wmma::precision::tf32, float, float>("sm90", formats::tf32, formats::f32);
  expect_wmma<32, 8, 16, signed char, int>("sm75", formats::s8, formats::s32);
  expect_wmma<8, 8, 4, double, double>("sm80", formats::f64, formats::f64);
}

TEST(Lanes, MatricesMoveTransposed) {
  const Tensor matrix = seeded(formats::u16, {8, 8}, 1, Pattern::counting);
  OnDevice out(formats::u16, {2, 8, 8});
  launch(transpose, {.arch = "sm90", .block = 32}, OnDevice(matrix), out);
  std::vector<std::uint64_t> twice(128);
  for (int i = 0; i < 128; ++i) twice[i] = matrix.transposed().bits(i % 64);
  EXPECT_EQ(out.codes(), twice);
}

Registers words_of(const Tensor& tensor) {
  return {reinterpret_cast<const std::uint32_t*>(tensor.data()),
          static_cast<std::size_t>(tensor.size()) * tensor.format().bytes() / 4};
}

std::vector<std::uint64_t> executed(const char* arch, const char* spelling, const MmaOperands& operands,
                                    const Format& format) {
  Tensor d(format, {std::ssize(operands.c) * 4 / format.bytes()});
  MmaInstruction(arch, spelling)
      .execute(operands, {reinterpret_cast<std::uint32_t*>(d.mutable_data()), operands.c.size()});
  return all_codes(d);
}

TEST(Lanes, WideSparseAndScaledFormsGetTheirOperands) {
  const LaunchOptions warp{.arch = "sm80", .block = 32};
  const Tensor wide = seeded(formats::f64, {64}, 1);
  const Tensor wide_a = wide.slice(0, 0, 32);
  const Tensor wide_b = wide.slice(0, 32, 32);
  OnDevice wide_d(wide);
  launch(multiply_f64, warp, OnDevice(wide_a), OnDevice(wide_b), wide_d);
  EXPECT_EQ(wide_d.codes(),
            executed("sm80", "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64",
                     {.a = words_of(wide_a), .b = words_of(wide_b), .c = words_of(wide)}, formats::f64));

  const Tensor a = seeded(formats::f16, {256}, 2);
  const Tensor b = seeded(formats::f16, {256}, 3);
  const Tensor c = seeded(formats::f32, {128}, 4);
  std::array<std::uint32_t, 32> metadata{};
  std::array<std::uint32_t, 32> scales_a{};
  std::array<std::uint32_t, 32> scales_b{};
  std::array<uint2, 32> scales{};
  for (int lane = 0; lane < 32; ++lane) {
    metadata[lane] = std::rotl(0x489cde4eU, 4 * lane);
    scales[lane] = {scales_a[lane] = 0x70747880 + lane * 0x10101, scales_b[lane] = 0x7a7b7c7d - lane};
  }
  OnDevice sparse_d(c);
  launch(multiply_sparse, warp, OnDevice(a), OnDevice(b), metadata.data(), sparse_d);
  EXPECT_EQ(sparse_d.codes(),
            executed("sm80", "mma.sp::ordered_metadata.sync.aligned.m16n8k32.row.col.f32.f16.f16.f32",
                     {.a = words_of(a),
                      .b = words_of(b),
                      .c = words_of(c),
                      .metadata = metadata,
                      .sparsity_selector = 1},
                     formats::f32));

  OnDevice scaled_d(c);
  launch(multiply_scaled, {.arch = "sm120", .block = 32}, OnDevice(a), OnDevice(b), scales.data(), scaled_d);
  EXPECT_EQ(scaled_d.codes(), executed("sm120", SCALED_SPELLING,
                                       {.a = words_of(a),
                                        .b = words_of(b).first(64),
                                        .c = words_of(c),
                                        .scale_a = {scales_a, 2, 1},
                                        .scale_b = {scales_b, 0, 3}},
                                       formats::f32));
}

}  // namespace
}  // namespace lastbit::test
