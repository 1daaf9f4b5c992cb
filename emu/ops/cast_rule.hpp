// The conversion of one element, with every option and the profile settled.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "lastbit/cast.hpp"

namespace lastbit::internal {

/// For a positive input, then for a negative one.
using CodeBySign = std::array<std::uint64_t, 2>;

struct NanRule {
  enum class Kind : std::uint8_t {
    refused,
    fixed,    ///< `codes`.
    quieted,  ///< The sign and the top of the payload, with the quiet bit set.
    copied,   ///< The same, but a signalling NaN stays one.
  };

  Kind kind = Kind::refused;
  CodeBySign codes{};  ///< Also what a source or a target without payloads falls back on.
};

struct CastRule {
  Format from{};
  Format to{};
  Rounding round = Rounding::nearest_even;
  Overflow overflow = Overflow::nonfinite;
  NanRule nan{};
  Flush flush = Flush::none;
  Clamp clamp = Clamp::none;

  // What only a profile sets.
  std::optional<CodeBySign> infinity{};
  bool overflow_keeps_sign = false;        ///< In the NaN that it gives.
  bool overflows_before_rounding = false;  ///< Anything above the largest value overflows.
  bool refuses_overflow = false;           ///< The vendor leaves it undefined.
  bool refuses_negative = false;
  bool through_f32 = false;  ///< Rounds twice.
  bool drops_sign = false;
  bool zero_is_nan = false;
  bool underflow_is_nan = false;         ///< Anything below the smallest value of e8m0.
  bool lowest_binade_rounds_up = false;  ///< In e8m0, whose lowest binade is subnormal in f32.
  Evidence evidence{};

  /// Nothing if the element has no defined result. `dither` is as for encode().
  [[nodiscard]] std::optional<std::uint64_t> apply(std::uint64_t code, std::uint64_t dither = 0) const;
  /// Whether a finite input of f32 or less just goes through encode(), but for the code that an overflow
  /// gives.
  [[nodiscard]] bool only_rounds_finite_values() const;
  /// Why apply() gave nothing, and the way out: "is NaN, ...".
  [[nodiscard]] std::string refusal(std::uint64_t code) const;
};

/// The NaN of each sign whose other bits are all ones, or the format's only one.
[[nodiscard]] CodeBySign signed_nans(const Format& format);
/// The same, but with an IEEE format's quiet bit alone.
[[nodiscard]] CodeBySign quiet_nans(const Format& format);

/// Throws InputError if the options do not suit the formats, or the profile's vendor lacks one of those.
[[nodiscard]] CastRule make_cast_rule(const Format& from, const Format& to, const CastOptions& options);

}  // namespace lastbit::internal
