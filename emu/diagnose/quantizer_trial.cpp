#include "diagnose/quantizer_trial.hpp"

#include "ops/blocks.hpp"
#include "support/interrupt.hpp"

namespace lastbit::internal::diagnose {
namespace {

// Legal recipes differ in a few elements of a thousand.
constexpr std::int64_t sampled_blocks = 256;
constexpr std::int64_t sampled_elements = 1 << 14;

bool same_element(std::uint64_t one, std::uint64_t other, const Format& format) {
  return one == other || (decode(one, format).is_nan() && decode(other, format).is_nan());
}

// 16-bit arithmetic on the elements is natural only beside scales in that format.
bool goes_with(Precision work, const ScaleSteps& scale) {
  return !is_narrow(work) || work == scale.work || work == scale.stored;
}

// The choice with the fewest misses in an evenly spaced sample of 0 to `count` - 1.
template <typename Choice, typename Misses>
Choice least_missing(const std::vector<Choice>& choices, std::int64_t count, std::int64_t sampled,
                     const Misses& misses) {
  const std::int64_t step = (count / sampled) | 1;
  const Choice* best = &choices.front();
  std::int64_t fewest = std::numeric_limits<std::int64_t>::max();
  for (const Choice& choice : choices) {
    std::int64_t sum = 0;
    for (std::int64_t i = 0; i < count && sum < fewest; i += step) sum += misses(choice, i);
    if (sum < fewest) std::tie(best, fewest) = std::pair(&choice, sum);
  }
  return *best;
}

}  // namespace

QuantizerInput::QuantizerInput(const Tensor& input, const Scheme& of, const QuantizeOptions& stated)
    : scheme(of),
      options(stated),
      blocked(input, of, stated.axis),
      scale_shape(of.scale_shape(blocked.values.shape())),
      is_contiguous(input.is_contiguous()) {
  for_each_block_row(
      scheme, blocked.values.shape(),
      [&](std::int64_t block, std::int64_t first, std::int64_t end) { runs.push_back({block, first, end}); });
  // Arrays of NumPy often hold 16-bit values in f32.
  for (const Precision precision : {Precision::bf16, Precision::f16}) {
    std::int64_t i = input.format() == format_of(precision) ? input.size() : 0;
    while (i < input.size() && same_number(rounded_to(value(i), precision), value(i))) ++i;
    if (i == input.size()) narrow.push_back(precision);
  }
}

float QuantizerInput::value(std::int64_t index) const {
  return load_word<float>(blocked.values.data(), index);
}

bool same_number(double one, double other) { return one == other || (std::isnan(one) && std::isnan(other)); }

bool holds_everywhere(std::int64_t count, std::vector<std::int64_t>& telling,
                      const std::function<bool(std::int64_t)>& holds) {
  constexpr std::int64_t poll_period = 4096;
  if (!std::ranges::all_of(telling, std::cref(holds))) return false;
  for (std::int64_t i = 0; i < count; ++i) {
    if (i % poll_period == 0) Interruptible::poll();
    if (holds(i)) continue;
    telling.push_back(i);
    return false;
  }
  return true;
}

bool QuantizerTrial::is_open_scale(std::int64_t block) const {
  if (strict_) return false;
  const float largest = input_.blocked.ranges[block].largest();
  const double scale = got_.scales[block];
  const bool is_given = input_.options.tensor_scale && input_.scheme.has_float_scales();
  if (largest == 0) return std::isfinite(scale) && !is_given;
  // Only MX takes these, and its specification leaves them open. The largest f32 needs 2^127 / 2^15.
  return !std::isfinite(largest) && (std::isnan(scale) || scale >= 0x1p112);
}

bool QuantizerTrial::are_open_elements(const BlockRun& run) const {
  const double scale = got_.scales[run.block];
  if (std::isnan(scale)) return true;
  if (strict_ || (scale != 0 && std::isfinite(input_.blocked.ranges[run.block].largest()))) return false;
  for (std::int64_t i = run.first; i < run.end; ++i) {
    const Number element = decode(got_.elements[i], input_.scheme.element);
    if (std::isnan(input_.value(i)) ? !element.is_nan() : scale == 0 && !element.is_finite()) return false;
  }
  return true;
}

ScaledBlock QuantizerTrial::block_in_output(const ScaleSteps& steps, std::int64_t block) const {
  ScaledBlock made = scaled_block(input_.scheme, steps, input_.blocked.ranges[block]);
  if (made.scale != got_.scales[block]) made = with_scale(made, got_.scales[block], steps.top);
  made.zero = got_.zeros[block];
  return made;
}

bool QuantizerTrial::gives_scale(const ScaleSteps& steps, std::int64_t block) const {
  return is_open_scale(block) ||
         same_number(scaled_block(input_.scheme, steps, input_.blocked.ranges[block]).scale,
                     got_.scales[block]);
}

bool QuantizerTrial::gives_zero(const QuantizerRecipe& recipe, std::int64_t block) const {
  return (is_open_scale(block) && std::isfinite(got_.zeros[block])) ||
         zero_point(input_.scheme, recipe.zero, block_in_output(recipe.scale, block)) == got_.zeros[block];
}

std::int64_t QuantizerTrial::misses_in(const QuantizerRecipe& recipe, const BlockRun& run,
                                       std::int64_t enough) const {
  if (are_open_elements(run)) return 0;
  const ElementScaler scaler(input_.scheme, recipe, block_in_output(recipe.scale, run.block));
  std::int64_t misses = 0;
  for (std::int64_t i = run.first; i < run.end && misses < enough; ++i)
    misses += same_element(scaler.code(input_.value(i)), got_.elements[i], input_.scheme.element) ? 0 : 1;
  return misses;
}

bool QuantizerTrial::gives_scales(const ScaleSteps& steps) {
  return holds_everywhere(std::ssize(got_.scales), telling_blocks_,
                          [&](std::int64_t block) { return gives_scale(steps, block); });
}

bool QuantizerTrial::gives_zeros(const QuantizerRecipe& recipe) {
  return holds_everywhere(std::ssize(got_.zeros), telling_blocks_,
                          [&](std::int64_t block) { return gives_zero(recipe, block); });
}

bool QuantizerTrial::gives_elements(const QuantizerRecipe& recipe) {
  return holds_everywhere(std::ssize(input_.runs), telling_runs_,
                          [&](std::int64_t run) { return misses_in(recipe, input_.runs[run], 1) == 0; });
}

bool QuantizerTrial::gives_all(const QuantizerRecipe& recipe) {
  return gives_scales(recipe.scale) && gives_zeros(recipe) && gives_elements(recipe);
}

std::vector<ScaleSteps> QuantizerTrial::fitting_scales(const RecipeChoices& choices) {
  std::vector<ScaleSteps> found;
  for (ScaleSteps steps : choices.scales) {
    for (const ScaleSteps::Floor& floor : choices.floors) {
      steps.floor = floor;
      if (!gives_scales(steps)) continue;
      found.push_back(steps);
      break;
    }
  }
  return found;
}

std::optional<QuantizerRecipe> QuantizerTrial::fitting_recipe(std::span<const ScaleSteps> scales,
                                                              const RecipeChoices& choices) {
  for (const ScaleSteps& scale : scales) {
    QuantizerRecipe recipe{.scale = scale};
    const auto fits_elements = [&](const ElementSteps& steps) {
      recipe.element = steps;
      return goes_with(steps.work, scale) && gives_elements(recipe);
    };
    const auto fits_zeros = [&](const ZeroSteps& steps) {
      recipe.zero = steps;
      return goes_with(steps.work, scale) && gives_zeros(recipe);
    };
    if (std::ranges::any_of(choices.elements, fits_elements) &&
        std::ranges::any_of(choices.zeros, fits_zeros))
      return recipe;
  }
  return std::nullopt;
}

QuantizerRecipe QuantizerTrial::nearest_recipe(const RecipeChoices& choices) {
  const std::int64_t blocks = std::ssize(got_.scales);
  const std::int64_t runs = std::ssize(input_.runs);
  const std::int64_t sampled_runs = std::max<std::int64_t>(sampled_elements / input_.runs.front().end, 1);
  const auto element_misses = [&](const QuantizerRecipe& recipe, std::int64_t index) {
    const BlockRun& run = input_.runs[index];
    return goes_with(recipe.element.work, recipe.scale) ? misses_in(recipe, run, sampled_elements)
                                                        : run.end - run.first;
  };
  const std::vector<ScaleSteps> fitting = fitting_scales(choices);
  QuantizerRecipe recipe{
      .scale = least_missing(
          fitting.empty() ? choices.scales : fitting, blocks, sampled_blocks,
          [&](const ScaleSteps& steps, std::int64_t block) { return gives_scale(steps, block) ? 0 : 1; })};
  recipe.element =
      least_missing(choices.elements, runs, sampled_runs, [&](const ElementSteps& steps, std::int64_t run) {
        return element_misses({.scale = recipe.scale, .element = steps}, run);
      });
  // Scales that are stored alike may differ before they are rounded.
  if (!fitting.empty()) {
    recipe.scale = least_missing(fitting, runs, sampled_runs, [&](const ScaleSteps& steps, std::int64_t run) {
      return element_misses({.scale = steps, .element = recipe.element}, run);
    });
  }
  // By their distance, since fractional ones seldom agree to the last bit.
  recipe.zero =
      least_missing(choices.zeros, blocks, sampled_blocks, [&](const ZeroSteps& steps, std::int64_t block) {
        const double zero = zero_point(input_.scheme, steps, block_in_output(recipe.scale, block));
        return (zero == got_.zeros[block] ? 0 : 1) +
               (std::abs(zero - got_.zeros[block]) < 0.25 ? 0 : sampled_blocks);
      });
  return recipe;
}

QuantizerOutput QuantizerTrial::output_of(const QuantizerRecipe& recipe) const {
  QuantizerOutput output = got_;
  output.tensor_scale = recipe.scale.tensor_scale;
  for (const BlockRun& run : input_.runs) {
    ScaledBlock block = block_in_output(recipe.scale, run.block);
    if (!is_open_scale(run.block) || !std::isfinite(block.zero)) {
      block = scaled_block(input_.scheme, recipe.scale, input_.blocked.ranges[run.block]);
      block.zero = zero_point(input_.scheme, recipe.zero, block);
    }
    output.scales[run.block] = block.scale;
    output.zeros[run.block] = block.zero;
    if (same_number(block.scale, got_.scales[run.block]) && are_open_elements(run)) continue;
    const ElementScaler scaler(input_.scheme, recipe, block);
    for (std::int64_t i = run.first; i < run.end; ++i) {
      const std::uint64_t code = scaler.code(input_.value(i));
      if (!same_element(code, got_.elements[i], input_.scheme.element))
        output.elements[i] = static_cast<std::uint8_t>(code);
    }
  }
  return output;
}

}  // namespace lastbit::internal::diagnose
