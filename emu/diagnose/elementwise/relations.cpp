// How the wrong results follow from the right ones.
#include <fmt/core.h>

#include <map>
#include <set>

#include "diagnose/elementwise/changes.hpp"
#include "diagnose/elementwise/residual.hpp"

namespace lastbit::internal::diagnose::elementwise {
namespace {

constexpr double nearly_all = 0.95;
constexpr std::size_t fewest_inputs = 6;

Specimens finite_ones(Specimens specimens) {
  std::erase_if(specimens,
                [](const Specimen& one) { return !std::isfinite(one.got + one.model + one.exact); });
  return specimens;
}

double median_trait(const Specimens& specimens, const Trait& trait) {
  std::vector<double> values(specimens.size());
  std::ranges::transform(specimens, values.begin(), std::cref(trait));
  return median_of(values);
}

std::string where(const Residual& residual) {
  const std::optional<std::string> region =
      residual.wrong_share() < 0.9 ? region_text(residual.mask) : std::nullopt;
  return region ? " in " + *region : "";
}

bool gives_with(const Residual& residual, const std::function<void(Recipe&)>& change) {
  Recipe recipe = residual.recipe;
  change(recipe);
  return gives(gathered(residual.computation, indices_of(residual.wrong, 64)), recipe) &&
         gives(residual.computation, recipe);
}

// Exponents are moved between formats without a change of bias, or with that of a sibling format.
bool is_bias_error(const Computation& computation, double factor) {
  const Format& from = computation.inputs[0].format();
  const Format& to = computation.got.format();
  if (computation.operation || factor != std::ldexp(1, std::ilogb(factor))) return false;
  const int shift = std::abs(std::ilogb(factor));
  const auto is_small_float = [](const Format& format) { return format.is_float() && format.bits() <= 8; };
  return (shift == 1 && (is_small_float(from) || is_small_float(to))) ||
         (from.is_float() && to.is_float() && shift > 1 &&
          std::abs(shift - std::abs(from.bias - to.bias)) <= 1);
}

Findings sign_finding(const Residual& residual, const Specimens& wrong) {
  if (residual.computation.operation) return {};
  const double negative = share_of(wrong, [](const Specimen& one) { return one.model < 0; });
  if (negative > 1 - nearly_all && negative < nearly_all) return {};
  return {{"wrong-format",
           "the sign is lost, as if a format were unsigned; " + residual.example(wrong.front()),
           gives_with(residual, on_results([](double value) { return std::abs(value); }))}};
}

int significant_bits(std::uint64_t code, const Format& format) {
  const std::uint64_t significand = decode(code, format).significand;
  return significand == 0 ? 0 : static_cast<int>(std::bit_width(significand)) - std::countr_zero(significand);
}

// The share of the repeats of a key that have its commonest output. 0 if there are few, or if right elements
// have those keys too.
double consistency(const Residual& residual, const std::function<std::uint64_t(const Specimen&)>& key_of) {
  std::map<std::uint64_t, std::map<std::uint64_t, int>> table;
  for (const Specimen& one : residual.wrong) ++table[key_of(one)][one.got_code];
  std::set<std::uint64_t> spared;
  for (const Specimen& one : residual.right) spared.insert(key_of(one));
  const bool is_local = !residual.follows_values() && region_text(residual.mask).has_value();
  if (!is_local &&
      share_of(residual.wrong, [&](const Specimen& one) { return spared.contains(key_of(one)); }) > 0.1)
    return 0;
  double repeats = 0;
  double agreeing = 0;
  for (const auto& [key, outputs] : table) {
    int most = 0;
    for (const auto& [output, count] : outputs) {
      repeats += count;
      most = std::max(most, count);
    }
    repeats -= 1;
    agreeing += most - 1;
  }
  return repeats < 24 ? 0 : agreeing / repeats;
}

}  // namespace

Findings read_offset(const Residual& residual) {
  const Computation& computation = residual.computation;
  const Format& format = computation.got.format();
  const Specimens wrong = finite_ones(residual.wrong);
  if (residual.wrong_share() < 0.75 || distinct_outputs(wrong) < fewest_inputs) return {};
  const double offset = median_trait(wrong, [](const Specimen& one) { return one.got - one.model; });
  const double period = format.is_float() ? HUGE_VAL : std::ldexp(1, format.bits());
  const auto fits = [&](const Specimen& one) {
    const double slack =
        format.is_float() ? gap_at(one.got, format) + gap_at(one.model, format) + gap_at(offset, format) : 0;
    return std::abs(std::remainder(one.got - one.model - offset, period)) <= slack &&
           4 * slack < std::abs(offset);
  };
  if (share_of(wrong, fits) < 0.9) return {};
  if (computation.operation) {
    if (computation.operation->takes == Takes::integers ||
        computation.is({Opcode::div, Opcode::floordiv, Opcode::floor, Opcode::ceil}))
      return {};
    return {{"stale-terms",
             fmt::format("{:.6g} is added to every result, as by an output that held it before", offset)}};
  }
  if (format.is_float() && computation.inputs[0].format().is_float()) return {};
  return {{"zero-point",
           fmt::format("every result is off by {:.6g}, as if one side had a zero point", offset),
           gives_with(residual, on_results([=](double value) { return value + offset; }))}};
}

Findings read_factor(const Residual& residual) {
  const Computation& computation = residual.computation;
  const Format& format = computation.got.format();
  const double highest = to_double(detail::max_finite_magnitude(format) << format.padding_bits, format);
  Specimens wrong = finite_ones(residual.wrong);
  std::erase_if(wrong, [&](const Specimen& one) {
    return std::max(std::abs(one.got), std::abs(one.exact)) >= highest;
  });
  if (distinct_inputs(wrong) < fewest_inputs || distinct_outputs(wrong) < 3) return {};
  // The larger results show it most sharply.
  const double middle = median_trait(wrong, [](const Specimen& one) { return std::abs(one.got); });
  const auto ratio_to = [&](double Specimen::* right) {
    return median_trait(wrong, [&](const Specimen& one) {
      return std::abs(one.got) < middle || one.got == 0 ? NAN : one.got / one.*right;
    });
  };
  // A factor that rounding leaves alone, such as 2, shows exactly in the rounded results.
  const double plain = ratio_to(&Specimen::model);
  const bool is_plain =
      share_of(wrong, [&](const Specimen& one) { return one.got == plain * one.model; }) > 0.8;
  const double factor = is_plain ? plain : ratio_to(&Specimen::exact);
  const double steps = computation.tolerates ? 8 : 1;
  const auto fits = [&](const Specimen& one) {
    return std::abs(one.got - factor * one.exact) <=
           steps * (gap_at(one.got, format) + std::abs(factor) * gap_at(one.model, format) / 2) +
               0x1p-22 * std::abs(one.got);
  };
  if (!std::isnormal(factor) || share_of(wrong, fits) < nearly_all ||
      std::abs(factor - 1) <
          std::max(steps * std::ldexp(1, -format.fraction_bits - 1), 0x1p-20) * (format.is_float() ? 1 : 0))
    return {};
  // A huge factor on results of a few bits would fit anything.
  if (correlation(wrong, &Specimen::got, [&](const Specimen& one) { return factor * one.exact; }) < 0.8)
    return {};
  const bool spares_some =
      share_of(residual.right,
               [&](const Specimen& one) {
                 return std::isfinite(one.got) && std::abs(one.got) < highest && !fits(one);
               }) *
          (1 - residual.wrong_share()) >
      0.05 * residual.wrong_share();
  if (spares_some && factor == -1 && residual.follows_values()) return sign_finding(residual, wrong);
  const std::string place = where(residual);
  if (spares_some && (residual.follows_values() || place.empty())) return {};
  if (is_bias_error(computation, factor)) {
    return {{"wrong-format",
             fmt::format("the results{} are 2^{} times the right ones, as from a wrong exponent bias", place,
                         std::ilogb(factor))}};
  }
  return {{"constant-factor", fmt::format("the results{} are {:.6g} times the right ones", place, factor),
           gives_with(residual, on_results([=](double value) { return value * factor; }))}};
}

Findings read_precision(const Residual& residual) {
  const Format& format = residual.computation.got.format();
  const Specimens wrong = finite_ones(residual.wrong);
  if (distinct_outputs(wrong) < 2 * fewest_inputs || 2 * wrong.size() < residual.wrong.size()) return {};
  int bits = 0;
  for (const Specimen& one : wrong) bits = std::max(bits, significant_bits(one.got_code, format));
  const double needed =
      median_trait(wrong, [&](const Specimen& one) { return significant_bits(one.model_code, format); });
  const double error =
      median_trait(wrong, [](const Specimen& one) { return std::abs(one.got / one.model - 1); });
  if (needed < bits + 2 || bits < 3 || !(error < std::min(std::ldexp(16, -bits), 0.2))) return {};
  return {{"double-rounding",
           fmt::format("no wrong result has more than {} significant bits, so they passed through a "
                       "narrower format; {}",
                       bits, residual.example(wrong.front()))}};
}

Findings read_noise(const Residual& residual) {
  const Computation& computation = residual.computation;
  const Specimens wrong = finite_ones(residual.wrong);
  const Trait error = [](const Specimen& one) { return std::abs(one.got / one.model - 1); };
  const double usual = median_trait(wrong, error);
  // Approximations have such errors too, and so have the unit's own roots and reciprocals.
  if (computation.tolerates || !computation.got.format().is_float() ||
      distinct_outputs(wrong) < 2 * fewest_inputs || !(usual < 0x1p-6) ||
      share_of(residual.wrong, [&](const Specimen& one) { return error(one) < 0.125; }) < 0.9 ||
      (computation.is({Opcode::sqrt, Opcode::rcp}) && usual < 0x1p-14))
    return {};
  const std::string size = fmt::format("the results are off by about one part in 2^{}", -std::ilogb(usual));
  if (computation.is({Opcode::div}))
    return {{"reciprocal-multiply", size + ", as from a product with a coarse reciprocal"}};
  return {{"double-rounding",
           size + ", as if a value on the way were rounded; " + residual.example(wrong.front())}};
}

Findings read_table(const Residual& residual) {
  const Computation& computation = residual.computation;
  if (computation.operation || distinct_outputs(residual.wrong) < 2) return {};
  // Zeros that were never written agree with any table.
  if (share_of(residual.wrong, [](const Specimen& one) { return one.got == 0; }) > 0.8) return {};
  const bool by_input = consistency(residual, [](const Specimen& one) { return one.codes[0]; }) > 0.98;
  if (!by_input && consistency(residual, [](const Specimen& one) { return one.model_code; }) < 0.9) return {};
  return {{"wrong-format",
           fmt::format("equal {} give equal bits, but by another table than that from {} to {}; {}",
                       by_input ? "inputs" : "results", computation.inputs[0].format().name,
                       computation.got.format().name, residual.example(residual.wrong.front()))}};
}

Findings read_old_data(const Residual& residual) {
  const Specimens wrong = finite_ones(residual.wrong);
  const std::string place = where(residual);
  if (wrong.size() < 48 || residual.follows_values() || (place.empty() && residual.wrong_share() < 0.6))
    return {};
  const Trait error = [](const Specimen& one) { return one.got - one.model; };
  const Trait error_size = [&](const Specimen& one) { return std::abs(error(one)); };
  const double chance = 4 / std::sqrt(static_cast<double>(wrong.size()));
  // Rounding noise grows with the values, and an approximation's error follows them. Old data does neither.
  const auto is_unrelated = [&](const Trait& trait) {
    const Trait size = [&](const Specimen& one) { return std::abs(trait(one)); };
    return std::abs(correlation(wrong, error, trait)) < chance &&
           std::abs(correlation(wrong, error_size, size)) < chance;
  };
  if (median_trait(wrong, &Specimen::steps) < 3 || !is_unrelated(&Specimen::model) ||
      correlation(wrong, &Specimen::got, &Specimen::model) < 1.5 * chance)
    return {};
  for (std::size_t i = 0; i < residual.computation.inputs.size(); ++i) {
    if (!is_unrelated([i](const Specimen& one) { return one.inputs[i]; })) return {};
  }
  const double size = median_trait(wrong, error_size);
  if (size < median_trait(wrong, [](const Specimen& one) { return std::abs(one.model); }) / 256) return {};
  return {{"stale-terms",
           fmt::format("the results{} are the right ones plus unrelated numbers of about {:.2g}; usually "
                       "the output was added to, and not cleared first",
                       place, size)}};
}

Findings read_region(const Residual& residual) {
  const Computation& computation = residual.computation;
  const Specimens& wrong = residual.wrong;
  std::optional<std::string> place = region_text(residual.mask);
  const bool is_uniform = distinct_outputs(wrong) == 1 && distinct_inputs(wrong) >= 2;
  std::string content;
  if (is_uniform) content = fmt::format("they all hold {:.6g}", wrong.front().got);
  for (std::size_t i = 0; i < computation.inputs.size() && computation.operation && !is_uniform; ++i) {
    if (wrong.size() >= 4 &&
        share_of(wrong, [i](const Specimen& one) { return one.got == one.inputs[i]; }) == 1)
      content = fmt::format("they still hold {}", computation.name_of(i));
  }
  const bool is_blank = is_uniform && wrong.front().got_code == 0;
  if (residual.follows_values() && !(place && is_blank)) return {};
  if (!place && (content.empty() || wrong.size() < 8 || (!is_uniform && residual.wrong_share() < 0.9)))
    return {};
  // A comparison has only two results, so uniform ones say little.
  if (!place && computation.is({Opcode::compare}) &&
      share_of(residual.right, [&](const Specimen& one) { return one.got != wrong.front().got; }) > 0)
    return {};
  const std::string which = place                          ? "only the elements in " + *place
                            : residual.wrong_share() > 0.9 ? "nearly all elements"
                                                           : "scattered elements";
  return {{"bad-region",
           fmt::format("{} are wrong, whatever their values{}; usually a grid, a loop or a mask leaves them "
                       "out, or something overwrites them",
                       which, content.empty() ? "" : ", and " + content)}};
}

}  // namespace lastbit::internal::diagnose::elementwise
