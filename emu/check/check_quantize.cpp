#include "lastbit/check_quantize.hpp"

#include "check/decide.hpp"
#include "check/difference.hpp"
#include "check/quantizer_output.hpp"
#include "diagnose/quantizer_choices.hpp"
#include "diagnose/quantizer_faults.hpp"
#include "diagnose/quantizer_residual.hpp"
#include "lastbit/cast.hpp"
#include "ops/blocks.hpp"
#include "support/fail.hpp"
#include "support/float_environment.hpp"
#include "support/text.hpp"

namespace lastbit {
namespace {

using namespace internal;
using diagnose::QuantizerInput;
using diagnose::QuantizerOutput;

// The recipe behind the golden output.
struct GoldenRecipe {
  QuantizerRecipe recipe{};
  Report::Profile profile{};
  std::string found{};  // What a search added to the stated options.
  bool strict = false;
  bool fits = false;
};

GoldenRecipe from_flagged(const diagnose::FlaggedRecipe& flagged, bool strict, bool fits) {
  const std::string& name = flagged.named.name;
  return {.recipe = flagged.named.recipe,
          .profile = {name == "default" ? "the default recipe" : name, flagged.named.evidence},
          .found = flagged.flags,
          .strict = strict,
          .fits = fits};
}

GoldenRecipe find_golden_recipe(const QuantizerInput& input, const QuantizerOutput& got,
                                const Format& format) {
  const std::vector<diagnose::FlaggedRecipe> flagged = diagnose::flagged_recipes(input, got, format);
  diagnose::QuantizerTrial strict(input, got, true);
  for (const diagnose::FlaggedRecipe& one : flagged) {
    if (strict.gives_all(one.named.recipe)) return from_flagged(one, true, true);
  }
  if (!input.options.recipe.empty()) {
    const auto same_scales = std::ranges::find_if(flagged, [&](const diagnose::FlaggedRecipe& one) {
      return strict.gives_scales(one.named.recipe.scale);
    });
    return from_flagged(same_scales == flagged.end() ? flagged.front() : *same_scales, true, false);
  }
  diagnose::QuantizerTrial trial(input, got);
  const diagnose::RecipeChoices legal = diagnose::legal_choices(input, got, input.options);
  const std::optional<QuantizerRecipe> fitting = trial.fitting_recipe(trial.fitting_scales(legal), legal);
  const QuantizerRecipe recipe = fitting ? *fitting : trial.nearest_recipe(legal);
  const std::string text = diagnose::recipe_text(input.scheme, recipe);
  return {
      .recipe = recipe,
      .profile = {text,
                  {.source = fitting ? "found by search" : "the nearest legal recipe that a search found"}},
      .found = text,
      .fits = fitting.has_value()};
}

template <typename Value>
std::int64_t count_unlike(const std::vector<Value>& got, const std::vector<Value>& golden) {
  std::int64_t count = 0;
  for (std::size_t i = 0; i < got.size(); ++i) count += diagnose::same_number(got[i], golden[i]) ? 0 : 1;
  return count;
}

// `3 of 256 scales and 70 of 8,192 elements`.
std::string unlike_parts(const QuantizerOutput& got, const QuantizerOutput& golden) {
  std::vector<std::string> parts;
  const auto add = [&](const auto& one, const auto& other, std::string_view noun) {
    if (const std::int64_t count = count_unlike(one, other); count > 0)
      parts.push_back(fmt::format("{} of {}", grouped(count), counted(std::ssize(one), noun)));
  };
  if (got.tensor_scale != golden.tensor_scale) parts.emplace_back("the tensor scale");
  add(got.scales, golden.scales, "scale");
  add(got.zeros, golden.zeros, "zero point");
  add(got.elements, golden.elements, "element");
  return join(parts, " and ");
}

// A report has one tensor: the elements, unless only another part differs.
Report measure_quantized(const QuantizerInput& input, const QuantizerOutput& got,
                         const QuantizerOutput& golden) {
  const BlockAxis axis = input.options.axis;
  const auto of_blocks = [&](const std::vector<double>& one, const std::vector<double>& other,
                             const Format& format) {
    const auto tensor = [&](const std::vector<double>& values) {
      const Tensor wide = Tensor::view(values.data(), formats::f64, input.scale_shape);
      return cast(oriented(wide, axis), format);
    };
    return measure_difference(tensor(one), tensor(other));
  };
  if (got.elements == golden.elements) {
    const Format& format = input.scheme.has_float_scales() ? format_of(got.stored) : input.scheme.scale;
    if (count_unlike(got.scales, golden.scales) > 0) return of_blocks(got.scales, golden.scales, format);
    if (count_unlike(got.zeros, golden.zeros) > 0) return of_blocks(got.zeros, golden.zeros, formats::f64);
    if (got.tensor_scale != golden.tensor_scale) {
      return measure_difference(Tensor::from_values(formats::f32, {1}, {got.tensor_scale}),
                                Tensor::from_values(formats::f32, {1}, {golden.tensor_scale}));
    }
  }
  const auto elements = [&](const QuantizerOutput& output) {
    return oriented(Tensor::view(output.elements.data(), input.scheme.element, input.blocked.values.shape()),
                    axis);
  };
  return measure_difference(elements(got), elements(golden));
}

// The output gives back the input with this many times the golden output's RMS error.
std::optional<double> quantized_error_ratio(const QuantizerInput& input, const QuantizerOutput& got,
                                            const QuantizerOutput& golden) {
  std::array<double, 256> values{};
  for (std::size_t code = 0; code < values.size(); ++code)
    values[code] = to_double(code, input.scheme.element);
  const auto squared_error = [&](const QuantizerOutput& output) {
    double sum = 0;
    for (const diagnose::BlockRun& run : input.runs) {
      const double scale =
          std::ldexp(output.scales[run.block] * output.tensor_scale, input.scheme.element_exponent);
      for (std::int64_t i = run.first; i < run.end; ++i) {
        const double error = (values[output.elements[i]] - output.zeros[run.block]) * scale - input.value(i);
        sum += error * error;
      }
    }
    return sum;
  };
  const double ratio = std::sqrt(squared_error(got) / squared_error(golden));
  return std::isfinite(ratio) ? std::optional(ratio) : std::nullopt;
}

// A legal quantiser that is not the stated one.
std::vector<Report::Cause> other_recipe(QuantizerInput input, const QuantizerOutput& got,
                                        const QuantizerOutput& golden, const Format& format) {
  const GoldenRecipe stated = find_golden_recipe(input, got, format);
  input.options.recipe.clear();
  const GoldenRecipe other = find_golden_recipe(input, got, format);
  if (!other.fits) return {};
  const bool same_scales = count_unlike(got.scales, golden.scales) == 0;
  const bool is_default = other.strict && other.found.find("--recipe") == std::string::npos;
  const std::string flags =
      is_default ? "--recipe default" + (other.found.empty() ? "" : " " + other.found) : other.found;
  using Form = ElementSteps::Form;
  const Form form = other.recipe.element.form;
  const bool multiplies =
      stated.recipe.element.form == Form::divide &&
      (form == Form::reciprocal || form == Form::ratio || form == Form::ratio_reciprocal) &&
      std::ranges::equal(got.scales, golden.scales,
                         [](double x, double y) { return std::abs(x - y) <= 0x1p-21 * std::abs(y); });
  return {{.id = multiplies ? "reciprocal-multiply" : (same_scales ? "other-recipe" : "rounded-scales"),
           .message = fmt::format("the bits are those of a legal recipe that is not the stated one: {}",
                                  diagnose::recipe_text(input.scheme, other.recipe)),
           .confirmed = true,
           .flags = other.strict ? flags : ""}};
}

// A scale that was calibrated on other data is legal. One that makes blocks saturate should be stated.
bool has_clipping_tensor_scale(const QuantizerInput& input, const QuantizerOutput& got) {
  constexpr double half_a_step = 1.0625;
  return input.scheme.kind == Scheme::Kind::nvfp4 && !input.options.tensor_scale &&
         usual_tensor_scale(input.blocked.largest) > got.tensor_scale * half_a_step;
}

void explain_difference(Report& report, Findings::Quantizer& findings, const QuantizerInput& input,
                        const JudgedQuantized& judged, const QuantizerOutput& golden, const Format& format) {
  const QuantizerOutput& got = judged.output;
  findings.differing = unlike_parts(got, golden);
  findings.error_ratio = quantized_error_ratio(input, got, golden);
  if (got.tensor_scale != golden.tensor_scale) {
    findings.breaks_stated = true;
    report.causes = {{.id = "rounded-scales",
                      .message = fmt::format("the tensor scale is {}, and not the stated one",
                                             static_cast<float>(got.tensor_scale))}};
    return;
  }
  if (!input.options.recipe.empty()) {
    findings.breaks_stated = true;
    report.causes = other_recipe(input, got, golden, format);
    if (!report.causes.empty()) return;
  }
  const diagnose::QuantizerBounds bounds(input, got, diagnose::legal_choices(input, got, input.options));
  findings.within_bounds = bounds.all();
  report.causes = bounds.all() ? diagnose::faults_within_bounds(input, got, golden)
                               : diagnose::quantizer_faults(input, got, judged.swizzled_scales);
  if (!bounds.all() && report.causes.empty())
    diagnose::read_quantizer_residual(report, input, got, golden, bounds, !judged.swizzled_scales.empty());
}

Report judge_quantizer(const QuantizerInput& subject, const JudgedQuantized& judged, const Format& format) {
  const Scheme& scheme = subject.scheme;
  const QuantizeOptions& stated = subject.options;
  QuantizerOutput expected = judged.output;
  if (scheme.kind == Scheme::Kind::nvfp4 && stated.tensor_scale) expected.tensor_scale = *stated.tensor_scale;
  const GoldenRecipe chosen = find_golden_recipe(subject, expected, format);
  const bool exact = chosen.fits && expected.tensor_scale == judged.output.tensor_scale;
  if (!exact) expected = diagnose::QuantizerTrial(subject, expected, chosen.strict).output_of(chosen.recipe);

  Report report = measure_quantized(subject, judged.output, expected);
  report.op = "quantize";
  report.profile = chosen.profile;
  Findings::Quantizer findings{.found = chosen.found,
                               .clips = has_clipping_tensor_scale(subject, judged.output)};
  if (report.mismatches > 0) explain_difference(report, findings, subject, judged, expected, format);
  const auto second = static_cast<float>(judged.output.tensor_scale);
  const float usual = usual_tensor_scale(subject.blocked.largest);
  if (scheme.kind == Scheme::Kind::nvfp4 && !stated.tensor_scale && std::abs(second / usual - 1) > 0x1p-20F) {
    report.warnings.push_back(fmt::format(
        "the tensor scale {} was taken as given; the largest magnitude would give {}", second, usual));
  }
  conclude(report, {.basis = Findings::Basis::quantizer, .quantizer = findings});
  return report;
}

}  // namespace

Report check_quantize(const Tensor& input, const Quantized& got, std::string_view scheme_name,
                      const QuantizeOptions& options, const CheckQuantizeOptions& check) {
  const DefaultFloatEnvironment environment;
  const Scheme scheme = parse_scheme(scheme_name);
  QuantizeOptions stated = options;
  if (got.axis == BlockAxis::second_last) stated.axis = got.axis;
  require_suitable(scheme, stated);
  if (options.power_of_two && check.refuse_power_of_two)
    fail("powers of two are both required and refused; choose one");
  QuantizerInput subject(input, scheme, stated);
  subject.refuse_power_of_two = check.refuse_power_of_two;
  const JudgedQuantized judged =
      about("the output under test", [&] { return judged_quantized(subject, got, check.swizzled_scales); });

  Report report = judge_quantizer(subject, judged, input.format());

  // Symmetric GPTQ stores its one zero point for every block, so its output looks like any other.
  const double middle = (highest_element(scheme) + 1) / 2;
  if (report.verdict == Verdict::wrong && scheme.zeros == Scheme::Zeros::fitted &&
      !scheme.element.is_signed() && stated.recipe.empty() &&
      std::ranges::all_of(judged.output.zeros, [&](double zero) { return zero == middle; })) {
    subject.scheme.zeros = Scheme::Zeros::middle;
    Report symmetric = judge_quantizer(subject, judged, input.format());
    symmetric.warnings.push_back(
        fmt::format("every zero point is {}, so it was judged as {}-sym", middle, scheme.family));
    if (symmetric.verdict != Verdict::wrong) return symmetric;
  }
  return report;
}

}  // namespace lastbit
