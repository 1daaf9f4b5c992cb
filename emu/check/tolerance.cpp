#include "check/tolerance.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "support/fail.hpp"
#include "support/text.hpp"

namespace lastbit::internal {
namespace bound_table {
namespace {

struct Family {
  std::string_view name;
  std::string_view source;
};

constexpr std::string_view cuda_guide = "the CUDA C++ Programming Guide, whose bounds come from tests";
constexpr std::string_view opencl_spec = "the OpenCL SPIR-V environment specification, full profile";
constexpr std::array families{Family{"cuda", cuda_guide},
                              Family{"cuda-fast", cuda_guide},
                              Family{"ptx", "PTX ISA 9.1, .approx"},
                              Family{"ptx-full", "PTX ISA 9.1, div.full"},
                              Family{"opencl", opencl_spec},
                              Family{"opencl-fast", opencl_spec},
                              Family{"opencl-half", opencl_spec}};

// In ULP; 0 is correctly rounded.
struct LibraryRow {
  std::string_view operations;
  double cuda_f32, cuda_f64, opencl_f32, opencl_f64, opencl_f16;
};

// clang-format off
constexpr std::array<LibraryRow, 26> library_rows{{
    {"add sub mul fma", 0,  0,  0,   0,  0},
    {"div rcp",         0,  0,  2.5, 0,  1},
    {"sqrt",            0,  0,  3,   0,  1.5},
    {"rsqrt",           2,  1,  2,   2,  1},
    {"cbrt",            1,  1,  2,   2,  2},
    {"hypot",           3,  2,  4,   4,  2},
    {"exp exp2 exp10",  2,  1,  3,   3,  2},
    {"expm1",           1,  1,  3,   3,  2},
    {"log log2",        1,  1,  3,   3,  2},
    {"log10",           2,  1,  3,   3,  2},
    {"log1p",           1,  1,  2,   2,  2},
    {"sin cos",         2,  2,  4,   4,  2},
    {"tan",             4,  2,  5,   5,  2.5},
    {"asin acos",       2,  2,  4,   4,  2},
    {"atan",            2,  2,  5,   5,  2},
    {"atan2",           3,  2,  6,   6,  2},
    {"sinh",            3,  2,  4,   4,  2},
    {"cosh",            2,  1,  4,   4,  2},
    {"tanh",            2,  1,  5,   5,  2},
    {"asinh",           3,  3,  4,   4,  2},
    {"acosh",           4,  3,  4,   4,  2},
    {"atanh",           3,  2,  5,   5,  2},
    {"pow",             4,  2,  16,  16, 4},
    {"erf",             2,  2,  16,  16, 4},
    {"erfc",            4,  5,  16,  16, 4},
    {"tgamma",          5,  10, 16,  16, 4},
}};
// clang-format on

struct Entry {
  std::string_view family;
  std::string_view operations;
  Format format;
  std::vector<Allowance> allowances;
};

Allowance steps(double limit, double growth = 0) { return {Measure::steps, limit, growth}; }
Allowance ulp(double limit, double growth = 0) {
  return limit == 0 ? steps(0) : Allowance{Measure::ulp, limit, growth};
}
Allowance absolute(double power) { return {Measure::absolute, std::exp2(power)}; }
Allowance relative(double power) { return {Measure::relative, std::exp2(power)}; }

Allowance between(double low, double high, Allowance allowance) {
  allowance.low = low;
  allowance.high = high;
  return allowance;
}

std::vector<Entry> entries() {
  using formats::bf16, formats::f16, formats::f32, formats::f64, std::numbers::pi;
  std::vector<Entry> list{
      {"ptx", "exp2", f32, {steps(2)}},
      {"ptx", "exp2", f16, {relative(-9.9)}},
      {"ptx", "exp2", bf16, {relative(-7)}},
      {"ptx", "log2", f32, {between(0.5, 2, absolute(-22)), relative(-22)}},
      {"ptx", "sin cos", f32, {between(0, 2 * pi, absolute(-20.5)), between(0, 100 * pi, absolute(-14.7))}},
      {"ptx", "rcp", f32, {steps(1)}},
      {"ptx", "sqrt", f32, {relative(-23)}},
      {"ptx", "rsqrt", f32, {relative(-22.9)}},
      {"ptx", "div", f32, {between(0x1p-126, 0x1p126, steps(2))}},
      {"ptx", "tanh", f32, {relative(-11)}},
      {"ptx", "tanh", f16, {absolute(-10.987)}},
      {"ptx", "tanh", bf16, {absolute(-8)}},
      {"ptx-full", "div", f32, {steps(2)}},
      {"cuda-fast", "div", f32, {steps(2)}},
      {"cuda-fast", "sqrt", f32, {steps(1)}},
      {"cuda-fast", "exp", f32, {steps(2, 1.173)}},
      {"cuda-fast", "exp10", f32, {steps(2, 2.97)}},
      {"cuda-fast", "log2", f32, {between(0.5, 2, absolute(-22)), steps(2)}},
      {"cuda-fast", "log", f32, {between(0.5, 2, absolute(-21.41)), steps(3)}},
      {"cuda-fast", "sin", f32, {between(0, pi, absolute(-21.41))}},
      {"cuda-fast", "cos", f32, {between(0, pi, absolute(-21.19))}},
      {"opencl-fast", "exp exp2", f32, {ulp(3, 2)}},
      {"opencl-fast", "log log2", f32, {between(0.5, 2, absolute(-21)), ulp(3)}},
      {"opencl-fast", "sin cos", f32, {between(0, pi, absolute(-11))}},
      {"opencl-half", "div rcp sqrt rsqrt exp exp2 exp10 log log2 log10", f32, {ulp(8192)}},
      {"opencl-half", "sin cos tan", f32, {between(0, 0x1p16, ulp(8192))}},
  };
  for (const LibraryRow& row : library_rows) {
    list.push_back({"cuda", row.operations, f32, {steps(row.cuda_f32)}});
    list.push_back({"cuda", row.operations, f64, {steps(row.cuda_f64)}});
    list.push_back({"opencl", row.operations, f32, {ulp(row.opencl_f32)}});
    list.push_back({"opencl", row.operations, f64, {ulp(row.opencl_f64)}});
    list.push_back({"opencl", row.operations, f16, {ulp(row.opencl_f16)}});
  }
  return list;
}

Evidence evidence_for(const Family& family, std::string_view operation) {
  const bool borrowed = (operation == "rcp" && (family.name == "cuda" || family.name == "opencl")) ||
                        (operation == "cos" && family.name == "opencl-fast") ||
                        (operation == "tan" && family.name == "opencl-half");
  if (borrowed)
    return {Evidence::Level::assumed, "that of a related function in " + std::string(family.source)};
  return {Evidence::Level::published, std::string(family.source)};
}

std::string limit_text(const Allowance& allowance) {
  const std::string count = allowance.growth == 0
                                ? fmt::format("{}", allowance.limit)
                                : fmt::format("{} + floor({} |x|)", allowance.limit, allowance.growth);
  if (allowance.limit == 0) return "correctly rounded";
  if (allowance.measure == Measure::steps) return count + " ULP from the correctly rounded result";
  if (allowance.measure == Measure::ulp) return count + " ULP from the true value";
  return fmt::format("{} error 2^{:.5g}", allowance.measure == Measure::absolute ? "absolute" : "relative",
                     std::log2(allowance.limit));
}

}  // namespace
}  // namespace bound_table

std::string VendorBound::text() const {
  std::vector<std::string> parts;
  for (const Allowance& allowance : allowances) {
    parts.push_back(bound_table::limit_text(allowance));
    if (std::isinf(allowance.high)) continue;
    parts.back() += fmt::format(" for |{}| from {:.6g} to {:.6g}", operand == 0 ? 'x' : 'y', allowance.low,
                                allowance.high);
  }
  return join(parts, ", else ");
}

std::optional<Allowance> VendorBound::allowance_at(double x) const {
  const double size = std::abs(x);
  for (Allowance allowance : allowances) {
    if (size < allowance.low || size > allowance.high) continue;
    if (std::isfinite(size)) allowance.limit += std::floor(allowance.growth * size);
    return allowance;
  }
  return std::nullopt;
}

VendorBound find_bound(std::string_view family, std::string_view operation, const Format& format) {
  const auto& families = bound_table::families;
  const auto* known = std::ranges::find(families, lowercase(family), &bound_table::Family::name);
  if (known == families.end()) {
    std::vector<std::string> names(families.size());
    std::ranges::transform(families, names.begin(), [](const auto& one) { return std::string(one.name); });
    fail("unknown bound '{}'; choose from {}", printable(family), join(names));
  }
  std::vector<std::string> covered;
  for (const bound_table::Entry& entry : bound_table::entries()) {
    if (entry.family != known->name || entry.format != format) continue;
    for (const std::string& name : split(entry.operations, ' ')) {
      covered.push_back(name);
      if (name != operation) continue;
      return {.name = std::string(known->name),
              .evidence = bound_table::evidence_for(*known, operation),
              .allowances = entry.allowances,
              .operand = operation == "div" ? 1U : 0U,
              .always_flushes = format == formats::bf16 && operation == "exp2"};
    }
  }
  fail("no {} bound is known for {} in {}; {}", known->name, operation, format.name,
       covered.empty() ? "it has none in that format, so leave out --bound" : "it covers " + join(covered));
}

}  // namespace lastbit::internal
