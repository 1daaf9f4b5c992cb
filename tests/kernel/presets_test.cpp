// Each library's rule, against what its source says, put together from single instructions.
#include "kernel/presets.hpp"

#include <cmath>

#include "inputs/generate.hpp"
#include "kernel/plan.hpp"
#include "options/schedule.hpp"
#include "support/slow_kernel.hpp"
#include "support/testing.hpp"

namespace lastbit::test::presets {
namespace {

using internal::LibraryChoice;
using internal::normal_tensor;
using Deal = Schedule::Deal;
using Merge = Schedule::Merge;
using Order = Schedule::ScaleOrder;
using Tf32 = Schedule::Tf32;

constexpr auto partial_first = Schedule::PartialTile::first;

struct Product {
  Tensor a;
  Tensor b;

  Product(const Format& format, std::int64_t k, std::int64_t m = 6, std::int64_t n = 7)
      : a(normal_tensor(format, {m, k}, 1)), b(normal_tensor(format, {k, n}, 2)) {}

  [[nodiscard]] GemmOptions scaled(GemmOptions options, std::int64_t blocks = 1) const {
    options.scale_a = normal_tensor(f32, {a.shape()[0], blocks}, 3);
    options.scale_b = normal_tensor(f32, {blocks, b.shape()[1]}, 4);
    return options;
  }

  [[nodiscard]] Tensor slow(const GemmOptions& options) const {
    if (!options.schedule.tf32) return slow_kernel(a, b, options);
    return slow_kernel(a.reinterpreted(tf32), b.reinterpreted(tf32), options);
  }

  // The slices between these cuts, each by the slow kernel, added first to last.
  [[nodiscard]] Tensor cut_at(std::vector<std::int64_t> cuts, const GemmOptions& slice) const {
    cuts.push_back(a.shape()[1]);
    Tensor total(f32, {a.shape()[0], b.shape()[1]});
    std::int64_t first = 0;
    for (const std::int64_t end : cuts) {
      const Tensor part = slow_kernel(a.slice(1, first, end - first), b.slice(0, first, end - first), slice);
      for (std::int64_t i = 0; i < total.size(); ++i) {
        const float sum = static_cast<float>(total.value(i)) + static_cast<float>(part.value(i));
        total.set_bits(i, std::bit_cast<std::uint32_t>(sum));
      }
      first = end;
    }
    return total;
  }

  [[nodiscard]] testing::AssertionResult gives(const Tensor& wanted, GemmOptions options) const {
    for (const Path path : {Path::tuned, Path::plain}) {
      options.path = path;
      if (codes_of(gemm(options.transpose_a ? a.transposed().copy() : a,
                        options.transpose_b ? b.transposed().copy() : b, options)) != codes_of(wanted)) {
        return testing::AssertionFailure()
               << "the " << (path == Path::tuned ? "tuned" : "plain") << " path differs";
      }
    }
    return testing::AssertionSuccess();
  }

  [[nodiscard]] std::vector<LibraryChoice> choices(const std::string& kernel,
                                                   const GemmOptions& options) const {
    return internal::library_choices(kernel, internal::make_problem(a, b, options), options.schedule,
                                     !options.instruction.empty());
  }

  [[nodiscard]] bool may_give(const Tensor& wanted, const GemmOptions& options) const {
    internal::Problem problem = internal::make_problem(a, b, options);
    return std::ranges::any_of(choices(options.kernel, options), [&](const LibraryChoice& choice) {
      problem.schedule = choice.schedule;
      problem.instruction = choice.instruction;
      return refusal([&] { (void)internal::make_plan(problem); }).empty() &&
             codes_of(internal::solve(problem, {.threads = 1})) == codes_of(wanted);
    });
  }
};

Tensor stored_as(const Tensor& tensor, const Format& format) {
  Tensor wide(format, tensor.shape());
  for (std::int64_t i = 0; i < wide.size(); ++i) wide.set_bits(i, from_double(tensor.value(i), format).code);
  return wide;
}

TEST(Triton, PromotesHopperFp8OnlyIfTheDotIsAddedAfterwards) {
  const Product fp8(e4m3, 640);
  const GemmOptions triton{.arch = "sm90", .kernel = "triton"};
  EXPECT_TRUE(fp8.gives(fp8.slow({.arch = "sm90"}), triton));
  for (const std::int64_t block_k : {32, 64, 128, 256})
    EXPECT_TRUE(fp8.may_give(fp8.slow({.arch = "sm90", .schedule = {.promote_every = block_k}}), triton))
        << block_k;

  const Product half(bf16, 640);
  EXPECT_TRUE(half.gives(half.slow({.arch = "sm90"}), triton));
  for (const LibraryChoice& choice : half.choices("triton", triton))
    EXPECT_FALSE(choice.schedule.promote_every);
}

TEST(Triton, WidensFp8ForSmallTiles) {
  for (const std::string arch : {"sm90", "sm100"}) {
    // Normal values sum all but exactly on sm100, so these are spread over the whole range.
    Product fp8(e5m2, 1500);
    for (std::int64_t i = 0; i < fp8.a.size(); ++i) fp8.a.set_bits(i, i * 37 % 121 + i % 2 * 128);
    const Tensor wanted =
        slow_kernel(stored_as(fp8.a, f16), stored_as(fp8.b, f16), {.arch = arch, .instruction = "mma"});
    EXPECT_NE(codes_of(wanted), codes_of(fp8.slow({.arch = arch})));
    EXPECT_TRUE(fp8.gives(wanted, {.arch = arch, .kernel = "triton", .schedule = {.widen = f16}}));
    EXPECT_TRUE(fp8.may_give(wanted, {.arch = arch, .kernel = "triton"}));
  }
}

TEST(Triton, UsesNoMatrixUnitBeforeAmpere) {
  for (const Format& format : {f16, f32}) {
    const Product product(format, 200);
    Tensor wanted(f32, {6, 7});
    for (std::int64_t i = 0; i < wanted.size(); ++i) {
      float sum = 0;
      for (std::int64_t k = 0; k < 200; ++k) {
        sum = std::fma(static_cast<float>(product.a.value(i / 7 * 200 + k)),
                       static_cast<float>(product.b.value(k * 7 + i % 7)), sum);
      }
      wanted.set_bits(i, std::bit_cast<std::uint32_t>(sum));
    }
    EXPECT_TRUE(product.gives(wanted, {.arch = "sm75", .kernel = "triton"}));
    EXPECT_TRUE(product.gives(wanted, {.arch = "sm70", .kernel = "triton"}));
    EXPECT_TRUE(product.gives(wanted, {.arch = "sm90", .instruction = "fma", .kernel = "triton"}));
  }
}

TEST(Triton, Tf32x3RunsThreeChainsInEachDot) {
  const Product words(f32, 100);
  const Schedule dots{.tf32 = Tf32::split_triton, .k_tile = 32};
  const Tensor wanted = words.slow({.arch = "sm80", .schedule = dots});
  EXPECT_TRUE(words.gives(wanted, {.arch = "sm80", .kernel = "triton", .schedule = dots}));
  EXPECT_TRUE(words.may_give(wanted, {.arch = "sm80", .kernel = "triton"}));
  EXPECT_FALSE(words.gives(wanted, {.arch = "sm80", .schedule = {.tf32 = Tf32::split, .promote_every = 32}}));

  // A dot that is longer than what is read at once.
  const Product deep(f32, 3000, 1, 2);
  const GemmOptions long_dots{.arch = "sm90", .schedule = {.tf32 = Tf32::split_triton, .k_tile = 2048}};
  EXPECT_TRUE(deep.gives(deep.slow(long_dots), long_dots));
}

TEST(Triton, Tf32x3RoundsItsBigPartAndKeepsAnInfinity) {
  const auto times_one = [](std::uint64_t word, Tf32 how) {
    return gemm(Tensor::from_bits(f32, {1, 1}, {word}), Tensor::from_bits(f32, {1, 1}, {0x3f800000}),
                {.arch = "sm90", .schedule = {.tf32 = how}})
        .bits(0);
  };
  // 1 + 2^-11 + 2^-23 is 1 + 2^-10 less 4095 places, of which the unit keeps 4094. CUTLASS rounds 4097 to
  // 4096.
  EXPECT_EQ(times_one(0x3f801001, Tf32::split_triton), 0x3f801002U);
  EXPECT_EQ(times_one(0x3f801001, Tf32::split), 0x3f801000U);
  EXPECT_EQ(times_one(0x7f800000, Tf32::split_triton), 0x7f800000U);
  EXPECT_EQ(times_one(0x7f800000, Tf32::split), 0x7fffffffU);
  EXPECT_EQ(times_one(0x7fc00000, Tf32::split_triton), 0x7fffffffU);
}

TEST(Widen, KeepsEveryCodeAndMixesFormats) {
  for (const Format& format : {e4m3, e5m2, e2m1, s8}) {
    Tensor codes(format, {std::int64_t{1} << format.bits(), 1});
    for (std::int64_t code = 0; code < codes.size(); ++code) codes.set_bits(code, code);
    const Tensor b = normal_tensor(f16, {1, 3}, 1);
    for (const Path path : {Path::tuned, Path::plain}) {
      EXPECT_EQ(codes_of(gemm(codes, b, {.arch = "sm80", .schedule = {.widen = f16}, .path = path})),
                codes_of(slow_kernel(stored_as(codes, f16), b, {.arch = "sm80"})));
    }
  }
  const Product half(bf16, 70);
  EXPECT_TRUE(half.gives(slow_kernel(stored_as(half.a, tf32), stored_as(half.b, tf32), {.arch = "sm80"}),
                         {.arch = "sm80", .schedule = {.widen = tf32}}));
}

TEST(Widen, RefusesWhatIsNotExact) {
  const auto run = [](const Format& format, const Schedule& schedule) {
    return gemm(Tensor(format, {1, 8}), Tensor(format, {8, 1}), {.arch = "sm90", .schedule = schedule});
  };
  EXPECT_REFUSED(run(bf16, {.widen = f16}), "--widen f16 cannot hold every value of bf16");
  EXPECT_REFUSED(run(e5m2, {.widen = e4m3}), "cannot hold every value of e5m2");
  EXPECT_REFUSED(run(f16, {.widen = f32}), "give --instruction fma");
  EXPECT_REFUSED(run(f32, {.tf32 = Tf32::rna, .widen = f64}), "leave out one of them");
  EXPECT_REFUSED(run(f32, {.tf32 = Tf32::split_triton, .promote_every = 0}), "--promote-every cannot be 0");
}

TEST(ScaledMm, TakesTheScalesOfRowsFirstUnlessItSwapsTheOperands) {
  struct Row {
    std::int64_t m;
    std::int64_t n;
    bool swaps;
  };
  for (const auto& [m, n, swaps] : {Row{128, 256, true},
                                    {256, 128, false},
                                    {6, 7, false},
                                    {65, 7, true},
                                    {256, 256, true},
                                    {7, 3072, false},
                                    {7, 2816, true},
                                    {3072, 7, true},
                                    {192, 4096, true},
                                    {4096, 192, false},
                                    {1088, 1152, true},
                                    {1152, 1088, false},
                                    {4096, 4096, false},
                                    {4096, 4352, true},
                                    {8192, 2176, true},
                                    {4096, 2176, false}}) {
    const Product whole(e4m3, 160, m, n);
    for (const std::string arch : {"sm90", "sm100", "sm120"}) {
      GemmOptions options = whole.scaled({.arch = arch, .kernel = "scaled-mm", .window = {{0, 6}, {0, 7}}});
      const Tensor wanted = slow_kernel(
          whole.a.slice(0, 0, 6), whole.b.slice(1, 0, 7),
          {.arch = arch,
           .schedule = {.promote_every = arch == "sm90" ? 128 : 0,
                        .scale_order = swaps && arch != "sm120" ? Order::b_first : Order::a_first},
           .scale_a = options.scale_a->slice(0, 0, 6),
           .scale_b = options.scale_b->slice(1, 0, 7)});
      EXPECT_TRUE(whole.gives(wanted, options)) << arch << ' ' << m << ' ' << n;
      EXPECT_EQ(whole.choices("scaled-mm", options).at(0).schedule.scale_order == Order::b_first,
                swaps && arch != "sm120");
    }
  }
}

TEST(ScaledMm, MayTakeItsScalesInAnyOrder) {
  const Product fp8(e4m3, 300);
  for (const Order order : {Order::a_first, Order::b_first, Order::together}) {
    const Tensor wanted =
        fp8.slow(fp8.scaled({.arch = "sm90", .schedule = {.promote_every = 128, .scale_order = order}}));
    EXPECT_TRUE(fp8.may_give(wanted, fp8.scaled({.arch = "sm90", .kernel = "scaled-mm"})));
  }
}

TEST(ScaledMm, RunsCutlass2OnAda) {
  for (const auto& [m, tile] : {std::pair(256, 128), {257, 64}}) {
    const Product fp8(e4m3, 336, m, 2);
    Schedule wanted{
        .k_tile = tile, .partial_tile = partial_first, .warps_k = tile / 64, .scale_order = Order::a_first};
    EXPECT_TRUE(fp8.gives(fp8.slow(fp8.scaled({.arch = "sm89", .schedule = wanted})),
                          fp8.scaled({.arch = "sm89", .kernel = "scaled-mm-fast"})));
    wanted.promote_every = 64;
    wanted.promote_first = 32;
    EXPECT_TRUE(fp8.gives(fp8.slow(fp8.scaled({.arch = "sm89", .schedule = wanted})),
                          fp8.scaled({.arch = "sm89", .kernel = "scaled-mm"})));
  }
}

TEST(Cutlass3, GivesItsFirstSlicesOneTileMore) {
  const Product half(bf16, 640);
  const Tensor wanted = half.cut_at({192, 384, 512}, {.arch = "sm90"});
  EXPECT_TRUE(half.gives(wanted, {.arch = "sm90", .kernel = "cutlass3", .schedule = {.split_k = 4}}));
  EXPECT_TRUE(half.may_give(wanted, {.arch = "sm90", .kernel = "cutlass3"}));

  const Product fp8(e4m3, 800);
  EXPECT_TRUE(fp8.gives(fp8.cut_at({384, 640}, {.arch = "sm90", .schedule = {.promote_every = 128}}),
                        {.arch = "sm90", .kernel = "cutlass3", .schedule = {.k_tile = 128, .split_k = 3}}));
}

TEST(Cutlass3, AppliesTwoScalesOfLinesInTurn) {
  const Product fp8(e4m3, 640);
  const auto by_hand = [&](const std::string& arch, Order order) {
    return fp8.scaled({.arch = arch, .schedule = {.promote_every = 128, .scale_order = order}}, 5);
  };
  GemmOptions options = fp8.scaled({.arch = "sm90", .kernel = "cutlass3"}, 5);
  EXPECT_TRUE(fp8.gives(fp8.slow(by_hand("sm90", Order::a_first)), options));
  EXPECT_TRUE(fp8.gives(fp8.slow(by_hand("sm100", Order::together)),
                        fp8.scaled({.arch = "sm100", .kernel = "cutlass3"}, 5)));

  GemmOptions split = by_hand("sm90", Order::a_first);
  split.schedule.split_k = options.schedule.split_k = 2;
  split.schedule.split_k_grain = 384;
  EXPECT_TRUE(fp8.gives(fp8.slow(split), options));

  // With one scale for 128 columns, it multiplies the two first.
  options.schedule = {};
  options.scale_b = options.scale_b->slice(1, 0, 1);
  GemmOptions repeated = by_hand("sm90", Order::together);
  for (std::int64_t i = 0; i < 35; ++i) repeated.scale_b->set_bits(i, options.scale_b->bits(i / 7));
  EXPECT_TRUE(fp8.gives(fp8.slow(repeated), options));
}

TEST(Cutlass3, TakesF32AndLeavesItsRoundingOpen) {
  const Product words(f32, 200);
  const GemmOptions options{.arch = "sm90", .kernel = "cutlass3"};
  EXPECT_TRUE(words.gives(words.slow({.arch = "sm90", .schedule = {.tf32 = Tf32::rne}}), options));
  EXPECT_TRUE(words.may_give(words.slow({.arch = "sm90", .schedule = {.tf32 = Tf32::truncate}}), options));
  EXPECT_TRUE(words.gives(words.slow({.arch = "sm90", .instruction = "fma"}),
                          {.arch = "sm90", .instruction = "fma", .kernel = "cutlass3"}));
}

TEST(Cutlass2, HasThreeRulesForASplit) {
  const Product half(f16, 1000);
  const GemmOptions slice{.arch = "sm80", .schedule = {.k_tile = 32, .partial_tile = partial_first}};
  for (const auto& [cuts, rule] : {std::pair(std::vector<std::int64_t>{336, 672}, Schedule{}),
                                   {{352, 704}, {.split_k_grain = 32}},
                                   {{320, 640}, {.split_k_deal = Deal::rounded_down}}}) {
    const Tensor wanted = half.cut_at(cuts, slice);
    const Schedule stated = internal::filled_in(rule, {.k_tile = 32, .split_k = 3});
    EXPECT_TRUE(half.gives(wanted, {.arch = "sm80", .kernel = "cutlass2", .schedule = stated})) << cuts[0];
    EXPECT_TRUE(half.may_give(wanted, {.arch = "sm80", .kernel = "cutlass2"})) << cuts[0];
  }
  // The parallel kernel keeps its partial sums in f32.
  EXPECT_TRUE(half.gives(stored_as(half.cut_at({320, 640}, slice), f16),
                         {.arch = "sm80",
                          .out_format = f16,
                          .kernel = "cutlass2",
                          .schedule = {.k_tile = 32, .split_k = 3, .split_k_deal = Deal::rounded_down}}));
}

TEST(Cutlass2, AlignsSlicesToCacheLinesOnlyIfAnOperandRunsAlongK) {
  const Product half(f16, 1024);
  const GemmOptions slice{.arch = "sm80", .schedule = {.partial_tile = partial_first}};
  const Tensor aligned = half.cut_at({384, 768}, slice);
  GemmOptions options{.arch = "sm80", .kernel = "cutlass2", .schedule = {.split_k = 3}};
  EXPECT_TRUE(half.gives(aligned, options));
  options.transpose_a = true;
  EXPECT_TRUE(half.gives(half.cut_at({344, 688}, slice), options));
  options.transpose_b = true;
  EXPECT_TRUE(half.gives(aligned, options));
}

TEST(Cutlass2, PromotesOnceInEachTileOfEachWarp) {
  const Product fp8(e4m3, 640);
  const Tensor wanted = fp8.slow(
      {.arch = "sm89", .schedule = {.k_tile = 128, .warps_k = 2, .promote_every = 64, .promote_first = 32}});
  EXPECT_TRUE(
      fp8.gives(wanted, {.arch = "sm89", .kernel = "cutlass2", .schedule = {.k_tile = 128, .warps_k = 2}}));
  EXPECT_TRUE(fp8.may_give(wanted, {.arch = "sm89", .kernel = "cutlass2"}));
  EXPECT_REFUSED(gemm(fp8.a, fp8.b, {.arch = "sm89", .kernel = "cutlass2", .schedule = {.warps_k = 0}}),
                 "--warps-k is 0");

  const Product words(f32, 128);
  const Schedule shared{.tf32 = Tf32::split, .k_tile = 32, .warps_k = 2};
  EXPECT_TRUE(words.gives(
      words.slow({.arch = "sm80",
                  .schedule = internal::filled_in(shared, {.promote_every = 16, .promote_first = 8})}),
      {.arch = "sm80", .kernel = "cutlass2", .schedule = shared}));
}

TEST(Presets, SaturateOnlyIfThePolicyIsOpen) {
  const Tensor large = Tensor::from_bits(e4m3, {1, 1}, {0x7e});
  GemmOptions options{.arch = "sm90", .out_format = e4m3, .kernel = "cublaslt"};
  EXPECT_EQ(gemm(large, large, options).value(0), 448);
  options.out_overflow_stated = true;
  EXPECT_TRUE(std::isnan(gemm(large, large, options).value(0)));
}

RC_GTEST_PROP(LibraryChoices, StartWithThePresetAndKeepWhatIsStated, ()) {
  const Product product(draw_from(std::vector{e4m3, e4m3, f16, f32}), 128 * draw(1, 9) - 16 * draw(0, 1),
                        draw_from(std::vector{1, 3, 70, 257}), draw(1, 3));
  GemmOptions options{
      .arch = draw_from(std::vector<std::string>{"sm75", "sm89", "sm90", "sm90", "sm100", "sm120"}),
      .instruction = draw(0, 5) == 0 ? "mma" : "",
      .out_format = draw_from(std::vector{f32, bf16}),
      .kernel = draw_from(kernels()).name,
      .window = {{0, 1}, {0, 1}}};
  if (draw(0, 1) == 0)
    options = product.scaled(options, draw(0, 1) == 0 ? 1 : (product.a.shape()[1] + 127) / 128);
  if (draw(0, 2) == 0) options.schedule.k_tile = 128;
  if (draw(0, 2) == 0) options.schedule.split_k = draw(1, 5);
  if (draw(0, 5) == 0) options.schedule.scale_order = Order::b_first;
  internal::Problem problem;
  RC_PRE(refusal([&] { problem = internal::make_problem(product.a, product.b, options); }).empty());

  const std::vector<LibraryChoice> choices = product.choices(options.kernel, options);
  RC_ASSERT(to_flags(choices.at(0).schedule) == to_flags(problem.schedule));
  RC_ASSERT(choices[0].instruction.unit->info.name == problem.instruction.unit->info.name);
  RC_ASSERT(choices.size() <= 400U);
  const bool promotes = problem.schedule.promote_every > 0;
  for (const auto& [schedule, instruction] : choices) {
    RC_ASSERT(internal::filled_in(options.schedule, schedule) == schedule);
    RC_ASSERT(options.instruction.empty() || instruction.unit == problem.instruction.unit);
    RC_ASSERT(!promotes || schedule.promote_every > 0);
    RC_ASSERT(options.kernel == "cutlass2" || !schedule.split_k_format);
  }
  RC_ASSERT(
      std::ranges::is_partitioned(choices, [](const LibraryChoice& one) { return !one.schedule.split_k; }));
}

TEST(LibraryChoices, HoldEverySplitOfCublasLt) {
  const Product fp8(e4m3, 16384, 1, 1);
  const auto ada = fp8.choices("cublaslt", {.arch = "sm89"});
  const auto count = [&](std::int64_t slices, std::optional<Merge> merge) {
    return std::ranges::count_if(ada, [&](const LibraryChoice& one) {
      return one.schedule.split_k == slices && one.schedule.split_k_merge == merge &&
             one.schedule.split_k_deal == Deal::round_robin;
    });
  };
  for (std::int64_t slices = 2; slices <= 64; ++slices) {
    EXPECT_EQ(count(slices, std::nullopt), 1);
    EXPECT_EQ(count(slices, Merge::folded), slices > 2 ? 1 : 0);
  }
  EXPECT_EQ(Product(e4m3, 64).choices("cublaslt", {.arch = "sm89"}).size(), 1U);

  const Product ragged(f16, 1001);
  EXPECT_TRUE(ragged.may_give(
      ragged.cut_at({504}, {.arch = "sm90", .schedule = {.k_tile = 32, .partial_tile = partial_first}}),
      {.arch = "sm90", .kernel = "cublaslt"}));
}

TEST(LibraryChoices, ReachLargeSplitsEvenAmongManyVariants) {
  const Product fp8(e4m3, 4096, 2, 2);
  for (const std::string kernel : {"triton", "cutlass2", "cutlass3"}) {
    const auto choices = fp8.choices(kernel, fp8.scaled({.arch = "sm90"}));
    EXPECT_TRUE(std::ranges::any_of(choices, [](const LibraryChoice& one) {
      return one.schedule.split_k == 64;
    })) << kernel;
  }
}

TEST(LibraryChoices, DealTheChannelTilesOfAConvolution) {
  const Tensor x = normal_tensor(f16, {1, 192, 4, 4}, 1);
  const Tensor w = normal_tensor(f16, {2, 192, 3, 2}, 2);
  const auto problem = [&](const Schedule& schedule) {
    return internal::make_problem(x, w, {.layout = Convolution::Layout::nchw},
                                  {.arch = "sm80", .kernel = "cutlass2", .schedule = schedule});
  };
  EXPECT_THAT(internal::library_choices("cutlass2", problem({}), {}, false),
              testing::Contains(testing::Field(&LibraryChoice::schedule, problem({.split_k = 2}).schedule)));
}

TEST(LibraryChoices, AreNoneWhereTheLibraryHasNoKernel) {
  const Product half(bf16, 256);
  EXPECT_TRUE(half.choices("cutlass3", {.arch = "sm80"}).empty());
  EXPECT_TRUE(half.choices("deepgemm", {.arch = "sm90"}).empty());
  EXPECT_TRUE(half.choices("cublaslt", {.arch = "gfx942"}).empty());
  EXPECT_REFUSED(half.choices("rocblas", {.arch = "gfx942"}), "unknown kernel");
}

}  // namespace
}  // namespace lastbit::test::presets
