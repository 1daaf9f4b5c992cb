// Sheets that stand for a whole output, with many of its bad lines. In a small output they are all of it.
#pragma once

#include "diagnose/residual/residual.hpp"

namespace lastbit::internal::diagnose {

class Survey {
 public:
  /// How a formula fares.
  struct Coverage {
    Indices explained{};  ///< Bad elements that it gives, or that rest on data which we do not have.
    std::int64_t given = 0;
    std::int64_t left = 0;
    std::int64_t spoiled = 0;  ///< Elements that were right without it.
  };

  /// The residual must outlive it, and have bad elements.
  explicit Survey(const Residual& residual);

  [[nodiscard]] std::int64_t size() const { return size_; }
  [[nodiscard]] std::int64_t bad() const { return bad_; }
  /// The bad elements that have not been closed.
  [[nodiscard]] const ElementMask& open() const { return open_; }
  /// Returns how many of them were open.
  std::int64_t close(const Indices& elements);
  void close(const Area& area);

  /// An open element in lines that have many, since a stray one says little.
  [[nodiscard]] Place next_seed() const;
  [[nodiscard]] const Sheet& sheet_at(const Place& at) const;
  [[nodiscard]] Coverage cover(const Formula& formula) const;
  /// The whole region that a formula explains, from a tile in which it was found.
  [[nodiscard]] Area grown(const Area& tile, const Coverage& coverage) const;

 private:
  const Residual& residual_;
  std::vector<Sheet> sheets_;
  ElementMask open_;
  std::int64_t size_ = 0;
  std::int64_t bad_ = 0;
};

/// The bad elements in ever smaller tiles around one, but for `whole`.
[[nodiscard]] std::vector<Area> tiles_around(const Residual& residual, const Place& seed,
                                             const Area& whole = {});

}  // namespace lastbit::internal::diagnose
