#include <cmath>

#include "support/oracle.hpp"
#include "support/testing.hpp"

namespace lastbit::test {
namespace {

static_assert(to_double(0x7e, e4m3) == 448 && to_double(0x7b, e5m2) == 57344 &&
              to_double(0x7bff, f16) == 65504);
static_assert(to_double(0x7f, e4m3fnuz) == 240 && to_double(0x77, e4m3ieee) == 240 &&
              to_double(0x7, e2m1) == 6);

TEST(Rounding, EveryNarrowCodeSurvivesDecodingAndEncoding) {
  for (const Format& format : all_formats()) {
    if (!format.is_float() || format.bits() > 16) continue;
    for (std::uint64_t code = 0; code >> format.bits() == 0; ++code) {
      const Number number = decode(code, format);
      const Encoded encoded = encode(number, format);
      ASSERT_EQ(encoded.code, number.is_nan() ? nan_code(format) : code) << format.name;
      ASSERT_FALSE(encoded.inexact);
    }
  }
}

TEST(Rounding, EqualsTheOracleAroundEveryTieOfTheFp8Formats) {
  for (const Format& format : {e4m3, e5m2}) {
    for (const std::string mode : {"rne", "rna", "rnz", "rz", "ru", "rd", "odd"}) {
      for (std::uint32_t place = 108 << 4; place < 145 << 4; ++place) {
        for (const std::uint32_t code :
             {(place << 19) - 1, place << 19, (place << 19) | 0x80000000, (place << 19) | 0x80000001}) {
          ASSERT_EQ(encode(decode(code, f32), format, parse_rounding(mode)).code,
                    oracle_round(code, format.name, mode))
              << format.name << ' ' << mode << ' ' << std::hex << code;
        }
      }
    }
  }
}

RC_GTEST_PROP(Rounding, EqualsTheOracleNearTiesOfTheWiderFormats, ()) {
  const Format format = draw_from(std::vector{f16, bf16, tf32});
  const auto drop = draw(12, 24);
  const auto code = static_cast<std::uint32_t>((draw(0, 0xffffffff) >> drop << drop) + draw(-1, 1));
  RC_PRE(decode(code, f32).is_finite());
  for (const std::string mode : {"rne", "rna", "rnz", "rz", "ru", "rd", "odd"}) {
    RC_ASSERT(encode(decode(code, f32), format, parse_rounding(mode)).code ==
              oracle_round(code, format.name, mode));
  }
}

RC_GTEST_PROP(Rounding, EqualsTheProcessorFromIntegersAndDoubles, ()) {
  const auto integer = *rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<std::uint64_t>());
  RC_ASSERT(encode({.significand = integer}, f32).code ==
            std::bit_cast<std::uint32_t>(static_cast<float>(integer)));
  const double value = std::ldexp(static_cast<double>(integer), static_cast<int>(draw(-220, 60)));
  RC_ASSERT(from_double(value, f32).code == std::bit_cast<std::uint32_t>(static_cast<float>(value)));
}

TEST(Rounding, OverflowFollowsThePolicy) {
  EXPECT_EQ(from_double(464, e4m3).code, 0x7e);
  EXPECT_EQ(from_double(465, e4m3).code, 0x7f);
  EXPECT_EQ(from_double(-465, e4m3, Rounding::nearest_even, Overflow::saturate).code, 0xfe);
  EXPECT_EQ(from_double(HUGE_VAL, f16, Rounding::nearest_even, Overflow::saturate).code, 0x7bff);
  EXPECT_EQ(from_double(1e300, e2m1).code, 0x7);
  EXPECT_EQ(from_double(-1e-7, e4m3fnuz).code, 0x00);
  EXPECT_REFUSED(from_double(std::nan(""), e2m1), "no NaN");
}

TEST(Rounding, OneFormatHoldsAnotherIfNoCodeOfThatIsRounded) {
  for (const Format& narrow : all_formats()) {
    if (narrow.bits() > 8) continue;
    for (const Format& wide : all_formats()) {
      bool exact = true;
      for (std::uint64_t code = 0; code >> narrow.bits() == 0; ++code) {
        const Number number = decode(code, narrow);
        exact = exact && (!number.is_finite() || !encode(number, wide).inexact);
      }
      EXPECT_EQ(holds(wide, narrow), exact) << wide.name << ' ' << narrow.name;
    }
  }
}

TEST(FormatNames, CanSpellOutAFormat) {
  EXPECT_EQ(parse_format("E5M10ieee"), f16);
  EXPECT_EQ(parse_format("e4m3b8fnuz"), e4m3fnuz);
  EXPECT_EQ(parse_format("ue4m3fn"), ue4m3);
  EXPECT_EQ(parse_format("e3m2finite"), e3m2);
  EXPECT_EQ(parse_format("p3109_k8p4se").name, "binary8p4se");
  EXPECT_EQ(to_double(0x800, parse_format("int12")), -2048);
  EXPECT_REFUSED(parse_format("e5m3"), "which codes are special");
  EXPECT_REFUSED(parse_format("binary8p4"), "as binary8p4se");
  EXPECT_REFUSED(parse_format("binary8p8se"), "P3109 has no");
  for (const char* name : {"e0m3fn", "e17m3fn", "e5m53fn", "e5m-1fn", "e5m0ieee", "ue4m3fnuz", "e1m0fn",
                           "e4m3b99999fn", "s65", "u0", "binary40p3se"}) {
    EXPECT_REFUSED(parse_format(name), "cannot be used") << name;
  }
}

TEST(FormatNames, KeepTheirOwnEcosystemsMeaning) {
  EXPECT_EQ(parse_format("torch.Float8_E4M3FN"), e4m3);
  EXPECT_EQ(parse_format("F8_E4M3"), e4m3);
  EXPECT_EQ(parse_format("float8_e4m3"), e4m3ieee);
  EXPECT_REFUSED(parse_format("fp8"), "choose e4m3 or e5m2");
  EXPECT_REFUSED(parse_format(""), "unknown format");
}

}  // namespace
}  // namespace lastbit::test
