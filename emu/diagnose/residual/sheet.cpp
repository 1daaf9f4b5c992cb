#include "diagnose/residual/sheet.hpp"

#include <cmath>
#include <set>

#include "kernel/epilogue.hpp"
#include "support/random.hpp"

namespace lastbit::internal::diagnose {
namespace {

// One from each of some equal runs. A fixed stride could keep to one place in every tile.
Indices some_of(const Indices& lines, std::int64_t most) {
  const std::int64_t count = std::ssize(lines);
  if (count <= most) return lines;
  Random random(1);
  Indices chosen(most);
  for (std::int64_t run = 0; run < most; ++run) {
    const std::int64_t first = run * count / most;
    chosen[run] = lines[first + random.below((run + 1) * count / most - first)];
  }
  return chosen;
}

Doubles counted_products(const Doubles& a, const Doubles& b, std::span<const int> counts) {
  if (std::ranges::count(counts, 1) == std::ssize(counts)) return row_products(a, b);
  Doubles counted = a;
  for (std::int64_t row = 0; row < counted.rows; ++row) {
    for (std::int64_t k = 0; double& value : counted[row]) value *= counts[k++];
  }
  return row_products(counted, b);
}

}  // namespace

double largest_value_of(const Format& format) {
  return number_of(detail::pack(false, detail::max_finite_magnitude(format), format), format);
}

Area Area::thinned(std::int64_t most_rows, std::int64_t most_columns) const {
  return {batch, some_of(rows, std::max<std::int64_t>(most_rows, 1)),
          some_of(columns, std::max<std::int64_t>(most_columns, 1))};
}

Area Area::thinned_to(std::int64_t elements, std::int64_t most_lines) const {
  const auto side = std::max<std::int64_t>(std::llround(std::sqrt(elements)), 1);
  return thinned(std::min(most_lines, elements / std::min(side, std::ssize(columns))),
                 std::min(most_lines, elements / std::min(side, std::ssize(rows))));
}

void finish_prediction(Predicted& element, const Formula& formula, const Place& at,
                       const Allowance& allowance) {
  const Epilogue& epilogue = formula.problem.epilogue;
  const double out_scale = epilogue.out_scale.value_or(1);
  const std::int64_t slab = formula.slab_of(at.matrix, at.row);
  element.gain = out_scale * epilogue.alpha.value_or(1);
  double start = 0;
  double addends = 0;
  for (const Ingredient& ingredient : formula.ingredients) {
    if (ingredient.runs_along_k()) continue;
    const std::optional<double> read = ingredient.at_element(slab, at.row, at.entry);
    const double number = read ? *read : (ingredient.given ? ingredient.given->spread.mean : 0);
    element.is_determined = element.is_determined && read;
    if (ingredient.role == Ingredient::Role::gain) {
      element.gain *= number;
    } else if (ingredient.role == Ingredient::Role::init) {
      start += number;
    } else {
      const double addend = out_scale * (ingredient.role == Ingredient::Role::c ? epilogue.beta : 1) * number;
      element.addend += addend;
      addends += std::abs(addend);
    }
  }
  element.sum += start;
  element.size *= std::abs(element.gain);
  addends += std::abs(element.gain * start);
  const double linear = element.linear();
  element.value = epilogue.relu && linear * out_scale < 0 ? 0 : curved_value(epilogue, linear);
  // A kernel may cast before it adds, or before its activation.
  const double product = std::abs(element.gain * element.sum);
  const double rounded = std::abs(linear) + (addends > 0 ? product + addends : 0);
  element.tolerance =
      allowance.least + allowance.of_output * rounded + allowance.of_sum * (element.size + product);
}

bool agrees(double got, const Predicted& predicted, const Format& format) {
  const double want = predicted.value;
  if (got == want || (std::isfinite(want) && std::abs(got - want) <= predicted.tolerance)) return true;
  if (std::isnan(want)) return std::isnan(got);
  const double largest = largest_value_of(format);
  if (!format.is_float() || std::abs(want) + predicted.tolerance < largest) return false;
  return std::isnan(got) ? !format.has_infinity() : std::abs(got) >= largest && (got < 0) == (want < 0);
}

double linear_part(double got, const Problem& problem) {
  const Epilogue& epilogue = problem.epilogue;
  const bool is_clipped =
      (epilogue.relu && got == 0) || std::abs(got) >= largest_value_of(problem.out_format);
  return is_clipped ? std::nan("") : linear_value(epilogue, got);
}

Sheet::Sheet(Formula formula, const Numbers& got, Area area, const Allowance& allowance, Budget& budget)
    : formula_(std::move(formula)),
      area_(std::move(area)),
      allowance_(allowance),
      budget_(&budget),
      slab_(formula_.slab_of(area_.batch, area_.rows.front())),
      weights_(size()),
      residual_(size()) {
  for (const Side side : {Side::rows, Side::columns}) {
    spend_on_reading(formula_, side);
    if (slices().size() == 1) held_[static_cast<std::size_t>(side)] = lines(side);
  }
  predicted_ = predict(formula_);
  for (std::int64_t i = 0; i < size(); ++i) {
    const Predicted& element = predicted_[i];
    got_.push_back(got(place(i)));
    const double weight =
        1 / (element.size + std::abs(element.addend) * std::max(8 * allowance.of_output, 0x1p-8));
    const double apart = weight * (linear_part(got_[i], formula_.problem) - element.linear());
    if (!std::isfinite(apart) || weight == 0) continue;
    weights_[i] = weight;
    residual_[i] = apart;
    ++equations_;
    // The output's own rounding follows its value, and not the formula's.
    noise_ +=
        std::pow(weight * (element.tolerance + allowance.of_output * std::abs(got_[i] - element.value)), 2);
  }
  noise_ = equations_ == 0 ? 0 : std::sqrt(noise_ / static_cast<double>(equations_)) / 2;
  budget.spend(40 * static_cast<double>(size()));
}

bool Sheet::has_errors_everywhere() const {
  // Of normal noise, 62% lies beyond half its deviation.
  const double half = rms_of(residual_) / 2;
  return 2 * std::ranges::count_if(residual_, [&](double error) { return std::abs(error) > half; }) > size();
}

void Sheet::spend_on_reading(const Formula& other, Side side) const {
  const bool is_misread = other.ingredients[side == Side::rows ? 0 : 1].misread != nullptr;
  budget_->spend((is_misread ? 25 : 6) * static_cast<double>(std::ssize(area_.lines(side)) * other.terms()));
}

Sheet::Lines Sheet::read(const Formula& other, Side side, std::optional<Span> terms) const {
  const Lines& held = held_[static_cast<std::size_t>(side)];
  if (held && (!terms || terms->count == other.terms()) && reads_alike(formula_, other, side)) return held;
  return std::make_shared<const ScaledLines>(scaled_lines_of(other, side, slab_, area_.lines(side), terms));
}

std::vector<Predicted> Sheet::predict(const Formula& other) const {
  for (const Side side : {Side::rows, Side::columns}) {
    if (!reads_alike(formula_, other, side)) spend_on_reading(other, side);
  }
  const auto terms = static_cast<double>(other.terms());
  budget_->spend(static_cast<double>(size()) * (terms / 8 + 50) + static_cast<double>(line_count()) * terms +
                 4000);
  const std::int64_t rows = std::ssize(area_.rows);
  std::vector<Predicted> elements(size());
  // For the rows, and then for the columns.
  std::vector<double> norms(line_count());
  std::vector<bool> is_open(line_count());
  for (const Span& slice : slices_for(line_count(), other.terms())) {
    const Lines a = read(other, Side::rows, slice);
    const Lines b = read(other, Side::columns, slice);
    const Doubles sums =
        counted_products(a->values, b->values, std::span(other.counts).subspan(slice.first, slice.count));
    for (std::int64_t i = 0; i < size(); ++i) elements[i].sum += sums.values[i];
    for (std::int64_t i = 0; i < line_count(); ++i) {
      norms[i] += i < rows ? a->squares[i] : b->squares[i - rows];
      is_open[i] = is_open[i] || (i < rows ? a->is_open[i] : b->is_open[i - rows]);
    }
  }
  for (double& norm : norms) norm = std::sqrt(norm);
  for (std::int64_t row = 0, i = 0; row < rows; ++row) {
    for (std::int64_t column = rows; column < line_count(); ++column, ++i) {
      elements[i].size = norms[row] * norms[column] / std::sqrt(terms);
      elements[i].is_determined = !is_open[row] && !is_open[column];
      finish_prediction(elements[i], other, {area_.batch, area_.rows[row], area_.columns[column - rows]},
                        allowance_);
    }
  }
  return elements;
}

std::vector<double> Sheet::weighted(const std::function<double(std::int64_t)>& number) const {
  std::vector<double> numbers(size());
  for (std::int64_t i = 0; i < size(); ++i) {
    const double product = weights_[i] == 0 ? 0 : weights_[i] * number(i);
    numbers[i] = std::isfinite(product) ? product : 0;
  }
  return numbers;
}

std::vector<double> Sheet::gains() const {
  return weighted([&](std::int64_t i) { return predicted_[i].gain; });
}

std::vector<double> Sheet::products() const {
  return weighted([&](std::int64_t i) { return predicted_[i].gain * predicted_[i].sum; });
}

std::vector<double> Sheet::change_by(const Formula& other) const {
  const std::vector<Predicted> theirs = predict(other);
  return weighted([&](std::int64_t i) { return theirs[i].linear() - predicted_[i].linear(); });
}

Sheet::Misfit Sheet::misfit_of(const std::vector<Predicted>& other) const {
  constexpr double most_bits = 12;
  constexpr double ample_bits = 256;
  const Format& format = formula_.problem.out_format;
  Misfit misfit;
  std::set<double> seen;  // Equal outputs repeat one event.
  double before = 0;
  double after = 0;
  for (std::int64_t i = 0; i < size(); ++i) {
    const bool is_right = agrees(got_[i], other[i], format);
    const double old_error = std::abs(got_[i] - predicted_[i].value);
    if (other[i].is_determined) {
      ++misfit.determined;
      misfit.bad += is_right ? 0 : 1;
    }
    if (other[i].is_determined && is_right && misfit.bits < ample_bits && is_bad(i)) {
      if (!std::isfinite(got_[i]) || got_[i] == 0) {
        misfit.bits += 0.5;
      } else if (seen.insert(got_[i]).second) {
        misfit.bits += std::fmin(std::log2(std::max(old_error / other[i].tolerance, 1.0)), most_bits);
      }
    }
    if (weights_[i] == 0) continue;
    before += is_bad(i) ? std::pow(weights_[i] * old_error, 2) : 0;
    after += is_right ? 0 : std::pow(weights_[i] * (got_[i] - other[i].value), 2);
  }
  misfit.energy = before > 0 && std::isfinite(after) ? after / before : 1;
  return misfit;
}

}  // namespace lastbit::internal::diagnose
