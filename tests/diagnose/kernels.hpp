// Kernels for the study, right and faulty. They use the public gemm() as one chain of instructions and cast()
// as a conversion; their schedules, their im2col and their faults share nothing with the diagnosis.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "lastbit/lastbit.hpp"
#include "support/random.hpp"

namespace lastbit::study {

using Terms = std::vector<std::int64_t>;

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : random_(internal::Random(seed).next()) {}

  /// Both ends included.
  std::int64_t from(std::int64_t low, std::int64_t high) { return low + random_.below(high - low + 1); }
  bool one_in(std::int64_t odds) { return random_.below(odds) == 0; }
  double share() { return static_cast<double>(from(0, (1 << 30) - 1)) / (1 << 30); }
  double normal();
  void shuffle(Terms& terms) { random_.shuffle(std::span(terms)); }

  template <typename T>
  T among(const std::vector<T>& choices) {
    return choices[random_.below(std::ssize(choices))];
  }

 private:
  internal::Random random_;
};

/// What a kernel is asked to compute: a GEMM, or a forward convolution in NHWC.
struct Task {
  Tensor a{};
  Tensor b{};
  std::optional<Convolution> convolution{};
  GemmOptions options{};
  std::int64_t instruction_k = 0;

  [[nodiscard]] std::int64_t k() const;
  [[nodiscard]] Report check(const Tensor& got) const;
};

/// How a kernel is written. The defaults are right: one chain.
struct Kernel {
  std::int64_t slice = 0;    ///< Terms in a split-K slice; 0 for no split.
  std::int64_t promote = 0;  ///< Terms in a chain; 0 for no promotion.
  bool merges_backward = false;
  /// Reorders, drops or repeats the terms. -1 is a zero.
  std::function<void(Terms&)> walk{};

  std::optional<Format> partials{};
  bool adds_in_place = false;  ///< Each slice adds its sum to the stored one.
  std::optional<Format>
      running{};  ///< The chain's accumulator is rounded to this after every `running_every` terms.
  std::int64_t running_every = 0;
  float factor = 1;
  bool flips_filter = false;
  std::int64_t misses_padding = 0;
};

[[nodiscard]] Tensor run(const Task& task, const Kernel& kernel);

/// The float64 result, in row-major order.
[[nodiscard]] std::vector<double> reference(const Task& task);

[[nodiscard]] Tensor filled(const Format& format, const Shape& shape, const std::function<double()>& value);
[[nodiscard]] Tensor columns_of(const Tensor& matrix, const Terms& columns);
[[nodiscard]] Terms counting(std::int64_t count);

}  // namespace lastbit::study
