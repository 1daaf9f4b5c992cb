// The right sum, with more on top: terms from past the end of K, or the sums of an earlier tile.
#include <fmt/core.h>

#include "diagnose/alter.hpp"
#include "diagnose/residual/scene.hpp"
#include "support/integer.hpp"
#include "support/text.hpp"

namespace lastbit::internal::diagnose {
namespace {

// What lies past the end of a line.
enum class Overrun : std::uint8_t { next_line, next_matrix, last_again };

Ingredient running_on(const Ingredient& own, Overrun overrun) {
  return own.read_by(
      [own, overrun](std::int64_t slab, std::int64_t line, std::int64_t entry) -> std::optional<double> {
        const Numbers& numbers = own.numbers();
        const std::int64_t length = numbers.extents().entry;
        if (entry < length || overrun == Overrun::last_again)
          return own.at(slab, line, std::min(entry, length - 1));
        Place at = own.place(slab, line, entry % length);
        (overrun == Overrun::next_line ? at.row : at.matrix) += entry / length;
        at = numbers.place(numbers.flat(at));
        return numbers.holds(at) ? std::optional(numbers(at)) : std::nullopt;
      });
}

Formula overrunning(Formula formula, const std::array<Overrun, 2>& overruns, bool scales_too,
                    std::int64_t extra) {
  formula.counts.resize(formula.problem.k + extra, 1);
  for (Ingredient& ingredient : formula.ingredients) {
    if (ingredient.role == Ingredient::Role::operand || (scales_too && ingredient.runs_along_k()))
      ingredient = running_on(ingredient, overruns[ingredient.side == Side::rows ? 0 : 1]);
  }
  return formula;
}

// The terms past K alone.
Doubles overrun_of(const Sheet& sheet, const Formula& formula, Side side) {
  const Span past{formula.problem.k, formula.terms() - formula.problem.k};
  return scaled_lines_of(formula, side, sheet.slab(), sheet.area().lines(side), past).values.transposed();
}

// How many of them leave the least, and what share of the squared errors that is.
std::pair<std::int64_t, double> best_overrun(const Sheet& sheet, const Doubles& a, const Doubles& b) {
  const std::vector<double> gains = sheet.gains();
  std::vector<double> left = sheet.residual();
  const double before = dot(left, left);
  std::pair<std::int64_t, double> best{0, 1};
  for (std::int64_t k = 0; k < a.rows; ++k) {
    for (std::int64_t i = 0; i < sheet.size(); ++i)
      left[i] -= gains[i] == 0 ? 0 : gains[i] * a[k][i / b.columns] * b[k][i % b.columns];
    const double share = dot(left, left) / before;
    if (share < best.second) best = {k + 1, share};
    if (share > 2 * best.second + 0.5) break;
  }
  return best;
}

// Results that are added to the output at a wrong place, and so are missing from their own.
void add_stray_results(const Scene& scene, const std::vector<Measurement>& extras, const IndexNames& names,
                       Proposals& proposals) {
  const Residual& residual = scene.residual();
  const Numbers& golden = residual.golden();
  const Indices some = residual.bad().some(64);
  if (std::ranges::none_of(some,
                           [&](std::int64_t index) { return residual.got()(golden.place(index)) == 0; }))
    return;
  for (const Misplacement& found : locate_by_rules(Estimate(golden, extras), names, {}, scene.budget())) {
    Formula formula = scene.formula();
    formula.ingredients.push_back(made_up(
        Ingredient::Role::c, [=, got = residual.got(), grouped = scene.problem().group_ends != nullptr](
                                 std::int64_t slab, std::int64_t row, std::int64_t column) {
          const Place at{grouped ? 0 : slab, row, column};
          const Place from = found.source(at, golden.extents());
          if (got(at) == 0) return -golden(at);
          return golden.holds(from) && got(from) == 0 ? golden(from) : 0;
        }));
    proposals.push_back(
        {{{found.kind == Misplacement::Kind::address ? "wrong-stride" : "permuted-output"},
          "some results are missing from their places, and are added to others, which take them " +
              found.words},
         formula});
  }
}

bool has_right_sum(const Scene& scene) {
  const Likeness& likeness = scene.likeness();
  return likeness.weight > 0.7 - 3 * likeness.error && likeness.leftover > scene.sheet().noise();
}

}  // namespace

void terms_past_the_end(Scene& scene, Proposals& proposals) {
  const std::int64_t most_extra = std::clamp<std::int64_t>(scene.problem().k, 256, 1024);
  constexpr std::array words{"runs on into its next line", "runs on into its next matrix",
                             "repeats its last element"};
  const Formula& stated = scene.formula();
  if (!has_right_sum(scene) || stated.terms() != stated.problem.k || scene.residual().request().conv) return;
  const std::int64_t side = std::clamp<std::int64_t>((1 << 16) / stated.terms(), 6, 16);
  const Sheet sheet = scene.residual().sheet(stated, scene.area().thinned_to(side * side, 4 * side));
  const bool has_scales = !stated.all_of(Ingredient::Role::scale).empty();
  for (const bool scales_too : {false, true}) {
    std::array<std::array<Doubles, 2>, 3> past;
    for (std::size_t way = 0; way < past.size(); ++way) {
      const auto overrun = static_cast<Overrun>(way);
      const Formula longest = overrunning(stated, {overrun, overrun}, scales_too, most_extra);
      past[way] = {overrun_of(sheet, longest, Side::rows), overrun_of(sheet, longest, Side::columns)};
      scene.budget().spend(
          20 * static_cast<double>((past[way][0].columns + past[way][1].columns) * longest.terms()));
    }
    for (std::size_t both = 0; both < 9; ++both) {
      const auto [extra, share] = best_overrun(sheet, past[both / 3][0], past[both % 3][1]);
      scene.budget().spend(4 * static_cast<double>(most_extra * sheet.size()));
      if (share > 0.85) continue;
      const std::int64_t k = stated.problem.k;
      proposals.push_back(
          {{{"extra-terms"},
            fmt::format("the sum takes {} past the end of K (k = {} to {}), where A {} and B {}",
                        counted(extra, "term"), k, k + extra - 1, words.at(both / 3), words.at(both % 3))},
           overrunning(stated, {static_cast<Overrun>(both / 3), static_cast<Overrun>(both % 3)}, scales_too,
                       extra),
           1});
    }
    if (!has_scales) break;
  }
}

void carried_sums(Scene& scene, Proposals& proposals) {
  constexpr std::int64_t largest_output = 1 << 21;
  const Residual& residual = scene.residual();
  const Sheet& sheet = scene.small_sheet();
  const Problem& problem = scene.problem();
  if (!has_right_sum(scene) || scene.likeness().leftover < 0.3 || residual.got().size() > largest_output ||
      problem.acc_init)
    return;
  // What each accumulator held at the end, as far as the output shows it.
  const Tensor held =
      map_codes(residual.request().got, formats::f64, [&](std::int64_t index, std::uint64_t code) {
        Predicted element;
        finish_prediction(element, scene.formula(), residual.got().place(index), {});
        return std::bit_cast<std::uint64_t>(
            (linear_part(number_of(code, problem.out_format), problem) - element.addend) / element.gain);
      });
  scene.budget().spend(50 * static_cast<double>(held.size()));
  std::vector<Measurement> starts;
  for (std::int64_t i = 0; i < sheet.size(); ++i) {
    const double unit = sheet.weights()[i] * sheet.predicted()[i].gain;
    starts.push_back({sheet.place(i), sheet.residual()[i] / unit, sheet.noise() / std::abs(unit)});
  }
  const Numbers sums(held);
  const IndexNames names{"batch", "row", "column"};
  if (problem.epilogue.empty()) add_stray_results(scene, starts, names, proposals);
  for (const Misplacement& found : locate_by_rules(Estimate(sums, starts), names, {}, scene.budget())) {
    // A tile that is right started from zero.
    const auto source = [=, &residual, source = found.source](const Place& at) {
      const Place from = source(at, sums.extents());
      const auto is_bad = [&](std::int64_t step) {
        return residual.bad()
            .marked[sums.flat({at.matrix, at.row, std::min(at.entry ^ step, sums.extents().entry - 1)})];
      };
      return from != at && (is_bad(0) || is_bad(1) || is_bad(2)) ? from : elsewhere;
    };
    Formula formula = scene.formula();
    formula.carried_from = source;
    formula.ingredients.push_back(
        made_up(Ingredient::Role::init, [=, grouped = problem.group_ends != nullptr](
                                            std::int64_t slab, std::int64_t row, std::int64_t column) {
          const Place from = source({grouped ? 0 : slab, row, column});
          const double start = sums.holds(from) ? sums(from) : 0;
          return std::isnan(start) ? std::nullopt : std::optional(start);
        }));
    proposals.push_back(
        {{{"stale-terms"},
          "the accumulator is not cleared between tiles, so each sum starts from an earlier one, taken " +
              found.words,
          sketch_of(found, sums.extents(), sheet.area().batch, names,
                    "Whose sum each accumulator starts from")},
         formula});
  }
}

std::optional<Finding> other_matrices(Scene& scene) {
  constexpr std::int64_t most_matrices = 12;
  const Sheet& sheet = scene.small_sheet();
  const Formula& formula = scene.formula();
  const std::int64_t slabs = std::ssize(formula.ingredients[1].given->matrix_of_slab);
  const std::int64_t first = std::clamp<std::int64_t>(sheet.slab() - most_matrices / 2, 0,
                                                      std::max<std::int64_t>(slabs - most_matrices, 0));
  for (std::int64_t slab = first;
       slab < std::min(slabs, first + most_matrices) && has_right_sum(scene) && sheet.equations() >= 32;
       ++slab) {
    for (const auto& [of_a, of_b] : {std::pair(sheet.slab(), slab), {slab, sheet.slab()}, {slab, slab}}) {
      const auto is_own = [&](std::size_t index, std::int64_t other) {
        return formula.ingredients[index].given->matrix_of_slab[other] ==
               formula.ingredients[index].given->matrix_of_slab[sheet.slab()];
      };
      if (is_own(0, of_a) && is_own(1, of_b)) continue;
      const Doubles sums =
          row_products(scaled_lines_of(formula, Side::rows, of_a, sheet.area().rows).values,
                       scaled_lines_of(formula, Side::columns, of_b, sheet.area().columns).values);
      Doubles features;
      features.add_row(
          sheet.weighted([&](std::int64_t i) { return sheet.predicted()[i].gain * sums.values[i]; }));
      features.add_row(sheet.products());
      const NormalEquations::Solution fit = sheet.regress(features);
      if (fit.coefficients[0] < 7 * fit.errors[0]) continue;
      const std::string& name = formula.ingredients[0].index_names.matrix;
      return Finding{
          {of_a == of_b && !scene.problem().group_ends ? "stale-terms" : "extra-terms"},
          fmt::format("the sums of {0} {1} also take the product of {2} from {0} {3} and {4} from {0} {5}",
                      name, sheet.slab(), formula.ingredients[0].name, of_a, formula.ingredients[1].name,
                      of_b)};
    }
  }
  return std::nullopt;
}

}  // namespace lastbit::internal::diagnose
