// The plain path, in integers alone. docs/special-functions.md describes each step.

#include <utility>

#include "sfu/coefficients.hpp"
#include "sfu/f32.hpp"
#include "sfu/instruction.hpp"
#include "sfu/intrinsic.hpp"

namespace lastbit::sfu {
namespace {

constexpr Number unit_nan{.kind = Number::Kind::nan};
constexpr std::uint32_t index_mask = 0x7fffff;

constexpr Number infinity(bool negative) { return {.kind = Number::Kind::infinite, .negative = negative}; }

// The products of two bits of k that fall in the columns from 19 up. The lower ones are never formed, so no
// carry comes from them.
constexpr std::int64_t truncated_square(std::uint32_t k) {
  std::uint32_t sum = 0;
  for (int bit = 10; bit < 17; ++bit) {
    const std::uint32_t below = k & ((1U << bit) - 1);
    sum += ((k >> bit) & 1) * ((1U << (2 * bit - 19)) + (below >> (18 - bit)));
  }
  return sum;
}
static_assert(truncated_square(1023) == 0 && truncated_square(1024) == 2 &&
              truncated_square(131071) == 32759);

// An index holds the row above its 17-bit offset.
std::int64_t interpolate(const Table& table, std::uint32_t index) {
  const Row& row = table.rows[index >> 17];
  const std::uint32_t k = index & 0x1ffff;
  return (std::int64_t{row.c0} << table.c0_shift) + (std::int64_t{row.c1} * k << table.c1_shift) +
         (row.c2 * truncated_square(k) << table.c2_shift) + table.bias;
}

Number look_up(const Table& table, std::uint32_t index, int exponent, bool negative = false) {
  return {.negative = negative,
          .exponent = exponent - 40,
          .significand = static_cast<std::uint64_t>(interpolate(table, index))};
}

// What the unit reads: a subnormal is a zero, and a normal number has a significand of 24 bits.
struct Input : Number {
  [[nodiscard]] int binade() const { return exponent + 23; }
  [[nodiscard]] std::uint32_t fraction() const { return significand & index_mask; }
};

Number flushed(std::uint64_t code, const Format& format) {
  Number x = decode(code, format);
  if (is_subnormal(code, format)) x.significand = 0;
  return x;
}

// The low 32 bits of floor(|x| * 2^places).
std::uint32_t fixed_point(const Number& x, int places) {
  const int shift = x.exponent + places;
  if (shift <= -32 || shift >= 32) return 0;
  return static_cast<std::uint32_t>(shift < 0 ? x.significand >> -shift : x.significand << shift);
}

Number unit_ex2(const Input& x) {
  if (x.is_infinite() || x.binade() >= 7) return x.negative ? Number{} : infinity(false);
  auto q = static_cast<std::int32_t>(fixed_point(x, 23));
  if (x.negative) q = (q & index_mask) == 0 ? -q : ~q;
  return look_up(ex2_table, q & index_mask, q >> 23);
}

Number unit_lg2(const Input& x) {
  if (x.is_zero()) return infinity(true);
  if (x.negative) return unit_nan;
  if (x.is_infinite()) return infinity(false);
  if (x.binade() == 0 && x.fraction() == 0) return {};
  const std::int64_t sum = (std::int64_t{x.binade()} << 36) + (interpolate(lg2_table, x.fraction()) >> 4);
  return {
      .negative = sum < 0, .exponent = -36, .significand = static_cast<std::uint64_t>(sum < 0 ? ~sum : sum)};
}

Number unit_rcp(const Input& x) {
  if (x.is_zero()) return infinity(x.negative);
  if (x.is_infinite()) return {.negative = x.negative};
  return look_up(rcp_table, 2 * x.fraction(), -x.binade(), x.negative);
}

Number unit_root(const Input& x, bool reciprocal) {
  if (x.is_zero()) return reciprocal ? infinity(x.negative) : Number{.negative = x.negative};
  if (x.negative) return unit_nan;
  if (x.is_infinite()) return reciprocal ? Number{} : infinity(false);
  const int half = x.binade() >> 1;
  const std::uint32_t index = ((x.binade() & 1) << 23) | x.fraction();
  if (!reciprocal) return look_up(sqrt_table, index, half);
  return index == 0 ? two_to(-half) : look_up(rsqrt_table, index, -half);
}

Number unit_sine(const Input& x, bool cosine) {
  if (x.is_infinite()) return unit_nan;

  const Encoded turns =
      encode(internal::multiply(x, f32_value(turns_in_a_radian)), formats::f32, Rounding::toward_zero);
  const std::uint32_t q = fixed_point(decode(turns.code, formats::f32), 25) + (cosine ? 1U << 23 : 0);
  const bool falling = (q >> 23 & 1) != 0;
  const bool second_half = (q >> 24 & 1) != 0;
  return look_up(sin_table, (falling ? ~q : q) & index_mask, 0, second_half != (x.negative && !cosine));
}

Number unit_tanh(const Input& x) {
  if (x.is_infinite() || x.binade() >= 3) return two_to(0, x.negative);
  const int range = x.binade() - tanh_least_exponent;
  const std::uint32_t index = (tanh_first_row[range] << 17) + (x.fraction() >> (6 - tanh_row_bits[range]));
  return look_up(tanh_table, index, 0, x.negative);
}

// All of the interpolator's bits.
Number unit_value(Function function, const Input& x) {
  if (x.is_nan()) return unit_nan;
  switch (function) {
    case Function::ex2: return unit_ex2(x);
    case Function::lg2: return unit_lg2(x);
    case Function::rcp: return unit_rcp(x);
    case Function::rsqrt: return unit_root(x, true);
    case Function::sqrt: return unit_root(x, false);
    case Function::sin: return unit_sine(x, false);
    case Function::cos: return unit_sine(x, true);
    case Function::tanh: break;
  }
  return unit_tanh(x);
}

std::uint64_t flush_code(std::uint64_t code, const Format& format) {
  return is_subnormal(code, format) ? code & (std::uint64_t{1} << (format.bits() - 1)) : code;
}

// Truncates, but overflows to infinity.
std::uint64_t cut(const Number& x, const Format& format) {
  const Encoded result = encode(x, format, Rounding::toward_zero);
  return result.overflowed ? encode(infinity(x.negative), format).code : result.code;
}

std::uint32_t unit_f32(Function function, std::uint32_t x) {
  if (function == Function::tanh && (x & ~f32_sign) < (127 + tanh_least_exponent) << 23) return x;
  return flush_code(cut(unit_value(function, {flushed(x, formats::f32)}), formats::f32), formats::f32);
}

// Only the high word is read, and only the high word is written.
std::uint64_t unit_f64(Function function, std::uint64_t code) {
  constexpr std::uint64_t high_word = 0xffffffff00000000;
  Number x = flushed(code & high_word, formats::f64);
  x.significand >>= 29;
  x.exponent += 29;
  return flush_code(cut(unit_value(function, {x}), formats::f64), formats::f64) & high_word;
}

// The dividend and the reciprocal whose product is the quotient.
std::pair<std::uint32_t, Number> factors_of_quotient(std::uint32_t a, std::uint32_t b, bool full, bool ftz) {
  if ((full && is_huge(b)) || (!ftz && is_tiny(b))) {
    const Number scale = two_to(is_tiny(b) ? 24 : -2);
    a = f32_times(a, scale, ftz);
    b = f32_times(b, scale, ftz);
  }
  return {a, f32_value(unit_f32(Function::rcp, b))};
}

}  // namespace

// Without .ftz, ptxas scales what the unit would flush, and scales the result back.
std::uint32_t approx(Function function, std::uint32_t f32_bits, bool ftz) {
  const auto of_scaled = [&](int exponent) {
    return unit_f32(function, f32_times(f32_bits, two_to(exponent)));
  };
  if (ftz) return unit_f32(function, f32_bits);
  if (function == Function::ex2 && f32_bits > 0xc2fc0000) {  // Below -126.
    const std::uint32_t root = of_scaled(-1);
    return f32_times(root, f32_value(root));
  }
  if (function == Function::rcp && is_huge(f32_bits)) return f32_times(of_scaled(-2), two_to(-2));
  if (!is_tiny(f32_bits)) return unit_f32(function, f32_bits);
  switch (function) {
    case Function::lg2:
      return f32_code(internal::add(f32_value(of_scaled(24)), {.negative = true, .significand = 24}));
    case Function::rcp: return f32_times(of_scaled(24), two_to(24));
    case Function::rsqrt: return f32_times(of_scaled(24), two_to(12));
    case Function::sqrt: return f32_times(of_scaled(24), two_to(-12));
    default: return unit_f32(function, f32_bits);
  }
}

std::uint32_t divide(std::uint32_t a, std::uint32_t b, bool full, bool ftz) {
  const auto [dividend, reciprocal] = factors_of_quotient(a, b, full, ftz);
  return f32_times(dividend, reciprocal, ftz);
}

bool may_flush(const Instruction& instruction, std::uint64_t a, std::uint64_t b) {
  if (!instruction.ftz || instruction.division == Instruction::Division::none) return false;
  const auto [dividend, reciprocal] =
      factors_of_quotient(a, b, instruction.division == Instruction::Division::full, true);
  const Number product = internal::multiply(f32_value(f32_flush(dividend, true)), reciprocal);
  return is_tiny(cut(product, formats::f32)) && !is_tiny(f32_code(product));
}

std::uint64_t element(const Instruction& instruction, std::uint64_t a, std::uint64_t b) {
  if (instruction.routine) return intrinsic_element(instruction, a, b);
  if (instruction.division != Instruction::Division::none) {
    return divide(a, b, instruction.division == Instruction::Division::full, instruction.ftz);
  }
  switch (instruction.type) {
    case Instruction::Type::f16:
      return cut(f32_value(unit_f32(instruction.function, f32_code(decode(a, formats::f16)))), formats::f16);
    case Instruction::Type::bf16: return unit_f32(instruction.function, a << 16) >> 16;
    case Instruction::Type::f64: return unit_f64(instruction.function, a);
    case Instruction::Type::f32: break;
  }
  return approx(instruction.function, a, instruction.ftz);
}

std::uint64_t execute(const Instruction& instruction, std::uint64_t a, std::uint64_t b) {
  if (!instruction.paired) return element(instruction, a, b);
  return element(instruction, a & 0xffff) | element(instruction, a >> 16 & 0xffff) << 16;
}

}  // namespace lastbit::sfu
