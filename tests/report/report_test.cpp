#include "lastbit/compare_archs.hpp"
#include "support/random.hpp"
#include "support/testing.hpp"

namespace lastbit::test::reporting {
namespace {

using internal::Random;
using Window = std::vector<Range>;
using WindowCheck = std::function<Report(const Window&)>;

constexpr CheckOptions no_inference{.search = false, .diagnose = false};

// Cuts each axis in two.
std::vector<Window> random_windows(const Shape& shape, Random& random) {
  std::vector<Window> windows{{}};
  for (const std::int64_t extent : shape) {
    const std::int64_t cut = 1 + random.below(extent - 1);
    std::vector<Window> longer;
    for (const Window& window : windows) {
      for (const Range& range : {Range{.end = cut}, Range{.first = cut}}) {
        longer.emplace_back(window).push_back(range);
      }
    }
    windows = longer;
  }
  random.shuffle(std::span(windows));
  return windows;
}

// Flips some of the low `bits` bits in `count` elements.
Tensor disturbed(const Tensor& golden, int count, int bits, Random& random) {
  Tensor got = golden.copy();
  for (int i = 0; i < count; ++i) {
    const std::int64_t index = random.below(got.size());
    got.set_bits(index, got.bits(index) ^ (1 + random.below((std::int64_t{1} << bits) - 1)));
  }
  return got;
}

Verdict expect_merge_equals_whole(const WindowCheck& check, Random& random) {
  const Report whole = check({});
  std::vector<Report> parts;
  for (const Window& window : random_windows(whole.shape, random)) {
    parts.push_back(deserialize_report(serialize(check(window))));
  }
  const Report merged = merge(parts);
  EXPECT_EQ(to_json(merged), to_json(whole));
  EXPECT_TRUE(to_html(merged) == to_html(whole));
  return whole.verdict;
}

constexpr std::array disturbances{std::pair(0, 1),   std::pair(3, 1),  std::pair(300, 1),
                                  std::pair(300, 9), std::pair(2, 30), std::pair(300, 32)};

TEST(Merge, WindowsOfAGemmGiveTheReportOnTheWhole) {
  Random random(1);
  std::set<Verdict> seen;
  for (const Pattern pattern : {Pattern::normal, Pattern::specials}) {
    const GemmInputs in = generate_gemm(bf16, bf16, {140, 33, 40}, {.pattern = pattern});
    for (const auto& [count, bits] : disturbances) {
      const Tensor got = disturbed(gemm(in.a, in.b, {.arch = "sm90"}), count, bits, random);
      const auto check = [&](const Window& window) {
        return check_gemm(in.a, in.b, got, {.arch = "sm90", .window = window}, no_inference);
      };
      seen.insert(expect_merge_equals_whole(check, random));
    }
  }
  EXPECT_EQ(seen.size(), 3);
}

TEST(Merge, WindowsOfAConvolutionDoToo) {
  Random random(2);
  const Tensor x = generate(f16, {2, 4, 20, 21}, {.pattern = Pattern::normal});
  const Tensor w = generate(f16, {7, 4, 2, 2}, {.pattern = Pattern::normal, .seed = 1});
  for (const auto& [count, bits] : {disturbances[2], disturbances[5]}) {
    const Tensor got = disturbed(conv(x, w, {}, {.arch = "sm80"}), count, bits, random);
    const auto check = [&](const Window& window) {
      return check_conv(x, w, got, {}, {.arch = "sm80", .window = window}, no_inference);
    };
    expect_merge_equals_whole(check, random);
  }
}

TEST(Merge, TakesMergedPartsAndRefusesThoseThatDoNotFit) {
  const GemmInputs in = generate_gemm(f16, f16, {12, 4, 16}, {.pattern = Pattern::normal});
  const Tensor got(f32, {12, 4});
  const auto rows = [&](std::int64_t first, std::int64_t end, const char* arch = "sm80") {
    return check_gemm(in.a, in.b, got, {.arch = arch, .window = {{first, end}, {}}}, no_inference);
  };
  const Report top = merge(std::array{rows(4, 8), rows(0, 4)});
  EXPECT_EQ(to_json(top), to_json(rows(0, 8)));
  EXPECT_EQ(to_json(merge(std::array{top, rows(8, 12)})), to_json(rows(0, 12)));
  EXPECT_REFUSED(merge(std::array{rows(0, 5), rows(4, 12)}), "overlap");
  EXPECT_REFUSED(merge(std::array{rows(0, 4), rows(8, 12)}), "leave out 16");
  EXPECT_REFUSED(merge(std::array{rows(0, 4), rows(4, 12, "sm90")}), "different checks");
  EXPECT_REFUSED(merge(std::array{rows(0, 12), rows(0, 12)}), "on windows");
  EXPECT_REFUSED(merge({}), "no reports");
}

TEST(StoredReport, KeepsWhatJsonCannotAndRefusesDamage) {
  Format own = e5m2;
  own.name = "mine";
  Report report = compare(Tensor::from_bits(own, {2}, {0x7e, 1}), Tensor(own, {2}));
  report.reason = std::string("\xff\0<", 3);
  report.worst[0].exact = std::bit_cast<double>(0xfff8000000000123);
  const std::string bytes = serialize(report);
  const Report again = deserialize_report(bytes);
  EXPECT_EQ(again.format, own);
  EXPECT_EQ(again.reason, report.reason);
  EXPECT_EQ(std::bit_cast<std::uint64_t>(again.worst[0].exact.value()), 0xfff8000000000123);
  EXPECT_EQ(serialize(again), bytes);
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    std::string damaged = bytes;
    damaged[i] ^= 1;
    EXPECT_NE(refusal([&] { (void)deserialize_report(damaged); }), "");
    EXPECT_NE(refusal([&] { (void)deserialize_report(bytes.substr(0, i)); }), "");
  }
}

// Every cell of each map has a shade unlike its neighbour's, and every text is long and must be escaped.
TEST(Html, StaysUnderTwoMegabytesAtItsWorst) {
  Report report = compare(Tensor::from_bits(f32, {1}, {1}), Tensor(f32, {1}));
  report.shape = {1 << 24, 1 << 24};
  report.sample = Report::Sample{};
  report.details.map.clear();
  for (int cell = 0; cell < 128 * 128; ++cell) report.details.map.push_back(1 + cell % 8);
  report.details.folded_map = report.details.map;
  report.details.gap_map.clear();
  for (const std::int64_t count : report.details.map) report.details.gap_map.push_back(1 << count);
  const std::string text(100000, '\x01');
  report.reason = text;
  report.causes.assign(100, {.id = text, .message = text, .confirmed = true, .flags = text});
  report.warnings.assign(100, text);
  report.worst.resize(10000, report.worst[0]);
  const std::size_t size = to_html(report, text).size();
  EXPECT_GT(size, 1000000);
  EXPECT_LT(size, 2000000);
}

TEST(CompareArchs, MeasuresBothAgainstTheTruth) {
  const GemmInputs in = generate_gemm(e4m3, e4m3, {8, 8, 256}, {.pattern = Pattern::normal});
  const Report report = compare_archs(in.a, in.b, {.arch = "b200"}, {.arch = "h100"});
  const Report files = compare(gemm(in.a, in.b, {.arch = "h100"}), gemm(in.a, in.b, {.arch = "b200"}));
  EXPECT_EQ(report.verdict, Verdict::plausible);
  EXPECT_EQ(report.mismatches, files.mismatches);
  EXPECT_EQ(report.worst[0].got, files.worst[0].got);
  EXPECT_GT(report.accuracy->got.relative_rms, 100 * report.accuracy->golden.relative_rms);
  EXPECT_THAT(to_text(report), ::testing::HasSubstr("sm90 minus sm100"));
  EXPECT_EQ(compare_archs(in.a, in.b, {.arch = "h100"}, {.arch = "sm90"}).verdict, Verdict::exact);
}

}  // namespace
}  // namespace lastbit::test::reporting
