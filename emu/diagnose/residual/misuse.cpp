// Tensors that hold the right numbers, and are put to the wrong use.
#include <fmt/core.h>

#include "diagnose/residual/scene.hpp"
#include "diagnose/words.hpp"
#include "support/integer.hpp"
#include "support/text.hpp"

namespace lastbit::internal::diagnose {
namespace {

using Read = std::optional<double>;

Read read_flat(const Numbers& numbers, std::int64_t index) {
  return index >= 0 && index < numbers.size() ? Read(numbers(numbers.place(index))) : std::nullopt;
}

void add_other_axis(const Formula& formula, std::size_t index, Proposals& proposals) {
  const Ingredient& own = formula.ingredients[index];
  if (own.runs_along_k() || own.side == Side::both || own.numbers().extents().row == 1) return;
  Ingredient turned = own.read_by([own](std::int64_t slab, std::int64_t line, std::int64_t) {
    const Place at{own.given->matrix_of_slab[slab], line, 0};
    return own.numbers().holds(at) ? Read(own.numbers()(at)) : std::nullopt;
  });
  turned.side = Side::both;
  turned = turned.read_by([inner = turned.misread, by_rows = own.side == Side::columns](
                              std::int64_t slab, std::int64_t row, std::int64_t column) {
    return (*inner)(slab, by_rows ? row : column, 0);
  });
  proposals.push_back({{{own.is_factor() ? "scale-index" : "bias"},
                        fmt::format("{} {} applied along the other axis", own.name, own.verb())},
                       formula.with(index, turned)});
}

// Each set of gains that an addend may have met too early.
void add_scaled_addends(const Formula& formula, std::size_t index, Proposals& proposals) {
  const Ingredient& own = formula.ingredients[index];
  const std::vector<std::size_t> gains = formula.all_of(Ingredient::Role::gain);
  const double alpha = formula.problem.epilogue.alpha.value_or(1);
  for (unsigned set = 1; set < (alpha != 1 ? 2U : 1U) << gains.size(); ++set) {
    std::vector<Ingredient> factors;
    std::vector<std::string> names;
    for (std::size_t i = 0; i < gains.size(); ++i) {
      if ((set >> i) % 2 == 0) continue;
      factors.push_back(formula.ingredients[gains[i]]);
      names.push_back(factors.back().name);
    }
    const double constant = set >> gains.size() != 0 ? alpha : 1;
    if (constant != 1) names.emplace_back("alpha");
    for (const bool is_early : {true, false}) {
      Ingredient scaled = own.read_by([=](std::int64_t slab, std::int64_t row, std::int64_t column) {
        double product = constant;
        for (const Ingredient& factor : factors) product *= factor.at_element(slab, row, column).value_or(1);
        return own.at_element(slab, row, column).value_or(0) * (is_early ? product : 1 / product);
      });
      scaled.side = Side::both;
      proposals.push_back(
          {{{own.role == Ingredient::Role::bias ? "bias" : "wrong-epilogue"},
            is_early ? fmt::format("{} is added too early, so it is multiplied by {}", own.name,
                                   join(names, " and "))
                     : fmt::format("{} is added too late, and so lacks {}", own.name, join(names, " and "))},
           formula.with(index, scaled)});
    }
  }
}

// The kernel takes a block to be `terms` by `lines`. It then has other extents in mind, or only other steps.
Ingredient with_blocks(const Ingredient& own, std::int64_t terms, std::int64_t lines, std::int64_t pitch) {
  Ingredient other = own.read_by([=](std::int64_t slab, std::int64_t line, std::int64_t entry) {
    const Place first{own.given->matrix_of_slab[slab], 0, 0};
    const std::int64_t row = lines == 0 ? own.given->row_of_line[line] : line / lines;
    return read_flat(own.numbers(), own.numbers().flat(first) + row * pitch + entry);
  });
  other.span = terms;
  return other;
}

void add_other_blocks(const Formula& formula, Proposals& proposals) {
  std::vector<std::size_t> blocked = formula.all_of(Ingredient::Role::scale);
  if (blocked.empty()) return;
  const auto add = [&](const std::vector<std::size_t>& set, const std::string& words, const auto& change) {
    Formula other = formula;
    std::vector<std::string> names;
    for (const std::size_t index : set) {
      other.ingredients[index] = change(formula.ingredients[index]);
      names.push_back(formula.ingredients[index].name);
    }
    proposals.push_back(
        {{{"scale-index"}, fmt::format("{} are read as if each served {}", join(names, " and "), words)},
         other});
  };
  std::vector<std::vector<std::size_t>> sets;
  sets.reserve(blocked.size() + 1);
  for (const std::size_t index : blocked) sets.push_back({index});
  std::ranges::copy(formula.all_of(Ingredient::Role::zero), std::back_inserter(blocked));
  if (blocked.size() > 1) sets.push_back(blocked);
  for (const std::vector<std::size_t>& set : sets) {
    for (std::int64_t length = 16; length <= 256; length *= 2) {
      const Ingredient& first = formula.ingredients[set[0]];
      for (const bool keeps_pitch : {true, false}) {
        if (length == first.span) break;
        add(set, fmt::format("{} terms, and not {}", length, first.span), [&](const Ingredient& own) {
          return with_blocks(
              own, length, 0,
              keeps_pitch ? own.numbers().extents().entry : ceil_div(formula.problem.k, length));
        });
      }
      if (set.size() > 1) continue;
      const std::int64_t lines = length == 16 ? 1 : length;
      add(set, counted(lines, first.side == Side::rows ? "row" : "column"), [&](const Ingredient& own) {
        return with_blocks(own, own.span, lines, own.numbers().extents().entry);
      });
    }
  }
}

void add_exchanged_scales(const Formula& formula, Proposals& proposals) {
  const std::vector<std::size_t> factors = formula.factors();
  if (factors.size() != 2) return;
  const auto taking = [&](std::size_t index, std::size_t from) {
    const Ingredient& own = formula.ingredients[index];
    return own.read_by(
        [own, other = formula.ingredients[from]](std::int64_t slab, std::int64_t line, std::int64_t entry) {
          Place at = own.place(slab, line, entry);
          at.matrix = other.given->matrix_of_slab[slab];
          return other.numbers().holds(at) ? Read(other.numbers()(at)) : std::nullopt;
        });
  };
  const auto [a, b] = std::pair(factors[0], factors[1]);
  proposals.push_back({{{"swapped-scales"}, "the scales of A are applied to B, and those of B to A"},
                       formula.with(a, taking(a, b)).with(b, taking(b, a))});
  for (const auto& [index, from] : {std::pair(a, b), {b, a}}) {
    proposals.push_back(
        {{{"swapped-scales"}, fmt::format("{} serve both operands", formula.ingredients[from].name)},
         formula.with(index, taking(index, from))});
  }
}

void add_epilogue_changes(const Scene& scene, Proposals& proposals) {
  const Formula& formula = scene.formula();
  const Epilogue& stated = formula.problem.epilogue;
  const auto add = [&](const std::string& message, const auto& change) {
    proposals.push_back({{{"wrong-epilogue"}, message}, formula});
    change(proposals.back().formula.problem.epilogue);
  };
  if (stated.c && stated.beta != 1) add("beta is taken to be 1", [](Epilogue& other) { other.beta = 1; });
  if (stated.alpha.value_or(1) != 1)
    add("alpha is not applied", [](Epilogue& other) { other.alpha.reset(); });
  for (const Format& format : {formats::f16, formats::bf16}) {
    if (!stated.alpha && !stated.c) break;
    add(fmt::format("alpha and beta are rounded to {}", format.name), [&](Epilogue& other) {
      other.alpha = Rounder(format)(other.alpha.value_or(1));
      other.beta = Rounder(format)(other.beta);
    });
    proposals.back().finding.ids = {"rounded-scales"};
  }
  if (stated.out_scale.value_or(1) != 1)
    add("the output's scale is not applied", [](Epilogue& other) { other.out_scale.reset(); });
  const Activation own = stated.relu ? Activation::relu : stated.activation;
  for (const Activation applied : {Activation::none, Activation::relu, Activation::silu, Activation::gelu}) {
    if (applied == own || !formula.problem.out_format.is_float()) continue;
    add(other_activation_text(own, applied), [&](Epilogue& other) {
      other.relu = applied == Activation::relu;
      other.activation = other.relu ? Activation::none : applied;
    });
  }
  if (const std::optional<Tensor>& unread = scene.residual().request().unread_c) {
    const Ingredient c = made_up(
        Ingredient::Role::c, [numbers = Numbers(*unread), grouped = formula.problem.group_ends != nullptr](
                                 std::int64_t slab, std::int64_t row, std::int64_t column) {
          return numbers({grouped ? 0 : slab, row, column});
        });
    for (const double beta : {0.0, 1.0}) {
      add(beta == 0 ? std::string(unread_c_text) : "beta is taken to be 1",
          [&](Epilogue& other) { other.beta = beta; });
      proposals.back().formula.ingredients.push_back(c);
    }
  }
}

// One number that the output is linear in.
struct Knob {
  std::function<Formula(const Formula&, double)> turned;  // By this much, where 0 is right.
  std::function<Finding(double)> finding;
};

Knob factor_knob(const Formula& stated) {
  return {[](Formula formula, double by) {
            formula.problem.epilogue.alpha =
                static_cast<float>(formula.problem.epilogue.alpha.value_or(1) * (1 + by));
            return formula;
          },
          [problem = stated.problem](double by) {
            const std::optional<std::string> twin =
                twin_format_text(problem.a.format(), problem.b.format(), 1 + by);
            return twin ? Finding{{"wrong-format", "constant-factor"}, *twin}
                        : Finding{{"constant-factor"},
                                  fmt::format("every sum of products is multiplied by {:.7g}", 1 + by)};
          }};
}

// For a factor on a part of the output.
std::string local_factor_id(const Formula& formula, double factor) {
  if (formula.factors().empty()) return factor > 1 && factor == std::round(factor) ? "repeated-terms" : "";
  double usual = 1;
  for (const std::size_t index : formula.factors()) usual *= formula.ingredients[index].given->spread.mean;
  // One scale in place of another is of the same size, and none at all is not.
  const bool undoes_scales =
      std::abs(std::log2(std::abs(factor))) > 5 && std::abs(std::log2(std::abs(factor * usual))) < 2;
  return undoes_scales ? "wrong-epilogue" : "scale-index";
}

Knob tensor_knob(const Ingredient& own, std::size_t index) {
  const bool is_offset = own.role == Ingredient::Role::operand;
  return {[=](const Formula& formula, double by) {
            return formula.with(index, formula.ingredients[index].recoded([=](double value) {
              return is_offset ? value + by : value * (1 + by);
            }));
          },
          [=](double by) -> Finding {
            if (is_offset)
              return {{"zero-point"},
                      fmt::format("the zero point of {} is too {} by {:.6g}", own.name,
                                  by < 0 ? "high" : "low", std::abs(by))};
            const std::string how = by == -1 ? (own.is_addend() ? "not added" : "left out")
                                             : fmt::format("multiplied by {:.6g}", 1 + by);
            const bool is_bias = own.role == Ingredient::Role::bias && by != -1;
            return {
                {own.role == Ingredient::Role::zero ? "zero-point" : (is_bias ? "bias" : "wrong-epilogue")},
                is_bias && by == std::round(by) && by > 0
                    ? fmt::format("the bias is added {}", by == 1 ? "twice" : fmt::format("{} times", 1 + by))
                    : fmt::format("{} {} {}", own.name, own.verb(), how)};
          }};
}

Knob constant_knob(const Formula& stated) {
  const bool has_bias = stated.problem.epilogue.bias.has_value();
  return {[=](const Formula& formula, double by) {
            return formula.with(formula.ingredients.size(),
                                made_up(has_bias ? Ingredient::Role::init : Ingredient::Role::bias,
                                        [by](std::int64_t, std::int64_t, std::int64_t) { return by; }));
          },
          [=](double by) {
            return Finding{{has_bias ? "bias" : "stale-terms"},
                           fmt::format("{:.6g} is added to every sum", by)};
          }};
}

}  // namespace

void misused_tensors(Scene& scene, Proposals& proposals) {
  const Formula& formula = scene.formula();
  add_epilogue_changes(scene, proposals);
  for (std::size_t index = 2; index < formula.ingredients.size(); ++index) {
    const Ingredient& own = formula.ingredients[index];
    if (!own.given || own.misread) continue;
    add_other_axis(formula, index, proposals);
    if (own.is_addend() && own.role != Ingredient::Role::init) add_scaled_addends(formula, index, proposals);
  }
  add_exchanged_scales(formula, proposals);
  add_other_blocks(formula, proposals);
}

void fitted_epilogue(Scene& scene, Proposals& proposals) {
  constexpr double significant = 6;
  const Formula& stated = scene.formula();
  const Sheet& sheet = scene.small_sheet();
  std::vector<Knob> knobs{factor_knob(stated)};
  for (std::size_t index = 0; index < stated.ingredients.size(); ++index) {
    const Ingredient& own = stated.ingredients[index];
    if (!own.given || own.is_factor() || (index < 2 && own.numbers().format().is_float())) continue;
    knobs.push_back(tensor_knob(own, index));
  }
  knobs.push_back(constant_knob(stated));
  if (sheet.equations() < std::ssize(knobs) + 3) return;
  Doubles features;
  for (const Knob& knob : knobs) features.add_row(sheet.change_by(knob.turned(stated, 1)));
  const NormalEquations::Solution fit = sheet.regress(features, sheet.noise() / 2);
  std::vector<std::pair<double, std::size_t>> turned;
  for (std::size_t i = 0; i < knobs.size(); ++i) {
    if (std::abs(fit.coefficients[i]) > significant * fit.errors[i])
      turned.emplace_back(std::abs(fit.coefficients[i]) * rms_of(features[i]), i);
  }
  std::ranges::sort(turned, std::greater{});
  // Two zero points make a constant of their own, so the largest few are also tried without the rest.
  Proposal proposal{.formula = stated, .evidence = 1};
  for (const auto& [size, i] : turned) {
    const double by = simplest_near(1 + fit.coefficients[i], fit.errors[i]) - 1;
    // A product that is gone, or that is only a part of what was summed, has no factor.
    if (i == 0 && (std::abs(1 + by) < significant * fit.errors[i] || fit.rms > size / 2)) continue;
    const Finding finding = knobs[i].finding(by);
    const bool is_first = proposal.finding.ids.empty();
    if (is_first && i == 0) proposal.local_id = local_factor_id(stated, 1 + by);
    proposal.formula = knobs[i].turned(proposal.formula, by);
    for (const std::string& id : finding.ids) add_once(proposal.finding.ids, id);
    proposal.finding.message += (is_first ? "" : ", and ") + finding.message;
    proposals.push_back(proposal);
  }
}

}  // namespace lastbit::internal::diagnose
