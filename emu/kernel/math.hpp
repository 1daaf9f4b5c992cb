// The ordinary arithmetic between and after a kernel's matrix instructions, on codes, by either path.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <span>

#include "lastbit/detail/arithmetic.hpp"
#include "lastbit/path.hpp"
#include "lastbit/schedule.hpp"

namespace lastbit::internal {

/// Floats round to nearest even, and integers wrap.
struct PlainMath {
  Format format;

  [[nodiscard]] std::uint64_t add(std::uint64_t x, std::uint64_t y) const {
    return rounded(detail::arithmetic::sum(decode(x, format), decode(y, format), Rounding::nearest_even));
  }
  [[nodiscard]] std::uint64_t multiply(std::uint64_t x, std::uint64_t y) const {
    return rounded(detail::arithmetic::product(decode(x, format), decode(y, format)));
  }
  [[nodiscard]] std::uint64_t fma(std::uint64_t x, std::uint64_t y, std::uint64_t z) const {
    return rounded(detail::arithmetic::fused(decode(x, format), decode(y, format), decode(z, format),
                                             Rounding::nearest_even));
  }

 private:
  [[nodiscard]] std::uint64_t rounded(const Number& number) const {
    return encode(number, format, Rounding::nearest_even,
                  format.is_float() ? Overflow::nonfinite : Overflow::wrap)
        .code;
  }
};

/// The same bits for f32, from the processor. Needs the default floating-point state.
struct HostMath {
  static std::uint64_t add(std::uint64_t x, std::uint64_t y) { return code_of(value(x) + value(y)); }
  static std::uint64_t multiply(std::uint64_t x, std::uint64_t y) { return code_of(value(x) * value(y)); }
  static std::uint64_t fma(std::uint64_t x, std::uint64_t y, std::uint64_t z) {
    return code_of(std::fma(value(x), value(y), value(z)));
  }

 private:
  static float value(std::uint64_t code) { return std::bit_cast<float>(static_cast<std::uint32_t>(code)); }
  static std::uint64_t code_of(float x) {
    return std::isnan(x) ? 0x7fffffffU : std::bit_cast<std::uint32_t>(x);
  }
};

template <typename Action>
void with_math(const Format& format, Path path, const Action& action) {
  if (path == Path::tuned && format == formats::f32) {
    action(HostMath{});
  } else {
    action(PlainMath{format});
  }
}

inline void add_codes(std::span<std::uint64_t> totals, std::span<const std::uint64_t> addends,
                      const Format& format, Path path) {
  with_math(format, path, [&](const auto& math) {
    for (std::size_t i = 0; i < totals.size(); ++i) totals[i] = math.add(totals[i], addends[i]);
  });
}

inline void convert_codes(std::span<std::uint64_t> codes, const Format& from, const Format& to) {
  if (from == to) return;
  for (std::uint64_t& code : codes) code = encode(decode(code, from), to).code;
}

/// Rounds each code to `via`, and leaves it in its own format.
inline void round_codes(std::span<std::uint64_t> codes, const Format& format, const Format& via, Path path) {
  // Within the normal binades of `via` but the last, that is an addition and a mask.
  const int drop = format.fraction_bits - via.fraction_bits;
  const bool quick = path == Path::tuned && format == formats::f32 && drop > 0 &&
                     via.min_exponent() >= format.min_exponent();
  const std::uint64_t low = quick ? static_cast<std::uint64_t>(via.min_exponent() + format.bias) << 23 : 0;
  const std::uint64_t span = quick ? static_cast<std::uint64_t>((1 << via.exponent_bits) - 3) << 23 : 0;
  for (std::uint64_t& code : codes) {
    if ((code & 0x7fffffff) - low < span) {
      code = (code + detail::low_bits(drop - 1) + (code >> drop) % 2) >> drop << drop;
    } else {
      code = encode(decode(encode(decode(code, format), via).code, via), format).code;
    }
  }
}

/// A scaled sum is `value` times `factor`. That last multiplication is left open, since it may be fused.
struct ScaledSum {
  std::uint64_t value;
  std::uint64_t factor;
};

template <typename Math>
ScaledSum apply_scales(const Math& math, Schedule::ScaleOrder order, std::uint64_t sum, std::uint64_t a,
                       std::uint64_t b) {
  switch (order) {
    case Schedule::ScaleOrder::a_first: return {math.multiply(sum, a), b};
    case Schedule::ScaleOrder::b_first: return {math.multiply(sum, b), a};
    case Schedule::ScaleOrder::together: break;
  }
  return {sum, math.multiply(a, b)};
}

}  // namespace lastbit::internal
