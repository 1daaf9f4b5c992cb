// An output that holds right results in the wrong places.
#pragma once

#include "diagnose/residual/locate.hpp"

namespace lastbit::internal::diagnose {

/// Two outputs of the shape [batch,M,N].
struct OutputPair {
  Numbers got;
  Numbers want;
  /// How far a correct kernel may leave this element of `want`. It is 0 where every bit is fixed.
  std::function<double(const Place&)> tolerance;
  const ElementMask& bad;  ///< The elements that lie further off.
  IndexNames names{"batch", "row", "column"};
  Misplacements guesses{};  ///< Those that only the caller can make.
};

struct Relocation {
  std::string id{};
  std::string message{};
  /// The place in `want` of what `got` holds at a place; one outside it where that is no result. Empty if the
  /// results were recognised, but not the rule.
  std::function<Place(const Place&)> source{};
  Sketch sketch{};
  Misplacement::Kind kind{};
  /// The shares of the bad elements that it puts right, and that it leaves as no results at all.
  double explained = 0;
  double unwritten = 0;
};

/// A rule or a table under which the bad elements are right results. With `thorough`, it also tries what is
/// slower or says less.
[[nodiscard]] std::optional<Relocation> find_relocation(const OutputPair& outputs, bool thorough,
                                                        Budget& budget);

}  // namespace lastbit::internal::diagnose
