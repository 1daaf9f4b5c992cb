#include "inputs/patterns.hpp"

#include "inputs/fill.hpp"

// Arguments are evaluated in an order that differs between compilers, so no call here has two that draw.
namespace lastbit::internal {

using detail::low_bits;

std::uint64_t part_seed(std::uint64_t seed, std::uint64_t part) {
  return Random(Random(seed).next() ^ part).next();
}

int top_exponent(const Format& format) {
  const Number largest = decode(detail::max_finite_magnitude(format) << format.padding_bits, format);
  return largest.exponent + static_cast<int>(std::bit_width(largest.significand)) - 1;
}

int bottom_exponent(const Format& format) { return format.is_float() ? format.min_exponent() : 0; }

std::uint64_t one_code(const Format& format) {
  return encode({.significand = 1}, format, Rounding::nearest_even, Overflow::saturate).code;
}

std::uint64_t CodeSource::code_of(const Number& number) const {
  Number fitted = number;
  fitted.negative = number.negative && format_.is_signed();
  return encode(fitted, format_, Rounding::nearest_even, Overflow::saturate).code;
}

// Runs of ones and lone bits make ties and long carries.
std::uint64_t CodeSource::fraction(int bits) {
  if (bits == 0) return 0;
  const int place = between(0, bits - 1);
  switch (between(0, 7)) {
    case 0: return 0;
    case 1: return low_bits(bits);
    case 2: return std::uint64_t{1} << place;
    case 3: return low_bits(place + 1);
    case 4: return low_bits(bits) - low_bits(place);
    default: return random_.next() & low_bits(bits);
  }
}

std::uint64_t CodeSource::normal() {
  return format_.is_float() ? code_of(near_normal(random_)) : random_.next() & low_bits(format_.bits());
}

std::uint64_t CodeSource::edge() {
  if (!format_.is_float()) return fraction(format_.bits());
  const int top = top_exponent(format_);
  const int bottom = bottom_exponent(format_);
  const int anywhere = between(std::min(bottom, top), top);
  const std::array exponents{bottom, bottom / 2, -format_.fraction_bits - 1, -1, 0, 1, top / 2,
                             top,    anywhere};
  return one_in(10) ? subnormal() : in_binade(exponents.at(random_.below(exponents.size())));
}

std::uint64_t CodeSource::special() {
  const bool negative = one_in(2);
  const int kind = between(0, 3);
  if (kind == 0 && format_.has_nan()) {
    if (format_.specials != Specials::ieee || format_.fraction_bits == 0) return nan_code(format_);
    const std::uint64_t payload = std::max<std::uint64_t>(fraction(format_.fraction_bits), 1);
    return detail::pack(negative, detail::max_finite_magnitude(format_) + 1 + payload, format_);
  }
  if (kind > 1) return code_of({.negative = negative});
  const Number infinity{.kind = Number::Kind::infinite, .negative = negative && format_.is_signed()};
  return format_.has_infinity() ? encode(infinity, format_).code : code_of(infinity);
}

std::uint64_t CodeSource::subnormal() {
  if (!format_.is_float() || format_.fraction_bits == 0) return power(bottom_exponent(format_));
  const bool negative = one_in(2);
  return detail::pack(negative, std::max<std::uint64_t>(fraction(format_.fraction_bits), 1), format_);
}

std::uint64_t CodeSource::power(int exponent) {
  return code_of({.negative = one_in(2), .exponent = exponent, .significand = 1});
}

std::uint64_t CodeSource::in_binade(int exponent) {
  const int bits = format_.fraction_bits - (format_.fraction_bits == 64 ? 1 : 0);
  const bool negative = one_in(2);
  return code_of({.negative = negative,
                  .exponent = exponent - bits,
                  .significand = (std::uint64_t{1} << bits) | fraction(bits)});
}

std::uint64_t CodeSource::near(const Number& number, int codes) {
  const std::uint64_t centre = code_of(number);
  const auto step = static_cast<std::uint64_t>(between(-codes, codes)) << format_.padding_bits;
  const std::uint64_t code = (centre + step) & low_bits(format_.bits());
  return decode(code, format_).is_finite() ? code : centre;
}

std::uint64_t CodeSource::tie_of(const Format& target) {
  CodeSource narrow(target, random_.next());
  Number number = decode(one_in(2) ? narrow.edge() : narrow.normal(), target);
  number.significand = 2 * (number.significand & low_bits(63)) + 1;
  --number.exponent;
  return one_in(3) ? code_of(number) : near(number, 1);
}

std::uint64_t CodeSource::enumerated(std::uint64_t index) {
  const int width = format_.bits() - format_.padding_bits;
  const int rest = std::max(width - 16, 0);
  return (((index << rest) | fraction(rest)) & low_bits(width)) << format_.padding_bits;
}

std::uint64_t CodeSource::counted(std::int64_t index) const {
  const int bits = std::clamp(std::min(format_.fraction_bits + 1, top_exponent(format_)), 0, 24);
  // An odd period, so that rows of a power of two in length do not repeat one another.
  const std::int64_t period = std::max<std::int64_t>((std::int64_t{1} << bits) - 1, 1);
  return code_of({.significand = static_cast<std::uint64_t>(1 + index % period)});
}

std::uint64_t CodeSource::negated(std::uint64_t code) const {
  Number number = decode(code, format_);
  number.negative = !number.negative;
  return code_of(number);
}

}  // namespace lastbit::internal
