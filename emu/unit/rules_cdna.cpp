// The matrix cores of AMD's CDNA1, CDNA2 and CDNA3. The accumulator is f32.
#include <array>

#include "unit/rules.hpp"

namespace lastbit::internal::rules {
namespace {

using formats::f32;

// Holds any sum of a few bf16 products and an f32 exactly, in signed digits of 32 bits.
class WideSum {
 public:
  void add(const Number& term) {
    const int place = term.exponent - least_exponent;
    digits_[place / 32] += chop(term, term.exponent - place % 32);
  }

  // With a sticky bit for what does not fit.
  [[nodiscard]] Number value() {
    const bool negative = carry();
    if (negative) {
      for (std::int64_t& digit : digits_) digit = -digit;
      carry();
    }
    int top = static_cast<int>(digits_.size()) - 1;
    while (top > 1 && digits_[top] == 0) --top;
    const bool sticky = std::any_of(digits_.begin(), digits_.begin() + top - 1, std::identity{});
    return {.negative = negative,
            .exponent = least_exponent + 32 * (top - 1),
            .significand = static_cast<std::uint64_t>(digits_[top]) << 32 |
                           static_cast<std::uint64_t>(digits_[top - 1]) | std::uint64_t{sticky}};
  }

 private:
  static constexpr int least_exponent = -288;

  // Leaves the sign in the top digit alone, and returns it.
  bool carry() {
    for (std::size_t i = 0; i + 1 < digits_.size(); ++i) {
      digits_[i + 1] += digits_[i] >> 32;
      digits_[i] &= 0xffffffff;
    }
    return digits_.back() < 0;
  }

  std::array<std::int64_t, 18> digits_{};
};

std::uint64_t exact_step(const Products& products, std::uint64_t c) {
  WideSum sum;
  Number special;
  for (std::size_t k = 0; k <= products.size(); ++k) {
    if (const Number term = k < products.size() ? products[k] : decode(c, f32); term.is_finite()) {
      sum.add(term);
    } else {
      special = add(special, term);
    }
  }
  if (!special.is_finite()) return code_or_default_nan(special, f32);
  const Number total = sum.value();
  return products.result(total, encode(total, f32).code);
}

bool is_below_normal(const Number& number, const Format& format) {
  return number.is_finite() && number.significand >> format.fraction_bits == 0;
}

// The sum of the products from `first` on, `stride` apart. Its exponent is 24 below their largest.
Number aligned_group(const Products& products, int first, int stride) {
  int largest = no_exponent;
  for (int k = first; k < std::ssize(products); k += stride)
    largest = std::max(largest, nominal_exponent(products[k], products.fraction_bits()));
  std::int64_t sum = 0;
  const int grid = largest - 24;
  for (int k = first; k < std::ssize(products); k += stride)
    sum += noted(products, "product", k, products[k], chop(products[k], grid), grid, "toward zero");
  return from_units(sum, grid);
}

std::uint64_t late_c_step(const LateC& rule, const Products& products, std::uint64_t c) {
  const Number addend = decode(c, f32);
  Number special = addend.is_finite() ? Number{} : addend;
  for (std::size_t k = 0; k < products.size(); ++k) {
    Number product = products[k];
    if (product.is_finite() && lead(product) >= 128) product.kind = Number::Kind::infinite;
    if (!product.is_finite()) special = add(special, product);
  }
  if (!special.is_finite()) return code_or_default_nan(special, f32);

  const auto lowered = [&](std::string_view what, const Number& term, int grid) {
    return noted(products, what, -1, term, down(term, grid), grid, "down");
  };
  Number sum = aligned_group(products, 0, rule.groups);
  if (rule.groups == 2) {
    const Number odd = aligned_group(products, 1, 2);
    const int grid = std::max(sum.exponent, odd.exponent);
    const std::int64_t even_units = lowered("even products", sum, grid);
    sum = from_units(even_units + lowered("odd products", odd, grid), grid);
  }
  const int of_c = addend.exponent + f32.fraction_bits;  // -126 for a zero.
  const int largest = std::max(sum.exponent + 24, of_c);
  std::int64_t units = lowered("products", sum, largest - 32);
  if (rule.groups == 2 && of_c < largest - 25) {
    noted(products, "accumulator", -1, addend, 0, largest - 24, "left out");
  } else {
    units += 256 * lowered("accumulator", addend, largest - 24);
  }
  const Number total = from_units(units, largest - 32);
  const int last_place = std::max(lead(total), f32.min_exponent()) - 31;
  const Number shortened = from_units(lowered("total", total, last_place), last_place);
  return products.result(shortened, encode(shortened, f32).code);
}

}  // namespace

std::uint64_t execute(const ExactSum& rule, const Products& products, std::uint64_t c) {
  for (std::size_t k = 0; k < products.size(); k += rule.step_products)
    c = exact_step(products.part(k, rule.step_products), c);
  return c;
}

std::uint64_t execute(const AdderTree& rule, const Products& products, std::uint64_t c) {
  const auto read = [](const Number& x, const Format& format) {
    return is_below_normal(x, format) ? Number{} : x;
  };
  const auto rounded = [&](std::string_view what, int k, const Number& exact) {
    Number result = rounded_to(f32, exact);
    const bool flushed = is_below_normal(result, f32) && !exact.is_zero();
    if (flushed) result.significand = 0;
    products.note({what, k, exact, result, {}, flushed ? "flushed" : "to nearest"});
    return result;
  };
  const auto p = [&](int k) {
    return rounded("product", k,
                   multiply(read(products.a[k], products.unit.a), read(products.b[k], products.unit.b)));
  };
  const auto plus = [&](const Number& x, const Number& y) { return rounded("partial sum", -1, add(x, y)); };
  const auto pair = [&](int k) {
    const Number first = p(k);
    return plus(first, p(k + 1));
  };
  Number sum = read(decode(c, f32), f32);
  for (int k = 0; k < std::ssize(products); k += rule.step_products) {
    Number tree = pair(k);
    if (rule.step_products == 4) tree = plus(tree, pair(k + 2));
    sum = rounded("sum", -1, add(sum, tree));
  }
  return code_or_default_nan(sum, f32);
}

std::uint64_t execute(const LateC& rule, const Products& products, std::uint64_t c) {
  for (std::size_t k = 0; k < products.size(); k += rule.step_products)
    c = late_c_step(rule, products.part(k, rule.step_products), c);
  return c;
}

}  // namespace lastbit::internal::rules
