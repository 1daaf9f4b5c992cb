#include "io/numeral.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "lastbit/rounding.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"

namespace lastbit::internal {
namespace {

// The smallest double, written out in full, has 1,076.
constexpr std::size_t max_numeral_length = 1100;

bool is_decimal_digit(char c) { return c >= '0' && c <= '9'; }

template <typename Value, typename... Base>
std::optional<Value> parse_entirely(std::string_view text, Base... base) {
  Value value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base...);
  return error == std::errc{} && end == text.end() ? std::optional(value) : std::nullopt;
}

// Removes a sign, and says whether it was a minus: ours, or that of typesetting.
bool take_sign(std::string_view& text) {
  for (const std::string_view sign : {"+", "-", "\xe2\x88\x92"}) {
    if (!text.starts_with(sign)) continue;
    text.remove_prefix(sign.size());
    return sign != "+";
  }
  return false;
}

// False if the marks do not stand between thousands.
bool remove_grouping(std::string& text, char grouping) {
  const std::size_t first = text.find(grouping);
  if (first == std::string::npos) return true;
  const auto end = static_cast<std::size_t>(
      std::ranges::find_if(text, [&](char c) { return c != grouping && !is_decimal_digit(c); }) -
      text.begin());
  if (first == 0 || first > 3 || text[0] == '0' || text.rfind(grouping) > end || (end - first) % 4 != 0)
    return false;
  if (text.find('e') != std::string::npos) return false;
  for (std::size_t i = first; i < end; ++i) {
    if ((text[i] == grouping) != ((i - first) % 4 == 0)) return false;
  }
  std::erase(text, grouping);
  return true;
}

std::optional<Numeral> parse_hex_numeral(Numeral numeral) {
  numeral.plain.erase(0, 2);
  if (numeral.plain.find('p') == std::string::npos) {
    numeral.kind = Numeral::Kind::bits;
    numeral.digits = static_cast<int>(numeral.plain.size());
    return numeral.whole() && !numeral.negative ? std::optional(numeral) : std::nullopt;
  }
  const auto magnitude = parse_entirely<double>(numeral.plain, std::chars_format::hex);
  if (!magnitude || numeral.plain.starts_with('-')) return std::nullopt;
  numeral.kind = Numeral::Kind::exact;
  numeral.magnitude = *magnitude;
  return numeral;
}

void count_digits(Numeral& numeral) {
  const std::string_view plain = numeral.plain;
  const std::string_view mantissa = plain.substr(0, plain.find('e'));
  const std::size_t point = mantissa.find('.');
  numeral.has_exponent = mantissa.size() < plain.size();
  if (numeral.has_exponent || point != std::string_view::npos) numeral.kind = Numeral::Kind::decimal;
  if (numeral.has_exponent) {
    std::string_view exponent = plain.substr(mantissa.size() + 1);
    const bool negative = take_sign(exponent);
    // Only a zero can have a longer exponent and still be a double.
    numeral.place = parse_entirely<std::int16_t>(exponent).value_or(0) * (negative ? -1 : 1);
  }
  if (point != std::string_view::npos) numeral.place -= static_cast<int>(mantissa.size() - point - 1);
  const std::string_view significant =
      mantissa.substr(std::min(mantissa.find_first_not_of("0."), mantissa.size()));
  numeral.digits = static_cast<int>(std::ranges::count_if(significant, is_decimal_digit));
}

// Whether `value` rounds to `magnitude` at this power of ten. The slack is for the error of the doubles.
bool prints_as(double value, double magnitude, int place, double units = 0.5) {
  return std::abs(std::abs(value) - magnitude) <= units * std::pow(10.0, place) + magnitude * 0x1p-51;
}

// NumPy prints an f16 or an f32 with the fewest digits that tell it from its neighbours.
bool is_shortest_print(const Numeral& numeral, double value, const Format& format) {
  if (format != formats::f16 && format != formats::f32) {
    return parse_entirely<float>(numeral.plain) == std::abs(value);
  }
  int place = numeral.place;
  if (numeral.plain.ends_with(".0") || numeral.plain.ends_with('.')) {  // 65504 is 65500.0.
    const std::string_view whole = std::string_view(numeral.plain).substr(0, numeral.plain.find('.'));
    place = static_cast<int>(whole.size() - whole.find_last_not_of('0') - 1);
  }
  // Below a power of two the neighbour is nearer, so the shortest may lie further above.
  int exponent = 0;
  return prints_as(value, numeral.magnitude, place, std::frexp(std::abs(value), &exponent) == 0.5 ? 1 : 0.5);
}

bool has_neighbour_that_prints_alike(std::uint64_t code, const Format& format, double magnitude, int place) {
  const std::uint64_t own = detail::magnitude_of(code, format);
  return std::ranges::any_of(std::array{own - 1, own + 1}, [&](std::uint64_t other) {
    return other <= detail::max_finite_magnitude(format) &&
           prints_as(to_double(detail::pack(false, other, format), format), magnitude, place);
  });
}

Number number_of(const Numeral& numeral, const Format& format) {
  Number number = decode(std::bit_cast<std::uint64_t>(numeral.magnitude), formats::f64);
  if (const auto whole = numeral.whole()) {
    number = {.significand = *whole};
  } else if (numeral.kind == Numeral::Kind::integer && !format.is_float()) {
    number = {.kind = Number::Kind::infinite};  // Its double may have been rounded into range.
  }
  number.negative = numeral.negative;
  return number;
}

}  // namespace

std::optional<Numeral> Numeral::parse(std::string_view text, char mark) {
  Numeral numeral{.negative = take_sign(text)};
  if (text.empty() || text.size() > max_numeral_length || text[0] == '-') return std::nullopt;
  std::string& plain = numeral.plain = lowercase(text);
  if (plain.starts_with("0x")) return parse_hex_numeral(std::move(numeral));
  if (!remove_grouping(plain, mark == '.' ? ',' : '.')) return std::nullopt;
  const bool special = plain[0] == 'i' || plain[0] == 'n';
  if (const std::size_t point = plain.find(mark); point != std::string::npos && !special) {
    plain[point] = '.';
    std::ranges::replace(plain, 'd', 'e');  // Fortran's exponent.
  }
  const std::optional<double> magnitude = parse_entirely<double>(plain);
  if (!magnitude) return std::nullopt;
  numeral.magnitude = *magnitude;
  if (special) {
    numeral.kind = Kind::exact;
  } else {
    count_digits(numeral);
  }
  return numeral;
}

std::optional<std::uint64_t> Numeral::whole() const {
  if (kind != Kind::integer && kind != Kind::bits) return std::nullopt;
  return parse_entirely<std::uint64_t>(plain, kind == Kind::bits ? 16 : 10);
}

bool is_meant_as_number(std::string_view text) {
  take_sign(text);
  if (text.starts_with('.') || text.starts_with(',')) text.remove_prefix(1);
  if (!text.empty() && is_decimal_digit(text[0])) return true;
  constexpr std::array<std::string_view, 14> words{"inf",     "infinity", "nan",     "na",    "n/a",
                                                   "<na>",    "null",     "none",    "#n/a",  "#num!",
                                                   "#div/0!", "#ref!",    "#value!", "#name?"};
  const std::string word = lowercase(text.substr(0, 10));
  return word.starts_with("nan(") || std::ranges::find(words, word) != words.end();
}

void WrittenPrecision::observe(const Numeral& numeral) {
  if (numeral.kind == Numeral::Kind::exact) return;
  most_digits_ = std::max(most_digits_, numeral.digits);
  if (!first_place_) first_place_ = numeral.place;
  fixed_point_ = fixed_point_ && !numeral.has_exponent && numeral.place == first_place_;
}

int WrittenPrecision::place_of(const Numeral& numeral) const {
  return fixed_point_ ? numeral.place : numeral.place + numeral.digits - most_digits_;
}

std::uint64_t code_of_numeral(const Numeral& numeral, const Format& format, const WrittenPrecision& precision,
                              bool nearest) {
  Number number = number_of(numeral, format);
  if (number.is_nan() && !format.has_nan()) fail("is a NaN, which {} cannot hold; replace it", format.name);
  Encoded encoded = encode(number, format);
  if (encoded.overflowed) {
    fail("is beyond the range of {}; if the numbers are bit patterns, give --read bits", format.name);
  }
  if (!encoded.inexact || format == formats::f64) return encoded.code;
  // Through a double, a few decimals of 7 digits would be rounded twice.
  if (format == formats::f32 && numeral.kind != Numeral::Kind::exact) {
    if (const auto single = parse_entirely<float>(numeral.plain)) {
      encoded.code = std::bit_cast<std::uint32_t>(numeral.negative ? -*single : *single);
    }
  }
  if (nearest) return encoded.code;

  const double value = to_double(encoded.code, format);
  const int place = precision.place_of(numeral);
  if (!format.is_float() || numeral.kind == Numeral::Kind::exact ||
      !(prints_as(value, numeral.magnitude, place) || is_shortest_print(numeral, value, format))) {
    fail("is not a value of {}, whose nearest is {}; to round it give --read nearest{}", format.name, value,
         numeral.kind == Numeral::Kind::integer ? ", or if the numbers are bit patterns --read bits" : "");
  }
  if (has_neighbour_that_prints_alike(encoded.code, format, numeral.magnitude, place)) {
    fail(
        "has too few digits to tell which value of {} it is; write {} significant digits, or take the "
        "nearest with --read nearest",
        format.name, (format.fraction_bits + 1) * 30103 / 100000 + 2);
  }
  return encoded.code;
}

}  // namespace lastbit::internal
