#include "attention/math.hpp"

namespace lastbit::internal::sdpa {

std::uint64_t Math::operand(float x) const {
  const std::uint32_t word = word_of(x);
  return flushes_ && (word & 0x7f800000) == 0 ? word & 0x80000000 : word;
}

float Math::result(std::uint64_t code) const { return float_of(operand(float_of(code))); }

float Math::add(float x, float y) const {
  return result(path_ == Path::tuned ? HostMath::add(operand(x), operand(y))
                                     : PlainMath{formats::f32}.add(operand(x), operand(y)));
}

float Math::multiply(float x, float y) const {
  return result(path_ == Path::tuned ? HostMath::multiply(operand(x), operand(y))
                                     : PlainMath{formats::f32}.multiply(operand(x), operand(y)));
}

float Math::fma(float x, float y, float z) const {
  return result(path_ == Path::tuned ? HostMath::fma(operand(x), operand(y), operand(z))
                                     : PlainMath{formats::f32}.fma(operand(x), operand(y), operand(z)));
}

float Math::approx(sfu::Function function, float x) const {
  return float_of(sfu::approx(function, word_of(x), flushes_));
}

void Math::apply(LaneStep step, const Lanes& x, float* y, const float* z) const {
  if (kernel_ != nullptr) return kernel_(step, x, y, z, flushes_);
  for (std::int64_t row = 0; row < x.rows; ++row) {
    for (std::int64_t lane = 0; lane < x.width; ++lane) {
      float& value = x.row(row)[lane];
      switch (step) {
        case LaneStep::multiply: value = multiply(value, y[lane]); break;
        case LaneStep::add: value = add(value, y[lane]); break;
        case LaneStep::fused: value = fma(value, y[lane], z[lane]); break;
        case LaneStep::maximum: y[lane] = value > y[lane] ? value : y[lane]; break;
      }
    }
  }
}

void Math::ex2(const Lanes& x, bool ftz) const {
  const std::span values(x.values, x.rows * x.width);
  if (path_ == Path::tuned) return sfu::approx(sfu::Function::ex2, values, values, ftz);
  for (float& value : values) value = float_of(sfu::approx(sfu::Function::ex2, word_of(value), ftz));
}

float logarithm(float x, bool base_two) {
  const auto wide = static_cast<long double>(x);
  return static_cast<float>(base_two ? std::log2(wide) : std::log(wide));
}

}  // namespace lastbit::internal::sdpa
