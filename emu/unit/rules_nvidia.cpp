// NVIDIA's floating-point units.
#include <array>

#include "unit/rules.hpp"

namespace lastbit::internal::rules {
namespace {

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

// One step over `term(k)` for every `stride`-th k. `largest` is the greatest of their nominal exponents, and
// `special` the sum of those that are not finite.
template <typename Term>
std::uint64_t fuse(const Fused& rule, const Products& products, int stride, const Term& term, int largest,
                   Number special, std::uint64_t c) {
  const Format& accumulator = products.unit.accumulator;
  const Number addend = decode(c, accumulator);
  if (!addend.is_finite()) special = add(special, addend);
  if (!special.is_finite()) return encode(special, accumulator).code;

  const int grid =
      std::max({largest, nominal_exponent(addend, accumulator.fraction_bits), rule.floor_exponent}) -
      rule.aligned_bits;
  std::int64_t units = noted(products, "accumulator", -1, addend, chop(addend, grid), grid, "toward zero");
  for (int k = 0; k < std::ssize(products); k += stride) {
    const Number value = term(k);
    units +=
        noted(products, stride == 1 ? "product" : "run", k, value, chop(value, grid), grid, "toward zero");
  }
  const Number sum = from_units(units, grid);
  return products.result(sum, round_step(rule, sum, accumulator),
                         rule.nearest ? "to nearest" : "toward zero");
}

// `product_bits` is the number of fraction bits in a product. Each is multiplied by 2^scale.
std::uint64_t fused_step(const Fused& rule, const Products& products, int product_bits, int scale,
                         std::uint64_t c) {
  const auto term = [&](std::size_t k) {
    Number product = products[k];
    product.exponent += scale;
    return product;
  };
  Number special;
  int largest = no_exponent;
  for (std::size_t k = 0; k < products.size(); ++k) {
    if (const Number product = term(k); product.is_finite()) {
      largest = std::max(largest, nominal_exponent(product, product_bits));
    } else {
      special = add(special, product);
    }
  }
  return fuse(rule, products, 1, term, largest, special, c);
}

// The product of the two scales of one block, as decode() would give it.
Number scale_of(const Products& products, std::size_t block) {
  const int bits = products.unit.scale.fraction_bits;
  const auto at = [&](std::span<const Number> scales) {
    return block < scales.size() ? scales[block]
                                 : Number{.exponent = -bits, .significand = std::uint64_t{1} << bits};
  };
  return multiply(at(products.scales.a), at(products.scales.b));
}

}  // namespace

std::uint64_t execute(const Fused& rule, const Products& products, std::uint64_t c) {
  const Number scale = scale_of(products, 0);
  if (scale.is_nan()) return nan_code(products.unit.accumulator);
  for (std::size_t k = 0; k < products.size(); k += rule.step_products) {
    c = fused_step(rule, products.part(k, rule.step_products), products.fraction_bits(), scale.exponent, c);
  }
  return c;
}

std::uint64_t execute(const ViaF16& rule, const Products& products, std::uint64_t c) {
  const std::size_t count = products.size() / 2;
  std::uint64_t total = 0;
  for (const std::size_t first : {0, 2}) {
    std::array<Number, max_fused_products / 2> a_half;
    std::array<Number, max_fused_products / 2> b_half;
    const auto k_of = [first](std::size_t i) { return i / 2 * 4 + first + i % 2; };
    for (std::size_t i = 0; i < count; ++i) {
      a_half[i] = rounded_to(formats::f16, products.a[k_of(i)]);
      b_half[i] = rounded_to(formats::f16, products.b[k_of(i)]);
    }
    Trace events;
    const Products half{.unit = products.unit,
                        .a = {a_half.data(), count},
                        .b = {b_half.data(), count},
                        .trace = products.trace != nullptr ? &events : nullptr};
    total = fused_step(rule.half, half, 2 * formats::f16.fraction_bits, 0, total);
    for (TraceEvent event : events) {
      if (event.k >= 0) event.k = static_cast<int>(k_of(event.k));
      products.note(event);
    }
  }
  const Format& accumulator = products.unit.accumulator;
  const Number sum = add(decode(total, accumulator), decode(c, accumulator));
  return products.result(sum, encode(sum, accumulator).code);
}

std::uint64_t execute(const Scalar& /*rule*/, const Products& products, std::uint64_t c) {
  const auto plus = [&](const Number& x, const Number& y) {
    const Number rounded = rounded_to(formats::f32, add(x, y));
    products.note({"partial sum", -1, add(x, y), rounded, {}, "to nearest"});
    return rounded;
  };
  const Products& p = products;
  const Format& accumulator = products.unit.accumulator;
  const Number addend = decode(c, accumulator);
  const Number sum = accumulator == formats::f32
                         ? plus(addend, plus(plus(plus(plus({}, p[0]), p[1]), p[2]), p[3]))
                         : plus(plus(addend, plus(p[0], p[1])), plus(p[2], p[3]));
  return products.result(sum, encode(sum, accumulator).code);
}

std::uint64_t execute(const Fp4Runs& rule, const Products& products, std::uint64_t c) {
  const UnitInfo& unit = products.unit;
  const int finest = 2 * unit.a.min_exponent() - products.fraction_bits();
  std::array<Number, 4> runs;
  int largest = no_exponent;
  for (std::size_t run = 0; run < runs.size(); ++run) {
    const std::size_t first = run * Fp4Runs::run;
    const Number scale = scale_of(products, first / unit.scale_block);
    if (scale.is_nan()) return nan_code(unit.accumulator);
    std::int64_t sum = 0;
    for (std::size_t k = first; k < first + Fp4Runs::run; ++k) {
      sum += chop(products[k], finest);
      // The scales alone give the exponent, and a run whose products cancel still has one.
      if (!products[k].is_zero())
        largest = std::max(largest, nominal_exponent(scale, 2 * unit.scale.fraction_bits));
    }
    runs[run] = multiply(from_units(sum, finest), scale);
  }
  const auto term = [&](int k) { return runs[k / Fp4Runs::run]; };
  return fuse(rule.fused, products, Fp4Runs::run, term, largest, {}, c);
}

}  // namespace lastbit::internal::rules
