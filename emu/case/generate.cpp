#include "case/generate.hpp"

#include "case/fill.hpp"
#include "tensor/codes.hpp"

namespace lastbit::internal {

Tensor normal_tensor(const Format& format, const Shape& shape, std::uint64_t seed) {
  Random random(seed);
  return map_codes(Tensor(format, shape), format, [&](std::int64_t, std::uint64_t) {
    return encode(near_normal(random), format, Rounding::nearest_even, Overflow::saturate).code;
  });
}

}  // namespace lastbit::internal
