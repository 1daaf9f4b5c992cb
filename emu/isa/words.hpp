// The words of an instruction's spelling. Every parser of this layer reads them from here.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lastbit/rounding.hpp"

namespace lastbit::internal {

/// In lower case. Dots separate PTX's, and spaces AMD's. PTX lets modifiers come in any order.
class Words {
 public:
  explicit Words(std::string_view spelling);

  /// The first word: `mma`, `cvt`, or the whole of `v_mfma_f32_32x32x8_f16`.
  [[nodiscard]] const std::string& opcode() const { return opcode_; }
  [[nodiscard]] bool is_amd() const { return opcode_.starts_with("v_"); }
  /// Those after the opcode that nobody has taken.
  [[nodiscard]] const std::vector<std::string>& left() const { return left_; }

  /// Removes and returns the first word that is among `choices`, which spaces separate. Empty if none is.
  std::string take(std::string_view choices);
  bool take_flag(std::string_view choices) { return !take(choices).empty(); }
  /// Empty if no word is left.
  std::string take_last();

 private:
  std::string opcode_;
  std::vector<std::string> left_;
};

/// For `rn`, `rna`, `rz`, `rm` and `rp`.
[[nodiscard]] std::optional<Rounding> ptx_rounding(std::string_view word);

}  // namespace lastbit::internal
