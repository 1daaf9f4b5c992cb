#include "check/pooled.hpp"

#include <fmt/core.h>

#include <cmath>
#include <list>
#include <numeric>
#include <utility>

#include "check/pooled_patterns.hpp"
#include "diagnose/thresholds.hpp"
#include "diagnose/words.hpp"

namespace lastbit::internal {
namespace {

// In units of each element's legal deviation. The few largest are left to the tests of single elements.
double rms_deviation(const PooledSample& sample, const Column& errors) {
  Column squares;
  for (std::size_t i = 0; i < sample.size(); ++i) {
    const PooledSample::Element& element = sample.elements()[i];
    const double deviation =
        std::hypot(element.noise, element.rounding, element.leeway / thresholds::epilogue_roundings);
    squares.push_back(std::pow(std::min(std::abs(errors[i]) / deviation, thresholds::largest_deviation), 2));
  }
  const auto kept = squares.end() - 1 - std::ssize(squares) / 256;
  std::ranges::nth_element(squares, kept);
  return std::sqrt(std::accumulate(squares.begin(), kept, 0.0) / static_cast<double>(kept - squares.begin()));
}

double rms_error(const PooledSample& sample, Column output) {
  for (std::size_t i = 0; i < output.size(); ++i) output[i] -= sample.elements()[i].truth;
  return rms_deviation(sample, output);
}

// The output's error, and the patterns in it, that no legal order has yet been seen to match.
class Doubts {
 public:
  explicit Doubts(PooledSample& sample)
      : sample_(sample),
        patterns_(patterns_of(sample)),
        sampling_margin_(thresholds::sampling_margin / std::sqrt(static_cast<double>(sample.size()))) {
    for (const PooledSample::Element& element : sample.elements()) got_.push_back(element.got);
    rms_ = rms_error(sample, got_);
    for (const ErrorPattern& pattern : patterns_) {
      consider(pattern, nullptr);
      if (!pattern.includes_sum) consider(pattern, &patterns_[0].shift);
    }
  }

  [[nodiscard]] bool is_too_large() const {
    return rms_ > (thresholds::order_margin + sampling_margin_) * legal_rms_;
  }
  [[nodiscard]] bool remain() const { return is_too_large() || !trends_.empty(); }

  /// `errors` are a legal order's.
  void answer(const Column& errors) {
    for (int form = 0; form < sample_.cast_forms() && remain(); ++form) {
      // Its own output comes first: a narrow accumulator makes ties for the cast, which any scaling undoes.
      const Column own = sample_.output_with(errors, 1, form);
      legal_rms_ = std::max(legal_rms_, rms_error(sample_, own));
      excuse_trends(own);
      // Shorter chains lose less in the same way, so each order stands for all that are quieter.
      for (int step = 0; step < scale_steps && !trends_.empty(); ++step) {
        const double scale = thresholds::order_margin * std::exp2(-0.5 * step);
        if (!excuse_trends(sample_.output_with(errors, scale, form))) break;
      }
    }
  }

  [[nodiscard]] PooledFinding finding() const {
    PooledFinding finding{.is_beyond = remain()};
    if (!finding.is_beyond) return finding;
    finding.shrinks = Regression(sample_, got_, patterns_[0].shift, nullptr).own().strength < 0;
    const Trend* best = nullptr;
    double least = std::numeric_limits<double>::infinity();
    for (const Trend& trend : trends_) {
      // Among those that fit about as well, the earliest is the simplest.
      const double rest = rms_deviation(sample_, trend.regression.rest());
      if (rest * thresholds::equal_fit < least) std::tie(best, least) = std::pair(&trend, rest);
    }
    const bool explains = best != nullptr && least <= thresholds::explained_rms * legal_rms_ &&
                          least < rms_ * thresholds::order_margin;
    if (explains) {
      finding.cause = best->pattern->cause(best->regression.own().strength);
      finding.cause->message += "; on a sample, only rounding noise then remains";
    }
    finding.reason =
        is_too_large()
            ? "taken together, the elements are further off than any legal order leaves them"
            : fmt::format("the error follows {}, as that of no legal order does", best->pattern->follows);
    return finding;
  }

 private:
  static constexpr int scale_steps = 20;

  struct Trend {
    const ErrorPattern* pattern;
    Regression regression;
  };

  // Returns whether this legal output is too noisy to excuse one of them.
  bool excuse_trends(const Column& output) {
    bool any_too_noisy = false;
    std::erase_if(trends_, [&](const Trend& trend) {
      const Regression::Fit legal = trend.regression.fit(output);
      const double most_noise = (thresholds::noise_margin + sampling_margin_) * trend.regression.own().rest;
      any_too_noisy = any_too_noisy || legal.rest > most_noise;
      return legal.rest <= most_noise &&
             !trend.regression.exceeds(thresholds::pattern_margin * legal.strength);
    });
    return any_too_noisy;
  }

  void consider(const ErrorPattern& pattern, const Column* apart_from) {
    Regression regression(sample_, got_, pattern.shift, apart_from);
    const bool is_strong = pattern.least_strength == 0 || regression.own().strength >= pattern.least_strength;
    if (is_strong && regression.exceeds(0)) trends_.push_back({&pattern, std::move(regression)});
  }

  PooledSample& sample_;
  std::vector<ErrorPattern> patterns_;
  double sampling_margin_;
  Column got_;
  double rms_ = 0;
  double legal_rms_ = thresholds::least_legal_rms;
  std::list<Trend> trends_;
};

}  // namespace

PooledFinding test_pooled(const diagnose::CheckRequest& request) {
  const Problem& problem = request.problem;
  const bool rounds =
      problem.instruction.accumulator().is_float() || problem.scales || !problem.epilogue.empty();
  if (!rounds || problem.k == 0 || request.got.size() < thresholds::fewest_to_fit) return {};
  PooledSample sample(request);
  if (std::cmp_less(sample.size(), thresholds::fewest_to_fit)) return {};
  Doubts doubts(sample);
  for (std::size_t order = 0; order < sample.order_count() && doubts.remain(); ++order) {
    if (const Column& errors = sample.errors_of(order); !errors.empty()) doubts.answer(errors);
  }
  // An exact sum too, whose only errors are those of the casts.
  doubts.answer(Column(sample.size()));
  return doubts.finding();
}

std::optional<Report::Cause> cause_of(const PooledFinding& finding, const diagnose::CheckRequest& request) {
  const std::int64_t stated = request.latitude.promotion;
  if (!finding.shrinks || stated == 0 || stated >= request.problem.k) return finding.cause;
  diagnose::CheckRequest unbound = request;
  unbound.latitude.promotion = 0;
  if (test_pooled(unbound).is_beyond) return finding.cause;
  return Report::Cause{"narrow-accumulator",
                       "the error is as large as if " + diagnose::lost_promotion_text(stated, 0)};
}

}  // namespace lastbit::internal
