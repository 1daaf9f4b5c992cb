#include "check/attention/judge.hpp"

#include <fmt/core.h>

#include <cmath>
#include <numbers>
#include <numeric>
#include <unordered_set>

#include "check/decide.hpp"
#include "exact/value_reader.hpp"
#include "support/text.hpp"

namespace lastbit::internal::sdpa {
namespace {

struct Pool {
  double judged = 0;
  double squared_excess = 0;
  Lean lean{};

  void add(const RowTest& row) {
    judged += static_cast<double>(row.judged);
    squared_excess += row.squared_excess;
    lean.add(row.lean);
  }
  [[nodiscard]] double mean_square() const { return judged > 0 ? squared_excess / judged : 0; }

  // `independent` says for how many separate draws the elements count.
  [[nodiscard]] bool leans(double independent) const {
    const double draws = std::min(independent, lean.count);
    if (draws < 64) return false;
    // Values that crowd between two codes round the same way in any mode.
    const double crowding = std::hypot(lean.cosine, lean.sine) / lean.count;
    return std::abs(lean.outward) / lean.count >
           lean.allowed / lean.count + crowding + 6 * std::sqrt(lean.variance / lean.count / draws);
  }
};

// The tail bound of Laurent and Massart for a mean of squares, at e^-14. The variances are those at the
// bottom of a binade, where rounding is coarsest; on average they are little more than half of that.
double mean_square_limit(double freedom) { return 0.7 * (1 + 2 * std::sqrt(14 / freedom) + 28 / freedom); }

// A draw of noise in deviations, less its part along the row itself, and of length 1.
std::vector<double> direction_of(const RowTruth& truth) {
  std::vector<double> draw(truth.draw.size());
  std::vector<double> row(draw.size());
  for (std::size_t d = 0; d < draw.size(); ++d) {
    if (!(truth.variances[d] > 0) || std::isnan(truth.values[d])) continue;
    draw[d] = truth.draw[d] / std::sqrt(truth.variances[d]);
    row[d] = truth.values[d] / std::sqrt(truth.variances[d]);
  }
  const auto dot = [](const auto& x, const auto& y) {
    return std::inner_product(x.begin(), x.end(), y.begin(), 0.0);
  };
  const double along = dot(row, row) > 0 ? dot(draw, row) / dot(row, row) : 0;
  for (std::size_t d = 0; d < draw.size(); ++d) draw[d] -= along * row[d];
  const double length = std::sqrt(dot(draw, draw));
  for (double& value : draw) value /= length;
  return length > 0 ? draw : std::vector<double>();
}

// Equal rows, or a V of low rank, make the errors of many elements one error.
double degrees_of_freedom(const std::vector<std::vector<double>>& directions, std::int64_t columns) {
  double likeness = 0.25;
  double pairs = 0;
  for (std::size_t i = 0; i < directions.size(); ++i) {
    for (std::size_t j = 0; j < i && !directions[i].empty(); ++j) {
      if (directions[j].empty()) continue;
      const double cosine =
          std::inner_product(directions[i].begin(), directions[i].end(), directions[j].begin(), 0.0);
      likeness += cosine * cosine;
      ++pairs;
    }
  }
  return std::clamp(pairs / likeness, 1.0, static_cast<double>(columns));
}

std::vector<double> values_of_row(const Tensor& output, std::int64_t row) {
  std::vector<double> values(output.shape()[1]);
  ValueReader(output.format()).read(Matrix::of(output, 0), row, values);
  return values;
}

Shape worst_rows(const std::vector<RowTest>& rows, std::int64_t count) {
  Shape order(rows.size());
  std::iota(order.begin(), order.end(), 0);
  count = std::min(count, std::ssize(order));
  std::ranges::partial_sort(order, order.begin() + count, std::greater(),
                            [&](std::int64_t i) { return std::pair(rows[i].largest_excess, -i); });
  order.resize(count);
  std::ranges::sort(order);
  return order;
}

class SharpTests {
 public:
  SharpTests(const Problem& problem, const Observed& observed, int threads, const QueryReading& reading)
      : problem_(problem), observed_(observed), threads_(threads), reading_(reading) {}

  // The quick noise is never the larger, so only what fails with it needs the slow one.
  void run(Ruling& ruling) {
    Shape suspects = worst_rows(ruling.rows, 32);
    std::erase_if(suspects, [&](std::int64_t i) { return ruling.rows[i].largest_excess <= excess_limit; });
    retest(suspects, ruling);
    double largest = 0;
    for (const std::int64_t i : suspects) largest = std::max(largest, ruling.rows[i].largest_excess);
    if (largest > excess_limit) {
      ruling.pooled_reason = fmt::format(
          "an element's error is {} times what the rounding in a legal kernel usually leaves there",
          ratio_text(largest));
      return;
    }
    Pool all;
    for (const RowTest& row : ruling.rows) all.add(row);
    const std::int64_t columns = observed_.output.shape()[1];
    if (all.mean_square() > mean_square_limit(static_cast<double>(columns)) || all.leans(all.judged))
      pool(ruling);
  }

 private:
  void retest(const Shape& indices, Ruling& ruling) {
    const Observed part = part_of(observed_, indices);
    directions_.assign(indices.size(), {});
    const auto visit = [&](std::int64_t i, const RowTruth& truth) {
      ruling.rows[indices[i]] = test_row(problem_, truth, values_of_row(part.output, i));
      directions_[i] = direction_of(truth);
    };
    for_each_truth(problem_, part.queries, Detail::shared_errors, threads_, visit, reading_);
  }

  void pool(Ruling& ruling) {
    const Shape indices = spread_indices(std::ssize(ruling.rows), 128);
    retest(indices, ruling);
    Pool pool;
    for (const std::int64_t i : indices) pool.add(ruling.rows[i]);
    std::unordered_set<std::uint64_t> codes;
    for_each_chunk(
        part_of(observed_, indices).output,
        [&](std::int64_t, std::span<const std::uint64_t> some) { codes.insert(some.begin(), some.end()); });
    if (pool.mean_square() >
        mean_square_limit(degrees_of_freedom(directions_, observed_.output.shape()[1]))) {
      ruling.pooled_reason = "taken together, the elements have a larger error than legal kernels leave";
    } else if (pool.leans(static_cast<double>(codes.size()))) {
      ruling.lean = pool.lean.outward / pool.lean.count;
      ruling.pooled_reason =
          fmt::format("the elements lie {:.2f} ULP {} zero on average, which rounding does not explain",
                      std::abs(ruling.lean), ruling.lean < 0 ? "toward" : "away from");
    }
  }

  const Problem& problem_;
  const Observed& observed_;
  int threads_;
  const QueryReading& reading_;
  std::vector<std::vector<double>> directions_;
};

// Triton's tutorial and FlashInfer keep LSE in base 2, so either base will do, if all rows have the same.
void judge_lse(const Observed& observed, std::span<const std::array<double, 2>> truths, Ruling& ruling) {
  std::optional<Shape> fewest;
  for (const double base : {1.0, std::numbers::ln2}) {
    Shape wrong;
    for (std::int64_t i = 0; i < std::ssize(truths); ++i) {
      const auto [value, bound] = truths[i];
      if (bound > 0 && !(std::abs(observed.lse->value(i) * base - value) <= bound)) wrong.push_back(i);
    }
    if (!fewest || wrong.size() < fewest->size()) fewest = wrong;
  }
  ruling.wrong_lse = std::ssize(*fewest);
  if (fewest->empty()) return;
  ruling.first_wrong_lse = fewest->front();
  ruling.true_lse = truths[fewest->front()][0];
}

}  // namespace

Shape spread_indices(std::int64_t size, std::int64_t count) {
  count = std::min(size, count);
  Shape indices(count);
  for (std::int64_t i = 1; i < count; ++i) indices[i] = i * (size - 1) / (count - 1);
  return indices;
}

Observed part_of(const Observed& observed, const Shape& indices) {
  const std::int64_t columns = observed.output.shape()[1];
  const std::int64_t bytes = columns * observed.output.format().bytes();
  Observed part{Queries(indices.size()), Tensor(observed.output.format(), {std::ssize(indices), columns})};
  for (std::int64_t i = 0; i < std::ssize(indices); ++i) {
    part.queries[i] = observed.queries[indices[i]];
    std::memcpy(part.output.mutable_data() + i * bytes, observed.output.data() + indices[i] * bytes, bytes);
  }
  return part;
}

Ruling judge_rows(const Problem& problem, const Observed& observed, bool proven_only, int threads,
                  const QueryReading& reading, const TruthVisitor& visit) {
  Ruling ruling{.rows = std::vector<RowTest>(observed.queries.size())};
  std::vector<std::array<double, 2>> lse(observed.lse ? observed.queries.size() : 0);
  const auto test = [&](std::int64_t i, const RowTruth& truth) {
    ruling.rows[i] = test_row(problem, truth, values_of_row(observed.output, i));
    if (observed.lse && truth.has_keys && truth.is_settled) lse[i] = {truth.lse, truth.lse_bound};
    if (visit) visit(i, truth);
  };
  for_each_truth(problem, observed.queries, Detail::quick, threads, test, reading);
  for (const RowTest& row : ruling.rows) ruling.beyond_proven += row.beyond_proven;
  if (observed.lse) judge_lse(observed, lse, ruling);
  if (ruling.beyond_proven == 0 && !proven_only) SharpTests(problem, observed, threads, reading).run(ruling);
  return ruling;
}

std::optional<Ruling> judge_with_scaled_queries(const Problem& problem, const Observed& observed,
                                                const Ruling& ruling, bool proven_only, int threads) {
  const Format format = problem.format();
  if (format.bytes() != 2) return std::nullopt;
  const auto rounded = [format](double x) { return to_double(from_double(x, format).code, format); };
  const Observed worst = part_of(observed, worst_rows(ruling.rows, 4));
  const double scale = problem.scale;
  for (const double meant : {scale, scale * std::numbers::log2e}) {
    // The factor itself may be held in f32, or in the format of Q.
    for (const double factor : {double{static_cast<float>(meant)}, rounded(meant)}) {
      const QueryReading reading = [&](double q) { return rounded(static_cast<float>(q * factor)) / meant; };
      if (judge_rows(problem, worst, proven_only, threads, reading).output_is_wrong()) continue;
      Ruling other = judge_rows(problem, observed, proven_only, threads, reading);
      if (!other.output_is_wrong() && other.wrong_lse <= ruling.wrong_lse) return other;
    }
  }
  return std::nullopt;
}

}  // namespace lastbit::internal::sdpa
