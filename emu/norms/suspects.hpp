// The faults that a diagnosis tries. Some are fixed, and some are solved for from the fits of the rows. In
// each list the likelier come first, which decides between faults that fit equally well.
#pragma once

#include "norms/sample.hpp"

namespace lastbit::norms {

/// All that is known of a failing check. A fault may refer to it.
struct Scene {
  const Problem& problem;
  const Tensor& got;
  const Survey& survey;
  const Sample& sample;

  /// The rows with strays, or all if none has any.
  [[nodiscard]] std::span<const SampledRow> bad_rows() const {
    return std::span(sample.rows).first(sample.stray_rows > 0 ? sample.stray_rows : sample.rows.size());
  }
  /// Whether a factor and a shift for each row explain the output, so that the statistics are to blame.
  [[nodiscard]] bool has_linear_rows() const {
    return std::ranges::all_of(bad_rows(), [](const SampledRow& row) { return row.fit.fits; });
  }
};

void add_eps_faults(const Scene& scene, Faults& faults);
void add_formula_faults(const Scene& scene, Faults& faults);
void add_factor_faults(const Scene& scene, Faults& faults);
void add_other_row_faults(const Scene& scene, Faults& faults);

void add_padding_faults(const Scene& scene, Faults& faults);
void add_term_faults(const Scene& scene, Faults& faults);

void add_softmax_faults(const Scene& scene, Faults& faults);
void add_rescale_faults(const Scene& scene, Faults& faults);

void add_operand_faults(const Scene& scene, Faults& faults);
void add_layout_faults(const Scene& scene, Faults& faults);

void add_rounding_faults(const Scene& scene, Faults& faults);
void add_narrow_faults(const Scene& scene, Faults& faults);

/// Turns a row into its softmax or its norm, without the weight, under these statistics.
[[nodiscard]] double normalized_by(const Problem& problem, const Statistics& statistics, double x);

struct RoundNumber {
  double value;
  int freedom;  ///< That of a fault with this number.
};

/// The value to 1, 2, 3 and more digits, without repeats.
[[nodiscard]] std::vector<RoundNumber> round_numbers_near(double value);

/// The lengths that a row may be padded to.
[[nodiscard]] std::vector<std::int64_t> padded_lengths(std::int64_t n);

/// `column 7`, `columns 0 to 31`.
[[nodiscard]] std::string columns_text(std::int64_t first, std::int64_t last);

}  // namespace lastbit::norms
