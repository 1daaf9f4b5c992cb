#include "support/oracle.hpp"

#include <boost/multiprecision/cpp_int.hpp>
#include <map>

namespace lastbit::test {
namespace oracle {
namespace {

// Every value is a whole number of 2^-400.
using Fixed =
    boost::multiprecision::number<boost::multiprecision::cpp_int_backend<>, boost::multiprecision::et_off>;
constexpr int point = 400;

struct Layout {
  int exponent_bits;
  int fraction_bits;
  std::uint64_t largest;  // The code of the largest finite value.
  bool has_infinity = true;
  int ignored_bits = 0;

  [[nodiscard]] int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  [[nodiscard]] std::uint64_t sign() const { return std::uint64_t{1} << (exponent_bits + fraction_bits); }
};

const Layout& layout_of(std::string_view name) {
  static const std::map<std::string_view, Layout> layouts{
      {"f32", {8, 23, 0x7f7fffff}}, {"tf32", {8, 10, 0x3fbff, true, 13}},
      {"f16", {5, 10, 0x7bff}},     {"bf16", {8, 7, 0x7f7f}},
      {"e5m2", {5, 2, 0x7b}},       {"e4m3", {4, 3, 0x7e, false}}};
  return layouts.at(name);
}

struct Value {
  bool nan = false;
  bool infinite = false;
  bool negative = false;
  Fixed size = 0;
  int nominal = 0;

  [[nodiscard]] bool zero() const { return !nan && !infinite && size == 0; }
  [[nodiscard]] Fixed with_sign() const { return negative ? -size : size; }
};

// Carries on past the largest finite code, as if the exponent were wider.
Fixed size_of(std::uint64_t magnitude, const Layout& layout) {
  const std::uint64_t unit = std::uint64_t{1} << layout.fraction_bits;
  const int field = static_cast<int>(magnitude / unit);
  const Fixed significand = field == 0 ? magnitude : unit + magnitude % unit;
  return significand << (point + std::max(field, 1) - layout.bias() - layout.fraction_bits);
}

Value read(std::uint64_t code, const Layout& layout) {
  code >>= layout.ignored_bits;
  const std::uint64_t magnitude = code % layout.sign();
  const bool infinite = layout.has_infinity && magnitude == layout.largest + 1;
  return {.nan = magnitude > layout.largest && !infinite,
          .infinite = infinite,
          .negative = code >= layout.sign(),
          .size = size_of(magnitude, layout),
          .nominal = std::max(static_cast<int>(magnitude >> layout.fraction_bits), 1) - layout.bias()};
}

Value times(const Value& x, const Value& y) {
  const bool nan = x.nan || y.nan || (x.infinite && y.zero()) || (y.infinite && x.zero());
  return {.nan = nan,
          .infinite = !nan && (x.infinite || y.infinite),
          .negative = x.negative != y.negative,
          .size = (x.size * y.size) >> point,
          .nominal = x.nominal + y.nominal};
}

// The last magnitude, up to one past the largest, whose value does not exceed `size`.
std::uint64_t code_below(const Fixed& size, const Layout& layout) {
  std::uint64_t code = 0;
  for (std::uint64_t bit = layout.sign() / 2; bit > 0; bit /= 2) {
    if (code + bit <= layout.largest + 1 && size_of(code + bit, layout) <= size) code += bit;
  }
  return code;
}

// One past the largest stands for overflow.
std::uint64_t rounded(const Fixed& size, bool negative, const Layout& layout, std::string_view mode) {
  const std::uint64_t below = code_below(size, layout);
  const bool away = mode == (negative ? "rd" : "ru");
  const bool nearest = mode.starts_with("rn");
  if (below > layout.largest) return away || nearest ? below : layout.largest;
  if (size_of(below, layout) == size) return below;
  if (mode == "odd") return std::min(below | 1, layout.largest);
  if (!nearest) return away ? below + 1 : below;
  const Fixed twice_middle = size_of(below, layout) + size_of(below + 1, layout);
  if (2 * size != twice_middle) return 2 * size > twice_middle ? below + 1 : below;
  return mode == "rna" || (mode == "rne" && below % 2 == 1) ? below + 1 : below;
}

// The code of the result if a term is not finite, else 0.
std::uint64_t special_sum(const std::vector<Value>& terms, const Layout& result) {
  const auto has_infinity = [&](bool negative) {
    return std::ranges::any_of(terms,
                               [&](const Value& term) { return term.infinite && term.negative == negative; });
  };
  if (std::ranges::any_of(terms, &Value::nan) || (has_infinity(false) && has_infinity(true)))
    return result.sign() - 1;
  if (has_infinity(true)) return result.sign() + result.largest + 1;
  return has_infinity(false) ? result.largest + 1 : 0;
}

std::uint64_t ieee_sum(const Value& x, const Value& y, const Layout& result) {
  if (const std::uint64_t special = special_sum({x, y}, result); special != 0) return special;
  const Fixed sum = x.with_sign() + y.with_sign();
  const bool negative = sum == 0 ? x.negative && y.negative : sum < 0;
  return (negative ? result.sign() : 0) + rounded(abs(sum), negative, result, "rne");
}

struct Parameters {
  std::size_t l;
  int f;
  int p;
  int e0;
  bool half;
};

Fixed chopped(const Fixed& size, int exponent) { return (size >> (point + exponent)) << (point + exponent); }

std::uint64_t fused(std::vector<Value> terms, std::uint64_t c, const Parameters& rule) {
  const Layout& result = layout_of(rule.half ? "f16" : "f32");
  terms.push_back(read(c, result));
  std::erase_if(terms, [](const Value& term) { return term.zero(); });
  if (const std::uint64_t special = special_sum(terms, result); special != 0) return special;

  int e = rule.e0;
  for (const Value& term : terms) e = std::max(e, term.nominal);
  Fixed sum = 0;
  for (const Value& term : terms) sum += (term.negative ? -1 : 1) * chopped(term.size, e - rule.f);
  if (sum == 0) return 0;
  const Fixed size = abs(sum);
  const int lead = static_cast<int>(msb(size)) - point;
  const std::uint64_t magnitude = rule.half
                                      ? rounded(size, false, result, "rne")
                                      : code_below(chopped(size, std::max(lead, -126) - rule.p), result);
  return sum < 0 && magnitude != 0 ? result.sign() + magnitude : magnitude;
}

Parameters parameters_of(const UnitInfo& unit) {
  const int sm = std::stoi(unit.arch.substr(2));
  int generation = sm >= 90 ? 2 : 1;
  if (sm == 70 || unit.instruction == "mma.m8n8k4") generation = 0;
  const bool half = unit.accumulator.name == "f16";
  Parameters rule{.l = std::size_t{4} << generation,
                  .f = 23 + generation,
                  .p = 23,
                  .e0 = (half ? -19 : -131) - generation,
                  .half = half};
  if (unit.a.name == "tf32") rule.l = unit.instruction == "wmma" ? 4 : rule.l / 2;
  if (unit.a.name.starts_with('e')) {
    rule.l *= 2;
    if (sm == 89 || unit.instruction == "wgmma") rule.f = rule.p = 13;
  }
  return rule;
}

std::uint64_t scalar(const std::vector<Value>& p, std::uint64_t c, bool half) {
  const Layout& single = layout_of("f32");
  const auto plus = [&](const Value& x, const Value& y) { return read(ieee_sum(x, y, single), single); };
  if (!half) return ieee_sum(read(c, single), plus(plus(plus(plus({}, p[0]), p[1]), p[2]), p[3]), single);
  const Value sum = plus(plus(read(c, layout_of("f16")), plus(p[0], p[1])), plus(p[2], p[3]));
  return ieee_sum(sum, {.negative = true}, layout_of("f16"));
}

std::uint64_t via_f16(const std::vector<Value>& products, std::uint64_t c, const Parameters& rule) {
  std::uint64_t total = 0;
  for (const std::size_t half : {0, 1}) {
    std::vector<Value> terms;
    for (std::size_t k = 0; k < products.size(); ++k) {
      if (k % 4 / 2 == half) terms.push_back(products[k]);
    }
    total = fused(terms, total, rule);
  }
  const Layout& result = layout_of(rule.half ? "f16" : "f32");
  return ieee_sum(read(total, result), read(c, result), result);
}

}  // namespace
}  // namespace oracle

std::uint64_t oracle_dot(const UnitInfo& unit, int instruction_k, std::vector<std::uint64_t> a,
                         std::vector<std::uint64_t> b, std::uint64_t c) {
  using namespace oracle;
  const Parameters rule = parameters_of(unit);
  const bool through_f16 = unit.a.name.starts_with('e') && unit.instruction == "mma" &&
                           (unit.arch == "sm90" || unit.arch == "sm100");
  const auto operand = [&](std::uint64_t code, const Format& format) {
    Value value = read(code, layout_of(format.name));
    if (through_f16 && value.size != 0)
      value.nominal = std::max(static_cast<int>(msb(value.size)) - point, -14);
    return value;
  };
  while (a.size() % instruction_k != 0) a.push_back(0);
  b.resize(a.size());

  const std::size_t group = std::min<std::size_t>(rule.l, instruction_k);
  for (std::size_t first = 0; first < a.size(); first += group) {
    std::vector<Value> products;
    for (std::size_t k = first; k < first + group; ++k)
      products.push_back(times(operand(a[k], unit.a), operand(b[k], unit.b)));
    if (unit.instruction == "mma.m8n8k4" && unit.arch != "sm75") {
      c = scalar(products, c, rule.half);
    } else {
      c = through_f16 ? via_f16(products, c, rule) : fused(products, c, rule);
    }
  }
  return c;
}

std::uint64_t oracle_round(std::uint32_t f32_code, std::string_view format, std::string_view mode) {
  using namespace oracle;
  const Value value = read(f32_code, layout_of("f32"));
  const Layout& layout = layout_of(format);
  const std::uint64_t magnitude = rounded(value.size, value.negative, layout, mode);
  const bool nan = magnitude > layout.largest && !layout.has_infinity;
  return ((value.negative && !nan ? layout.sign() : 0) + magnitude) << layout.ignored_bits;
}

}  // namespace lastbit::test
