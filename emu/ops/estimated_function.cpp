#include "ops/estimated_function.hpp"

#include <cmath>

#include "tensor/codes.hpp"

namespace lastbit::internal {
namespace {

Number estimated_number(const FunctionEstimate& estimate) {
  return decode(std::bit_cast<std::uint64_t>(estimate.value), formats::f64);
}

// For a value in the normal range of f32 that is neither one of its numbers nor a tie.
std::uint32_t rounded_between(double value, Rounding mode) {
  const auto bits = std::bit_cast<std::uint64_t>(value);
  const auto negative = static_cast<std::uint32_t>(bits >> 63);
  const std::uint32_t chopped = (static_cast<std::uint32_t>(bits >> 29) - ((1023U - 127) << 23)) | negative
                                                                                                       << 31;
  switch (mode) {
    case Rounding::toward_zero: return chopped;
    case Rounding::down: return chopped + negative;
    case Rounding::up: return chopped + (1 - negative);
    case Rounding::to_odd: return chopped | 1;
    default: return chopped + (bits >> 28 & 1);
  }
}

std::uint32_t estimated_f32(Estimator estimator, const ElementRule& rule, std::uint32_t x, std::uint32_t y) {
  const FunctionEstimate estimate = estimator(std::bit_cast<float>(x), std::bit_cast<float>(y));
  if (!estimate.settles()) return float_element(rule, {x, y});
  if (std::isnan(estimate.value)) {
    return rule.nans == NanResult::x86 ? rounded_result(rule, {x, y}, estimated_number(estimate))
                                       : nan_code(formats::f32);
  }
  if (rule.round == Rounding::nearest_even && rule.overflow == Overflow::nonfinite)
    return std::bit_cast<std::uint32_t>(static_cast<float>(estimate.value));
  const double size = std::abs(estimate.value);
  if (!estimate.exact && size > 0x1p-126 && size < 0x1p127)
    return rounded_between(estimate.value, rule.round);
  return encode(estimated_number(estimate), formats::f32, rule.round, rule.overflow).code;
}

}  // namespace

Estimator estimator_for(const ElementRule& rule) {
  const bool applies =
      rule.operation.code == Opcode::function && rule.format.is_float() && holds(formats::f32, rule.format);
  return applies ? find_estimator(rule.operation.function->name) : nullptr;
}

std::uint64_t estimated_element(Estimator estimator, const ElementRule& rule, const ElementCodes& codes) {
  const auto operand = [&](int i) {
    return std::bit_cast<double>(encode(operand_value(rule, codes[i]), formats::f64).code);
  };
  const FunctionEstimate estimate = estimator(operand(0), operand(1));
  return estimate.settles() ? rounded_result(rule, codes, estimated_number(estimate))
                            : float_element(rule, codes);
}

OpKernel estimating_kernel(const ElementRule& rule) {
  const Estimator estimator = estimator_for(rule);
  if (estimator == nullptr || rule.format != formats::f32 || rule.ftz || rule.sat || rule.relu)
    return nullptr;
  return [estimator, rule](const OperandBytes& operands, std::byte* d, std::int64_t count) {
    for (std::int64_t i = 0; i < count; ++i) {
      store_word(d, i,
                 estimated_f32(estimator, rule, load_word<std::uint32_t>(operands[0], i),
                               load_word<std::uint32_t>(operands[1], i)));
    }
  };
}

}  // namespace lastbit::internal
