// Solves for one tensor as the kernel read it. Each of its lines has an equation for every line of the other
// side. With too few of those, each number is only correlated with the residual, and has a large error.
#include "diagnose/alter.hpp"
#include "diagnose/residual/scene.hpp"
#include "support/integer.hpp"

namespace lastbit::internal::diagnose {
namespace {

Side other_side(Side side) { return side == Side::columns ? Side::rows : Side::columns; }

class TensorSolver {
 public:
  TensorSolver(Scene& scene, std::size_t index)
      : scene_(scene),
        index_(index),
        own_(scene.formula().ingredients[index]),
        is_operand_(own_.role == Ingredient::Role::operand),
        entries_(entries_to_solve()),
        sheet_(scene.residual().sheet(scene.formula(), area_to_solve())),
        lines_(sheet_.area().lines(own_.side)),
        partner_lines_(own_.runs_along_k() ? sheet_.lines(other_side(own_.side)) : nullptr),
        partners_(std::ssize(sheet_.area().lines(other_side(own_.side)))) {}

  Solved run() {
    choose_start();
    const Formula& formula = sheet_.formula();
    const Formula one = formula.with(index_, own_.fixed_at(1));
    const Formula none = formula.with(index_, own_.fixed_at(0));
    if (own_.runs_along_k()) {
      slopes_ = scaled_lines_of(one, own_.side, sheet_.slab(), lines_).values;
      const Doubles base = scaled_lines_of(none, own_.side, sheet_.slab(), lines_).values;
      for (std::size_t i = 0; i < base.values.size(); ++i) slopes_.values[i] -= base.values[i];
      scene_.budget().spend(16 * static_cast<double>(base.values.size()));
    } else {
      slopes_.values = sheet_.change_by(one);
      for (std::size_t i = 0; const double change : sheet_.change_by(none)) slopes_.values[i++] -= change;
    }
    if (is_operand_) {
      solve_operand();
    } else if (own_.side == Side::both) {
      solve_elements();
    } else {
      for (std::int64_t line = 0; line < std::ssize(lines_); ++line) solve_line(line);
    }
    solved_.fits = fitting_lines_ > 0 && 4 * after_ <= before_ && 10 * fitting_lines_ >= 9 * tested_lines_;
    return std::move(solved_);
  }

 private:
  [[nodiscard]] Indices entries_to_solve() const {
    if (is_operand_ && !scene_.term_weights().suspects.empty()) return scene_.term_weights().suspects;
    return ascending(own_.runs_along_k() ? ceil_div(scene_.problem().k, own_.span) : 1);
  }

  [[nodiscard]] Area area_to_solve() const {
    const std::int64_t terms = scene_.formula().terms();
    const std::int64_t unknowns = std::ssize(entries_);
    const Area& area = scene_.area();
    const std::int64_t partners = std::min(
        std::ssize(area.lines(other_side(own_.side))),
        std::clamp<std::int64_t>(3 * unknowns + 16, 48, std::max<std::int64_t>((1 << 19) / terms, 64)));
    const std::int64_t numbers = is_operand_ && partners >= 8 ? 1 << 17 : 1 << 19;
    const std::int64_t lines =
        std::max<std::int64_t>(std::min(numbers / terms, (std::int64_t{1} << 24) / terms / partners), 8);
    return own_.side == Side::columns ? area.thinned(partners, lines) : area.thinned(lines, partners);
  }

  // From the tensor as it is, or from its mean where that leaves less to disturb each number.
  void choose_start() {
    if (!own_.runs_along_k() || (!is_operand_ && partners_ > std::ssize(entries_) + 2)) return;
    std::vector<bool> is_solved(ceil_div(scene_.formula().terms(), own_.span));
    for (const std::int64_t entry : entries_) is_solved[entry] = true;
    const Formula blank = scene_.formula().with(
        index_,
        own_.read_by([old = own_, is_solved](std::int64_t slab, std::int64_t line, std::int64_t entry) {
          return is_solved[entry] ? old.given->spread.mean : old.at(slab, line, entry);
        }));
    const std::vector<double> change = sheet_.change_by(blank);
    if (2 * dot(change, sheet_.residual()) <= dot(change, change)) return;
    blank_ = change;
    blank_formula_ = blank;
  }

  [[nodiscard]] std::int64_t element(std::int64_t line, std::int64_t partner) const {
    return own_.side == Side::columns ? partner * std::ssize(lines_) + line : line * partners_ + partner;
  }
  [[nodiscard]] double target(std::int64_t at) const {
    return sheet_.residual()[at] - (blank_.empty() ? 0 : blank_[at]);
  }

  void measure(std::int64_t line, std::int64_t entry, double change, double error) {
    const Ingredient& start = blank_formula_ ? blank_formula_->ingredients[index_] : own_;
    const std::optional<double> value = start.at(sheet_.slab(), lines_[line], entry);
    const Place place = own_.place(sheet_.slab(), lines_[line], entry);
    if (value && std::isfinite(change + error) && own_.numbers().holds(place))
      solved_.measurements.push_back({place, *value + change, error});
  }

  void note_fit(bool fits) {
    ++tested_lines_;
    fitting_lines_ += fits ? 1 : 0;
  }

  void solve_elements() {
    for (std::int64_t i = 0; i < sheet_.size(); ++i) {
      measure(i / partners_, sheet_.place(i).entry, target(i) / slopes_.values[i],
              sheet_.noise() / std::abs(slopes_.values[i]));
    }
  }

  [[nodiscard]] Doubles features_of(std::int64_t line) const {
    Doubles features(std::ssize(entries_), partners_);
    const std::int64_t terms = sheet_.formula().terms();
    std::vector<double> slopes;
    for (std::int64_t k = 0; own_.runs_along_k() && k < terms; ++k)
      slopes.push_back(slopes_[line][k] * sheet_.formula().counts[k]);
    for (std::int64_t partner = 0; partner < partners_; ++partner) {
      const std::int64_t at = element(line, partner);
      if (sheet_.weights()[at] == 0) continue;
      if (!own_.runs_along_k()) features[0][partner] = slopes_.values[at];
      for (std::int64_t entry = 0; own_.runs_along_k() && entry < features.rows; ++entry) {
        const std::span<const double> other = partner_lines_->values[partner];
        const std::int64_t first = entry * own_.span;
        features[entry][partner] =
            sheet_.weights()[at] * sheet_.predicted()[at].gain *
            dot(std::span(slopes).subspan(first, std::min(own_.span, terms - first)), other.subspan(first));
      }
    }
    scene_.budget().spend(0.6 * static_cast<double>(std::ssize(slopes) * partners_));
    return features;
  }

  void solve_line(std::int64_t line) {
    const Doubles features = features_of(line);
    std::vector<double> targets(partners_);
    std::int64_t equations = 0;
    for (std::int64_t partner = 0; partner < partners_; ++partner) {
      targets[partner] = target(element(line, partner));
      equations += sheet_.weights()[element(line, partner)] > 0 ? 1 : 0;
    }
    if (equations >= features.rows + 2 && features.rows <= 160) {
      scene_.budget().spend(NormalEquations::cost(features.rows, partners_));
      const NormalEquations::Solution fit =
          NormalEquations(features).solve(targets, sheet_.noise() / 2, equations);
      for (std::int64_t entry = 0; entry < features.rows; ++entry)
        measure(line, entry, fit.coefficients[entry], fit.errors[entry]);
      before_ += std::pow(rms_of(targets), 2);
      after_ += fit.rms * fit.rms;
      return note_fit(fit.rms <= std::max(1.5 * sheet_.noise(), rms_of(targets) / 256));
    }
    if (equations >= 4 && solve_one_entry(line, features)) return note_fit(true);
    if (equations >= 4) note_fit(false);
    const double others = features.rows == 1 ? sheet_.noise() : pooled_rms();
    for (std::int64_t entry = 0; entry < features.rows; ++entry) {
      const double energy = dot(features[entry], features[entry]);
      measure(line, entry, dot(features[entry], targets) / energy, others / std::sqrt(energy));
    }
  }

  // Few equations are enough where a line has only one wrong number.
  bool solve_one_entry(std::int64_t line, const Doubles& features) {
    std::vector<double> residual(partners_);
    for (std::int64_t partner = 0; partner < partners_; ++partner)
      residual[partner] = sheet_.residual()[element(line, partner)];
    for (std::int64_t odd = 0; odd < features.rows; ++odd) {
      const double overlap = dot(features[odd], residual);
      const double energy = dot(features[odd], features[odd]);
      const double left = dot(residual, residual) - overlap * overlap / energy;
      if (!std::isfinite(left) || left > std::pow(sheet_.noise(), 2) * static_cast<double>(partners_))
        continue;
      for (std::int64_t entry = 0; entry < features.rows; ++entry) {
        const double value = own_.at(sheet_.slab(), lines_[line], entry).value_or(0);
        solved_.measurements.push_back({own_.place(sheet_.slab(), lines_[line], entry),
                                        value + (entry == odd ? overlap / energy : 0),
                                        sheet_.noise() / std::sqrt(energy)});
      }
      return true;
    }
    return false;
  }

  [[nodiscard]] double pooled_rms() {
    if (pooled_rms_ > 0) return pooled_rms_;
    for (std::int64_t i = 0; i < sheet_.size(); ++i) pooled_rms_ += target(i) * target(i);
    return pooled_rms_ =
               std::sqrt(pooled_rms_ / static_cast<double>(std::max<std::int64_t>(sheet_.equations(), 1)));
  }

  // All lines share their features, which are the other operand's columns.
  void solve_operand() {
    own_squares_ = sheet_.lines(own_.side)->squares;
    solved_.measurements.reserve(lines_.size() * entries_.size());
    Doubles features(std::ssize(entries_), partners_);
    Doubles targets(std::ssize(lines_), partners_);
    for (std::int64_t partner = 0; partner < partners_; ++partner) {
      const double norm = std::sqrt(partner_lines_->squares[partner]);
      if (!std::isnormal(norm)) continue;
      for (std::int64_t i = 0; i < features.rows; ++i)
        features[i][partner] = partner_lines_->values[partner][entries_[i]] / norm;
      for (std::int64_t line = 0; line < targets.rows; ++line) {
        const std::int64_t at = element(line, partner);
        const double unit = sheet_.weights()[at] * sheet_.predicted()[at].gain * norm;
        targets[line][partner] = std::isnormal(unit) ? target(at) / unit : 0;
      }
    }
    if (partners_ >= features.rows + 4 && features.rows <= 512)
      return solve_operand_exactly(features, targets);
    // What all lines of the other operand share would drown the rest.
    for (Doubles* matrix : {&features, &targets}) {
      for (std::int64_t row = 0; partners_ >= 8 && row < matrix->rows; ++row) centre((*matrix)[row]);
    }
    const Doubles overlaps = row_products(targets, features);
    scene_.budget().spend(static_cast<double>(overlaps.values.size()) *
                          (static_cast<double>(partners_) / 8 + 30));
    std::vector<double> energies;
    energies.reserve(features.rows);
    for (std::int64_t i = 0; i < features.rows; ++i) energies.push_back(dot(features[i], features[i]));
    for (std::int64_t line = 0; line < targets.rows; ++line) {
      const double others = partners_ >= 24 ? rms_of(targets[line]) : pooled_rms() * size_of(line);
      for (std::int64_t i = 0; others > 0 && i < features.rows; ++i) {
        const double slope = slopes_[line][entries_[i]];
        measure(line, entries_[i], overlaps[line][i] / energies[i] / slope,
                others / std::sqrt(energies[i]) / std::abs(slope));
      }
    }
  }

  // Of an operand's targets.
  [[nodiscard]] double size_of(std::int64_t line) const {
    return std::sqrt(own_squares_[line] / static_cast<double>(sheet_.formula().terms()));
  }

  void solve_operand_exactly(const Doubles& features, const Doubles& targets) {
    scene_.budget().spend(
        NormalEquations::cost(features.rows, partners_) +
        static_cast<double>(targets.rows * features.rows * (2 * partners_ + features.rows)) / 2);
    const NormalEquations equations(features);
    for (std::int64_t line = 0; line < targets.rows; ++line) {
      const double noise = sheet_.noise() * size_of(line);
      const NormalEquations::Solution fit = equations.solve(targets[line], noise / 2);
      note_fit(fit.rms <= 1.5 * noise);
      for (std::int64_t i = 0; i < features.rows; ++i) {
        const double slope = slopes_[line][entries_[i]];
        measure(line, entries_[i], fit.coefficients[i] / slope, fit.errors[i] / std::abs(slope));
      }
    }
  }

  Scene& scene_;
  std::size_t index_;
  const Ingredient& own_;
  bool is_operand_;
  Indices entries_;
  std::vector<double> blank_;  // What the tensor's mean in its place adds, if the solve starts there.
  std::optional<Formula> blank_formula_;
  Sheet sheet_;
  const Indices& lines_;
  Sheet::Lines partner_lines_;
  std::int64_t partners_;
  Doubles slopes_;                   // Of the scaled lines, or of each element, in the tensor's numbers.
  std::vector<double> own_squares_;  // Of an operand's lines.
  double pooled_rms_ = 0;
  double before_ = 0;  // The squared errors of the lines that were solved,
  double after_ = 0;   // and what is left of them.
  std::int64_t tested_lines_ = 0;
  std::int64_t fitting_lines_ = 0;
  Solved solved_;
};

}  // namespace

Solved solve_for(Scene& scene, std::size_t ingredient) {
  if (scene.sheet().equations() == 0) return {};
  return TensorSolver(scene, ingredient).run();
}

}  // namespace lastbit::internal::diagnose
