#include <hwy/targets.h>

#include <cmath>

#include "support/cast_judge.hpp"
#include "support/cuda_casts.hpp"
#include "support/random.hpp"
#include "support/testing.hpp"
#include "tensor/codes.hpp"

namespace lastbit::test {
namespace {

// The sanitizers look for other faults than a wrong bit, and are some ten times slower.
#ifdef __SANITIZE_ADDRESS__
constexpr std::uint64_t cast_input_step = 127;
#else
constexpr std::uint64_t cast_input_step = 1;
#endif

// Every code of up to 16 bits. Of a wider format every top 16 bits, with the rest at or next to a tie or a
// step.
std::vector<std::uint64_t> telling_codes(const Format& format) {
  const int low_bits = std::max(format.bits() - 16, 0);
  internal::Random random(1);
  std::vector<std::uint64_t> codes;
  for (std::uint64_t top = 0; top >> (format.bits() - low_bits) == 0;
       top += format.bits() <= 8 ? 1 : cast_input_step) {
    codes.push_back(top << low_bits);
    if (low_bits == 0) continue;
    const auto zeros = random.below(low_bits);
    const std::uint64_t rest = (random.next() & detail::low_bits(low_bits)) >> zeros << zeros;
    for (const std::uint64_t code : {(top << low_bits) + 1, (top << low_bits) + rest + random.below(3) - 1}) {
      codes.push_back((code & detail::low_bits(format.bits())) >>
                      (format.is_float() ? 0 : random.below(format.bits())));
    }
  }
  return codes;
}

Tensor vector_of(const Format& format, const std::vector<std::uint64_t>& codes) {
  return Tensor::from_bits(format, {std::ssize(codes)}, codes);
}

// Empty if `output` holds `wanted(index)` everywhere.
template <typename Wanted>
std::string first_miscast(const Tensor& input, const Tensor& output, const Wanted& wanted) {
  std::ostringstream text;
  internal::for_each_chunk(output, [&](std::int64_t index, std::span<const std::uint64_t> codes) {
    for (const std::uint64_t code : codes) {
      if (code != wanted(index) && text.view().empty()) {
        text << input.format().name << ' ' << std::hex << input.bits(index) << " to " << output.format().name
             << " gives " << code << ", not " << wanted(index);
      }
      ++index;
    }
  });
  return text.str();
}

std::string first_misjudged(const JudgedFormat& from, const JudgedFormat& to,
                            const std::vector<std::uint64_t>& codes) {
  const Tensor input = vector_of(parse_format(from.name), codes);
  std::vector<Place> places;
  places.reserve(codes.size());
  for (const std::uint64_t code : codes) places.push_back(place_of(code, from, to));
  Tensor output(parse_format(to.name), input.shape());
  for (const Rounding mode : deterministic_modes) {
    for (const Overflow policy : {Overflow::nonfinite, Overflow::saturate, Overflow::propagate}) {
      if ((policy == Overflow::saturate && !to.nan) || (policy == Overflow::propagate && !to.has_infinity))
        continue;
      cast_into(output, input,
                {.round = mode,
                 .overflow = policy,
                 .nan = to.nan ? NanPolicy::canonical : NanPolicy::zero,
                 .path = Path::plain});
      const std::string miss = first_miscast(input, output, [&](std::int64_t i) {
        return judged_code(places[i], to, mode, policy).value_or(0);
      });
      if (!miss.empty())
        return miss + " in " + std::string(to_string(mode)) + ", " + std::string(to_string(policy));
    }
  }
  return "";
}

// Names the first instruction set whose bits, or whose error, are not the plain path's.
std::string first_mistuned(const Tensor& input, const Format& to, CastOptions options) {
  options.path = Path::plain;
  Tensor plain;
  const std::string refused = refusal([&] { plain = cast(input, to, options); });
  options.path = Path::tuned;
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    Tensor tuned;
    const bool agree = refusal([&] { tuned = cast(input, to, options); }) == refused;
    hwy::SetSupportedTargetsForTest(0);
    if (agree &&
        (!refused.empty() || std::memcmp(tuned.data(), plain.data(), plain.size() * to.bytes()) == 0))
      continue;
    return std::string(hwy::TargetName(target)) + ": " +
           (agree ? first_miscast(input, tuned, [&](std::int64_t i) { return plain.bits(i); }) : refused);
  }
  return "";
}

std::uint64_t cast_one(std::uint64_t code, const Format& from, const Format& to,
                       const CastOptions& options = {}) {
  return cast(vector_of(from, {code}), to, options).bits(0);
}

std::uint64_t cast_f32(float value, const Format& to, const CastOptions& options = {}) {
  return cast_one(std::bit_cast<std::uint32_t>(value), formats::f32, to, options);
}

CastOptions as_in(std::string_view profile, std::optional<Overflow> overflow = {}) {
  return {.overflow = overflow, .like = parse_profile(profile)};
}

TEST(Cast, EqualsTheJudgeForEveryInputOfUpTo16Bits) {
  for (const Format& format : all_formats()) EXPECT_NO_THROW((void)judged_format(format.name));
  for (const JudgedFormat& from : judged_formats()) {
    if (from.width > 16) continue;
    const std::vector<std::uint64_t> codes = telling_codes(parse_format(from.name));
    for (const JudgedFormat& to : judged_formats()) ASSERT_EQ(first_misjudged(from, to, codes), "");
  }
}

RC_GTEST_PROP(Cast, EqualsTheJudgeAtTiesAndEdgesOfWideInputs, ()) {
  const JudgedFormat& from =
      judged_format(draw_from(std::vector{"f64", "f32", "tf32", "s32", "u32", "s64", "u64"}));
  const Format source = parse_format(from.name);
  internal::Random random(draw_seed());
  for (const JudgedFormat& to : judged_formats()) {
    std::vector<std::uint64_t> codes;
    for (const std::uint64_t magnitude :
         {std::uint64_t{0}, std::uint64_t{1}, to.largest, random.next() % to.largest}) {
      // That value of the target, the tie above it, and the source's codes next to each.
      Number number = decode(magnitude << to.padding, parse_format(to.name));
      number.negative = random.below(2) == 0;
      const Number tie{.negative = number.negative,
                       .exponent = number.exponent - 1,
                       .significand = 2 * number.significand + 1};
      for (const Number& aim : {number, tie}) {
        for (const int step : {-1, 0, 1}) {
          codes.push_back((encode(aim, source).code + (static_cast<std::uint64_t>(step) << from.padding)) &
                          detail::low_bits(from.width));
        }
      }
      codes.push_back(random.next() & detail::low_bits(from.width));
    }
    RC_ASSERT(first_misjudged(from, to, codes) == "");
  }
}

TEST(Cast, TheTunedPathEqualsThePlainOneOnEveryInstructionSet) {
  for (const Format& from : {f32, f16, bf16, e4m3, s8}) {
    const Tensor input = vector_of(from, telling_codes(from));
    for (const JudgedFormat& judged : judged_formats()) {
      const Format to = parse_format(judged.name);
      if (from.bytes() > 1 && (!to.is_float() || !to.is_signed() || to == f64)) continue;
      for (const Rounding mode : deterministic_modes) {
        ASSERT_EQ(first_mistuned(input, to, {.round = mode, .nan = NanPolicy::max}), "");
      }
      ASSERT_EQ(first_mistuned(input, to, {.overflow = Overflow::saturate, .nan = NanPolicy::keep}), "");
    }
    for (const char* profile : {"cuda", "hip", "torch", "ml_dtypes", "onnx@23"}) {
      ASSERT_EQ(first_mistuned(input, e4m3, as_in(profile, Overflow::nonfinite)), "") << profile;
    }
    ASSERT_EQ(first_mistuned(input, f16, {.flush = Flush::both}), "");
    ASSERT_EQ(first_mistuned(input, f16, {.clamp = Clamp::relu}), "");
  }
}

TEST(Cast, TakesAnyAlignmentAndStrides) {
  const Tensor aligned = internal::map_codes(Tensor(f32, {3000}), f32,
                                             [](std::int64_t i, std::uint64_t) { return i * 1431655; });
  std::vector<std::byte> memory(1 + 4 * 3000);
  std::memcpy(&memory[1], aligned.data(), memory.size() - 1);
  const Tensor input = Tensor::view(&memory[1], f32, {30, 100});
  const Tensor plain = cast(input, bf16, {.path = Path::plain});
  EXPECT_EQ(codes_of(cast(input, bf16)), codes_of(plain));
  EXPECT_EQ(codes_of(cast(input.transposed(), bf16)), codes_of(plain.transposed()));
  Tensor by_columns = Tensor(bf16, {100, 30}).transposed();
  cast_into(by_columns, input);
  EXPECT_EQ(codes_of(by_columns), codes_of(plain));
  EXPECT_REFUSED(cast_into(by_columns, aligned), "mismatched shapes");
}

TEST(Cast, FieldCases) {
  EXPECT_EQ(to_double(cast_f32(1.0625001F, e4m3), e4m3), 1.125);
  EXPECT_EQ(cast(Tensor::from_values(f16, {}, {9}), e5m2).value(0), 8);
  EXPECT_EQ(codes_of(cast(Tensor::from_values(f32, {4}, {0.25, 1.25, 2.5, 5}), e2m1)),
            codes_of(Tensor::from_values(e2m1, {4}, {0, 1, 2, 4})));
  EXPECT_EQ(to_double(cast_f32(464, e4m3), e4m3), 448);
  EXPECT_EQ(to_double(cast_f32(465, e4m3, {.overflow = Overflow::saturate}), e4m3), 448);
  EXPECT_TRUE(std::isnan(to_double(cast_f32(465, e4m3), e4m3)));
  EXPECT_EQ(cast_f32(-1e-7F, e4m3fnuz), 0);
  EXPECT_EQ(to_double(0x38, e4m3), 1);
  EXPECT_EQ(to_double(0x38, e4m3fnuz), 0.5);
  EXPECT_EQ(to_double(0x01, ue4m3), 0x1p-9);
  EXPECT_EQ(to_double(cast_f32(2077, tf32, {.round = Rounding::toward_zero}), tf32), 2076);
  EXPECT_EQ(to_double(cast_f32(2077, tf32), tf32), 2076);
  EXPECT_EQ(to_double(cast_f32(2077, tf32, {.round = Rounding::nearest_away}), tf32), 2078);
}

TEST(Cast, PoliciesForNansSubnormalsAndRanges) {
  EXPECT_EQ(cast_one(0xffa5a000, f32, f16, {.nan = NanPolicy::keep}), 0xff2d);
  EXPECT_EQ(cast_one(0xffa5a000, f32, e2m1, {.nan = NanPolicy::max}), 0x7);
  EXPECT_EQ(cast_f32(-0x1p-130F, bf16, {.flush = Flush::inputs}), 0x8000);
  EXPECT_EQ(cast_f32(-0x1p-20F, f16, {.flush = Flush::inputs}), 0x8010);
  EXPECT_EQ(cast_f32(-0x1p-20F, f16, {.flush = Flush::outputs}), 0x8000);
  EXPECT_EQ(cast_f32(0x1.fffp-15F, f16, {.flush = Flush::outputs}), 0x0400);
  EXPECT_EQ(cast_f32(-0x1p-130F, s32, {.round = Rounding::down}), 0xffffffff);
  EXPECT_EQ(cast_f32(-0x1p-130F, s32, {.round = Rounding::down, .flush = Flush::both}), 0);
  const Tensor values = Tensor::from_values(f32, {5}, {-0.0, -3, 0.75, 2, std::nan("")});
  EXPECT_THAT(codes_of(cast(values, f16, {.clamp = Clamp::relu})),
              testing::ElementsAre(0, 0, 0x3a00, 0x4000, 0x7fff));
  EXPECT_THAT(codes_of(cast(values, f16, {.clamp = Clamp::sat})),
              testing::ElementsAre(0, 0, 0x3a00, 0x3c00, 0));
  EXPECT_EQ(cast_one(9, s32, s4, {.overflow = Overflow::wrap}), 0x9);
  EXPECT_EQ(cast_one(0x80, s8, u64, {.overflow = Overflow::wrap}), 0xffffffffffffff80);
  EXPECT_EQ(cast_f32(0x1.8p64F, u64, {.overflow = Overflow::wrap}), 0x8000000000000000);
  EXPECT_EQ(cast_f32(0x1p120F, u64, {.overflow = Overflow::wrap}), 0);
}

TEST(Cast, WhatIsUndefinedIsRefusedAtItsFirstElement) {
  Tensor input(f32, {3, 300'000});
  for (const std::int64_t index : {899'999, 300'007}) input.set_bits(index, 0x7fc00000);
  for (const int threads : {1, 3}) {
    EXPECT_REFUSED(cast(input, e2m1, {.threads = threads}), "element [1,7] is NaN, and e2m1 has no NaN");
  }
  EXPECT_REFUSED(cast(input, s8), "s8 has no NaN");
  EXPECT_REFUSED(cast(input, f16, {.nan = NanPolicy::error}), "is NaN");
  EXPECT_REFUSED(cast_f32(3e9F, s32, as_in("torch")), "undefined");
  EXPECT_REFUSED(cast_f32(-2, e8m0, as_in("onnx")), "undefined");
  EXPECT_REFUSED(cast_f32(1, e4m3fnuz, as_in("cuda")), "profile cuda has no e4m3fnuz");
  EXPECT_REFUSED(cast_f32(1, f16, {.overflow = Overflow::wrap}), "only integers wrap");
  EXPECT_REFUSED(cast_f32(1, s8, {.clamp = Clamp::sat}), "for floats");
  EXPECT_REFUSED(cast_f32(1, Format{.name = "mine", .exponent_bits = 40}), "1 to 16 exponent bits");
}

TEST(CastProfiles, CudaEqualsTheToolkitsHostCode) {
  const std::vector<CudaCast> casts = cuda_casts();
  if (casts.empty()) GTEST_SKIP() << "NOT CHECKED AGAINST CUDA: cuda_fp4.h was not found";
  for (CudaCast one : casts) {
    const std::vector<std::uint64_t> codes = telling_codes(one.from);
    const Tensor input = vector_of(one.from, codes);
    one.options.like = parse_profile("cuda");
    EXPECT_EQ(first_miscast(input, cast(input, one.to, one.options),
                            [&](std::int64_t i) { return one.convert(codes[i]); }),
              "")
        << to_string(one.options.round.value_or(Rounding::nearest_even));
  }
}

// These vendors' converters do not run here, so the rows are published ones.
TEST(CastProfiles, GiveThePublishedAnswersAtTheEdgesOfFp8) {
  struct Row {
    Format to;
    CastOptions options;
    std::vector<std::uint64_t> codes;  // Just over the largest value, far over, +infinity, +NaN, -NaN.
  };
  constexpr Overflow off = Overflow::nonfinite;
  for (const auto& [to, options, codes] : std::vector<Row>{
           {e4m3, as_in("hip"), {0x7e, 0x7e, 0x7f, 0x7f, 0xff}},
           {e4m3, as_in("hip@2024"), {0x7e, 0x7e, 0x7e, 0x7f, 0xff}},
           {e4m3, as_in("hip", off), {0x7f, 0x7f, 0x7f, 0x7f, 0xff}},
           {e5m2, as_in("hip"), {0x7b, 0x7b, 0x7c, 0x7f, 0xff}},
           {e5m2, as_in("hip@2024"), {0x7b, 0x7b, 0x7b, 0x7f, 0xff}},
           {e5m2, as_in("hip", off), {0x7c, 0x7c, 0x7c, 0x7f, 0xff}},
           {e4m3fnuz, as_in("hip"), {0x7f, 0x7f, 0x80, 0x80, 0x80}},
           {e5m2fnuz, as_in("hip@2024"), {0x7f, 0x7f, 0x7f, 0x7f, 0xff}},
           {e4m3fnuz, as_in("hip@2024", off), {0x80, 0x80, 0x80, 0x80, 0x80}},
           {e4m3, as_in("torch"), {0x7e, 0x7e, 0x7e, 0x7f, 0xff}},
           {e4m3, as_in("torch@2.12"), {0x7e, 0x7f, 0x7f, 0x7f, 0xff}},
           {e5m2, as_in("torch"), {0x7b, 0x7c, 0x7c, 0x7f, 0xff}},
           {e5m2fnuz, as_in("torch"), {0x7f, 0x80, 0x80, 0x80, 0x80}},
           {e4m3, as_in("onnx"), {0x7e, 0x7e, 0x7e, 0x7f, 0x7f}},
           {e5m2, as_in("onnx", off), {0x7b, 0x7c, 0x7c, 0x7f, 0x7f}},
           {e4m3fnuz, as_in("onnx@23"), {0x7f, 0x7f, 0x80, 0x80, 0x80}},
           {e4m3fnuz, as_in("onnx@24"), {0x7f, 0x7f, 0x7f, 0x80, 0x80}},
           {e2m1, as_in("onnx"), {0x7, 0x7, 0x7, 0x7, 0x7}},
       }) {
    const double largest = to_double(detail::max_finite_magnitude(to), to);
    const Tensor input =
        vector_of(f32, {from_double(largest + 1, f32).code, from_double(2 * largest, f32).code, 0x7f800000,
                        0x7fc00000, 0xffc00000});
    EXPECT_EQ(codes_of(cast(input, to, options)), codes) << to.name << ' ' << to_string(options.like);
  }
}

TEST(CastProfiles, GiveThePublishedAnswersElsewhere) {
  const auto above_a_tie = std::bit_cast<std::uint64_t>(1 + 0x1p-11 + 0x1p-40);
  EXPECT_EQ(cast_one(above_a_tie, f64, f16), 0x3c01);
  EXPECT_EQ(cast_one(above_a_tie, f64, f16, as_in("torch")), 0x3c00);
  EXPECT_EQ(cast_one(16842753, s32, bf16), 0x4b81);
  EXPECT_EQ(cast_one(16842753, s32, bf16, as_in("ml_dtypes@0.5.4")), 0x4b80);
  EXPECT_EQ(cast_f32(0x1.4p-127F, e8m0, as_in("ml_dtypes@0.6")), 1);
  EXPECT_EQ(cast_one(0xffc00000, f32, bf16, as_in("torch")), 0xffff);
  EXPECT_EQ(cast_one(0x7fa5a000, f32, f16, as_in("torch")), 0x7f2d);
  const Tensor scales = Tensor::from_values(f32, {6}, {0, -2, 1.25, 1.5, 0x1.4p-127, 0x1.8p127});
  EXPECT_THAT(codes_of(cast(scales, e8m0, as_in("torch"))),
              testing::ElementsAre(0, 0x80, 0x7f, 0x80, 1, 0xff));
  EXPECT_THAT(codes_of(cast(scales.slice(0, 2, 4), e8m0, as_in("onnx"))),
              testing::ElementsAre(0x80, 0x80, 1, 0xfe));
  for (const float outside : {0.0F, 0x1p-128F, 0x1.1p127F}) {
    EXPECT_EQ(
        cast_f32(outside, e8m0,
                 {.round = Rounding::nearest_away, .overflow = Overflow::nonfinite, .like = {Vendor::onnx}}),
        0xff);
  }
  EXPECT_EQ(cast_one(0x3f801000, f32, tf32, as_in("cuda")), 0x3f802000);
  EXPECT_EQ(cast_one(0x3f801000, f32, tf32, as_in("intel")), 0x3f800000);
  EXPECT_EQ(cast_one(0x3f801fff, f32, tf32, as_in("intel")), 0x3f802000);
  EXPECT_EQ(cast_one(0x80400000, f32, tf32, as_in("intel")), 0x80000000);
  EXPECT_EQ(cast_one(0x7fc00000, f32, s64, as_in("intel")), 0);
  EXPECT_EQ(cast_one(0x7ff8000000000000, f64, s32, as_in("cuda")), 0x80000000);
}

TEST(CastProfiles, AVersionThatIsNotKnownIsRefused) {
  EXPECT_EQ(to_string(parse_profile("PyTorch@2.12.1")), "torch@2.12");
  for (const char* name : {"torch@3", "torch@", "torch@2.x", "onnx@9", "hip@6.2"})
    EXPECT_REFUSED(parse_profile(name), "is not known");
  EXPECT_REFUSED(parse_profile("intel@1"), "no versions");
  EXPECT_REFUSED(parse_profile("tpu"), "unknown profile");
}

}  // namespace
}  // namespace lastbit::test
