// Finds the candidates that give some patches of an output. One element refutes nearly every wrong one.
#pragma once

#include <list>
#include <unordered_map>

#include "diagnose/candidates.hpp"

namespace lastbit::internal::diagnose {

class Sieve {
 public:
  /// The candidates must outlive it.
  explicit Sieve(const Candidates& candidates);

  /// From now on, a candidate must give this patch too.
  void add(const OutputPatch& patch);

  [[nodiscard]] bool has_refuted_all() const { return std::ranges::count(live_, 0) == std::ssize(live_); }

  /// The likeliest that gives every patch, from this order on.
  [[nodiscard]] std::optional<Candidate> next(std::size_t first_order = 0);

 private:
  struct Witness {
    std::size_t patch = 0;
    OutputPatch::Part element{};
    /// For each sum that an order has given, the finishes that turn it into the element.
    std::unordered_map<std::uint64_t, std::uint64_t> finishes_of_sum{};
  };

  /// Those of `finishes` with which the order gives the element.
  [[nodiscard]] std::uint64_t fitting_finishes(Witness& witness, std::size_t order, std::uint64_t finishes);
  [[nodiscard]] std::optional<std::uint64_t> sum_of(const Witness& witness, std::size_t order) const;
  /// If not, the element that refutes it becomes a witness.
  [[nodiscard]] bool gives_patches(const Candidate& candidate);

  const Candidates& candidates_;
  std::vector<std::uint64_t> live_;  // For each order, the finishes that nothing has refuted.
  std::vector<OutputPatch> patches_;
  std::list<Witness> witnesses_;  // That which last refuted an order comes first.
};

}  // namespace lastbit::internal::diagnose
