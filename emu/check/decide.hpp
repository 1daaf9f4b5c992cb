// The one place where evidence becomes a verdict. docs/verdicts.md lists its rules in order.
#pragma once

#include <string>

#include "lastbit/report.hpp"

namespace lastbit::internal {

/// All that a verdict may rest on.
struct Findings {
  enum class Basis : std::uint8_t {
    product,      ///< A GEMM or a convolution, which has many legal results.
    cast,         ///< It has one, unless it is stochastic.
    operation,    ///< It has one, but for the bits of NaNs.
    function,     ///< The same, unless a vendor's bound is given.
    instruction,  ///< An approximate one, which has one result, NaNs included.
    two_files,    ///< Nothing is known of the inputs.
    two_models,   ///< Both sides are right.
    quantizer,    ///< It has a few, one for each legal recipe.
    rows,         ///< A softmax or a norm, which has many.
  };

  struct Quantizer {
    std::string found{};         ///< The recipe, if a search found it.
    std::string differing{};     ///< The parts that differ from the golden output, counted.
    bool clips = false;          ///< A tensor scale that was not stated makes blocks saturate.
    bool breaks_stated = false;  ///< A stated recipe or tensor scale gives other bits.
    bool within_bounds = false;  ///< Rounding in some order of operations explains every difference.
    std::optional<double> error_ratio{};
  };

  Basis basis{};
  bool atomic = false;               ///< Each element may have its own order of merging.
  bool random_bits_unknown = false;  ///< Of a stochastic cast.
  bool nan_bits_fixed = false;       ///< By the profile.
  bool causes_sought = true;
  bool has_formula = false;  ///< A kernel computes its activation in its own way.
  /// A fault gives every bit, on too many elements for a correct kernel to have met it by chance.
  bool fault_decides = false;
  std::string pooled_reason{};  ///< What the pooled tests saw.
  std::string models{};         ///< The names of the two.
  std::string
      formula{};  ///< A legal formula that gives the output of an operation, where the stated one does not.
  std::optional<Quantizer> quantizer{};

  bool lse_differs = false;  ///< Of attention, whose output may be equal all the same.

  // conclude() takes the rest from the report.
  std::int64_t elements = 0;
  std::int64_t mismatches = 0;
  std::int64_t nan_payload_mismatches = 0;
  bool has_cause = false;
  std::optional<double> error_ratio{};
  std::optional<Report::Schedule> schedule{};
  std::optional<Report::Bounds> bounds{};
  std::optional<Report::Tolerance> tolerance{};
};

/// Ends the reason of a wrong product that has no cause.
inline constexpr std::string_view no_known_fault = ", and no known fault explains it";

struct Decision {
  Verdict verdict{};
  std::string reason{};
};

[[nodiscard]] Decision decide(const Findings& findings);

/// Completes the findings from the report, and writes the decision into it.
void conclude(Report& report, Findings findings);

/// `1.02`, `53`, `1,200`.
[[nodiscard]] std::string ratio_text(double ratio);

}  // namespace lastbit::internal
