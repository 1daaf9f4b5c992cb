#include "diagnose/quantizer_faults.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "diagnose/quantizer_choices.hpp"
#include "diagnose/quantizer_layouts.hpp"
#include "diagnose/words.hpp"
#include "format/names.hpp"
#include "support/text.hpp"

namespace lastbit::internal::diagnose {
namespace {

constexpr std::size_t most_quantizer_causes = 3;
constexpr std::size_t telling_significands = 8;

// Each fault changes every legal choice alike, or is undone in the output. Then the search runs again.
class QuantizerFaultSearch {
 public:
  QuantizerFaultSearch(const QuantizerInput& input, const QuantizerOutput& got)
      : input_(input),
        got_(got),
        trial_(input, got),
        legal_(legal_choices(input, got, input.options)),
        legal_scales_(trial_.fitting_scales(legal_)) {}

  // Of the faults that stay within the bounds, only this one shows itself. Ties that go inward also come from
  // a scale that is a hair too large, as m*(1/448) is. An integer's ties may go any way.
  std::vector<Report::Cause> run_within_bounds() {
    if (input_.scheme.element.is_float()) try_rounding(named_modes[2]);
    return causes_;
  }

  std::vector<Report::Cause> run(const std::vector<double>& swizzled) {
    if (legal_scales_.empty()) {
      for_each_scale_layout(input_, got_, swizzled, std::bind_front(&QuantizerFaultSearch::try_undone, this));
      if (causes_.empty()) try_unstated_options();
      if (causes_.empty() && input_.scheme.kind == Scheme::Kind::mx) try_mx_rules();
      if (causes_.empty() && input_.scheme.kind != Scheme::Kind::mx) try_scale_rules();
    } else {
      try_element_rules();
      if (causes_.empty())
        for_each_element_layout(input_, got_, std::bind_front(&QuantizerFaultSearch::try_undone, this));
    }
    return causes_;
  }

 private:
  [[nodiscard]] bool is_full() const { return causes_.size() >= most_quantizer_causes; }

  void add(std::string id, std::string message, std::string flags = {}) {
    causes_.push_back(
        {.id = std::move(id), .message = std::move(message), .confirmed = true, .flags = std::move(flags)});
  }

  void try_undone(std::string_view id, const std::string& message, const QuantizerOutput& undone) {
    if (is_full()) return;
    QuantizerTrial trial(input_, undone);
    const RecipeChoices choices = legal_choices(input_, undone, input_.options);
    const bool same_scales = undone.scales == got_.scales && undone.tensor_scale == got_.tensor_scale;
    if (trial.fitting_recipe(same_scales ? legal_scales_ : trial.fitting_scales(choices), choices))
      add(std::string(id), message);
  }

  // The elements follow the faulty scales, or else the right ones. Rules that fit too would say the same.
  void try_scales(const std::string& message, const std::function<void(ScaleSteps&)>& change) {
    if (!causes_.empty()) return;
    RecipeChoices choices = legal_;
    std::ranges::for_each(choices.scales, change);
    const std::vector<ScaleSteps> scales = trial_.fitting_scales(choices);
    if (trial_.fitting_recipe(scales, choices)) {
      add("rounded-scales", message);
      return;
    }
    for (ElementSteps& steps : choices.elements) steps.basis = ElementSteps::Basis::raw;
    if (trial_.fitting_recipe(scales, choices))
      add("rounded-scales", message + ", after the elements were made");
  }

  void try_elements(std::string id, std::string message, const std::function<void(ElementSteps&)>& change) {
    if (is_full()) return;
    RecipeChoices choices = legal_;
    std::ranges::for_each(choices.elements, change);
    if (trial_.fitting_recipe(legal_scales_, choices)) add(std::move(id), std::move(message));
  }

  // A legal quantiser, but not the one that was stated.
  void try_unstated_options() {
    const Scheme& scheme = input_.scheme;
    const auto fit = [&](const QuantizeOptions& options) {
      const RecipeChoices choices = legal_choices(input_, got_, options);
      return trial_.fitting_recipe(trial_.fitting_scales(choices), choices);
    };
    if (const std::optional<QuantizerRecipe> other = fit({})) {
      const bool is_mx = scheme.kind == Scheme::Kind::mx;
      add("rounded-scales",
          fmt::format("the scales follow {}, and not what was stated", scale_text(scheme, other->scale)),
          is_mx ? fmt::format("--scale-rule {}", choice_name(other->scale.rule, scale_rule_names)) : "");
      return;
    }
    const auto scale = static_cast<float>(got_.scales.front());
    if (scheme.block_rows == Scheme::whole && scheme.zeros != Scheme::Zeros::fitted && scale > 0 &&
        std::isfinite(scale) && fit({.tensor_scale = scale})) {
      add("rounded-scales",
          "the elements fit the scale, but it does not come from the largest magnitude; state it if it is "
          "static",
          fmt::format("--tensor-scale {}", scale));
    }
  }

  void try_mx_rules() {
    const double top = legal_.scales.front().top;
    for (const auto& [mode, name] :
         {std::pair(Rounding::down, "floor"), std::pair(Rounding::nearest_even, "round")}) {
      try_scales(fmt::format("log2 of the scale is {}(log2(m/{})), so blocks may saturate", name, top),
                 [direction = mode](ScaleSteps& steps) {
                   steps.rule = ScaleRule::rceil;
                   steps.power_of_two = direction;
                 });
    }
    try_scales("log2 m is rounded to the nearest whole number", [](ScaleSteps& steps) {
      steps.rule = ScaleRule::floor;
      steps.power_of_two = Rounding::nearest_even;
    });
    for (const int shift : {-1, 1, -2, 2, std::ilogb(top)}) {
      try_scales(fmt::format("every scale's exponent is off by {:+}", shift),
                 [&](ScaleSteps& steps) { steps.factor = std::ldexp(1, shift); });
    }
    try_overlooked_signs();
  }

  void try_overlooked_signs() {
    try_scales("the scale comes from the highest value, and not the largest magnitude",
               [](ScaleSteps& steps) { steps.span = ScaleSteps::Span::highest; });
  }

  void try_scale_rules() {
    for (const NamedMode& named : {named_modes[5], named_modes[4], named_modes[0]}) {
      const std::string_view words = named.mode == Rounding::nearest_even ? "to nearest" : named.words;
      try_scales(fmt::format("each scale is rounded {}, to a power of two", words),
                 [&](ScaleSteps& steps) { steps.power_of_two = named.mode; });
    }
    if (input_.scheme.kind == Scheme::Kind::nvfp4) {
      for (const NamedMode& named : {named_modes[1], named_modes[5], named_modes[2]}) {
        try_scales(fmt::format("the scales are rounded {}", named.words),
                   [&](ScaleSteps& steps) { steps.narrowing = named.mode; });
      }
    } else {
      for (const Precision narrow : {Precision::bf16, Precision::f16}) {
        try_scales(fmt::format("the scales are rounded to {}", format_of(narrow).name),
                   [&](ScaleSteps& steps) { steps.stored = narrow; });
      }
    }
    const double right = legal_.scales.front().top;
    for (const double top :
         {448.0, 240.0, 224.0, 57344.0, 256.0, 255.0, 127.0, 16.0, 15.0, 8.0, 7.0, 6.0, 4.0, 1.0}) {
      try_scales(fmt::format("the scales divide by {}, and not by {}", top, right),
                 [&](ScaleSteps& steps) { steps.top = top; });
    }
    try_overlooked_signs();
  }

  void try_rounding(const NamedMode& named) {
    try_elements("output-rounding", fmt::format("the elements are rounded {}", named.words),
                 [&](ElementSteps& steps) {
                   steps.round = named.mode;
                   steps.adds_half = false;
                 });
  }

  void try_element_rules() {
    const Format& element = input_.scheme.element;
    for (const NamedMode& named : std::span(named_modes).subspan(1)) try_rounding(named);
    for (const Precision narrow : {Precision::bf16, Precision::f16}) {
      try_elements("double-rounding",
                   fmt::format("the elements are rounded to {} first", format_of(narrow).name),
                   [&](ElementSteps& steps) { steps.through = narrow; });
    }
    try_elements("overflow-policy",
                 fmt::format("elements beyond the range of {} {}, where they should saturate", element.name,
                             element.is_float() ? "are not finite" : "wrap around"),
                 [](ElementSteps& steps) { steps.saturates = false; });
    try_elements("flushed-subnormals", "subnormal elements become zero",
                 [](ElementSteps& steps) { steps.flushes = true; });
    try_elements("nan-policy",
                 "a block of zeros is divided by its scale of 0, which gives NaNs; put a floor on the scale",
                 [](ElementSteps& steps) { steps.keeps_nan = true; });
    try_elements("rounded-scales", "the elements were made before their scales were rounded",
                 [](ElementSteps& steps) { steps.basis = ElementSteps::Basis::raw; });
    if (input_.scheme.zeros != Scheme::Zeros::fitted) return;
    try_elements("zero-point",
                 "the elements count from the block's lowest value, and not from the rounded zero point",
                 [](ElementSteps& steps) { steps.form = ElementSteps::Form::shift; });
  }

  const QuantizerInput& input_;
  const QuantizerOutput& got_;
  QuantizerTrial trial_;
  RecipeChoices legal_;
  std::vector<ScaleSteps> legal_scales_;
  std::vector<Report::Cause> causes_;
};

}  // namespace

std::vector<Report::Cause> quantizer_faults(const QuantizerInput& input, const QuantizerOutput& got,
                                            const std::vector<double>& swizzled) {
  return QuantizerFaultSearch(input, got).run(swizzled);
}

std::vector<Report::Cause> faults_within_bounds(const QuantizerInput& input, const QuantizerOutput& got,
                                                const QuantizerOutput& golden) {
  // Under one scale, an approximate reciprocal moves every tie the same way.
  std::set<double> significands;
  for (const BlockRun& run : input.runs) {
    const auto first = got.elements.begin() + run.first;
    if (std::equal(first, first + (run.end - run.first), golden.elements.begin() + run.first)) continue;
    int exponent = 0;
    significands.insert(std::frexp(got.scales[run.block], &exponent));
  }
  if (significands.size() < telling_significands) return {};
  return QuantizerFaultSearch(input, got).run_within_bounds();
}

}  // namespace lastbit::internal::diagnose
