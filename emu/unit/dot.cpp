// The plain path: the specification of every unit, in integers. Read it beside docs/arithmetic.md.
#include "unit/dot.hpp"

#include <array>

#include "format/add.hpp"

namespace lastbit::internal {
namespace {

using Operands = std::span<const Number>;

// The term in units of 2^grid, with the rest cut off toward zero.
std::int64_t chop(const Number& term, int grid) {
  const int shift = std::clamp(term.exponent - grid, -63, 63);
  const auto units =
      static_cast<std::int64_t>(shift >= 0 ? term.significand << shift : term.significand >> -shift);
  return term.negative ? -units : units;
}

std::uint64_t round_step(const Fused& rule, const Number& sum, const Format& accumulator) {
  Format result = accumulator;
  result.fraction_bits = rule.result_bits;
  result.padding_bits = accumulator.fraction_bits - rule.result_bits;
  const Encoded rounded = encode(sum, result, rule.nearest ? Rounding::nearest_even : Rounding::toward_zero);
  // Unlike IEEE 754, overflow gives infinity even toward zero, and a zero has no sign.
  if (rounded.overflowed)
    return encode({.kind = Number::Kind::infinite, .negative = sum.negative}, result).code;
  return detail::magnitude_of(rounded.code, result) == 0 ? 0 : rounded.code;
}

// `product_bits` is the number of fraction bits in a product: those of A's format plus those of B's.
std::uint64_t fused_step(const Fused& rule, Operands a, Operands b, int product_bits, std::uint64_t c,
                         const Format& accumulator) {
  Number special;  // The sum of the terms that are not finite.
  int largest = rule.floor_exponent;
  const auto look_at = [&](const Number& term, int fraction_bits) {
    if (!term.is_finite()) {
      special = add(special, term);
    } else if (!term.is_zero()) {
      largest = std::max(largest, term.exponent + fraction_bits);
    }
  };
  const Number addend = decode(c, accumulator);
  look_at(addend, accumulator.fraction_bits);
  for (std::size_t k = 0; k < a.size(); ++k) look_at(multiply(a[k], b[k]), product_bits);
  if (!special.is_finite()) return encode(special, accumulator).code;

  const int grid = largest - rule.aligned_bits;
  std::int64_t sum = chop(addend, grid);
  for (std::size_t k = 0; k < a.size(); ++k) sum += chop(multiply(a[k], b[k]), grid);
  const auto magnitude = static_cast<std::uint64_t>(sum < 0 ? -sum : sum);
  return round_step(rule, {.negative = sum < 0, .exponent = grid, .significand = magnitude}, accumulator);
}

std::uint64_t execute(const Fused& rule, const UnitInfo& unit, Operands a, Operands b, std::uint64_t c) {
  const std::size_t step = std::min<std::size_t>(rule.step_products, a.size());
  const int product_bits = unit.a.fraction_bits + unit.b.fraction_bits;
  for (std::size_t k = 0; k < a.size(); k += step) {
    c = fused_step(rule, a.subspan(k, step), b.subspan(k, step), product_bits, c, unit.accumulator);
  }
  return c;
}

Number rounded_to(const Format& format, const Number& number) {
  return decode(encode(number, format).code, format);
}

std::uint64_t execute(const ViaF16& rule, const UnitInfo& unit, Operands a, Operands b, std::uint64_t c) {
  const std::size_t count = a.size() / 2;
  std::uint64_t total = 0;
  for (const std::size_t first : {0, 2}) {
    std::array<Number, max_instruction_k / 2> a_half;
    std::array<Number, max_instruction_k / 2> b_half;
    for (std::size_t i = 0; i < count; ++i) {
      const std::size_t k = i / 2 * 4 + first + i % 2;
      a_half[i] = rounded_to(formats::f16, a[k]);
      b_half[i] = rounded_to(formats::f16, b[k]);
    }
    total = fused_step(rule.half, {a_half.data(), count}, {b_half.data(), count},
                       2 * formats::f16.fraction_bits, total, unit.accumulator);
  }
  return encode(add(decode(total, unit.accumulator), decode(c, unit.accumulator)), unit.accumulator).code;
}

std::uint64_t execute(const Scalar& /*rule*/, const UnitInfo& unit, Operands a, Operands b, std::uint64_t c) {
  const auto plus = [](const Number& x, const Number& y) { return rounded_to(formats::f32, add(x, y)); };
  const auto p = [&](std::size_t k) { return multiply(a[k], b[k]); };
  const Number addend = decode(c, unit.accumulator);
  const Number sum = unit.accumulator == formats::f32
                         ? plus(addend, plus(plus(plus(plus({}, p(0)), p(1)), p(2)), p(3)))
                         : plus(plus(addend, plus(p(0), p(1))), plus(p(2), p(3)));
  return encode(sum, unit.accumulator).code;
}

}  // namespace

std::uint64_t run_chain(const Instruction& instruction, Operands a, Operands b, std::uint64_t c) {
  const auto size = static_cast<std::size_t>(instruction.k);
  const auto run_one = [&](Operands x, Operands y) {
    c = std::visit([&](const auto& rule) { return execute(rule, instruction.unit->info, x, y, c); },
                   instruction.unit->arithmetic);
  };
  std::size_t k = 0;
  for (; k + size <= a.size(); k += size) run_one(a.subspan(k, size), b.subspan(k, size));
  if (k < a.size()) {
    std::array<Number, max_instruction_k> a_padded;
    std::array<Number, max_instruction_k> b_padded;
    std::ranges::copy(a.subspan(k), a_padded.begin());
    std::ranges::copy(b.subspan(k), b_padded.begin());
    run_one({a_padded.data(), size}, {b_padded.data(), size});
  }
  return c;
}

}  // namespace lastbit::internal
