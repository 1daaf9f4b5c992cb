// Conversion of whole tensors, between any two formats. docs/formats.md has the rules.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "lastbit/path.hpp"
#include "lastbit/profile.hpp"
#include "lastbit/rounding.hpp"
#include "lastbit/tensor.hpp"

namespace lastbit {

/// What a NaN becomes.
enum class NanPolicy : std::uint8_t {
  canonical,  ///< `nan_code(to)`; an error if the format has no NaN.
  keep,       ///< A quiet NaN with as much of the sign and payload as fits; an error likewise.
  zero,
  max,  ///< The largest finite value.
  error,
};

/// Which subnormals become a zero of their sign. A result is judged after it is rounded.
enum class Flush : std::uint8_t { none, inputs, outputs, both };

enum class Clamp : std::uint8_t {
  none,
  relu,  ///< PTX `.relu`: what has a minus sign becomes +0, and a NaN stays one.
  sat,   ///< PTX `.sat` on a float result: to [+0, 1], and a NaN becomes +0.
};

/// Where `Rounding::stochastic` gets its random bits, and how it uses them.
struct Stochastic {
  enum class Variant : std::uint8_t { p3109a, p3109b, p3109c, nvidia, amd, hip, intel };

  /// Default: the profile's, else p3109c, which has no bias.
  std::optional<Variant> variant{};
  /// Unsigned words, one for each element; for nvidia, one for each instruction along the last axis.
  std::optional<Tensor> random{};
  /// In place of `random`. An element's bits depend on the seed and its flat index alone.
  std::optional<std::uint64_t> seed{};
  /// For the P3109 variants: how many low bits of a word count, 1 to 32. Default: all, up to 32.
  std::optional<int> bits{};
};

/// A policy that is left out is the profile's; without one, nearest even, `nonfinite` and `canonical`.
struct CastOptions {
  std::optional<Rounding> round{};
  std::optional<Overflow> overflow{};
  std::optional<NanPolicy> nan{};
  std::optional<Flush> flush{};
  Clamp clamp = Clamp::none;
  Profile like{};
  Stochastic stochastic{};
  int threads = 0;  ///< 0: one for each processor that the process may use.
  Path path = Path::tuned;
};

// Each takes the name of the enumerator.
[[nodiscard]] NanPolicy parse_nan_policy(std::string_view name);
[[nodiscard]] Flush parse_flush(std::string_view name);
[[nodiscard]] Clamp parse_clamp(std::string_view name);
[[nodiscard]] Stochastic::Variant parse_stochastic_variant(std::string_view name);

/// Rounds each element once, unless the profile's vendor rounds twice. Throws InputError, naming the first
/// such element, if one has no defined result.
[[nodiscard]] Tensor cast(const Tensor& input, const Format& to, const CastOptions& options = {});

/// The same, into a tensor of the input's shape that does not overlap it. An error may leave it partly
/// written.
void cast_into(Tensor& output, const Tensor& input, const CastOptions& options = {});

}  // namespace lastbit
