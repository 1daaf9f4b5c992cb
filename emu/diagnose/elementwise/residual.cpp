#include "diagnose/elementwise/residual.hpp"

#include <fmt/core.h>

#include <set>

#include "format/distance.hpp"
#include "support/text.hpp"

namespace lastbit::internal::diagnose::elementwise {
namespace {

constexpr std::int64_t most_specimens = 2048;

double exact_value(const Residual& residual, const Specimen& specimen) {
  using enum Opcode;
  const Computation& computation = residual.computation;
  const ElementRule& rule = residual.recipe.rule;
  const auto [a, b, c] = specimen.inputs;
  if (!computation.operation) return a;
  if (rule.format.is_float()) {
    if (!computation.is({add, sub, mul, div, fma, muladd, sqrt, rcp})) return specimen.model;
    return std::bit_cast<double>(encode(true_value(rule, specimen.codes), formats::f64).code);
  }
  switch (rule.operation.code) {
    case add: return a + b;
    case sub: return a - b;
    case mul: return a * b;
    case fma:
    case muladd: return a * b + c;
    case neg: return -a;
    case abs: return std::abs(a);
    case div:
    case floordiv: return b == -1 ? -a : specimen.model;
    case shl: return std::ldexp(a, static_cast<int>(std::min(b, 128.0)));
    default: return specimen.model;
  }
}

Specimens specimens_of(const Residual& residual, const ElementMask& mask) {
  const Computation& computation = residual.computation;
  const Format& format = computation.got.format();
  Specimens specimens;
  for (const std::int64_t index : mask.some(most_specimens)) {
    Specimen& one = specimens.emplace_back(Specimen{.index = index,
                                                    .codes = codes_at(computation.inputs, index),
                                                    .got_code = computation.got.bits(index),
                                                    .model_code = residual.model.bits(index)});
    for (std::size_t i = 0; i < computation.inputs.size(); ++i)
      one.inputs[i] = to_double(one.codes[i], computation.inputs[i].format());
    one.got = to_double(one.got_code, format);
    one.model = to_double(one.model_code, format);
    one.exact = exact_value(residual, one);
    const std::optional<std::int64_t> steps = ulp_distance(one.got_code, one.model_code, format);
    one.steps = steps ? std::abs(static_cast<double>(*steps)) : HUGE_VAL;
  }
  return specimens;
}

std::vector<double> sorted_traits(const Specimens& specimens, const Trait& trait) {
  std::vector<double> values;
  for (const Specimen& specimen : specimens) {
    if (const double value = trait(specimen); !std::isnan(value)) values.push_back(value);
  }
  std::ranges::sort(values);
  return values;
}

}  // namespace

Residual::Residual(const Computation& of, Recipe made_by, Tensor output)
    : computation(of), recipe(std::move(made_by)), model(std::move(output)), mask(wrong_elements(of, model)) {
  wrong = specimens_of(*this, mask);
  ElementMask others = mask;
  others.marked.flip();
  others.count = model.size() - mask.count;
  right = specimens_of(*this, others);
}

double Residual::precedence(const Trait& trait) const {
  const std::vector<double> wrongs = sorted_traits(wrong, trait);
  const std::vector<double> rights = sorted_traits(right, trait);
  if (wrongs.empty() || rights.empty()) return 0.5;
  double below = 0;
  for (const double value : wrongs) {
    const auto [first, end] = std::ranges::equal_range(rights, value);
    below += static_cast<double>((first - rights.begin()) + (end - rights.begin())) / 2;
  }
  return below / static_cast<double>(wrongs.size() * rights.size());
}

bool Residual::follows_values() const {
  // Where nearly all are wrong, the rest are zeros and the like, which most faults leave alone.
  if (wrong.size() < 4 || wrong_share() > 0.97) return false;
  const auto tells = [&](const Trait& trait) { return std::abs(precedence(trait) - 0.5) > 0.42; };
  const auto tells_either = [&](const Trait& trait) {
    return tells(trait) || tells([&](const Specimen& one) { return std::abs(trait(one)); });
  };
  for (std::size_t i = 0; i < computation.inputs.size(); ++i) {
    if (tells_either([i](const Specimen& one) { return one.inputs[i]; })) return true;
  }
  return tells_either(&Specimen::model);
}

double Residual::wrong_share() const {
  return static_cast<double>(mask.count) / static_cast<double>(model.size());
}

std::string Residual::example(const Specimen& specimen) const {
  const auto text = [](double value) { return fmt::format("{:.10g}", value); };
  std::vector<std::string> inputs(computation.inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = text(specimen.inputs[i]);
  return fmt::format("{}, from {}, is {} in place of {}", bracketed(unflatten(specimen.index, model.shape())),
                     join(inputs, " and "), text(specimen.got), text(specimen.model));
}

Indices indices_of(const Specimens& specimens, std::size_t limit) {
  Indices indices(std::min(limit, specimens.size()));
  for (std::size_t i = 0; i < indices.size(); ++i)
    indices[i] = specimens[i * specimens.size() / indices.size()].index;
  return indices;
}

double share_of(const Specimens& specimens, const std::function<bool(const Specimen&)>& holds) {
  if (specimens.empty()) return 0;
  return static_cast<double>(std::ranges::count_if(specimens, std::cref(holds))) /
         static_cast<double>(specimens.size());
}

std::size_t distinct_inputs(const Specimens& specimens) {
  std::set<ElementCodes> seen;
  for (const Specimen& specimen : specimens) seen.insert(specimen.codes);
  return seen.size();
}

std::size_t distinct_outputs(const Specimens& specimens) {
  std::set<std::uint64_t> seen;
  for (const Specimen& specimen : specimens)
    seen.insert(std::isnan(specimen.got) ? ~std::uint64_t{0} : specimen.got_code);
  return seen.size();
}

double gap_at(double value, const Format& format) {
  if (!format.is_float()) return 1;
  const int lead = std::isnormal(value) ? std::ilogb(value) : format.min_exponent();
  return std::ldexp(1, std::max(lead, format.min_exponent()) - format.fraction_bits);
}

double median_of(std::vector<double> values) {
  std::erase_if(values, [](double value) { return std::isnan(value); });
  if (values.empty()) return NAN;
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

// Of the ranks, since a few huge values would decide that of the numbers.
double correlation(const Specimens& specimens, const Trait& one, const Trait& other) {
  const std::vector<double> xs = sorted_traits(specimens, one);
  const std::vector<double> ys = sorted_traits(specimens, other);
  const auto rank = [](const std::vector<double>& sorted, double value) {
    const auto [first, end] = std::ranges::equal_range(sorted, value);
    return static_cast<double>((first - sorted.begin()) - (sorted.end() - end));
  };
  double xy = 0;
  double xx = 0;
  double yy = 0;
  for (const Specimen& specimen : specimens) {
    const double x = rank(xs, one(specimen));
    const double y = rank(ys, other(specimen));
    xy += x * y;
    xx += x * x;
    yy += y * y;
  }
  return xx * yy > 0 ? xy / std::sqrt(xx * yy) : 0;
}

}  // namespace lastbit::internal::diagnose::elementwise
