// NaNs and infinities give no equation. Where they lie, and what was large there, must tell the cause.
#include <fmt/core.h>

#include "diagnose/residual/scene.hpp"
#include "diagnose/words.hpp"
#include "support/integer.hpp"

namespace lastbit::internal::diagnose {
namespace {

constexpr double largest_f16 = 65504;

// Without the scales of some sides: bit 0 for A's, and bit 1 for B's.
Formula unscaled(Formula formula, unsigned sides) {
  for (const std::size_t index : formula.factors()) {
    Ingredient& factor = formula.ingredients[index];
    if ((sides >> (factor.side == Side::rows ? 0 : 1)) % 2 == 1) factor = factor.fixed_at(1);
  }
  if (sides == 3) formula.problem.epilogue.alpha.reset();
  formula.problem.epilogue.out_scale.reset();
  return formula;
}

// The largest that a product or a running sum gets.
double peak_of(const Sheet& sheet, std::int64_t index) {
  const Place at = sheet.place(index);
  const std::vector a = scaled_lines_of(sheet.formula(), Side::rows, sheet.slab(), {at.row}).values.values;
  const std::vector b =
      scaled_lines_of(sheet.formula(), Side::columns, sheet.slab(), {at.entry}).values.values;
  double sum = 0;
  double peak = 0;
  for (std::size_t k = 0; k < a.size(); ++k)
    peak = std::max({peak, std::abs(sum += a[k] * b[k]), std::abs(a[k] * b[k])});
  return peak * std::abs(sheet.predicted()[index].gain);
}

// Whether the elements that are not finite are those in which something passed the range of f16.
std::optional<Finding> overflow_on_the_way(Scene& scene, const Area& specials) {
  const Residual& residual = scene.residual();
  const std::int64_t side = std::clamp<std::int64_t>((1 << 16) / scene.problem().k, 8, 32);

  Area area = residual.slab_at({specials.batch, specials.rows[0], 0}).thinned(side / 2, side / 2);
  std::ranges::copy(specials.rows, std::back_inserter(area.rows));
  std::ranges::copy(specials.columns, std::back_inserter(area.columns));
  const bool has_blocks = std::ranges::any_of(
      scene.formula().all_of(Ingredient::Role::scale),
      [&](std::size_t index) { return scene.formula().ingredients[index].span < scene.problem().k; });
  std::optional<Finding> finding;
  for (unsigned sides = scene.formula().factors().empty() ? 3 : 0; sides < 4; ++sides) {
    const Sheet sheet = residual.sheet(unscaled(scene.formula(), sides), area);
    scene.budget().spend(3 * static_cast<double>(sheet.size() * scene.problem().k));
    std::array<std::array<double, 2>, 2>
        by_peak{};  // By whether it is finite, and whether its peak is large.
    std::int64_t unlike_total = 0;
    for (std::int64_t i = 0; i < sheet.size(); ++i) {
      const bool is_finite = std::isfinite(sheet.got()[i]);
      if (!std::isfinite(residual.golden()(sheet.place(i)))) continue;
      ++by_peak[is_finite ? 1 : 0][peak_of(sheet, i) > 0.7 * largest_f16 ? 1 : 0];
      const double total = std::abs(sheet.predicted()[i].gain * sheet.predicted()[i].sum) / largest_f16;
      unlike_total += (is_finite ? total > 1.002 : total < 0.998) ? 1 : 0;
    }
    const auto large_share = [&](std::size_t kind) {
      return by_peak[kind][1] / (by_peak[kind][0] + by_peak[kind][1] + 0x1p-20);
    };
    if (large_share(0) < 0.75 || large_share(1) > 0.9 * large_share(0)) continue;
    if (unlike_total == 0 && !has_blocks && by_peak[1][0] + by_peak[1][1] > 0)
      return Finding{{"output-rounding"},
                     "the sum is cast to f16 before it is scaled, and overflows where it is beyond 65,504"};
    finding = {
        {"narrow-accumulator"},
        "the results are not finite where a product or a running sum is beyond 65,504, the range of f16"};
  }
  return finding;
}

// Tiles that were never written are whole tiles, or what is left after them.
bool is_tiled(const Indices& lines, std::int64_t extent) {
  constexpr std::int64_t least_tile = 8;
  return std::ranges::all_of(
      runs_of_equal({0, std::ssize(lines)}, [&](std::int64_t i) { return lines[i] - i; }),
      [&](const Span& run) {
        const std::int64_t end = lines[run.end() - 1] + 1;
        const std::int64_t tile = end == extent && run.count < least_tile && extent % 2 == 1 ? 2 : least_tile;
        return lines[run.first] % tile == 0 && (end % tile == 0 || end == extent);
      });
}

std::optional<Finding> spread_from_elsewhere(Scene& scene) {
  const Area& area = scene.area();
  const Area slab = scene.residual().slab_at(scene.sheet().place(0));
  const Problem& problem = scene.problem();
  const bool whole_rows = area.columns == slab.columns;
  const bool whole_columns = area.rows == slab.rows;
  const Sheet& sheet = scene.sheet();
  const auto specials =
      std::ranges::count_if(sheet.got(), [](double value) { return !std::isfinite(value); });
  if (2 * specials < sheet.size() || (!whole_rows && !whole_columns && area.size() < 16))
    return Finding{
        {"stale-terms"},
        "scattered results are not finite, as when the sums are added to memory that was never cleared"};
  const bool is_odd_lines = whole_rows != whole_columns && (whole_rows ? !is_tiled(area.rows, problem.m)
                                                                       : !is_tiled(area.columns, problem.n));
  const bool is_all = scene.residual().bad().count == scene.residual().got().size();
  if (scene.residual().request().conv || problem.group_ends || problem.k % (is_odd_lines ? 256 : 128) == 0 ||
      (!is_odd_lines && !is_all))
    return std::nullopt;
  return Finding{
      {"extra-terms"},
      fmt::format("{} not finite, and K = {} ends within a tile; zero times a NaN from past the end is a NaN",
                  is_all ? "all results are" : "the results in whole lines are", problem.k)};
}

}  // namespace

std::optional<Finding> special_values(Scene& scene) {
  const Residual& residual = scene.residual();
  const Format& format = scene.problem().out_format;
  std::array<std::int64_t, 3> counts{};  // Where got, golden or an input is not finite.
  const Indices bad = residual.bad().some(4096);
  Area specials;  // In one slab.
  for (const std::int64_t index : bad) {
    const Place at = residual.got().place(index);
    const double want = residual.golden()(at);
    const bool overflows = !std::isfinite(want) || std::abs(want) == largest_value_of(format);
    const bool is_in_slab = specials.rows.empty() ||
                            (at.matrix == specials.batch &&
                             scene.problem().group_of(at.row) == scene.problem().group_of(specials.rows[0]));
    if (!overflows && !std::isfinite(residual.got()(at)) && is_in_slab && specials.rows.size() < 16) {
      specials.batch = at.matrix;
      specials.rows.push_back(at.row);
      specials.columns.push_back(at.entry);
    }
    if (overflows || !std::isfinite(residual.got()(at)))
      ++counts[overflows ? (std::isfinite(residual.expected(at).size) ? 1 : 2) : 0];
  }
  if (10 * counts[2] > 9 * std::ssize(bad))
    return Finding{{"nan-policy"},
                   "only the results that a NaN or an infinity of the inputs reaches are wrong"};
  if (10 * counts[1] > 9 * std::ssize(bad))
    return Finding{{"overflow-policy"},
                   fmt::format("only the results beyond the range of {} are wrong", format.name)};
  if (counts[0] == 0) return std::nullopt;
  if (const std::optional<Finding> overflow = overflow_on_the_way(scene, specials)) return overflow;
  return 10 * counts[0] > 9 * std::ssize(bad) ? spread_from_elsewhere(scene) : std::nullopt;
}

}  // namespace lastbit::internal::diagnose
