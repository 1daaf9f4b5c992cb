// What the search for a fault needs to know about an operation. Products and elementwise ones implement it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "lastbit/report.hpp"

namespace lastbit::internal::diagnose {

/// How the model, run with a fault, compares with the output under test.
enum class Fit : std::uint8_t {
  none,
  sample,      ///< It gives every bit of a sample, and the rest would take too long.
  everything,  ///< It gives every judged bit.
};

/// What a fit says about an output, given that an innocent one may fit by chance.
enum class Weight : std::uint8_t { chance, telling, decisive };

struct Guess {
  std::vector<std::string> ids{};  ///< One for each fault that it combines.
  std::string message{};
  std::string flags{};
  bool is_legal = false;  ///< It is not what was stated, but it makes no output wrong.
  /// Reruns the model with the fault. It is quick to refute a wrong guess.
  std::function<Fit()> rerun{};
  /// For a guess that fits, as one of this many. It may be slow.
  std::function<Weight(std::int64_t guesses)> weigh{};
};

struct Explanation {
  std::vector<Report::Cause> causes{};
  bool is_legal = false;  ///< The first cause is a legal choice.
  /// The first gives every bit, on too many elements for a correct kernel to have met it by chance.
  bool decides_verdict = false;
  std::vector<Report::Details::Sketch> sketches{};
};

class Subject {
 public:
  /// Combinations are tried only if no fault fits alone.
  enum class Round : std::uint8_t { alone, combined };
  /// Returns whether more guesses are wanted.
  using Offer = std::function<bool(const Guess&)>;

  Subject() = default;
  Subject(const Subject&) = delete;
  Subject& operator=(const Subject&) = delete;
  virtual ~Subject() = default;

  /// Whether the output is wrong whatever its cause. It may be slow the first time.
  [[nodiscard]] virtual bool breaks_bounds() = 0;

  /// Offers the faults that the residual, got minus golden, suggests, the likeliest first.
  virtual void propose(Round round, const Offer& offer) = 0;

  /// If no guess fits alone: the faults that can be solved for.
  [[nodiscard]] virtual Explanation solve_residual() { return {}; }

  /// For an output that breaks the bounds, if no guess gives its bits.
  [[nodiscard]] virtual std::vector<Report::Cause> estimate_causes() { return {}; }
};

/// For a subject whose output differs from the model's.
[[nodiscard]] Explanation find_causes(Subject& subject);

}  // namespace lastbit::internal::diagnose
