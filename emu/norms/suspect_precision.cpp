// Faults of too few bits, and of the wrong rounding.
#include <fmt/core.h>

#include <numbers>

#include "norms/suspects.hpp"

namespace lastbit::norms {
namespace {

// That of the tensors is the likelier.
std::vector<Format> narrow_formats(const Problem& problem) {
  if (problem.work == formats::f64) return {formats::f32};
  if (!problem.casts.empty() && problem.casts.back() == formats::f16) return {formats::f16, formats::bf16};
  return {formats::bf16, formats::f16};
}

Fault::Edit rounded_to(const Format& format) {
  return [format](std::int64_t, Values& values) {
    for (double& value : values) value = rounded(value, format);
  };
}

void add_narrow_value_faults(const Problem& problem, const Format& format, Faults& faults) {
  const bool softmax = problem.is_softmax();
  const bool centred = problem.kind == Kind::layer_norm;
  const std::string_view spread = problem.spread_name();
  const std::string_view inverse = softmax ? "1 / sum" : "inverse root";
  const auto add = [&](bool applies, const std::string& what, Narrowing narrow) {
    narrow.format = format;
    if (applies)
      faults.push_back({.id = "narrow-accumulator",
                        .message = fmt::format("{} rounded to {}; keep the statistics in {}", what,
                                               format.name, problem.work.name),
                        .narrow = narrow});
  };
  add(true, fmt::format("the {} is", spread), {.spread = true});
  add(true, fmt::format("the row's {} is", inverse), {.factor = true});
  add(true, fmt::format("the {} and its {} are", spread, inverse), {.spread = true, .factor = true});
  add(centred, "the mean is", {.centre = true});
  add(centred, "the mean and the variance are", {.centre = true, .spread = true});
  add(centred, "the mean and the inverse root are", {.centre = true, .factor = true});
  add(!softmax, "each square is", {.terms = true});
  add(centred, "x less the mean is", {.difference = true});
  add(softmax, "each exponential and their sum are", {.terms = true, .spread = true});
  add(softmax, "every step is", {.terms = true, .spread = true, .difference = true});
  add(true, "every step is",
      {.terms = true, .centre = true, .spread = true, .factor = true, .difference = true});
}

void add_narrow_score_faults(const Format& format, Faults& faults) {
  const auto message = [&](std::string_view what) {
    return fmt::format("{} is rounded to {} before exp", what, format.name);
  };
  faults.push_back({.id = "narrow-scores",
                    .message = message("x less the maximum"),
                    .narrow = {.format = format, .difference = true}});
  for (const bool subtracts : {true, false}) {
    faults.push_back({.id = "narrow-scores",
                      .message = message(subtracts ? "(x - maximum) * log2(e)" : "x * log2(e)") + "2",
                      .input = [format, subtracts](std::int64_t, Values& x) {
                        const double maximum = subtracts ? std::ranges::max(x) : 0;
                        const auto log2e = static_cast<float>(std::numbers::log2e);
                        for (double& value : x)
                          value = rounded(static_cast<float>(value - maximum) * log2e, format) *
                                  std::numbers::ln2;
                      }});
  }
}

void add_narrow_term_faults(const Problem& problem, const Format& format, Faults& faults) {
  const auto n = static_cast<double>(problem.n);
  faults.push_back({.id = "narrow-accumulator",
                    .message = fmt::format("each square over n is rounded to {}; keep the statistics in {}",
                                           format.name, problem.work.name),
                    .statistics = [format, n](std::int64_t, const Values& x, Statistics& statistics) {
                      statistics.spread = 0;
                      for (const double value : x)
                        statistics.spread += rounded(std::pow(value - statistics.centre, 2) / n, format);
                    }});
  if (problem.kind != Kind::layer_norm) return;
  faults.push_back({.id = "narrow-accumulator",
                    .message = fmt::format(
                        "each square is rounded to {} in a one-pass variance; keep the statistics in {}",
                        format.name, problem.work.name),
                    .form = Sums::Form::one_pass,
                    .narrow = {.format = format, .terms = true}});
}

void add_narrow_sum_faults(const Problem& problem, const Format& format, Faults& faults) {
  for (const Order& order : known_orders(problem.n)) {
    if (order.run > 1 && order.lanes > 32) continue;
    const auto add = [&](std::string_view what, bool terms, bool lanes, bool merges) {
      faults.push_back(
          {.id = "narrow-accumulator",
           .message = fmt::format("{} kept in {}, in {}; keep it in {}", what, format.name, describe(order),
                                  problem.work.name),
           .narrow = {.format = format, .terms = terms, .lanes = lanes, .merges = merges, .order = order}});
    };
    add("the sum is", false, true, true);
    if (order.lanes != 0) add("the sum, like its terms, is", true, true, true);
    if (order.lanes > 1 && order.merge != Order::Merge::warps_in_turn)
      add("each lane's sum is", false, true, false);
  }
}

}  // namespace

void add_rounding_faults(const Scene& scene, Faults& faults) {
  const Problem& problem = scene.problem;
  const Format& out = problem.out;
  using enum Rounding;
  for (const auto& [mode, words] : {std::pair(toward_zero, "truncates"),
                                    {up, "rounds up"},
                                    {down, "rounds down"},
                                    {nearest_away, "rounds ties away from zero"}}) {
    if (out.bytes() > 2) break;
    const std::string message = fmt::format("the cast to {} {}; round to nearest even", out.name, words);
    faults.push_back({.id = "output-rounding", .message = message, .rounding = mode});
    faults.push_back({.id = "output-rounding", .message = message, .rounding = mode, .inner_rounding = mode});
  }
  for (const Format& format : {formats::bf16, formats::f16, formats::tf32, formats::f32}) {
    if (format == out || (format == formats::f32 && problem.work != formats::f64) ||
        (format == formats::tf32 && out.bytes() == 2))
      continue;
    if (format != formats::tf32) {
      faults.push_back(
          {.id = "output-rounding",
           .message = fmt::format("the result passes through {} on its way to {}", format.name, out.name),
           .through = format});
    }
    if (out.bytes() > 2 && format != formats::f32) {
      faults.push_back(
          {.id = "output-rounding",
           .message = fmt::format("the result is truncated to {} on its way to {}", format.name, out.name),
           .rounding = toward_zero,
           .through = format});
    }
    if (!holds(format, problem.x.format()) && format != formats::tf32)
      faults.push_back({.id = "wrong-format",
                        .message = fmt::format("X is rounded to {} first", format.name),
                        .input = rounded_to(format)});
    if (problem.has_weight && format != formats::tf32) {
      faults.push_back({.id = "wrong-weight",
                        .message = fmt::format("the weight{} rounded to {} first",
                                               problem.has_bias ? " and the bias are" : " is", format.name),
                        .weight = rounded_to(format),
                        .bias = problem.has_bias ? rounded_to(format) : Fault::Edit()});
    }
  }
  if (out == formats::f16)
    faults.push_back({.id = "flushed-subnormals",
                      .message = "results under 2^-14, which are subnormal in f16, are flushed to zero",
                      .flushes = true});
}

void add_narrow_faults(const Scene& scene, Faults& faults) {
  for (const Format& format : narrow_formats(scene.problem)) {
    if (scene.problem.is_softmax()) add_narrow_score_faults(format, faults);
    add_narrow_value_faults(scene.problem, format, faults);
    if (!scene.problem.is_softmax()) add_narrow_term_faults(scene.problem, format, faults);
    add_narrow_sum_faults(scene.problem, format, faults);
  }
}

}  // namespace lastbit::norms
