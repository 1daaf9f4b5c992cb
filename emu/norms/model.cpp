#include "norms/model.hpp"

#include <limits>
#include <numbers>

#include "sfu/sfu.hpp"

namespace lastbit::norms {
namespace {

using Scope = Fault::Scope;
using Inverse = Finish::Inverse;

constexpr double no_maximum = -std::numeric_limits<double>::infinity();

// An f32 sum, product, quotient or root that is computed in doubles and then rounded is correctly rounded.
struct Arithmetic {
  bool wide;

  double operator()(double value) const { return wide ? value : static_cast<float>(value); }
  [[nodiscard]] double fma(double a, double b, double c) const {
    return wide ? std::fma(a, b, c)
                : std::fma(static_cast<float>(a), static_cast<float>(b), static_cast<float>(c));
  }
};

std::uint32_t f32_bits(double value) { return std::bit_cast<std::uint32_t>(static_cast<float>(value)); }

double approximate(sfu::Function function, double value) {
  return std::bit_cast<float>(sfu::approx(function, f32_bits(value), /*ftz=*/false));
}

double maximum_of(const Values& values) {
  double maximum = no_maximum;
  for (const double value : values) maximum = std::max(maximum, value);
  return maximum;
}

Values edited(const Fault::Edit& edit, std::int64_t row, const Values& values) {
  if (!edit) return {};
  Values changed = values;
  edit(row, changed);
  return changed;
}

}  // namespace

RowModel::RowModel(const Problem& problem, const Fault& fault, std::int64_t row)
    : problem_(problem),
      fault_(fault),
      row_(row),
      centres_output_(fault.centres_output.value_or(problem.kind == Kind::layer_norm)),
      x_(problem.row(row)),
      weight_(edited(fault.weight, row, problem.weight)),
      bias_(edited(fault.bias, row, problem.bias)) {
  if (fault.input) fault.input(row, x_);
  terms_ = edited(fault.terms, row, x_);
  normalized_ = edited(fault.normalized, row, x_);
}

const Values& RowModel::terms(Scope statistic) const {
  return fault_.terms && (fault_.scope == Scope::both || fault_.scope == statistic) ? terms_ : x_;
}

double RowModel::divided(const Sums& sums, double sum, Scope statistic) const {
  const Arithmetic round{sums.wide};
  const bool is_faulty = fault_.divisor != 0 && (fault_.scope == Scope::both || fault_.scope == statistic);
  const double n = round(is_faulty ? fault_.divisor : static_cast<double>(problem_.n));
  return round(sums.by_reciprocal ? sum * round(1 / n) : sum / n);
}

double RowModel::narrowed(bool applies, double value) const {
  return applies ? rounded(value, fault_.narrow.format) : value;
}

double RowModel::sum(const Sums& sums, const Values& terms, std::optional<double> squares_about) const {
  const Arithmetic round{sums.wide};
  const Narrowing& narrow = fault_.narrow;
  const bool fused = sums.fused && !narrow.terms;
  const auto take = [&](double& total, std::int64_t j) {
    double term = round(terms[j]);
    if (squares_about) {
      term = narrowed(narrow.difference, round(term - *squares_about));
      total =
          fused ? round.fma(term, term, total) : round(total + narrowed(narrow.terms, round(term * term)));
    } else {
      total = round(total + term);
    }
    total = narrowed(narrow.lanes, total);
  };
  const auto join = [&](double& total, double other) {
    total = narrowed(narrow.merges, round(total + other));
  };
  return reduce<double>(std::ssize(terms), narrow.order.value_or(sums.order), take, join);
}

double RowModel::exponential(const Sums& sums, double x, double maximum) const {
  using enum Sums::Exp;
  const Arithmetic round{sums.wide};
  const double log2e = round(std::numbers::log2e);
  const double difference = narrowed(fault_.narrow.difference, round(round(x) - maximum));
  switch (sums.exp) {
    case cuda_expf: return std::bit_cast<float>(sfu::cuda_expf(f32_bits(difference)));
    case ex2_of_difference: return approximate(sfu::Function::ex2, difference * log2e);
    case ex2_fused: return approximate(sfu::Function::ex2, round.fma(x, log2e, -round(maximum * log2e)));
    case ex2_unfused:
      return approximate(sfu::Function::ex2, round(round(x) * log2e) - round(maximum * log2e));
    default: return round(std::exp(difference));
  }
}

Statistics RowModel::softmax_statistics(const Sums& sums) {
  const Arithmetic round{sums.wide};
  const Values& summed = terms(Scope::spread);
  const auto maximum = [&](const Values& values) {
    return narrowed(fault_.narrow.centre, round(maximum_of(values)));
  };
  Values& exponentials =
      exponentials_.at(sums.wide ? exponentials_.size() - 1 : static_cast<std::size_t>(sums.exp));
  if (exponentials.empty()) {
    const double subtracted = maximum(summed);
    for (const double x : summed)
      exponentials.push_back(narrowed(fault_.narrow.terms, exponential(sums, x, subtracted)));
  }
  if (!sums.of_cast_terms) return {maximum(terms(Scope::centre)), sum(sums, exponentials)};
  Values cast = exponentials;
  for (double& term : cast) term = rounded(term, problem_.out);
  return {maximum(terms(Scope::centre)), sum(sums, cast)};
}

Statistics RowModel::online_statistics(const Sums& sums) const {
  struct Running {
    double maximum = no_maximum;
    double sum = 0;
  };
  const Arithmetic round{sums.wide};
  const Values& x = terms(Scope::spread);
  const auto term = [&](double value, double maximum) {
    if (value == no_maximum) return 0.0;
    return value == maximum && std::isfinite(value) ? 1 : exponential(sums, value, maximum);
  };
  const auto join = [&](Running& a, const Running& b) {
    const double maximum = std::max(a.maximum, b.maximum);
    a = {maximum, round(round(a.sum * term(a.maximum, maximum)) + round(b.sum * term(b.maximum, maximum)))};
  };
  const std::int64_t n = std::ssize(x);
  const std::int64_t tile = sums.order.tile;
  Running total;
  if (tile == 0)
    total =
        reduce<Running>(n, sums.order, [&](Running& a, std::int64_t j) { join(a, {round(x[j]), 1}); }, join);
  for (std::int64_t first = 0; tile > 0 && first < n; first += tile) {
    Values part(x.begin() + first, x.begin() + std::min(first + tile, n));
    const double maximum = std::max(total.maximum, round(maximum_of(part)));
    for (double& value : part) value = term(value, maximum);
    join(total, {maximum, sum(sums, part)});
  }
  return {total.maximum, total.sum};
}

Statistics RowModel::welford_statistics(const Sums& sums) const {
  struct Moments {
    double count = 0;
    double mean = 0;
    double squares = 0;
  };
  const Arithmetic round{sums.wide};
  const auto take = [&](Moments& a, std::int64_t j) {
    const double x = round(x_[j]);
    const double delta = round(x - a.mean);
    a.count += 1;
    a.mean = round(a.mean + round(delta / a.count));
    const double rest = round(x - a.mean);
    a.squares = sums.fused ? round.fma(delta, rest, a.squares) : round(a.squares + round(delta * rest));
  };
  const auto join = [&](Moments& a, const Moments& b) {
    if (b.count == 0) return;
    const double delta = round(b.mean - a.mean);
    const double share = round(b.count / (a.count + b.count));
    const double between = round(round(round(delta * delta) * a.count) * share);
    a = {a.count + b.count, round(a.mean + round(delta * share)),
         round(round(a.squares + b.squares) + between)};
  };
  const auto total = reduce<Moments>(problem_.n, sums.order, take, join);
  return {total.mean, divided(sums, total.squares, Scope::spread)};
}

Statistics RowModel::norm_statistics(const Sums& sums) const {
  const Arithmetic round{sums.wide};
  const bool centred = fault_.centres_spread.value_or(problem_.kind == Kind::layer_norm);
  const Sums::Form form = fault_.form.value_or(sums.form);
  const bool has_plain_terms =
      !fault_.terms && !fault_.narrow.order && (fault_.divisor == 0 || fault_.scope == Scope::spread);
  if (centred && form == Sums::Form::welford && has_plain_terms) return welford_statistics(sums);
  double mean =
      centred || centres_output_ ? divided(sums, sum(sums, terms(Scope::centre)), Scope::centre) : 0;
  mean = narrowed(fault_.narrow.centre, mean);
  const bool one_pass = centred && form == Sums::Form::one_pass;
  const double squares =
      divided(sums, sum(sums, terms(Scope::spread), centred && !one_pass ? mean : 0), Scope::spread);
  if (!one_pass) return {mean, squares};
  return {mean, sums.fused ? round.fma(-mean, mean, squares) : round(squares - round(mean * mean))};
}

Statistics RowModel::statistics(const Sums& sums) {
  if (fault_.normalized) return {0, 1};
  Statistics found = !problem_.is_softmax()            ? norm_statistics(sums)
                     : sums.form == Sums::Form::online ? online_statistics(sums)
                                                       : softmax_statistics(sums);
  if (fault_.statistics) fault_.statistics(row_, x_, found);
  const Arithmetic round{sums.wide};
  return {narrowed(fault_.narrow.centre, round(found.centre)),
          narrowed(fault_.narrow.spread, round(found.spread))};
}

double RowModel::scale(const Recipe& recipe, const Statistics& statistics) const {
  const Arithmetic round{recipe.sums.wide};
  const Inverse inverse = recipe.finish.inverse;
  const bool has_root = !problem_.is_softmax() && !fault_.denominator;
  double divisor = fault_.denominator ? round(fault_.denominator(statistics.spread)) : statistics.spread;
  if (has_root)
    divisor = narrowed(fault_.narrow.spread, round(divisor + round(fault_.eps.value_or(problem_.eps))));
  const double root = has_root ? std::sqrt(divisor) : divisor;
  double factor = round(1 / round(root));
  switch (inverse) {
    case Inverse::division: return narrowed(fault_.narrow.factor, round(root));
    case Inverse::logarithm: return round(statistics.centre + round(std::log(divisor)));
    case Inverse::rsqrt: factor = round(1 / root); break;
    case Inverse::approximate:
      factor = approximate(has_root ? sfu::Function::rsqrt : sfu::Function::rcp, divisor);
      break;
    case Inverse::triton:
      factor =
          approximate(sfu::Function::rcp, has_root ? approximate(sfu::Function::sqrt, divisor) : divisor);
      break;
    case Inverse::reciprocal: break;
  }
  return narrowed(fault_.narrow.factor, factor);
}

double RowModel::normalized(const Recipe& recipe, double centre, double scale, std::int64_t j) const {
  const Arithmetic round{recipe.sums.wide};
  if (fault_.normalized) return round(normalized_[j]);
  if (problem_.is_softmax()) return narrowed(fault_.narrow.terms, exponential(recipe.sums, x_[j], centre));
  const double mean = centres_output_ ? centre : 0;
  if (recipe.finish.form == Finish::Form::folded) return round.fma(x_[j], scale, -round(mean * scale));
  const double difference = narrowed(fault_.narrow.difference, round(round(x_[j]) - mean));
  return round(recipe.finish.inverse == Inverse::division ? difference / scale : difference * scale);
}

double RowModel::softmax_element(const Recipe& recipe, double centre, double scale, std::int64_t j) const {
  const Arithmetic round{recipe.sums.wide};
  const Finish& finish = recipe.finish;
  if (finish.inverse == Inverse::logarithm) return normalized(recipe, scale, 1, j);
  double term = normalized(recipe, centre, scale, j);
  if (finish.casts.normalized) term = rounded(term, *finish.casts.format, fault_.inner_rounding);
  return round(finish.inverse == Inverse::division ? term / scale : term * scale);
}

double RowModel::norm_element(const Recipe& recipe, double centre, double scale, std::int64_t j) const {
  using enum Finish::Form;
  const Arithmetic round{recipe.sums.wide};
  const Finish& finish = recipe.finish;
  const auto cast = [&](bool applies, double value) {
    return applies ? rounded(value, *finish.casts.format, fault_.inner_rounding) : value;
  };
  const double w = cast(finish.casts.operands, round(weight()[j]));
  // Adding -0 changes nothing, not even the sign of a zero.
  const double b = problem_.has_bias || fault_.bias ? cast(finish.casts.operands, round(bias()[j])) : -0.0;
  const double mean = centres_output_ ? centre : 0;
  const double difference = round(round(x_[j]) - mean);
  double product = 0;
  if (finish.form == weight_first) {
    product =
        finish.inverse == Inverse::division ? round(difference * w) / scale : round(difference * w) * scale;
  } else if (finish.form == scaled_weight) {
    product = difference * round(scale * w);
  } else if (finish.form == folded_weight) {
    return round.fma(x_[j], round(scale * w), round.fma(-mean, round(scale * w), b));
  } else {
    const double z = cast(finish.casts.normalized, normalized(recipe, centre, scale, j));
    if (finish.form != stepwise && !finish.casts.product) return round.fma(z, w, b);
    product = z * w;
  }
  return round(cast(finish.casts.product, round(product)) + b);
}

double RowModel::element(const Recipe& recipe, double centre, double scale, std::int64_t j) const {
  return stored(problem_, fault_,
                problem_.is_softmax() ? softmax_element(recipe, centre, scale, j)
                                      : norm_element(recipe, centre, scale, j));
}

bool RowModel::gives(const Recipe& recipe, const Statistics& statistics, const Values& got) {
  const double factor = scale(recipe, statistics);
  const auto agrees = [&](std::int64_t j) {
    return same_value(element(recipe, statistics.centre, factor, j), got[j]);
  };
  // An element that refuted one recipe lies near a rounding boundary, and is likely to refute the next.
  if (!agrees(last_miss_)) return false;
  for (std::int64_t j = 0; j < problem_.n; ++j) {
    if (agrees(j)) continue;
    last_miss_ = j;
    return false;
  }
  return true;
}

double stored(const Problem& problem, const Fault& fault, double value) {
  const double result = rounded(fault.through ? rounded(value, *fault.through, fault.rounding) : value,
                                problem.out, fault.rounding);
  return fault.flushes && std::abs(result) < least_normal(problem.out) ? std::copysign(0.0, result) : result;
}

}  // namespace lastbit::norms
