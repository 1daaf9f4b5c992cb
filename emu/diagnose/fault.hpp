// A hypothesis looks at a patch and proposes faults. It need not be right: each fault is then run.
#pragma once

#include <string>
#include <vector>

#include "diagnose/patch.hpp"
#include "diagnose/request.hpp"

namespace lastbit::internal::diagnose {

struct Fault {
  enum class Kind : std::uint8_t {
    general,     ///< It may come on top of any schedule, so a near miss counts too.
    subtle,      ///< The same, and a change of schedule may hide even the near miss.
    exact_only,  ///< One of very many guesses, or it has a schedule of its own.
    foreign,     ///< As `exact_only`, but it is sound arithmetic, which a legal order may well equal.
    legal,       ///< As `exact_only`, but it makes no output wrong.
    arguable,    ///< As `exact_only`, but some libraries do it, so it is named only beyond the bounds.
  };

  std::string id{};
  std::string message{};
  Variant variant{};
  Kind kind = Kind::general;
  std::string flags{};     ///< Those with which the model gives the same bits, if there are any.
  std::string other_id{};  ///< A second name for it, which follows the first among the causes.
};

using Faults = std::vector<Fault>;
using Hypothesis = void(const CheckRequest&, const OutputPatch&, Faults&);

// rounding.cpp
Hypothesis output_rounding;
Hypothesis overflow_policy;
Hypothesis narrow_accumulator;
/// Slices that take turns at a narrow total are also a narrow running sum. A few long ones are likelier a
/// split.
Hypothesis few_narrow_partials;
Hypothesis many_narrow_partials;
Hypothesis lost_promotion;
Hypothesis other_schedule;
Hypothesis other_arch;

// terms.cpp
Hypothesis missing_tail;
Hypothesis missing_terms;

// operands.cpp
Hypothesis flushed_subnormals;
Hypothesis wrong_format;
Hypothesis transposed;
Hypothesis wrong_padding;

// weights.cpp
Hypothesis other_widen_form;
Hypothesis wrong_zero_points;
Hypothesis nibble_order;

// scales.cpp
Hypothesis swapped_scales;
Hypothesis rounded_scales;
Hypothesis wrong_epilogue;
Hypothesis constant_factor;

/// Every scale is rounded to the format. For a dense problem, or one with scales of its own.
[[nodiscard]] Variant with_scales_in(const Format& format, Rounding mode = Rounding::nearest_even,
                                     bool of_a = true, bool of_b = true);

/// The subnormals of both operands are zeros.
[[nodiscard]] Variant with_flushed_operands();

/// In the default order of a convolution: the terms of one filter tap. Else 0.
[[nodiscard]] std::int64_t channels_of(const CheckRequest& request);

/// Of ascending terms: `the last 8 terms of 72 (k = 64 to 71)`.
[[nodiscard]] std::string terms_text(const std::vector<std::int64_t>& terms, const CheckRequest& request);

/// The terms from `first` up to `end` are zeros.
[[nodiscard]] Variant without_terms(std::int64_t first, std::int64_t end);

[[nodiscard]] std::int64_t count_subnormals(const Tensor& tensor);

}  // namespace lastbit::internal::diagnose
