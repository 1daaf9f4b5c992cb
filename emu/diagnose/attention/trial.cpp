#include "diagnose/attention/trial.hpp"

#include <cmath>
#include <numeric>
#include <set>

#include "exact/value_reader.hpp"
#include "kernel/setup.hpp"
#include "support/integer.hpp"
#include "support/text.hpp"

namespace lastbit::internal::sdpa {
namespace {

constexpr double hopeless_misfit = 1e6;

Matrix as_words(Matrix matrix) {
  if (matrix.format == formats::tf32) matrix.format = formats::f32;
  return matrix;
}

bool is_same_matrix(const Matrix& x, const Matrix& y) {
  return std::tie(x.data, x.format, x.rows, x.columns, x.row_stride, x.column_stride) ==
         std::tie(y.data, y.format, y.rows, y.columns, y.row_stride, y.column_stride);
}

void take_softmax(Terms& terms) {
  terms.maximum = hidden;
  for (const double score : terms.scores) terms.maximum = std::max(terms.maximum, score);
  terms.weights.assign(terms.scores.size(), 0);
  terms.sum = 0;
  for (std::size_t key = 0; key < terms.scores.size(); ++key) {
    if (terms.scores[key] != hidden)
      terms.sum += terms.weights[key] = std::exp(terms.scores[key] - terms.maximum);
  }
  for (double& weight : terms.weights) weight = weight == 0 ? 0 : weight / terms.sum;
}

}  // namespace

RowValues::RowValues(const Matrix& matrix)
    : matrix_(as_words(matrix)), reader_(matrix_.format), row_(matrix.columns) {}

std::span<double> RowValues::operator[](std::int64_t row) {
  reader_.read(matrix_, row, row_);
  return row_;
}

std::vector<double> part_of_row(const Terms& terms, RowValues& values, Span keys) {
  std::vector<double> part(terms.output.size());
  for (std::int64_t key = keys.first; key < std::min(keys.end(), std::ssize(terms.weights)); ++key) {
    if (terms.weights[key] == 0) continue;
    const std::span<const double> value = values[key];
    for (std::size_t d = 0; d < part.size(); ++d) part[d] += terms.weights[key] * value[d];
  }
  return part;
}

std::string row_name(const Query& query) { return bracketed({query.batch, query.head, query.row}); }

Shape split_sizes(std::int64_t keys) {
  std::set<std::int64_t> sizes;
  for (const std::int64_t block : block_sizes) {
    sizes.insert(block);
    for (const std::int64_t count : {2, 3, 4, 5, 6, 7, 8, 16})
      sizes.insert({ceil_div(keys, count), ceil_div(ceil_div(keys, block), count) * block});
  }
  return {sizes.upper_bound(0), sizes.lower_bound(std::max<std::int64_t>(keys, 1))};
}

Tensor overrun(const Tensor& tensor, const Shape& shape, const Shape& strides) {
  std::int64_t reach = 1;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) reach += (shape[axis] - 1) * strides[axis];
  const Tensor own = tensor.copy();
  Tensor longer(own.format(), {std::max(reach, own.size())});
  std::memcpy(longer.mutable_data(), own.data(), own.size() * own.format().bytes());
  return restrided(longer, shape, strides);
}

Trials::Trials(const Symptoms& symptoms)
    : symptoms_(symptoms),
      precision_(precision_of(symptoms.problem)),
      budget_(2 * diagnose::Budget::usual_steps * static_cast<double>(symptoms.effort)) {
  choose_witnesses();
}

void Trials::choose_witnesses() {
  const std::vector<double>& badness = symptoms_.badness;
  const double limit = std::min(1.5, std::ranges::max(badness) / 2);
  std::array<Shape, 2> kinds;
  for (std::int64_t i = 0; i < std::ssize(badness); ++i) {
    if (badness[i] >= limit || (badness[i] >= 0 && badness[i] < limit / 3))
      kinds[badness[i] >= limit ? 0 : 1].push_back(i);
  }
  const bool is_long = problem().keys() * problem().columns() > 1 << 19;
  Queries queries;
  for (const bool is_bad : {true, false}) {
    const Shape& rows = kinds[is_bad ? 0 : 1];
    const std::int64_t count =
        std::min<std::int64_t>(std::ssize(rows), (is_bad ? 24 : 12) / (is_long ? 6 : 1));
    // An irrational step keeps the witnesses from all falling on one place in their heads.
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int64_t first = i * std::ssize(rows) / count;
      const std::int64_t length = (i + 1) * std::ssize(rows) / count - first;
      const std::int64_t index =
          rows[first + static_cast<std::int64_t>(static_cast<double>(length) *
                                                 std::fmod(0.9 + 0.618 * static_cast<double>(i), 1))];
      witnesses_.push_back({.index = index, .is_bad = is_bad});
      queries.push_back(symptoms_.observed.queries[index]);
    }
  }
  const Tensor& output = symptoms_.observed.output;
  for_each_truth(problem(), queries, Detail::quick, 1, [&](std::int64_t i, const RowTruth& truth) {
    Witness& witness = witnesses_[i];
    witness.got.resize(output.shape()[1]);
    ValueReader(output.format()).read(Matrix::of(output, 0), witness.index, witness.got);
    witness.score_noise = truth.score_noise;
    witness.slack = diagnose::rms_of(truth.slacks);
  });
  for (std::size_t i = 0; i < queries.size(); ++i) {
    Terms right = run(fault("", ""), queries[i]);
    witnesses_[i].misfit = misfit(witnesses_[i], right);
    right.addends = std::vector<double>();
    witnesses_[i].right = std::move(right);
  }
}

std::vector<const Witness*> Trials::anchors(std::size_t count) const {
  std::vector<const Witness*> all;
  for (const Witness& witness : witnesses_) {
    if (witness.is_bad && std::isfinite(diagnose::rms_of(witness.got))) all.push_back(&witness);
  }
  if (all.size() <= count) return all;
  std::vector<const Witness*> some(count);
  for (std::size_t i = 0; i < count; ++i) some[i] = all[(2 * i + 1) * all.size() / (2 * count)];
  return some;
}

void Trials::find_products(const Fault& fault, Terms& terms) {
  const Matrix queries = fault.problem.queries_of(terms.query);
  const Matrix keys = fault.problem.keys_of(terms.query);
  const auto is_known = [&](const Witness& witness) {
    const Query& query = witness.right.query;
    return !witness.right.output.empty() && query.row == terms.query.row &&
           is_same_matrix(problem().queries_of(query), queries) &&
           is_same_matrix(problem().keys_of(query), keys);
  };
  if (const auto known = std::ranges::find_if(witnesses_, is_known);
      known != witnesses_.end() && !fault.on_inputs && (!fault.feature_of || fault.moves_values)) {
    terms.products = known->right.products;
    return;
  }
  const auto read = [&](int operand, std::span<double> values) {
    for (std::size_t d = 0; fault.on_inputs && d < values.size(); ++d)
      values[d] = fault.on_inputs(operand, values[d]);
    return values;
  };
  RowValues of_q(queries);
  RowValues of_k(keys);
  const std::span<const double> q = read(0, of_q[terms.query.row]);
  terms.products.resize(keys.rows);
  for (std::int64_t key = 0; key < keys.rows; ++key) {
    const std::span<const double> k = read(1, of_k[key]);
    if (!fault.feature_of || fault.moves_values) {
      terms.products[key] = diagnose::dot(q, k);
      continue;
    }
    for (std::int64_t d = 0; d < keys.columns; ++d) terms.products[key] += q[d] * k[fault.feature_of(key, d)];
  }
  budget_.spend(static_cast<double>(keys.rows * keys.columns) * (fault.on_inputs ? 20 : 3));
}

void Trials::sum_values(const Fault& fault, Terms& terms) {
  const std::int64_t columns = fault.problem.columns();
  RowValues values(fault.problem.values_of(terms.query));
  terms.output.assign(columns, 0);
  double* output = terms.output.data();
  for (std::int64_t key = 0; key < std::ssize(terms.weights); ++key) {
    const double weight = terms.weights[key];
    if (weight == 0) continue;
    const double* row = values[fault.value_of ? fault.value_of(key) : key].data();
    if (fault.on_inputs) {
      for (std::int64_t d = 0; d < columns; ++d) output[d] += weight * fault.on_inputs(2, row[d]);
    } else if (fault.moves_values) {
      for (std::int64_t d = 0; d < columns; ++d) output[d] += weight * row[fault.feature_of(key, d)];
    } else {
      for (std::int64_t d = 0; d < columns; ++d) output[d] += weight * row[d];
    }
  }
  if (fault.on_output) fault.on_output(terms, values);
  budget_.spend(static_cast<double>(terms.weights.size()) * static_cast<double>(columns + 60) / 2);
}

Terms Trials::run(const Fault& fault, const Query& query) {
  const Problem& faulty = fault.problem;
  Terms terms{.query = query, .band = faulty.band(query), .scale = faulty.scale};
  find_products(fault, terms);
  if (fault.key_of) {
    const std::vector<double> own = terms.products;
    for (std::int64_t key = 0; key < std::ssize(own); ++key) terms.products[key] = own[fault.key_of(key)];
  }
  terms.addends.assign(faulty.keys(), hidden);
  faulty.read_mask(query, terms.band.first,
                   std::span(terms.addends).subspan(terms.band.first, terms.band.count));
  terms.scores.resize(faulty.keys());
  for (std::size_t key = 0; key < terms.scores.size(); ++key)
    terms.scores[key] =
        terms.addends[key] == hidden ? hidden : terms.products[key] * terms.scale + terms.addends[key];
  if (fault.on_scores) fault.on_scores(terms);
  take_softmax(terms);
  if (fault.on_weights && terms.sum > 0) fault.on_weights(terms);
  sum_values(fault, terms);
  return terms;
}

double Trials::misfit(const Witness& witness, const Terms& terms) const {
  const std::span<const double> output = shown(terms.output);
  double squared_error = 0;
  for (std::size_t d = 0; d < output.size(); ++d)
    squared_error += (witness.got[d] - output[d]) * (witness.got[d] - output[d]);
  // The weights' errors add up as the weighted values do, unless V has a mean.
  const double size = std::min(diagnose::rms_of(output), diagnose::rms_of(witness.got));
  const double share = std::hypot(precision_.output * 0.5, precision_.weight * 0.5, witness.score_noise);
  const double least = precision_.output * std::ldexp(1.0, problem().out_format.min_exponent());
  const double slack =
      witness.slack *
      std::min(1.0, 4 * size /
                        diagnose::rms_of(
                            shown(witness.right.output.empty() ? terms.output : witness.right.output)));
  const double misfit =
      std::sqrt(squared_error / static_cast<double>(output.size())) / (share * size + slack + least);
  return misfit < hopeless_misfit ? misfit : hopeless_misfit;
}

std::optional<Fit> Trials::fit(const Fault& fault) {
  const auto misfit_of = [&](const Witness& witness) {
    return misfit(witness, run(fault, witness.right.query));
  };
  const auto helps = [&](const Witness* witness) {
    return misfit_of(*witness) < std::min(0.8 * witness->misfit, 50.0);
  };
  if (!budget_.allows_more() || std::ranges::none_of(anchors(3), helps)) return std::nullopt;
  Fit fit;
  double bad = 0;
  double broken = 0;
  for (const Witness& witness : witnesses_) {
    const double left = misfit_of(witness);
    fit.cost += std::log1p(left * left) / static_cast<double>(witnesses_.size());
    bad += witness.is_bad ? 1 : 0;
    fit.explained += witness.is_bad && explains(left, witness) ? 1 : 0;
    broken += !witness.is_bad && left > 3 + 2 * witness.misfit ? 1 : 0;
  }
  fit.explained /= bad;
  fit.breaks_good = broken > 0;
  return fit;
}

}  // namespace lastbit::internal::sdpa
