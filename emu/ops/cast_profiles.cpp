// What each vendor's conversions do at the edges. docs/formats.md has the same as a table.
#include "ops/cast_profiles.hpp"

#include <algorithm>

#include "support/fail.hpp"
#include "support/text.hpp"

namespace lastbit::internal {
namespace {

using namespace formats;

bool is_among(const Format& format, std::initializer_list<Format> list) {
  return std::ranges::find(list, format) != list.end();
}

bool is_fp8(const Format& format) { return format.is_float() && format.is_signed() && format.bits() == 8; }
bool is_fp4_or_fp6(const Format& format) { return format.is_float() && !format.has_nan(); }

NanRule fixed_nan(CodeBySign codes) { return {.kind = NanRule::Kind::fixed, .codes = codes}; }
NanRule fixed_nan(std::uint64_t code) { return fixed_nan(CodeBySign{code, code}); }
NanRule payload_nan(NanRule::Kind kind, const Format& to) { return {.kind = kind, .codes = quiet_nans(to)}; }

Evidence assumed_because(std::string source) {
  return {.level = Evidence::Level::assumed, .source = std::move(source)};
}

// As a C++ cast: integers wrap, and a float is truncated and must then fit.
void to_integer_as_in_cpp(CastRule& rule, const CastOptions& options) {
  rule.round = Rounding::toward_zero;
  if (rule.from.is_float()) {
    rule.refuses_overflow = !options.overflow;
  } else {
    rule.overflow = Overflow::wrap;
  }
}

Evidence cuda_evidence(const CastRule& rule, const CastOptions& options) {
  const Format& from = rule.from;
  const Format& to = rule.to;
  const Rounding round = options.round.value_or(rule.round);
  const bool flushes = options.flush.value_or(Flush::none) != Flush::none;
  const bool to_half =
      is_among(to, {f16, bf16}) && round == Rounding::nearest_even && !flushes && options.clamp != Clamp::sat;
  const bool to_integer = options.clamp == Clamp::none &&
                          ((to == s32 && round == (flushes ? Rounding::down : Rounding::nearest_even)) ||
                           (to == u32 && round == Rounding::toward_zero && !flushes));
  if (from == f32 && (to_half || to_integer) && !options.overflow && !options.nan) {
    return {.level = Evidence::Level::recorded, .source = "cvt on an H100 and an RTX 3060, from PantheonSim"};
  }
  if (is_among(from, {f32, f64}) && is_among(to, {f32, f64})) {
    return assumed_because("PTX ISA 9.1, which leaves the bits of a NaN open here");
  }
  return {.level = Evidence::Level::published,
          .source = evidence_of(options.like).source + "; this conversion was never compared with a GPU"};
}

void cast_like_cuda(CastRule& rule, const CastOptions& options) {
  const Format& from = rule.from;
  const Format& to = rule.to;
  if (!to.is_float()) {
    rule.round = Rounding::toward_zero;
    if (!from.is_float()) rule.overflow = Overflow::wrap;
    rule.nan = fixed_nan(from == f64 || to.bits() == 64 ? std::uint64_t{1} << (to.bits() - 1) : 0);
  } else if (to == e8m0) {
    rule.round = Rounding::up;
    rule.overflow = Overflow::saturate;
    rule.drops_sign = true;
  } else if (to == tf32) {
    rule.round = Rounding::nearest_away;
  } else if (is_fp4_or_fp6(to)) {
    rule.nan = fixed_nan(detail::max_finite_magnitude(to));
  } else if (to.bits() <= 8) {
    rule.overflow = Overflow::saturate;
    rule.overflow_keeps_sign = true;
    if (from == f64) rule.nan = payload_nan(NanRule::Kind::quieted, to);
  } else if (from == bf16 && to == f32) {
    rule.nan = payload_nan(NanRule::Kind::copied, to);
  } else if (to == f64) {
    rule.nan = payload_nan(NanRule::Kind::quieted, to);
  }
  rule.evidence = cuda_evidence(rule, options);
}

void cast_like_hip(CastRule& rule, const CastOptions& options) {
  const Format& to = rule.to;
  if (!is_fp8(to)) {
    if (to.is_float()) {
      rule.nan = payload_nan(NanRule::Kind::quieted, to);
    } else {
      to_integer_as_in_cpp(rule, options);
    }
    rule.evidence = assumed_because("IEEE 754 and C++; of HIP, only the conversions to fp8 are known");
    return;
  }
  rule.overflow = options.overflow.value_or(Overflow::saturate);
  rule.nan = fixed_nan(signed_nans(to));
  rule.overflow_keeps_sign = true;
  rule.overflows_before_rounding = rule.overflow == Overflow::nonfinite;
  if (rule.overflow != Overflow::saturate) return;
  if (!options.like.is_before(2025)) {
    rule.infinity = to == e5m2 ? CodeBySign{0x7c, 0xfc} : signed_nans(to);
  } else if (!to.has_negative_zero()) {
    rule.nan = fixed_nan({0x7f, 0xff});  // OCP's NaNs, which are finite here.
  }
}

NanRule torch_nan(const Format& from, const Format& to) {
  if (from == to || (from == bf16 && to == f32)) return payload_nan(NanRule::Kind::copied, to);
  if (to.bits() == 8) return fixed_nan(signed_nans(to));
  // Its vector code and its scalar code disagree, and the first takes f32 and f64 only.
  if (to == bf16) return fixed_nan(from.bits() >= 32 ? 0xffff : 0x7fc0);
  if (from.specials == Specials::ieee) return payload_nan(NanRule::Kind::quieted, to);
  const std::uint64_t widened = from == e4m3 ? 0x7ff00000 : 0x7f800001;
  const CastRule from_f32{.from = f32, .to = to, .nan = torch_nan(f32, to)};
  return fixed_nan({from_f32.apply(widened).value(), from_f32.apply(widened | 0x80000000).value()});
}

void cast_like_torch(CastRule& rule, const CastOptions& options) {
  const Format& to = rule.to;
  if (!to.is_float()) {
    to_integer_as_in_cpp(rule, options);
    return;
  }
  rule.through_f32 = to.bits() < 32 && !holds(f32, rule.from);
  rule.overflow_keeps_sign = true;
  rule.nan = torch_nan(rule.from, to);
  if (to == e4m3 && !options.like.is_before(2, 13)) rule.overflow = Overflow::saturate;
  if (to == e8m0) {
    rule.round = Rounding::nearest_away;
    rule.lowest_binade_rounds_up = !options.round;
    rule.drops_sign = true;
  }
}

NanRule ml_dtypes_nan(const Format& from, const Format& to) {
  const CodeBySign codes = to.has_nan() ? quiet_nans(to) : CodeBySign{detail::pack(true, 0, to), 0};
  if (!from.has_nan()) return fixed_nan(codes);
  if (from == to || (is_among(from, {f64, f32, f16}) && to == f16) ||
      (is_among(from, {f16, bf16}) && to == f32) || (from == f16 && to == f64)) {
    return payload_nan(NanRule::Kind::copied, to);  // In software. The processor makes a NaN quiet.
  }
  if (from.bits() > 8 && to.bits() >= 32) return payload_nan(NanRule::Kind::quieted, to);
  return detail::nan_is_negative_zero(from) ? fixed_nan(codes[1]) : fixed_nan(codes);
}

void cast_like_ml_dtypes(CastRule& rule, const CastOptions& options) {
  const Format& to = rule.to;
  if (!to.is_float()) {
    to_integer_as_in_cpp(rule, options);
    return;
  }
  const bool old = options.like.is_before(0, 7);
  rule.through_f32 = old && !is_among(to, {f64, f32, f16}) && !holds(f32, rule.from);
  rule.overflow_keeps_sign = true;
  rule.nan = ml_dtypes_nan(rule.from, to);
  if (to == e8m0) {
    rule.round = Rounding::nearest_away;
    rule.lowest_binade_rounds_up = old && !options.round;
    rule.zero_is_nan = true;
  }
}

void cast_like_onnx(CastRule& rule, const CastOptions& options) {
  const Format& to = rule.to;
  if (!to.is_float()) {
    to_integer_as_in_cpp(rule, options);
    if (to.bits() < 8) rule.round = Rounding::nearest_even;
    return;
  }
  if (to.bits() <= 8) rule.overflow = options.overflow.value_or(Overflow::saturate);
  if (to == e8m0) {
    rule.round = Rounding::up;
    rule.refuses_negative = true;
    rule.zero_is_nan = rule.underflow_is_nan = rule.overflows_before_rounding =
        rule.overflow == Overflow::nonfinite;
  } else if (is_fp4_or_fp6(to)) {
    rule.nan = fixed_nan(detail::max_finite_magnitude(to));
  } else if (!to.has_negative_zero() && options.like.is_before(24)) {
    rule.infinity = signed_nans(to);
  }
}

void cast_like_intel(CastRule& rule, const CastOptions& /*options*/) {
  if (rule.to == tf32) rule.flush = Flush::inputs;
  if (rule.to.is_float()) return;
  rule.round = Rounding::toward_zero;
  rule.nan = fixed_nan(0);
  if (!rule.from.is_float()) rule.overflow = Overflow::wrap;
}

struct VendorCasts {
  Vendor vendor;
  std::string_view formats;  // Beside those that all have.
  void (*apply)(CastRule&, const CastOptions&);
};

constexpr std::string_view common_formats = "f64 f32 f16 bf16 e4m3 e5m2 s8 s16 s32 s64 u8 u16 u32 u64";

constexpr std::array<VendorCasts, 6> vendor_casts{{
    {Vendor::cuda, "tf32 e3m2 e2m3 e2m1 e8m0 ue4m3 s4 u4 s2 u2", cast_like_cuda},
    {Vendor::hip, "e4m3fnuz e5m2fnuz", cast_like_hip},
    {Vendor::torch, "e4m3fnuz e5m2fnuz e8m0", cast_like_torch},
    {Vendor::ml_dtypes, "e4m3fnuz e5m2fnuz e4m3b11fnuz e4m3ieee e3m4 e3m2 e2m3 e2m1 e8m0 s4 u4 s2 u2",
     cast_like_ml_dtypes},
    {Vendor::onnx, "e4m3fnuz e5m2fnuz e2m1 e8m0 s4 u4 s2 u2", cast_like_onnx},
    {Vendor::intel, "tf32", cast_like_intel},
}};

}  // namespace

void apply_profile(CastRule& rule, const CastOptions& options) {
  rule.evidence = evidence_of(options.like);
  const auto* casts = std::ranges::find(vendor_casts, options.like.vendor, &VendorCasts::vendor);
  if (casts == vendor_casts.end()) return;
  const std::vector<std::string> known = split(fmt::format("{} {}", common_formats, casts->formats), ' ');
  for (const Format& format : {rule.from, rule.to}) {
    if (std::ranges::count(known, format.name) != 0) continue;
    fail("profile {} has no {}; leave out --like, or choose from {}", to_string(options.like), format.name,
         join(known));
  }
  casts->apply(rule, options);
}

}  // namespace lastbit::internal
