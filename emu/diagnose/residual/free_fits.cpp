// Fits with many free numbers. They show which tensor was wrong, where no rule says how.
#include <fmt/core.h>

#include "diagnose/residual/pairs.hpp"
#include "support/integer.hpp"

namespace lastbit::internal::diagnose {
namespace {

std::vector<Pair> pairs_of(const Ingredient& own, const Solved& solved) {
  std::vector<Pair> pairs;
  pairs.reserve(solved.measurements.size());
  for (const auto& [place, value, error] : solved.measurements)
    pairs.push_back({own.numbers()(place), value, error, place});
  return pairs;
}

// Whether neighbours in the given numbers are neighbours in the used ones.
bool is_function(std::vector<Pair> pairs) {
  constexpr std::size_t fewest = 24;
  std::ranges::sort(pairs, {}, &Pair::right);
  std::vector<double> near;
  std::vector<double> far;
  for (std::size_t i = 1; i < pairs.size(); ++i) {
    if (pairs[i].place == pairs[i - 1].place) continue;
    near.push_back(std::abs(pairs[i].used - pairs[i - 1].used));
    far.push_back(std::abs(pairs[i].used - pairs[(i + pairs.size() / 2) % pairs.size()].used));
  }
  if (near.size() < fewest) return false;
  std::ranges::sort(near);
  std::ranges::sort(far);
  return near[9 * near.size() / 10] < far[far.size() / 2] / 8;
}

std::string factor_id(const Ingredient& own, const std::vector<Pair>& all, const std::vector<Pair>& wrong) {
  const Format& format = own.numbers().format();
  const auto all_wrong = [&](const auto& test) {
    return 20 * std::ranges::count_if(wrong, test) >= 19 * std::ssize(wrong);
  };
  const auto is_gone = [](const Pair& one) { return std::abs(one.used) < 4 * one.error; };
  const double least = std::ldexp(1, std::max(format.min_exponent(), -126));
  if (all_wrong([&](const Pair& one) { return std::abs(one.right) < least; }))
    return all_wrong(is_gone) ? "flushed-subnormals" : "wrong-format";
  const Spread& spread = own.given->spread;
  const double near = std::min(0.1, spread.deviation / std::abs(spread.mean) / 4);
  if (all_wrong([&](const Pair& one) { return std::abs(one.used / one.right - 1) < near; }))
    return "rounded-scales";
  if (std::abs(std::log2(std::abs(spread.mean))) > 5 &&
      std::ranges::all_of(all, [](const Pair& one) { return std::abs(one.used - 1) < 6 * one.error; }))
    return "wrong-epilogue";
  const double largest = std::abs(spread.mean) + 4 * spread.deviation;
  if (10 * std::ranges::count_if(wrong,
                                 [&](const Pair& one) { return std::abs(one.used) > 0x1p12 * largest; }) >
      std::ssize(wrong))
    return "wrong-format";
  if (!is_function(all)) return "scale-index";
  return all_wrong([](const Pair& one) { return std::abs(std::log2(one.used / one.right)) < 1.1; })
             ? "rounded-scales"
             : "wrong-format";
}

bool are_same_numbers(const Ingredient& own, const std::vector<Pair>& pairs) {
  std::map<std::int64_t, Pair> distinct;
  for (const Pair& one : pairs) distinct.emplace(own.numbers().flat(one.place), one);
  const Place extents = own.numbers().extents();
  if (extents.entry == 1 || extents.row == 1 || std::ssize(distinct) < extents.row * extents.entry)
    return false;
  std::array<std::vector<double>, 2> sorted;
  double error = 0;
  for (const auto& [index, one] : distinct) {
    sorted[0].push_back(one.right);
    sorted[1].push_back(one.used);
    error = std::max(error, one.error);
  }
  std::ranges::for_each(sorted, std::ranges::sort);
  return std::ranges::equal(sorted[0], sorted[1],
                            [&](double x, double y) { return std::abs(x - y) <= 4 * error; });
}

std::optional<Finding> free_tensor(Scene& scene, std::size_t index) {
  const Ingredient& own = scene.formula().ingredients[index];
  const Solved& solved = scene.solved(index);
  if (!solved.fits) return std::nullopt;
  const std::vector<Pair> all = pairs_of(own, solved);
  std::vector<Pair> wrong;
  std::ranges::copy_if(all, std::back_inserter(wrong),
                       [](const Pair& one) { return std::abs(one.used - one.right) > 6 * one.error; });
  // Lines of zeros were never written.
  if (wrong.empty() || std::ranges::all_of(scene.sheet().got(), [](double value) { return value == 0; }))
    return std::nullopt;
  std::string id = own.role == Ingredient::Role::zero ? "zero-point" : "bias";
  if (own.is_factor()) id = factor_id(own, all, wrong);
  if (id == "scale-index" && are_same_numbers(own, all)) id = "scale-layout";
  const Pair& first = wrong.front();
  const IndexNames& names = own.index_names;
  return Finding{
      {id},
      fmt::format(
          "the products are right, but other numbers are used for {}, such as {:.5g} in place of {:.5g} for "
          "{} {}{}",
          own.name, simplest_near(first.used, first.error), first.right, names.row, first.place.row,
          own.numbers().extents().entry > 1 ? fmt::format(", {} {}", names.entry, first.place.entry) : ""),
      sketch_of_pairs(own.name, all)};
}

// Whether one number for each line, times the feature, leaves only noise. It gives the first line's.
std::optional<double> fit_lines(const Sheet& sheet, Side side, const std::vector<double>& feature) {
  const std::int64_t columns = std::ssize(sheet.area().columns);
  const std::int64_t lines = std::ssize(sheet.area().lines(side));
  std::vector<std::array<double, 2>> sums(lines);
  for (std::int64_t i = 0; i < sheet.size(); ++i) {
    std::array<double, 2>& own = sums[side == Side::rows ? i / columns : i % columns];
    own = {own[0] + feature[i] * sheet.residual()[i], own[1] + feature[i] * feature[i]};
  }
  double left = dot(sheet.residual(), sheet.residual());
  for (const auto& [overlap, energy] : sums) left -= energy > 0 ? overlap * overlap / energy : 0;
  const auto freedom = static_cast<double>(sheet.equations() - lines);
  if (freedom < 8 || left > std::pow(1.5 * sheet.noise(), 2) * freedom ||
      rms_of(sheet.residual()) < 3 * sheet.noise())
    return std::nullopt;
  return sums[0][0] / sums[0][1];
}

// Whether a factor for each row times one for each column leaves only noise.
bool fits_crossed_factors(const Sheet& sheet) {
  const std::array counts{std::ssize(sheet.area().rows), std::ssize(sheet.area().columns)};
  if (std::min(counts[0], counts[1]) < 4) return false;
  std::vector<double> fitted = sheet.products();
  std::vector<double> target = fitted;
  for (std::int64_t i = 0; i < sheet.size(); ++i) target[i] += sheet.residual()[i];
  // Factors of either sign would cancel in a mean, so the first row alone starts the columns.
  for (int turn = 0; turn < 8; ++turn) {
    const auto line_of = [&](std::int64_t i) { return turn % 2 == 0 ? i % counts[1] : i / counts[1]; };
    std::vector<std::array<double, 2>> sums(counts[1 - turn % 2]);
    for (std::int64_t i = 0; i < (turn == 0 ? counts[1] : sheet.size()); ++i) {
      std::array<double, 2>& own = sums[line_of(i)];
      own = {own[0] + fitted[i] * target[i], own[1] + fitted[i] * fitted[i]};
    }
    for (std::int64_t i = 0; i < sheet.size(); ++i) {
      if (const double factor = sums[line_of(i)][0] / sums[line_of(i)][1]; std::isnormal(factor))
        fitted[i] *= factor;
    }
  }
  for (std::int64_t i = 0; i < sheet.size(); ++i) target[i] -= fitted[i];
  return rms_of(target) < std::min(rms_of(sheet.residual()) / 16, rms_of(fitted) / 16);
}

}  // namespace

std::optional<Finding> free_tensors(Scene& scene) {
  // Those with the fewest numbers come first.
  for (std::size_t index = scene.formula().ingredients.size(); index-- > 2;) {
    const Ingredient& own = scene.formula().ingredients[index];
    if (!own.given || own.side == Side::both || own.role > Ingredient::Role::bias) continue;
    if (const std::optional<Finding> finding = free_tensor(scene, index)) return finding;
  }
  return std::nullopt;
}

// A factor for each line and run of k, where no scale has such blocks.
std::optional<Finding> free_blocks(Scene& scene) {
  const Formula& stated = scene.formula();
  const std::int64_t k = scene.problem().k;
  for (const Side side : {Side::columns, Side::rows}) {
    const Ingredient& operand = stated.ingredients[side == Side::rows ? 0 : 1];
    const std::int64_t equations =
        std::ssize(scene.area().lines(side == Side::rows ? Side::columns : Side::rows));
    std::int64_t span = 16;
    while (ceil_div(k, span) > std::min<std::int64_t>(equations - 4, 48) && span < k) span *= 2;
    if (span >= k || stated.terms() != k) continue;
    Scene blocked(scene.residual(), stated.with(stated.ingredients.size(), unit_scales(operand, span)),
                  scene.area());
    const Solved& solved = blocked.solved(stated.ingredients.size());
    std::vector<Measurement> odd;
    std::ranges::copy_if(solved.measurements, std::back_inserter(odd),
                         [](const Measurement& one) { return std::abs(one.value - 1) > 6 * one.error; });
    if (!solved.fits || odd.empty() || scene.is_blank()) continue;
    const auto are_all = [&](const auto& test) {
      return 10 * std::ranges::count_if(odd, test) >= 9 * std::ssize(odd);
    };
    std::string id = stated.factors().empty() ? "wrong-epilogue" : "scale-index";
    if (are_all([](const Measurement& one) { return std::abs(one.value) < 4 * one.error; }))
      id = "missing-terms";
    if (are_all([](const Measurement& one) { return std::abs(one.value - 2) < 4 * one.error; }))
      id = "repeated-terms";
    const auto [place, value, error] = odd.front();
    return Finding{{id},
                   fmt::format("the products are right, but each {0} weighs its runs of k in its own way: in "
                               "{0} {1}, k = {2} to {3} count {4:.4g} times",
                               operand.index_names.row, place.row, place.entry * span,
                               std::min(k, (place.entry + 1) * span) - 1, simplest_near(value, error))};
  }
  return std::nullopt;
}

std::optional<Finding> free_lines(Scene& scene) {
  const Sheet& sheet = scene.sheet();
  const Formula& formula = scene.formula();
  if (std::ranges::count(sheet.got(), sheet.got()[0]) == sheet.size()) return std::nullopt;
  const bool has_codes = !formula.ingredients[0].numbers().format().is_float() ||
                         !formula.ingredients[1].numbers().format().is_float();
  const auto product = [&](std::int64_t i) { return sheet.predicted()[i].gain * sheet.predicted()[i].sum; };
  for (const Side side : {Side::columns, Side::rows}) {
    const std::string& line = formula.ingredients[side == Side::rows ? 0 : 1].index_names.row;
    const std::int64_t first = sheet.area().lines(side).front();
    if (const auto factor = fit_lines(sheet, side, sheet.weighted(product))) {
      return Finding{{formula.factors().empty() ? "wrong-epilogue" : "scale-index"},
                     fmt::format("each {0} is multiplied by a factor of its own, such as {1:.5g} for {0} {2}",
                                 line, 1 + *factor, first)};
    }
    if (const auto factor = fit_lines(
            sheet, side, sheet.weighted([&](std::int64_t i) { return sheet.predicted()[i].addend; }))) {
      const bool has_bias = formula.problem.epilogue.bias.has_value();
      return Finding{{has_bias ? "bias" : "wrong-epilogue"},
                     fmt::format("{0} has a factor of its own in each {1}, such as {2:.5g} for {1} {3}",
                                 has_bias ? "the bias" : "C", line, 1 + *factor, first)};
    }
    if (const auto offset = fit_lines(sheet, side, sheet.gains())) {
      return Finding{{has_codes ? "zero-point" : "bias"},
                     fmt::format("each {0} has an offset of its own, such as {1:.5g} for {0} {2}", line,
                                 *offset, first)};
    }
  }
  if (!formula.factors().empty() && fits_crossed_factors(sheet))
    return Finding{{"scale-index"},
                   "the sums are right, but each row and each column has another scale than its own"};
  for (const std::size_t index : formula.all_of(Ingredient::Role::bias)) {
    const Ingredient& bias = formula.ingredients[index];
    const Sheet without = scene.residual().sheet(formula.with(index, bias.fixed_at(0)), sheet.area());
    if (fit_lines(without, bias.side == Side::rows ? Side::columns : Side::rows, without.weights()))
      return Finding{{"bias"}, "the bias is indexed along the other axis"};
  }
  return std::nullopt;
}

// With too few equations to solve for a tensor, the output still shows whether it follows its ups and downs.
std::optional<Finding> uncorrelated_tensors(Scene& scene) {
  const Sheet& sheet = scene.sheet();
  const Formula& formula = scene.formula();
  std::optional<Finding> best;
  double most = 6;
  std::vector<std::vector<std::size_t>> sets{formula.factors()};
  for (std::size_t index = 2; index < formula.ingredients.size(); ++index) sets.push_back({index});
  for (const std::vector<std::size_t>& set : sets) {
    if (set.empty() || !formula.ingredients[set[0]].given) continue;
    Formula flat = formula;
    for (const std::size_t index : set)
      flat.ingredients[index] =
          formula.ingredients[index].fixed_at(formula.ingredients[index].given->spread.mean);
    Doubles features;
    features.add_row(sheet.products());
    features.add_row(sheet.change_by(flat));
    const NormalEquations::Solution fit = sheet.regress(features);
    const double score = fit.coefficients[1] / fit.errors[1];
    if (score <= most || fit.coefficients[1] < 0.2 || 1 + fit.coefficients[0] < 6 * fit.errors[0]) continue;
    most = score;
    const Ingredient& own = formula.ingredients[set[0]];

    constexpr std::array ids{"",     "zero-point",   "scale-index", "scale-index",
                             "bias", "wrong-stride", "wrong-stride"};
    best = {{ids.at(static_cast<std::size_t>(own.role))},
            fmt::format("the output has the right products, but does not follow {}, which must have come "
                        "from other places",
                        set.size() > 1 ? "the scales" : own.name)};
  }
  return best;
}

}  // namespace lastbit::internal::diagnose
