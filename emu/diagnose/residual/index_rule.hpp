// Rules by which a kernel may take one index for another, and their words.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lastbit::internal::diagnose {

struct IndexRule {
  enum class Kind : std::uint8_t {
    shuffle,  ///< Every index is used once.
    stride,   ///< A wrong step or start.
    repeat,   ///< Earlier indices are used again.
  };

  Kind kind{};
  std::string formula{};  ///< `{0} XOR 8`, where `{0}` is the index.
  /// The index that was used in place of one. It may lie outside the axis.
  std::function<std::int64_t(std::int64_t)> source{};
  std::int64_t period = 0;  ///< If it only moves indices within runs of this many.

  /// `k XOR 8`
  [[nodiscard]] std::string text(std::string_view index) const;
};

/// For each index that was observed, the one that was used in its place.
using IndexPairs = std::map<std::int64_t, std::int64_t>;

/// The commonest first.
[[nodiscard]] std::vector<IndexRule> usual_index_rules(std::int64_t extent);

/// The simplest rule that gives every pair, if the pairs are enough to show one.
[[nodiscard]] std::optional<IndexRule> fit_index_rule(const IndexPairs& pairs, std::int64_t extent);

/// What a rule with these pairs would be.
[[nodiscard]] IndexRule::Kind kind_of(const IndexPairs& pairs);

/// Those that differ, in runs: `128 to 191 in place of 320 to 383`. A long list is cut short.
[[nodiscard]] std::string pairs_text(const IndexPairs& pairs);

}  // namespace lastbit::internal::diagnose
