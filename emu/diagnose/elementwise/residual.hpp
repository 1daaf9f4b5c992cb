// The wrong elements of a cast or an operation, beside some right ones, and what can be read from them.
#pragma once

#include "diagnose/elementwise/computation.hpp"
#include "diagnose/elementwise/finding.hpp"

namespace lastbit::internal::diagnose::elementwise {

/// Elements are moved one by one, so a larger output is not rerun with its places changed.
inline constexpr std::int64_t most_confirmed = 1 << 20;

struct Specimen {
  std::int64_t index = 0;
  ElementCodes codes{};
  std::array<double, 3> inputs{};
  std::uint64_t got_code = 0;
  std::uint64_t model_code = 0;
  double got = 0;
  double model = 0;
  double exact = 0;  ///< Before it is rounded or overflows; the model's value where that is not known.
  double steps = 0;  ///< Between the two; infinite unless both are finite.
};

using Specimens = std::vector<Specimen>;
using Trait = std::function<double(const Specimen&)>;

struct Residual {
  /// `output` is what `recipe` gives.
  Residual(const Computation& of, Recipe made_by, Tensor output);

  /// The chance that a wrong element has more of the trait than a right one. It is 1/2 if either kind lacks.
  [[nodiscard]] double precedence(const Trait& trait) const;
  /// Whether the size or the sign of an input or a result tells the wrong elements from the right ones.
  [[nodiscard]] bool follows_values() const;
  [[nodiscard]] double wrong_share() const;
  /// `[3,7] is 0 in place of 1.5`, with the inputs.
  [[nodiscard]] std::string example(const Specimen& specimen) const;

  const Computation& computation;
  Recipe recipe;
  Tensor model;
  ElementMask mask;
  Specimens wrong;  ///< Samples, in the order of their places.
  Specimens right;
};

/// Of at most `limit` of them, evenly spread.
[[nodiscard]] Indices indices_of(const Specimens& specimens, std::size_t limit);
[[nodiscard]] double share_of(const Specimens& specimens, const std::function<bool(const Specimen&)>& holds);
[[nodiscard]] std::size_t distinct_inputs(const Specimens& specimens);
[[nodiscard]] std::size_t distinct_outputs(const Specimens& specimens);
/// The gap between the format's values at this one.
[[nodiscard]] double gap_at(double value, const Format& format);
[[nodiscard]] double median_of(std::vector<double> values);
[[nodiscard]] double correlation(const Specimens& specimens, const Trait& one, const Trait& other);

// The readings. Each gives nothing unless it accounts for nearly every wrong element.

/// Only special, huge or tiny values are wrong, or only the last bit is. One finding for each such class.
[[nodiscard]] Findings read_value_classes(const Residual& residual);
/// The same number is added to every result.
[[nodiscard]] Findings read_offset(const Residual& residual);
/// The wrong results are the right ones times a number, or without their sign.
[[nodiscard]] Findings read_factor(const Residual& residual);
/// The wrong results are near the right ones, and have fewer bits.
[[nodiscard]] Findings read_precision(const Residual& residual);
/// The errors are small, but too large for one rounding.
[[nodiscard]] Findings read_noise(const Residual& residual);
/// Equal inputs give equal results, by another table than the format's.
[[nodiscard]] Findings read_table(const Residual& residual);
/// The wrong results are the right ones plus unrelated numbers.
[[nodiscard]] Findings read_old_data(const Residual& residual);
/// Memory is read or written with elements of another size, or its bits are copied.
[[nodiscard]] Findings read_raw_bits(const Residual& residual);
/// An operand is read with other strides than it has.
[[nodiscard]] Findings read_strides(const Residual& residual);
/// Right results lie in the wrong places.
[[nodiscard]] Findings read_relocation(const Residual& residual, Budget& budget);
/// One operand is solved for, and the solution is located in it.
[[nodiscard]] Findings read_solved_operand(const Residual& residual, Budget& budget);
/// The wrong elements fill a part of the output, whatever their values.
[[nodiscard]] Findings read_region(const Residual& residual);

/// Input `which`, or each if that is their count, was read from `source(input, index)`, which is -1 where the
/// tensor lacks the place. It gives `finding` if a rerun bears that out.
[[nodiscard]] Findings if_misread(const Residual& residual, std::size_t which,
                                  const std::function<std::int64_t(const Tensor&, std::int64_t)>& source,
                                  Finding finding);

}  // namespace lastbit::internal::diagnose::elementwise
