// Rows that are hard for a softmax or a norm. Only exact or correctly rounded arithmetic goes into them, so
// one seed gives the same bits on every machine.
#include <cmath>
#include <limits>

#include "inputs/fill.hpp"
#include "inputs/patterns.hpp"
#include "lastbit/norms.hpp"
#include "norms/problem.hpp"
#include "support/fail.hpp"
#include "support/float_environment.hpp"
#include "tensor/codes.hpp"

namespace lastbit {
namespace norms {
namespace {

class RowMaker {
 public:
  RowMaker(const Format& format, std::int64_t n, std::uint64_t seed) : format_(format), random_(seed), x_(n) {
    for (double& value : x_)
      value = to_double(encode(internal::near_normal(random_), formats::f64).code, formats::f64);
  }

  const Values& scores(Pattern pattern) {
    switch (pattern) {
      case Pattern::edges: return place_peak(late_column(), power(2, 5));
      case Pattern::ties: return repeat_few();
      case Pattern::cancellation: return affine(1, signed_power(7, 12));
      case Pattern::subnormals: affine(power(2, 4), 0); return affine(1, -power(5, 8));
      case Pattern::overflow: return affine(power(5, 12), 0);
      case Pattern::specials: return mask();
      case Pattern::every_code: return affine(power(-6, 6), 0);
      case Pattern::counting: return rise(power(1, 6));
      case Pattern::one_hot: return place_peak(random_.below(std::ssize(x_)), power(7, 8));
      default: return x_;
    }
  }

  const Values& activations(Pattern pattern) {
    switch (pattern) {
      case Pattern::edges: return place_peak(late_column(), power(4, 10));
      case Pattern::ties: return repeat_few();
      case Pattern::cancellation: return affine(1, signed_power(0, 5));
      case Pattern::subnormals: return affine(power(-13, -6), 0);
      case Pattern::overflow: return affine(power(8, format_ == formats::f16 ? 13 : 40), 0);
      case Pattern::specials: return affine(0, random_.below(2) == 0 ? 0 : signed_power(-8, 0));
      case Pattern::every_code: return affine(power(-14, 12), 0);
      case Pattern::counting: return rise(power(1, 6));
      case Pattern::one_hot: affine(0, 0); return place_peak(random_.below(std::ssize(x_)), power(-4, 4));
      default: return x_;
    }
  }

 private:
  double power(int least, int most) {
    return std::ldexp(1, least + static_cast<int>(random_.below(most - least + 1)));
  }

  double signed_power(int least, int most) {
    const double size = power(least, most);
    return random_.below(2) == 0 ? size : -size;
  }

  std::int64_t late_column() {
    return std::ssize(x_) - 1 - random_.below(std::min<std::int64_t>(std::ssize(x_), 4));
  }

  const Values& affine(double scale, double offset) {
    for (double& value : x_) value = value * scale + offset;
    return x_;
  }

  const Values& place_peak(std::int64_t column, double peak) {
    x_[column] = peak;
    return x_;
  }

  const Values& repeat_few() {
    const std::int64_t few = 1 + random_.below(3);
    for (std::int64_t j = few; j < std::ssize(x_); ++j) x_[j] = x_[random_.below(few)];
    return x_;
  }

  const Values& rise(double height) {
    for (std::size_t j = 0; j < x_.size(); ++j)
      x_[j] = x_[j] / 16 + height * static_cast<double>(j) / static_cast<double>(x_.size());
    return x_;
  }

  // The end, the start, scattered columns, or the whole row.
  const Values& mask() {
    const std::int64_t style = random_.below(7) / 2;
    const std::int64_t kept = random_.below(std::ssize(x_));
    for (std::int64_t j = 0; j < std::ssize(x_); ++j) {
      const std::array is_masked{j > kept, j < kept, j != kept && random_.below(2) == 0, true};
      if (is_masked.at(style)) x_[j] = -std::numeric_limits<double>::infinity();
    }
    return x_;
  }

  Format format_;
  internal::Random random_;
  Values x_;
};

Tensor generate_rows(bool of_scores, const Format& format, const Shape& shape,
                     const GenerateOptions& options) {
  const internal::DefaultFloatEnvironment environment;
  require_supported(format, "the format", "--format");
  if (options.target) internal::fail("rows for a softmax or a norm have no target format; leave it out");
  if (shape.empty()) internal::fail("rows need a shape with at least one axis");
  Tensor tensor(format, shape);
  const std::int64_t n = shape.back();
  require_short_row(n);
  std::vector<std::uint64_t> codes(n);
  for (std::int64_t row = 0; row * n < tensor.size(); ++row) {
    Pattern pattern = options.pattern;
    if (pattern == Pattern::mixed)
      pattern = static_cast<Pattern>((row + options.seed) % static_cast<std::uint64_t>(Pattern::mixed));
    RowMaker maker(format, n, internal::part_seed(options.seed, row));
    std::ranges::transform(of_scores ? maker.scores(pattern) : maker.activations(pattern), codes.begin(),
                           [&](double value) {
                             return from_double(value, format, Rounding::nearest_even,
                                                std::isinf(value) ? Overflow::nonfinite : Overflow::saturate)
                                 .code;
                           });
    internal::write_codes(tensor, row * n, codes);
  }
  return tensor;
}

}  // namespace
}  // namespace norms

Tensor generate_softmax(const Format& format, const Shape& shape, const GenerateOptions& options) {
  return norms::generate_rows(true, format, shape, options);
}

Tensor generate_norm(const Format& format, const Shape& shape, const GenerateOptions& options) {
  return norms::generate_rows(false, format, shape, options);
}

}  // namespace lastbit
