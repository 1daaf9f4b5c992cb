// A fixed list of inputs, and how to read the outputs. A function and a folder are probed alike.
#pragma once

#include <cmath>

#include "lastbit/probe.hpp"
#include "options/option.hpp"

namespace lastbit::internal::probing {

/// The values of one output, in row-major order. Every right one is exact in a float.
using Answer = std::vector<float>;
using Finding = ProbeResult::Finding;
using Findings = std::vector<Finding>;

struct ProbeSet {
  std::vector<std::string> names{};  ///< Of the arguments, for files.
  Shape result{};
  std::int64_t calls = 0;
  std::optional<Format> out_format{};  ///< What unsigned words in an output stand for.
  int largest_sum = 0;                 ///< An output's format must hold the whole numbers up to this.
  std::function<std::vector<Tensor>(std::int64_t)> inputs{};
  std::function<ProbeResult(const std::vector<Answer>&)> read{};
};

/// Throws InputError for bad options, and beyond the limits. Nothing large is allocated.
[[nodiscard]] ProbeSet make_probes(const ProbeOptions& options);
[[nodiscard]] ProbeSet product_probes(const ProbeOptions& options);
[[nodiscard]] ProbeSet elementwise_probes(const ProbeOptions& options);

[[nodiscard]] Answer answer_of(const Tensor& got, const ProbeSet& probes);

/// The options that `options.op` takes, for the program, Python and the manifest.
[[nodiscard]] Options probe_options(ProbeOptions& options);

/// The largest n, up to 256, such that the format holds every whole number from 0 to n. -1 if it has no 0.
[[nodiscard]] int whole_numbers_in(const Format& format);

/// Throws InputError unless the shape has from 1 to 2^24 elements.
void require_probed_size(const Shape& shape, std::string_view name);
/// Throws InputError if the inputs or the outputs of all calls together are too many.
void require_probed_volume(std::int64_t calls, std::int64_t inputs, std::int64_t outputs);

/// Numbers below `count`, written with `digits` digits in base `radix`.
struct Code {
  std::int64_t count = 1;
  int radix = 2;
  int digits = 0;

  Code() = default;
  Code(std::int64_t numbers, int largest_digit);

  [[nodiscard]] int digit(std::int64_t number, int place) const {
    std::uint32_t unit = 1;
    for (int i = 0; i < place; ++i) unit *= radix;
    return static_cast<int>(static_cast<std::uint32_t>(number) / unit % radix);
  }

  /// The number whose digit at each place is `digit_at(place)`. -1 if there is none.
  template <typename DigitAt>
  [[nodiscard]] std::int64_t number(const DigitAt& digit_at) const {
    std::int64_t value = 0;
    for (int place = digits; place-- > 0;) {
      const double digit = digit_at(place);
      if (std::isnan(digit) || digit < 0 || digit >= radix || digit != static_cast<int>(digit)) return -1;
      value = value * radix + static_cast<int>(digit);
    }
    return value < count ? value : -1;
  }
};

}  // namespace lastbit::internal::probing
