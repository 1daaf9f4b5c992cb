#include "support/hard_inputs.hpp"

#include <array>
#include <map>
#include <set>

#include "inputs/generate.hpp"
#include "support/random.hpp"
#include "support/testing.hpp"

namespace lastbit::test {
namespace {

using internal::Random;

class CodeSource {
 public:
  // Values are drawn around 2^centre, as far as the format reaches.
  CodeSource(const Format& format, Style style, int centre, std::uint64_t seed)
      : format_(format),
        style_(style),
        random_(seed),
        centre_(centre),
        spread_(static_cast<int>(random_.below(60))) {}

  std::uint64_t next() {
    const std::uint64_t bits = random_.next() & detail::low_bits(format_.bits());
    const std::uint64_t full = detail::low_bits(format_.fraction_bits);
    switch (style_) {
      case Style::any_bits: return bits;
      case Style::any_finite: return decode(bits, format_).is_finite() ? bits : 0;
      case Style::wide: return around(spread_, bits);
      case Style::tiny: return one_in(3) ? 0 : around(6, bits >> random_.below(format_.fraction_bits));
      case Style::largest_sums: return make(false, centre_, one_in(20) ? full - 1 : full);
      case Style::few_bits:
        return around(13, one_in(2) ? 0 : std::uint64_t{1} << random_.below(format_.fraction_bits));
      case Style::sparse: return one_in(8) ? around(spread_, bits) : detail::pack(one_in(2), 0, format_);
      case Style::rare_specials: return one_in(150) ? special() : around(3, bits);
      case Style::positive: return make(false, centre_ - static_cast<int>(random_.below(3)), bits);
      default: return around(3, bits);
    }
  }

 private:
  bool one_in(int count) { return random_.below(count) == 0; }

  std::uint64_t special() {
    if (one_in(4) && format_.has_nan()) return nan_code(format_);
    return encode({.kind = Number::Kind::infinite, .negative = one_in(2)}, format_).code;
  }

  std::uint64_t around(int spread, std::uint64_t fraction) {
    const bool negative = one_in(2);
    return make(negative, centre_ - spread + static_cast<int>(random_.below(2 * spread + 1)), fraction);
  }

  [[nodiscard]] std::uint64_t make(bool negative, int exponent, std::uint64_t fraction) const {
    const std::uint64_t largest = detail::max_finite_magnitude(format_);
    const auto field =
        std::min<std::uint64_t>(std::max(exponent + format_.bias, 0), largest >> format_.fraction_bits);
    const std::uint64_t magnitude =
        (field << format_.fraction_bits) | (fraction & detail::low_bits(format_.fraction_bits));
    return detail::pack(negative, std::min(magnitude, largest), format_);
  }

  Format format_;
  Style style_;
  Random random_;
  int centre_;
  int spread_;
};

// An accumulator near the end of its range wraps or saturates.
Tensor integer_tensor(const Format& format, const Shape& shape, Style style, std::uint64_t seed) {
  Random random(seed);
  Tensor tensor(format, shape);
  const std::uint64_t largest = detail::max_finite_magnitude(format);
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    std::uint64_t code = random.next();
    if (format == s32 && style != Style::any_bits)
      code = largest + (code >> (44 + code % 20)) * (code % 3 - 1);
    if (style == Style::largest_sums) code = largest + (format.is_signed() ? seed % 2 : 0);
    tensor.set_bits(i, code & detail::low_bits(format.bits()));
  }
  return tensor;
}

Tensor scale_tensor(const Format& format, const Shape& shape, Style style, int centre, std::uint64_t seed) {
  Random random(seed);
  Tensor tensor(format, shape);
  const auto nan = static_cast<std::int64_t>(nan_code(format));
  const std::int64_t middle = format == e8m0 ? 127 + centre : 56;
  const std::int64_t spread = style == Style::any_finite || style == Style::any_bits ? nan
                              : style == Style::wide || format == ue4m3              ? 24
                                                                                     : 3;
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    const auto offset = static_cast<std::int64_t>(random.below(2 * spread + 1)) - spread;
    const bool special = style == Style::rare_specials && random.below(20) == 0;
    tensor.set_bits(i, special ? nan : std::clamp<std::int64_t>(middle + offset, 0, nan - 1));
  }
  return tensor;
}

// Zeroes two places in each group of four, one in two, or two pairs in eight.
void make_sparse(Tensor& a, int group, Random& random) {
  const std::int64_t k = a.shape()[1];
  const int places = std::min(group, 4);
  std::array<int, 4> order{0, 1, 2, 3};
  for (std::int64_t i = 0; i < a.size(); ++i) {
    if (i % k % group == 0) random.shuffle(std::span(order).first(places));
    if (order.at(i % k % group * places / group) < places / 2) a.set_bits(i, 0);
  }
}

Tensor styled_tensor(const Format& format, const Shape& shape, Style style, int centre, std::uint64_t seed) {
  if (!format.is_float()) return integer_tensor(format, shape, style, seed);
  if (style == Style::normal) return internal::normal_tensor(format, shape, seed);
  CodeSource source(format, style, centre, seed);
  Tensor tensor(format, shape);
  for (std::int64_t i = 0; i < tensor.size(); ++i) tensor.set_bits(i, source.next());
  return tensor;
}

// The exponent of an operand, such that products land where the style wants them.
int operand_centre(Style style, const Format& accumulator, Random& random) {
  const int jitter = static_cast<int>(random.below(7)) - 3;
  if (style == Style::tiny) return (accumulator.min_exponent() - accumulator.fraction_bits) / 2 + jitter;
  if (style == Style::huge) return accumulator.bias / 2 - 3 + jitter / 2;
  if (accumulator == f32 && random.below(4) == 0) return static_cast<int>(random.below(141)) - 85;
  return jitter;
}

void make_products_cancel(Tensor& a, Tensor& b, Random& random) {
  const std::int64_t k = a.shape()[1];
  const std::int64_t n = b.shape()[1];
  const std::uint64_t sign = std::uint64_t{1} << (a.format().bits() - 1);
  for (std::int64_t odd = 1; odd < k; odd += 2) {
    if (random.below(10) == 0) continue;
    for (std::int64_t i = odd; i < a.size(); i += k) a.set_bits(i, a.bits(i - 1) ^ sign);
    for (std::int64_t j = odd * n; j < (odd + 1) * n; ++j) b.set_bits(j, b.bits(j - n));
  }
}

// One factor of each of the two products; `line` is a row of A or a column of B.
void aim_at_the_floor(Tensor line, const Format& accumulator, bool is_a, Random& random) {
  const bool half = accumulator == f16;
  const int faint = (half ? -24 : -81) + static_cast<int>(random.below(4));
  const std::array<Number, 2> factors{
      Number{.exponent = half ? -12 - static_cast<int>(is_a) : -74, .significand = 1},
      Number{.negative = random.below(2) == 0, .exponent = faint, .significand = 1}};
  for (std::int64_t k = 0; k < line.size(); ++k)
    line.set_bits(k, k < 2 ? encode(factors.at(k), line.format()).code : 0);
}

}  // namespace

HardCase hard_case(const UnitInfo& unit, const std::string& shape, Style style, std::int64_t m,
                   std::int64_t n, std::int64_t k, std::uint64_t seed) {
  Random random(seed);
  const int centre = operand_centre(style, unit.accumulator, random);
  const int own_centre = unit.scale_block != 0 ? 0 : centre;
  const std::string kind = unit.instruction == "mma.m8n8k4" ? "mma" : unit.instruction;
  HardCase made{
      .unit = unit,
      .instruction_k = std::stoi(shape.substr(shape.find('k') + 1)),
      .a = styled_tensor(unit.a, {m, k}, style, own_centre, random.next()),
      .b = styled_tensor(unit.b, {k, n}, style, own_centre, random.next()),
      .options = {.arch = unit.arch, .instruction = kind + "." + shape, .acc_format = unit.accumulator}};
  if (style == Style::cancelling) make_products_cancel(made.a, made.b, random);
  if (style == Style::at_the_floor && unit.a.is_float()) {
    for (std::int64_t i = 0; i < m; ++i)
      aim_at_the_floor(made.a.slice(0, i, 1), unit.accumulator, true, random);
    for (std::int64_t j = 0; j < n; ++j)
      aim_at_the_floor(made.b.slice(1, j, 1), unit.accumulator, false, random);
  } else if (random.below(4) != 0) {
    const Style of_c = random.below(4) == 0 ? static_cast<Style>(random.below(style_count)) : style;
    made.options.acc_init = styled_tensor(unit.accumulator, {m, n}, of_c, 2 * centre, random.next());
  }
  if (unit.sparse_group != 0) make_sparse(made.a, unit.sparse_group, random);
  if (unit.scale_block != 0) {
    const std::int64_t blocks = (k + unit.scale_block - 1) / unit.scale_block;
    made.options.scale_a = scale_tensor(unit.scale, {m, blocks}, style, centre, random.next());
    made.options.scale_b = scale_tensor(unit.scale, {blocks, n}, style, centre, random.next());
  }
  return made;
}

std::vector<UnitInfo> dense_nvidia_units() {
  std::vector<UnitInfo> all = units();
  std::erase_if(all, [](const UnitInfo& unit) {
    return !unit.arch.starts_with("sm") || !unit.a.is_float() || std::min(unit.a.bits(), unit.b.bits()) < 8 ||
           unit.a == f64 || unit.instruction == "fma" || unit.scale_block != 0 || unit.sparse_group != 0;
  });
  return all;
}

void for_each_unit_and_style(const std::function<void(const UnitInfo&, const std::string&, Style)>& visit) {
  std::set<std::string> seen;
  int turn = 0;
  for (const UnitInfo& unit : units()) {
    for (const std::string& shape : unit.shapes) {
      const std::string key = unit.arithmetic + std::string(unit.a.name) +
                              std::string(unit.accumulator.name) + shape.substr(shape.find('k')) +
                              (unit.sparse_group != 0 ? " sparse" : "");
      const int styles = seen.insert(key).second ? style_count : 1;
      for (int i = 0; i < styles && !::testing::Test::HasFailure(); ++i)
        visit(unit, shape, static_cast<Style>(turn++ % style_count));
    }
  }
}

namespace {

HardCase draw_case_of(const UnitInfo& unit, std::int64_t max_m, std::int64_t max_n, std::int64_t max_k) {
  const std::string shape = draw_from(unit.shapes);
  const auto style = static_cast<Style>(draw(0, style_count - 1));
  const Shape extents{draw(1, max_m), draw(1, max_n), draw(1, max_k)};
  RC_LOG() << unit.name << ' ' << shape << ", style " << static_cast<int>(style) << '\n';
  return hard_case(unit, shape, style, extents[0], extents[1], extents[2], draw_seed());
}

}  // namespace

HardCase draw_hard_case(std::int64_t max_m, std::int64_t max_n, std::int64_t max_k) {
  static const std::vector<UnitInfo> all = dense_nvidia_units();
  return draw_case_of(draw_from(all), max_m, max_n, max_k);
}

HardCase draw_any_hard_case(std::int64_t max_m, std::int64_t max_n, std::int64_t max_k) {
  static const std::map<std::string, std::vector<UnitInfo>> by_rule = [] {
    std::map<std::string, std::vector<UnitInfo>> groups;
    for (const UnitInfo& unit : units()) groups[unit.arithmetic].push_back(unit);
    return groups;
  }();
  const auto rule = std::next(by_rule.begin(), draw(0, std::ssize(by_rule) - 1));
  return draw_case_of(draw_from(rule->second), max_m, max_n, max_k);
}

}  // namespace lastbit::test
