#include "diagnose/residual/scene.hpp"

#include "diagnose/fault.hpp"

namespace lastbit::internal::diagnose {
namespace {

// Within limits on its elements, its products and the numbers that are read for it.
Area affordable(const Area& area, std::int64_t terms, std::int64_t elements, std::int64_t products,
                std::int64_t numbers) {
  return area.thinned_to(std::clamp<std::int64_t>(products / terms, 32, elements),
                         std::max<std::int64_t>(numbers / terms, 12));
}

Likeness likeness_of(const Sheet& sheet) {
  Doubles features;
  features.add_row(sheet.products());
  const NormalEquations::Solution fit = sheet.regress(features);
  return {1 + fit.coefficients[0], fit.errors[0], fit.rms};
}

}  // namespace

Scene::Scene(const Residual& residual, const Formula& formula, const Area& area)
    : residual_(residual),
      area_(area),
      sheet_(residual.sheet(formula, affordable(area, formula.terms(), 1 << 14, 1 << 24, 1 << 20))),
      likeness_(likeness_of(sheet_)) {}

const Sheet& Scene::small_sheet() {
  if (!small_sheet_)
    small_sheet_ = residual_.sheet(formula(), affordable(area_, formula().terms(), 2048, 1 << 23, 1 << 21));
  return *small_sheet_;
}

const Sheet& Scene::probe() {
  if (!probe_)
    probe_ = residual_.sheet(formula(), affordable(area_, formula().terms(), 64, 1 << 16, 1 << 14));
  return *probe_;
}

const TermWeights& Scene::term_weights() {
  if (!term_weights_)
    term_weights_ = solve_term_weights(small_sheet(), channels_of(residual_.request()), budget());
  return *term_weights_;
}

const Solved& Scene::solved(std::size_t ingredient) {
  if (!solved_.contains(ingredient)) solved_.emplace(ingredient, solve_for(*this, ingredient));
  return solved_.at(ingredient);
}

const Estimate& Scene::estimate(std::size_t ingredient) {
  if (!estimates_.contains(ingredient)) {
    const std::vector<Measurement>& measurements = solved(ingredient).measurements;
    budget().spend(60 * static_cast<double>(measurements.size()));
    estimates_.emplace(ingredient, Estimate(formula().ingredients[ingredient].numbers(), measurements));
  }
  return estimates_.at(ingredient);
}

}  // namespace lastbit::internal::diagnose
