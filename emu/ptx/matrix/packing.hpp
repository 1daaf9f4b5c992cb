// Where the elements of a matrix lie in the bytes that were copied from registers or memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "lastbit/warp.hpp"

namespace lastbit::ptx::matrix {

/// Element (i,j) starts at bit `lines[i] + columns[j]`. A line is a row of A, C or D, or a column of B.
struct Packing {
  std::vector<int> lines{};
  std::vector<int> columns{};
  int bits = 0;  ///< How many of them count.

  /// Of an operand whose registers lie one after another, each with its 32 lanes. Of the four warps of
  /// `wgmma`, it describes the first.
  static Packing of_registers(const Layout& layout);
  static Packing strided(int lines, int columns, int line_pitch, int column_pitch, int bits);

  [[nodiscard]] int height() const { return static_cast<int>(lines.size()); }
  [[nodiscard]] int width() const { return static_cast<int>(columns.size()); }

  [[nodiscard]] std::uint64_t read(const std::byte* bytes, int line, int column) const;
  /// These two take codes of 16 bits or more, row by row.
  [[nodiscard]] std::vector<std::uint64_t> unpack(const std::byte* bytes) const;
  void pack(std::span<const std::uint64_t> codes, std::byte* bytes) const;

  friend bool operator==(const Packing&, const Packing&) = default;
};

}  // namespace lastbit::ptx::matrix
