#include "ops/cast_rule.hpp"

#include "format/spelled.hpp"
#include "ops/cast_profiles.hpp"
#include "support/fail.hpp"

namespace lastbit::internal {
namespace {

bool flushes(Flush policy, Flush side) { return policy == side || policy == Flush::both; }

bool has_payloads(const Format& format) { return format.is_float() && format.specials == Specials::ieee; }

std::optional<std::uint64_t> converted_nan(const CastRule& rule, std::uint64_t code, bool negative) {
  const auto& [kind, codes] = rule.nan;
  if (kind == NanRule::Kind::refused) return std::nullopt;
  if (kind == NanRule::Kind::fixed || !has_payloads(rule.from) || !has_payloads(rule.to)) {
    return codes[negative ? 1 : 0];
  }
  const std::uint64_t fraction =
      detail::magnitude_of(code, rule.from) & detail::low_bits(rule.from.fraction_bits);
  std::uint64_t payload = detail::split(fraction, rule.from.fraction_bits - rule.to.fraction_bits).kept;
  if (kind == NanRule::Kind::quieted) payload |= std::uint64_t{1} << (rule.to.fraction_bits - 1);
  const std::uint64_t infinity = detail::max_finite_magnitude(rule.to) + 1;
  return detail::pack(negative, infinity + std::max<std::uint64_t>(payload, 1), rule.to);
}

// For a finite number that is not zero.
int binade_of(const Number& number) {
  return number.exponent + static_cast<int>(std::bit_width(number.significand)) - 1;
}

Number clamped(const Number& number, Clamp clamp) {
  if (number.negative) return {};
  const bool from_one = number.is_infinite() || (!number.is_zero() && binade_of(number) >= 0);
  return clamp == Clamp::sat && from_one ? Number{.significand = 1} : number;
}

Encoded rounded_by(const CastRule& rule, const Number& number, std::uint64_t dither) {
  if (rule.overflows_before_rounding) {
    const Encoded away =
        encode(number, rule.to, number.negative ? Rounding::down : Rounding::up, rule.overflow);
    if (away.overflowed) return away;
  }
  if (rule.lowest_binade_rounds_up && !number.negative &&
      encode(number, rule.to, Rounding::toward_zero).code == 0) {
    return encode(number, rule.to, Rounding::up, rule.overflow);
  }
  return encode(number, rule.to, rule.round, rule.overflow, dither);
}

NanRule nan_rule_for(NanPolicy policy, const Format& to) {
  using enum NanRule::Kind;
  const std::uint64_t largest = detail::max_finite_magnitude(to) << to.padding_bits;
  if (policy == NanPolicy::zero) return {.kind = fixed};
  if (policy == NanPolicy::max) return {.kind = fixed, .codes = {largest, largest}};
  if (policy == NanPolicy::error || !to.has_nan()) return {.kind = refused};
  if (policy == NanPolicy::keep) return {.kind = quieted, .codes = quiet_nans(to)};
  return {.kind = fixed, .codes = {nan_code(to), nan_code(to)}};
}

}  // namespace

std::optional<std::uint64_t> CastRule::apply(std::uint64_t code, std::uint64_t dither) const {
  Number number = decode(code, from);
  if (number.is_nan()) return clamp == Clamp::sat ? 0 : converted_nan(*this, code, number.negative);
  if (flushes(flush, Flush::inputs) && is_subnormal(code, from)) number.significand = 0;
  if (through_f32) number = decode(encode(number, formats::f32).code, formats::f32);
  if (clamp != Clamp::none) number = clamped(number, clamp);
  if (drops_sign) number.negative = false;
  if (refuses_negative && number.negative) return std::nullopt;
  if (zero_is_nan && number.is_zero()) return nan_code(to);
  if (underflow_is_nan && number.is_finite() && binade_of(number) < to.min_exponent()) return nan_code(to);
  if (infinity && number.is_infinite()) return (*infinity)[number.negative ? 1 : 0];

  const Encoded result = rounded_by(*this, number, dither);
  if (result.overflowed) {
    if (refuses_overflow) return std::nullopt;
    if (overflow_keeps_sign && decode(result.code, to).is_nan())
      return signed_nans(to)[number.negative ? 1 : 0];
  }
  if (flushes(flush, Flush::outputs) && is_subnormal(result.code, to)) {
    return detail::pack(number.negative, 0, to);
  }
  return result.code;
}

bool CastRule::only_rounds_finite_values() const {
  return flush == Flush::none && clamp == Clamp::none && !overflows_before_rounding && !refuses_overflow &&
         !refuses_negative && !drops_sign && !zero_is_nan && !underflow_is_nan && !lowest_binade_rounds_up;
}

std::string CastRule::refusal(std::uint64_t code) const {
  if (!decode(code, from).is_nan()) {
    return fmt::format("is {}, and the profile leaves its conversion to {} undefined; {}leave out --like",
                       to_double(code, from), to.name,
                       refuses_overflow ? "name an --overflow policy, or " : "");
  }
  if (to.has_nan()) return "is NaN; replace it first, or choose another --nan policy";
  return fmt::format(
      "is NaN, and {} has no NaN; replace it first, or say what it becomes with --nan zero or --nan max",
      to.name);
}

CodeBySign signed_nans(const Format& format) {
  const std::uint64_t code = nan_code(format);
  return {code, code | (std::uint64_t{format.is_signed()} << (format.bits() - 1))};
}

CodeBySign quiet_nans(const Format& format) {
  if (!has_payloads(format)) return signed_nans(format);
  const std::uint64_t quiet =
      detail::max_finite_magnitude(format) + 1 + (std::uint64_t{1} << (format.fraction_bits - 1));
  return {detail::pack(false, quiet, format), detail::pack(true, quiet, format)};
}

CastRule make_cast_rule(const Format& from, const Format& to, const CastOptions& options) {
  require_valid(from);
  require_valid(to);
  if (options.overflow == Overflow::wrap && to.is_float()) {
    fail("only integers wrap; for {} choose nonfinite, saturate or propagate", to.name);
  }
  if (options.clamp == Clamp::sat && !to.is_float()) {
    fail("the sat clamp is to [0, 1], for floats; for the range of {} use --overflow saturate", to.name);
  }
  CastRule rule{
      .from = from, .to = to, .nan = nan_rule_for(NanPolicy::canonical, to), .clamp = options.clamp};
  apply_profile(rule, options);
  if (options.round) rule.round = *options.round;
  if (options.overflow) rule.overflow = *options.overflow;
  if (options.nan) rule.nan = nan_rule_for(*options.nan, to);
  if (options.flush) rule.flush = *options.flush;
  return rule;
}

}  // namespace lastbit::internal
