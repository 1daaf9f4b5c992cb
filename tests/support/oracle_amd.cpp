// The oracle's statement of AMD's rules.
#include "support/oracle_numbers.hpp"

namespace lastbit::test::oracle {
namespace {

constexpr int no_term = -300;  // As an exponent, below that of any product.

const Layout& single() { return layout_of("f32"); }

std::uint64_t with_amd_nan(std::uint64_t code) { return code == 0x7fffffff ? 0xffc00000 : code; }

std::uint64_t nearest(const Fixed& sum, const Layout& layout) {
  return (sum < 0 ? layout.sign() : 0) + rounded(abs(sum), sum < 0, layout, "rne");
}

Fixed place(int exponent) { return Fixed{1} << (point + exponent); }

Fixed floored(const Fixed& x, int exponent) {
  return x >= 0 ? chopped(x, exponent) : -chopped(place(exponent) - 1 - x, exponent);
}

int largest_nominal(const Values& terms) {
  int largest = no_term;
  for (const Value& term : terms) largest = term.zero() ? largest : std::max(largest, term.nominal);
  return largest;
}

bool is_tiny(const Value& x) { return !x.nan && !x.infinite && (x.size == 0 || lead_of(x.size) < x.nominal); }

Values products_of(const Values& a, const Values& b, std::size_t first, std::size_t count,
                   std::size_t stride = 1) {
  Values products;
  for (std::size_t k = first; k < std::min(first + count, a.size()); k += stride)
    products.push_back(times(a[k], b[k]));
  return products;
}

std::uint64_t cdna1(Values terms, std::uint64_t c) {
  terms.push_back(read(c, single()));
  if (const std::uint64_t special = special_sum(terms, single()); special != 0) return with_amd_nan(special);
  Fixed sum = 0;
  for (const Value& term : terms) sum += term.with_sign();
  return nearest(sum, single());
}

std::uint64_t cdna2(Values a, Values b, std::uint64_t c, std::size_t group) {
  for (Values* factors : {&a, &b}) std::ranges::replace_if(*factors, is_tiny, Value{});
  if (is_tiny(read(c, single()))) c = 0;
  const auto plus = [](const Value& x, const Value& y) {
    const std::uint64_t code = ieee_sum(x, y, single());
    return is_tiny(read(code, single())) ? code & single().sign() : code;
  };
  for (std::size_t first = 0; first < a.size(); first += group) {
    Values level;
    for (const Value& product : products_of(a, b, first, group))
      level.push_back(read(plus(product, {.negative = true}), single()));
    // The sums join the end of the list, so its last is the root.
    for (std::size_t i = 0; i + 1 < level.size(); i += 2)
      level.push_back(read(plus(level[i], level[i + 1]), single()));
    c = plus(read(c, single()), level.back());
  }
  return with_amd_nan(c);
}

std::uint64_t cdna3(const std::vector<Values>& groups, std::uint64_t code) {
  const Value c = read(code, single());
  Values terms{c};
  int of_products = no_term;
  for (const Values& group : groups) {
    for (Value product : group) {
      product.infinite = product.infinite || product.size >= place(128);
      terms.push_back(product);
    }
    of_products = std::max(of_products, largest_nominal(group));
  }
  if (const std::uint64_t special = special_sum(terms, single()); special != 0) return with_amd_nan(special);

  Fixed sum = 0;
  for (const Values& group : groups) {
    Fixed own = 0;
    for (const Value& product : group)
      own += (product.negative ? -1 : 1) * chopped(product.size, largest_nominal(group) - 24);
    sum += floored(own, of_products - 24);
  }
  const int e = std::max(of_products, c.nominal);
  Fixed total = floored(sum, e - 32);
  if (groups.size() == 1 || c.nominal >= e - 25) total += floored(c.with_sign(), e - 24);
  return total == 0 ? 0 : nearest(floored(total, std::max(lead_of(abs(total)), -126) - 31), single());
}

struct Rdna {
  std::string_view accumulator;
  bool fp8;

  [[nodiscard]] const Layout& layout() const { return layout_of(accumulator); }
  [[nodiscard]] int least() const { return accumulator == "f16" ? -14 : -126; }

  // The code of the result if something is not finite, else 0.
  [[nodiscard]] std::uint64_t special(const Values& a, const Values& b, std::uint64_t c) const {
    const std::uint64_t quiet = std::uint64_t{1} << (layout().fraction_bits - 1);
    const std::uint64_t of_factor = accumulator == "f32"   ? 0xffc00a3d
                                    : accumulator == "f16" ? 0xfe3d
                                                           : 0xfffd;
    const std::uint64_t invalid = fp8 ? of_factor : layout().sign() + layout().largest + 1 + quiet;
    if (std::ranges::any_of(a, &Value::nan) || std::ranges::any_of(b, &Value::nan)) return of_factor;
    Values terms = products_of(a, b, 0, a.size());
    if (special_sum(terms, layout()) == layout().sign() - 1) return invalid;
    terms.push_back(read(c, layout()));
    if (terms.back().nan) return c | quiet;
    const std::uint64_t code = special_sum(terms, layout());
    return code == layout().sign() - 1 ? invalid : code;
  }

  [[nodiscard]] std::uint64_t result(const Fixed& sum) const {
    const Layout& first = accumulator == "f16" ? layout() : single();
    const std::uint64_t code = nearest(sum, first);
    return code == first.sign() ? 0 : accumulator == "bf16" ? code >> 16 : code;
  }

  [[nodiscard]] std::uint64_t third(const Values& products, Value c) const {
    if (accumulator != "f16" && is_tiny(c)) c.size = 0;
    const Values terms{c, products[0], products[1]};
    if (std::ranges::all_of(terms, &Value::zero)) return 0;
    int grid = std::max(largest_nominal(products) - 24, accumulator == "f16" ? -40 : no_term);
    for (const Value& term : terms) grid = term.zero() ? grid : std::max(grid, lead_of(term.size) - 26);
    Fixed sum = 0;
    for (const Value& term : terms)
      sum += term.negative == c.negative ? chopped(term.size, grid) : -chopped(term.size, grid) - place(grid);
    // From here up, 24 bits round to the smallest normal number.
    if (accumulator != "f16" && abs(sum) < place(-126) - place(-151)) return 0;
    return result(c.negative ? -sum : sum);
  }

  [[nodiscard]] std::uint64_t fourth(const Values& products, const Value& c) const {
    const int grid = std::max(largest_nominal(products) - 24,
                              std::max(c.zero() ? no_term : lead_of(c.size), least()) - 26);
    Fixed sum = c.size < place(grid) && grid > least() ? 0 : floored(c.with_sign(), grid);
    const int size = fp8 ? 4 : 2;
    for (auto first = products.begin(); first != products.end(); first += size) {
      const Values group(first, first + size);
      Fixed own = 0;
      for (const Value& product : group) own += floored(product.with_sign(), largest_nominal(group) - 24);
      sum += floored(own, grid);
    }
    return result(sum);
  }
};

std::uint64_t rdna(const UnitInfo& unit, Values a, Values b, std::uint64_t c) {
  const Rdna rule{.accumulator = unit.accumulator.name, .fp8 = unit.a.name.starts_with('e')};
  const bool third = unit.arch == "gfx1100";
  for (Values* factors : {&a, &b}) {
    for (Value& factor : *factors) {
      if (third && unit.a.name == "bf16" && is_tiny(factor)) factor.size = 0;
    }
    if (unit.instruction == "wmma.contiguous")
      std::swap_ranges(factors->begin() + 4, factors->begin() + 8, factors->begin() + 8);
  }
  const std::ptrdiff_t size = std::min<std::ptrdiff_t>(third ? 2 : rule.fp8 ? 8 : 4, std::ssize(a));
  for (std::ptrdiff_t k = 0; k < std::ssize(a); k += size) {
    const std::uint64_t special =
        rule.special({a.begin() + k, a.begin() + k + size}, {b.begin() + k, b.begin() + k + size}, c);
    const Values products = products_of(a, b, k, size);
    const Value addend = read(c, rule.layout());
    c = special != 0 ? special : third ? rule.third(products, addend) : rule.fourth(products, addend);
  }
  return c;
}

}  // namespace

std::uint64_t amd_instruction(const UnitInfo& unit, Values a, Values b, std::uint64_t c) {
  if (unit.arch.starts_with("gfx1")) return rdna(unit, std::move(a), std::move(b), c);
  const std::size_t early_step = unit.a.name == "bf16" && unit.instruction == "mfma" ? 2 : 4;
  if (unit.arch == "gfx90a") return cdna2(a, b, c, early_step);
  const bool fp8 = unit.a.name.starts_with('e');
  const std::size_t step = unit.arch == "gfx908" ? early_step : fp8 ? 16 : unit.a.name == "tf32" ? 4 : 8;
  for (std::size_t k = 0; k < a.size(); k += step) {
    if (unit.arch == "gfx908") {
      c = cdna1(products_of(a, b, k, step), c);
    } else if (fp8) {
      c = cdna3({products_of(a, b, k, step, 2), products_of(a, b, k + 1, step - 1, 2)}, c);
    } else {
      c = cdna3({products_of(a, b, k, step)}, c);
    }
  }
  return c;
}

}  // namespace lastbit::test::oracle
