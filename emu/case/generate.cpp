#include "case/generate.hpp"

#include "lastbit/rounding.hpp"
#include "support/random.hpp"
#include "tensor/codes.hpp"

namespace lastbit::internal {
namespace {

// Twelve uniform numbers from 0 to 1 have a sum of mean 6 and variance 1.
Number near_normal(Random& random) {
  std::int64_t sum = -(std::int64_t{6} << 32);
  for (int pair = 0; pair < 6; ++pair) {
    const std::uint64_t bits = random.next();
    sum += static_cast<std::int64_t>((bits >> 32) + (bits & 0xffffffff));
  }
  return {
      .negative = sum < 0, .exponent = -32, .significand = static_cast<std::uint64_t>(sum < 0 ? -sum : sum)};
}

}  // namespace

Tensor normal_tensor(const Format& format, const Shape& shape, std::uint64_t seed) {
  Random random(seed);
  return map_codes(Tensor(format, shape), format, [&](std::int64_t, std::uint64_t) {
    return encode(near_normal(random), format, Rounding::nearest_even, Overflow::saturate).code;
  });
}

}  // namespace lastbit::internal
