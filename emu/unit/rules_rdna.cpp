// WMMA and the dot instructions of AMD's RDNA3 and RDNA4, after the model in AMD's rocjitsu.
#include <array>
#include <optional>

#include "unit/rules.hpp"

namespace lastbit::internal::rules {
namespace {

std::uint64_t factor_nan(const Format& accumulator) {
  return accumulator == formats::f32 ? 0xffc00a3d : accumulator == formats::f16 ? 0xfe3d : 0xfffd;
}

// The result of a step in which something is not finite. `invalid` is what a new NaN is written as.
std::optional<std::uint64_t> nonfinite_result(const Products& products, std::uint64_t c,
                                              std::uint64_t invalid) {
  const Format& accumulator = products.unit.accumulator;
  Number special;
  for (std::size_t k = 0; k < products.size(); ++k) {
    if (products.a[k].is_nan() || products.b[k].is_nan()) return factor_nan(accumulator);
    if (!products[k].is_finite()) special = add(special, products[k]);
  }
  if (special.is_nan()) return invalid;
  const Number addend = decode(c, accumulator);
  if (addend.is_nan()) return c | std::uint64_t{1} << (accumulator.fraction_bits - 1);
  special = add(special, addend);
  if (special.is_finite()) return std::nullopt;
  return special.is_nan() ? invalid : encode(special, accumulator).code;
}

int product_grid(const Products& products) {
  int largest = no_exponent;
  for (std::size_t k = 0; k < products.size(); ++k)
    largest = std::max(largest, nominal_exponent(products[k], products.fraction_bits()));
  return largest - 24;
}

// A bf16 result is the upper half of the f32 one, and so the only zero that can have a sign.
std::uint64_t rdna_result(const Number& sum, const Format& accumulator) {
  const bool upper_half = accumulator == formats::bf16;
  const Format& format = upper_half ? formats::f32 : accumulator;
  const std::uint64_t code = encode(sum, format).code;
  return detail::magnitude_of(code, format) == 0 ? 0 : code >> (upper_half ? 16 : 0);
}

// RDNA3 keeps the subnormals of f16 alone.
Number rdna3_flushed(const Number& x, const Format& format) {
  const bool flushed = x.is_finite() && lead(x) < format.min_exponent() && format != formats::f16;
  return flushed ? Number{.negative = x.negative} : x;
}

std::uint64_t ones_complement_step(const Products& products, std::uint64_t c) {
  const Format& accumulator = products.unit.accumulator;
  if (const auto result = nonfinite_result(products, c, default_nan(accumulator))) return *result;
  const std::array terms{rdna3_flushed(decode(c, accumulator), accumulator), products[0], products[1]};
  if (std::ranges::all_of(terms, &Number::is_zero)) return 0;

  const bool half = accumulator == formats::f16;
  int top = half ? accumulator.min_exponent() : no_exponent;
  for (const Number& term : terms) top = std::max(top, lead(term));
  const int grid = std::max(product_grid(products), top - 26);
  const bool negative = terms[0].negative;
  std::int64_t sum = 0;
  for (int i = 0; i < std::ssize(terms); ++i) {
    const bool opposed = terms[i].negative != negative;
    const std::int64_t units = chop(terms[i], grid) + (!opposed ? 0 : negative ? 1 : -1);
    sum += noted(products, i == 0 ? "accumulator" : "product", i - 1, terms[i], units, grid,
                 opposed ? "in ones' complement" : "toward zero");
  }
  const Number total = from_units(sum, grid);
  if (half) return products.result(total, rdna_result(total, accumulator));
  // The flush comes after a rounding to 24 bits that knows no least exponent.
  constexpr Format unbounded{.exponent_bits = 11, .fraction_bits = 23, .bias = 1023};
  return products.result(total,
                         rdna_result(rdna3_flushed(rounded_to(unbounded, total), formats::f32), accumulator));
}

std::uint64_t floored_step(const FlooredGroups& rule, const Products& products, std::uint64_t c) {
  const Format& accumulator = products.unit.accumulator;
  const std::uint64_t invalid = rule.one_nan ? factor_nan(accumulator) : default_nan(accumulator);
  if (const auto result = nonfinite_result(products, c, invalid)) return *result;

  const Number addend = decode(c, accumulator);
  const int grid = std::max(product_grid(products), std::max(lead(addend), accumulator.min_exponent()) - 26);
  const bool vanishes = lead(addend) < grid && grid > accumulator.min_exponent();
  std::int64_t sum = noted(products, "accumulator", -1, addend, vanishes ? 0 : down(addend, grid), grid,
                           vanishes ? "left out" : "down");
  for (std::size_t first = 0; first < products.size(); first += rule.group_products) {
    const Products group = products.part(first, rule.group_products);
    const int own_grid = product_grid(group);
    std::int64_t own_sum = 0;
    for (int k = 0; k < std::ssize(group); ++k)
      own_sum += noted(group, "product", k, group[k], down(group[k], own_grid), own_grid, "down");
    const Number term = from_units(own_sum, own_grid);
    sum += noted(products, "group sum", -1, term, down(term, grid), grid, "down");
  }
  const Number total = from_units(sum, grid);
  return products.result(total, rdna_result(total, accumulator));
}

}  // namespace

std::uint64_t execute(const OnesComplement& /*rule*/, const Products& products, std::uint64_t c) {
  const auto pair_at = [&](std::span<const Number> factors, std::size_t k) {
    return std::array{rdna3_flushed(factors[k], products.unit.a),
                      rdna3_flushed(factors[k + 1], products.unit.a)};
  };
  for (std::size_t k = 0; k < products.size(); k += OnesComplement::step_products)
    c = ones_complement_step({products.unit,
                              pair_at(products.a, k),
                              pair_at(products.b, k),
                              {},
                              products.trace,
                              products.origin + k},
                             c);
  return c;
}

std::uint64_t execute(const FlooredGroups& rule, const Products& products, std::uint64_t c) {
  const std::size_t size = rule.step_products;
  for (std::size_t i = 0; i < products.size() / size; ++i) {
    const std::size_t step = rule.swaps_middle_steps ? i % 2 * 2 + i / 2 : i;
    c = floored_step(rule, products.part(step * size, size), c);
  }
  return c;
}

}  // namespace lastbit::internal::rules
