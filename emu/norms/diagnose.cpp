#include "norms/diagnose.hpp"

#include <fmt/core.h>

#include <map>
#include <set>

#include "norms/search.hpp"
#include "norms/thresholds.hpp"
#include "support/interrupt.hpp"

namespace lastbit::norms {
namespace {

// Of sums of squared errors. A fault must leave less than this share of the output's own.
constexpr double needed_gain = 0.6;
// Two faults fit alike if their sums are within this factor.
constexpr double alike = 1.25;
// A fitted number also absorbs the error of the kernel's own sum, which may be this large in one row.
constexpr double own_error = 0.05;
constexpr std::size_t most_causes = 3;
constexpr std::size_t most_reruns = 4;

struct Match {
  enum class Quality : std::uint8_t {
    sharp,    // Some legal casts give every element.
    loose,    // Every element is within the allowed error.
    partial,  // That holds for the bad rows, but the others do not have the fault.
    vague,    // Under the fault, underflow leaves any output possible.
  };

  Fault fault;
  Quality quality = Quality::loose;
  std::vector<Casts> casts{};
  double noise = 0;  // The mean squared error that is left in the bad rows.
};

bool allows_row(const Forecast& forecast, const Values& got) {
  for (std::int64_t j = 0; j < std::ssize(got); ++j) {
    if (!forecast.allows(j, got[j])) return false;
  }
  return true;
}

// Any one factor has many explanations, so a fault that changes a norm's factor must show in several rows,
// and a fitted number in rows of unlike size.
bool is_determined(const Scene& scene, const Fault& fault) {
  std::set<double> factors;
  for (const SampledRow& row : scene.bad_rows()) factors.insert(row.truth.factor);
  if (scene.problem.kind == Kind::softmax) return fault.freedom == 0 || factors.size() >= 3;
  if (fault.freedom == 0)
    return factors.size() >= 2 || (fault.id != "wrong-eps" && fault.id != "wrong-statistic");
  return factors.size() >= 3 && (fault.id != "wrong-eps" || *factors.rbegin() > 1.5 * *factors.begin());
}

std::optional<Match> try_fault(const Scene& scene, Fault fault, std::vector<Casts> casts) {
  const Problem& problem = scene.problem;
  const std::size_t bad_rows = scene.bad_rows().size();
  double noise = 0;
  double own_noise = 0;
  std::size_t seen = 0;
  bool is_partial = false;
  bool is_vague = false;
  for (std::size_t i = 0; i < scene.sample.rows.size() && !is_partial; ++i) {
    const SampledRow& row = scene.sample.rows[i];
    if (fault.is_blind && fault.is_blind(row.index)) continue;
    if (i >= bad_rows && seen == 0) return std::nullopt;
    const Forecast forecast(problem, fault, row.index, row.slack);
    is_vague = is_vague || forecast.is_vague();
    if (!allows_row(forecast, row.got)) {
      if (i < bad_rows) return std::nullopt;
      is_partial = true;
    }
    std::erase_if(casts, [&](const Casts& chosen) { return !gives_row(problem, forecast, row.got, chosen); });
    if (i >= bad_rows) continue;
    ++seen;
    noise += noise_of(forecast, row.got);
    own_noise += row.noise;
    const bool may_be_sharp = !casts.empty() && scene.sample.strays > 0;
    if (!may_be_sharp && noise > needed_gain * own_noise && (seen * problem.n > 256 || i + 1 == bad_rows))
      return std::nullopt;
  }
  if (4 * seen < bad_rows || seen == 0 || (casts.empty() && noise > needed_gain * own_noise))
    return std::nullopt;
  using enum Match::Quality;
  // Such a fault must not outrank one that truly gives the output.
  if (is_vague && !is_partial) return Match{std::move(fault), vague};
  return Match{std::move(fault),
               is_partial      ? partial
               : casts.empty() ? loose
                               : sharp,
               std::move(casts), noise / static_cast<double>(seen * problem.n)};
}

std::vector<Match> find_matches(const Scene& scene) {
  using Family = void (*)(const Scene&, Faults&);
  const std::vector<Casts> casts = legal_casts(scene.problem);
  std::vector<Match> matches;
  const auto try_families = [&](std::initializer_list<Family> families) {
    for (const Family family : families) {
      Faults faults;
      family(scene, faults);
      for (Fault& fault : faults) {
        internal::Interruptible::poll();
        if (auto match = try_fault(scene, std::move(fault), casts)) matches.push_back(std::move(*match));
      }
    }
    // In a short row, many faults fit by chance, and the right one may come later.
    return scene.sample.distinct_strays > 64 && std::ranges::any_of(matches, [&](const Match& match) {
             return match.quality == Match::Quality::sharp && is_determined(scene, match.fault);
           });
  };
  if (scene.sample.rows.empty()) return matches;
  if (try_families({add_rounding_faults, add_formula_faults, add_eps_faults, add_operand_faults,
                    add_softmax_faults, add_padding_faults, add_factor_faults}))
    return matches;
  if (try_families({add_rescale_faults, add_other_row_faults, add_layout_faults, add_term_faults}))
    return matches;
  try_families({add_narrow_faults});
  return matches;
}

// Keeps the matches that fit as well as the best: the least free first, and then as they were tried.
void keep_best(const Scene& scene, std::vector<Match>& matches) {
  if (matches.empty()) return;
  const Match::Quality quality = std::ranges::min_element(matches, {}, &Match::quality)->quality;
  std::erase_if(matches, [&](const Match& match) { return match.quality != quality; });
  const double least = std::ranges::min_element(matches, {}, &Match::noise)->noise;
  const bool is_sharp = quality == Match::Quality::sharp;
  const double absorbed =
      is_sharp && scene.sample.strays > 0 ? own_error / static_cast<double>(scene.bad_rows().size()) : 0;
  std::ranges::stable_sort(matches, {}, [&](const Match& match) {
    return std::tuple(match.noise > alike * least + absorbed, match.fault.freedom,
                      match.noise > alike * least);
  });
  std::erase_if(matches,
                [&](const Match& match) { return match.noise > (is_sharp ? 4 : alike) * least + absorbed; });
}

bool gives_every_bit(const Scene& scene, const Match& match, int threads) {
  // A fault that normalises by itself may keep what it has computed, which threads could not share.
  return match.quality == Match::Quality::sharp &&
         !search_recipes(scene.problem, match.fault, scene.got, match.casts, scene.sample.indices(),
                         match.fault.normalized ? 1 : threads)
              .empty();
}

// A fault of another kind that gives every bit too. One with more freedom can imitate nearly any, so it is
// none.
std::optional<std::size_t> rival_of(const Scene& scene, const std::vector<Match>& matches, int threads) {
  const Fault& own = matches.front().fault;
  std::map<std::string, std::size_t> reruns;
  for (std::size_t i = 1; i < matches.size(); ++i) {
    const Fault& other = matches[i].fault;
    if (other.id != own.id && other.freedom <= own.freedom && reruns[other.id]++ < most_reruns &&
        gives_every_bit(scene, matches[i], threads))
      return i;
  }
  return std::nullopt;
}

// Moves the faults that give every bit to the front, and returns whether there is only one kind of them.
bool confirm_first(const Scene& scene, std::vector<Match>& matches, int threads) {
  const auto move_up = [&](std::size_t from, std::size_t to) {
    std::rotate(matches.begin() + to, matches.begin() + from, matches.begin() + from + 1);
  };
  if (scene.sample.distinct_strays < thresholds::fewest_strays && scene.sample.strays > 0) return false;
  for (std::size_t i = 0; i < std::min(matches.size(), most_reruns); ++i) {
    if (!is_determined(scene, matches[i].fault) || !gives_every_bit(scene, matches[i], threads)) continue;
    move_up(i, 0);
    const std::optional<std::size_t> rival = rival_of(scene, matches, threads);
    if (rival) move_up(*rival, *rival <= i ? 0 : 1);
    return !rival;
  }
  return false;
}

Causes causes_of(const Scene& scene, std::vector<Match> matches, int threads) {
  const bool confirmed = confirm_first(scene, matches, threads);
  Causes causes;
  for (const Match& match : matches) {
    const Fault& fault = match.fault;
    if (causes.size() == most_causes || std::ranges::count(causes, fault.id, &Report::Cause::id) > 0)
      continue;
    const std::string where = match.quality == Match::Quality::partial
                                  ? fmt::format("only in {}: ", rows_text(scene.problem, failing_rows(scene)))
                                  : "";
    causes.push_back(
        {.id = fault.id, .message = where + fault.message, .confirmed = confirmed && causes.empty()});
    if (confirmed && scene.sample.distinct_strays > 64) break;
  }
  return causes;
}

}  // namespace

Diagnosis diagnose(const Scene& scene, bool is_wrong, int threads) {
  const bool has_strays = scene.sample.distinct_strays >= thresholds::fewest_strays;
  if (!is_wrong && !has_strays) return {};
  const bool has_evidence = scene.sample.strays > 0 || drift_of(scene.problem, scene.sample);
  std::vector<Match> matches = has_evidence ? find_matches(scene) : std::vector<Match>();
  keep_best(scene, matches);
  const bool is_sharp = !matches.empty() && matches.front().quality == Match::Quality::sharp;
  if (!is_wrong && !is_sharp) return {};
  const bool is_whole = !matches.empty() && matches.front().quality <= Match::Quality::loose;
  Causes causes = is_whole ? Causes() : plain_symptoms(scene);
  if (causes.empty()) causes = causes_of(scene, std::move(matches), threads);
  if (causes.empty()) causes = fitted_symptoms(scene);
  return {std::move(causes), is_sharp && has_strays};
}

}  // namespace lastbit::norms
