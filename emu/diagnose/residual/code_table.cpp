// An operand whose codes stand for other numbers: the output is regressed on each code's share of the sum.
#include <fmt/core.h>

#include "diagnose/residual/pairs.hpp"

namespace lastbit::internal::diagnose {
namespace {

// Codes of one byte are classes of their own, and wider ones go by sign and exponent.
std::map<double, std::vector<double>> sums_by_class(Scene& scene, std::size_t index) {
  const Ingredient& own = scene.formula().ingredients[index];

  const Sheet& sheet = scene.small_sheet();
  const Indices& lines = sheet.area().lines(own.side);
  const bool by_code = own.numbers().format().bytes() == 1;
  const Doubles ones =
      scaled_lines_of(scene.formula().with(index, own.fixed_at(1)), own.side, sheet.slab(), lines).values;
  const Doubles none =
      scaled_lines_of(scene.formula().with(index, own.fixed_at(0)), own.side, sheet.slab(), lines).values;
  const Doubles partners =
      sheet.lines(own.side == Side::rows ? Side::columns : Side::rows)->values.transposed();
  const std::int64_t columns = std::ssize(sheet.area().columns);
  std::map<double, std::vector<double>> classes;
  for (std::int64_t line = 0; line < ones.rows; ++line) {
    for (std::int64_t k = 0; k < scene.problem().k; ++k) {
      const double value = own.at(sheet.slab(), lines[line], k).value_or(0);
      if (!std::isfinite(value) || (!by_code && value == 0)) continue;
      std::vector<double>& feature =
          classes[by_code ? value : std::copysign(std::exp2(std::logb(value)), value)];
      feature.resize(sheet.size());
      const double slope = (ones[line][k] - none[line][k]) * (by_code ? 1 : value);
      for (std::int64_t partner = 0; partner < partners.columns; ++partner)
        feature[own.side == Side::rows ? line * columns + partner : partner * columns + line] +=
            slope * partners[k][partner];
    }
  }
  scene.budget().spend(static_cast<double>(ones.values.size()) * static_cast<double>(60 + partners.columns));
  return classes;
}

std::optional<Finding> operand_table(Scene& scene, std::size_t index) {
  const Ingredient& own = scene.formula().ingredients[index];
  const Format& format = own.numbers().format();
  const bool by_code = format.bytes() == 1;
  const Sheet& sheet = scene.small_sheet();
  const std::map<double, std::vector<double>> classes = sums_by_class(scene, index);
  if (3 * std::ssize(classes) > 2 * sheet.equations() || classes.empty()) return std::nullopt;
  Doubles features;
  for (const auto& entry : classes)
    features.add_row(
        sheet.weighted([&](std::int64_t i) { return sheet.predicted()[i].gain * entry.second[i]; }));
  scene.budget().spend(NormalEquations::cost(features.rows, features.columns));
  const NormalEquations::Solution fit = sheet.regress(features, sheet.noise() / 2);
  if (fit.rms > std::max(sheet.noise(), rms_of(sheet.residual()) / (by_code ? 32 : 3)) ||
      rms_of(sheet.residual()) < 2 * sheet.noise())
    return std::nullopt;
  std::vector<Pair> all;
  std::vector<Pair> wrong;
  for (std::size_t c = 0; const auto& entry : classes) {
    const double unit = by_code ? 1 : entry.first;
    all.push_back(
        {entry.first, entry.first + unit * fit.coefficients[c], std::abs(unit) * fit.errors[c], {}});
    if (std::abs(fit.coefficients[c]) > 6 * fit.errors[c]) wrong.push_back(all.back());
    ++c;
  }
  if (wrong.empty() ||
      std::ranges::all_of(all, [](const Pair& one) { return std::abs(one.used) < 6 * one.error; }))
    return std::nullopt;
  const Pair worst =
      std::ranges::max(wrong, {}, [](const Pair& one) { return std::abs(one.used - one.right) / one.error; });
  const double normal = format.is_float() ? std::ldexp(1, format.min_exponent()) : 0;
  const bool are_flushed = std::ranges::all_of(wrong, [&](const Pair& one) {
    return std::abs(one.right) < normal && std::abs(one.used) < 6 * one.error;
  });
  return Finding{{are_flushed ? "flushed-subnormals" : "wrong-format"},
                 fmt::format("some numbers of {} are decoded wrongly, such as {:.6g}, which counts as {:.4g}",
                             own.name, worst.right, simplest_near(worst.used, worst.error)),
                 sketch_of_pairs(own.name, all)};
}

}  // namespace

std::optional<Finding> code_table(Scene& scene) {
  for (const std::size_t index : {1, 0}) {
    if (scene.problem().k > 4096 && !scene.budget().allows_more()) break;
    if (const std::optional<Finding> finding = operand_table(scene, index)) return finding;
  }
  return std::nullopt;
}

}  // namespace lastbit::internal::diagnose
