// Seeded hard inputs, the same on every machine. docs/testing.md describes each pattern.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "lastbit/tensor.hpp"

namespace lastbit {

enum class Pattern : std::uint8_t {
  normal,  ///< Mean 0 and deviation 1; for an integer format, any code.
  edges,   ///< Finite values of any size, with runs of ones and lone bits.
  ties,
  cancellation,
  subnormals,
  overflow,
  specials,  ///< Zeros of both signs, infinities and NaNs.
  every_code,
  counting,  ///< 1, 2, 3 and so on, starting again where the format would round.
  one_hot,
  mixed,  ///< `normal` to `specials` together.
};

[[nodiscard]] std::span<const Pattern> all_patterns();
/// The name of the enumerator, with `-` or `_`.
[[nodiscard]] Pattern parse_pattern(std::string_view name);
[[nodiscard]] std::string_view to_string(Pattern pattern);

struct GenerateOptions {
  Pattern pattern = Pattern::mixed;
  std::uint64_t seed = 0;
  /// The format that results will be rounded to, at whose ties, subnormals and largest value the patterns
  /// aim. Default: the tensor's own; for a product, f32, or f64 for f64 inputs.
  std::optional<Format> target{};
};

/// Each element is hard by itself, as casts and elementwise operations need.
[[nodiscard]] Tensor generate(const Format& format, const Shape& shape, const GenerateOptions& options = {});

struct GemmInputs {
  Tensor a{};  ///< [M,K]
  Tensor b{};  ///< [K,N]
};

/// A and B are made together, so that it is their sums that tie, cancel or overflow. `shape` is {M, N, K}.
[[nodiscard]] GemmInputs generate_gemm(const Format& a, const Format& b, const Shape& shape,
                                       const GenerateOptions& options = {});

/// Extents from 1 to those of `largest`, most of them at a multiple of a tile's size or next to one.
[[nodiscard]] Shape ragged_shape(const Shape& largest, std::uint64_t seed);

}  // namespace lastbit
