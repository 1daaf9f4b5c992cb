#include <cmath>

#include "diagnose/cases.hpp"
#include "inputs/generate.hpp"
#include "support/testing.hpp"

namespace lastbit::test::diagnosis {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

std::string first_cause(const Report& report) {
  if (report.causes.empty()) return "nothing";
  return report.causes[0].id + ": " + report.causes[0].message + " " + report.causes[0].flags;
}

struct Product {
  Tensor a;
  Tensor b;
  GemmOptions options{.arch = "sm90"};

  explicit Product(const Format& format = bf16, std::int64_t m = 40, std::int64_t n = 48,
                   std::int64_t k = 320)
      : a(internal::normal_tensor(format, {m, k}, 1)), b(internal::normal_tensor(format, {k, n}, 2)) {}

  [[nodiscard]] Tensor with(const GemmOptions& other) const { return gemm(a, b, other); }
  [[nodiscard]] Tensor first_terms(std::int64_t k) const {
    return gemm(a.slice(1, 0, k), b.slice(0, 0, k), options);
  }
  [[nodiscard]] Report judge(const Tensor& got, const CheckOptions& check = {}) const {
    return check_gemm(a, b, got, options, check);
  }
};

TEST(Study, EachPlantedFaultIsNamed) {
  std::vector<std::string> not_first;
  for (const std::string& id : study::fault_ids()) {
    std::uint64_t seed = 0;
    study::Case one;
    // A narrow output often cannot tell one architecture from another's legal order.
    while (!one.changed || (id == "other-arch" && one.got.format() != f32))
      one = study::faulty_case(id, ++seed);
    const Report report = one.task.check(one.got);
    ASSERT_THAT(report.causes, Contains(::testing::Field(&Report::Cause::id, id))) << to_text(report);
    // A cause with two names has the same message under each.
    if (std::ranges::find(report.causes, id, &Report::Cause::id)->message != report.causes[0].message)
      not_first.push_back(id);
  }
  // Two faults may give the same bits.
  EXPECT_THAT(not_first, ::testing::SizeIs(::testing::Le(1)));
}

TEST(Study, NoCorrectKernelIsWrong) {
  for (std::uint64_t seed = 1; seed <= 12; ++seed) {
    const study::Case one = study::correct_case(seed);
    EXPECT_NE(one.task.check(one.got).verdict, Verdict::wrong) << seed;
  }
}

TEST(Study, HiddenSchedulesAreRecoveredWithFlagsThatGiveThem) {
  for (std::uint64_t seed = 1; seed <= 6; ++seed) {
    const study::Case one = study::scheduled_case(seed);
    EXPECT_TRUE(study::is_recovered(one, one.task.check(one.got))) << seed;
  }
}

TEST(Search, NamesSchedulesThatGiveTheSameBits) {
  const Product product(bf16, 40, 48, 512);
  const Tensor got = product.with({.arch = "sm90", .schedule = {.split_k = 4}});
  const Report report = product.judge(got);
  EXPECT_EQ(report.verdict, Verdict::exact);
  EXPECT_TRUE(report.schedule->found);
  EXPECT_EQ(report.schedule->flags, "--split-k 4");
  EXPECT_THAT(report.schedule->alike, ::testing::ElementsAre("--promote-every 128"));
  EXPECT_EQ(product.judge(got, {.search = false}).verdict, Verdict::plausible);
}

TEST(Search, FindsAScheduleFromTheFewElementsThatANarrowOutputShows) {
  const Product product(f16, 96, 96, 1024);
  const Report report =
      product.judge(product.with({.arch = "sm90", .out_format = f16, .schedule = {.split_k = 3}}));
  EXPECT_EQ(report.verdict, Verdict::exact);
  EXPECT_EQ(report.schedule->split_k, 3);
}

TEST(Search, AStatedScheduleIsNeverReplaced) {
  Product product;
  product.options.schedule.split_k = 2;
  const Report report = product.judge(product.with({.arch = "sm90", .schedule = {.split_k = 3}}));
  EXPECT_EQ(report.verdict, Verdict::plausible);
  EXPECT_EQ(report.schedule->split_k, 2);
  EXPECT_THAT(first_cause(report), HasSubstr("other-schedule: the bits are those of --split-k 3"));
}

TEST(Search, FindsTheArchitecturesThatFit) {
  Product product;
  product.options.arch = "auto";
  const Report report = product.judge(product.with({.arch = "sm86", .schedule = {.split_k = 2}}));
  EXPECT_EQ(report.verdict, Verdict::exact);
  EXPECT_EQ(report.schedule->flags, "--arch sm80 --instruction mma --split-k 2");
  EXPECT_THAT(report.schedule->alike, Contains("--arch sm89 --instruction mma --split-k 2"));
  EXPECT_THAT(report.schedule->alike, Not(Contains(HasSubstr("sm90"))));
  EXPECT_THAT(product.judge(product.with({.arch = "sm90"})).schedule->alike, Contains(HasSubstr("sm100")));
}

TEST(Search, RoundedTf32InputsAreNoFaultInAnyOrder) {
  const Product words(f32);
  const study::Terms backward = [] {
    study::Terms terms = study::counting(320);
    std::ranges::reverse(terms);
    return terms;
  }();
  const GemmOptions rounding{.arch = "sm90", .schedule = {.tf32 = Schedule::Tf32::rna}};
  const auto judge = [&](const Tensor& got) {
    return check_gemm(words.a.reinterpreted(tf32), words.b.reinterpreted(tf32), got, words.options);
  };
  EXPECT_EQ(judge(words.with(rounding)).schedule->flags, "--tf32 rna");
  const Tensor split = words.with({.arch = "sm90", .schedule = {.tf32 = Schedule::Tf32::rna, .split_k = 2}});
  EXPECT_EQ(check_gemm(words.a, words.b, split, rounding).schedule->flags, "--tf32 rna --split-k 2");
  const Tensor reversed = gemm(study::columns_of(words.a, backward),
                               study::columns_of(words.b.transposed(), backward).transposed(), rounding);
  EXPECT_EQ(judge(reversed).verdict, Verdict::plausible);
}

TEST(Search, FindsTheOrderOfAConvolutionsTerms) {
  const Tensor x = internal::normal_tensor(f16, {1, 64, 6, 6}, 1);
  const Tensor w = internal::normal_tensor(f16, {8, 64, 3, 3}, 2);
  const Tensor got =
      conv(x, w, {.k_order = Convolution::Order::tiled}, {.arch = "sm80", .schedule = {.k_tile = 32}});
  EXPECT_EQ(check_conv(x, w, got, {}, {.arch = "sm80"}).schedule->flags, "--k-order tiled --k-tile 32");
}

TEST(Diagnosis, NamesTheTermsThatALibraryDropped) {
  constexpr std::int64_t k = 11528;
  const Report report =
      check_gemm(Tensor::from_values(f16, {1, k}, std::vector<double>(k, 1)),
                 Tensor::from_values(f16, {k, 8}, std::vector<double>(8 * k, 1)),
                 Tensor::from_values(f32, {1, 8}, std::vector<double>(8, 11520)), {.arch = "h100"});
  EXPECT_EQ(report.verdict, Verdict::wrong);
  EXPECT_THAT(first_cause(report), HasSubstr("missing-terms: the sum lacks the last 8 terms"));
}

TEST(Diagnosis, NamesTheMissingTapOfAFilter) {
  const Tensor x = internal::normal_tensor(f16, {2, 6, 7, 7}, 1);
  const Tensor w = internal::normal_tensor(f16, {8, 3, 3, 3}, 2);
  Tensor holed = w.copy();
  for (std::int64_t i = 4; i < w.size(); i += 9) holed.set_bits(i, 0);
  const Convolution grouped{.pad = {1}, .groups = 2};
  const Report report =
      check_conv(x, w, conv(x, holed, grouped, {.arch = "sm80"}), grouped, {.arch = "sm80"});
  EXPECT_THAT(first_cause(report), HasSubstr("k = 12 to 14, filter tap 4"));
  EXPECT_TRUE(report.causes.at(0).confirmed);
}

TEST(Diagnosis, SaysWhereAFaultIsLocal) {
  const Product product;
  const Tensor short_sums = product.first_terms(288);
  Tensor got = product.with(product.options);
  for (std::int64_t i = 17; i < got.size(); i += 48) got.set_bits(i, short_sums.bits(i));
  const Report report = product.judge(got);
  EXPECT_THAT(first_cause(report),
              HasSubstr("the last 32 terms of 320 (k = 288 to 319), but only in column 17"));
  EXPECT_EQ(report.causes.at(1).id, "bad-region");
}

TEST(Diagnosis, AFaultThatFillsTheSampleIsStillLocal) {
  const Product product(bf16, 96, 128, 72);
  const Tensor short_sums = product.first_terms(64);
  Tensor got = product.with(product.options);
  for (std::int64_t i = 0; i < got.size(); ++i) {
    if (i % 128 >= 64) got.set_bits(i, short_sums.bits(i));
  }
  EXPECT_THAT(first_cause(product.judge(got)), HasSubstr("(k = 64 to 71), but only in columns 64 to 127"));
}

TEST(Diagnosis, FindsAnUnwrittenTileUnderAHiddenSchedule) {
  const Product product;
  Tensor got = product.with({.arch = "sm90", .schedule = {.split_k = 3}});
  for (std::int64_t i = 0; i < got.size(); ++i) {
    if (i / 48 >= 32 && i % 48 / 16 == 1) got.set_bits(i, 0);
  }
  EXPECT_THAT(first_cause(product.judge(got)), HasSubstr("zeros in rows 32 to 39 of columns 16 to 31"));
}

TEST(Diagnosis, AFaultWithinTheBoundIsWrongIfItGivesEveryBit) {
  const Product product(e4m3, 128, 128);
  const Tensor got = product.with({.arch = "sm90", .out_format = bf16, .out_round = Rounding::nearest_away});
  EXPECT_EQ(product.judge(got, {.diagnose = false}).verdict, Verdict::plausible);
  EXPECT_EQ(product.judge(got, {.proven_only = true}).verdict, Verdict::plausible);
  const Report report = product.judge(got);
  EXPECT_EQ(report.verdict, Verdict::wrong);
  EXPECT_THAT(first_cause(report), HasSubstr("--out-round rna"));
}

TEST(Diagnosis, ADifferenceThatAllElementsShareConvictsNobody) {
  // Ampere's grid loses each small product and Hopper's keeps it, but so does Ampere if they come first.
  constexpr std::int64_t side = 32;
  constexpr std::int64_t k = 24;
  Tensor a(f16, {side, k});
  Tensor b = a.copy();
  for (std::int64_t i = 0; i < a.size(); ++i) {
    const std::int64_t line = i / k;
    const double large = 1 + static_cast<double>(line) / 128;
    a.set_bits(i, from_double(i % k == 0 ? large : 0x1p-12, f16).code);
    b.set_bits(i, from_double(i % k == 0 ? large : 0x1p-13, f16).code);
  }
  const Report report = check_gemm(a, b, gemm(a, b, {.arch = "sm90", .transpose_b = true}),
                                   {.arch = "sm80", .transpose_b = true}, {.search = false});
  EXPECT_EQ(report.mismatches, side * side);
  EXPECT_EQ(report.verdict, Verdict::plausible);
  EXPECT_THAT(report.causes, IsEmpty());
}

TEST(Diagnosis, TheCorrectlyRoundedProductIsNotWrongForBeingAnotherArchitectures) {
  Product product(e4m3, 64, 64, 1024);
  product.options = {.arch = "sm89", .out_format = f16};
  const Tensor got = product.with({.arch = "sm100", .out_format = f16});
  EXPECT_EQ(product.judge(got).verdict, Verdict::plausible);
}

TEST(Warnings, SayWhenTheUnitItselfFlushes) {
  const Tensor tiny = Tensor::from_values(f16, {4, 4}, std::vector<double>(16, 0x1p-20));
  const GemmOptions options{.arch = "mi250x"};
  EXPECT_THAT(check_gemm(tiny, tiny, gemm(tiny, tiny, options), options).warnings,
              Contains(HasSubstr("itself flushes: the 32 subnormals")));
}

TEST(Diagnosis, SaysSoWhenNothingFits) {
  const Report report = Product().judge(internal::normal_tensor(f32, {40, 48}, 3));
  EXPECT_EQ(report.verdict, Verdict::wrong);
  EXPECT_THAT(report.causes, IsEmpty());
  EXPECT_THAT(report.reason, HasSubstr("no known fault"));
}

TEST(Diagnosis, WorksOnAWindowASampleAndIntegers) {
  Product product;
  const Tensor got = product.first_terms(319);
  EXPECT_THAT(first_cause(product.judge(got, {.sample = 100})), HasSubstr("k = 319"));
  product.options.window = {{8, 30}, {5, 40}};
  EXPECT_THAT(first_cause(product.judge(got)), HasSubstr("k = 319"));

  const Product integers(s8);
  EXPECT_THAT(first_cause(integers.judge(integers.first_terms(300))), HasSubstr("k = 300 to 319"));
  const Tensor unsigned_sums = gemm(integers.a.reinterpreted(u8), integers.b, integers.options);
  EXPECT_THAT(first_cause(integers.judge(unsigned_sums)), HasSubstr("A are read as u8"));
}

TEST(Warnings, NameWhatTheInputsCannotShow) {
  const Tensor ones = Tensor::from_values(f16, {32, 32}, std::vector<double>(32 * 32, 1));
  const GemmOptions options{.arch = "sm90", .out_format = bf16};
  const std::vector<std::string> warnings =
      check_gemm(ones, ones, gemm(ones, ones, options), options).warnings;
  for (const char* words : {"no input is subnormal", "toward zero", "accumulates in f16", "transposed"}) {
    EXPECT_THAT(warnings, Contains(HasSubstr(words)));
  }
  const Product telling(e4m3);
  EXPECT_THAT(telling.judge(telling.with(options)).warnings, IsEmpty());
}

TEST(Elementwise, NamesTheFaultsThatPeopleMet) {
  const auto cast_cause = [](const Format& from, double value, const Format& to, double got) {
    return first_cause(
        check_cast(Tensor::from_values(from, {1}, {value}), Tensor::from_values(to, {1}, {got}), to));
  };
  EXPECT_THAT(cast_cause(f32, 465, e4m3, 448), HasSubstr("--overflow saturate"));
  EXPECT_THAT(cast_cause(f32, 0x1p-130, bf16, 0), HasSubstr("flushed-subnormals"));
  EXPECT_THAT(cast_cause(f32, 1, e4m3, 2), HasSubstr("wrong-format: the output is in e4m3fnuz"));

  const Tensor input = Tensor::from_values(f32, {3}, {1.0625 + 0x1p-20, 1.11F, 1000});
  const auto causes = [&](const std::vector<double>& got) {
    std::vector<std::string> ids;
    for (const Report::Cause& cause : check_cast(input, Tensor::from_values(e4m3, {3}, got), e4m3).causes)
      ids.push_back(cause.id);
    return ids;
  };
  EXPECT_EQ(causes({1.125, 1.125, 448}).at(0), "overflow-policy");
  EXPECT_THAT(causes({1, 1.125, 448}), ::testing::ElementsAre("overflow-policy", "double-rounding"));
}

TEST(Elementwise, WarnsOfInputsThatHideAFault) {
  const auto warnings = [](const std::vector<double>& values) {
    const Tensor input = Tensor::from_values(f32, {std::ssize(values)}, values);
    return check_cast(input, cast(input, f16), f16).warnings;
  };
  EXPECT_THAT(warnings({1, 2}),
              ::testing::UnorderedElementsAre(HasSubstr("beyond"), HasSubstr("inexact"),
                                              HasSubstr("add ties"), HasSubstr("add subnormals")));
  EXPECT_THAT(warnings({2049, 2051, 1e6, 0x1p-20}), IsEmpty());
  const Tensor two = Tensor::from_values(f32, {1}, {2});
  EXPECT_THAT(check_op("div", {two, two}, op("div", {two, two})).warnings, Contains(HasSubstr("reciprocal")));
}

}  // namespace
}  // namespace lastbit::test::diagnosis
