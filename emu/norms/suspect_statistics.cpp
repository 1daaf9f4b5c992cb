// Faults in the formula of a row's statistics, and in whose statistics a row gets.
#include <fmt/core.h>

#include "norms/suspects.hpp"

namespace lastbit::norms {
namespace {

using Scope = Fault::Scope;

// What the kernel added to the spread, if that is all that it did wrong.
double fitted_eps(const Scene& scene) {
  LineFit fit;
  for (const SampledRow& row : scene.sample.rows) {
    const double divisor = std::pow(row.truth.factor * row.fit.gain, -2);
    const double error = 2 * divisor * (row.fit.gain_error / std::abs(row.fit.gain) + row.slack.factor);
    if (row.fit.fits) fit.add(0, divisor - row.truth.statistics.spread, error);
  }
  return fit.line_with_slope(0).offset;
}

Fault denominator_fault(std::string id, std::string message, std::function<double(double)> denominator) {
  return {.id = std::move(id), .message = std::move(message), .denominator = std::move(denominator)};
}

// The statistics of rows from `first` up to `end`, taken together.
Statistics joined_statistics(const Scene& scene, std::int64_t first, std::int64_t end) {
  const auto rows = std::span(scene.survey.rows).subspan(first, end - first);
  const auto count = static_cast<double>(rows.size());
  Statistics joined{.centre = scene.problem.is_softmax() ? -INFINITY : 0};
  for (const RowSummary& row : rows) {
    const double centre = row.statistics.centre;
    joined.centre =
        scene.problem.is_softmax() ? std::max(joined.centre, centre) : joined.centre + centre / count;
  }
  for (const RowSummary& row : rows) {
    const double apart = row.statistics.centre - joined.centre;
    if (row.state == RowSummary::State::masked) continue;
    joined.spread += scene.problem.is_softmax() ? row.statistics.spread * std::exp(apart)
                                                : (row.statistics.spread + apart * apart) / count;
  }
  return joined;
}

void add_joined_row_faults(const Scene& scene, Faults& faults) {
  const Problem& problem = scene.problem;
  const Shape& shape = problem.x.shape();
  std::int64_t group = 1;
  for (std::size_t axes = 2; axes <= shape.size(); ++axes) {
    group *= shape[shape.size() - axes];
    if (shape[shape.size() - axes] == 1) continue;
    std::vector<Statistics> joined;
    for (std::int64_t first = 0; first < problem.rows; first += group)
      joined.push_back(joined_statistics(scene, first, first + group));
    faults.push_back(
        {.id = "wrong-axis",
         .message = fmt::format(
             "the statistics are taken over the last {} axes together, not over the last alone", axes),
         .statistics = [group, joined](std::int64_t row, const Values&, Statistics& statistics) {
           statistics = joined[row / group];
         }});
  }
  if (problem.kind == Kind::layer_norm) return;
  Values running(problem.rows);
  for (std::int64_t row = 0; row < problem.rows; ++row)
    running[row] = scene.survey.rows[row].statistics.spread + (row > 0 ? running[row - 1] : 0);
  faults.push_back(
      {.id = "stale-terms",
       .message = "the sum is not cleared between rows, so each row's includes those of the rows before it",
       .statistics = [running](std::int64_t row, const Values&, Statistics& statistics) {
         statistics.spread = running[row];
       }});
}

void add_source_faults(const Problem& problem, const std::string& whose,
                       const std::function<std::int64_t(std::int64_t)>& source, Faults& faults) {
  const std::string_view centre = problem.is_softmax() ? "maximum" : "mean";
  for (const Scope scope : {Scope::both, Scope::spread, Scope::centre}) {
    if (problem.kind == Kind::rms_norm && scope != Scope::both) return;
    const std::string what = scope == Scope::centre ? std::string(centre)
                             : scope == Scope::spread || problem.kind == Kind::rms_norm
                                 ? std::string(problem.spread_name())
                                 : fmt::format("{} and the {}", centre, problem.spread_name());
    Fault fault{.id = "wrong-statistic",
                .message = fmt::format("each row is given the {} of {}", what, whose),
                .is_blind = [source, rows = problem.rows](std::int64_t row) {
                  return source(row) < 0 || source(row) >= rows;
                }};
    if (scope == Scope::both) {
      fault.terms = [&problem, source](std::int64_t row, Values& terms) { terms = problem.row(source(row)); };
    } else {
      fault.statistics = [&problem, source, scope](std::int64_t row, const Values&, Statistics& statistics) {
        const auto part = scope == Scope::centre ? &Statistics::centre : &Statistics::spread;
        statistics.*part = statistics_of(problem.kind, problem.row(source(row))).*part;
      };
    }
    faults.push_back(std::move(fault));
  }
}

}  // namespace

double normalized_by(const Problem& problem, const Statistics& statistics, double x) {
  return problem.is_softmax() ? std::exp(x - statistics.centre) / statistics.spread
                              : (x - statistics.centre) / std::sqrt(statistics.spread + problem.eps);
}

std::vector<RoundNumber> round_numbers_near(double value) {
  std::vector<RoundNumber> numbers;
  if (!std::isnormal(value)) return numbers;
  for (const int digits : {1, 2, 3, 4, 5, 6, 17}) {
    const double scale = std::pow(10.0, digits - 1 - std::floor(std::log10(std::abs(value))));
    const double number = digits == 17 ? value : std::round(value * scale) / scale;
    if (numbers.empty() || numbers.back().value != number) numbers.push_back({number, 4 + 3 * digits});
  }
  return numbers;
}

void add_eps_faults(const Scene& scene, Faults& faults) {
  const Problem& problem = scene.problem;
  if (problem.is_softmax()) return;
  const double eps = problem.eps;
  const auto n = static_cast<double>(problem.n);
  const std::string_view spread = problem.spread_name();
  const auto use = [&](double used, std::string message) {
    if (used != eps) faults.push_back({.id = "wrong-eps", .message = std::move(message), .eps = used});
  };
  const auto use_number = [&](double used) {
    use(used, fmt::format("the kernel uses an eps of {:.6g}, not {:.6g}", used, eps));
  };
  const auto misplace = [&](std::string_view where, std::string_view formula,
                            std::function<double(double)> denominator) {
    faults.push_back(
        denominator_fault("wrong-eps",
                          fmt::format("eps is {}: the row is divided by {}, not by sqrt({} + eps)", where,
                                      fmt::format(fmt::runtime(formula), spread), spread),
                          std::move(denominator)));
  };
  use(0,
      fmt::format("eps is left out, or is too small to count: the row is divided by sqrt({}) alone", spread));
  if (eps > 0) {
    misplace("outside the root", "sqrt({}) + eps", [=](double v) { return std::sqrt(v) + eps; });
    use(eps / n,
        fmt::format("eps is added to the sum of squares before the division by n; add it to the {}", spread));
    faults.push_back({.id = "wrong-eps",
                      .message = fmt::format("eps is added to n, not to the {}", spread),
                      .divisor = n + eps,
                      .scope = Scope::spread,
                      .eps = 0});
    misplace("a lower limit", "sqrt(max({}, eps))", [=](double v) { return std::sqrt(std::max(v, eps)); });
    misplace("a lower limit of the root", "max(sqrt({}), eps)",
             [=](double v) { return std::max(std::sqrt(v), eps); });
    misplace("added to the inverse", "1 / (rsqrt({}) + eps)",
             [=](double v) { return 1 / (1 / std::sqrt(v) + eps); });
    faults.push_back(denominator_fault("wrong-eps",
                                       "eps is outside the root, and the sum of squares is divided by n - 1",
                                       [=](double v) { return std::sqrt(v * n / (n - 1)) + eps; }));
    faults.back().freedom = 1;  // It is two faults, and either alone is likelier.
  }
  for (const double usual : {1e-5, 1e-6, 1e-8, 1e-12, 1e-7, 1e-4, 1e-3, 1e-2}) use_number(usual);
  for (const Format& format : {formats::f32, formats::f16, formats::bf16}) {
    const double machine = 2 * unit_roundoff(format);
    use(machine, fmt::format("the kernel uses the machine epsilon of {}, {:.6g}, not an eps of {:.6g}",
                             format.name, machine, eps));
    if (format.bytes() == 2)
      use(rounded(eps, format),
          fmt::format("eps is rounded to {}, which makes it {:.6g}", format.name, rounded(eps, format)));
  }
  use(2 * eps, "eps is added twice");
  use(-eps, "eps is subtracted, not added");
  use(eps * eps, "eps is squared");
  use(eps * n, "eps is added to every square, and so counts n times");
  for (const auto& [fitted, freedom] : round_numbers_near(fitted_eps(scene))) {
    if (fitted < 0 || fitted == eps) continue;
    use_number(fitted);
    faults.back().freedom = freedom + (fitted > 0.01 ? 8 : 0);  // Nobody chooses an eps as large as that.
  }
}

void add_formula_faults(const Scene& scene, Faults& faults) {
  const Problem& problem = scene.problem;
  if (problem.is_softmax()) return;
  const double eps = problem.eps;
  const auto n = static_cast<double>(problem.n);
  const std::string_view spread = problem.spread_name();
  const auto centre = [&](bool in_spread, bool in_output, std::string message) {
    faults.push_back({.id = "wrong-statistic",
                      .message = std::move(message),
                      .centres_spread = in_spread,
                      .centres_output = in_output});
  };
  const auto divide = [&](double divisor, Scope scope, std::string message) {
    if (divisor != 0)
      faults.push_back(
          {.id = "wrong-statistic", .message = std::move(message), .divisor = divisor, .scope = scope});
  };
  divide(n - 1, Scope::spread, fmt::format("the {} is divided by n - 1, not by n", spread));
  divide(1, Scope::spread, "the sum of squares is not divided by n");
  if (problem.kind == Kind::rms_norm) {
    centre(true, false, "the row is divided by the root of its variance, not of its mean square");
    centre(true, true, "the mean is subtracted, as in a layer norm; an RMS norm keeps it");
  } else {
    centre(false, true,
           "the mean square stands in for the variance: the square of the mean is not taken from it");
    centre(false, false, "the mean is not subtracted at all, as in an RMS norm");
    centre(true, false, "the variance is right, but the mean is not subtracted from the row");
    divide(n - 1, Scope::both, "the mean and the variance are divided by n - 1, not by n");
    divide(n - 1, Scope::centre, "the mean is divided by n - 1, not by n");
    divide(1, Scope::centre, "the sum stands in for the mean: it is not divided by n");
    faults.push_back({.id = "wrong-statistic",
                      .message = "the variance is mean(x^2) - mean, where the mean should be squared",
                      .statistics = [](std::int64_t, const Values&, Statistics& s) {
                        s.spread += s.centre * (s.centre - 1);
                      }});
    faults.push_back({.id = "wrong-statistic",
                      .message = "the square of the mean is added to the mean square, not taken from it",
                      .statistics = [](std::int64_t, const Values&, Statistics& s) {
                        s.spread += 2 * s.centre * s.centre;
                      }});
  }
  faults.push_back(denominator_fault(
      "wrong-statistic", fmt::format("the root is left out: the row is divided by {} + eps", spread),
      [=](double v) { return v + eps; }));
  faults.push_back(denominator_fault(
      "wrong-statistic", fmt::format("the {} is squared under the root, as if it were a deviation", spread),
      [=](double v) { return std::sqrt(v * v + eps); }));
  faults.push_back(denominator_fault(
      "wrong-statistic", fmt::format("the row is multiplied by sqrt({} + eps), not divided", spread),
      [=](double v) { return 1 / std::sqrt(v + eps); }));
  faults.push_back(denominator_fault("wrong-statistic",
                                     fmt::format("the root of the {} is taken twice", spread),
                                     [=](double v) { return std::sqrt(std::sqrt(v + eps)); }));
}

void add_factor_faults(const Scene& scene, Faults& faults) {
  const Problem& problem = scene.problem;
  LineFit gains;
  LineFit whole;
  for (const SampledRow& row : scene.bad_rows()) {
    gains.add(0, row.fit.gain, row.fit.gain_error + row.slack.factor * std::abs(row.fit.gain));
    const Forecast forecast(problem, row.truth, row.slack);
    for (std::int64_t j = 0; problem.has_bias && j < problem.n; ++j)
      whole.add(row.truth.y[j], row.got[j], fit_error(problem, forecast, j, row.got[j]));
  }
  const auto times = [](double factor) -> Fault::Edit {
    return [factor](std::int64_t, Values& values) {
      for (double& value : values) value *= factor;
    };
  };
  const LineFit::Line gain = gains.line_with_slope(0);
  // A factor near 1 is read best as its distance from 1.
  for (const auto& [excess, freedom] : round_numbers_near(gain.offset - 1)) {
    const double factor = 1 + excess;
    if (std::abs(factor) < 8 * gain.offset_error || !scene.has_linear_rows()) continue;
    Fault fault{.id = "constant-factor",
                .message = fmt::format("every result is multiplied by {:.9g}{}", factor,
                                       problem.has_bias ? " before the bias" : "")};
    fault.freedom = freedom;
    fault.denominator = [&problem, factor](double spread) {
      return (problem.is_softmax() ? spread : std::sqrt(spread + problem.eps)) / factor;
    };
    faults.push_back(std::move(fault));
  }
  for (const auto& [excess, freedom] : round_numbers_near(whole.line_with_offset(0).slope - 1)) {
    if (excess == -1) continue;
    faults.push_back({.id = "constant-factor",
                      .message = fmt::format("every result is multiplied by {:.9g}", 1 + excess),
                      .freedom = freedom,
                      .weight = times(1 + excess),
                      .bias = times(1 + excess)});
  }
}

void add_other_row_faults(const Scene& scene, Faults& faults) {
  const Problem& problem = scene.problem;
  const std::int64_t rows = problem.rows;
  if (rows == 1) return;
  const auto add = [&](const std::string& whose, const std::function<std::int64_t(std::int64_t)>& source) {
    add_source_faults(problem, whose, source, faults);
  };
  add("the first row", [](std::int64_t) { return 0; });
  add("the row before it", [](std::int64_t row) { return row - 1; });
  add("the row after it", [](std::int64_t row) { return row + 1; });
  add("the last row", [rows](std::int64_t) { return rows - 1; });
  add("the other row of its pair", [](std::int64_t row) { return row ^ 1; });
  for (std::int64_t tile = 2; tile < rows && tile <= 128; tile *= 2) {
    add(fmt::format("the first row of its tile of {}", tile),
        [tile](std::int64_t row) { return row / tile * tile; });
    add(fmt::format("the same row in the first tile of {}", tile),
        [tile](std::int64_t row) { return row % tile; });
  }
  add_joined_row_faults(scene, faults);
}

}  // namespace lastbit::norms
