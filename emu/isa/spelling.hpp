// The one parser of matrix instructions.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "isa/words.hpp"

namespace lastbit::internal {

/// In a unit's shape, 0 stands for any legal size.
struct TileShape {
  int m = 0;
  int n = 0;
  int k = 0;
};

/// `m16n8k16`, `m64nNk32` or `32x32x8`; nothing if the text is no shape.
[[nodiscard]] std::optional<TileShape> parse_tile_shape(std::string_view text);

/// What an instruction's name says. Whatever it leaves open is empty.
struct Spelling {
  /// `mma`, `wmma` (of either vendor), `wgmma`, `tcgen05`, `mfma`, `mfma_1k`, `smfmac`, `swmmac`, `dot2`,
  /// `dot4` or `fma`.
  std::string kind{};
  std::string vendor{};  ///< `nvidia` or `amd`, if only one of them spells it so.
  std::optional<TileShape> shape{};
  int blocks = 0;           ///< CDNA3's `_2b`.
  int wave = 0;             ///< From `_w32`, `_w64`, `.wave32` or `.wave64`. It changes no value.
  bool contiguous = false;  ///< Our own modifier, for the order in which an RDNA4 kernel loads k.

  std::optional<Format> accumulator{};
  std::optional<Format> c{};  ///< Only where PTX spells it as a fourth type.
  std::vector<Format> a{};    ///< The formats that A may have.
  std::vector<Format> b{};

  std::vector<std::string> majors{};  ///< `row` or `col`, for A and then B.
  bool high_half = false;             ///< RDNA3's `op_sel:[0,0,1]`.

  bool sparse = false;
  bool satfinite = false;  ///< Or AMD's `clamp`.
  std::string bit_op{};    ///< `xor` or `and`.
  Rounding rounding = Rounding::nearest_even;

  /// What follows `kind::`, such as `f8f6f4`, `mxf8f6f4`, `mxf4` or `mxf4nvf4`.
  std::string input_kind{};
  int scale_block = 0;  ///< How many stored k share a scale.
  std::optional<Format> scale{};

  [[nodiscard]] bool is_scaled() const { return input_kind.starts_with("mx"); }
};

/// The lenient mode, for commands that need only an instruction's arithmetic. It takes a kind (`wgmma`,
/// `mma.m16n8k8`, `mma.nvf4`, `mfma.32x32x8`) or a vendor's spelling
/// (`mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32`, `v_wmma_i32_16x16x16_iu8 clamp`), and ignores a
/// modifier that changes no value. select_instruction() says whether an architecture has it.
[[nodiscard]] Spelling parse_lenient_spelling(std::string_view text);

/// What both modes share. The strict one is parse_matrix_form(), which goes on to ask what an assembler
/// would.
[[nodiscard]] Spelling read_spelling(const Words& words);

}  // namespace lastbit::internal
