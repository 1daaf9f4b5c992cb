// Attention's two products, both transposed, so that the queries run along the lanes of the vectors.
#pragma once

#include <optional>
#include <vector>

#include "attention/math.hpp"
#include "kernel/tuned/tile_runner.hpp"

namespace lastbit::internal::sdpa {

/// Owns scratch memory, so each thread makes its own.
class PanelProduct {
 public:
  PanelProduct(const Instruction& instruction, Path path);

  /// The queries in a panel: a multiple of 16.
  [[nodiscard]] std::int64_t width() const { return kernels_ != nullptr ? kernels_->width : 16; }

  /// `codes` is [K,width], and must last for as long as the panel is used.
  void set_panel(std::size_t index, const Matrix& codes);

  /// For each panel whose sums are not null: chains `lines`, which is [rows,K], with it onto those sums.
  void chain(const Matrix& lines, std::span<const Lanes> sums);

 private:
  struct Panel {
    Matrix codes{};
    std::vector<tuned::Packed> slices{};
    std::vector<tuned::PackedMemory> memory{};
  };

  void chain_plainly(const Matrix& lines, const Panel& panel, const Lanes& sums) const;

  Instruction instruction_;
  const tuned::Kernels* kernels_;
  std::optional<tuned::TileRunner> runner_;
  std::vector<Panel> panels_;
  tuned::PackedMemory line_memory_;
};

}  // namespace lastbit::internal::sdpa
