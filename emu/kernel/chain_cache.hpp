// Most schedules share their chains, so a search sums each chain of an element once.
#pragma once

#include <array>
#include <map>
#include <unordered_map>

#include "kernel/plan.hpp"
#include "unit/dot.hpp"

namespace lastbit::internal {

/// For one thread.
class ChainCache {
 public:
  /// `element` is a dense_copy() of one element.
  explicit ChainCache(Problem element) : element_(std::move(element)) {}

  /// Whether the problem still has the element's operands, whatever its unit, schedule and epilogue.
  [[nodiscard]] bool serves(const Problem& problem) const;

  /// The accumulator after the chain, on the plain path.
  [[nodiscard]] std::uint64_t sum(const Problem& problem, const TermList& chain, std::uint64_t start);

 private:
  // A digest of the unit, the start and the terms, whose list may be as long as the sum.
  using Key = std::array<std::uint64_t, 2>;
  struct KeyHash {
    std::size_t operator()(const Key& key) const { return key[0]; }
  };
  struct Line {
    std::vector<Number> a{};
    std::vector<Number> b{};
  };

  void add_to_key(std::uint64_t word);
  [[nodiscard]] std::uint64_t compute(const Problem& problem, const TermList& chain, std::uint64_t start);
  [[nodiscard]] std::uint64_t extend_prefix(const Instruction& instruction, const Line& line, Span terms,
                                            std::uint64_t start);

  Problem element_;
  Key key_{};
  Key prefix_key_{};  // Without the last length.
  std::unordered_map<Key, std::uint64_t, KeyHash> sums_;
  // The accumulator after each step of the chains that start alike.
  std::unordered_map<Key, std::vector<std::uint64_t>, KeyHash> prefixes_;
  std::map<std::uint64_t, Line> decoded_;  // For each conversion of the operands.
  Line gathered_;
};

}  // namespace lastbit::internal
