// Number formats, as rows of data.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace lastbit {

/// Which codes of a float format are not finite.
enum class Specials : std::uint8_t {
  ieee,               ///< The top exponent holds the infinities and the NaNs.
  nan_all_ones,       ///< No infinity; the top code of each sign is NaN.
  nan_negative_zero,  ///< No infinity and no -0, whose code is the one NaN.
  none,
  inf_nan_negative_zero,  ///< P3109, signed: the top code of each sign is infinite, and that of -0 is NaN.
  inf_nan_all_ones,       ///< P3109, unsigned: the top code is NaN, and the one below it infinite.
};

/// To define one, fill in a row: at most 64 bits, of which a float has 1 to 16 of exponent and 52 of
/// fraction. Such a float may reach beyond a double; `holds(formats::f64, format)` tells.
struct Format {
  enum class Kind : std::uint8_t { floating, signed_integer, unsigned_integer };

  std::string_view name{};
  Kind kind = Kind::floating;
  int exponent_bits = 0;
  int fraction_bits = 0;  ///< For an integer: every bit but the sign.
  int bias = 0;
  Specials specials = Specials::ieee;
  int padding_bits = 0;  ///< Low bits that are stored and ignored, as in tf32.
  bool unsigned_float = false;
  bool has_zero = true;  ///< If not, as in e8m0, the lowest exponent field is a normal one.

  [[nodiscard]] constexpr bool is_float() const { return kind == Kind::floating; }

  [[nodiscard]] constexpr bool is_signed() const { return kind != Kind::unsigned_integer && !unsigned_float; }
  [[nodiscard]] constexpr bool has_nan() const { return is_float() && specials != Specials::none; }
  [[nodiscard]] constexpr bool has_infinity() const {
    return is_float() && (specials == Specials::ieee || specials >= Specials::inf_nan_negative_zero);
  }
  [[nodiscard]] constexpr bool has_negative_zero() const {
    return is_float() && !unsigned_float && has_zero && specials != Specials::nan_negative_zero &&
           specials != Specials::inf_nan_negative_zero;
  }

  /// The width of a code, padding included.
  [[nodiscard]] constexpr int bits() const {
    return (is_signed() ? 1 : 0) + exponent_bits + fraction_bits + padding_bits;
  }

  /// What one element takes in memory: 1, 2, 4 or 8.
  [[nodiscard]] constexpr int bytes() const {
    int size = 1;
    while (8 * size < bits()) size *= 2;
    return size;
  }

  /// The exponent of the smallest normal value, which the subnormals share.
  [[nodiscard]] constexpr int min_exponent() const { return (has_zero ? 1 : 0) - bias; }

  friend constexpr bool operator==(const Format&, const Format&) = default;
};

namespace formats {

// clang-format off
inline constexpr Format f64{.name = "f64", .exponent_bits = 11, .fraction_bits = 52, .bias = 1023};
inline constexpr Format f32{.name = "f32", .exponent_bits = 8, .fraction_bits = 23, .bias = 127};
inline constexpr Format tf32{.name = "tf32", .exponent_bits = 8, .fraction_bits = 10, .bias = 127,
                             .padding_bits = 13};
inline constexpr Format f16{.name = "f16", .exponent_bits = 5, .fraction_bits = 10, .bias = 15};
inline constexpr Format bf16{.name = "bf16", .exponent_bits = 8, .fraction_bits = 7, .bias = 127};
inline constexpr Format e4m3{.name = "e4m3", .exponent_bits = 4, .fraction_bits = 3, .bias = 7,
                             .specials = Specials::nan_all_ones};
inline constexpr Format e5m2{.name = "e5m2", .exponent_bits = 5, .fraction_bits = 2, .bias = 15};
inline constexpr Format e4m3fnuz{.name = "e4m3fnuz", .exponent_bits = 4, .fraction_bits = 3, .bias = 8,
                                 .specials = Specials::nan_negative_zero};
inline constexpr Format e5m2fnuz{.name = "e5m2fnuz", .exponent_bits = 5, .fraction_bits = 2, .bias = 16,
                                 .specials = Specials::nan_negative_zero};
inline constexpr Format e4m3b11fnuz{.name = "e4m3b11fnuz", .exponent_bits = 4, .fraction_bits = 3, .bias = 11,
                                    .specials = Specials::nan_negative_zero};
inline constexpr Format e4m3ieee{.name = "e4m3ieee", .exponent_bits = 4, .fraction_bits = 3, .bias = 7};
inline constexpr Format e3m4{.name = "e3m4", .exponent_bits = 3, .fraction_bits = 4, .bias = 3};
inline constexpr Format e3m2{.name = "e3m2", .exponent_bits = 3, .fraction_bits = 2, .bias = 3,
                             .specials = Specials::none};
inline constexpr Format e2m3{.name = "e2m3", .exponent_bits = 2, .fraction_bits = 3, .bias = 1,
                             .specials = Specials::none};
inline constexpr Format e2m1{.name = "e2m1", .exponent_bits = 2, .fraction_bits = 1, .bias = 1,
                             .specials = Specials::none};
inline constexpr Format e8m0{.name = "e8m0", .exponent_bits = 8, .fraction_bits = 0, .bias = 127,
                             .specials = Specials::nan_all_ones, .unsigned_float = true, .has_zero = false};
inline constexpr Format ue4m3{.name = "ue4m3", .exponent_bits = 4, .fraction_bits = 3, .bias = 7,
                              .specials = Specials::nan_all_ones, .unsigned_float = true};
// clang-format on

inline constexpr Format b1{.name = "b1", .kind = Format::Kind::unsigned_integer, .fraction_bits = 1};
inline constexpr Format u2{.name = "u2", .kind = Format::Kind::unsigned_integer, .fraction_bits = 2};
inline constexpr Format u4{.name = "u4", .kind = Format::Kind::unsigned_integer, .fraction_bits = 4};
inline constexpr Format u8{.name = "u8", .kind = Format::Kind::unsigned_integer, .fraction_bits = 8};
inline constexpr Format u16{.name = "u16", .kind = Format::Kind::unsigned_integer, .fraction_bits = 16};
inline constexpr Format u32{.name = "u32", .kind = Format::Kind::unsigned_integer, .fraction_bits = 32};
inline constexpr Format u64{.name = "u64", .kind = Format::Kind::unsigned_integer, .fraction_bits = 64};
inline constexpr Format s2{.name = "s2", .kind = Format::Kind::signed_integer, .fraction_bits = 1};
inline constexpr Format s4{.name = "s4", .kind = Format::Kind::signed_integer, .fraction_bits = 3};
inline constexpr Format s8{.name = "s8", .kind = Format::Kind::signed_integer, .fraction_bits = 7};
inline constexpr Format s16{.name = "s16", .kind = Format::Kind::signed_integer, .fraction_bits = 15};
inline constexpr Format s32{.name = "s32", .kind = Format::Kind::signed_integer, .fraction_bits = 31};
inline constexpr Format s64{.name = "s64", .kind = Format::Kind::signed_integer, .fraction_bits = 63};

}  // namespace formats

/// Every built-in format.
[[nodiscard]] std::span<const Format> all_formats();

/// Takes our names and those of NumPy, ml_dtypes, PyTorch, safetensors and ONNX, in any letter case; also
/// P3109's (`binary8p4se`), integers of any width (`s12`) and floats that are spelled out (`e5m3b12ieee`).
/// Throws InputError for an unknown or ambiguous name.
[[nodiscard]] Format parse_format(std::string_view name);

}  // namespace lastbit
