#include "check/judge_readings.hpp"

#include <fmt/core.h>

#include <cmath>
#include <limits>

#include "check/activation_error.hpp"
#include "check/decide.hpp"
#include "check/folded_zeros.hpp"
#include "check/worst.hpp"
#include "diagnose/legal_orders.hpp"
#include "diagnose/thresholds.hpp"
#include "diagnose/words.hpp"

namespace lastbit::internal {
namespace {

using diagnose::CheckRequest;

bool is_wrong(const Judgement& judgement) { return judgement.report.verdict == Verdict::wrong; }

// A fault gives every bit, which no other reading can excuse.
bool is_proven_wrong(const Judgement& judgement) {
  const Report& report = judgement.report;
  return is_wrong(judgement) && !report.causes.empty() && report.causes[0].confirmed &&
         report.mismatches >= thresholds::telling_mismatches;
}

// Only the bounds.
CheckOptions quietly(CheckOptions check) {
  check.diagnose = false;
  return check;
}

// For an output that other bounds than this judgement's allow.
Judgement excused(Judgement judgement) {
  Report& report = judgement.report;
  report.bounds.reset();
  report.causes.clear();
  report.details.suspects.clear();
  list_worst(report);
  conclude(report, {.basis = Findings::Basis::product});
  return judgement;
}

// The bounds allow for the worst order of summation, in which an offset would excuse almost anything. So a
// kernel may lose about as much as with rounded weights, or as the unit's own chain does with that offset.
bool is_as_accurate_as_an_offset_allows(const Judgement& bare, const Judgement& with_offset) {
  constexpr double most_ratio = 3;
  const std::optional<Report::Accuracy>& accuracy = bare.report.accuracy;
  const std::optional<Report::Accuracy>& of_chain = with_offset.report.accuracy;
  if (!accuracy || !of_chain) return true;
  const double of_weights = std::ldexp(0.25, -bare.model.b.format().fraction_bits);
  return accuracy->got.relative_rms <=
         std::hypot(accuracy->golden.relative_rms,
                    std::max(of_weights, most_ratio * of_chain->golden.relative_rms));
}

// An output that misses the bounds of an f32 formula may have the other GELU, or rest on tanh.approx.
Judgement judge_formulas(CheckRequest request, const CheckOptions& check) {
  using enum Activation;
  Judgement strict = judge(request, check);
  const Activation stated = request.problem.epilogue.activation;
  if (!is_wrong(strict) || is_proven_wrong(strict) || stated == none) return strict;
  if (stated != silu && strict.report.mismatches >= thresholds::telling_mismatches) {
    CheckRequest rival = request;
    const Activation other = rival.problem.epilogue.activation = stated == gelu ? gelu_tanh : gelu;
    rival.latitude.approximate_tanh = may_approximate_tanh(rival.problem) && strict.report.causes.empty();
    rival.search = false;
    if (!is_wrong(judge(rival, quietly(check)))) {
      if (!check.diagnose) return strict;
      strict.report.causes = {{"wrong-epilogue", diagnose::other_activation_text(stated, other) +
                                                     "; only rounding noise then remains"}};
      if (const std::size_t at = strict.report.reason.find(no_known_fault); at != std::string::npos)
        strict.report.reason.erase(at, no_known_fault.size());
      return strict;
    }
  }
  if (!may_approximate_tanh(request.problem)) return strict;
  request.latitude.approximate_tanh = true;
  Judgement loose = judge(request, check);
  if (is_wrong(loose)) return strict;
  loose.report.warnings.insert(
      loose.report.warnings.begin(),
      "the error is beyond that of an f32 formula for the activation, but within that of one that uses "
      "tanh.approx; a fault of up to 2^-12 of the sum would look the same");
  return loose;
}

// A cast before the scales is legal, but not where it turns a result that is well within range into an
// infinity.
bool overflows_on_the_way(const CheckRequest& stated, const Problem& found) {
  if (found.schedule.epilogue != Schedule::Epilogue::cast_then_scale) return false;
  std::vector<std::int64_t> infinite;
  for_each_chunk(stated.got, [&](std::int64_t first, std::span<const std::uint64_t> codes) {
    for (std::int64_t i = 0; i < std::ssize(codes) && infinite.size() < 4; ++i) {
      if (decode(codes[i], stated.got.format()).is_infinite()) infinite.push_back(first + i);
    }
  });
  return std::ranges::any_of(infinite, [&](std::int64_t index) {
    const Shape at = unflatten(index, stated.got.shape());
    const double value = solve(part_of(stated.problem, {{at[0]}, {at[1]}, {at[2]}}), {.threads = 1}).value(0);
    return !from_double(2 * value, stated.got.format()).overflowed && std::isfinite(value);
  });
}

class ReadingJudge {
 public:
  ReadingJudge(const std::vector<CheckRequest>& requests, const CheckOptions& check)
      : requests_(requests), check_(check), tried_(requests.size()) {}

  Judgement run(const std::vector<bool>& close) {
    consider(likeliest());
    if (best_->report.verdict == Verdict::exact) return *best_;
    const Selection around = diagnose::select_around(requests_[0].problem, best_->telling);
    const std::vector<double> distances = distances_on(around);
    const auto nearest = static_cast<std::size_t>(std::ranges::min_element(distances) - distances.begin());
    const double own = distances[chosen_];
    if (is_clearly_less(distances[nearest], own) || (is_in_doubt() && distances[nearest] < own))
      consider(nearest);
    // Few elements say little of the reading, and so do errors that an order or a formula may leave.
    const bool says_little = best_->report.mismatches < thresholds::telling_mismatches ||
                             may_approximate_tanh(requests_[0].problem) ||
                             (is_in_doubt() && !is_beyond_noise(around, distances[nearest]));
    for (std::size_t reading = 0; reading < requests_.size() && is_in_doubt(); ++reading) {
      const bool is_likely =
          reading == 0 || says_little || (close[reading] && !is_clearly_less(own, distances[reading]));
      if (is_likely && !tried_[reading] && is_within_bounds(requests_[reading])) consider(reading);
    }
    if (is_in_doubt()) consider_folded_zeros(distances, around);
    return *best_;
  }

  [[nodiscard]] bool found_other() const { return chosen_ != 0; }

 private:
  static bool is_clearly_less(double distance, double other) {
    return distance < other - std::min(2 * thresholds::clear_gain, thresholds::clear_gain_share * other);
  }

  [[nodiscard]] bool is_in_doubt() const { return is_wrong(*best_) && !is_proven_wrong(*best_); }

  [[nodiscard]] bool is_within_bounds(CheckRequest request) const {
    request.search = false;
    return !is_wrong(judge_formulas(request, quietly(check_)));
  }

  void consider(std::size_t reading) {
    if (tried_[reading]) return;
    tried_[reading] = true;
    Judgement judgement = judge_formulas(requests_[reading], check_);
    // Where all are wrong, the stated one is reported unless another has the cause.
    const bool tells_more =
        best_ && is_wrong(*best_) && !judgement.report.causes.empty() && best_->report.causes.empty();
    if (best_ && judgement.report.verdict >= best_->report.verdict && !tells_more) return;
    best_ = std::move(judgement);
    chosen_ = reading;
  }

  void consider_folded_zeros(const std::vector<double>& distances, const Selection& around) {
    std::optional<std::size_t> bare;
    for (std::size_t reading = 0; reading < requests_.size(); ++reading) {
      const bool is_nearer = !bare || distances[reading] < distances[*bare];
      if (is_nearer && !folded_offsets(requests_[reading].problem).empty()) bare = reading;
    }
    if (!bare) return;
    const CheckRequest& request = requests_[*bare];
    for (const double offset : folded_offsets(request.problem)) {
      const auto judge_folded = [&](const Selection& selection) {
        CheckRequest folded = request;
        folded.search = false;
        folded.problem = with_zeros_folded(part_of(request.problem, selection), offset);
        folded.got = part_of(request.got, selection);
        return judge_formulas(folded, quietly(check_));
      };
      if (is_wrong(judge_folded(around))) continue;
      const Judgement folded = judge_folded({});
      if (is_wrong(folded)) continue;
      Judgement judgement = judge(request, quietly(check_));
      if (offset != 0 && !is_as_accurate_as_an_offset_allows(judgement, folded)) continue;
      best_ = excused(std::move(judgement));
      chosen_ = *bare;
      best_->report.warnings.push_back(
          fmt::format("the error is beyond that of widened weights, but within that of a kernel that "
                      "multiplies the bare codes{} "
                      "and subtracts the rest afterwards",
                      offset == 0 ? "" : fmt::format(", plus {},", offset)));
      return;
    }
  }

  [[nodiscard]] bool is_beyond_noise(const Selection& selection, double distance) const {
    const CheckRequest& stated = requests_[0];
    const diagnose::OutputPatch patch(stated.problem, stated.got, selection, stated.execution);
    return is_clearly_less(diagnose::LegalOrders(patch).noise().mean, distance);
  }

  // The stated one, unless it is further off than any order could leave it.
  [[nodiscard]] std::size_t likeliest() const {
    const CheckRequest& stated = requests_[0];
    const Selection blind = diagnose::select_around(stated.problem, {});
    const diagnose::OutputPatch patch(stated.problem, stated.got, blind, stated.execution);
    if (patch.mismatches().count < thresholds::telling_mismatches) return 0;
    const std::vector<double> distances = distances_on(blind);
    const auto nearest = static_cast<std::size_t>(std::ranges::min_element(distances) - distances.begin());
    return is_clearly_less(distances[nearest], distances[0]) && is_beyond_noise(blind, distances[0]) ? nearest
                                                                                                     : 0;
  }

  // Each under the nearest of the casts that may precede its addends.
  [[nodiscard]] std::vector<double> distances_on(const Selection& selection) const {
    using enum Schedule::Epilogue;
    const Tensor got = part_of(requests_[0].got, selection);
    std::vector<double> distances;
    for (const CheckRequest& request : requests_) {
      Problem part = dense_copy(part_of(request.problem, selection));
      std::vector forms{part.schedule.epilogue};
      if (request.latitude.epilogue_open && part.epilogue.bias)
        forms.insert(forms.end(), {fma_alpha, cast_then_bias});
      if (request.latitude.epilogue_open && part.epilogue.c) forms.emplace_back(cast_then_add);
      double& least = distances.emplace_back(std::numeric_limits<double>::max());
      for (const auto& form : forms) {
        part.schedule.epilogue = form;
        if (const auto output =
                diagnose::output_with({}, part, {.threads = 1, .path = request.execution.path}))
          least = std::min(least, diagnose::distance_of(got, *output).mean);
      }
    }
    return distances;
  }

  const std::vector<CheckRequest>& requests_;
  const CheckOptions& check_;
  std::vector<bool> tried_;
  std::optional<Judgement> best_;
  std::size_t chosen_ = 0;
};

}  // namespace

Judgement judge_readings(const std::vector<CheckRequest>& requests, const std::vector<bool>& close,
                         const CheckOptions& check) {
  if (requests.size() == 1 && !requests[0].problem.b.widening) return judge_formulas(requests[0], check);
  ReadingJudge judge(requests, check);
  Judgement best = judge.run(close);
  if (judge.found_other() && !is_wrong(best) && overflows_on_the_way(requests[0], best.model))
    return judge_formulas(requests[0], check);
  if (check.search || !judge.found_other()) return best;

  // Without a search the golden output is the stated one, but a legal reading is still not wrong.
  Judgement stated = judge_formulas(requests[0], check);
  if (is_wrong(best) || !is_wrong(stated)) return stated;
  return excused(std::move(stated));
}

}  // namespace lastbit::internal
