// How far a legal kernel's statistics of one row may lie from the true ones. docs/norms.md derives this.
#pragma once

#include "norms/truth.hpp"

namespace lastbit::norms {

enum class Rigour : std::uint8_t {
  proven,  ///< For every order of summation, on any data.
  trials,  ///< For orders that do not depend on the data: a margin over the worst of many that are tried.
  least,   ///< Never more than that, and quick, since it tries none.
};

struct Slack {
  bool is_bounded = false;  ///< If not, a legal kernel may give anything for this row.
  double factor = 0;        ///< Relative, of 1 over the sum or the root.
  double centre = 0;        ///< Of the mean; or of the argument of exp, where x is the maximum.
  double slope = 0;         ///< What that argument's error grows by as x falls by 1.
  double floor = 0;         ///< What underflow can lose.
  Values drifts{};          ///< The relative error of a norm's factor in each trial.
};

[[nodiscard]] Slack slack_of(const Problem& problem, const TrueRow& row, Rigour rigour);

}  // namespace lastbit::norms
