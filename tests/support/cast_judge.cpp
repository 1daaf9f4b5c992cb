#include "support/cast_judge.hpp"

#include <boost/multiprecision/cpp_bin_float.hpp>

namespace lastbit::test {
namespace {

// Holds every value, and the sum of two neighbours, exactly.
using Real = boost::multiprecision::cpp_bin_float_quad;

// Goes on past the largest magnitude, as if the exponent had no limit.
Real real_of(std::uint64_t magnitude, const JudgedFormat& format) {
  if (format.fraction_bits < 0) return magnitude;
  const std::uint64_t binade = std::uint64_t{1} << format.fraction_bits;
  const int field = static_cast<int>(magnitude / binade);
  if (field == 0 && format.has_zero) return ldexp(Real(magnitude), 1 - format.bias - format.fraction_bits);
  return ldexp(Real(binade + magnitude % binade), field - format.bias - format.fraction_bits);
}

Real real_after(std::uint64_t magnitude, const JudgedFormat& format) {
  return format.fraction_bits < 0 ? Real(magnitude) + 1 : real_of(magnitude + 1, format);
}

std::uint64_t all_ones(int width) { return ~std::uint64_t{0} >> (64 - width); }

std::uint64_t last_magnitude(const JudgedFormat& format, bool negative) {
  if (negative && !format.is_signed) return 0;
  return format.largest + (negative && format.fraction_bits < 0 ? 1 : 0);
}

std::uint64_t code_with_sign(std::uint64_t magnitude, bool negative, const JudgedFormat& format) {
  if (format.fraction_bits < 0) return (negative ? ~magnitude + 1 : magnitude) & all_ones(format.width);
  const bool shown = negative && format.is_signed && (magnitude != 0 || format.has_negative_zero);
  return (magnitude << format.padding) + (shown ? std::uint64_t{1} << (format.width - 1) : 0);
}

// The last magnitude whose value is at most `value`, which is at least the first one's.
std::uint64_t magnitude_below(const Real& value, const JudgedFormat& format, std::uint64_t last) {
  // A guess from the nearest double spares most of the search. It is checked, so it cannot mislead.
  const auto rough = value.convert_to<double>();
  const int binade = std::max(std::ilogb(rough), 1 - format.bias);
  const double guess =
      format.fraction_bits < 0
          ? rough
          : std::ldexp(std::ldexp(rough, -binade) + (binade + format.bias - 1), format.fraction_bits);
  const std::uint64_t near = guess < static_cast<double>(last) ? static_cast<std::uint64_t>(guess) : last;
  if (real_of(near, format) <= value && (near == last || value < real_after(near, format))) return near;
  std::uint64_t low = 0;
  while (low < last) {
    const std::uint64_t middle = last - (last - low) / 2;
    if (real_of(middle, format) <= value) {
      low = middle;
    } else {
      last = middle - 1;
    }
  }
  return low;
}

bool moves_away(const Place& place, Rounding mode) {
  using enum Place::Kind;
  if (place.kind == exact) return false;
  const bool odd = place.below % 2 == 1;
  switch (mode) {
    case Rounding::nearest_even: return place.kind > half || (place.kind == half && odd);
    case Rounding::nearest_away: return place.kind >= half;
    case Rounding::nearest_zero: return place.kind > half;
    case Rounding::up: return !place.negative;
    case Rounding::down: return place.negative;
    case Rounding::to_odd: return !odd;
    default: return false;
  }
}

}  // namespace

const std::vector<JudgedFormat>& judged_formats() {
  constexpr std::uint64_t ones = ~std::uint64_t{0};
  // clang-format off
  static const std::vector<JudgedFormat> all{
      // name, width, signed, fraction, bias, largest, infinity, NaN, -0, zero, padding
      {"f64", 64, true, 52, 1023, 0x7fefffffffffffff, true, ones / 2, true},
      {"f32", 32, true, 23, 127, 0x7f7fffff, true, 0x7fffffff, true},
      {"tf32", 32, true, 10, 127, 0x3fbff, true, 0x7fffe000, true, true, 13},
      {"f16", 16, true, 10, 15, 0x7bff, true, 0x7fff, true},
      {"bf16", 16, true, 7, 127, 0x7f7f, true, 0x7fff, true},
      {"e4m3", 8, true, 3, 7, 0x7e, false, 0x7f, true},
      {"e5m2", 8, true, 2, 15, 0x7b, true, 0x7f, true},
      {"e4m3fnuz", 8, true, 3, 8, 0x7f, false, 0x80},
      {"e5m2fnuz", 8, true, 2, 16, 0x7f, false, 0x80},
      {"e4m3b11fnuz", 8, true, 3, 11, 0x7f, false, 0x80},
      {"e4m3ieee", 8, true, 3, 7, 0x77, true, 0x7f, true},
      {"e3m4", 8, true, 4, 3, 0x6f, true, 0x7f, true},
      {"e3m2", 6, true, 2, 3, 0x1f, false, {}, true},
      {"e2m3", 6, true, 3, 1, 0x1f, false, {}, true},
      {"e2m1", 4, true, 1, 1, 0x7, false, {}, true},
      {"e8m0", 8, false, 0, 127, 0xfe, false, 0xff, false, false},
      {"ue4m3", 7, false, 3, 7, 0x7e, false, 0x7f},
      {"binary8p4se", 8, true, 3, 8, 0x7e, true, 0x80},
      {"binary8p1se", 8, true, 0, 64, 0x7e, true, 0x80},
      {"binary8p4ue", 8, false, 3, 16, 0xfd, true, 0xff},
      {"binary8p1uf", 8, false, 0, 128, 0xfe, false, 0xff},
      {"e5m6b-3ieee", 12, true, 6, -3, 0x7bf, true, 0x7ff, true},
      {"e4m3b-9fn", 8, true, 3, -9, 0x7e, false, 0x7f, true},
      {"b1", 1, false, -1, 0, 1},
      {"u2", 2, false, -1, 0, 3},           {"s2", 2, true, -1, 0, 1},
      {"u4", 4, false, -1, 0, 15},          {"s4", 4, true, -1, 0, 7},
      {"u8", 8, false, -1, 0, 255},         {"s8", 8, true, -1, 0, 127},
      {"u16", 16, false, -1, 0, 65535},     {"s16", 16, true, -1, 0, 32767},
      {"u32", 32, false, -1, 0, 0xffffffff}, {"s32", 32, true, -1, 0, 0x7fffffff},
      {"u64", 64, false, -1, 0, ones},      {"s64", 64, true, -1, 0, ones / 2},
  };
  // clang-format on
  return all;
}

const JudgedFormat& judged_format(std::string_view name) {
  const auto found = std::ranges::find(judged_formats(), name, &JudgedFormat::name);
  if (found == judged_formats().end()) throw std::invalid_argument("the judge lacks " + std::string(name));
  return *found;
}

Place place_of(std::uint64_t code, const JudgedFormat& from, const JudgedFormat& to) {
  using enum Place::Kind;
  const bool negative = from.is_signed && code >> (from.width - 1) != 0;
  std::uint64_t magnitude = (negative ? ~code + 1 : code) & all_ones(from.width);
  if (from.fraction_bits >= 0) {
    magnitude = (code & all_ones(from.width - (from.is_signed ? 1 : 0))) >> from.padding;
    if (from.has_infinity && magnitude == from.largest + 1) return {.kind = infinite, .negative = negative};
    if (magnitude > from.largest || code == from.nan) return {.kind = nan};
  }
  const Real value = real_of(magnitude, from);
  if (value == 0) return {.negative = negative};
  if (!to.has_zero && negative) return {.kind = beyond, .negative = true};
  if (!to.has_zero && value < real_of(0, to)) return {};

  const std::uint64_t below = magnitude_below(value, to, last_magnitude(to, negative));
  const Real low = real_of(below, to);
  Place place{.negative = negative, .below = below};
  if (value == low) return place;
  const Real high = real_after(below, to);
  const int side = ldexp(value, 1).compare(low + high);
  place.kind = value >= high ? beyond : side < 0 ? below_half : side == 0 ? half : above_half;
  return place;
}

std::optional<std::uint64_t> judged_code(const Place& place, const JudgedFormat& to, Rounding mode,
                                         Overflow policy) {
  using enum Place::Kind;
  if (place.kind == nan) return to.nan;
  const std::uint64_t last = last_magnitude(to, place.negative);
  if (place.kind < beyond) {
    const bool away = moves_away(place, mode);
    if (!away || place.below < last) return code_with_sign(place.below + (away ? 1 : 0), place.negative, to);
  }
  const bool has_infinity = to.has_infinity && (to.is_signed || !place.negative);
  const bool inward = mode == Rounding::toward_zero || mode == Rounding::to_odd ||
                      mode == (place.negative ? Rounding::up : Rounding::down);
  const bool stays_infinite = place.kind == infinite && has_infinity && policy != Overflow::saturate;
  const bool leaves_range = policy == Overflow::nonfinite && to.nan && (place.kind == infinite || !inward);
  if (!stays_infinite && !leaves_range) return code_with_sign(last, place.negative, to);
  return has_infinity ? code_with_sign(last + 1, place.negative, to) : to.nan;
}

}  // namespace lastbit::test
