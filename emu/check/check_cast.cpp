#include <fmt/core.h>

#include <cmath>
#include <numeric>

#include "check/decide.hpp"
#include "check/difference.hpp"
#include "diagnose/elementwise.hpp"
#include "lastbit/check.hpp"
#include "ops/cast_rule.hpp"
#include "ops/stochastic.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"
#include "tensor/interpret.hpp"

namespace lastbit {
namespace {

using namespace internal;

std::int64_t flat_index_of(const Report::Element& element, const Shape& shape) {
  const Shape strides = row_major_strides(shape);
  return std::inner_product(strides.begin(), strides.end(), element.index.begin(), std::int64_t{0});
}

// Without the random bits, either neighbour may be right: the golden output takes the one that `got` has.
Tensor nearest_stochastic_output(const Tensor& input, const Tensor& got, const CastRule& rule) {
  return map_codes(input, rule.to, [&](std::int64_t index, std::uint64_t code) {
    const std::optional<std::uint64_t> inner = rule.apply(code, 0);
    if (!inner) fail("element {} {}", bracketed(unflatten(index, input.shape())), rule.refusal(code));
    const std::uint64_t output = got.bits(index);
    return rule.apply(code, ~std::uint64_t{0}) == output ? output : *inner;
  });
}

}  // namespace

Report check_cast(const Tensor& input, const Tensor& got, const Format& to, const CastOptions& options) {
  const CastRule rule = make_cast_rule(input.format(), to, options);
  require_comparable(got, input.shape());
  const Tensor output = about("the output under test", [&] { return interpret(got, to); });
  const bool stochastic = rule.round == Rounding::stochastic;
  const bool bits_unknown = stochastic && !options.stochastic.random && !options.stochastic.seed;

  const Tensor golden =
      bits_unknown ? nearest_stochastic_output(input, output, rule) : cast(input, to, options);
  Report report = measure_difference(output, golden);
  report.op = "cast";
  diagnose::diagnose_cast(report, input, output, golden, options);
  conclude(report, {.basis = Findings::Basis::cast, .random_bits_unknown = bits_unknown});
  if (stochastic && !bits_unknown) {
    const Dithers dithers(input, to, options);
    report.profile = {.name = fmt::format("stochastic {}", dithers.variant_name()),
                      .evidence = dithers.evidence()};
  } else if (options.like.vendor != Vendor::none) {
    report.profile = {.name = to_string(options.like), .evidence = rule.evidence};
  }
  for (Report::Element& element : report.worst) {
    const double value = input.value(flat_index_of(element, input.shape()));
    if (holds(formats::f64, input.format()) && std::isfinite(value)) {
      element.exact = value;
      element.exact_hex = fmt::format("{:a}", value);
    }
  }
  return report;
}

}  // namespace lastbit
