// How often each right term is summed.
#include <fmt/core.h>

#include <cmath>
#include <map>
#include <set>

#include "diagnose/words.hpp"
#include "hunt/probe/evidence.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"

namespace lastbit::internal::probing {
namespace {

// For each k, if it is known.
using Times = std::vector<std::optional<float>>;

// Outputs whose counts are off by the same in each window.
struct Cohort {
  std::vector<float> surplus{};
  std::vector<std::int64_t> outputs{};
};

std::vector<Cohort> find_cohorts(const Evidence& evidence) {
  // At the borders of a convolution, one fault costs each output another number of terms.
  const bool by_surplus = evidence.plan.wiring().is_gemm();
  std::map<std::vector<float>, std::vector<std::int64_t>> outputs;
  std::vector<float> surplus(evidence.plan.windows.size());
  for (std::int64_t output = 0; output < std::ssize(evidence.states); ++output) {
    if (evidence.states[output] != Evidence::State::differs) continue;
    for (std::size_t i = 0; by_surplus && i < surplus.size(); ++i) {
      const int call = evidence.plan.windows[i].first_call;
      surplus[i] = std::fmin(evidence.got[call][output] - evidence.right[call][output], INFINITY);
    }
    outputs[surplus].push_back(output);
  }
  std::vector<Cohort> cohorts;
  cohorts.reserve(outputs.size());
  for (const auto& [key, members] : outputs) cohorts.push_back({key, members});
  std::ranges::stable_sort(cohorts, std::greater{},
                           [](const Cohort& cohort) { return cohort.outputs.size(); });
  return cohorts;
}

// Whether summing the terms from `first` to `end` `times` times gives what the window's coins gave.
bool coins_agree(const Evidence& evidence, const Cohort& cohort, const Window& window, std::int64_t first,
                 std::int64_t end, float times) {
  const Plan& plan = evidence.plan;
  const Wiring& wiring = plan.wiring();
  for (std::size_t i = 0; i < cohort.outputs.size(); i += (cohort.outputs.size() / 16) | 1) {
    const std::int64_t output = cohort.outputs[i];
    const std::int64_t line = wiring.line_of(output);
    for (int call = window.first_call + 1; call <= window.first_call + plan.checks; ++call) {
      float sum = evidence.right[call][output];
      for (std::int64_t k = first; k < end; ++k) {
        Term term{0, 0, static_cast<std::int32_t>(output)};
        term[wiring.gate] = static_cast<std::int32_t>(wiring.gate_index(line, k));
        const int product = plan.gate_value(plan.calls[call], line, term[wiring.gate]) *
                            plan.coded_value(plan.calls[call], wiring.completion(wiring.coded(), term));
        sum += (times - 1) * static_cast<float>(product);
      }
      if (sum != evidence.got[call][output]) return false;
    }
  }
  return true;
}

// Few outputs have not had each k traced. A window's count and coins still place one run of terms.
void complete_window(const Evidence& evidence, const Cohort& cohort, std::size_t which, Times& times) {
  const Window& window = evidence.plan.windows[which];
  const float surplus = cohort.surplus[which];
  const std::span part = std::span(times).subspan(window.first, window.end - window.first);
  if (std::ranges::count(part, std::optional<float>()) == 0 ||
      !(std::abs(surplus) <= static_cast<float>(part.size())))
    return;
  const auto length = static_cast<std::int64_t>(std::abs(surplus));
  const float inside = surplus < 0 ? 0 : 2;
  std::vector<Times> fitting;
  for (std::int64_t first = 0; first + length <= std::ssize(part) && (first == 0 || length > 0); ++first) {
    Times guess(part.size(), 1);
    std::fill_n(guess.begin() + first, length, inside);
    if (std::ranges::equal(part, guess,
                           [](auto known, auto guessed) { return !known || known == guessed; }) &&
        coins_agree(evidence, cohort, window, window.first + first, window.first + first + length, inside))
      fitting.push_back(guess);
  }
  if (fitting.size() == 1 && surplus == std::round(surplus)) std::ranges::copy(fitting[0], part.begin());
}

// The k that are summed this often, as runs or as places in every so many terms.
std::string k_text(const Times& times, float often) {
  std::vector<std::int64_t> ks;
  std::size_t runs = 0;
  for (std::int64_t k = 0; k < std::ssize(times); ++k) {
    if (times[k] != often) continue;
    runs += ks.empty() || ks.back() != k - 1 ? 1 : 0;
    ks.push_back(k);
  }
  for (std::int64_t period = 2; runs > 2 && period <= std::min<std::int64_t>(512, std::ssize(times) / 2);
       ++period) {
    std::set<std::int64_t> places;
    for (const std::int64_t k : ks) places.insert(k % period);
    bool fits = 2 * places.size() <= ks.size();
    for (std::int64_t k = 0; fits && k < std::ssize(times); ++k)
      fits = !times[k] || times[k] == often || !places.contains(k % period);
    if (fits)
      return fmt::format("k mod {} = {}", period, diagnose::runs_text({places.begin(), places.end()}));
  }
  const bool all_known = std::ranges::count(times, std::optional<float>()) == 0;
  return fmt::format("k = {}{}", diagnose::runs_text(ks), all_known ? "" : ", among the k that were traced");
}

std::string gemm_terms_text(const Evidence& evidence, const Cohort& cohort,
                            const std::vector<Evidence::Count>& counts, float often) {
  Times times(evidence.plan.wiring().terms);
  for (const Evidence::Count& count : counts) {
    if (!times[count.k] || count.times != 1) times[count.k] = count.times;
  }
  for (std::size_t which = 0; which < cohort.surplus.size(); ++which)
    complete_window(evidence, cohort, which, times);
  return std::ranges::count(times, often) == 0 ? "" : k_text(times, often);
}

// By the gate's coordinates if those tell these terms from the others, and else by the coded operand's too.
std::string conv_terms_text(const Wiring& wiring, const std::vector<Evidence::Count>& counts, float often) {
  std::vector<std::string> parts;
  for (const int side : {wiring.gate, wiring.coded()}) {
    const Side& operand = wiring.sides[side];
    std::vector<std::int64_t> elements;
    for (const Evidence::Count& count : counts) {
      if (count.times == often) elements.push_back(count.term[side]);
    }
    if (elements.empty()) return "";
    const std::vector<std::vector<bool>> box = operand.box_of(elements);
    const auto lies_within = [&](const Evidence::Count& count) {
      const Shape at = unflatten(count.term[side], operand.shape);
      return count.times != often &&
             std::ranges::equal(at, box, [](std::int64_t i, const auto& has) -> bool { return has[i]; });
    };
    const std::string text = operand.box_text(elements);
    if (text.empty()) continue;
    parts.push_back(fmt::format("{} at {}", operand.name, text));
    if (std::ranges::none_of(counts, lies_within)) return parts.back();
  }
  return parts.empty() ? "some places" : join(parts, " and ") + ", or some of those";
}

Findings read_cohort(const Evidence& evidence, const Cohort& cohort) {
  const Wiring& wiring = evidence.plan.wiring();
  std::vector<Evidence::Count> counts;
  std::set<float> oftens;
  for (const Evidence::Count& count : evidence.counts) {
    if (!std::ranges::binary_search(cohort.outputs, count.term[output_side])) continue;
    counts.push_back(count);
    oftens.insert(count.times);
  }
  const std::string where = "in " + evidence.plan.output().outputs_text(cohort.outputs);
  if (oftens.size() == 1 && !oftens.contains(0) && !oftens.contains(1)) {
    return {{"constant-factor",
             fmt::format("{}, every term that was traced counts {} times. Usually a factor is applied, "
                         "bits are read in another format, or the work is done more than once",
                         where, *oftens.begin())}};
  }
  const auto terms_text = [&](float often) {
    return wiring.is_gemm() ? gemm_terms_text(evidence, cohort, counts, often)
                            : conv_terms_text(wiring, counts, often);
  };
  const std::string missing = terms_text(0);
  const std::string twice = terms_text(2);
  float surplus = 0;
  for (const float part : cohort.surplus) surplus += part;
  if (wiring.is_gemm() && !missing.empty() && !twice.empty() && surplus == 0) {
    return {
        {"stale-terms", fmt::format("{}, the terms of {} are summed again in place of those of {}. Usually a "
                                    "pipeline's stage is read before its load has landed",
                                    where, twice, missing)}};
  }
  Findings findings;
  const auto total = [&](bool whole) {
    return whole && surplus != 0 ? fmt::format(" ({} in all)", std::abs(surplus)) : "";
  };
  oftens.erase(0);
  oftens.erase(1);
  oftens.erase(2);
  if (!missing.empty()) {
    findings.push_back(
        {"missing-terms",
         fmt::format("{}, the sum lacks the terms of {}{}. Usually a count of tiles or slices is "
                     "rounded down, a mask is too tight, or a partial sum is lost",
                     where, missing, total(twice.empty() && oftens.empty()))});
  }
  if (!twice.empty()) {
    findings.push_back(
        {"repeated-terms",
         fmt::format("{}, the terms of {} are summed twice{}. Usually tiles or slices overlap, or "
                     "a partial sum is added again",
                     where, twice, total(missing.empty() && oftens.empty()))});
  }
  if (!oftens.empty()) {
    const float often = *oftens.rbegin();
    findings.push_back({often > 2 && often == std::round(often) ? "repeated-terms" : "constant-factor",
                        fmt::format("{}, the terms of {} count {} times{}", where, terms_text(often), often,
                                    oftens.size() > 1 ? ", and others have other factors" : "")});
  }
  return findings;
}

// The windows show a wrong number of terms even where none of those terms was traced.
Findings read_windows(const Evidence& evidence, const Cohort& cohort) {
  for (std::size_t i = 0; i < cohort.surplus.size(); ++i) {
    const float surplus = cohort.surplus[i];
    if (surplus == 0 || surplus != std::round(surplus) || std::isinf(surplus)) continue;
    const Window& window = evidence.plan.windows[i];
    return {{surplus < 0 ? "missing-terms" : "extra-terms",
             fmt::format("in {}, the terms of k = {} to {} count {} {} than they should",
                         evidence.plan.output().outputs_text(cohort.outputs), window.first, window.end - 1,
                         std::abs(surplus), surplus < 0 ? "less" : "more")}};
  }
  return {};
}

}  // namespace

Findings read_counts(const Evidence& evidence) {
  constexpr std::size_t shown = 3;
  const std::vector<Cohort> cohorts = find_cohorts(evidence);
  Findings findings;
  for (const Cohort& cohort : std::span(cohorts).first(std::min(shown, cohorts.size()))) {
    Findings found = read_cohort(evidence, cohort);
    if (found.empty()) found = read_windows(evidence, cohort);
    findings.insert(findings.end(), found.begin(), found.end());
  }
  if (!findings.empty() && cohorts.size() > shown) {
    findings.back().message +=
        fmt::format(". The outputs fall into {} sets with counts of their own, and these are the largest",
                    grouped(std::ssize(cohorts)));
  }
  return findings;
}

}  // namespace lastbit::internal::probing
