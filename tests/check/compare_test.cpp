#include <map>

#include "check/difference.hpp"
#include "support/testing.hpp"

namespace lastbit::test {
namespace {

Report compare_f16(const std::vector<std::uint64_t>& got, const std::vector<std::uint64_t>& want) {
  return compare(Tensor::from_bits(f16, {std::ssize(got)}, got),
                 Tensor::from_bits(f16, {std::ssize(want)}, want));
}

TEST(Ulp, CountsTheValuesBetweenEveryPairOfFp8Codes) {
  for (const Format& format : {e4m3, e5m2, e4m3fnuz}) {
    std::map<double, std::int64_t> places;
    for (std::uint64_t code = 0; code < 256; ++code) {
      if (std::isfinite(to_double(code, format))) places[to_double(code, format)] = 0;
    }
    std::int64_t next = 0;
    for (auto& entry : places) entry.second = next++;
    for (std::uint64_t pair = 0; pair < 65536; ++pair) {
      const double got = to_double(pair >> 8, format);
      const double want = to_double(pair & 255, format);
      const auto expected = std::isfinite(got) && std::isfinite(want)
                                ? std::optional(places[got] - places[want])
                                : std::nullopt;
      ASSERT_EQ(internal::ulp_distance(pair >> 8, pair & 255, format), expected)
          << format.name << ' ' << pair;
    }
  }
}

TEST(Ulp, SaturatesForTheFarthestDoubles) {
  EXPECT_EQ(internal::ulp_distance(0x7fefffffffffffff, 0xffefffffffffffff, f64), INT64_MAX);
  EXPECT_EQ(internal::ulp_distance(0xffefffffffffffff, 0x7fefffffffffffff, f64), -INT64_MAX);
}

TEST(Compare, EqualBitsAreExactEvenWhenNan) {
  const Report report = compare_f16({0x7fff, 0x8000, 0x7c00}, {0x7fff, 0x8000, 0x7c00});
  EXPECT_EQ(report.verdict, Verdict::exact);
  EXPECT_EQ(report.max_ulp, 0);
  EXPECT_EQ(report.nan.got, 1);
  EXPECT_EQ(report.infinity.golden, 1);
  EXPECT_EQ(report.negative_zero.got, 1);
}

TEST(Compare, SortsEachKindOfDifference) {
  const Report report = compare_f16({0x0001, 0x3c00, 0x8000, 0x7e00, 0x7c00, 0xffff, 0x3c00},
                                    {0x8001, 0x3c05, 0x0000, 0x7fff, 0x7bff, 0x0000, 0x3c00});
  EXPECT_EQ(report.verdict, Verdict::wrong);
  EXPECT_EQ(report.mismatches, 6);
  EXPECT_EQ(report.max_ulp, std::nullopt);
  EXPECT_EQ(report.max_finite_ulp, 5);
  EXPECT_EQ(report.negative_zero.mismatches, 1);
  EXPECT_EQ(report.nan_payload_mismatches, 1);
  EXPECT_EQ(report.infinity.mismatches, 1);
  EXPECT_EQ(report.nan.mismatches, 1);
  using testing::FieldsAre;
  EXPECT_THAT(report.histogram,
              testing::ElementsAre(FieldsAre(-7, -4, 1), FieldsAre(0, 0, 2), FieldsAre(2, 3, 1)));
  std::vector<std::int64_t> order(report.worst.size());
  std::ranges::transform(report.worst, order.begin(),
                         [](const Report::Element& element) { return element.index[0]; });
  EXPECT_THAT(order, testing::ElementsAre(4, 5, 1, 0, 2, 3));
}

TEST(Compare, IntegersDifferByTheirValues) {
  Report report =
      compare(Tensor::from_bits(s8, {3}, {0x80, 0xff, 5}), Tensor::from_bits(s8, {3}, {0x7f, 0, 5}));
  EXPECT_EQ(report.mismatches, 2);
  EXPECT_EQ(report.max_ulp, 255);
  EXPECT_EQ(report.worst.at(1).ulp, -1);
  report.profile = {.name = "vendor", .evidence = {.source = "a guess"}};
  EXPECT_THAT(to_text(report), testing::AllOf(testing::HasSubstr("80 = -128"), testing::HasSubstr("vendor"),
                                              testing::HasSubstr("assumed: a guess")));
  EXPECT_THAT(to_json(report),
              testing::AllOf(testing::HasSubstr("\"got_value\": -128"), testing::HasSubstr("a guess")));
  EXPECT_EQ(internal::ulp_distance(0x80, 0x7f, u8), 1);
  EXPECT_EQ(internal::ulp_distance(0, UINT64_MAX, u64), -INT64_MAX);
}

TEST(Compare, RefusesWhatCannotBeCompared) {
  EXPECT_REFUSED(compare(Tensor(f16, {2}), Tensor(bf16, {2})), "cannot compare f16 with bf16");
  EXPECT_REFUSED(compare(Tensor(f16, {2, 1}), Tensor(f16, {1, 2})), "mismatched shapes");
  EXPECT_REFUSED(compare(Tensor(s16, {2}), Tensor(f16, {2})), "cannot compare s16 with f16");
  EXPECT_REFUSED(compare(Tensor(f16, {0}), Tensor(f16, {0})), "nothing to judge");
}

}  // namespace
}  // namespace lastbit::test
