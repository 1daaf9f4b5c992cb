// What a kernel seems to have read from a tensor, and how well a guess at its sources agrees with that.
#pragma once

#include <cmath>
#include <limits>
#include <optional>
#include <span>

#include "diagnose/budget.hpp"
#include "diagnose/residual/numbers.hpp"

namespace lastbit::internal::diagnose {

struct Measurement {
  Place place{};
  double value = 0;
  double error = 0;  ///< Its standard deviation.
};

/// Evidence is counted in nats: the logarithm of how much likelier a measurement is under a guess than if the
/// kernel had read unrelated data.
class Estimate {
 public:
  struct Cell {
    Place place{};
    double value = 0;
    double sharpness = 0;  ///< One over the error.
    float peak = 0;        ///< The evidence for a guess that is just the value.
    float own = 0;         ///< That for the number which the tensor holds at this place.

    [[nodiscard]] double evidence(double guess) const {
      // One wild measurement must not refute a rule.
      constexpr double least = -4;
      const double apart = (value - guess) * sharpness;
      const double nats = peak - apart * apart / 2;
      return nats > least ? nats : least;
    }
  };

  /// How a guess fares on the cells that it changes.
  struct Score {
    double evidence = 0;
    double gain = -std::numeric_limits<double>::infinity();  ///< Over what the tensor holds there.
  };

  /// Measurements that are not finite are left out.
  Estimate(Numbers stored, std::span<const Measurement> measurements);

  [[nodiscard]] const Numbers& stored() const { return stored_; }
  /// In a random order.
  [[nodiscard]] const std::vector<Cell>& cells() const { return cells_; }
  /// How many cells it takes for a right guess to gather this much evidence.
  [[nodiscard]] std::size_t cells_for(double nats) const;
  /// Enough of them to rank any guesses.
  [[nodiscard]] std::span<const Cell> sample() const;
  /// Whether single cells tell one number from another.
  [[nodiscard]] bool is_sharp() const { return nats_per_cell_ > 1; }

  /// Wald's sequential test, which drops a wrong guess after a few cells. `guess` gives a cell's number, or
  /// nothing for one that the tensor lacks. It sets `kept` where it changes nothing.
  template <typename Guess>
  [[nodiscard]] static Score score(std::span<const Cell> cells, const Guess& guess, double& steps) {
    constexpr double hopeless = -9;
    constexpr double steps_for_a_cell = 12;
    Score total{.gain = 0};
    for (const Cell& cell : cells) {
      steps += steps_for_a_cell;
      bool kept = false;
      const std::optional<double> number = guess(cell, kept);
      if (kept) continue;
      const double nats = number ? cell.evidence(*number) : 0;
      total.evidence += nats;
      total.gain += nats - cell.own;
      if (total.evidence < hopeless) return {};
    }
    return total;
  }

  /// For a guess that gives the place from which each cell was read.
  template <typename Source>
  [[nodiscard]] Score score_sources(std::span<const Cell> cells, const Source& source, double& steps) const {
    return score(
        cells,
        [&](const Cell& cell, bool& kept) {
          const Place from = source(cell.place);
          kept = from == cell.place;
          return !kept && stored_.holds(from) ? std::optional(stored_(from)) : std::nullopt;
        },
        steps);
  }

 private:
  Numbers stored_;
  std::vector<Cell> cells_;
  double nats_per_cell_ = 0;
};

/// Of a tensor's finite values, from a sample.
struct Spread {
  double mean = 0;
  double deviation = 0;
};

[[nodiscard]] Spread spread_of(const Numbers& numbers);

}  // namespace lastbit::internal::diagnose
