// What the spelling of a conversion or an operation says, as in `cvt.rn.satfinite.e4m3x2.f32`.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lastbit/rounding.hpp"

namespace lastbit::internal {

struct ScalarForm {
  std::string opcode{};
  std::string result{};  ///< The name of one element's format, even where the instruction takes pairs.
  std::string source{};
  bool writes_pair = false;
  bool reads_pairs = false;

  std::optional<Rounding> rounding{};
  bool to_integer = false;  ///< The rounding ends in `i`.
  bool satfinite = false;
  bool sat = false;
  bool relu = false;
  bool ftz = false;
  bool passes_nans = false;  ///< `.NaN`
  bool approximate = false;  ///< `.approx` or `.full`
  bool full = false;
  std::string unknown{};  ///< The first modifier that is none of those.

  [[nodiscard]] bool is_conversion() const { return opcode == "cvt"; }
};

/// Throws InputError if the types are missing.
[[nodiscard]] ScalarForm parse_scalar_form(std::string_view instruction);

/// The first compute capability whose instructions have the format. 0 if all have.
[[nodiscard]] int first_sm_with(const Format& format);

}  // namespace lastbit::internal
