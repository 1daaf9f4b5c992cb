// Hypotheses: the right products, with the wrong scales or the wrong epilogue.
#include <fmt/core.h>

#include <cmath>
#include <utility>

#include "diagnose/alter.hpp"
#include "diagnose/fault.hpp"
#include "diagnose/words.hpp"
#include "lastbit/quantize.hpp"
#include "support/integer.hpp"

namespace lastbit::internal::diagnose {
namespace {

bool is_square(const Problem& problem) {
  return problem.shape == problem.whole && problem.size.m == problem.size.n && !problem.rows.digits.empty() &&
         !problem.columns.digits.empty();
}

void add_block_order(const std::string& message, const std::vector<std::int64_t>& order, Fault::Kind kind,
                     Faults& faults) {
  const bool is_swap = message.ends_with("change places");
  for (const std::string_view sides : {"A and B", "A", "B"}) {
    faults.push_back({is_swap ? "swapped-scales" : "scale-index",
                      fmt::format("in the scales of {}, {}", sides, message),
                      {.alter =
                           [=](Problem& problem) {
                             if (sides != "B") pick_terms(problem.scales->a, order);
                             if (sides != "A") pick_terms(problem.scales->b, order);
                           }},
                      kind,
                      "",
                      is_swap ? "scale-index" : "swapped-scales"});
  }
}

void add_block_orders(std::int64_t blocks, Faults& faults) {
  const auto add = [&](const std::string& message, const auto& source) {
    std::vector<std::int64_t> order = ascending(blocks);
    std::ranges::transform(order, order.begin(), source);
    add_block_order(message, order, Fault::Kind::general, faults);
  };
  add("neighbouring blocks change places", [&](std::int64_t i) { return (i ^ 1) < blocks ? i ^ 1 : i; });
  add("the first block's serves them all", [](std::int64_t) { return 0; });
  add("each block takes that of the one before", [&](std::int64_t i) { return (i + blocks - 1) % blocks; });
  add("each block takes that of the next", [&](std::int64_t i) { return (i + 1) % blocks; });
  add("the blocks come in reverse", [&](std::int64_t i) { return blocks - 1 - i; });
  constexpr std::int64_t most_paired = 16;
  for (std::int64_t first = 0; first < std::min(blocks, most_paired); ++first) {
    for (std::int64_t second = first + 1; second < std::min(blocks, most_paired); ++second) {
      std::vector<std::int64_t> order = ascending(blocks);
      std::swap(order[first], order[second]);
      add_block_order(fmt::format("blocks {} and {} change places", first, second), order,
                      Fault::Kind::exact_only, faults);
    }
  }
}

void add_scale_layout(Operand BlockScales::* side, const Problem& problem, Faults& faults) {
  const Operand& scales = (*problem.scales).*side;
  const std::optional<Tensor> turned = scales.is_matrix ? in_other_layout(scales.tensor) : std::nullopt;
  if (!turned) return;
  faults.push_back({"scale-layout",
                    fmt::format("the scales of {} are read transposed", side == &BlockScales::a ? "A" : "B"),
                    {.reindex = [=](Problem& other) { (*other.scales).*side = Operand::of(*turned); }},
                    Fault::Kind::general,
                    "",
                    "swapped-scales"});
}

// Either the kernel or the caller took the plain layout for the swizzled one.
void add_swizzles(const Problem& problem, Faults& faults) {
  const auto fits = [](const Operand& scales) {
    const Shape& shape = scales.tensor.shape();
    return scales.is_matrix && scales.format().bytes() == 1 && shape[shape.size() - 2] % 128 == 0 &&
           shape.back() % 4 == 0;
  };
  for (const bool reads_swizzled : {true, false}) {
    const auto misread = [=](Operand& scales) {
      const Tensor& given = scales.tensor;
      scales = Operand::of(reads_swizzled ? unswizzle_scales(given, given.shape()) : swizzle_scales(given));
    };
    for (const std::string_view sides : {"A and B", "A", "B"}) {
      if ((sides != "B" && !fits(problem.scales->a)) || (sides != "A" && !fits(problem.scales->b))) continue;
      faults.push_back(
          {"scale-layout",
           reads_swizzled
               ? fmt::format("the scales of {} are read in the swizzled 128 by 4 layout; if they lie so, "
                             "give --scale-layout swizzled, and otherwise swizzle them for the kernel",
                             sides)
               : fmt::format("the scales of {} are swizzled, but read as if they lay in plain rows", sides),
           {.reindex = [=](Problem& other) {
             if (sides != "B") misread(other.scales->a);
             if (sides != "A") misread(other.scales->b);
           }}});
    }
  }
}

// The least-squares x in got - base = x * (golden - base); NaN if there is none.
double fitted_factor(const OutputPatch& patch, const std::vector<double>& base) {
  const std::vector<double> got = numbers_of(patch.got());
  const std::vector<double> golden = numbers_of(patch.golden());
  double products = 0;
  double squares = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (!std::isfinite(got[i] + golden[i] + base[i])) continue;
    products += (got[i] - base[i]) * (golden[i] - base[i]);
    squares += (golden[i] - base[i]) * (golden[i] - base[i]);
  }
  return products / squares;
}

// The numbers that a programmer may have written, near a measured one. The simplest come first.
std::vector<float> round_numbers_near(double measured) {
  std::vector<float> numbers;
  const auto add = [&](double value) {
    const auto number = static_cast<float>(value);
    const bool near = std::abs(value / measured - 1) < 0.125;
    if (near && std::abs(number - 1) > 0x1p-10 && std::ranges::count(numbers, number) == 0)
      numbers.push_back(number);
  };
  if (!std::isnormal(static_cast<float>(measured))) return numbers;
  add(std::copysign(std::exp2(std::round(std::log2(std::abs(measured)))), measured));
  for (int digits = 0; digits < 7; ++digits) {
    const double place = std::pow(10.0, digits - std::floor(std::log10(std::abs(measured))));
    add(std::round(measured * place) / place);
    if (digits != 1) continue;
    add(1 / std::round(1 / measured));
    add(1 / std::sqrt(std::round(1 / measured / measured)));
  }
  add(measured);
  return numbers;
}

// What `first` gives, with the bias added `count` times to that output.
Variant then_biases(const Variant& first, double count) {
  return {.run = [=](const Problem& problem, const Execution& execution) {
    Problem altered = problem;
    if (first.alter) first.alter(altered);
    const Tensor bias = elements_of(problem, *problem.epilogue.bias);
    return map_codes(
        solve(altered, execution), problem.out_format, [&](std::int64_t index, std::uint64_t code) {
          const auto sum =
              static_cast<float>(number_of(code, altered.out_format) + count * bias.value(index));
          return from_double(sum, problem.out_format, problem.out_round, problem.out_overflow).code;
        });
  }};
}

void add_second_biases(Faults& faults) {
  const Variant doubled{.alter = [](Problem& problem) {
    Operand bias{.tensor = *problem.epilogue.bias};
    change_codes(bias, [format = bias.format()](std::uint64_t code) {
      return from_double(2 * number_of(code, format), format).code;
    });
    problem.epilogue.bias = bias.tensor;
  }};
  faults.push_back({"bias", "the bias is added twice", doubled});
  faults.push_back(
      {"bias", "the bias is added twice, the second time to the finished output", then_biases({}, 1)});
}

// As when each k tile or each slice adds it.
void add_repeated_bias(const OutputPatch& patch, Faults& faults) {
  const Epilogue& epilogue = patch.problem().epilogue;
  if (epilogue.relu || epilogue.is_curved() || epilogue.out_scale) return;
  const Variant unbiased{.alter = [](Problem& problem) {
    problem.epilogue.bias.reset();
    problem.out_format = problem.work_format();
  }};
  const std::optional<Tensor> base = patch.rerun(unbiased);
  const double count = base ? std::round(fitted_factor(patch, numbers_of(*base))) : 0;
  if (!std::isfinite(count) || count < 3 || count > static_cast<double>(patch.problem().k)) return;
  faults.push_back({"bias", fmt::format("the bias is added {} times", count), then_biases(unbiased, count)});
}

void add_other_activations(const Epilogue& stated, Faults& faults) {
  using enum Activation;
  const Activation own = stated.relu ? relu : stated.activation;
  for (const Activation other : {none, relu, silu, gelu, gelu_tanh}) {
    if (other == own || (own == none && other != relu)) continue;
    faults.push_back({"wrong-epilogue", other_activation_text(own, other), {.alter = [other](Problem& one) {
                        one.epilogue.relu = other == relu;
                        one.epilogue.activation = other == relu ? none : other;
                      }}});
  }
}

double times(const std::optional<double>& stated, float factor) {
  return static_cast<float>(stated.value_or(1) * factor);
}

}  // namespace

Variant with_scales_in(const Format& format, Rounding mode, bool of_a, bool of_b) {
  return {.alter = [=](Problem& problem) {
    const auto round = [&](Operand& scales) {
      change_codes(scales, [&, own = scales.format()](std::uint64_t code) {
        return encode(decode(encode(decode(code, own), format, mode).code, format), own).code;
      });
    };
    const auto round_side = [&](Operand BlockScales::* blocks, std::optional<Tensor>& lines) {
      if (problem.scales && !problem.scales->in_unit) round((*problem.scales).*blocks);
      if (!lines) return;
      Operand scales{.tensor = *lines};
      round(scales);
      lines = scales.tensor;
    };
    if (of_a) round_side(&BlockScales::a, problem.epilogue.scale_a);
    if (of_b) round_side(&BlockScales::b, problem.epilogue.scale_b);
  }};
}

void rounded_scales(const CheckRequest& request, const OutputPatch& /*patch*/, Faults& faults) {
  const Problem& problem = request.problem;
  for (const Format& format : {formats::f16, formats::bf16}) {
    const auto round = [format](double value) { return number_of(from_double(value, format).code, format); };
    const Epilogue& epilogue = problem.epilogue;
    if (round(epilogue.alpha.value_or(1)) == epilogue.alpha.value_or(1) &&
        round(epilogue.beta) == epilogue.beta)
      continue;
    faults.push_back({"rounded-scales",
                      fmt::format("alpha and beta are rounded to {}", format.name),
                      {.alter =
                           [round](Problem& other) {
                             other.epilogue.alpha = round(other.epilogue.alpha.value_or(1));
                             other.epilogue.beta = round(other.epilogue.beta);
                           }},
                      Fault::Kind::arguable});
  }
  const bool by_blocks = problem.scales && !problem.scales->in_unit;
  const bool has_a = by_blocks || problem.epilogue.scale_a;
  const bool has_b = by_blocks || problem.epilogue.scale_b;
  for (const Format& format : {formats::bf16, formats::f16}) {
    const auto add = [&](std::string_view which, const NamedMode& how, bool of_a, bool of_b,
                         Fault::Kind kind) {
      faults.push_back({"rounded-scales",
                        fmt::format("the scales{} are rounded to {}, {}", which, format.name, how.words),
                        with_scales_in(format, how.mode, of_a, of_b), kind});
    };
    if (!has_a && !has_b) return;
    add("", named_modes[0], true, true, Fault::Kind::subtle);
    add("", named_modes[1], true, true, Fault::Kind::general);
    if (!has_a || !has_b || request.conv) continue;
    add(" of A", named_modes[0], true, false, Fault::Kind::general);
    add(" of B", named_modes[0], false, true, Fault::Kind::general);
  }
}

void swapped_scales(const CheckRequest& request, const OutputPatch& /*patch*/, Faults& faults) {
  const Problem& problem = request.problem;
  const Epilogue& epilogue = problem.epilogue;
  const bool square = !request.conv && !problem.group_ends && is_square(problem);
  if (square && (problem.scales || epilogue.scale_a || epilogue.scale_b)) {
    faults.push_back({"swapped-scales",
                      "the scales of A are applied to B, and those of B to A",
                      {.reindex = [](Problem& other) {
                        if (other.scales) std::swap(other.scales->a, other.scales->b);
                        std::swap(other.epilogue.scale_a, other.epilogue.scale_b);
                        for (std::optional<Tensor>* scale :
                             {&other.epilogue.scale_a, &other.epilogue.scale_b}) {
                          if (*scale) *scale = (*scale)->transposed();
                        }
                      }}});
  }
  if (epilogue.c) {
    faults.push_back({"swapped-scales", "alpha and beta change places", {.alter = [](Problem& other) {
                        other.epilogue.alpha =
                            std::exchange(other.epilogue.beta, other.epilogue.alpha.value_or(1));
                      }}});
  }
  if (!problem.scales || problem.k <= problem.scales->block) return;
  add_swizzles(problem, faults);
  add_scale_layout(&BlockScales::a, problem, faults);
  add_scale_layout(&BlockScales::b, problem, faults);
  add_block_orders(ceil_div(problem.k, problem.scales->block), faults);
}

void wrong_epilogue(const CheckRequest& request, const OutputPatch& patch, Faults& faults) {
  const Epilogue& stated = request.problem.epilogue;
  const auto add = [&](bool applies, std::string message, void (*change)(Problem&)) {
    if (applies) faults.push_back({"wrong-epilogue", std::move(message), {.alter = change}});
  };
  add(request.problem.acc_init.has_value(), "the accumulator starts from zero",
      [](Problem& one) { one.acc_init.reset(); });
  if (stated.alpha.value_or(1) != 1) {
    faults.push_back({"wrong-epilogue",
                      "alpha is not applied",
                      {.alter = [](Problem& one) { one.epilogue.alpha.reset(); }},
                      Fault::Kind::general,
                      "",
                      "constant-factor"});
  }
  add(stated.c.has_value(), "C is not added", [](Problem& one) { one.epilogue.c.reset(); });
  add(stated.c && stated.beta != 1, "beta is taken to be 1", [](Problem& one) { one.epilogue.beta = 1; });
  add(stated.bias.has_value(), "the bias is not added", [](Problem& one) { one.epilogue.bias.reset(); });
  // An integer sum would pass through f32 on its way to ReLU, which is a fault of its own.
  const std::vector<double> results = numbers_of(patch.golden());
  if (request.problem.out_format.is_float() || stated.relu || std::ranges::min(results) < 0)
    add_other_activations(stated, faults);
  add(stated.scale_a.has_value(), "the scale of A is not applied",
      [](Problem& one) { one.epilogue.scale_a.reset(); });
  add(stated.scale_b.has_value(), "the scale of B is not applied",
      [](Problem& one) { one.epilogue.scale_b.reset(); });
  if (stated.bias && stated.bias->format().is_float()) {
    add_second_biases(faults);
    add_repeated_bias(patch, faults);
  }
  if (stated.bias && !request.conv && is_square(request.problem)) {
    faults.push_back({"bias",
                      "the bias runs along the other axis",
                      {.reindex = [](Problem& one) { one.epilogue.bias = one.epilogue.bias->transposed(); }},
                      Fault::Kind::general,
                      "",
                      "wrong-epilogue"});
  }
}

void constant_factor(const CheckRequest& request, const OutputPatch& patch, Faults& faults) {
  for (const float factor :
       round_numbers_near(fitted_factor(patch, std::vector<double>(patch.got().size())))) {
    const Variant before_cast{.alter = [factor](Problem& other) {
      other.epilogue.out_scale = times(other.epilogue.out_scale, factor);
    }};
    const Variant after_cast{.run = [factor](const Problem& other, const Execution& execution) {
      const Format out = other.out_format;
      return map_codes(solve(other, execution), out, [&](std::int64_t, std::uint64_t code) {
        return from_double(number_of(code, out) * factor, out, other.out_round, other.out_overflow).code;
      });
    }};
    for (const Variant& variant : {before_cast, after_cast}) {
      if (const auto twin = twin_format_text(request.problem.a.format(), request.problem.b.format(), factor))
        faults.push_back({"wrong-format", *twin, variant});
      faults.push_back({"constant-factor", fmt::format("every result is multiplied by {}", factor), variant});
    }
  }
  const Epilogue& epilogue = request.problem.epilogue;
  if (!epilogue.c && !epilogue.bias) return;
  const std::optional<Tensor> base = patch.rerun({.alter = [](Problem& other) { other.epilogue.alpha = 0; }});
  if (!base) return;
  for (const float alpha : round_numbers_near(fitted_factor(patch, numbers_of(*base)))) {
    const Variant variant{
        .alter = [alpha](Problem& other) { other.epilogue.alpha = times(other.epilogue.alpha, alpha); }};
    if (const auto twin = twin_format_text(request.problem.a.format(), request.problem.b.format(), alpha))
      faults.push_back({"wrong-format", *twin, variant});
    faults.push_back(
        {"constant-factor", fmt::format("every sum of products is multiplied by {}", alpha), variant});
  }
}

}  // namespace lastbit::internal::diagnose
