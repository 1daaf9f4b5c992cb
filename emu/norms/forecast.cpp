#include "norms/forecast.hpp"

#include <limits>

#include "norms/model.hpp"

namespace lastbit::norms {

const Fault& no_fault() {
  static const Fault none;
  return none;
}

Forecast::Forecast(const Problem& problem, const Fault& fault, Slack slack)
    : problem_(problem),
      fault_(fault),
      slack_(std::move(slack)),
      roundoff_(std::max(unit_roundoff(problem.work), 0x1p-52)),
      cast_limit_(largest_finite(problem.work)) {
  for (const Format& format : problem.casts) {
    cast_roundoff_ = std::max(cast_roundoff_, unit_roundoff(format));
    cast_floor_ = std::max(cast_floor_, least_normal(format) * unit_roundoff(format));
    cast_limit_ = std::min(cast_limit_, largest_finite(format));
  }
  if (fault.inner_rounding != Rounding::nearest_even) {
    cast_roundoff_ *= 2;
    cast_floor_ *= 2;
  }
}

Forecast::Forecast(const Problem& problem, const TrueRow& row, const Slack& slack)
    : Forecast(problem, no_fault(), slack) {
  z_ = row.z;
  factor_ = row.factor;
}

Forecast::Forecast(const Problem& problem, const Fault& fault, std::int64_t row, const Slack& slack)
    : Forecast(problem, fault, slack) {
  RowModel model(problem, fault, row);
  Recipe recipe{.sums = {.wide = !fault.needs_f32 || problem.work == formats::f64, .order = {.lanes = 32}}};
  const Statistics statistics = model.statistics(recipe.sums);
  factor_ = model.scale(recipe, statistics);
  z_.resize(problem.n);
  for (std::int64_t j = 0; j < problem.n; ++j)
    z_[j] = model.normalized(recipe, statistics.centre, factor_, j);
  if (const Slack own = fault.input ? slack_of(problem, TrueRow(problem, model.x()), Rigour::least) : Slack();
      own.is_bounded) {
    slack_.factor = std::max(slack_.factor, own.factor);
    slack_.centre = std::max(slack_.centre, own.centre);
  }
  // The slack of an RMS norm allows for no mean, and that of a layer norm only for the true one.
  if (!problem.is_softmax() && statistics.centre != 0) {
    const double rms = problem.kind == Kind::rms_norm ? slack_.factor / std::abs(factor_) : 0;
    slack_.centre = std::max({slack_.centre, 2 * rms, 8 * roundoff_ * std::abs(statistics.centre)});
  }
  if (fault.weight) weight_ = model.weight();
  if (fault.bias) bias_ = model.bias();
}

void Forecast::sum_cast_terms() {
  double plain = 0;
  double after_cast = 0;
  for (const double term : z_) {
    plain += term;
    after_cast += rounded(term, problem_.out);
  }
  factor_ *= plain / after_cast;
}

double Forecast::w(std::int64_t j) const {
  if (problem_.is_softmax()) return factor_;
  return weight_.empty() ? problem_.weight[j] : weight_[j];
}

double Forecast::b(std::int64_t j) const { return bias_.empty() ? problem_.bias[j] : bias_[j]; }

double Forecast::z_error(std::int64_t j) const {
  const double z = std::abs(z_[j]);
  if (!problem_.is_softmax())
    return z * slack_.factor + slack_.centre * std::abs(factor_) * (1 + slack_.factor);
  if (z == 0 || !std::isfinite(z)) return slack_.floor;
  // The binade bounds how far x lies from the maximum.
  const double argument = slack_.centre + slack_.slope * 0.7 * (std::abs(std::ilogb(z)) + 1);
  return z * (argument < 1 ? argument * (1 + argument) : std::expm1(argument)) + slack_.floor;
}

double Forecast::working_error(std::int64_t j) const {
  const double weight = std::abs(w(j));
  const double z = std::abs(z_[j]);
  const double error = z_error(j);
  if (problem_.is_softmax()) return (error + (z + error) * slack_.factor) * weight + slack_.floor;
  return error * weight + 4 * roundoff_ * ((z + error) * weight + std::abs(b(j))) +
         slack_.floor * (1 + weight);
}

double Forecast::allowed_error(std::int64_t j) const {
  const double error = working_error(j);
  if (problem_.casts.empty()) return error;
  const double weight = std::abs(w(j));
  const double z = std::abs(z_[j]) + z_error(j);
  double product = std::abs(z_[j]) * weight + error;
  const double before = product;
  const auto round_product = [&](double floor) { product += product * cast_roundoff_ + floor; };
  round_product(cast_floor_ * weight * (1 + slack_.factor));
  if (problem_.is_softmax()) {
    // The sum may be that of the cast terms. The largest is 1, so their underflow is relative to the sum too.
    round_product(product * std::min(cast_floor_ * static_cast<double>(problem_.n) * weight, 1.0));
    return error + product - before;
  }
  const auto is_cast = [&](double value) {
    return std::ranges::any_of(problem_.casts,
                               [&](const Format& format) { return rounded(value, format) != value; });
  };
  double bias_error = 0;
  if (problem_.has_wider_operands) {
    if (is_cast(w(j))) round_product(cast_floor_ * z);
    if (is_cast(b(j))) bias_error = std::abs(b(j)) * cast_roundoff_ + cast_floor_;
  }
  if (problem_.has_bias) round_product(cast_floor_);
  const bool may_overflow =
      (problem_.has_bias && product > cast_limit_) || std::max(weight, std::abs(b(j))) > cast_limit_;
  return may_overflow ? std::numeric_limits<double>::infinity() : error + product - before + bias_error;
}

double Forecast::error_unit(std::int64_t j) const {
  return allowed_error(j) +
         unit_roundoff(problem_.out) * std::max(std::abs(value(j)), least_normal(problem_.out));
}

bool Forecast::is_between(std::int64_t j, double got, double low, double high) const {
  if (!problem_.is_softmax() && !std::isfinite(w(j) + b(j))) return true;
  if (!std::isfinite(value(j))) return !std::isfinite(got);
  if (!std::isfinite(high - low)) return true;
  const double lowest = stored(problem_, fault_, low);
  const double highest = stored(problem_, fault_, high);
  if (got >= lowest && got <= highest) return true;
  // The last cast may saturate.
  return std::abs(got) == largest_finite(problem_.out) && std::isinf(got > 0 ? highest : lowest);
}

bool Forecast::allows(std::int64_t j, double got) const {
  const double error = allowed_error(j);
  return std::abs(got - value(j)) <= error || is_between(j, got, value(j) - error, value(j) + error);
}

double Forecast::cast(bool applies, const Casts& casts, double value) const {
  return applies ? rounded(value, *casts.format, fault_.inner_rounding) : value;
}

// Every step is monotonic, so the ends of an interval go to the ends of the next.
bool Forecast::gives(std::int64_t j, double got, const Casts& casts) const {
  const double error = z_error(j);
  const double weight = cast(casts.operands, casts, w(j));
  const double bias = cast(casts.operands, casts, b(j));
  const double down = cast(casts.normalized, casts, z_[j] - error) * weight;
  const double up = cast(casts.normalized, casts, z_[j] + error) * weight;
  const double size = std::max(std::abs(down), std::abs(up));
  const double floor = slack_.floor * (problem_.is_softmax() ? 1 : 1 + std::abs(weight));
  double rest = size * (problem_.is_softmax() ? slack_.factor : 4 * roundoff_) + floor;
  // A product of two 16-bit values is exact, and often a tie.
  if (casts.normalized && !problem_.is_softmax() && rounded(size, formats::f32) == size) rest = floor;
  const double low = cast(casts.product, casts, std::min(down, up) - rest) + bias;
  const double high = cast(casts.product, casts, std::max(down, up) + rest) + bias;
  const double last = bias == 0 ? 0 : 4 * roundoff_ * (size + std::abs(bias));
  return is_between(j, got, low - last, high + last);
}

double Forecast::result(std::int64_t j, const Casts& casts) const {
  const double product = cast(casts.normalized, casts, z_[j]) * cast(casts.operands, casts, w(j));
  return stored(problem_, fault_, cast(casts.product, casts, product) + cast(casts.operands, casts, b(j)));
}

}  // namespace lastbit::norms
