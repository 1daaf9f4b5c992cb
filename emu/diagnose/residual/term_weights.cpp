// How often each term was summed: the output regressed on partial products, which are split where they must
// be.
#include <fmt/core.h>

#include <numeric>
#include <utility>

#include "diagnose/alter.hpp"
#include "diagnose/fault.hpp"
#include "diagnose/residual/scene.hpp"
#include "support/integer.hpp"

namespace lastbit::internal::diagnose {
namespace {

using TermSets = std::vector<Indices>;

// By terms, and without the NaNs that would spoil every equation.
Doubles finite_by_terms(const Doubles& lines) {
  Doubles turned = lines.transposed();
  std::ranges::replace_if(turned.values, [](double value) { return !std::isfinite(value); }, 0.0);
  return turned;
}

TermSets runs_of(const Indices& terms, std::int64_t length) {
  TermSets runs;
  for (std::size_t i = 0; i < terms.size(); ++i) {
    if (i == 0 || terms[i] / length != terms[i - 1] / length) runs.emplace_back();
    runs.back().push_back(terms[i]);
  }
  return runs;
}

// Under noise, some terms of a bad tile pass for right.
Indices in_whole_tiles(const Indices& suspects, std::int64_t terms) {
  constexpr std::int64_t tile = 16;
  std::vector<bool> is_suspect(terms);
  for (const std::int64_t k : suspects) is_suspect[k] = true;
  Indices filled;
  for (const Indices& run : runs_of(ascending(terms), tile)) {
    const bool is_most =
        4 * std::ranges::count_if(run, [&](std::int64_t k) { return is_suspect[k]; }) > 2 * std::ssize(run);
    std::ranges::copy_if(run, std::back_inserter(filled),
                         [&](std::int64_t k) { return is_most || is_suspect[k]; });
  }
  return filled;
}

class TermSolver {
 public:
  TermSolver(const Sheet& sheet, Budget& budget)
      : sheet_(sheet),
        budget_(budget),
        terms_(sheet.formula().terms()),
        most_features_(std::min<std::int64_t>(sheet.equations() / 2, 256)),
        gains_(sheet.gains()),
        best_{sheet.formula().counts, sheet.residual()} {}

  TermWeights run(std::int64_t channels) {
    result_.counts = best_.counts;
    if (most_features_ < 2) return result_;
    const State start = best_;
    refine_runs();
    // Whole runs that are clearly gone leave no room for a pattern within them.
    may_be_periodic_ = may_be_periodic_ && (best_.counts == start.counts || result_.has_partial_runs());
    std::vector<TermSets> folds;
    if (channels > 1 && channels < terms_)
      folds = {runs_of(ascending(terms_), channels), folded(channels, 1)};
    const auto longest =
        static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(most_features_)));
    folds.insert(folds.end(), {folded(longest, 1), folded(8 * longest, 8)});
    for (const std::int64_t period : {240, 192, 224, 144})
      folds.push_back(folded(period, period <= most_features_ ? 1 : 8));
    for (const TermSets& sets : folds) {
      if (is_settled() || !may_be_periodic_ || !budget_.allows_more()) break;
      if (std::ssize(sets) > most_features_) continue;
      State state = start;
      (void)settle(sets, state);
    }
    result_.counts = best_.counts;
    result_.energy = std::pow(rms_of(best_.leftover) / rms_of(sheet_.residual()), 2);
    std::ranges::sort(result_.suspects);
    if (8 * std::ssize(result_.suspects) > 7 * terms_) result_.suspects.clear();
    return result_;
  }

 private:
  struct State {
    std::vector<int> counts;
    std::vector<double> leftover;
  };

  [[nodiscard]] bool is_settled() const {
    return rms_of(best_.leftover) <= std::min(sheet_.noise(), rms_of(sheet_.residual()) / 4);
  }

  [[nodiscard]] TermSets folded(std::int64_t period, std::int64_t grain) const {
    TermSets sets(ceil_div(std::min(period, terms_), grain));
    for (std::int64_t k = 0; k < terms_; ++k) sets[k % period / grain].push_back(k);
    return sets;
  }

  // One for each set, with room for another row.
  [[nodiscard]] Doubles partial_products(const TermSets& sets) const {
    Indices set_of(terms_, -1);
    for (std::int64_t f = 0; f < std::ssize(sets); ++f) {
      budget_.spend(0.6 * static_cast<double>(std::ssize(sets[f]) * sheet_.size()));
      for (const std::int64_t k : sets[f]) set_of[k] = f;
    }
    Doubles sums(std::ssize(sets) + 1, sheet_.size());
    sums.values.resize(--sums.rows * sums.columns);
    for (const Span& slice : sheet_.slices()) {
      const auto chosen = std::span(set_of).subspan(slice.first, slice.count);
      if (std::ranges::max(chosen) < 0) continue;
      const Doubles a = finite_by_terms(sheet_.lines(Side::rows, slice)->values);
      const Doubles b = finite_by_terms(sheet_.lines(Side::columns, slice)->values);
      for (std::int64_t k = 0; k < slice.count; ++k) {
        if (chosen[k] < 0) continue;
        double* sum = sums[chosen[k]].data();
        for (const double left : a[k]) {
          for (const double right : b[k]) *sum++ += left * right;
        }
      }
    }
    for (std::int64_t f = 0; f < sums.rows; ++f)
      std::ranges::transform(sums[f], gains_, sums[f].begin(), std::multiplies{});
    return sums;
  }

  // Takes every weight that is clearly a whole number into the state. What is returned is still to be added.
  NormalEquations::Solution settle(const TermSets& sets, State& state) {
    constexpr double clear_error = 0.15;
    constexpr int most_times = 256;
    Doubles features = partial_products(sets);
    // A wrong bias must not hide a missing tile.
    if (std::ssize(sets) + 4 < sheet_.equations())
      features.add_row(sheet_.weighted([&](std::int64_t i) { return sheet_.predicted()[i].addend; }));
    budget_.spend(NormalEquations::cost(features.rows, features.columns));
    const NormalEquations equations(std::move(features));
    NormalEquations::Solution fit = equations.solve(
        state.leftover, std::min(sheet_.noise(), rms_of(sheet_.residual())) / 8, sheet_.equations());
    if (result_.runs.empty()) keep_runs(sets, fit, equations.features());
    for (std::size_t f = 0; f < sets.size(); ++f) {
      const double whole = std::round(fit.coefficients[f]);
      const double count = state.counts[sets[f].front()] + whole;
      if (whole == 0 || fit.errors[f] > clear_error * std::abs(whole) || count < 0 || count > most_times ||
          std::abs(fit.coefficients[f] - whole) > 3.5 * fit.errors[f])
        continue;
      for (const std::int64_t k : sets[f])
        state.counts[k] = std::max(state.counts[k] + static_cast<int>(whole), 0);
      for (std::int64_t i = 0; i < sheet_.size(); ++i)
        state.leftover[i] -= whole * equations.features()[f][i];
      fit.coefficients[f] -= whole;
    }
    if (rms_of(state.leftover) < rms_of(best_.leftover)) best_ = state;
    return fit;
  }

  void keep_runs(const TermSets& sets, const NormalEquations::Solution& fit, const Doubles& features) {
    double overlap = 0;
    for (std::size_t f = 0; f < sets.size(); ++f) {
      const std::int64_t first = sets[f].front();
      result_.runs.push_back({{first, std::ssize(sets[f])},
                              sheet_.formula().counts[first] + fit.coefficients[f],
                              fit.errors[f]});
      overlap += dot(features[f], sheet_.residual());
    }
    result_.fits = fit.rms <= std::min(sheet_.noise(), rms_of(sheet_.residual()) / 2) &&
                   sheet_.equations() >= features.rows + 16;
    // Terms that are lost or doubled overlap the residual by all its energy, and replaced ones by half.
    const double energy = dot(sheet_.residual(), sheet_.residual());
    may_be_periodic_ = std::abs(overlap) > 0.7 * energy - 3 * std::sqrt(energy);
  }

  void refine_runs() {
    const auto length_for = [&](std::int64_t count, std::int64_t features) {
      return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(ceil_div(count, features))));
    };
    State state = best_;
    double last_rms = 2 * rms_of(best_.leftover);
    // Few runs come first, since each of many has a large error.
    std::int64_t length = length_for(terms_, std::clamp<std::int64_t>(sheet_.equations() / 16, 2, 64));
    for (Indices open = ascending(terms_); !open.empty();) {
      const TermSets sets = runs_of(open, length);
      const NormalEquations::Solution fit = settle(sets, state);
      Indices still;
      for (std::size_t f = 0; f < sets.size(); ++f) {
        if (std::abs(fit.coefficients[f]) > 3.5 * fit.errors[f])
          std::ranges::copy(sets[f], std::back_inserter(still));
      }
      // Losses that are spread evenly may not stand out in any one run.
      if (still.empty() && may_be_periodic_ && state.counts == sheet_.formula().counts) still = open;
      const std::int64_t finer = std::max(length / 16, length_for(std::ssize(still), most_features_));
      // Runs that are partly there in every term gain nothing from being split.
      const bool is_stuck = fit.rms > 0.95 * std::exchange(last_rms, fit.rms) && !may_be_periodic_;
      if (finer >= length || is_stuck || is_settled() || !budget_.allows_more()) {
        result_.suspects = still;
        break;
      }
      std::tie(open, length) = std::pair(still, finer);
    }
    // Where runs became too short to stand out, the longer ones still count.
    for (const TermWeights::Run& run : result_.runs) {
      const bool has_finer = std::ranges::any_of(ascending(run.terms.count, run.terms.first),
                                                 [&](std::int64_t k) { return state.counts[k] == 0; });
      if (!has_finer && run.weight < 1 - 3.5 * run.error)
        std::ranges::copy(ascending(run.terms.count, run.terms.first), std::back_inserter(result_.suspects));
    }
    for (std::int64_t k = 0; k < terms_; ++k) {
      if (state.counts[k] < sheet_.formula().counts[k]) result_.suspects.push_back(k);
    }
    result_.suspects = in_whole_tiles(result_.suspects, terms_);
  }

  const Sheet& sheet_;
  Budget& budget_;
  std::int64_t terms_;
  std::int64_t most_features_;
  std::vector<double> gains_;
  State best_;
  bool may_be_periodic_ = false;
  TermWeights result_;
};

Indices terms_where(const std::vector<int>& counts, const auto& wanted) {
  Indices terms = ascending(std::ssize(counts));
  std::erase_if(terms, [&](std::int64_t k) { return !wanted(counts[k]); });
  return terms;
}

// Among scales that are powers of two, a wrong one looks like a block that is summed several times.
bool may_be_other_scales(const Formula& formula, const std::vector<int>& counts) {
  return std::ranges::any_of(formula.all_of(Ingredient::Role::scale), [&](std::size_t index) {
    const Ingredient& scale = formula.ingredients[index];
    int exponent = 0;
    return std::frexp(scale.numbers()({}), &exponent) == 0.5 && scale.given->spread.deviation > 0 &&
           std::ranges::all_of(ascending(formula.terms()), [&](std::int64_t k) {
             return std::has_single_bit(static_cast<unsigned>(counts[k])) &&
                    counts[k] == counts[k - k % scale.span];
           });
  });
}

Sketch sketch_of_counts(const std::vector<int>& counts) {
  constexpr std::int64_t most_points = 256;
  Sketch sketch{.title = "How often each term is summed", .across = "k", .up = "times"};
  const std::int64_t length = ceil_div(std::ssize(counts), most_points);
  for (const Indices& run : runs_of(ascending(std::ssize(counts)), length)) {
    const auto first = counts.begin() + run.front();
    sketch.places.push_back(static_cast<double>(run.front()));
    sketch.used.push_back(std::accumulate(first, first + std::ssize(run), 0.0) /
                          static_cast<double>(run.size()));
  }
  sketch.right.assign(sketch.places.size(), 1);
  return sketch;
}

Sketch sketch_of_runs(const TermWeights& weights) {
  Sketch sketch{.title = "The weight of each run of terms in the output", .across = "k", .up = "weight"};
  for (const TermWeights::Run& run : weights.runs) {
    sketch.places.push_back(static_cast<double>(run.terms.first));
    sketch.used.push_back(run.weight);
  }
  sketch.right.assign(sketch.places.size(), 1);
  return sketch;
}

}  // namespace

TermWeights solve_term_weights(const Sheet& sheet, std::int64_t channels, Budget& budget) {
  return TermSolver(sheet, budget).run(channels);
}

void counted_terms(Scene& scene, Proposals& proposals) {
  const std::vector<int>& counts = scene.term_weights().counts;
  const CheckRequest& request = scene.residual().request();
  const Indices lost = terms_where(counts, [](int count) { return count == 0; });
  const Indices again = terms_where(counts, [](int count) { return count > 1; });
  // Zeros in place of results were never written.
  const bool leaves_zeros =
      lost.size() == counts.size() && !scene.problem().epilogue.bias && !scene.problem().epilogue.c;
  // All terms several times over are a constant factor.
  const bool is_factor = counts[0] > 1 && std::ranges::count(counts, counts[0]) == std::ssize(counts);
  if (counts == scene.formula().counts || leaves_zeros || is_factor ||
      may_be_other_scales(scene.formula(), counts))
    return;
  const int most = std::ranges::max(counts);
  Finding finding{.sketch = sketch_of_counts(counts)};
  if (again.empty()) {
    finding.ids = {"missing-terms"};
    finding.message = "the sum lacks " + terms_text(lost, request);
  } else {
    const bool is_even = std::ranges::count(counts, most) == std::ssize(again);
    finding.ids = {"repeated-terms"};
    finding.message =
        fmt::format("the sum counts {} {}",
                    most == 2 ? "twice" : fmt::format("{}{} times", is_even ? "" : "up to ", most),
                    terms_text(again, request));
  }
  if (!again.empty() && !lost.empty()) {
    const bool stand_in =
        std::accumulate(counts.begin(), counts.end(), std::int64_t{0}) == std::ssize(counts);
    finding.message += (stand_in ? ", in place of " : ", and lacks ") + terms_text(lost, request);
    // A stage holds at least one instruction's terms.
    const bool is_stage = stand_in && lost.size() >= 8 && lost[7] == lost[0] + 7;
    finding.ids.insert(is_stage || lost.size() > again.size() ? finding.ids.begin() : finding.ids.end(),
                       is_stage ? "stale-terms" : "missing-terms");
  }
  Formula formula = scene.formula();
  formula.counts = counts;
  proposals.push_back({finding, formula, 1});
}

std::optional<Finding> weighted_terms(Scene& scene) {
  const TermWeights& weights = scene.term_weights();
  if (!weights.fits || weights.runs.empty()) return std::nullopt;
  const TermWeights::Run odd = std::ranges::max(
      weights.runs, {}, [](const TermWeights::Run& run) { return std::abs(run.weight - 1) / run.error; });
  if (std::abs(odd.weight - 1) < 8 * odd.error || std::abs(odd.weight) < 4 * odd.error) return std::nullopt;
  const bool has_scales = !scene.formula().factors().empty();
  return Finding{{has_scales ? "scale-index" : "wrong-epilogue"},
                 fmt::format("a factor is applied to some terms only: those at k = {} to {} weigh {:.4g}",
                             odd.terms.first, odd.terms.end() - 1, odd.weight),
                 sketch_of_runs(weights)};
}

std::optional<Finding> replaced_terms(Scene& scene) {
  const TermWeights& weights = scene.term_weights();
  const Indices lost = terms_where(weights.counts, [](int count) { return count == 0; });
  const std::int64_t terms = scene.formula().terms();
  const bool rest_is_there = std::ranges::any_of(weights.runs, [](const TermWeights::Run& run) {
    return run.weight > 6 * run.error && std::abs(run.weight - 1) < 3 * run.error + 0.05;
  });
  if (lost.empty() || !rest_is_there || 2 * lost.size() < weights.suspects.size()) return std::nullopt;
  // Lost terms that are scattered singly are only the weakest of a run that is partly there.
  if (4 * runs_of_equal({0, std::ssize(lost)}, [&](std::int64_t i) { return lost[i] - i; }).size() >
          lost.size() + 8 &&
      weights.energy >= 0.15)
    return std::nullopt;
  const std::string which = terms_text(lost, scene.residual().request());
  if (weights.energy < 0.15)
    return Finding{{"missing-terms"}, "the sum lacks " + which, sketch_of_counts(weights.counts)};
  // What is wrong from the second tile on has a wrong step.
  const bool is_all_but_first = 2 * std::ssize(lost) >= terms && lost.back() == terms - 1;
  return Finding{
      {is_all_but_first ? "wrong-stride" : "stale-terms"},
      fmt::format("other data, which was not found in the operands, is summed in place of {}", which),
      sketch_of_runs(weights)};
}

}  // namespace lastbit::internal::diagnose
