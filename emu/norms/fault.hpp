// A mistake in a kernel, as changes to the model. The default is no mistake.
#pragma once

#include <functional>

#include "norms/recipe.hpp"
#include "norms/truth.hpp"

namespace lastbit::norms {

/// Which values are rounded to a 16-bit format.
struct Narrowing {
  Format format{};
  bool terms = false;       ///< Squares or exponentials.
  bool lanes = false;       ///< The running sum of each lane.
  bool merges = false;      ///< The sums of lanes.
  bool centre = false;      ///< The mean or the maximum.
  bool spread = false;      ///< The sum, the mean square or the variance.
  bool factor = false;      ///< Its inverse.
  bool difference = false;  ///< x less the centre.
  std::optional<Order> order{};
};

struct Fault {
  /// Changes a list that belongs to one row.
  using Edit = std::function<void(std::int64_t row, Values&)>;
  enum class Scope : std::uint8_t { both, centre, spread };

  std::string id{};
  std::string message{};
  /// If its numbers were fitted to the output: about log2 of the number of others that could have been
  /// chosen.
  int freedom = 0;

  Edit input{};  ///< The row as it is read.
  /// Whether a row reads memory that was not given, so that it may hold anything.
  std::function<bool(std::int64_t row)> is_blind{};

  Edit terms{};               ///< What the statistics are taken of, given the row.
  double divisor = 0;         ///< In place of n.
  Scope scope = Scope::both;  ///< The statistics that these two affect.
  std::optional<Sums::Form> form{};
  std::optional<bool> centres_spread{};
  std::optional<bool> centres_output{};
  std::function<void(std::int64_t row, const Values& x, Statistics&)> statistics{};
  bool needs_f32 = false;  ///< It shows only in the range of f32.

  std::optional<double> eps{};
  std::function<double(double spread)> denominator{};  ///< In place of the sum, or of sqrt(spread + eps).
  Edit normalized{};                                   ///< Turns the row into what the weight multiplies.
  Edit weight{};
  Edit bias{};

  Narrowing narrow{};
  Rounding rounding = Rounding::nearest_even;  ///< Of the last cast.
  Rounding inner_rounding = Rounding::nearest_even;
  std::optional<Format> through{};  ///< A format that the result passes through before the last cast.
  bool flushes = false;             ///< Subnormal results are zero.
};

using Faults = std::vector<Fault>;

}  // namespace lastbit::norms
