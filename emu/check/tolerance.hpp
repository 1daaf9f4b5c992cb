// The errors that vendors allow their approximate functions, each in that vendor's own measure.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lastbit/rounding.hpp"
#include "lastbit/unit.hpp"

namespace lastbit::internal {

enum class Measure : std::uint8_t {
  steps,  ///< CUDA's and PTX's ULP: codes away from the correctly rounded result, so 0 is perfect.
  ulp,    ///< OpenCL's: from the true value, in the smaller gap at a power of two, so 0.5 is perfect.
  absolute,
  relative,
};

/// A limit on the error, for operands whose magnitude lies in a range.
struct Allowance {
  Measure measure = Measure::steps;
  double limit = 0;
  double growth = 0;  ///< The limit rises by floor(growth * |x|).
  double low = 0;
  double high = std::numeric_limits<double>::infinity();
};

struct VendorBound {
  std::string name{};
  Evidence evidence{};
  /// The first that covers the operand applies. If none does, nothing is promised.
  std::vector<Allowance> allowances{};
  std::size_t operand = 0;  ///< The one that the ranges and the growth concern.
  bool always_flushes = false;

  [[nodiscard]] std::string text() const;
  /// With its growth folded into the limit.
  [[nodiscard]] std::optional<Allowance> allowance_at(double x) const;
};

/// Throws InputError, listing what there is, if the family has no bound for this operation and format.
[[nodiscard]] VendorBound find_bound(std::string_view family, std::string_view operation,
                                     const Format& format);

}  // namespace lastbit::internal
