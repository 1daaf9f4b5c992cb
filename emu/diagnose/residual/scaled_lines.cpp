#include "diagnose/residual/scaled_lines.hpp"

#include <cmath>

#include "kernel/widening.hpp"
#include "support/integer.hpp"

namespace lastbit::internal::diagnose {
namespace {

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

// `values` start at the term `first`. Returns whether every number is known.
bool apply_to_line(const Ingredient& ingredient, std::int64_t slab, std::int64_t line, std::int64_t first,
                   std::span<double> values) {
  const std::int64_t end = first + std::ssize(values);
  if (ingredient.role == Ingredient::Role::operand && !ingredient.misread) {
    const Numbers& numbers = ingredient.numbers();
    for (Place at = ingredient.place(slab, line, first); at.entry < std::min(end, numbers.extents().entry);
         ++at.entry)
      values[at.entry - first] = numbers(at);
    return true;
  }
  bool is_known = true;
  for (std::int64_t k = first, entry = first / ingredient.span; k < end; ++entry) {
    const std::optional<double> read = ingredient.at(slab, line, entry);
    const double number = read.value_or(ingredient.given->spread.mean);
    is_known = is_known && read;
    for (; k < std::min(end, (entry + 1) * ingredient.span); ++k) {
      double& value = values[k - first];
      value = ingredient.role == Ingredient::Role::operand ? number
              : ingredient.role == Ingredient::Role::zero  ? value - number
                                                           : value * number;
    }
  }
  return is_known;
}

}  // namespace

ScaledLines scaled_lines_of(const Formula& formula, Side side, std::int64_t slab, const Indices& lines,
                            std::optional<Span> terms) {
  const Problem& problem = formula.problem;
  const Span wanted = terms.value_or(Span{0, formula.terms()});
  ScaledLines scaled{.values = Doubles(std::ssize(lines), wanted.count)};
  for (std::int64_t i = 0; i < std::ssize(lines); ++i) {
    const std::span<double> values = scaled.values[i];
    bool is_known = true;
    for (const Ingredient& ingredient : formula.ingredients) {
      if (ingredient.runs_along_k() && ingredient.side == side)
        is_known = apply_to_line(ingredient, slab, lines[i], wanted.first, values) && is_known;
    }
    if ((side == Side::rows ? problem.a : problem.b).format() == formats::tf32)
      convert_to_tf32(values, problem.schedule);
    if (const Widening* widening = side == Side::columns ? problem.b.widening.get() : nullptr;
        widening != nullptr && widening->form != WidenForm::unscaled)
      std::ranges::transform(values, values.begin(), Rounder(widening->format));
    scaled.squares.push_back(dot(values, values));
    scaled.is_open.push_back(!is_known);
  }
  return scaled;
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

std::vector<Span> slices_for(std::int64_t lines, std::int64_t terms) {
  const std::int64_t depth = round_up(ceil_div(std::int64_t{1} << 17, lines), 128);
  std::vector<Span> slices;
  for (std::int64_t first = 0; first < terms; first += depth)
    slices.push_back({first, std::min(depth, terms - first)});
  return slices;
}

}  // namespace lastbit::internal::diagnose
