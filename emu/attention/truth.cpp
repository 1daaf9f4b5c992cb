#include "attention/truth.hpp"

#include <cmath>
#include <limits>
#include <memory>
#include <numeric>

#include "attention/shared_errors.hpp"
#include "exact/reference.hpp"
#include "exact/value_reader.hpp"
#include "support/integer.hpp"
#include "support/parallel.hpp"

namespace lastbit::internal::sdpa {
namespace {

constexpr std::int64_t chunk_keys = 128;
constexpr double unbounded = std::numeric_limits<double>::infinity();
// Below the maximum by this much, a weight underflows in f32.
constexpr double lost_scores = 110;
// With a larger error in its scores, the fused exponent of FlashAttention overflows f16.
constexpr double unsettling_error = 2;

// What the passes learn of one row.
struct RowState {
  double query_norm = 0;
  double score_error = 0;  // Proven, for any key that has a weight.
  double score_reach = 0;  // No scaled product of such a key is larger.
  double least_weight = 0;
  double underflow = 0;  // The weight that underflow may move.
  double squared_weights = 0;
};

class TruthSolver {
 public:
  TruthSolver(const Problem& problem, Detail detail, const QueryReading& reading)
      : problem_(problem),
        precision_(precision_of(problem)),
        detail_(detail),
        reading_(reading),
        reader_(problem.format() == formats::tf32 ? formats::f32 : problem.format()),
        pitch_(round_up(problem.columns(), 16)) {}

  std::span<const RowTruth> solve(std::span<const Query> queries) {
    queries_ = queries;
    rows_ = round_up(std::ssize(queries), 4);
    std::int64_t first = problem_.keys();
    std::int64_t end = 0;
    for (const Query& query : queries) {
      const Span band = problem_.band(query);
      first = band.count > 0 ? std::min(first, band.first) : first;
      end = band.count > 0 ? std::max(end, band.end()) : end;
    }
    keys_ = {first, std::max<std::int64_t>(end - first, 0)};
    states_.assign(queries.size(), {});
    truths_.assign(queries.size(), {});
    find_products();
    for (std::size_t row = 0; row < queries.size(); ++row) find_weights(row);
    sum_values();
    for (std::size_t row = 0; row < queries.size(); ++row) finish(row);
    return truths_;
  }

 private:
  // The truth of tf32 is that of the whole words, since kernels cut them or round them.
  void read(Matrix matrix, std::int64_t row, std::span<double> values) const {
    if (matrix.format == formats::tf32) matrix.format = formats::f32;
    reader_.read(matrix, row, values);
  }

  [[nodiscard]] std::span<double> weights_of(std::size_t row) {
    return std::span(weights_).subspan(row * keys_.count, keys_.count);
  }
  [[nodiscard]] std::span<float> noise_of(std::size_t row) {
    return std::span(noise_).subspan(row * keys_.count, keys_.count);
  }

  void find_products() {
    const std::int64_t depth = problem_.depth();
    left_.assign(rows_ * depth, 0);
    for (std::size_t row = 0; row < queries_.size(); ++row) {
      const std::span q = std::span(left_).subspan(row * depth, depth);
      read(problem_.queries_of(queries_[row]), queries_[row].row, q);
      if (reading_) std::ranges::transform(q, q.begin(), reading_);
      states_[row].query_norm = std::sqrt(std::inner_product(q.begin(), q.end(), q.begin(), 0.0));
    }
    weights_.resize(queries_.size() * keys_.count);
    noise_.assign(weights_.size(), 0);
    key_norms_.assign(keys_.count, 0);
    const Matrix keys = problem_.keys_of(queries_[0]);
    for (std::int64_t first = 0; first < keys_.count; first += chunk_keys) {
      const std::int64_t count = std::min(chunk_keys, keys_.count - first);
      const Matrix part = keys.window(keys_.first + first, 0, count, depth).transposed();
      right_.assign(depth * chunk_keys, 0);
      for (std::int64_t d = 0; d < depth; ++d) {
        const std::span values = std::span(right_).subspan(d * chunk_keys, count);
        read(part, d, values);
        for (std::int64_t key = 0; key < count; ++key) key_norms_[first + key] += values[key] * values[key];
      }
      sums_.assign(rows_ * chunk_keys, 0);
      multiply_add_float64(left_.data(), right_.data(), sums_.data(), rows_, depth, chunk_keys);
      for (std::size_t row = 0; row < queries_.size(); ++row)
        std::copy_n(&sums_[row * chunk_keys], count, &weights_of(row)[first]);
    }
    for (double& norm : key_norms_) norm = std::sqrt(norm);
  }

  // Turns a row's products into scaled scores, and returns the largest.
  double find_scores(std::size_t row) {
    const Span band = problem_.band(queries_[row]);
    addends_.assign(keys_.count, -unbounded);
    if (band.count > 0)
      problem_.read_mask(queries_[row], band.first,
                         std::span(addends_).subspan(band.first - keys_.first, band.count));
    const std::span scores = weights_of(row);
    double largest = -unbounded;
    for (std::int64_t key = 0; key < keys_.count; ++key) {
      const bool in_band = key + keys_.first >= band.first && key + keys_.first < band.end();
      // A kernel may add its mask, so even a key that the mask hides must have a finite score.
      const double reach = states_[row].query_norm * key_norms_[key] * std::max(1.0F, 2 * problem_.scale);
      const bool is_finite = reach < 0x1p127 && addends_[key] < unbounded;
      if (in_band && !is_finite) truths_[row].is_settled = false;
      scores[key] = addends_[key] == -unbounded ? -unbounded : scores[key] * problem_.scale + addends_[key];
      largest = std::max(largest, scores[key]);
    }
    return largest;
  }

  void find_weights(std::size_t row) {
    RowTruth& truth = truths_[row];
    RowState& state = states_[row];
    const double largest = find_scores(row);
    const std::span weights = weights_of(row);
    truth.has_keys = largest > -unbounded;
    if (!truth.has_keys || !truth.is_settled) {
      std::ranges::fill(weights, 0.0);
      return;
    }
    const auto depth = static_cast<double>(problem_.depth());
    const double root = std::sqrt(depth);
    const std::span noise = noise_of(row);
    double sum = 0;
    for (std::int64_t key = 0; key < keys_.count; ++key) {
      const double score = weights[key];
      sum += weights[key] = std::exp(score - largest);
      if (score == -unbounded) continue;
      const double reach = problem_.scale * state.query_norm * key_norms_[key];
      const double scaling = 0x1p-23 * (std::abs(addends_[key]) + std::abs(score) + std::abs(largest));
      const double faint =
          problem_.scale * precision_.least_operand * root * (state.query_norm + key_norms_[key]);
      const double error =
          ((depth + 8) * precision_.step + 2.01 * precision_.operand) * reach + 8 * scaling + faint;
      if (score + error < largest - lost_scores) continue;
      state.score_error = std::max(state.score_error, error);
      state.score_reach = std::max(state.score_reach, reach);
      noise[key] = static_cast<float>(root * precision_.step * reach / 2 + 2 * scaling + faint / root);
    }
    truth.is_settled = state.score_error <= unsettling_error;
    truth.lse = largest + std::log(sum);
    state.least_weight = precision_.least_weight / (precision_.casts_normalised ? 1 : sum);
    for (std::int64_t key = 0; key < keys_.count; ++key) {
      const double weight = weights[key] /= sum;
      if (weight * precision_.weight < state.least_weight)
        state.underflow += std::min(weight, state.least_weight);
      state.squared_weights += weight * weight;
      truth.score_noise += weight * noise[key];
    }
  }

  [[nodiscard]] WeightErrors errors_of(std::size_t row) {
    return {weights_of(row), noise_of(row), precision_.weight, states_[row].least_weight};
  }

  // Infinities and NaNs count as zeros, and are noted.
  void read_values(std::int64_t key, std::span<double> values) {
    read(problem_.values_of(queries_[0]), keys_.first + key, values);
    for (std::int64_t d = 0; d < problem_.columns(); ++d) {
      if (std::isfinite(values[d])) continue;
      values[d] = 0;
      for (std::size_t row = 0; row < queries_.size(); ++row) {
        if (weights_of(row)[key] > 0) open_.push_back(static_cast<std::int64_t>(row) * pitch_ + d);
      }
    }
  }

  void sum_values() {
    for (std::vector<double>* sums : {&sums_, &masses_, &variances_}) sums->assign(rows_ * pitch_, 0);
    largest_values_.assign(pitch_, 0);
    open_.clear();
    for (std::int64_t first = 0; first < keys_.count; first += chunk_keys) {
      const std::int64_t count = std::min(chunk_keys, keys_.count - first);
      right_.assign(count * pitch_, 0);
      for (std::int64_t key = 0; key < count; ++key)
        read_values(first + key, std::span(right_).subspan(key * pitch_, problem_.columns()));
      std::ranges::sort(open_);
      open_.erase(std::ranges::unique(open_).begin(), open_.end());
      left_.assign(rows_ * count, 0);
      for (std::size_t row = 0; row < queries_.size(); ++row)
        std::copy_n(&weights_of(row)[first], count, &left_[row * count]);
      multiply_add_float64(left_.data(), right_.data(), sums_.data(), rows_, count, pitch_);
      for (std::int64_t key = 0; key < count; ++key) {
        double* values = &right_[key * pitch_];
        for (std::int64_t d = 0; d < pitch_; ++d) {
          values[d] = std::abs(values[d]);
          largest_values_[d] = std::max(largest_values_[d], values[d]);
        }
      }
      multiply_add_float64(left_.data(), right_.data(), masses_.data(), rows_, count, pitch_);
      for (double& value : right_) value *= value;
      for (std::size_t row = 0; row < queries_.size(); ++row) {
        const WeightErrors errors = errors_of(row);
        for (std::int64_t key = 0; key < count; ++key)
          left_[row * count + key] = errors.variance(first + key);
      }
      multiply_add_float64(left_.data(), right_.data(), variances_.data(), rows_, count, pitch_);
    }
  }

  // A kernel multiplies whole tiles, so a NaN in V may reach rows that do not see its key.
  const std::vector<bool>& columns_with_nan() {
    const Matrix values = problem_.values_of(queries_[0]);
    const std::pair head(queries_[0].batch, problem_.kv_heads[queries_[0].head]);
    if (scanned_ == head) return with_nan_;
    scanned_ = head;
    with_nan_.assign(problem_.columns(), false);
    addends_.resize(problem_.columns());
    for (std::int64_t key = 0; key < problem_.kv_lengths[head.first]; ++key) {
      read(values, key, addends_);
      for (std::int64_t d = 0; d < problem_.columns(); ++d) {
        if (!std::isfinite(addends_[d])) with_nan_[d] = true;
      }
    }
    return with_nan_;
  }

  void finish(std::size_t row) {
    RowTruth& truth = truths_[row];
    const RowState& state = states_[row];
    const std::int64_t columns = problem_.columns();
    const auto keys = static_cast<double>(problem_.band(queries_[row]).count);
    const double sums = 4 * (keys + 16) * precision_.step;
    const double of_mass =
        (1 + precision_.weight) / (1 - precision_.weight) * std::exp(2 * state.score_error + sums);
    const double of_lost = state.underflow < 0.25 ? 2 * of_mass * state.underflow : unbounded;
    truth.lse_bound =
        state.score_error + precision_.weight + sums + of_lost + 0x1p-20 * (1 + std::abs(truth.lse));
    // Units cut their sums, and equal terms round alike, so these errors need not average out.
    const double drift = precision_.step * keys / 4;
    const double of_slack = precision_.step * (8 + std::sqrt(keys) + state.score_reach / 2) +
                            precision_.operand * (2 + state.score_reach / 2);
    const auto line = [&](const std::vector<double>& all) {
      return all.begin() + static_cast<std::int64_t>(row) * pitch_;
    };
    truth.values.assign(line(sums_), line(sums_) + columns);
    truth.variances.assign(line(variances_), line(variances_) + columns);
    truth.may_be_nan = columns_with_nan();
    truth.bounds.resize(columns);
    truth.slacks.resize(columns);
    for (std::int64_t d = 0; d < columns; ++d) {
      const double mass = line(masses_)[d];
      // The accumulator holds the row's sum times the output, and p may be 256 times larger.
      if (largest_values_[d] * keys > 0x1p118) truth.may_be_nan[d] = true;
      const double least = 2 * precision_.least_operand + 0x1p-126 * (keys + 2);
      truth.bounds[d] =
          (of_mass - 1) * mass + least + (largest_values_[d] > 0 ? 2 * of_lost * largest_values_[d] : 0);
      truth.slacks[d] = of_slack * mass + drift * std::abs(truth.values[d]) + least;
    }
    double shared = state.squared_weights;
    if (detail_ == Detail::shared_errors && truth.has_keys && truth.is_settled) {
      shared = add_shared_errors(errors_of(row), truth, [&](std::int64_t key, std::span<double> values) {
        read_values(key, values);
      });
    }
    truth.factor_limit = precision_.weight * std::min(1.0, 3.5 * std::sqrt(shared)) + 2 * precision_.operand +
                         state.underflow + 4 * truth.score_noise + 2 * drift;
    for (const std::int64_t at : open_) {
      if (at / pitch_ == static_cast<std::int64_t>(row)) truth.values[at % pitch_] = std::nan("");
    }
    if (!truth.is_settled && state.score_error == 0) std::ranges::fill(truth.values, std::nan(""));
  }

  const Problem& problem_;
  Precision precision_;
  Detail detail_;
  const QueryReading& reading_;
  ValueReader reader_;
  std::int64_t pitch_;

  std::span<const Query> queries_;
  std::int64_t rows_ = 0;
  Span keys_;  // Those that any of the queries sees.
  std::vector<RowState> states_;
  std::vector<RowTruth> truths_;
  std::vector<double> weights_;  // [rows][keys]: first the products, then the scores.
  std::vector<float> noise_;     // Likewise, the deviation of each score's error.
  std::vector<double> key_norms_;
  std::vector<double> addends_;
  std::vector<double> left_;
  std::vector<double> right_;
  std::vector<double> sums_;
  std::vector<double> masses_;
  std::vector<double> variances_;
  std::vector<double> largest_values_;
  std::vector<std::int64_t> open_;
  std::optional<std::pair<std::int64_t, std::int64_t>> scanned_;
  std::vector<bool> with_nan_;
};

}  // namespace

void for_each_truth(const Problem& problem, std::span<const Query> queries, Detail detail, int threads,
                    const std::function<void(std::int64_t, const RowTruth&)>& visit,
                    const QueryReading& reading) {
  // A run decodes all of K and V, and holds a weight for each of its rows and keys.
  const std::int64_t longest = std::clamp<std::int64_t>((1 << 18) / (problem.keys() + 1) / 4 * 4, 4, 64);
  const std::vector<Span> runs = runs_of_one_head(problem, queries, longest);
  parallel_for(std::ssize(runs), threads, [&]() -> Task {
    return [&, solver = std::make_shared<TruthSolver>(problem, detail, reading)](std::int64_t index) {
      std::int64_t at = runs[index].first;
      for (const RowTruth& truth : solver->solve(queries.subspan(at, runs[index].count))) visit(at++, truth);
    };
  });
}

}  // namespace lastbit::internal::sdpa
