// Hypothesis: a run of terms is left out, or added twice. The error then is the sum of those terms.
#include <fmt/core.h>

#include <cmath>
#include <numeric>

#include "diagnose/alter.hpp"
#include "diagnose/fault.hpp"
#include "diagnose/true_sums.hpp"
#include "diagnose/words.hpp"
#include "kernel/epilogue.hpp"
#include "support/integer.hpp"
#include "support/text.hpp"

namespace lastbit::internal::diagnose {
namespace {

// One equation for each element: residual = the sum of some of its terms. Each has the same weight.
struct Equations {
  std::int64_t count = 0;
  std::int64_t length = 0;
  std::vector<float> terms{};  // [length][count]. They only propose a fault, so f32 is precise enough.
  std::vector<double> residuals{};

  [[nodiscard]] std::span<const float> term(std::int64_t k) const {
    return std::span(terms).subspan(k * count, count);
  }
};

// What the epilogue multiplies an element's sum by.
double gain_at(const Epilogue& epilogue, std::int64_t index) {
  return epilogue.alpha.value_or(1) * epilogue.out_scale.value_or(1) *
         (epilogue.scale_a ? epilogue.scale_a->value(index) : 1) *
         (epilogue.scale_b ? epilogue.scale_b->value(index) : 1);
}

Equations equations_of(const OutputPatch& patch) {
  const Problem& problem = patch.problem();
  const std::int64_t k = problem.k;
  const std::vector<double> got = numbers_of(patch.got());
  const std::vector<double> golden = numbers_of(patch.golden());
  // A coarse output says little in each element.
  const std::int64_t wanted = problem.out_format.fraction_bits < formats::bf16.fraction_bits ? 1024 : 192;
  const ElementMask everything{patch.got().shape(), std::vector<bool>(got.size(), true), std::ssize(got)};
  const std::vector<std::int64_t> chosen =
      everything.some(std::clamp<std::int64_t>((1 << 22) / k, 4, wanted));

  Equations equations{.count = std::ssize(chosen), .length = k};
  equations.terms.resize(equations.count * k);
  equations.residuals.resize(equations.count);
  std::vector<double> a;
  for (std::int64_t e = 0; e < equations.count; ++e) {
    const std::int64_t index = chosen[e];
    const std::int64_t row = index / problem.n;
    if (e == 0 || row != chosen[e - 1] / problem.n) a = scaled_line_of_a(problem, row);
    const std::vector<double> b =
        scaled_line_of_b(problem, first_line_of_b(problem, row) + index % problem.n);
    const auto term = [&](std::int64_t i) { return a[i] * b[i]; };
    double squares = 0;
    for (std::int64_t i = 0; i < k; ++i) squares += term(i) * term(i);
    const double weight = 1 / std::sqrt(squares);
    const auto [ours, theirs] =
        std::pair(linear_value(problem.epilogue, golden[index]), linear_value(problem.epilogue, got[index]));
    const double residual = weight * (ours - theirs) / gain_at(problem.epilogue, index);
    const bool clipped = problem.epilogue.relu && (got[index] == 0 || golden[index] == 0);
    if (!std::isfinite(residual) || weight == 0 || clipped) continue;
    equations.residuals[e] = residual;
    for (std::int64_t i = 0; i < k; ++i)
      equations.terms[i * equations.count + e] = static_cast<float>(weight * term(i));
  }
  return equations;
}

// Term j becomes the sum of those with k mod period = j.
Equations folded(const Equations& equations, std::int64_t period) {
  Equations fold{equations.count, period, std::vector<float>(period * equations.count), equations.residuals};
  for (std::int64_t k = 0; k < equations.length; ++k) {
    float* sums = fold.terms.data() + k % period * fold.count;
    for (const float term : equations.term(k)) *sums++ += term;
  }
  return fold;
}

struct Run {
  std::int64_t first = 0;
  std::int64_t end = 0;
  double error = 0;  // The sum of the squares of what it leaves unexplained.
};

// Offers every run that starts at `anchor`, or ends there. A tie keeps the earlier one.
void grow_from(const Equations& equations, std::int64_t anchor, bool forward, Run& best) {
  std::vector<double> left = equations.residuals;
  const std::int64_t most = std::min(forward ? equations.length - anchor : anchor, equations.length - 1);
  for (std::int64_t size = 1; size <= most; ++size) {
    const std::span<const float> term = equations.term(forward ? anchor + size - 1 : anchor - size);
    double error = 0;
    for (std::size_t e = 0; e < left.size(); ++e) {
      left[e] -= term[e];
      error += left[e] * left[e];
    }
    if (error >= best.error * (1 - 0x1p-20)) continue;
    best = forward ? Run{anchor, anchor + size, error} : Run{anchor - size, anchor, error};
  }
}

// A term that is missing correlates with the residuals. This is where the best run of such terms starts.
std::int64_t likeliest_start(const Equations& equations) {
  double best = 0;
  double score = 0;
  std::int64_t best_start = 0;
  std::int64_t start = 0;
  for (std::int64_t k = 0; k < equations.length; ++k) {
    if (score <= 0) {
      score = 0;
      start = k;
    }
    const std::span<const float> term = equations.term(k);
    for (std::size_t e = 0; e < term.size(); ++e) score += term[e] * (2 * equations.residuals[e] - term[e]);
    if (score > best) {
      best = score;
      best_start = start;
    }
  }
  return best_start;
}

// Empty if no run helps.
Run best_run(const Equations& equations) {
  Run best;
  for (const double residual : equations.residuals) best.error += residual * residual;
  grow_from(equations, equations.length, false, best);
  grow_from(equations, 0, true, best);
  // With few equations, correlation misleads; but then every run can be tried.
  if (equations.count < 64 && equations.count * equations.length < (1 << 23) / equations.length) {
    for (std::int64_t first = 1; first < equations.length; ++first) grow_from(equations, first, true, best);
    return best;
  }
  Run inner{.error = std::numeric_limits<double>::max()};
  grow_from(equations, likeliest_start(equations), true, inner);
  grow_from(equations, inner.end, false, inner);
  grow_from(equations, inner.first, true, inner);
  return inner.error < best.error * (1 - 0x1p-20) ? inner : best;
}

// The terms whose k mod period lies from first up to end.
struct Pattern {
  std::int64_t first = 0;
  std::int64_t end = 0;
  std::int64_t period = std::numeric_limits<std::int64_t>::max();

  [[nodiscard]] bool has(std::int64_t k) const { return k % period >= first && k % period < end; }
};

enum class Fate : std::uint8_t { zeroed, skipped, repeated };

Variant variant_of(const Pattern& pattern, Fate fate) {
  return {.alter = [=](Problem& problem) {
    std::vector<std::int64_t> order;
    for (std::int64_t k = 0; k < problem.k; ++k) {
      const bool kept = !pattern.has(k) || fate == Fate::repeated;
      if (kept || fate == Fate::zeroed) order.push_back(kept ? k : no_term);
      if (fate != Fate::repeated || !pattern.has(k) || (pattern.has(k + 1) && k + 1 < problem.k)) continue;
      for (std::int64_t again = k - k % pattern.period + pattern.first; again <= k; ++again)
        order.push_back(again);
    }
    pick_terms(problem, order);
  }};
}

std::string pattern_text(const Pattern& pattern, const CheckRequest& request) {
  const std::int64_t k = request.problem.k;
  const std::int64_t channels = channels_of(request);
  const std::int64_t count = pattern.end - pattern.first;
  const std::string places = runs_text(ascending(count, pattern.first));
  if (pattern.period < k) {
    return pattern.period == channels
               ? fmt::format("channel {} of every filter tap (k mod {} = {})", places, channels, places)
               : fmt::format("{} of every {} terms (k mod {} = {})", count, pattern.period, pattern.period,
                             places);
  }
  const bool taps = channels > 0 && pattern.first % channels == 0 && count % channels == 0;
  return fmt::format(
      "{}{} of {} (k = {}{})", pattern.end == k ? "the last " : (pattern.first == 0 ? "the first " : ""),
      count == 1 && (pattern.end == k || pattern.first == 0) ? "term" : counted(count, "term"), k, places,
      taps ? ", filter tap " + runs_text(ascending(count / channels, pattern.first / channels)) : "");
}

void propose(const CheckRequest& request, const Pattern& pattern, bool repeated, Fault::Kind kind,
             Faults& faults) {
  if (pattern.first == pattern.end) return;
  const std::string terms = pattern_text(pattern, request);
  const std::int64_t granule = granule_of(request.problem);
  const bool movable = pattern.first % granule == 0 && pattern.end % granule == 0;
  if (repeated) {
    if (movable)
      faults.push_back(
          {"repeated-terms", "the sum counts twice " + terms, variant_of(pattern, Fate::repeated), kind});
    return;
  }
  faults.push_back({"missing-terms", "the sum lacks " + terms, variant_of(pattern, Fate::zeroed), kind});
  if (movable)
    faults.push_back({"missing-terms", "the sum lacks " + terms, variant_of(pattern, Fate::skipped), kind});
}

}  // namespace

std::int64_t channels_of(const CheckRequest& request) {
  if (!request.conv) return 0;
  const Convolution& convolution = request.conv->convolution;
  if (convolution.direction == Convolution::Direction::wgrad ||
      convolution.k_order.value_or(Convolution::Order::rsc) != Convolution::Order::rsc) {
    return 0;
  }
  const Shape& filter = request.conv->w.shape();
  const std::int64_t inputs = convolution.layout == Convolution::Layout::nchw ? filter[1] : filter.back();
  return request.problem.k / (request.conv->w.size() / filter[0] / inputs);
}

std::string terms_text(const std::vector<std::int64_t>& terms, const CheckRequest& request) {
  const std::int64_t k = request.problem.k;
  const auto gap =
      std::ranges::adjacent_find(terms, [](std::int64_t x, std::int64_t y) { return y != x + 1; });
  if (std::ssize(terms) == k) return "all " + counted(k, "term");
  if (gap == terms.end()) return pattern_text({terms.front(), terms.back() + 1}, request);
  const Pattern pattern{terms.front(), *gap + 1, gap[1] - terms.front()};
  std::vector<std::int64_t> periodic = ascending(k);
  std::erase_if(periodic, [&](std::int64_t term) { return !pattern.has(term); });
  if (periodic == terms) return pattern_text(pattern, request);
  return fmt::format("{} of {} (k = {})", counted(std::ssize(terms), "term"), k, runs_text(terms));
}

Variant without_terms(std::int64_t first, std::int64_t end) { return variant_of({first, end}, Fate::zeroed); }

void missing_terms(const CheckRequest& request, const OutputPatch& patch, Faults& faults) {
  const std::int64_t k = request.problem.k;
  if (k < 2) return;
  Equations equations = equations_of(patch);
  std::vector<Equations> folds;
  for (const std::int64_t period :
       std::initializer_list<std::int64_t>{channels_of(request), 256, 128, 64, 32, 16, 8, 4, 2}) {
    if (period < 2 || period >= k) continue;
    folds.push_back(
        folded(!folds.empty() && folds.back().length % period == 0 ? folds.back() : equations, period));
  }
  const Run run = best_run(equations);
  propose(request, {run.first, run.end}, false, Fault::Kind::general, faults);
  Pattern pattern;
  double least = run.error * (1 - 0x1p-20);
  for (const Equations& fold : folds) {
    const Run part = best_run(fold);
    if (part.error >= least) continue;
    least = part.error;
    pattern = {part.first, part.end, fold.length};
  }
  propose(request, pattern, false, Fault::Kind::general, faults);
  for (double& residual : equations.residuals) residual = -residual;
  const Run extra = best_run(equations);
  propose(request, {extra.first, extra.end}, true, Fault::Kind::general, faults);
  // Where a coarse output leaves the fit in doubt, the usual losses are still worth a run.
  for (std::int64_t tile = 1; tile < std::min<std::int64_t>(k, 256); tile *= 2) {
    propose(request, {k - tile, k}, false, Fault::Kind::exact_only, faults);
    propose(request, {0, tile}, false, Fault::Kind::exact_only, faults);
  }
}

void missing_tail(const CheckRequest& request, const OutputPatch& /*patch*/, Faults& faults) {
  const std::int64_t k = request.problem.k;
  for (std::int64_t tile = 2; tile < std::min<std::int64_t>(k, 512); tile *= 2) {
    if (k % tile != k % (tile / 2))
      propose(request, {k - k % tile, k}, false, Fault::Kind::exact_only, faults);
  }
}

}  // namespace lastbit::internal::diagnose
