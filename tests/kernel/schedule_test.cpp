#include "inputs/generate.hpp"
#include "support/slow_kernel.hpp"
#include "support/testing.hpp"

namespace lastbit::test {
namespace {

using internal::normal_tensor;

RC_GTEST_PROP(Schedule, EqualsSingleInstructionsComposedByHand, ()) {
  KernelCase one = draw_kernel_case(false);
  RC_LOG() << one.options.arch << ' ' << one.a.format().name << ' ' << to_flags(one.options.schedule);
  const auto wanted = codes_of(slow_kernel(one.a, one.b, one.options));
  RC_ASSERT(codes_of(gemm(one.a, one.b, one.options)) == wanted);
  one.options.path = Path::plain;
  RC_ASSERT(codes_of(gemm(one.a, one.b, one.options)) == wanted);
}

RC_GTEST_PROP(Schedule, PlacesScalesAndAddendsWhereItSays, ()) {
  KernelCase one = draw_kernel_case(false);
  GemmOptions& options = one.options;
  Schedule& schedule = options.schedule;
  using enum Schedule::Epilogue;
  schedule.epilogue = draw_from(std::vector{cast_then_bias, cast_then_add, c_first, bias_first, both_first});
  schedule.scale_at = static_cast<Schedule::ScaleAt>(draw(0, schedule.promote_every ? 2 : 1));
  if (schedule.split_k_merge == Schedule::Merge::serial) schedule.split_k_merge.reset();
  if (!options.c) options.bias = normal_tensor(f32, {one.a.shape()[0], one.b.shape()[1]}, draw_seed());
  if (schedule.epilogue >= c_first) {
    options.alpha.reset();
    options.acc_init.reset();
    if (options.scale_a && options.scale_a->shape()[1] == 1 &&
        schedule.scale_at != Schedule::ScaleAt::promotion)
      options.scale_a = options.scale_b = std::nullopt;
  }
  RC_LOG() << options.arch << ' ' << one.a.format().name << ' ' << to_flags(schedule);
  const auto wanted = codes_of(slow_kernel(one.a, one.b, options));
  RC_ASSERT(codes_of(gemm(one.a, one.b, options)) == wanted);
  options.path = Path::plain;
  RC_ASSERT(codes_of(gemm(one.a, one.b, options)) == wanted);
}

RC_GTEST_PROP(Schedule, IsExactOnSmallWholeNumbers, ()) {
  const auto [a, b, options] = draw_kernel_case(true);
  const Tensor d = gemm(a, b, options);
  const std::int64_t k = a.shape()[1];
  const std::int64_t n = b.shape()[1];
  const auto value = [](const std::optional<Tensor>& tensor, std::int64_t at, double absent) {
    return tensor ? tensor->value(at) : absent;
  };
  const std::int64_t blocks = options.scale_a ? options.scale_a->shape()[1] : 1;
  for (std::int64_t i = 0; i < d.size(); ++i) {
    const auto scale = [&](std::int64_t block) {
      return value(options.scale_a, i / n * blocks + block, 1) * value(options.scale_b, block * n + i % n, 1);
    };
    double sum = value(options.acc_init, i, 0) * (blocks == 1 ? scale(0) : 1);
    for (std::int64_t t = 0; t < k; ++t)
      sum += a.value(i / n * k + t) * b.value(t * n + i % n) * scale(blocks == 1 ? 0 : t / 128);
    sum = options.alpha.value_or(1) * sum + options.beta.value_or(1) * value(options.c, i, 0) +
          value(options.bias, i, 0);
    RC_ASSERT(d.value(i) == (options.relu ? std::max(sum, 0.0) : sum) * options.out_scale.value_or(1));
  }
}

RC_GTEST_PROP(Schedule, AWindowHasTheBitsOfTheWhole, ()) {
  auto [a, b, options] = draw_kernel_case(false);
  Tensor wanted = gemm(a, b, options);
  for (std::size_t axis = 0; axis < 2; ++axis) {
    const std::int64_t first = draw(0, wanted.shape()[axis]);
    const std::int64_t end = draw(first, wanted.shape()[axis]);
    options.window.push_back({first, end});
    wanted = wanted.slice(axis, first, end - first);
  }
  const Tensor window = gemm(a, b, options);
  RC_ASSERT(window.shape() == wanted.shape());
  RC_ASSERT(codes_of(window) == codes_of(wanted));
}

// Blocks of the output and pieces of k end at other places than the scales' blocks do.
TEST(Schedule, ScalesOf128ColumnsEqualThoseRepeated) {
  const Tensor a = normal_tensor(e4m3, {3, 1500}, 1);
  const Tensor b = normal_tensor(e4m3, {600, 1500}, 2);
  const Tensor blocks = normal_tensor(f32, {5, 12}, 3);
  GemmOptions options{.arch = "sm90",
                      .transpose_b = true,
                      .kernel = "deepgemm",
                      .scale_a = normal_tensor(f32, {3, 12}, 4),
                      .scale_b = blocks};
  const Tensor d = gemm(a, b, options);

  Tensor repeated(f32, {12, 600});
  for (std::int64_t i = 0; i < repeated.size(); ++i)
    repeated.set_bits(i, blocks.bits(i % 600 / 128 * 12 + i / 600));
  EXPECT_EQ(codes_of(d), codes_of(slow_kernel(a, b.transposed(),
                                              {.arch = "sm90",
                                               .schedule = {.promote_every = 128},
                                               .scale_a = options.scale_a,
                                               .scale_b = repeated})));
}

RC_GTEST_PROP(Schedule, NoScheduleIsWrongUnderAnotherWithItsEpilogue, ()) {
  auto [a, b, options] = draw_kernel_case(false);
  const Tensor got = slow_kernel(a, b, options);
  const Schedule ran = options.schedule;
  RC_LOG() << options.arch << ' ' << a.format().name << ' ' << to_flags(ran);
  options.schedule = {.tf32 = ran.tf32};
  if (ran.split_k_format)
    options.schedule = {
        .tf32 = ran.tf32, .k_tile = ran.k_tile, .split_k = ran.split_k, .split_k_format = ran.split_k_format};
  options.schedule.widen = ran.widen;
  const Report report = check_gemm(a, b, got, options, {.search = false, .diagnose = false});
  RC_LOG() << to_text(report);
  RC_ASSERT(report.verdict != Verdict::wrong);
}

TEST(Schedule, AFaultInTheEpilogueIsWrong) {
  const Tensor a = normal_tensor(f16, {8, 512}, 1);
  const Tensor b = normal_tensor(f16, {512, 8}, 2);
  const GemmOptions stated{.arch = "sm90",
                           .scale_a = normal_tensor(f32, {8, 4}, 3),
                           .scale_b = normal_tensor(f32, {4, 8}, 4),
                           .alpha = 0.5,
                           .c = normal_tensor(f32, {8, 8}, 5),
                           .bias = normal_tensor(f32, {8}, 6),
                           .relu = true};
  const std::vector<std::function<void(GemmOptions&)>> faults{
      [](GemmOptions& o) { o.alpha = 0.55; }, [](GemmOptions& o) { o.beta = -1; },
      [](GemmOptions& o) { o.bias.reset(); }, [](GemmOptions& o) { o.relu = false; },
      [](GemmOptions& o) { o.scale_a = o.scale_b->transposed(); }};
  EXPECT_EQ(check_gemm(a, b, gemm(a, b, stated), stated).verdict, Verdict::exact);
  for (const auto& plant : faults) {
    GemmOptions faulty = stated;
    plant(faulty);
    EXPECT_EQ(check_gemm(a, b, gemm(a, b, faulty), stated, {.search = false, .diagnose = false}).verdict,
              Verdict::wrong);
  }
}

TEST(Schedule, AnAtomicMergeIsExactInAnyOrderAndInNoOtherValue) {
  const Tensor a = normal_tensor(bf16, {9, 1024}, 1);
  const Tensor b = normal_tensor(bf16, {1024, 20}, 2);
  for (const auto& [slices, format] : {std::pair(3, f32), {8, f32}, {4, bf16}, {16, f32}}) {
    const GemmOptions options{
        .arch = "sm90",
        .out_format = format,
        .schedule = {.split_k = slices, .split_k_merge = Schedule::Merge::atomic, .split_k_format = format},
        .alpha = 0.3,
        .c = normal_tensor(format, {9, 20}, 3)};
    Tensor got = slow_kernel(a, b, options);
    EXPECT_EQ(check_gemm(a, b, got, options).verdict, Verdict::exact) << slices;
    got.set_bits(0, from_double(got.value(0) + 3, format).code);
    const Report report = check_gemm(a, b, got, options, {.diagnose = false});
    EXPECT_NE(report.verdict, Verdict::exact);
    EXPECT_EQ(report.worst.at(0).index, (Shape{0, 0}));
    EXPECT_REFUSED(gemm(a, b, options), "no single golden output");
  }
}

TEST(Schedule, PresetsStandForWhatTheirSourcesSay) {
  const auto flags = [](const Format& format, const GemmOptions& options, std::int64_t k = 256) {
    return check_gemm(Tensor(format, {1, k}), Tensor(format, {k, 1}), Tensor(bf16, {1, 1}), options)
        .schedule->flags;
  };
  EXPECT_EQ(flags(e4m3, {.arch = "h100", .kernel = "cuBLASLt", .schedule = {.split_k = 2}}),
            "--promote-every 128 --split-k 2 --split-k-grain 128 --epilogue fma-alpha-zero");
  EXPECT_EQ(flags(e4m3, {.arch = "sm100", .kernel = "torch._scaled_mm"}), "--epilogue fma-alpha-zero");
  EXPECT_EQ(flags(e4m3, {.arch = "sm89", .kernel = "cutlass2"}),
            "--partial-tile first --promote-every 64 --promote-first 32 --epilogue fma-alpha");
  EXPECT_EQ(flags(f32, {.arch = "sm80", .kernel = "cutlass2", .schedule = {.split_k = 2}}, 100),
            "--tf32 rna --partial-tile first --split-k 2 --split-k-grain 4 --split-k-merge serial "
            "--split-k-format bf16 --epilogue fma-alpha");
  EXPECT_EQ(flags(e4m3, {.arch = "sm90", .kernel = "cutlass3", .schedule = {.promote_every = 0}}),
            "--promote-every 0 --epilogue fma-beta");
  EXPECT_EQ(flags(e4m3, {.arch = "sm90", .kernel = "triton"}), "");
}

TEST(Schedule, OneThatDoesNotFitIsRefused) {
  const Tensor a(e4m3, {2, 512});
  const Tensor b(e4m3, {512, 4});
  const auto run = [&](const Schedule& schedule) {
    return gemm(a, b, {.arch = "sm90", .schedule = schedule});
  };
  EXPECT_REFUSED(run({.promote_every = 48}), "takes 32 at a time");
  EXPECT_REFUSED(run({.k_tile = 16}), "--k-tile is 16 terms");
  EXPECT_REFUSED(run({.warps_k = 4}), "a warp's stripe");
  EXPECT_REFUSED(run({.split_k = 0}), "--split-k is 0");
  EXPECT_REFUSED(run({.promote_first = 32}), "give --promote-every");
  EXPECT_REFUSED(run({.split_k = 3, .split_k_merge = Schedule::Merge::butterfly}), "power of two");
  EXPECT_REFUSED(run({.split_k = 2, .split_k_format = e4m3}), "cannot be kept in e4m3");
  EXPECT_REFUSED(run({.tf32 = Schedule::Tf32::rne}), "converts f32 inputs");
  EXPECT_REFUSED(Schedule{}.set("split_k_deal", "random"), "contiguous, round-robin");
  EXPECT_REFUSED(gemm(a, b, {.arch = "sm89", .kernel = "deepgemm"}), "known for sm90");
  EXPECT_REFUSED(gemm(a, b, {.arch = "sm90", .kernel = "rocblas"}), "choose from cublaslt");
  EXPECT_REFUSED(gemm(a, b, {.arch = "sm90", .beta = 2}), "--c, which is not given");
  EXPECT_REFUSED(gemm(a, b, {.arch = "sm90", .bias = Tensor(f32, {2})}), "--bias is [2]");
  EXPECT_REFUSED(gemm(a, b, {.arch = "sm90", .window = {{0, 3}, {}}}), "keep it from 0 to 2");

  const Tensor of_a(f32, {2, 4});
  const Tensor of_b(f32, {4, 4});
  EXPECT_REFUSED(
      gemm(a, b, {.arch = "sm90", .schedule = {.promote_every = 256}, .scale_a = of_a, .scale_b = of_b}),
      "different scales");
  EXPECT_REFUSED(gemm(a, b, {.arch = "sm90", .scale_a = of_a, .scale_b = Tensor(f32, {8, 4})}),
                 "4 blocks along k");
  EXPECT_REFUSED(gemm(a, b, {.arch = "sm90", .scale_a = Tensor(f32, {1, 2})}), "--scale-a is [1,2]");
  EXPECT_REFUSED(gemm(a, b, {.arch = "sm90", .scale_a = Tensor(f32, {3, 4})}), "--scale-a is [3,4]");
  EXPECT_REFUSED(
      gemm(a, b.transposed(), {.arch = "sm90", .transpose_b = true, .scale_a = of_a, .scale_b = of_b}),
      "--transpose-scales");
}

TEST(Schedule, WideMarginsDoNotHideGrossFaults) {
  const CheckOptions verdict_only{.search = false, .diagnose = false};
  const Tensor a = normal_tensor(bf16, {8, 4096}, 1);
  const GemmOptions narrow{
      .arch = "sm90", .transpose_b = true, .schedule = {.split_k = 64, .split_k_format = bf16}};
  EXPECT_EQ(check_gemm(a, a, Tensor(f32, {8, 8}), narrow, verdict_only).verdict, Verdict::wrong);

  // On terms of one sign, one chain of fp8 loses several per cent in every order.
  const Tensor positive = op("abs", {normal_tensor(e4m3, {8, 4096}, 1)});
  const GemmOptions promoted{.arch = "sm90", .transpose_b = true, .kernel = "cublaslt"};
  const Tensor most = positive.slice(1, 0, 3072);
  EXPECT_EQ(check_gemm(positive, positive, gemm(most, most, promoted), promoted, verdict_only).verdict,
            Verdict::wrong);

  const Tensor large = Tensor::from_bits(s8, {1, 140000}, std::vector<std::uint64_t>(140000, 127));
  EXPECT_EQ(check_gemm(large, large.transposed(), Tensor(s32, {1, 1}),
                       {.arch = "sm80", .instruction = "mma.satfinite"}, verdict_only)
                .verdict,
            Verdict::wrong);
}

TEST(Sample, CoversTheEdgesAndEveryTile) {
  const Tensor a = normal_tensor(bf16, {300, 32}, 1);
  const Tensor b = normal_tensor(bf16, {32, 500}, 2);
  const GemmOptions options{.arch = "sm90"};
  const Tensor golden = gemm(a, b, options);
  const Report clean = check_gemm(a, b, golden, options, {.sample = 2000});
  EXPECT_EQ(clean.verdict, Verdict::exact);
  EXPECT_EQ(clean.sample->of, golden.size());
  EXPECT_THAT(clean.elements, testing::AllOf(testing::Ge(2000), testing::Le(2100)));
  EXPECT_FALSE(check_gemm(a, b, golden, options, {.sample = golden.size()}).sample);

  for (std::int64_t tile = 0; tile <= 40; ++tile) {
    Tensor got = golden.copy();
    Tensor bad = got.slice(0, 299, 1).slice(1, 499, 1);
    if (tile < 40)
      bad = got.slice(0, tile / 8 * 64, tile < 32 ? 64 : 44).slice(1, tile % 8 * 64, tile % 8 < 7 ? 64 : 52);
    for (std::int64_t i = 0; i < bad.size(); ++i) bad.set_bits(i, 0);
    const Report report = check_gemm(
        a, b, got, options,
        {.sample = 1, .seed = static_cast<std::uint64_t>(tile), .search = false, .diagnose = false});
    ASSERT_EQ(report.verdict, Verdict::wrong);
    EXPECT_EQ(got.bits(report.worst[0].index[0] * 500 + report.worst[0].index[1]), 0U);
  }

  Tensor got = golden.copy();
  for (std::int64_t i = 0; i < 4096; ++i) got.set_bits((64 + i / 64) * 500 + 64 + i % 64, 0);
  for (std::uint64_t seed = 0; seed < 16; ++seed) {
    EXPECT_NE(check_gemm(a, b, got, {.arch = "sm90", .window = {{32}, {32}}},
                         {.sample = 1, .seed = seed, .search = false, .diagnose = false})
                  .mismatches,
              0);
  }
}

}  // namespace
}  // namespace lastbit::test
