// The values that hard inputs are made of. The golden corpus freezes their bits.
#pragma once

#include <array>
#include <cstdint>

#include "lastbit/generate.hpp"
#include "lastbit/rounding.hpp"
#include "support/random.hpp"

namespace lastbit::internal {

/// The patterns that `mixed` draws on are the first of the enumeration.
inline constexpr int mixed_patterns = static_cast<int>(Pattern::specials) + 1;

/// A seed for one part of the inputs, unrelated to that of any other part.
[[nodiscard]] std::uint64_t part_seed(std::uint64_t seed, std::uint64_t part);

/// The exponents of the largest value and of the least normal one; for an integer format, of 1.
[[nodiscard]] int top_exponent(const Format& format);
[[nodiscard]] int bottom_exponent(const Format& format);

/// The code of 1, or of the nearest value.
[[nodiscard]] std::uint64_t one_code(const Format& format);

/// Draws codes of one format. A value that the format lacks becomes the nearest finite one.
class CodeSource {
 public:
  CodeSource(const Format& format, std::uint64_t seed) : format_(format), random_(seed) {}

  [[nodiscard]] const Format& format() const { return format_; }
  /// From `low` to `high`, both included.
  int between(int low, int high) { return low + static_cast<int>(random_.below(high - low + 1)); }
  bool one_in(std::int64_t count) { return random_.below(count) == 0; }

  std::uint64_t normal();
  std::uint64_t edge();
  std::uint64_t special();
  std::uint64_t subnormal();
  /// Plus or minus 2^exponent.
  std::uint64_t power(int exponent);
  /// Of either sign, from 2^exponent to twice that.
  std::uint64_t in_binade(int exponent);
  /// Within a few codes of `number`.
  std::uint64_t near(const Number& number, int codes);
  /// At or next to a midpoint between two values of `target`.
  std::uint64_t tie_of(const Format& target);
  /// The code at `index` of a walk through all codes; of a wider format, through its top 16 bits.
  std::uint64_t enumerated(std::uint64_t index);

  [[nodiscard]] std::uint64_t counted(std::int64_t index) const;
  [[nodiscard]] std::uint64_t negated(std::uint64_t code) const;

 private:
  std::uint64_t fraction(int bits);
  [[nodiscard]] std::uint64_t code_of(const Number& number) const;

  Format format_;
  Random random_;
};

/// One operand of a sum of products, which runs along `axis`.
struct Factor {
  Format format{};
  Shape shape{};
  std::size_t axis = 0;
};

/// Two tensors whose sums of products follow the pattern.
[[nodiscard]] std::array<Tensor, 2> generate_factors(const Factor& a, const Factor& b,
                                                     const GenerateOptions& options);

/// Clears half of each `group` of a row-major matrix along `axis`, as a sparse unit needs; nothing if it is
/// 0.
void make_sparse(Tensor& matrix, std::size_t axis, int group, std::uint64_t seed);

/// Block scales near 1, or for the patterns of extremes, of any size.
[[nodiscard]] Tensor generate_scales(const Format& format, const Shape& shape,
                                     const GenerateOptions& options);

}  // namespace lastbit::internal
