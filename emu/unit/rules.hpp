// The plain path: the specification of every unit, in integers. Read it beside docs/arithmetic.md.
#pragma once

#include <bit>

#include "format/add.hpp"
#include "unit/dot.hpp"

namespace lastbit::internal::rules {

/// The operands of one instruction, or of one of its steps. Of a sparse one, those that are stored.
struct Products {
  const UnitInfo& unit;
  std::span<const Number> a;
  std::span<const Number> b;
  DotScales scales{};
  Trace* trace = nullptr;
  std::size_t origin = 0;  ///< The position of the first in the chain.

  [[nodiscard]] std::size_t size() const { return a.size(); }
  /// Exact for every format but f64.
  [[nodiscard]] Number operator[](std::size_t k) const { return multiply(a[k], b[k]); }
  [[nodiscard]] int fraction_bits() const { return unit.a.fraction_bits + unit.b.fraction_bits; }

  [[nodiscard]] Products part(std::size_t first, std::size_t count) const {
    count = std::min(count, size() - first);
    return {unit, a.subspan(first, count), b.subspan(first, count), scales, trace, origin + first};
  }

  /// An event's k counts from the first of these.
  void note(TraceEvent event) const {
    if (trace == nullptr) return;
    if (event.k >= 0) event.k += static_cast<int>(origin);
    trace->push_back(event);
  }

  /// Notes the rounding of `sum` to the accumulator's `code`, and returns that.
  [[nodiscard]] std::uint64_t result(const Number& sum, std::uint64_t code,
                                     std::string_view how = "to nearest") const {
    if (trace != nullptr) note({"sum", -1, sum, decode(code, unit.accumulator), {}, how});
    return code;
  }
};

/// Below the exponent of any term that is not zero.
inline constexpr int no_exponent = -4096;

constexpr int nominal_exponent(const Number& term, int fraction_bits) {
  return term.is_zero() ? no_exponent : term.exponent + fraction_bits;
}

constexpr int lead(const Number& term) {
  return nominal_exponent(term, static_cast<int>(std::bit_width(term.significand)) - 1);
}

constexpr Number from_units(std::int64_t units, int grid) {
  return {.negative = units < 0,
          .exponent = grid,
          .significand = static_cast<std::uint64_t>(units < 0 ? -units : units)};
}

/// The term in units of 2^grid, with the rest cut off toward zero.
constexpr std::int64_t chop(const Number& term, int grid) {
  const int shift = std::clamp(term.exponent - grid, -63, 63);
  const auto units =
      static_cast<std::int64_t>(shift >= 0 ? term.significand << shift : term.significand >> -shift);
  return term.negative ? -units : units;
}

/// The same, toward minus infinity.
constexpr std::int64_t down(const Number& term, int grid) {
  if (term.exponent >= grid) return chop(term, grid);
  return chop(term, term.exponent) >> std::min(grid - term.exponent, 63);
}

/// Notes that a term became this many units of 2^grid, and returns them.
inline std::int64_t noted(const Products& products, std::string_view what, int k, const Number& term,
                          std::int64_t units, int grid, std::string_view how) {
  if (products.trace != nullptr && (units != 0 || !term.is_zero()))
    products.note({what, k, term, from_units(units, grid), grid, how});
  return units;
}

constexpr Number rounded_to(const Format& format, const Number& number) {
  return decode(encode(number, format).code, format);
}

/// The quiet NaN with the sign set and no payload.
constexpr std::uint64_t default_nan(const Format& format) {
  return nan_code(format) >> (format.fraction_bits - 1) << (format.fraction_bits - 1) |
         std::uint64_t{1} << (format.bits() - 1);
}

/// encode(), for the units that write that NaN.
constexpr std::uint64_t code_or_default_nan(const Number& number, const Format& format) {
  return number.is_nan() ? default_nan(format) : encode(number, format).code;
}

// Each runs one instruction. `c` and the result are accumulator codes.
std::uint64_t execute(const Fused& rule, const Products& products, std::uint64_t c);
std::uint64_t execute(const ViaF16& rule, const Products& products, std::uint64_t c);
std::uint64_t execute(const Scalar& rule, const Products& products, std::uint64_t c);
std::uint64_t execute(const Fp4Runs& rule, const Products& products, std::uint64_t c);
std::uint64_t execute(const ExactSum& rule, const Products& products, std::uint64_t c);
std::uint64_t execute(const AdderTree& rule, const Products& products, std::uint64_t c);
std::uint64_t execute(const LateC& rule, const Products& products, std::uint64_t c);
std::uint64_t execute(const OnesComplement& rule, const Products& products, std::uint64_t c);
std::uint64_t execute(const FlooredGroups& rule, const Products& products, std::uint64_t c);
std::uint64_t execute(const FmaChain& rule, const Products& products, std::uint64_t c);
std::uint64_t execute(const IntegerSum& rule, const Products& products, std::uint64_t c);

}  // namespace lastbit::internal::rules
