// Whether a recipe gives a quantiser's output. Scales are judged by the input, and zero points and elements
// by the output's own scales, so the three are searched apart.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "ops/recipe.hpp"

namespace lastbit::internal::diagnose {

/// Consecutive elements that share a scale.
struct BlockRun {
  std::int64_t block = 0;
  std::int64_t first = 0;
  std::int64_t end = 0;
};

struct QuantizerInput {
  QuantizerInput(const Tensor& input, const Scheme& of, const QuantizeOptions& stated);

  [[nodiscard]] float value(std::int64_t index) const;

  Scheme scheme;
  QuantizeOptions options;
  BlockedValues blocked;
  Shape scale_shape;
  std::vector<BlockRun> runs;
  std::vector<Precision> narrow;  ///< The 16-bit formats that hold every value; bf16 first.
  bool is_contiguous;             ///< As the caller holds it.
  bool refuse_power_of_two = false;
};

/// In the order of the input's values and blocks.
struct QuantizerOutput {
  std::vector<std::uint8_t> elements{};
  std::vector<double> scales{};
  std::vector<double> zeros{};  ///< 0 where there are none.
  double tensor_scale = 1;
  Precision stored = Precision::f32;  ///< Of the scales.
};

/// Any NaN stands for any other.
[[nodiscard]] bool same_number(double one, double other);

/// What a search may choose from. Every scale is tried with every floor.
struct RecipeChoices {
  std::vector<ScaleSteps> scales{};
  std::vector<ScaleSteps::Floor> floors{};
  std::vector<ZeroSteps> zeros{};
  std::vector<ElementSteps> elements{};
};

class QuantizerTrial {
 public:
  /// Unless `strict`, what no legal recipe settles may be anything harmless: the scale of a block of zeros,
  /// for example.
  QuantizerTrial(const QuantizerInput& input, const QuantizerOutput& got, bool strict = false)
      : input_(input), got_(got), strict_(strict) {}

  [[nodiscard]] bool gives_scales(const ScaleSteps& steps);
  [[nodiscard]] bool gives_zeros(const QuantizerRecipe& recipe);
  [[nodiscard]] bool gives_elements(const QuantizerRecipe& recipe);
  [[nodiscard]] bool gives_all(const QuantizerRecipe& recipe);

  /// The choices that give every scale, each with the first floor that does.
  [[nodiscard]] std::vector<ScaleSteps> fitting_scales(const RecipeChoices& choices);
  /// The first recipe on one of these scales that gives every zero point and element.
  [[nodiscard]] std::optional<QuantizerRecipe> fitting_recipe(std::span<const ScaleSteps> scales,
                                                              const RecipeChoices& choices);
  /// The choices that are right most often in a sample; the earliest, among equals.
  [[nodiscard]] QuantizerRecipe nearest_recipe(const RecipeChoices& choices);

  /// What the recipe gives, with the output's own choice wherever that is open.
  [[nodiscard]] QuantizerOutput output_of(const QuantizerRecipe& recipe) const;

  /// Whether the block's scale in the output is one that no recipe settles, and does no harm.
  [[nodiscard]] bool is_open_scale(std::int64_t block) const;
  /// Whether the output's elements in this run cannot matter, or are right whatever their bits.
  [[nodiscard]] bool are_open_elements(const BlockRun& run) const;
  /// The block as the steps make it, but with the output's scale and zero point.
  [[nodiscard]] ScaledBlock block_in_output(const ScaleSteps& steps, std::int64_t block) const;

 private:
  [[nodiscard]] bool gives_scale(const ScaleSteps& steps, std::int64_t block) const;
  [[nodiscard]] bool gives_zero(const QuantizerRecipe& recipe, std::int64_t block) const;
  [[nodiscard]] std::int64_t misses_in(const QuantizerRecipe& recipe, const BlockRun& run,
                                       std::int64_t enough) const;

  const QuantizerInput& input_;
  const QuantizerOutput& got_;
  bool strict_;
  // Where earlier guesses failed. The next is tried there first, so that few need a whole pass.
  std::vector<std::int64_t> telling_blocks_;
  std::vector<std::int64_t> telling_runs_;
};

/// Whether `holds` for 0 to `count` - 1. It starts with `telling`, and adds the place where it fails.
[[nodiscard]] bool holds_everywhere(std::int64_t count, std::vector<std::int64_t>& telling,
                                    const std::function<bool(std::int64_t)>& holds);

}  // namespace lastbit::internal::diagnose
