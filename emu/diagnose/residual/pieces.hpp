// Explains the bad elements piece by piece: each solver proposes, and the output decides.
#pragma once

#include "diagnose/residual/scene.hpp"

namespace lastbit::internal::diagnose {

/// A formula that gives the output in an area, or everywhere.
struct Piece {
  std::vector<Finding> findings{};  ///< Two, if it takes two faults at once.
  Formula formula{};
  Area area{};
  bool is_global = false;
  std::int64_t explained = 0;  ///< Of the bad elements that were surveyed.
  /// The share of the squared errors that it leaves, if that is more than rounding.
  double leftover = 0;
  /// The formula is certain, but several kinds of fault would give it.
  bool is_named_by_guess = false;
};

struct Pieces {
  std::vector<Piece> pieces{};
  double share = 0;  ///< Of the bad elements that they explain together.
  /// What explains only a part of the error, but is certainly there.
  std::optional<Finding> partial{};
};

class PieceSearch {
 public:
  /// The residual must outlive it, and have bad elements.
  explicit PieceSearch(const Residual& residual);
  ~PieceSearch();
  PieceSearch(const PieceSearch&) = delete;
  PieceSearch& operator=(const PieceSearch&) = delete;

  /// The largest area of bad elements.
  [[nodiscard]] Scene& main_scene();
  /// Tiles of it, the largest first.
  [[nodiscard]] std::vector<Area> main_tiles() const;

  [[nodiscard]] Pieces single_faults();
  /// After `single_faults` has found nothing.
  [[nodiscard]] Pieces two_faults();

 private:
  class Work;
  std::unique_ptr<Work> work_;
};

}  // namespace lastbit::internal::diagnose
