// Running a faulty attention in doubles on a few rows, to see how well it explains them.
#pragma once

#include <functional>
#include <limits>

#include <string>

#include "attention/truth.hpp"
#include "diagnose/attention/diagnose.hpp"
#include "diagnose/budget.hpp"
#include "diagnose/residual/linear.hpp"
#include "exact/value_reader.hpp"
#include "lastbit/rounding.hpp"

namespace lastbit::internal::sdpa {

inline constexpr double hidden = -std::numeric_limits<double>::infinity();

/// One row on its way. Each list but the last has a number for every key, padding included.
struct Terms {
  Query query{};
  Span band{};
  double scale = 0;
  std::vector<double> products{};
  std::vector<double> addends{};  ///< The mask's: `hidden` for a key that the row does not see.
  std::vector<double> scores{};
  double maximum = 0;
  double sum = 0;  ///< Of exp(score - maximum).
  std::vector<double> weights{};
  std::vector<double> output{};  ///< For every column.
};

/// The rows of one head of Q, K or V, decoded one at a time, since a long head would take much memory.
class RowValues {
 public:
  explicit RowValues(const Matrix& matrix);
  /// It lasts until the next call.
  [[nodiscard]] std::span<double> operator[](std::int64_t row);

 private:
  Matrix matrix_;
  ValueReader reader_;
  std::vector<double> row_;
};

/// A faulty kernel: one that solves another problem, or that changes the terms on their way.
struct Fault {
  std::string id{};
  std::string message{};
  Problem problem{};
  std::string flags{};  ///< Those that state that problem, if any do.
  /// Changes each element of Q, K or V as it is read, by the operand's index.
  std::function<double(int, double)> on_inputs{};
  std::function<void(Terms&)> on_scores{};
  std::function<void(Terms&)> on_weights{};
  std::function<void(Terms&, RowValues&)> on_output{};
  /// The element of a row of K that is read in place of element d: `feature_of(key, d)`.
  std::function<std::int64_t(std::int64_t, std::int64_t)> feature_of{};
  bool moves_values = false;  ///< `feature_of` is for V instead.
  /// If they are set: the key whose K, or whose V, is read in place of a key's own.
  std::function<std::int64_t(std::int64_t)> key_of{};
  std::function<std::int64_t(std::int64_t)> value_of{};

  [[nodiscard]] bool is_another_problem() const {
    return !on_inputs && !on_scores && !on_weights && !on_output && !feature_of && !key_of && !value_of;
  }
};

using Faults = std::vector<Fault>;

/// A row that faults are tried on.
struct Witness {
  std::int64_t index = 0;     ///< Among the observed rows.
  std::vector<double> got{};  ///< Of the window's columns.
  Terms right{};
  double score_noise = 0;
  double slack = 0;
  double misfit = 0;  ///< Of the right terms.
  bool is_bad = false;
};

struct Fit {
  double cost = 0;       ///< The mean of log(1 + misfit^2).
  double explained = 0;  ///< The share of the bad witnesses that the fault fits.
  bool breaks_good = false;
};

class Trials {
 public:
  explicit Trials(const Symptoms& symptoms);

  [[nodiscard]] const Symptoms& symptoms() const { return symptoms_; }
  [[nodiscard]] const Problem& problem() const { return symptoms_.problem; }
  [[nodiscard]] const Precision& precision() const { return precision_; }
  [[nodiscard]] diagnose::Budget& budget() { return budget_; }
  [[nodiscard]] const std::vector<Witness>& witnesses() const { return witnesses_; }
  /// The bad witnesses whose output is finite, at most `count` of them, evenly spread.
  [[nodiscard]] std::vector<const Witness*> anchors(std::size_t count) const;

  /// One that does nothing wrong yet.
  [[nodiscard]] Fault fault(std::string id, std::string message) const {
    return {std::move(id), std::move(message), problem()};
  }

  [[nodiscard]] Terms run(const Fault& fault, const Query& query);
  /// The RMS distance of a row from the witness's, over what rounding explains. About 0.7 if it is the same.
  [[nodiscard]] double misfit(const Witness& witness, const Terms& terms) const;
  /// Nothing if a first look shows that the fault explains nothing.
  [[nodiscard]] std::optional<Fit> fit(const Fault& fault);

  /// The window's columns of a row.
  [[nodiscard]] std::span<const double> shown(std::span<const double> output) const {
    return output.subspan(problem().window[3].first, problem().window[3].count);
  }

 private:
  void find_products(const Fault& fault, Terms& terms);
  void sum_values(const Fault& fault, Terms& terms);
  void choose_witnesses();

  const Symptoms& symptoms_;
  Precision precision_;
  diagnose::Budget budget_;
  std::vector<Witness> witnesses_;
};

/// Whether a misfit is that of rounding alone, and much better than the witness's own.
[[nodiscard]] inline bool explains(double misfit, const Witness& witness) {
  return misfit < 1.5 && misfit < 0.75 * witness.misfit;
}

/// What some keys add to a row.
[[nodiscard]] std::vector<double> part_of_row(const Terms& terms, RowValues& values, Span keys);

/// `[0,3,17]`: batch, head and row.
[[nodiscard]] std::string row_name(const Query& query);

/// The commonest first.
inline constexpr std::array<std::int64_t, 15> block_sizes{64,  128, 32, 16,  256, 512, 8,  96,
                                                          192, 48,  80, 112, 144, 160, 176};

/// The lengths of splits that kernels cut this many keys into.
[[nodiscard]] Shape split_sizes(std::int64_t keys);

/// A contiguous copy of `tensor` with zeros after it, seen with a shape and strides that reach past its end.
[[nodiscard]] Tensor overrun(const Tensor& tensor, const Shape& shape, const Shape& strides);

[[nodiscard]] inline double through(double x, const Format& format) {
  return to_double(from_double(x, format).code, format);
}

// Each proposes faults of one family, the likeliest first.
void propose_maxima(Trials& trials, Faults& faults);
void propose_masks(Trials& trials, Faults& faults);
void propose_reads(Trials& trials, Faults& faults);
void propose_softmaxes(Trials& trials, Faults& faults);
void propose_narrow_partials(Trials& trials, Faults& faults);
void propose_narrow_scores(Trials& trials, Faults& faults);
/// These are solved for, from the residual of a few witnesses.
void propose_from_residual(Trials& trials, Faults& faults);

/// What can be said of an output that has infinities or NaNs where the truth has none.
[[nodiscard]] std::optional<Report::Cause> read_nonfinite(Trials& trials);
/// What can be said row by row where no fault fits them all.
[[nodiscard]] std::optional<Report::Cause> read_rows(Trials& trials, Report::Details& details);
/// Whether the output is right but for a narrower format that it has passed through.
[[nodiscard]] std::optional<Report::Cause> read_output_format(const Trials& trials);
/// The same for an error that is only a few times that of rounding.
[[nodiscard]] std::optional<Report::Cause> read_roundings(Trials& trials);

}  // namespace lastbit::internal::sdpa
