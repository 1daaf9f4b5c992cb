// Which values are wrong: each wrong element is put into one class, and each class has its cause.
#include <fmt/core.h>

#include <map>

#include "diagnose/elementwise/changes.hpp"
#include "diagnose/elementwise/residual.hpp"

namespace lastbit::internal::diagnose::elementwise {
namespace {

enum class Symptom : std::uint8_t {
  special,
  overflow,
  flushed,
  kept,
  miscoded,
  rounding,
  long_shift,
  ordinary
};

class Classifier {
 public:
  explicit Classifier(const Residual& residual)
      : residual_(residual),
        computation_(residual.computation),
        format_(computation_.got.format()),
        highest_(to_double(detail::max_finite_magnitude(format_) << format_.padding_bits, format_)),
        lowest_(!format_.is_signed() ? 0 : -highest_ - (format_.is_float() ? 0 : 1)),
        least_normal_(format_.is_float() ? std::ldexp(1, format_.min_exponent()) : 0) {
    const auto size = [](const Specimen& one) { return std::abs(one.exact); };
    const auto input_size = [](const Specimen& one) {
      return std::max(std::abs(one.inputs[0]), std::abs(one.inputs[1]));
    };
    const auto unless_zero = [](const Specimen& one) { return one.model == 0 ? NAN : std::abs(one.model); };
    are_large_ = residual.precedence(size) > 0.9 || residual.precedence(input_size) > 0.9;
    are_small_ = residual.precedence(unless_zero) < 0.03;
    for (const Specimen& one : residual.right) {
      if (std::isfinite(one.got)) largest_right_ = std::max(largest_right_, std::abs(one.got));
    }
    is_clamped_ = are_large_ && distinct_outputs(residual.wrong) <= 4 && distinct_inputs(residual.wrong) >= 4;
  }

  [[nodiscard]] Symptom symptom_of(const Specimen& one) const {
    if (computation_.operation && computation_.operation->is_shift() &&
        one.inputs[1] >= std::min(format_.bits(), 32))
      return Symptom::long_shift;
    if (is_special(one)) return Symptom::special;
    if (is_beyond_range(one)) return Symptom::overflow;
    if (const Symptom tiny = tiny_symptom(one); tiny != Symptom::ordinary) return tiny;
    if (is_clamped_ && std::abs(one.got) >= largest_right_ && std::abs(one.got) < std::abs(one.model))
      return Symptom::overflow;
    if (is_misrounded(one)) return Symptom::rounding;
    if (has_zero_input(one)) return Symptom::special;
    if (is_near_a_limit(one)) return Symptom::overflow;
    if (computation_.operation) return has_subnormal_input(one) ? Symptom::miscoded : Symptom::ordinary;
    if (has_subnormal_input(one)) return Symptom::miscoded;
    if (std::abs(one.exact) >= least_normal_) return Symptom::ordinary;
    // An exponent that wraps around turns the tiniest values into large ones.
    return std::abs(one.got) > 4 * least_normal_ ? Symptom::overflow : Symptom::miscoded;
  }

  [[nodiscard]] bool has_subnormal_input(const Specimen& one) const {
    for (std::size_t i = 0; i < computation_.inputs.size(); ++i) {
      const Format& format = computation_.inputs[i].format();
      // The least scales of e8m0 are subnormal in the formats that it is moved to.
      if (is_subnormal(one.codes[i], format) || (format == formats::e8m0 && one.codes[i] == 0)) return true;
    }
    return false;
  }

  [[nodiscard]] bool is_tiny(const Specimen& one) const {
    return has_subnormal_input(one) || (one.exact != 0 && std::abs(one.exact) < least_normal_);
  }

 private:
  [[nodiscard]] bool has_zero_input(const Specimen& one) const {
    const auto inputs = std::span(one.inputs).first(computation_.inputs.size());
    return computation_.inputs[0].format().is_float() && std::ranges::count(inputs, 0.0) > 0;
  }

  [[nodiscard]] bool is_special(const Specimen& one) const {
    if (!std::ranges::all_of(one.inputs, [](double input) { return std::isfinite(input); })) return true;
    if (std::isnan(one.exact) || (one.model == 0 && (one.got == 0 || std::isnan(one.got)))) return true;
    if (std::isinf(one.exact) && has_zero_input(one)) return true;
    // A format that uses its top exponent for numbers, read as if that held infinities and NaNs.
    const Format& from = computation_.inputs[0].format();
    return !computation_.operation && from.is_float() && !from.has_infinity() && !std::isfinite(one.got) &&
           std::abs(one.exact) <= highest_ / 2 &&
           detail::magnitude_of(one.codes[0], from) >> from.fraction_bits ==
               detail::low_bits(from.exponent_bits);
  }

  [[nodiscard]] bool is_beyond_range(const Specimen& one) const {
    if (one.exact <= highest_ && one.exact >= lowest_) return false;
    const bool rounds_inside = std::abs(one.exact - one.model) < gap_at(one.model, format_);
    return !rounds_inside || one.steps != 1;
  }

  [[nodiscard]] bool is_near_a_limit(const Specimen& one) const {
    if (!computation_.operation && format_.bits() > 4 && std::abs(one.exact) >= highest_ / 2)
      return are_large_ || !(std::abs(one.got) < highest_);
    return std::isinf(one.got) && are_large_;
  }

  [[nodiscard]] bool flushes_as_stated() const {
    const Recipe& recipe = residual_.recipe;
    return recipe.rule.ftz || recipe.cast.flush.value_or(Flush::none) != Flush::none;
  }

  [[nodiscard]] Symptom tiny_symptom(const Specimen& one) const {
    if (!is_tiny(one))
      return one.got == 0 && are_small_ && format_.is_float() ? Symptom::flushed : Symptom::ordinary;
    if (flushes_as_stated() && (one.model == 0 || has_subnormal_input(one))) return Symptom::kept;
    if (one.got == 0 || (std::abs(one.got) == least_normal_ && one.steps > 1)) return Symptom::flushed;
    if (!computation_.operation || !has_subnormal_input(one)) return Symptom::ordinary;
    // Either operand may be the one that counts as zero.
    const Computation single = gathered(computation_, {one.index});
    for (std::size_t which = 0; which <= single.inputs.size(); ++which) {
      Computation flushed = single;
      for (std::size_t i = 0; i < single.inputs.size(); ++i) {
        const Format& format = single.inputs[i].format();
        if (which == i || which == single.inputs.size())
          flushed.inputs[i] = format.is_float()
                                  ? cast(single.inputs[i], format, {.flush = Flush::inputs, .threads = 1})
                                  : single.inputs[i];
      }
      const std::optional<Tensor> output = output_of(flushed, residual_.recipe);
      if (output && wrong_elements(flushed, *output).count == 0) return Symptom::flushed;
    }
    return Symptom::ordinary;
  }

  [[nodiscard]] bool is_misrounded(const Specimen& one) const {
    using enum Opcode;
    const double error = std::abs(one.got - one.model);
    if (computation_.is({floor, ceil, trunc, roundeven, floordiv})) return error == 1 || one.steps == 1;
    if (computation_.is({rem, remainder, floormod})) {
      const double divisor = std::abs(one.inputs[1]);
      return std::abs(error - divisor) <= (format_.is_float() ? 2 * gap_at(divisor, format_) : 0);
    }
    if (computation_.tolerates || computation_.is({approximation})) return false;
    if (!format_.is_float()) return one.steps == 1 && (!computation_.operation || computation_.is({div}));
    // The fraction was rounded up to zeros, and its carry never reached the exponent.
    const bool lost_carry = 2 * one.got == one.model && std::abs(one.exact) < std::abs(one.model) &&
                            std::abs(one.model) == std::ldexp(1, std::ilogb(one.model));
    return one.steps <= (computation_.is({div}) ? 2 : 1) || lost_carry;
  }

  const Residual& residual_;
  const Computation& computation_;
  const Format& format_;
  double highest_;
  double lowest_;
  double least_normal_;
  double largest_right_ = 0;
  // Of the wrong elements, against the right ones.
  bool are_large_ = false;
  bool are_small_ = false;
  bool is_clamped_ = false;
};

Finding rounding_finding(const Residual& residual, const Specimens& members) {
  const Computation& computation = residual.computation;
  const Format& format = computation.got.format();
  if (computation.is({Opcode::floordiv, Opcode::rem, Opcode::remainder, Opcode::floormod})) {
    const auto is_whole = [](const Specimen& one) { return std::fmod(one.inputs[0], one.inputs[1]) == 0; };
    if (share_of(members, is_whole) == 1)
      return {"reciprocal-multiply",
              "only whole quotients are wrong, as when the dividend is multiplied by a rounded reciprocal"};
    return {"output-rounding", "some quotients are rounded to the wrong whole number"};
  }
  if (share_of(members, [](const Specimen& one) { return one.steps > 2; }) == 1 && !computation.operation)
    return {"output-rounding", "a fraction that rounds up does not carry into the exponent"};
  // How far from a tie the furthest of them lies, in steps.
  double reach = 0;
  for (const Specimen& one : members)
    reach = std::max(reach, std::abs((one.exact - one.model) / (one.got - one.model) - 0.5));
  const double inward =
      share_of(members, [](const Specimen& one) { return std::abs(one.got) < std::abs(one.model); });
  const bool is_biased = members.size() >= 8 && (inward == 0 || inward == 1);
  if (reach == 0) return {"output-rounding", "only ties are wrong, so they are broken by another rule"};
  if (computation.is({Opcode::div}) && format.is_float() && !is_biased && reach > 0.125) {
    return {"reciprocal-multiply",
            "quotients are off by a step or two, as from a product with an approximate reciprocal"};
  }
  if (reach <= 0.125 && members.size() >= 3 && format.fraction_bits < 40 + (format.is_float() ? 0 : 24)) {
    return {"double-rounding",
            fmt::format(
                "only values within {:.2g} of a step from a tie are wrong, as after a first rounding to a "
                "format with about {} more bits",
                reach, std::max(-std::ilogb(reach) - 1, 2))};
  }
  return {"output-rounding", fmt::format("each is within one step of the right one, but is not the nearest{}",
                                         !is_biased    ? ""
                                         : inward == 1 ? ", and is too small"
                                                       : ", and is too large")};
}

Finding overflow_finding(const Residual& residual, const Specimens& members) {
  const auto least = std::ranges::min(members, {}, [](const Specimen& one) { return std::abs(one.exact); });
  Finding finding{"overflow-policy", "only results near or beyond an end of a range are wrong"};
  if (distinct_outputs(members) > 2 || !std::isfinite(least.got)) return finding;
  double low = -HUGE_VAL;
  double high = HUGE_VAL;
  for (const Specimen& one : members) (one.got < one.model ? high : low) = one.got;
  if (!(low < high) || std::isnan(least.model)) return finding;
  Recipe recipe = residual.recipe;
  on_results([=](double value) { return std::clamp(value, low, high); })(recipe);
  if (distinct_inputs(members) < 4 || !gives(residual.computation, recipe)) return finding;
  return {"overflow-policy", fmt::format("the results are clamped to [{}, {}]", low, high), true};
}

Finding finding_for(const Residual& residual, Symptom symptom, const Specimens& members) {
  switch (symptom) {
    case Symptom::special:
      return {"nan-policy", "only NaNs, infinities or zeros are wrong, so a special case is missing"};
    case Symptom::overflow: return overflow_finding(residual, members);
    case Symptom::flushed: return {"flushed-subnormals", "the smallest inputs or results count as zero"};
    case Symptom::kept: return {"kept-subnormals", "subnormals that should count as zero do not"};
    case Symptom::miscoded:
      return {
          "wrong-format",
          "only subnormals are wrong, and they are not flushed; usually they are given a leading 1, or the "
          "exponent below theirs"};
    case Symptom::long_shift: return {"shift-count", "only shifts by long counts are wrong"};
    default: return rounding_finding(residual, members);
  }
}

// A part of the output that was never written may hold only tiny values, or be right but for a step.
bool is_mere_place(const Residual& residual, const Classifier& classifier, Symptom symptom) {
  if (symptom != Symptom::flushed || !region_text(residual.mask)) return false;
  const double kept =
      share_of(residual.right, [&](const Specimen& one) { return classifier.is_tiny(one) && one.got != 0; });
  return !residual.follows_values() && kept * (1 - residual.wrong_share()) > residual.wrong_share() / 2;
}

}  // namespace

Findings read_value_classes(const Residual& residual) {
  const Classifier classifier(residual);
  std::map<Symptom, Specimens> classes;
  for (const Specimen& one : residual.wrong) {
    classes[classifier.symptom_of(one)].push_back(one);
    if (classes[Symptom::ordinary].size() > residual.wrong.size() / 50) return {};
  }
  classes.erase(Symptom::ordinary);
  // What truncation does to the smallest values is no flush, and what a miscoding does to some is no
  // rounding.
  const auto merge = [&](Symptom part, Symptom whole, bool only_neighbours) {
    if (!classes.contains(part) || !classes.contains(whole)) return;
    const auto belongs = [&](const Specimen& one) {
      return only_neighbours ? one.steps <= 1 : classifier.is_tiny(one) || one.exact == 0;
    };
    if (!std::ranges::all_of(classes[part], belongs)) return;
    classes[whole].insert(classes[whole].end(), classes[part].begin(), classes[part].end());
    classes.erase(part);
  };
  for (const Symptom part : {Symptom::rounding, Symptom::flushed, Symptom::special})
    merge(part, Symptom::miscoded, false);
  merge(Symptom::flushed, Symptom::rounding, true);

  std::vector<std::pair<Symptom, Specimens>> ranked(classes.begin(), classes.end());
  std::ranges::stable_sort(ranked, std::greater{}, [](const auto& one) { return one.second.size(); });
  if (is_mere_place(residual, classifier, ranked.front().first)) return {};
  Findings findings;
  for (const auto& [symptom, members] : ranked) {
    Finding finding = finding_for(residual, symptom, members);
    if (ranked.size() > 1 && finding.message.starts_with("only ")) finding.message.replace(0, 4, "some");
    finding.message += "; " + residual.example(members.front());
    findings.push_back(finding);
  }
  return findings;
}

}  // namespace lastbit::internal::diagnose::elementwise
