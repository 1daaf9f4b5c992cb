// Where in a tensor the numbers lie that a kernel seems to have read from it.
#pragma once

#include <functional>
#include <string>

#include "diagnose/residual/estimate.hpp"
#include "diagnose/residual/index_rule.hpp"
#include "lastbit/report.hpp"

namespace lastbit::internal::diagnose {

using Sketch = Report::Details::Sketch;

/// What the three indices of a stack of matrices are called: `batch`, `row`, `k`.
struct IndexNames {
  std::string matrix{};
  std::string row{};
  std::string entry{};
};

/// A place that no tensor holds.
inline constexpr Place elsewhere{-1, -1, -1};

struct Misplacement {
  enum class Kind : std::uint8_t {
    entries,     ///< One entry is taken for another.
    rows,        ///< One row is.
    matrices,    ///< One matrix is.
    tiles,       ///< Rows and entries are mixed within each tile.
    address,     ///< A wrong pitch, step or start.
    transposed,  ///< The other axis is taken to be fastest.
    layout,      ///< Tiles lie one after another where rows should, or the reverse.
  };

  Kind kind{};
  std::string words{};  ///< What follows `is read` or `is stored`: `with k XOR 8 in place of k`.
  /// The place from which each one was read, given the extents. Only a rule holds for other extents.
  std::function<Place(const Place&, const Place&)> source{};
  IndexRule::Kind manner = IndexRule::Kind::shuffle;
  std::int64_t period = 0;  ///< If it only moves indices within runs of this many.
  bool is_rule = true;      ///< Otherwise it is a table, of the measured places alone.
  Estimate::Score score{};
};

using Misplacements = std::vector<Misplacement>;

// Each gives the few guesses that fit best, the best first. They still have to be verified.

/// Usual rules for an index, pitches, starts and layouts. `lengths` may stand where another belongs.
[[nodiscard]] Misplacements locate_by_rules(const Estimate& estimate, const IndexNames& names,
                                            const Indices& lengths, Budget& budget);

/// Tables, with a source for each entry, row or place in a tile. It is slower.
[[nodiscard]] Misplacements locate_by_tables(const Estimate& estimate, const IndexNames& names,
                                             Budget& budget);

/// Short runs that follow no rule, each found somewhere in the tensor: an example in words. It needs sharp
/// measurements.
[[nodiscard]] std::optional<std::string> locate_runs(const Estimate& estimate, const IndexNames& names,
                                                     Budget& budget);

/// The index that was used against the right one, along the axis that changes most.
[[nodiscard]] Sketch sketch_of(const Misplacement& misplacement, const Place& extents, std::int64_t matrix,
                               const IndexNames& names, const std::string& title);

}  // namespace lastbit::internal::diagnose
