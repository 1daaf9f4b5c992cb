// The right sum, with what looks like noise on top: roundings on the way, or the terms of other data.
#include <fmt/core.h>

#include <numeric>
#include <set>

#include "diagnose/fault.hpp"
#include "diagnose/residual/scene.hpp"
#include "support/integer.hpp"
#include "support/text.hpp"

namespace lastbit::internal::diagnose {
namespace {

// Each element's running sum after every `grain` terms.
Doubles running_sums(const Sheet& sheet, std::int64_t grain) {
  const std::array lines{sheet.lines(Side::rows), sheet.lines(Side::columns)};
  const Doubles& a = lines[0]->values;
  const Doubles& b = lines[1]->values;
  Doubles sums(sheet.size(), ceil_div(a.columns, grain) + 1);
  for (std::int64_t i = 0; i < sheet.size(); ++i) {
    for (std::int64_t first = 0, step = 0; first < a.columns; first += grain, ++step) {
      sums[i][step + 1] =
          sums[i][step] +
          dot(a[i / b.rows].subspan(first, std::min(grain, a.columns - first)), b[i % b.rows].subspan(first));
    }
  }
  return sums;
}

// The rounding errors of a sum in pieces depend on little but the pieces, so they show in any order.
class RoundingSearch {
 public:
  struct Match {
    double score = 0;
    double share = 0;  // Of the residual's energy.
    Format format{};
    std::int64_t length = 0;
    bool rounds_pieces = false;
    bool rounds_total = false;
    std::int64_t turns = 0;
  };

  RoundingSearch(const Sheet& sheet, std::int64_t grain)
      : sheet_(sheet), grain_(grain), sums_(running_sums(sheet, grain)) {
    // The output's own cast is no fault.
    const Format& out = sheet.formula().problem.out_format;
    const Rounder cast(out.is_float() ? out : formats::f32);
    cast_errors_ = sheet.weighted(
        [&](std::int64_t i) { return cast(sheet.predicted()[i].linear()) - sheet.predicted()[i].linear(); });
  }

  // With `turns`, so many slices take the runs of this length in turn.
  void consider(const Format& format, std::int64_t length, bool scaled_first, Budget& budget,
                std::int64_t turns = 0) {
    const Rounder round(format);
    const std::int64_t step = length / grain_;
    std::array<std::vector<double>, 3> errors;
    for (std::int64_t i = 0; i < sheet_.size(); ++i) {
      const std::span<const double> sums = sums_[i];
      const double gain = sheet_.predicted()[i].gain;
      const double factor = scaled_first ? gain : 1;
      std::array<double, 3> totals{};
      const std::int64_t last = sums_.columns - 1;
      for (std::int64_t first = 0; first < (turns > 0 ? turns * step : last); first += step) {
        double piece = 0;
        for (std::int64_t run = first; run < last; run += turns > 0 ? turns * step : last)
          piece += factor * (sums[std::min(run + step, last)] - sums[run]);
        totals = {totals[0] + round(piece), round(totals[1] + piece), round(totals[2] + round(piece))};
      }
      for (std::size_t way = 0; way < 3; ++way) {
        const double error = sheet_.weights()[i] * gain * (totals[way] / factor - sums.back());
        errors[way].push_back(std::isfinite(error) ? error : 0);
      }
    }
    budget.spend(static_cast<double>(sheet_.size() * (5 * ceil_div(sums_.columns, step) + 60)));
    for (std::size_t way = 0; way < 3; ++way) {
      Doubles features;
      features.add_row(cast_errors_);
      features.add_row(errors[way]);
      const NormalEquations::Solution fit = sheet_.regress(features);
      const double score = fit.coefficients[1] / fit.errors[1];
      if (score > best_.score && fit.coefficients[1] > (way == 0 ? 0.6 : 0.15) && fit.coefficients[1] < 1.5)
        best_ = {
            score, 1 - std::pow(fit.rms / rms_of(sheet_.residual()), 2), format, length, way != 1, way != 0,
            turns};
    }
  }

  [[nodiscard]] const Match& best() const { return best_; }

 private:
  const Sheet& sheet_;
  std::int64_t grain_;
  Doubles sums_;
  std::vector<double> cast_errors_;
  Match best_;
};

// Of a convolution: the terms of one image in a filter's gradient, or else those of one tap.
std::int64_t natural_length(const CheckRequest& request) {
  if (!request.conv) return 0;
  return request.problem.sums_taps ? channels_of(request) : request.problem.k / request.conv->x.shape()[0];
}

std::set<std::int64_t> piece_lengths(std::int64_t k, std::int64_t grain, std::int64_t natural) {
  std::set<std::int64_t> lengths;
  for (std::int64_t length = grain; length < k; length *= 2) lengths.insert(length);
  for (std::int64_t slices = 2; slices <= 32; slices += slices < 16 ? 1 : 4) {
    for (const std::int64_t tile : std::initializer_list<std::int64_t>{grain, 16, 32, 64, 128})
      lengths.insert(round_up(ceil_div(k, slices), tile));
  }
  if (natural > 0) lengths.insert(natural);
  std::erase_if(lengths, [&](std::int64_t length) { return length >= k; });
  return lengths;
}

// One over the number of terms of which the residual is a product, and its error. It is 0 for plain noise.
std::pair<double, double> inverse_rank(const Sheet& sheet, double weight) {
  constexpr std::int64_t fewest_lines = 6;
  Doubles rest(std::ssize(sheet.area().rows), std::ssize(sheet.area().columns));
  if (std::min(rest.rows, rest.columns) < fewest_lines) return {0, 1};
  const std::vector<double> sums = sheet.products();
  for (std::int64_t i = 0; i < sheet.size(); ++i)
    rest.values[i] = sheet.residual()[i] - (weight - 1) * sums[i];
  for (int turn = 0; turn < 2; ++turn) {
    for (std::int64_t line = 0; line < rest.rows; ++line) {
      centre(rest[line]);
      const double size = rms_of(rest[line]);
      for (double& value : rest[line]) value = size == 0 ? 0 : value / size;
    }
    rest = rest.transposed();
  }
  // The mean product of the four corners of a rectangle.
  Doubles squares = rest;
  for (double& value : squares.values) value *= value;
  const Doubles overlaps = row_products(rest, rest);
  const Doubles own = row_products(squares, squares);
  double sum = 0;
  for (std::int64_t i = 0; i < rest.rows; ++i) {
    for (std::int64_t j = 0; j < i; ++j) sum += 2 * (overlaps[i][j] * overlaps[i][j] - own[i][j]);
  }
  const auto rectangles =
      static_cast<double>(rest.rows * (rest.rows - 1) * rest.columns * (rest.columns - 1));
  // Centring makes any two lines a little alike.
  const double bias = std::pow(rest.rows - 1, -2) + std::pow(rest.columns - 1, -2);
  return {sum / rectangles - bias, 2 / std::sqrt(rectangles)};
}

void consider_pieces(RoundingSearch& search, Scene& scene, const Format& format, std::int64_t grain,
                     std::int64_t natural) {
  const Problem& problem = scene.problem();
  const bool has_gain = scene.small_sheet().predicted()[0].gain != 1;
  for (const std::int64_t length : piece_lengths(problem.k, grain, natural)) {
    search.consider(format, length, false, scene.budget());
    if (has_gain) search.consider(format, length, true, scene.budget());
  }
  for (std::int64_t slices = 2; slices <= 8; ++slices) {
    for (const std::int64_t tile : {32, 64, 128}) {
      if (slices * tile < problem.k) search.consider(format, tile, has_gain, scene.budget(), slices);
    }
  }
  if (has_gain) search.consider(format, round_up(problem.k, grain), false, scene.budget());
}

Finding finding_of(const RoundingSearch::Match& best, std::int64_t k) {
  const std::int64_t pieces = best.turns > 0 ? best.turns : ceil_div(k, best.length);
  const std::string evidence =
      fmt::format("; those roundings account for {:.0f}% of the squared error", 100 * best.share);
  if (pieces == 1)
    return {{"output-rounding"},
            fmt::format("the sum is cast to {} before it is scaled{}", best.format.name, evidence)};
  const bool is_in_order = best.rounds_total && best.share > 0.8;
  if (pieces > 32 || best.length < 8 || (!best.rounds_pieces && best.length <= 128 && best.turns == 0) ||
      (is_in_order && best.length <= 128 && pieces > 16)) {
    return {{"narrow-accumulator"},
            fmt::format("the running sum is rounded to {} after every {}{}", best.format.name,
                        best.length == 1 ? "term" : counted(best.length, "term"), evidence)};
  }
  return {{"narrow-partials"},
          fmt::format("K is split in {} slices {} {} terms, whose sums are {} {}{}", pieces,
                      best.turns > 0 ? "that take turns every" : "of", best.length,
                      best.rounds_pieces ? "rounded to" : "added in", best.format.name, evidence)};
}

}  // namespace

std::optional<Finding> narrow_roundings(Scene& scene) {
  constexpr double significant = 7;
  constexpr double most_noise = 0.25;
  const Problem& problem = scene.problem();
  const Sheet& sheet = scene.small_sheet();
  if (scene.likeness().leftover > most_noise || sheet.equations() < 32) return std::nullopt;
  const std::int64_t natural = natural_length(scene.residual().request());
  const std::int64_t grain =
      std::gcd(natural, problem.k * sheet.size() <= 1 << 20 ? 1 : (problem.k <= 4096 ? 8 : 16));
  RoundingSearch search(sheet, grain);
  scene.budget().spend(static_cast<double>(problem.k * sheet.size()));
  const int allowed =
      problem.schedule.split_k_format.value_or(problem.instruction.accumulator()).fraction_bits;
  std::vector narrow{formats::bf16, formats::f16, formats::f32};
  if (problem.out_format.bytes() == 1) narrow.push_back(problem.out_format);
  for (const Format& format : narrow) {
    const double step = std::ldexp(1, -format.fraction_bits);
    const double noise = rms_of(sheet.residual());
    if ((problem.instruction.accumulator().is_float() && format.fraction_bits >= allowed) ||
        noise < step / 16 || noise > 256 * step)
      continue;
    consider_pieces(search, scene, format, grain, natural);
  }
  const RoundingSearch::Match& best = search.best();
  if (best.score < significant) return std::nullopt;
  return finding_of(best, problem.k);
}

std::optional<Finding> added_noise(Scene& scene) {
  const Likeness& likeness = scene.likeness();
  const Sheet& sheet = scene.sheet();
  const double size = likeness.leftover;
  if (std::abs(likeness.weight - 1) > std::min(4 * likeness.error + size * size / 8, 0.3) ||
      likeness.error > 0.125 || 10 * sheet.equations() < 9 * sheet.size() ||
      !scene.term_weights().suspects.empty())
    return std::nullopt;
  const auto k = static_cast<double>(scene.problem().k);
  const auto [inverse, error] = inverse_rank(sheet, likeness.weight);
  const bool is_product = inverse > 4 * error;
  const std::string amount = fmt::format("{:.2g} times as large as a sum", size);
  const bool is_large = size * size * k > 0.1;
  if (is_large && is_product && inverse - 2 * error > 1.4 / k) {
    return Finding{
        {"extra-terms"},
        fmt::format("every right term is there, and on top a product of about {} of other data, {}",
                    counted(std::max(1LL, std::llround(1 / inverse)), "term"), amount)};
  }
  if (size > 0.15) {
    const bool may_overrun = scene.problem().k % 64 != 0 && size * size * k < 256 &&
                             4 * error > 1 / (size * size * k) && !scene.residual().request().conv;
    if (scene.residual().request().conv && scene.problem().batch > 1 && scene.problem().sums_taps &&
        size > 0.7)
      return Finding{{"extra-terms"},
                     fmt::format("every right term is there, and on top other data, {}; the other groups' "
                                 "channels may be summed too",
                                 amount)};
    if (may_overrun)
      return Finding{
          {"extra-terms"},
          fmt::format("every right term is there, and on top other data, {}; K ends within a tile", amount)};
    return Finding{{"stale-terms", "extra-terms"},
                   "every right term is there, and on top other data, " + amount};
  }
  if (is_product)
    return Finding{
        {"wrong-format"},
        fmt::format("an operand has lost precision: the error is a product of noise with the other, {}",
                    amount)};
  if (size > 0.06 || scene.area().size() < scene.residual().slab_at(sheet.place(0)).size() / 4)
    return std::nullopt;
  // A running sum is rounded many times, and so is its last value.
  const Format& out = scene.problem().out_format;
  const bool is_few_roundings =
      out.bytes() > 2 ? scene.problem().epilogue.empty() : size < std::ldexp(0.55, -out.fraction_bits);
  if (is_few_roundings)
    return Finding{
        {"narrow-partials"},
        fmt::format("the error is noise, {}, as when partial sums are kept in too few bits", amount)};
  return Finding{{"narrow-accumulator"},
                 fmt::format("the error is noise, {}, as when a sum is kept in too few bits", amount)};
}

}  // namespace lastbit::internal::diagnose
