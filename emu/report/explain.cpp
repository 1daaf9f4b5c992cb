#include "report/explain.hpp"

#include <fmt/core.h>

#include <cmath>

#include "check/accuracy.hpp"
#include "format/add.hpp"
#include "kernel/sum.hpp"
#include "report/table.hpp"
#include "support/text.hpp"
#include "unit/dot.hpp"

namespace lastbit::internal {
namespace explanation {
namespace {

constexpr Block only_element{.rows = 1, .columns = 1};

std::uint64_t result_of(const Problem& problem) {
  return solve(problem, {.threads = 1, .path = Path::plain}).bits(0);
}

double as_double(const Number& number) { return to_double(encode(number, formats::f64).code, formats::f64); }

std::string code_text(std::uint64_t code, const Format& format) {
  return fmt::format("{} = {:.{}g}", hex_code(code, format), to_double(code, format),
                     format.bytes() > 4 ? 17 : 10);
}

std::vector<Number> decoded_row(const Matrix& matrix) {
  std::vector<Number> numbers(matrix.rows * matrix.columns);
  matrix.read_row(0, std::span(numbers), [&](std::uint64_t code) { return decode(code, matrix.format); });
  return numbers;
}

// One instruction, or with 3xTF32 the three that take the same terms.
struct Step {
  std::size_t slice = 0;
  std::size_t stripe = 0;
  std::size_t chain = 0;
  int pass = 0;
  TermList terms{};
  std::uint64_t before = 0;
  std::uint64_t after = 0;
  double error = 0;
  bool ends_chain = false;
};

struct StepOperands {
  std::vector<Number> a;
  std::vector<Number> b;
  std::vector<Number> scale_a;
  std::vector<Number> scale_b;
};

std::string terms_text(const TermList& terms) {
  std::vector<std::string> parts;
  for (const Span& span : terms) {
    parts.push_back(span.first < 0 ? "padding" : fmt::format("{} to {}", span.first, span.end() - 1));
  }
  return join(parts);
}

// The magnitude in binary: what lies at 2^grid and above, and what lies below.
std::pair<std::string, std::string> bits_around(const Number& number, int grid) {
  constexpr int most_dropped = 24;
  const auto bit = [&](int place) {
    const int shift = place - number.exponent;
    return shift >= 0 && shift < 64 && (number.significand >> shift) % 2 == 1 ? '1' : '0';
  };
  if (number.significand == 0) return {"0", ""};
  std::string kept = number.negative ? "-" : "";
  std::string dropped;
  const int lead = number.exponent + static_cast<int>(std::bit_width(number.significand)) - 1;
  const int lowest = number.exponent + std::countr_zero(number.significand);
  for (int place = std::max(lead, grid); place >= grid; --place) kept += bit(place);
  for (int place = grid - 1; place >= std::max(lowest, grid - most_dropped); --place) dropped += bit(place);
  return {kept, lowest < grid - most_dropped ? dropped + "..." : dropped};
}

class Explainer {
 public:
  explicit Explainer(const Problem& problem)
      : problem_(problem),
        plan_(make_plan(problem)),
        accumulator_(problem.instruction.accumulator()),
        loader_(problem) {
    for (std::size_t slice = 0; slice < plan_.slices.size(); ++slice) {
      for (std::size_t stripe = 0; stripe < plan_.slices[slice].size(); ++stripe) {
        for (std::size_t chain = 0; chain < plan_.slices[slice][stripe].size(); ++chain) {
          run_steps({.slice = slice, .stripe = stripe, .chain = chain});
        }
      }
    }
  }

  [[nodiscard]] std::string overview() const {
    constexpr std::size_t first_shown = 24;
    constexpr std::size_t last_shown = 8;
    std::vector<Row> rows{{"k", "accumulator after it", "its own error"}};
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      if (i == first_shown && steps_.size() > first_shown + last_shown + 1) {
        rows.push_back({"...", grouped(std::ssize(steps_) - first_shown - last_shown) + " more"});
        i = steps_.size() - last_shown;
      }
      const Step& step = steps_[i];
      rows.push_back({terms_text(step.terms), code_text(step.after, accumulator_),
                      fmt::format("{:.3g}", step.error), step.ends_chain ? chain_ending(step) : ""});
    }
    return steps_.empty() ? "" : "\nInstructions\n" + table_text(rows, "llr", "  ");
  }

  [[nodiscard]] std::string details(const std::optional<Range>& terms) {
    constexpr std::size_t few_steps = 4;
    const auto worst =
        std::ranges::max_element(steps_, {}, [](const Step& step) { return std::abs(step.error); });
    std::string text;
    for (const Step& step : steps_) {
      const auto is_wanted = [&](const Span& span) {
        return span.first >= 0 && span.end() > terms->first && span.first < terms->end.value_or(problem_.k);
      };
      const bool by_default = steps_.size() <= few_steps || &step == steps_.data() || &step == &*worst;
      if (terms ? std::ranges::any_of(step.terms, is_wanted) : by_default) text += detail(step);
    }
    if (!terms && steps_.size() > few_steps) {
      text +=
          "\nThose are the first instruction and the one with the largest error; --terms FIRST:END shows "
          "others.\n";
    }
    return text;
  }

  [[nodiscard]] std::string ending() const {
    constexpr std::size_t most_slices = 32;
    std::vector<Row> rows;
    const bool merges = plan_.slices.size() > 1 || plan_.slices[0].size() > 1;
    for (std::size_t slice = 0; merges && slice < std::min(plan_.slices.size(), most_slices); ++slice) {
      Codes sums;
      SliceSummer(problem_, plan_, Path::plain).sum(only_element, slice, sums);
      rows.push_back({fmt::format("slice {}", slice), code_text(sums[0], plan_.sum_format)});
    }
    if (plan_.slices.size() > most_slices)
      rows.push_back({"...", grouped(std::ssize(plan_.slices) - most_slices) + " more"});
    Problem stage = problem_;
    stage.out_format = problem_.epilogue.empty() ? plan_.sum_format : problem_.work_format();
    stage.out_overflow = Overflow::nonfinite;
    const std::uint64_t unrounded = result_of(stage);
    const Format wide = stage.out_format;
    // A serial or an atomic merge applies the epilogue to each slice, so no plain sum exists.
    const bool has_sum = plan_.merge != Schedule::Merge::serial && plan_.merge != Schedule::Merge::atomic;
    if (!problem_.epilogue.empty() && has_sum) {
      stage.epilogue = {};
      stage.out_format = plan_.sum_format;
      rows.push_back({"sum", code_text(result_of(stage), plan_.sum_format)});
    }
    rows.push_back({problem_.epilogue.empty() ? "sum" : "after the epilogue", code_text(unrounded, wide)});
    if (wide != problem_.out_format) {
      rows.push_back({fmt::format("to {}, {}", problem_.out_format.name, to_string(problem_.out_round)),
                      code_text(result_of(problem_), problem_.out_format)});
    }
    return "\nResult\n" + table_text(rows, "", "  ");
  }

 private:
  StepOperands operands_of(const Step& step) {
    const Chain chain = loader_.read_pass(only_element, step.terms, step.pass);
    StepOperands operands{decoded_row(chain.a), decoded_row(chain.b.transposed()), {}, {}};
    if (problem_.instruction.is_scaled()) {
      operands.scale_a = decoded_row(chain.scale_a);
      operands.scale_b = decoded_row(chain.scale_b.transposed());
    }
    return operands;
  }

  [[nodiscard]] Number scaled(const std::vector<Number>& values, const std::vector<Number>& scales,
                              std::size_t k) const {
    return scales.empty() ? values[k]
                          : multiply(values[k], scales[k / problem_.instruction.unit->info.scale_block]);
  }

  // The result less the exact sum. The result enters that sum as a term, so nothing cancels in a double.
  [[nodiscard]] double error_of(const Step& step, const StepOperands& operands) const {
    if (!accumulator_.is_float()) return 0;
    std::vector<Number> a{decode(step.after, accumulator_)};
    std::vector<Number> b{{.negative = true, .significand = 1}};
    for (std::size_t k = 0; k < operands.a.size(); ++k) {
      a.push_back(scaled(operands.a, operands.scale_a, k));
      b.push_back(scaled(operands.b, operands.scale_b, k));
    }
    return 0 - exact_dot(a, b, decode(step.before, accumulator_)).nearest;
  }

  void run_steps(Step step) {
    const bool takes_init = problem_.acc_init && !plan_.promotes && step.slice == 0 && step.stripe == 0;
    step.after = takes_init ? problem_.acc_init->bits(0) : 0;
    for (; step.pass < loader_.passes(); ++step.pass) {
      loader_.start_pass(step.pass, {&step.after, 1});
      run_pass(step);
    }
  }

  void run_pass(Step& step) {
    for (TermCursor cursor(plan_.slices[step.slice][step.stripe][step.chain]); !cursor.done();) {
      step.terms = cursor.take(problem_.instruction.k);
      step.before = step.after;
      const StepOperands operands = operands_of(step);
      step.after = run_chain(problem_.instruction, operands.a, operands.b, step.before,
                             {operands.scale_a, operands.scale_b});
      step.error = error_of(step, operands);
      step.ends_chain = cursor.done() && step.pass + 1 == loader_.passes();
      steps_.push_back(step);
    }
  }

  [[nodiscard]] std::string chain_ending(const Step& step) const {
    const Plan::Stripe& chains = plan_.slices[step.slice][step.stripe];
    std::vector<std::string> notes;
    if (plan_.promotes) {
      Problem so_far = problem_;
      if (step.slice > 0 || step.stripe > 0) so_far.acc_init.reset();
      const Plan prefix{.slices = {{Plan::Stripe(chains.begin(), chains.begin() + step.chain + 1)}},
                        .promotes = true,
                        .sum_format = plan_.sum_format};
      Codes totals;
      SliceSummer(so_far, prefix, Path::plain).sum(only_element, 0, totals);
      notes.push_back("promoted: the total is " + code_text(totals[0], plan_.sum_format));
    }
    if (step.chain + 1 == chains.size()) {
      if (plan_.slices[step.slice].size() > 1) notes.push_back(fmt::format("ends warp {}", step.stripe));
      if (plan_.slices.size() > 1) notes.push_back(fmt::format("ends slice {}", step.slice));
    }
    return join(notes, "; ");
  }

  // The term's number and its two factors.
  [[nodiscard]] Row factors_of(const Step& step, const StepOperands& operands, std::size_t at) const {
    std::int64_t place = static_cast<std::int64_t>(at) % problem_.instruction.k;
    std::string name = "padding";
    for (const Span& span : step.terms) {
      if (span.first >= 0 && place >= 0 && place < span.count)
        name = fmt::format("k = {}", span.first + place);
      place -= span.count;
    }
    return {name, fmt::format("{:.8g}", as_double(scaled(operands.a, operands.scale_a, at))),
            fmt::format("{:.8g}", as_double(scaled(operands.b, operands.scale_b, at)))};
  }

  [[nodiscard]] Row event_row(const Step& step, const StepOperands& operands, const TraceEvent& event) const {
    Row row =
        event.what == "product" ? factors_of(step, operands, event.k) : Row{std::string(event.what), "", ""};
    row.push_back(fmt::format("{:.12g}", as_double(event.before)));
    if (event.grid && event.before.is_finite()) {
      const auto [kept, dropped] = bits_around(event.before, *event.grid);
      row.insert(row.end(), {kept, dropped});
    } else {
      row.insert(row.end(), {fmt::format("{}: {:.12g}", event.how, as_double(event.after)), ""});
    }
    return row;
  }

  std::string detail(const Step& step) {
    const StepOperands operands = operands_of(step);
    Trace trace;
    (void)run_chain(problem_.instruction, operands.a, operands.b, step.before,
                    {operands.scale_a, operands.scale_b}, &trace);
    std::erase_if(trace, [&](const TraceEvent& event) {
      return event.what == "product" && event.k >= std::ssize(operands.a);
    });

    std::vector<Row> rows{{"", "a", "b", "value", "bits kept", "dropped"}};
    // Some rules take their products whole, and so note nothing of them.
    const bool notes_products = std::ranges::count(trace, "product", &TraceEvent::what) > 0;
    for (std::size_t at = 0; !notes_products && at < operands.a.size(); ++at) {
      rows.push_back(factors_of(step, operands, at));
      rows.back().push_back(fmt::format("{:.12g}", as_double(scaled(operands.a, operands.scale_a, at)) *
                                                       as_double(scaled(operands.b, operands.scale_b, at))));
    }
    std::optional<int> grid;
    for (const TraceEvent& event : trace) {
      if (event.grid && event.grid != grid)
        rows.push_back(
            {"", "", "", "", fmt::format("in units of 2^{}", *event.grid), std::string(event.how)});
      grid = event.grid;
      rows.push_back(event_row(step, operands, event));
    }
    return fmt::format("\nThe instruction for k = {}, from {}\n{}  It gives {}, which is off by {:.3g}.\n",
                       terms_text(step.terms), code_text(step.before, accumulator_),
                       table_text(rows, "lrrrr", "  "), code_text(step.after, accumulator_), step.error);
  }

  const Problem& problem_;
  Plan plan_;
  Format accumulator_;
  OperandLoader loader_;
  std::vector<Step> steps_;
};

std::string heading(const Problem& problem) {
  const Format& format = problem.out_format;
  const UnitInfo& unit = problem.instruction.unit->info;
  const std::uint64_t code = result_of(problem);
  const ExactValue truth = true_value(problem, 0);
  std::vector<Row> rows{
      {"exact", fmt::format("{:.17g}{}{}", truth.nearest, truth.hex.empty() ? "" : " = ", truth.hex)}};
  if (const double error = to_double(code, format) - truth.nearest;
      std::isfinite(error) && format.is_float()) {
    const int binade = std::max(truth.nearest == 0 ? format.min_exponent() : std::ilogb(truth.nearest),
                                format.min_exponent());
    rows.push_back({"error", fmt::format("{:.3g}, or {:.3g} ULP of {}", error,
                                         std::ldexp(error, format.fraction_bits - binade), format.name)});
  }
  const std::string flags = to_flags(problem.schedule);
  rows.push_back({"model", fmt::format("{}: {}", unit.name, unit.arithmetic)});
  rows.push_back({"evidence", fmt::format("{}: {}", to_string(unit.evidence.level), unit.evidence.source)});
  rows.push_back({"schedule", flags.empty() ? "one chain" : flags});
  if (problem.kernel) {
    rows.push_back(
        {"kernel", fmt::format("{}; {}: {}", problem.kernel->name, to_string(problem.kernel->evidence.level),
                               problem.kernel->evidence.source)});
  }
  if (problem.schedule.split_k_merge == Schedule::Merge::atomic)
    rows.push_back({"", "its atomic additions are shown first to last"});
  return fmt::format("{} is {}\n{}", bracketed(problem.locate(0, 0, 0)), code_text(code, format),
                     table_text(rows, "", "  "));
}

}  // namespace
}  // namespace explanation

std::string explain_element(const Problem& problem, const std::optional<Range>& terms) {
  explanation::Explainer explainer(problem);
  const std::string details = explainer.details(terms);
  return explanation::heading(problem) + explainer.overview() + details + explainer.ending();
}

}  // namespace lastbit::internal
