// Explains the bad elements piece by piece: each solver proposes, and the output decides.
#pragma once

#include "diagnose/residual/scene.hpp"
#include "diagnose/residual/survey.hpp"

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

  /// The largest area of bad elements.
  [[nodiscard]] Scene& main_scene() { return main_; }
  /// Tiles of it, the largest first.
  [[nodiscard]] std::vector<Area> main_tiles() const { return tiles_around(residual_, seed_, main_.area()); }

  [[nodiscard]] Pieces single_faults();
  /// After `single_faults` has found nothing.
  [[nodiscard]] Pieces two_faults();

 private:
  /// A proposal for the main scene, with the share of the squared errors that it leaves.
  struct Partial {
    Proposal proposal;
    double energy;
  };

  [[nodiscard]] Area main_area() const;
  [[nodiscard]] bool has_budget() const { return residual_.budget().allows_more(reserve_); }
  /// Returns whether it is worth going on.
  bool add_piece(Pieces& found, Scene& scene, const Place& seed);
  [[nodiscard]] Pieces settle_for(const Partial& partial);
  void search_around(Scene& scene, const Place& seed);

  // Each returns whether something fits, and keeps the best.
  bool search_tiles(const Place& seed, const Area& whole, std::int64_t least, std::int64_t most);
  bool search_tile(const Area& area);
  bool solve_with(std::span<Solver* const> solvers, Scene& scene);
  bool test(const Proposal& proposal, Scene& scene);
  void keep(const Proposal& proposal, const Scene& scene, const Survey::Coverage& coverage, bool is_global);

  const Residual& residual_;
  Survey survey_;
  Place seed_;
  Scene main_;
  double reserve_ = 0;  // Of the budget, for a second fault.
  std::optional<Piece> best_;
  Survey::Coverage best_coverage_;
  std::int64_t tile_size_ = 0;  // Of the last piece that was found in a tile.
  int failures_ = 0;
  std::vector<Partial> partials_;
  const Partial* first_fault_ = nullptr;
};

}  // namespace lastbit::internal::diagnose
