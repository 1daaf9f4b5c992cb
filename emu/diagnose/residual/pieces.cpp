#include "diagnose/residual/pieces.hpp"

namespace lastbit::internal::diagnose {
namespace {

// Against chance. Some thousands of formulas are tried.
constexpr double least_bits = 32;
constexpr double stray_share = 0.02;
// A formula that leaves less of the squared errors than this is the fault, with another rounding on top.
constexpr double nearly_all = 0.02;
constexpr std::size_t most_pieces = 24;
constexpr std::int64_t tile_elements = 1024;  // Elements.

constexpr std::array quick_solvers{counted_terms,   wrong_window,       misused_tensors, recoded_tensors,
                                   fitted_epilogue, terms_past_the_end, carried_sums};
constexpr std::array small_tensor_solvers{blocks_by_rule, small_tensors_by_rule, small_tensors_by_table};
constexpr std::array operand_solvers{operands_by_rule, operands_by_table};

// Where a part of the data is unknown, the output must follow the known part, and no longer the right
// product.
bool follows(const Sheet& sheet, const std::vector<Predicted>& predicted) {
  Doubles features;
  features.add_row(
      sheet.weighted([&](std::int64_t i) { return predicted[i].linear() - sheet.predicted()[i].linear(); }));
  features.add_row(sheet.products());
  features.add_row(sheet.weights());
  const NormalEquations::Solution fit = sheet.regress(features);
  return fit.coefficients[0] > 8 * fit.errors[0] &&
         std::abs(fit.coefficients[0] - 1) < 0.1 + 3 * fit.errors[0];
}

// What a formula leaves of the squared errors, those within the tolerance too.
double raw_energy(const Sheet& sheet, const std::vector<Predicted>& predicted) {
  std::vector<double> left =
      sheet.weighted([&](std::int64_t i) { return sheet.predicted()[i].linear() - predicted[i].linear(); });
  for (std::size_t i = 0; i < left.size(); ++i) left[i] += sheet.residual()[i];
  return std::pow(rms_of(left) / rms_of(sheet.residual()), 2);
}

// The same against what a common factor leaves. On data of one sign, any fault is nearly such a factor.
double centred_energy(const Sheet& sheet, const std::vector<Predicted>& predicted) {
  Doubles features;
  features.add_row(sheet.products());
  return raw_energy(sheet, predicted) *
         std::pow(rms_of(sheet.residual()) / NormalEquations(features).solve(sheet.residual()).rms, 2);
}

bool are_strays(std::int64_t count, std::int64_t among) {
  return static_cast<double>(count) <= stray_share * static_cast<double>(among);
}

bool passes_probe(const Proposal& proposal, const Sheet& probe) {
  constexpr double most_energy = 0.75;
  const Sheet::Misfit misfit = probe.misfit_of(probe.predict(proposal.formula));
  const bool has_specials = probe.equations() < probe.size();
  return misfit.energy <= most_energy ||
         (has_specials && misfit.bits > 0 && 10 * misfit.bad <= misfit.determined);
}

// For a formula that gives the sheet: whether that is too much to be chance.
bool is_shown(const Proposal& proposal, const Sheet& sheet, const std::vector<Predicted>& predicted,
              const Sheet::Misfit& misfit) {
  if (misfit.bits >= least_bits) return true;
  if (misfit.determined < sheet.size()) return proposal.evidence >= least_bits && follows(sheet, predicted);
  // Where a unit may lose much, single elements say little, and all together must.
  return misfit.bits > 0 && sheet.equations() >= 256 &&
         raw_energy(sheet, predicted) < (proposal.evidence > 1 ? 0.3 : 0.1);
}

}  // namespace

PieceSearch::PieceSearch(const Residual& residual)
    : residual_(residual),
      survey_(residual),
      seed_(survey_.next_seed()),
      main_(residual, residual.formula(), main_area()) {}

// The bad elements may be only the largest errors of a fault that is everywhere.
Area PieceSearch::main_area() const {
  const Area slab = residual_.slab_at(seed_);
  const Sheet& sheet = survey_.sheet_at(seed_);
  const bool is_tip =
      sheet.has_errors_everywhere() && 2 * sheet.misfit_of(sheet.predicted()).bad < sheet.size() &&
      std::abs(residual_.got()(seed_) - residual_.golden()(seed_)) < 4 * residual_.expected(seed_).tolerance;
  return is_tip ? slab : residual_.crossing(residual_.bad(), slab, seed_);
}

Pieces PieceSearch::single_faults() {
  Pieces found;
  reserve_ = residual_.budget().left() / 4;
  for (bool goes_on = add_piece(found, main_, seed_);
       goes_on && !are_strays(survey_.open().count, survey_.bad()) && has_budget();) {
    const Place seed = survey_.next_seed();
    Scene scene(residual_, residual_.formula(),
                residual_.crossing(survey_.open(), survey_.sheet_at(seed).area(), seed));
    goes_on = add_piece(found, scene, seed);
  }
  return found;
}

bool PieceSearch::add_piece(Pieces& found, Scene& scene, const Place& seed) {
  constexpr int most_failures = 4;
  best_.reset();
  search_around(scene, seed);
  if (!best_) {
    const std::vector<Area> tiles = tiles_around(residual_, seed, scene.area());
    const auto tile =
        std::ranges::find_if(tiles, [](const Area& area) { return area.size() <= tile_elements; });
    survey_.close(found.pieces.empty() || tile == tiles.end() ? scene.area() : *tile);
    ++failures_;
    return found.pieces.empty() ? failures_ < 2 && scene.area().size() <= survey_.bad() / 2
                                : failures_ < most_failures;
  }
  best_->explained = survey_.close(best_coverage_.explained);
  if (best_->is_global) {
    found = {{*best_}, 1};
    return false;
  }
  failures_ += best_->explained == 0 ? 1 : 0;
  found.share +=
      static_cast<double>(best_->explained) / static_cast<double>(std::max<std::int64_t>(survey_.bad(), 1));
  found.pieces.push_back(*best_);
  return failures_ < most_failures && found.pieces.size() < most_pieces;
}

Pieces PieceSearch::two_faults() {
  constexpr std::size_t most_tried = 2;
  reserve_ = 0;
  std::ranges::stable_sort(partials_, {}, &Partial::energy);
  std::vector<Partial> tried;
  for (const Partial& partial : partials_) {
    const auto is_same_kind = [&](const Partial& other) {
      return other.proposal.finding.ids[0] == partial.proposal.finding.ids[0];
    };
    if (tried.size() < most_tried && std::ranges::none_of(tried, is_same_kind)) tried.push_back(partial);
  }
  for (const Partial& partial : tried) {
    if (!has_budget()) break;
    Scene scene(residual_, partial.proposal.formula, main_.area());
    first_fault_ = &partial;
    best_.reset();
    if (!solve_with(quick_solvers, scene) && !solve_with(small_tensor_solvers, scene))
      solve_with(operand_solvers, scene);
    first_fault_ = nullptr;
    if (best_)
      return {{*best_},
              static_cast<double>(best_coverage_.explained.size()) /
                  static_cast<double>(std::max<std::int64_t>(survey_.bad(), 1))};
  }
  return tried.empty() ? Pieces{} : settle_for(tried.front());
}

Pieces PieceSearch::settle_for(const Partial& partial) {
  const auto& [proposal, energy] = partial;
  const Sheet& sheet = main_.sheet();
  const double most_centred = proposal.finding.ids.back() == "constant-factor" ? 1.1 : 0.25;
  if (energy <= nearly_all && centred_energy(sheet, sheet.predict(proposal.formula)) <= most_centred) {
    const bool is_global = 2 * survey_.bad() > survey_.size() || survey_.cover(proposal.formula).spoiled == 0;
    return {{{{proposal.finding}, proposal.formula, main_.area(), is_global, survey_.bad(), energy}}, 1};
  }
  // Where the output is unrelated data, anything helps that makes the product small.
  Formula nothing = main_.formula();
  nothing.problem.epilogue.alpha = 0;
  const bool is_certain = (proposal.evidence >= 2 * least_bits || energy < 0.3) &&
                          energy < 0.8 * sheet.misfit_of(sheet.predict(nothing)).energy;
  return {.partial = is_certain ? std::optional(proposal.finding) : std::nullopt};
}

// Terms that are clearly gone were either lost or replaced.
bool PieceSearch::search_tile(const Area& area) {
  if (!has_budget()) return false;
  Scene tile(residual_, residual_.formula(), area);
  if (solve_with(std::array{counted_terms, fitted_epilogue}, tile)) return true;
  const TermWeights& weights = tile.term_weights();
  if (weights.energy < 0.75 && weights.suspects != main_.term_weights().suspects)
    return solve_with(std::array{operands_by_table, operands_by_rule}, tile);
  return weights.suspects.empty() && area.size() <= tile_elements && tile_size_ == 0 &&
         solve_with(std::array{carried_sums}, tile);
}

bool PieceSearch::search_tiles(const Place& seed, const Area& whole, std::int64_t least, std::int64_t most) {
  return std::ranges::any_of(tiles_around(residual_, seed, whole), [&](const Area& area) {
    return area.size() >= least && area.size() <= most && search_tile(area);
  });
}

void PieceSearch::search_around(Scene& scene, const Place& seed) {
  constexpr std::int64_t any_size = 1 << 30;
  const bool is_main = &scene == &main_;
  // What explained one tile is likely to explain the next.
  if (tile_size_ > 0 && (search_tiles(seed, {}, tile_size_ / 4, tile_size_) || failures_ > 0)) return;
  if (solve_with(quick_solvers, scene) || solve_with(small_tensor_solvers, scene)) return;
  const bool has_clear_terms = scene.term_weights().energy < 0.6 && !scene.term_weights().has_partial_runs();
  if (has_clear_terms && solve_with(operand_solvers, scene)) return;
  // Tiles that each lack other terms still overlap the right product.
  if (scene.likeness().weight > 0.2 - 2 * scene.likeness().error &&
      !search_tiles(seed, scene.area(), 0, any_size) && is_main) {
    // Other tiles may have a plainer fault.
    for (const std::int64_t index : survey_.open().some(6)) {
      if (search_tiles(residual_.got().place(index), scene.area(), tile_elements / 2, tile_elements)) break;
    }
  }
  if (best_ && (!is_main || 2 * std::ssize(best_coverage_.explained) > survey_.open().count ||
                scene.likeness().weight > 0.5))
    return;
  // A tensor that can be solved for is the fault, whether or not its numbers were located.
  if (!has_clear_terms && (!is_main || !free_tensors(scene))) solve_with(operand_solvers, scene);
}

bool PieceSearch::solve_with(std::span<Solver* const> solvers, Scene& scene) {
  bool fits = false;
  for (Solver* const solver : solvers) {
    if (!has_budget()) break;
    Proposals proposals;
    solver(scene, proposals);
    for (const Proposal& proposal : proposals) {
      if (!has_budget() && proposal.evidence == 0) continue;
      fits = test(proposal, scene) || fits;
      if (best_ && best_->is_global && best_coverage_.given == std::ssize(best_coverage_.explained))
        return true;
    }
    // A formula that leaves elements open may yield to one that gives them.
    if (fits && (best_->is_global || solver == operands_by_table || solver == carried_sums)) return true;
  }
  return fits;
}

bool PieceSearch::test(const Proposal& proposal, Scene& scene) {
  constexpr double helpful = 0.92;
  if (proposal.evidence == 0 && !passes_probe(proposal, scene.probe())) return false;
  const Sheet& sheet = scene.sheet();
  const std::vector<Predicted> predicted = sheet.predict(proposal.formula);
  const Sheet::Misfit misfit = sheet.misfit_of(predicted);
  if (!are_strays(misfit.bad, misfit.determined)) {
    if (&scene == &main_ && misfit.energy < helpful && !scene.is_blank() && sheet.equations() >= 32)
      partials_.push_back({proposal, misfit.energy});
    return false;
  }
  const bool is_clear = is_shown(proposal, sheet, predicted, misfit);
  if (!is_clear && (misfit.bits < 0.5 || misfit.determined < sheet.size())) return false;
  const Survey::Coverage coverage = survey_.cover(proposal.formula);
  const bool is_global = are_strays(coverage.left + coverage.spoiled, std::ssize(coverage.explained));
  // Scattered elements make a small area, and then all of them together must show it.
  const double rarity =
      2 + std::log2(static_cast<double>(survey_.size()) / static_cast<double>(survey_.bad() + 1));
  if (!is_clear && (!is_global || rarity * static_cast<double>(coverage.given) < least_bits)) return false;
  // Many faults give zeros, and so does a tile that was never written.
  const bool is_zeros = std::ranges::count(sheet.got(), 0.0) == sheet.size();
  if (!is_global && (is_zeros || 4 * misfit.determined < sheet.size())) return false;
  // Among those that give about as much, the earlier is the simpler.
  if (!best_ ||
      std::pair(is_global, coverage.given) > std::pair(best_->is_global, best_coverage_.given * 51 / 50))
    keep(proposal, scene, coverage, is_global);
  return true;
}

void PieceSearch::keep(const Proposal& proposal, const Scene& scene, const Survey::Coverage& coverage,
                       bool is_global) {
  best_ = Piece{{proposal.finding},
                proposal.formula,
                is_global ? scene.area() : survey_.grown(scene.area(), coverage),
                is_global};
  best_->is_named_by_guess = !is_global && !proposal.local_id.empty();
  std::vector<Finding>& findings = best_->findings;
  if (best_->is_named_by_guess) findings[0].ids[0] = proposal.local_id;
  best_->is_named_by_guess |= proposal.is_table && 10 * coverage.given < 9 * std::ssize(coverage.explained);
  // The larger fault comes first.
  if (first_fault_ != nullptr)
    findings.insert(first_fault_->energy < 0.5 ? findings.begin() : findings.end(),
                    first_fault_->proposal.finding);
  best_coverage_ = coverage;
  if (!is_global && &scene != &main_) tile_size_ = scene.area().size();
}

}  // namespace lastbit::internal::diagnose
