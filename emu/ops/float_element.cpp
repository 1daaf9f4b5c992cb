#include <optional>
#include <stdexcept>

#include "lastbit/detail/arithmetic.hpp"
#include "ops/element.hpp"
#include "ops/floor_division.hpp"
#include "sfu/instruction.hpp"
#include "support/fail.hpp"

namespace lastbit::internal {
namespace {

// The first NaN among the operands at these positions, made quiet. For formats with IEEE 754's NaNs.
std::optional<std::uint64_t> first_nan(const ElementRule& rule, const ElementCodes& codes,
                                       std::array<int, 3> positions) {
  const std::uint64_t quiet = std::uint64_t{1} << (rule.format.fraction_bits - 1 + rule.format.padding_bits);
  for (const int i : positions) {
    if (i < rule.operation.arity && decode(codes[i], rule.format).is_nan()) return codes[i] | quiet;
  }
  return std::nullopt;
}

std::uint64_t negative_quiet_nan(const Format& format) {
  const std::uint64_t top = detail::low_bits(format.exponent_bits + 1) << (format.fraction_bits - 1);
  return detail::pack(true, top, format);
}

std::uint64_t nan_result(const ElementRule& rule, const ElementCodes& codes) {
  const Format& format = rule.format;
  if (!format.has_nan()) {
    fail("the result is NaN, and {} has no NaN; cast the operands to a format that has one", format.name);
  }
  const Opcode code = rule.operation.code;
  const bool sets_sign = code == Opcode::abs || code == Opcode::neg;
  if (rule.nans == NanResult::cuda) {
    if (format != formats::f64) return nan_code(format);
    if (sets_sign) return codes[0];
    // An H100 and an RTX 3060 gave this order; a compiler that swaps operands changes it.
    return first_nan(rule, codes, {1, 2, 0}).value_or(negative_quiet_nan(format));
  }
  const std::uint64_t sign = std::uint64_t{1} << (format.bits() - 1);
  if (sets_sign && format.has_negative_zero()) {
    return code == Opcode::abs ? codes[0] & ~sign : codes[0] ^ sign;
  }
  if (rule.nans == NanResult::intel && (code == Opcode::min || code == Opcode::max)) {
    return codes[1];
  }
  if (rule.nans == NanResult::x86 && format.specials == Specials::ieee && format.is_signed()) {
    return first_nan(rule, codes, {0, 1, 2}).value_or(negative_quiet_nan(format));
  }
  return nan_code(format);
}

std::uint64_t rounded_once(const ElementRule& rule, const ElementCodes& codes) {
  return rounded_result(rule, codes, true_value(rule, codes));
}

// A step of an operation that takes two instructions. Only the last one has the clamps.
ElementRule step_of(ElementRule rule, Opcode code, int arity, bool last) {
  rule.operation = {.code = code, .arity = arity};
  rule.sat = rule.sat && last;
  rule.relu = rule.relu && last;
  return rule;
}

}  // namespace

std::uint64_t rounded_result(const ElementRule& rule, const ElementCodes& codes, Number value) {
  namespace math = detail::arithmetic;
  // Rounding is monotonic and keeps 0 and 1, so clamping may come first.
  if (value.is_nan() && !rule.sat) return nan_result(rule, codes);
  if ((rule.sat || rule.relu) && (value.negative || value.is_nan())) value = {};
  if (rule.sat) value = math::extreme(value, math::one, false);
  const std::uint64_t code = encode(value, rule.format, rule.round, rule.overflow).code;
  if (rule.ftz && is_subnormal(code, rule.format)) {
    return encode({.negative = value.negative}, rule.format).code;
  }
  return code;
}

Number operand_value(const ElementRule& rule, std::uint64_t code) {
  const Number value = decode(code, rule.format);
  return rule.ftz && is_subnormal(code, rule.format) ? Number{.negative = value.negative} : value;
}

Number true_value(const ElementRule& rule, const ElementCodes& codes) {
  namespace math = detail::arithmetic;
  const Number a = operand_value(rule, codes[0]);
  const Number b = operand_value(rule, codes[1]);
  const bool any_nan = a.is_nan() || b.is_nan();
  switch (rule.operation.code) {
    case Opcode::add: return math::sum(a, b, rule.round);
    case Opcode::sub: return math::sum(a, math::negated(b), rule.round);
    case Opcode::mul: return math::product(a, b);
    case Opcode::div: return math::quotient(a, b);
    case Opcode::rem: return math::remainder(a, b, false);
    case Opcode::remainder: return math::remainder(a, b, true);
    case Opcode::floordiv:
    case Opcode::floormod: return floor_division(rule, a, b);
    case Opcode::fma:
    case Opcode::muladd: return math::fused(a, b, operand_value(rule, codes[2]), rule.round);
    case Opcode::sqrt: return math::square_root(a);
    case Opcode::rcp: return math::quotient(math::one, a);
    case Opcode::min: return math::extreme(a, b, false);
    case Opcode::max: return math::extreme(a, b, true);
    case Opcode::min_nan: return any_nan ? math::not_a_number : math::extreme(a, b, false);
    case Opcode::max_nan: return any_nan ? math::not_a_number : math::extreme(a, b, true);
    case Opcode::abs: return math::with_sign(a, false);
    case Opcode::neg: return math::negated(a);
    case Opcode::floor: return math::integral(a, Rounding::down);
    case Opcode::ceil: return math::integral(a, Rounding::up);
    case Opcode::trunc: return math::integral(a, Rounding::toward_zero);
    case Opcode::roundeven: return math::integral(a, Rounding::nearest_even);
    case Opcode::function: return rule.operation.function->value(a, b);
    default: throw std::logic_error("the operation has no float value");
  }
}

std::uint64_t float_element(const ElementRule& rule, const ElementCodes& codes) {
  const Opcode code = rule.operation.code;
  if (code == Opcode::approximation) return sfu::element(*rule.operation.instruction, codes[0], codes[1]);
  if (code == Opcode::compare) {
    return std::uint64_t{rule.operation.holds_for(
        detail::arithmetic::order(operand_value(rule, codes[0]), operand_value(rule, codes[1])))};
  }
  if (code == Opcode::muladd) {
    const std::uint64_t product = rounded_once(step_of(rule, Opcode::mul, 2, false), codes);
    return rounded_once(step_of(rule, Opcode::add, 2, true), {product, codes[2]});
  }
  if (code == Opcode::div && rule.divide_by_reciprocal) {
    const std::uint64_t reciprocal = rounded_once(step_of(rule, Opcode::rcp, 1, false), {codes[1]});
    return rounded_once(step_of(rule, Opcode::mul, 2, true), {codes[0], reciprocal});
  }
  return rounded_once(rule, codes);
}

}  // namespace lastbit::internal
