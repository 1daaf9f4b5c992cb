#include "diagnose/residual/sheet.hpp"

#include <cmath>
#include <set>

#include "kernel/epilogue.hpp"
#include "kernel/widening.hpp"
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

// As the unit receives an f32 word.
void convert_to_tf32(std::span<double> values, const Schedule& schedule) {
  using enum Schedule::Tf32;
  const Schedule::Tf32 mode = schedule.tf32.value_or(truncate);
  if (mode > rna) return;
  for (double& value : values) {
    const auto word = std::bit_cast<std::uint32_t>(static_cast<float>(value));
    if (std::isfinite(value))
      value = std::bit_cast<float>((word + (mode == truncate ? 0 : 0x1000U)) & ~0x1fffU);
  }
}

// Returns whether every number is known.
bool apply_to_line(const Ingredient& ingredient, std::int64_t slab, std::int64_t line,
                   std::span<double> values) {
  const std::int64_t terms = std::ssize(values);
  if (ingredient.role == Ingredient::Role::operand && !ingredient.misread) {
    const Numbers& numbers = ingredient.numbers();
    for (Place at = ingredient.place(slab, line, 0); at.entry < std::min(terms, numbers.extents().entry);
         ++at.entry)
      values[at.entry] = numbers(at);
    return true;
  }
  bool is_known = true;
  for (std::int64_t first = 0, entry = 0; first < terms; first += ingredient.span, ++entry) {
    const std::optional<double> read = ingredient.at(slab, line, entry);
    const double number = read.value_or(ingredient.given->spread.mean);
    is_known = is_known && read;
    for (double& value : values.subspan(first, std::min(ingredient.span, terms - first))) {
      value = ingredient.role == Ingredient::Role::operand ? number
              : ingredient.role == Ingredient::Role::zero  ? value - number
                                                           : value * number;
    }
  }
  return is_known;
}

bool reads_alike(const Formula& one, const Formula& other, Side side) {
  if (one.terms() != other.terms()) return false;
  for (std::size_t i = 0; i < one.ingredients.size(); ++i) {
    const Ingredient& own = one.ingredients[i];
    const Ingredient& theirs = other.ingredients[i];
    if (own.runs_along_k() && (own.side == side || theirs.side == side) && own.misread != theirs.misread)
      return false;
  }
  return true;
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

ScaledLines scaled_lines_of(const Formula& formula, Side side, std::int64_t slab, const Indices& lines) {
  const Problem& problem = formula.problem;
  ScaledLines scaled{.values = Doubles(std::ssize(lines), formula.terms())};
  for (std::int64_t i = 0; i < std::ssize(lines); ++i) {
    const std::span<double> values = scaled.values[i];
    bool is_known = true;
    for (const Ingredient& ingredient : formula.ingredients) {
      if (ingredient.runs_along_k() && ingredient.side == side)
        is_known = apply_to_line(ingredient, slab, lines[i], values) && is_known;
    }
    if ((side == Side::rows ? problem.a : problem.b).format() == formats::tf32)
      convert_to_tf32(values, problem.schedule);
    if (const Widening* widening = side == Side::columns ? problem.b.widening.get() : nullptr;
        widening != nullptr && widening->form != WidenForm::unscaled)
      std::ranges::transform(values, values.begin(), Rounder(widening->format));
    scaled.norms.push_back(std::sqrt(dot(values, values)));
    scaled.is_open.push_back(!is_known);
  }
  return scaled;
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
      a_(read(formula_, Side::rows)),
      b_(read(formula_, Side::columns)),
      predicted_(predict(formula_, a_, b_)),
      weights_(size()),
      residual_(size()) {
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

ScaledLines Sheet::read(const Formula& other, Side side) const {
  const bool is_misread = other.ingredients[side == Side::rows ? 0 : 1].misread != nullptr;
  budget_->spend((is_misread ? 25 : 6) * static_cast<double>(std::ssize(area_.lines(side)) * other.terms()));
  return scaled_lines_of(other, side, slab_, area_.lines(side));
}

std::vector<Predicted> Sheet::predict(const Formula& other) const {
  std::optional<ScaledLines> a;
  std::optional<ScaledLines> b;
  if (!reads_alike(formula_, other, Side::rows)) a = read(other, Side::rows);
  if (!reads_alike(formula_, other, Side::columns)) b = read(other, Side::columns);
  return predict(other, a ? *a : a_, b ? *b : b_);
}

std::vector<Predicted> Sheet::predict(const Formula& other, const ScaledLines& a,
                                      const ScaledLines& b) const {
  const auto terms = static_cast<double>(other.terms());
  budget_->spend(static_cast<double>(size()) * (terms / 8 + 50) +
                 static_cast<double>(a.values.values.size() + b.values.values.size()) + 4000);
  std::optional<Doubles> counted;
  if (std::ranges::count(other.counts, 1) < other.terms()) {
    counted = a.values;
    for (std::int64_t row = 0; row < counted->rows; ++row) {
      for (std::int64_t k = 0; double& value : (*counted)[row]) value *= other.counts[k++];
    }
  }
  const Doubles sums = row_products(counted ? *counted : a.values, b.values);
  std::vector<Predicted> elements(size());
  for (std::int64_t row = 0, i = 0; row < sums.rows; ++row) {
    for (std::int64_t column = 0; column < sums.columns; ++column, ++i) {
      elements[i] = {.sum = sums[row][column],
                     .size = a.norms[row] * b.norms[column] / std::sqrt(terms),
                     .is_determined = !a.is_open[row] && !b.is_open[column]};
      finish_prediction(elements[i], other, {area_.batch, area_.rows[row], area_.columns[column]},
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
