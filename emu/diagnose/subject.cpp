// The search for a fault, and the rule for what may be named and confirmed.
#include "diagnose/subject.hpp"

#include <algorithm>

#include "diagnose/thresholds.hpp"

namespace lastbit::internal::diagnose {
namespace {

struct FittingGuess {
  Guess guess{};
  Fit fit{};
  std::int64_t rank = 0;
};

std::vector<FittingGuess> fitting_guesses(Subject& subject, Subject::Round round, std::int64_t& rank) {
  std::vector<FittingGuess> fits;
  const Subject::Offer offer = [&](const Guess& guess) {
    ++rank;
    if (std::ranges::any_of(fits, [&](const FittingGuess& one) { return one.guess.ids == guess.ids; }))
      return true;
    const Fit fit = guess.rerun();
    if (fit == Fit::none) return true;
    // What a legal choice also explains is no fault.
    if (guess.is_legal) fits.clear();
    fits.push_back({guess, fit, rank});
    return !guess.is_legal && fits.size() < thresholds::most_causes;
  };
  subject.propose(round, [&](const Guess& guess) {
    return offer(guess) && (round == Subject::Round::alone || fits.empty());
  });
  return fits;
}

}  // namespace

Explanation find_causes(Subject& subject) {
  std::int64_t guesses = 0;
  std::vector<FittingGuess> fits = fitting_guesses(subject, Subject::Round::alone, guesses);
  if (fits.empty()) {
    if (Explanation solved = subject.solve_residual(); !solved.causes.empty()) return solved;
    fits = fitting_guesses(subject, Subject::Round::combined, guesses);
  }
  if (fits.empty()) return subject.breaks_bounds() ? Explanation{subject.estimate_causes()} : Explanation{};

  const Guess& first = fits[0].guess;
  const Weight weight = first.weigh(fits[0].rank);
  if (weight == Weight::chance && !subject.breaks_bounds()) return {};
  Explanation explanation{.is_legal = first.is_legal,
                          .decides_verdict = weight == Weight::decisive && !first.is_legal};
  for (const auto& [guess, fit, rank] : fits) {
    std::string message = guess.message;
    if (weight == Weight::chance) {
      message += "; but the cause is undetermined, since an output so small or so uniform fits many faults";
    } else if (fit == Fit::sample) {
      message += "; it gives every bit of a sample, and is too slow to rerun on the rest";
    }
    for (const std::string& id : guess.ids) {
      explanation.causes.push_back({.id = id,
                                    .message = message,
                                    .confirmed = fit == Fit::everything && weight != Weight::chance,
                                    .flags = guess.flags});
    }
  }
  return explanation;
}

}  // namespace lastbit::internal::diagnose
