#include "diagnose/quantizer_blocks.hpp"

#include <map>
#include <set>

#include "diagnose/quantizer_choices.hpp"

namespace lastbit::internal::diagnose::elementwise {
namespace {

// Relative. The first allows for arithmetic in 16 bits; the second is for faults that hide in that.
constexpr double coarse_slack = 0x1p-6;
constexpr double fine_slack = 0x1p-20;

bool is_near_scale(double got, double right, double slack) {
  return same_number(got, right) || std::abs(got - right) <= slack * std::abs(right);
}

}  // namespace

QuantizerBlocks::QuantizerBlocks(const QuantizerInput& of, const QuantizerOutput& output,
                                 QuantizerOutput golden, const QuantizerBounds& bounds)
    : input(of),
      got(output),
      right(std::move(golden)),
      unit_(std::ldexp(got.tensor_scale, of.scheme.element_exponent)) {
  make_cells();
  slack_ = input.scheme.has_float_scales() && (!input.narrow.empty() || is_narrow(got.stored)) ? coarse_slack
                                                                                               : fine_slack;
  if (bounds.scales) {
    right.scales = got.scales;
    if (bounds.zeros) right.zeros = got.zeros;
  } else if (input.options.recipe.empty()) {
    choose_right();
  }
  measure(coarse_slack);
  if (std::ranges::any_of(
          facts, [](const BlockFacts& block) { return block.has_wrong_scale || block.stored_misses > 0; }))
    return;
  if (!bounds.elements) slack_ = fine_slack;
  measure(fine_slack);
}

void QuantizerBlocks::make_cells() {
  const Format& format = input.scheme.element;
  std::set<double> values;
  for (std::size_t code = 0; code < std::size_t{1} << format.bits(); ++code) {
    cells_[code].value = to_double(code, format);
    if (std::isfinite(cells_[code].value)) values.insert(cells_[code].value);
  }
  for (Cell& cell : cells_) {
    if (!std::isfinite(cell.value)) continue;
    const auto own = values.find(cell.value);
    // Symmetric integers may leave their lowest value unused.
    const bool is_lowest = own == values.begin() || cell.value == -*values.rbegin();
    cell.low = is_lowest ? -HUGE_VAL : (cell.value + *std::prev(own)) / 2;
    cell.high = std::next(own) == values.end() ? HUGE_VAL : (cell.value + *std::next(own)) / 2;
  }
}

void QuantizerBlocks::choose_right() {
  constexpr std::int64_t sampled_runs = 512;
  const RecipeChoices legal = legal_choices(input, got, input.options);
  const std::int64_t step = (std::ssize(input.runs) / sampled_runs) | 1;
  QuantizerRecipe best{legal.scales.front(), legal.zeros.front(), legal.elements.front()};
  double most = -1;
  for (const ScaleSteps& steps : legal.scales) {
    const ScaleSteps& usual = legal.scales.front();
    if (steps.work != usual.work || steps.logarithm != usual.logarithm || steps.form != usual.form) continue;
    double score = 0;
    // The same scales in other places count too.
    std::map<double, int> surplus;
    for (std::int64_t i = 0; i < std::ssize(input.runs); i += step) {
      const BlockRun& run = input.runs[i];
      const ScaledBlock block = scaled_block(input.scheme, steps, input.blocked.ranges[run.block]);
      right.scales[run.block] = block.scale;
      right.zeros[run.block] = zero_point(input.scheme, best.zero, block);
      bool fits = true;
      for (std::int64_t j = run.first; fits && j < std::min(run.end, run.first + 128); ++j)
        fits = is_nearest(j, right, run.block);
      score += (fits ? 2 : 0) + (is_near_scale(got.scales[run.block], block.scale, slack_ / 8) ? 1 : 0);
      if (std::isfinite(block.scale + got.scales[run.block])) {
        ++surplus[block.scale];
        --surplus[got.scales[run.block]];
      }
    }
    for (const auto& [scale, count] : surplus) score -= std::abs(count) / 2.0;
    if (&steps == &usual || score > most) std::tie(most, best.scale) = std::pair(score, steps);
  }
  right = QuantizerTrial(input, got).output_of(best);
}

void QuantizerBlocks::narrow_scale(BlockFacts& block, std::int64_t index, double zero) const {
  const Cell& cell = cells_[got.elements[index]];
  const double value = input.value(index) / unit_;
  // Bounds on |value| / scale.
  const double low = value < 0 ? zero - cell.high : cell.low - zero;
  const double high = value < 0 ? zero - cell.low : cell.high - zero;
  if (!(high >= 0) || (value == 0 && low > 0)) {
    block.most = -1;
    return;
  }
  if (high > 0) block.least = std::max(block.least, std::abs(value) / high * (1 - slack_));
  if (low > 0) block.most = std::min(block.most, std::abs(value) / low * (1 + slack_));
}

void QuantizerBlocks::measure(double scale_slack) {
  facts.assign(got.scales.size(), {});
  const QuantizerTrial trial(input, got);
  const double top = highest_element(input.scheme);
  const double least = std::ranges::min(got.scales);
  for (const BlockRun& run : input.runs) {
    BlockFacts& block = facts[run.block];
    const double scale = got.scales[run.block];
    const double wanted = right.scales[run.block];
    const bool is_floor =
        scale == least && scale > wanted && worth(scale) * top <= 1e-4 && input.scheme.has_float_scales();
    block.has_wrong_scale = !is_near_scale(scale, wanted, scale_slack) && !is_floor;
    block.has_no_scale = !(std::abs(scale) > 0x1p-127);
    block.elements += run.end - run.first;
    if (!block.has_wrong_scale && trial.are_open_elements(run)) continue;
    for (std::int64_t i = run.first; i < run.end; ++i) {
      block.stored_misses += is_nearest(i, got, run.block) ? 0 : 1;
      block.right_misses += is_nearest(i, right, run.block) ? 0 : 1;
      narrow_scale(block, i, got.zeros[run.block]);
    }
  }
}

double QuantizerBlocks::scaled(std::int64_t index, const QuantizerOutput& basis, std::int64_t block) const {
  const double value = input.value(index);
  const double quotient = value == 0 ? value : value / worth(basis.scales[block]);
  return basis.zeros[block] == 0 ? quotient : quotient + basis.zeros[block];
}

bool QuantizerBlocks::is_nearest(std::int64_t index, const QuantizerOutput& basis, std::int64_t block) const {
  const Cell& cell = cells_[got.elements[index]];
  const double value = scaled(index, basis, block);
  const double zero = basis.zeros[block];
  // Integers of 8 bits lie closer together than 16-bit arithmetic may err.
  const double reach = std::min(slack_ * (std::abs(value - zero) + std::abs(zero)),
                                input.scheme.element.is_float() ? HUGE_VAL : 0.25);
  return std::isfinite(value) && value + reach >= cell.low && value - reach <= cell.high;
}

double QuantizerBlocks::cell_width(std::int64_t index) const {
  return cells_[got.elements[index]].high - cells_[got.elements[index]].low;
}

ElementMask QuantizerBlocks::mask_of(const std::function<bool(const BlockFacts&)>& holds) const {
  ElementMask mask{input.scale_shape, std::vector<bool>(facts.size())};
  for (std::size_t i = 0; i < facts.size(); ++i) mask.marked[i] = holds(facts[i]);
  mask.count = std::ranges::count(mask.marked, true);
  return mask;
}

IndexNames QuantizerBlocks::names(std::string_view along) const {
  const bool by_rows = input.options.axis == BlockAxis::last;
  return {"matrix", by_rows ? "row" : "column",
          along.empty() ? (by_rows ? "column" : "row") : std::string(along)};
}

bool is_legal_output(const QuantizerInput& input, const QuantizerOutput& output) {
  QuantizerTrial trial(input, output);
  const RecipeChoices choices = legal_choices(input, output, input.options);
  return trial.fitting_recipe(trial.fitting_scales(choices), choices).has_value();
}

std::optional<Misplacement> locate_measured(const Numbers& want, const std::vector<Measurement>& measurements,
                                            const IndexNames& names, Budget& budget) {
  constexpr double least_nats = 20;
  const auto agrees = [&](const Measurement& one, const Place& from) {
    return std::abs(want(from) - one.value) <= 3 * one.error;
  };
  // How often unrelated places agree.
  double lucky = 1;
  for (std::size_t i = 0; i < measurements.size(); ++i)
    lucky +=
        agrees(measurements[i], want.place(static_cast<std::int64_t>(i * 2654435761U % want.size()))) ? 1 : 0;
  const double nats = -std::log(lucky / static_cast<double>(measurements.size() + 1));
  const Estimate estimate(want, measurements);
  const Place extents = want.extents();
  for (const bool by_rules : {true, false}) {
    // A table would fit numbers that differ little, whatever their places.
    if (!by_rules && nats < 1.5) break;
    for (const Misplacement& guess :
         by_rules ? locate_by_rules(estimate, names, {extents.matrix, extents.row, extents.entry}, budget)
                  : locate_by_tables(estimate, names, budget)) {
      double held = 0;
      double agreeing = 0;
      for (const Measurement& one : measurements) {
        const Place from = guess.source(one.place, extents);
        if (!want.holds(from)) continue;
        ++held;
        agreeing += agrees(one, from) ? 1 : 0;
      }
      if (agreeing >= 0.95 * held && agreeing * nats >= least_nats &&
          4 * held >= static_cast<double>(measurements.size()) &&
          (guess.is_rule || guess.score.evidence >= 2 * least_nats))
        return guess;
    }
  }
  return std::nullopt;
}

}  // namespace lastbit::internal::diagnose::elementwise
