#include "support/op_judge.hpp"

#include <boost/multiprecision/cpp_int.hpp>
#include <stdexcept>

namespace lastbit::test {
namespace op_judge {
namespace {

using Big =
    boost::multiprecision::number<boost::multiprecision::cpp_int_backend<>, boost::multiprecision::et_off>;
using Kind = Placed::Kind;

// Values count in units of the format's smallest step, 2^-scale.
struct Codes {
  explicit Codes(const Format& of)
      : format(of),
        sign_bit(of.unsigned_float ? 0 : std::uint64_t{1} << (of.exponent_bits + of.fraction_bits)),
        top((std::uint64_t{1} << (of.exponent_bits + of.fraction_bits)) - 1),
        scale(of.bias + of.fraction_bits - (of.has_zero ? 1 : 0)),
        largest(top),
        nan(top) {
    const Specials specials = of.specials;
    has_infinity = specials == Specials::ieee || specials == Specials::inf_nan_negative_zero ||
                   specials == Specials::inf_nan_all_ones;
    if (specials == Specials::nan_negative_zero || specials == Specials::inf_nan_negative_zero)
      nan = sign_bit;
    if (specials == Specials::ieee) largest -= std::uint64_t{1} << of.fraction_bits;
    if (specials == Specials::nan_all_ones || specials == Specials::inf_nan_negative_zero) largest -= 1;
    if (specials == Specials::inf_nan_all_ones) largest -= 2;
  }

  // Beyond the largest too, as if the exponent went on.
  [[nodiscard]] Big size_of(std::uint64_t magnitude) const {
    const std::uint64_t hidden = std::uint64_t{1} << format.fraction_bits;
    const std::uint64_t field = magnitude / hidden;
    if (field == 0 && format.has_zero) return magnitude;
    return Big(hidden + magnitude % hidden) << (field - (format.has_zero ? 1 : 0));
  }

  [[nodiscard]] std::uint64_t code_of(bool negative, std::uint64_t magnitude) const {
    const bool shown = negative && (magnitude != 0 || nan != sign_bit);
    return ((shown ? sign_bit : 0) + magnitude) << format.padding_bits;
  }

  Format format;
  std::uint64_t sign_bit;
  std::uint64_t top;
  int scale;
  std::uint64_t largest;
  std::uint64_t nan;
  bool has_infinity = false;
};

struct Value {
  Kind kind = Kind::finite;
  bool negative = false;
  Big size = 0;

  [[nodiscard]] bool is_nan() const { return kind == Kind::nan; }
  [[nodiscard]] bool is_infinite() const { return kind == Kind::infinite; }
  [[nodiscard]] bool is_zero() const { return kind == Kind::finite && size == 0; }
  [[nodiscard]] Big with_sign() const { return negative ? -size : size; }
};

Value value_of(std::uint64_t code, const Codes& codes) {
  code >>= codes.format.padding_bits;
  const std::uint64_t magnitude = code & codes.top;
  const bool infinite = codes.has_infinity && magnitude == codes.largest + 1;
  if (!infinite && (magnitude > codes.largest || (code == codes.nan && code == codes.sign_bit)))
    return {Kind::nan};
  return {infinite ? Kind::infinite : Kind::finite, (code & codes.sign_bit) != 0, codes.size_of(magnitude)};
}

// `halves` is the floor of twice the size.
Placed place_halves(const Codes& codes, bool negative, const Big& halves, bool inexact) {
  const Big quarters = 2 * halves + (inexact ? 1 : 0);
  const Big whole = halves >> 1;
  std::uint64_t low = 0;
  for (std::uint64_t high = codes.largest + 1; low < high;) {
    const std::uint64_t middle = low + (high - low + 1) / 2;
    if (codes.size_of(middle) <= whole) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  Placed placed{.negative = negative, .magnitude = low, .is_zero = quarters == 0};
  if (quarters <= 4 * codes.size_of(low)) return placed;
  const int side = quarters.compare(2 * (codes.size_of(low) + codes.size_of(low + 1)));
  placed.rest = side < 0    ? Placed::Rest::below_half
                : side == 0 ? Placed::Rest::half
                            : Placed::Rest::above_half;
  return placed;
}

Placed place(const Codes& codes, bool negative, const Big& numerator, const Big& denominator = 1) {
  return place_halves(codes, negative, 2 * numerator / denominator, 2 * numerator % denominator != 0);
}

Placed place(const Codes& codes, const Value& value) {
  return value.kind == Kind::finite ? place(codes, value.negative, value.size)
                                    : Placed{value.kind, value.negative};
}

// In squared units.
Value times(const Value& a, const Value& b) {
  const bool infinite = a.is_infinite() || b.is_infinite();
  if (a.is_nan() || b.is_nan() || (infinite && (a.is_zero() || b.is_zero()))) return {Kind::nan};
  return {infinite ? Kind::infinite : Kind::finite, a.negative != b.negative, a.size * b.size};
}

Placed plus(const Codes& codes, const Value& a, const Value& b, const Big& denominator = 1) {
  if (a.is_nan() || b.is_nan() || (a.is_infinite() && b.is_infinite() && a.negative != b.negative))
    return {Kind::nan};
  if (a.is_infinite() || b.is_infinite()) return {Kind::infinite, a.is_infinite() ? a.negative : b.negative};
  const Big total = a.with_sign() + b.with_sign();
  if (total == 0 && a.negative != b.negative) return {.kind = Kind::cancelled, .is_zero = true};
  return place(codes, total == 0 ? a.negative : total < 0, abs(total), denominator);
}

Placed over(const Codes& codes, const Value& a, const Value& b) {
  const bool negative = a.negative != b.negative;
  if (a.is_nan() || b.is_nan() || (a.is_infinite() && b.is_infinite()) || (a.is_zero() && b.is_zero()))
    return {Kind::nan};
  if (a.is_infinite() || b.is_zero()) return {Kind::infinite, negative};
  return b.is_infinite() ? place(codes, negative, 0) : place(codes, negative, a.size << codes.scale, b.size);
}

Big nearest_even_quotient(const Big& numerator, const Big& denominator) {
  const Big whole = numerator / denominator;
  const int side = Big(2 * (numerator % denominator)).compare(denominator);
  return side > 0 || (side == 0 && whole % 2 == 1) ? whole + 1 : whole;
}

Placed rest_of(const Codes& codes, const Value& a, const Value& b, bool to_nearest) {
  if (a.kind != Kind::finite || b.is_nan() || b.is_zero()) return {Kind::nan};
  if (b.is_infinite()) return place(codes, a);
  const Big rest = a.size - b.size * (to_nearest ? nearest_even_quotient(a.size, b.size) : a.size / b.size);
  return place(codes, a.negative != (rest < 0), abs(rest));
}

Placed root_of(const Codes& codes, const Value& a) {
  if (a.is_nan() || (a.negative && !a.is_zero())) return {Kind::nan};
  if (a.is_infinite()) return place(codes, a);
  const Big square = a.size << (codes.scale + 2);
  const Big root = sqrt(square);
  return place_halves(codes, a.negative, root, root * root != square);
}

Placed whole_part(const Codes& codes, std::string_view name, const Value& a) {
  if (a.kind != Kind::finite) return place(codes, a);
  const Big unit = Big(1) << codes.scale;
  Big whole = name == "roundeven" ? nearest_even_quotient(a.size, unit) : a.size / unit;
  if (a.size % unit != 0 && name == (a.negative ? "floor" : "ceil")) ++whole;
  return place(codes, a.negative, whole * unit);
}

Placed extreme_of(const Codes& codes, std::string_view name, const Value& a, const Value& b) {
  if (a.is_nan() || b.is_nan())
    return name.ends_with("_nan") ? Placed{Kind::nan} : place(codes, a.is_nan() ? b : a);
  const auto key = [](const Value& x) { return Big(2 * x.with_sign() - (x.negative ? 1 : 0)); };
  return place(codes, (key(a) < key(b)) == name.starts_with("min") ? a : b);
}

std::optional<bool> relation(std::string_view name, const Big& a, const Big& b) {
  if (name == "eq") return a == b;
  if (name == "ne") return a != b;
  if (name == "lt") return a < b;
  if (name == "le") return a <= b;
  if (name == "gt") return a > b;
  if (name == "ge") return a >= b;
  return std::nullopt;
}

bool comparison(std::string_view name, const Value& a, const Value& b) {
  const bool unordered = a.is_nan() || b.is_nan();
  if (name.ends_with("ordered")) return unordered == (name == "unordered");
  const bool holds_if_ordered = relation(name.substr(0, 2), a.with_sign(), b.with_sign()).value();
  return unordered ? name.ends_with('u') : holds_if_ordered;
}

bool goes_away(Rounding mode, bool negative, Placed::Rest rest, bool odd) {
  if (rest == Placed::Rest::none || mode == Rounding::toward_zero) return false;
  if (mode == Rounding::up || mode == Rounding::down) return negative == (mode == Rounding::down);
  if (mode == Rounding::to_odd) return !odd;
  if (rest != Placed::Rest::half) return rest == Placed::Rest::above_half;
  return mode == Rounding::nearest_away || (mode == Rounding::nearest_even && odd);
}

Big bit_count(std::string_view name, std::uint64_t code, int width) {
  std::string digits;
  for (int bit = width - 1; bit >= 0; --bit)
    digits += boost::multiprecision::bit_test(Big(code), bit) ? '1' : '0';
  if (name == "popc") return std::ranges::count(digits, '1');
  if (name != "clz") std::ranges::reverse(digits);
  if (name == "brev") return std::stoull(digits, nullptr, 2);
  return std::min(digits.find('1'), digits.size());
}

Big floor_quotient(const Big& a, const Big& b) { return a / b - (a % b < 0 ? 1 : 0); }

Big integer_bits_result(std::string_view name, const OperandCodes& codes, int width) {
  const Big modulus = Big(1) << width;
  if (name == "and") return Big(codes[0]) & codes[1];
  if (name == "or") return Big(codes[0]) | codes[1];
  if (name == "xor") return Big(codes[0]) ^ codes[1];
  if (name == "not") return modulus - 1 - codes[0];
  if (name == "carry") return Big(codes[0]) + codes[1] + codes[2] >= modulus ? 1 : 0;
  if (name == "borrow") return codes[0] < Big(codes[1]) + codes[2] ? 1 : 0;
  if (name == "clz" || name == "ctz" || name == "popc" || name == "brev")
    return bit_count(name, codes[0], width);
  throw std::invalid_argument("the judge does not know the operation");
}

Big integer_result(std::string_view name, const Format& format, const OperandCodes& codes) {
  const Big modulus = Big(1) << format.bits();
  const auto value = [&](std::uint64_t code) {
    return format.kind == Format::Kind::signed_integer && code >= modulus / 2 ? code - modulus : Big(code);
  };
  const Big a = value(codes[0]);
  const Big b = value(codes[1]);
  const Big power = Big(1) << std::min<std::uint64_t>(codes[1], 300);
  if (name == "add" || name == "addc") return a + b + codes[2];
  if (name == "sub" || name == "subb") return a - b - codes[2];
  if (name == "mul" || name == "fma" || name == "muladd") return a * b + value(codes[2]);
  if (name == "mulhi") return floor_quotient(a * b, modulus);
  if (name == "div") return a / b;
  if (name == "rem") return a - a / b * b;
  if (name == "min") return std::min(a, b);
  if (name == "max") return std::max(a, b);
  if (name == "abs") return abs(a);
  if (name == "neg") return -a;
  if (name == "shl") return a * power;
  if (name == "shr") return floor_quotient(a, power);
  if (const auto truth = relation(name, a, b)) return *truth ? 1 : 0;
  return integer_bits_result(name, codes, format.bits());
}

Placed float_result(std::string_view name, const Codes& codes, const Value& a, const Value& b,
                    const Value& c) {
  const Big unit = Big(1) << codes.scale;
  if (name == "add") return plus(codes, a, b);
  if (name == "sub") return plus(codes, a, {b.kind, !b.negative, b.size});
  if (name == "mul") {
    const Value product = times(a, b);
    return product.kind == Kind::finite ? place(codes, product.negative, product.size, unit)
                                        : place(codes, product);
  }
  if (name == "fma") return plus(codes, times(a, b), {c.kind, c.negative, c.size * unit}, unit);
  if (name == "div") return over(codes, a, b);
  if (name == "rcp") return over(codes, {.size = unit}, a);
  if (name == "rem" || name == "remainder") return rest_of(codes, a, b, name == "remainder");
  if (name == "sqrt") return root_of(codes, a);
  if (name == "abs" || name == "neg")
    return place(codes, Value{a.kind, name == "neg" && !a.negative, a.size});
  if (name.starts_with("min") || name.starts_with("max")) return extreme_of(codes, name, a, b);
  if (name == "floor" || name == "ceil" || name == "trunc" || name == "roundeven")
    return whole_part(codes, name, a);
  return {.kind = Kind::truth, .magnitude = comparison(name, a, b) ? 1U : 0U};
}

}  // namespace
}  // namespace op_judge

Placed judge_float_op(std::string_view name, const Format& format, const OperandCodes& codes) {
  const op_judge::Codes table(format);
  return op_judge::float_result(name, table, op_judge::value_of(codes[0], table),
                                op_judge::value_of(codes[1], table), op_judge::value_of(codes[2], table));
}

std::optional<std::uint64_t> judge_rounding(const Placed& placed, const Format& format, Rounding mode,
                                            Overflow policy) {
  using Kind = Placed::Kind;
  const op_judge::Codes table(format);
  const bool has_nan = format.specials != Specials::none;
  const std::uint64_t nan = table.nan << format.padding_bits;
  if (placed.kind == Kind::truth) return placed.magnitude;
  if (placed.kind == Kind::nan) return has_nan ? std::optional(nan) : std::nullopt;
  if (placed.is_zero)
    return table.code_of(placed.kind == Kind::cancelled ? mode == Rounding::down : placed.negative, 0);

  const bool infinite = placed.kind == Kind::infinite;
  const bool away = op_judge::goes_away(mode, placed.negative, placed.rest, placed.magnitude % 2 == 1);
  const std::uint64_t magnitude = placed.magnitude + (away ? 1 : 0);
  const bool below_unsigned = placed.negative && format.unsigned_float;
  const bool fits = below_unsigned ? magnitude == 0 && format.has_zero : magnitude <= table.largest;
  if (!infinite && fits) return table.code_of(placed.negative, magnitude);

  const bool has_infinity = table.has_infinity && !below_unsigned;
  const bool leaves = infinite || op_judge::goes_away(mode, placed.negative, Placed::Rest::above_half, true);
  const bool kept =
      policy == Overflow::nonfinite || (policy == Overflow::propagate && infinite && has_infinity);
  if (leaves && kept && has_nan)
    return has_infinity ? table.code_of(placed.negative, table.largest + 1) : nan;
  return below_unsigned ? 0 : table.code_of(placed.negative, table.largest);
}

std::uint64_t judge_integer_op(std::string_view name, const Format& format, const OperandCodes& codes,
                               bool saturate) {
  using op_judge::Big;
  const Big modulus = Big(1) << format.bits();
  const Big least = format.kind == Format::Kind::signed_integer ? -modulus / 2 : Big(0);
  Big result = op_judge::integer_result(name, format, codes);
  if (saturate) result = std::min(std::max(result, least), least + modulus - 1);
  return static_cast<std::uint64_t>((result % modulus + modulus) % modulus);
}

}  // namespace lastbit::test
