#include "diagnose/disagreement.hpp"

#include <cmath>

#include "exact/value.hpp"
#include "support/random.hpp"

namespace lastbit::internal::diagnose {
namespace {

// Calls visit(index, got, model) for each element that differs.
template <typename Visit>
void for_each_mismatch(const Tensor& got, const Tensor& model, const Visit& visit) {
  const Format format = got.format();
  std::array<std::uint64_t, chunk_size> others{};
  for_each_chunk(got, [&](std::int64_t first, std::span<const std::uint64_t> codes) {
    read_codes(model, first, std::span(others).first(codes.size()));
    for (std::int64_t i = 0; i < std::ssize(codes); ++i) {
      if (!same_code(codes[i], others[i], format)) visit(first + i, codes[i], others[i]);
    }
  });
}

// Errors in ULP. An element that is small by cancellation still has the error of its neighbours.
class Yardstick {
 public:
  explicit Yardstick(const Tensor& model)
      : format_(model.format()), rows_(model.shape()[0] * model.shape()[1]), columns_(model.shape()[2]) {
    const std::int64_t n = std::ssize(columns_);
    for_each_chunk(model, [&](std::int64_t first, std::span<const std::uint64_t> codes) {
      for (std::int64_t index = first; const std::uint64_t code : codes) {
        const double size = std::abs(number_of(code, format_));
        if (std::isfinite(size)) {
          rows_[index / n] += size;
          columns_[index % n] += size;
        }
        ++index;
      }
    });
    double total = 0;
    for (const double sum : rows_) total += sum;
    for (double& sum : columns_) sum = total == 0 ? 0 : sum / total;
  }

  [[nodiscard]] double ulps(std::int64_t index, std::uint64_t got, std::uint64_t model) const {
    const double wild = format_.is_float() ? two_to(format_.fraction_bits + 2) : two_to(format_.bits());
    const double want = number_of(model, format_);
    const double error = std::abs(number_of(got, format_) - want);
    if (!std::isfinite(error)) return wild;
    if (!format_.is_float()) return error;
    const std::int64_t n = std::ssize(columns_);
    const double size =
        std::max({std::abs(want), rows_[index / n] * columns_[index % n], two_to(format_.min_exponent())});
    return std::min(wild, error / size * two_to(format_.fraction_bits));
  }

 private:
  Format format_;
  std::vector<double> rows_;     // The sums of the magnitudes.
  std::vector<double> columns_;  // Their shares of the total.
};

ElementMask no_marks(const Tensor& got) {
  return {.shape = got.shape(), .marked = std::vector<bool>(got.size())};
}

}  // namespace

double number_of(std::uint64_t code, const Format& format) {
  return format.exponent_bits <= 8 ? value_of(decode(code, format)) : to_double(code, format);
}

std::vector<double> numbers_of(const Tensor& tensor) {
  std::vector<double> numbers;
  numbers.reserve(tensor.size());
  for_each_chunk(tensor, [&, format = tensor.format()](std::int64_t, std::span<const std::uint64_t> codes) {
    for (const std::uint64_t code : codes) numbers.push_back(number_of(code, format));
  });
  return numbers;
}

std::vector<std::int64_t> ElementMask::some(std::int64_t limit) const {
  const std::int64_t wanted = std::min(limit, count);
  Random random(1);
  // One from each of `wanted` equal runs. A fixed stride could keep to one column.
  const auto next_rank = [&](std::int64_t run) {
    const std::int64_t first = run * count / wanted;
    return first + random.below((run + 1) * count / wanted - first);
  };
  std::vector<std::int64_t> indices;
  std::int64_t target = wanted == 0 ? 0 : next_rank(0);
  const bool is_full = count == std::ssize(marked);
  for (std::int64_t index = 0, rank = 0; std::ssize(indices) < wanted; ++index) {
    if (is_full) index = rank = target;
    if (!marked[index] || rank++ != target) continue;
    indices.push_back(index);
    if (std::ssize(indices) < wanted) target = next_rank(std::ssize(indices));
  }
  return indices;
}

ElementMask mismatches_of(const Tensor& got, const Tensor& model) {
  ElementMask marks = no_marks(got);
  for_each_mismatch(got, model, [&](std::int64_t index, std::uint64_t, std::uint64_t) {
    marks.marked[index] = true;
    ++marks.count;
  });
  return marks;
}

Distance distance_of(const Tensor& got, const Tensor& model) {
  const Yardstick yardstick(model);
  Distance distance;
  for_each_mismatch(got, model, [&](std::int64_t index, std::uint64_t x, std::uint64_t y) {
    const double apart = std::log2(1 + yardstick.ulps(index, x, y));
    distance.mean += apart / static_cast<double>(got.size());
    distance.most = std::max(distance.most, apart);
  });
  return distance;
}

ElementMask further_than(const Tensor& got, const Tensor& model, double limit) {
  const Yardstick yardstick(model);
  const double ulps = std::exp2(limit) - 1;
  ElementMask marks = no_marks(got);
  for_each_mismatch(got, model, [&](std::int64_t index, std::uint64_t x, std::uint64_t y) {
    if (yardstick.ulps(index, x, y) <= ulps) return;
    marks.marked[index] = true;
    ++marks.count;
  });
  return marks;
}

}  // namespace lastbit::internal::diagnose
