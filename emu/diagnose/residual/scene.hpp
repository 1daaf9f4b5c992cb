// One area of bad elements, with what has been solved for in it. Solvers read it and propose faults.
#pragma once

#include <map>

#include "diagnose/residual/residual.hpp"

namespace lastbit::internal::diagnose {

struct Finding {
  std::vector<std::string> ids{};  ///< The first is the cause, and the others are other names for it.
  std::string message{};
  std::optional<Sketch> sketch{};
};

/// It need not be right: it is held against the output before it is named.
struct Proposal {
  Finding finding{};
  Formula formula{};
  /// In nats, if it was solved for and not only guessed.
  double evidence = 0;
  /// Its id if it holds in a part of the output only, where that differs.
  std::string local_id{};
  /// It lists sources and knows no rule, so what it leaves open may well show another fault.
  bool is_table = false;
};

using Proposals = std::vector<Proposal>;

/// The output regressed on the partial products of runs of k.
struct TermWeights {
  struct Run {
    Span terms{};
    double weight = 0;
    double error = 0;
  };

  std::vector<Run> runs{};
  bool fits = false;          ///< These weights leave only noise.
  std::vector<int> counts{};  ///< The whole weights that leave the least,
  double energy = 1;          ///< and the share of the squared errors that they leave.
  Indices suspects{};         ///< The terms whose weight is not 1, if they can be told from the others.

  /// As where the terms of a run, or the tiles of the area, do not all fare alike.
  [[nodiscard]] bool has_partial_runs() const {
    return std::ranges::any_of(
        runs, [](const Run& run) { return std::abs(run.weight - std::round(run.weight)) > 3.5 * run.error; });
  }
};

/// One tensor, as the output shows that it was read.
struct Solved {
  std::vector<Measurement> measurements{};
  /// The lines had equations to spare, and the measurements leave only noise in those too.
  bool fits = false;
};

/// The output regressed on the formula's whole product.
struct Likeness {
  double weight = 0;
  double error = 0;
  double leftover = 0;  ///< The RMS of the rest, in sizes of an element.
};

class Scene {
 public:
  /// The residual must outlive it.
  Scene(const Residual& residual, const Formula& formula, const Area& area);

  [[nodiscard]] const Residual& residual() const { return residual_; }
  [[nodiscard]] const Formula& formula() const { return sheet_.formula(); }
  [[nodiscard]] const Problem& problem() const { return formula().problem; }
  [[nodiscard]] Budget& budget() const { return residual_.budget(); }
  /// All of it. The sheets are samples.
  [[nodiscard]] const Area& area() const { return area_; }
  [[nodiscard]] const Sheet& sheet() const { return sheet_; }
  /// For regressions.
  [[nodiscard]] const Sheet& small_sheet();
  /// A few elements, which refute most guesses.
  [[nodiscard]] const Sheet& probe();

  [[nodiscard]] const Likeness& likeness() const { return likeness_; }
  /// The output is small, and unrelated to the product, as one that was never written often is.
  [[nodiscard]] bool is_blank() const {
    return std::abs(likeness_.weight) <= 4 * likeness_.error + 0x1p-40 && likeness_.leftover < 0.2;
  }
  [[nodiscard]] const TermWeights& term_weights();
  /// An operand is solved for at the suspect terms alone.
  [[nodiscard]] const Solved& solved(std::size_t ingredient);
  [[nodiscard]] const Estimate& estimate(std::size_t ingredient);

 private:
  const Residual& residual_;
  Area area_;
  Sheet sheet_;
  Likeness likeness_;
  std::optional<Sheet> small_sheet_;
  std::optional<Sheet> probe_;
  std::optional<TermWeights> term_weights_;
  std::map<std::size_t, Solved> solved_;
  std::map<std::size_t, Estimate> estimates_;
};

[[nodiscard]] TermWeights solve_term_weights(const Sheet& sheet, std::int64_t channels, Budget& budget);
[[nodiscard]] Solved solve_for(Scene& scene, std::size_t ingredient);

/// A solver proposes formulas, which can be rerun.
using Solver = void(Scene&, Proposals&);

Solver counted_terms;       // term_weights.cpp
Solver terms_past_the_end;  // extra_terms.cpp
Solver carried_sums;
Solver fitted_epilogue;  // misuse.cpp
Solver misused_tensors;
Solver recoded_tensors;  // recodings.cpp
Solver blocks_by_rule;   // misplaced.cpp
Solver small_tensors_by_rule;
Solver small_tensors_by_table;
Solver operands_by_rule;
Solver operands_by_table;
Solver wrong_window;  // window.cpp

/// A symptom says what kind of fault an area shows, where no formula gives it. It is never confirmed.
using Symptom = std::optional<Finding>(Scene&);

Symptom other_matrices;    // extra_terms.cpp
Symptom special_values;    // special_values.cpp
Symptom narrow_roundings;  // noise.cpp
Symptom added_noise;
Symptom function_of_result;  // result_function.cpp
Symptom code_table;          // code_table.cpp
Symptom free_tensors;        // free_fits.cpp
Symptom free_lines;
Symptom free_blocks;
Symptom uncorrelated_tensors;
Symptom weighted_terms;  // term_weights.cpp
Symptom replaced_terms;
Symptom scattered_operand;  // misplaced.cpp
Symptom first_line_alone;
Symptom repeated_lines;
Symptom other_layout;  // window.cpp
Symptom bad_border;

}  // namespace lastbit::internal::diagnose
