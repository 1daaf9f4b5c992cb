#include <numeric>

#include "inputs/generate.hpp"
#include "support/hard_inputs.hpp"
#include "support/random.hpp"
#include "support/testing.hpp"

namespace lastbit::test {
namespace {

Tensor columns_in_order(const Tensor& matrix, std::span<const std::int64_t> order) {
  Tensor picked(matrix.format(), {matrix.shape()[0], std::ssize(order)});
  for (std::int64_t i = 0; i < picked.size(); ++i) {
    picked.set_bits(i, matrix.bits(i / std::ssize(order) * matrix.shape()[1] + order[i % order.size()]));
  }
  return picked;
}

// A correct kernel: chains over `slices` parts of some order of k, whose sums are then added.
Tensor legal_kernel(const HardCase& one, std::span<const std::int64_t> order, std::size_t slices) {
  GemmOptions options = one.options;
  options.out_format.reset();
  options.out_overflow = Overflow::nonfinite;
  options.transpose_b = true;
  const Format& accumulator = one.unit.accumulator;
  std::optional<Tensor> total;
  const std::size_t grain = one.instruction_k;
  const std::size_t length = (order.size() + slices * grain - 1) / (slices * grain) * grain;
  for (std::size_t first = 0; first < order.size(); first += length) {
    const auto part = order.subspan(first, std::min(length, order.size() - first));
    Tensor sum = gemm(columns_in_order(one.a, part), columns_in_order(one.b.transposed(), part), options);
    options.acc_init.reset();
    for (std::int64_t i = 0; total && i < sum.size(); ++i) {
      sum.set_bits(i, from_double(total->value(i) + sum.value(i), accumulator).code);
    }
    total = sum;
  }
  return cast(*total, one.options.out_format.value_or(accumulator),
              {.round = one.options.out_round, .overflow = one.options.out_overflow});
}

std::vector<std::int64_t> draw_order(std::int64_t k) {
  std::vector<std::int64_t> order(k);
  std::iota(order.begin(), order.end(), 0);
  const std::int64_t stripe = std::int64_t{1} << draw(0, 5);
  switch (draw(0, 3)) {
    case 0: internal::Random(draw_seed()).shuffle(std::span(order)); break;
    case 1: std::ranges::stable_partition(order, [&](std::int64_t i) { return i / stripe % 2 == 0; }); break;
    case 2: std::ranges::rotate(order, order.begin() + draw(0, k - 1)); break;
    default: break;
  }
  return order;
}

RC_GTEST_PROP(Verdict, NoScheduleOfAnyUnitIsWrong, ()) {
  const HardCase one = draw_any_hard_case(4, 4, 600);
  RC_PRE(!one.unit.arithmetic.starts_with("integer, saturating"));  // Its partial sums would wrap.
  GemmOptions kernel = one.options;
  const std::int64_t tile = one.instruction_k * draw(1, 2);
  kernel.schedule = {.k_tile = tile,
                     .promote_every = one.unit.scale_block == 0 ? tile * draw(0, 2) : 0,
                     .split_k = draw(1, 4),
                     .split_k_deal = static_cast<Schedule::Deal>(draw(0, 1))};
  const Report report = check_gemm(one.a, one.b, gemm(one.a, one.b, kernel), one.options, {.search = false});
  RC_LOG() << to_flags(kernel.schedule) << '\n' << to_text(report);
  RC_ASSERT(report.verdict != Verdict::wrong);
}

TEST(Verdict, AnElementFarOffIsWrongOnEveryUnit) {
  for (const UnitInfo& unit : units()) {
    HardCase one = hard_case(unit, unit.shapes.back(), Style::normal, 2, 2, 64, 1);
    one.options.acc_init.reset();
    Tensor got = gemm(one.a, one.b, one.options);
    double largest = 1;
    for (std::int64_t i = 0; i < got.size(); ++i) largest = std::max(largest, std::abs(got.value(i)));
    got.set_bits(3, from_double(got.value(3) + 4 * largest, got.format()).code);
    EXPECT_EQ(check_gemm(one.a, one.b, got, one.options, {.search = false, .diagnose = false}).verdict,
              Verdict::wrong)
        << unit.name;
  }
}

RC_GTEST_PROP(Verdict, NoLegalKernelIsWrong, ()) {
  HardCase one = draw_hard_case(40, 40, 200);
  if (draw(0, 1) == 1) {
    one.options.out_format = draw_from(std::vector{bf16, f16, e4m3, e5m2});
    one.options.out_round = static_cast<Rounding>(draw(0, 6));
    one.options.out_overflow = static_cast<Overflow>(draw(0, 1));
  }
  const std::vector<std::int64_t> order = draw_order(one.a.shape()[1]);
  const Report report = check_gemm(one.a, one.b, legal_kernel(one, order, draw(1, 5)), one.options);
  RC_LOG() << to_text(report);
  RC_ASSERT(report.verdict != Verdict::wrong);
}

// All elements then round alike, so that one order's luck looks like a bias.
TEST(Verdict, AnErrorThatNearlyEqualInputsShareIsNoFault) {
  internal::Random random(1);
  for (const UnitInfo& unit : dense_nvidia_units()) {
    if (unit.a != unit.b || (unit.accumulator != f16 && unit.a != e4m3)) continue;
    for (std::int64_t k = 20; k <= 200; k += 9) {
      HardCase one = hard_case(unit, unit.shapes.back(), Style::largest_sums, 24, 24, k, random.below(1000));
      if (random.below(3) == 0) one.options.out_format = bf16;
      std::vector<std::int64_t> order(k);
      std::iota(order.begin(), order.end(), 0);
      random.shuffle(std::span(order));
      const Report report = check_gemm(one.a, one.b, legal_kernel(one, order, 1 + k % 5), one.options,
                                       {.search = false, .diagnose = false});
      EXPECT_NE(report.verdict, Verdict::wrong) << unit.name << " at K = " << k << ": " << report.reason;
    }
  }
}

RC_GTEST_PROP(Verdict, TheProvenBoundCoversOrdersChosenToLoseTheMost, ()) {
  const HardCase one = draw_hard_case(1, 1, 1500);
  std::vector<std::int64_t> order(one.a.size());
  std::iota(order.begin(), order.end(), 0);
  // The positive terms, largest first, then the negative ones: small terms of one sign alone are lost.
  std::ranges::stable_sort(order, {}, [&](std::int64_t k) {
    const double product = one.a.value(k) * one.b.value(k);
    return std::isnan(product) ? std::pair(false, 0.0) : std::pair(product < 0, -std::abs(product));
  });
  const Report report =
      check_gemm(one.a, one.b, legal_kernel(one, order, 1), one.options, {.proven_only = true});
  RC_LOG() << to_text(report);
  RC_ASSERT(report.verdict != Verdict::wrong);
}

TEST(Verdict, TheWorstOfManyLegalElementsIsStillPlausible) {
  std::vector<std::int64_t> order(512);
  std::iota(order.begin(), order.end(), 0);
  internal::Random(1).shuffle(std::span(order));
  for (const UnitInfo& unit : units("sm90")) {
    if (unit.instruction != "wgmma" || unit.a != unit.b || !unit.a.is_float()) continue;
    const HardCase one = hard_case(unit, unit.shapes.back(), Style::normal, 96, 96, std::ssize(order), 1);
    EXPECT_EQ(check_gemm(one.a, one.b, legal_kernel(one, order, 1), one.options).verdict, Verdict::plausible)
        << unit.name;
  }
}

TEST(Verdict, TheProvenBoundIsCloseToWhatAnOrderCanLose) {
  // Each small product is just under the grid that the last one sets, so a kernel that starts there loses
  // all.
  constexpr std::int64_t k = 1024;
  std::vector<double> values(k, 0x1.6ap-13);
  values.back() = 1;
  const Tensor a = Tensor::from_values(bf16, {1, k}, values);
  const auto judge = [&](double got, bool proven_only) {
    return check_gemm(a, a, Tensor::from_values(f32, {1, 1}, {got}), {.arch = "h100", .transpose_b = true},
                      {.proven_only = proven_only})
        .verdict;
  };
  EXPECT_EQ(judge(1, true), Verdict::plausible);
  EXPECT_EQ(judge(1, false), Verdict::plausible);
  EXPECT_EQ(judge(1 - k * 0x1p-25, true), Verdict::wrong);
}

struct Planted {
  Tensor a;
  Tensor b;
  GemmOptions options{.arch = "h100"};

  Planted(const Format& format, std::int64_t k)
      : a(internal::normal_tensor(format, {16, k}, 1)), b(internal::normal_tensor(format, {k, 24}, 2)) {}

  [[nodiscard]] Tensor correct() const { return gemm(a, b, options); }
  [[nodiscard]] Tensor without_last(std::int64_t terms) const {
    const std::int64_t k = b.shape()[0] - terms;
    return gemm(a.slice(1, 0, k), b.slice(0, 0, k), options);
  }
  [[nodiscard]] Report judge(const Tensor& got) const { return check_gemm(a, b, got, options); }
};

TEST(Verdict, FaultsAreWrong) {
  const Planted planted(bf16, 1024);
  EXPECT_EQ(planted.judge(cast(planted.correct(), bf16)).verdict, Verdict::exact);
  EXPECT_EQ(planted.judge(planted.without_last(1)).verdict, Verdict::wrong);
  EXPECT_EQ(planted.judge(cast(planted.correct(), bf16, {.round = Rounding::toward_zero})).verdict,
            Verdict::wrong);
  EXPECT_EQ(planted.judge(cast(cast(planted.correct(), bf16), f32)).verdict, Verdict::wrong);

  const Planted halves(f16, 1024);
  const Tensor narrow = gemm(halves.a, halves.b, {.arch = "h100", .acc_format = f16, .out_format = f32});
  EXPECT_EQ(halves.judge(narrow).verdict, Verdict::wrong);
}

TEST(Verdict, OneBadElementIsFoundAndShownFirst) {
  const Planted planted(bf16, 256);
  for (const double bad : {1000.0, HUGE_VAL, std::nan("")}) {
    Tensor got = gemm(planted.a, planted.b, {.arch = "h100", .instruction = "mma.m16n8k8"});
    EXPECT_EQ(planted.judge(got).schedule->flags, "--instruction mma.m16n8k8");
    got.set_bits(3 * 24 + 5, from_double(bad, f32).code);
    const Report report = planted.judge(got);
    EXPECT_EQ(report.verdict, Verdict::wrong);
    EXPECT_EQ(report.bounds->beyond_proven, 1);
    EXPECT_EQ(report.worst.at(0).index, (Shape{3, 5}));
    EXPECT_NEAR(*report.worst.at(0).exact, planted.correct().value(3 * 24 + 5), 1e-4);
  }
}

TEST(Verdict, TrialsCatchWhatTheLooseFp8BoundLetsThrough) {
  const Planted planted(e4m3, 4096);
  for (const Tensor& got : {Tensor(f32, {16, 24}), planted.without_last(32)}) {
    EXPECT_EQ(check_gemm(planted.a, planted.b, got, planted.options, {.proven_only = true}).verdict,
              Verdict::plausible);
    EXPECT_EQ(planted.judge(got).verdict, Verdict::wrong);
  }
}

TEST(Verdict, AFiniteOutputWhereTheTruthIsNanIsWrong) {
  Planted planted(f16, 32);
  const Tensor got = planted.correct();
  planted.a.set_bits(0, nan_code(f16));
  EXPECT_EQ(planted.judge(got).bounds->beyond_proven, 24);
}

TEST(Verdict, WithNoTermsOnlyTheAccumulatorIsRight) {
  const Tensor one = Tensor::from_values(f32, {1, 1}, {1});
  EXPECT_EQ(check_gemm(Tensor(f16, {1, 0}), Tensor(f16, {0, 1}), one, {.arch = "t4"}).verdict,
            Verdict::wrong);
}

TEST(Accuracy, MeasuresBothOutputsAgainstTheTruth) {
  // The truth is 1 + 2^-24, half a step above what the unit gives.
  const Tensor a = Tensor::from_values(f16, {1, 2}, {1, 0x1p-12});
  const Report report = check_gemm(a, a, Tensor::from_values(f32, {1, 1}, {1 + 0x1p-22}),
                                   {.arch = "h100", .transpose_b = true});
  EXPECT_EQ(report.accuracy->golden.max_ulp, 0.5);
  EXPECT_EQ(report.accuracy->got.max_ulp, 1.5);
  EXPECT_EQ(report.accuracy->got.max_abs, 0x3p-24);
  EXPECT_EQ(report.worst.at(0).exact_hex, "0x1.000001p+0");
}

}  // namespace
}  // namespace lastbit::test
