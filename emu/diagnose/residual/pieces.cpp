#include "diagnose/residual/pieces.hpp"

#include <dlfcn.h>  // TRACE
#include "diagnose/alter.hpp"

namespace lastbit::internal::diagnose {
namespace {

// Against chance. Some thousands of formulas are tried.
constexpr double least_bits = 32;
constexpr double stray_share = 0.02;
// A formula that leaves less of the squared errors than this is the fault, with another rounding on top.
constexpr double nearly_all = 0.02;
constexpr std::size_t most_pieces = 24;

constexpr std::array quick_solvers{counted_terms,   wrong_window,       misused_tensors, recoded_tensors,
                                   fitted_epilogue, terms_past_the_end, carried_sums};
constexpr std::array small_tensor_solvers{blocks_by_rule, small_tensors_by_rule, small_tensors_by_table};
constexpr std::array operand_solvers{operands_by_rule, operands_by_table};

// How a formula fares on the survey.
struct Coverage {
  Indices explained{};  // Bad elements that it gives, or that rest on data which we do not have.
  std::int64_t given = 0;
  std::int64_t left = 0;
  std::int64_t spoiled = 0;
};

struct Partial {
  Proposal proposal;
  double energy;
};

// The lines that follow one another around this one.
Indices run_around(const Indices& lines, std::int64_t line) {
  const std::int64_t place = std::ranges::find(lines, line) - lines.begin();
  Indices run;
  for (std::int64_t i = 0; i < std::ssize(lines); ++i) {
    if (lines[i] - i == line - place) run.push_back(lines[i]);
  }
  return run;
}

// Where a part of the data is unknown, the output must follow the known part, and no longer the right
// product.
bool follows(const Sheet& sheet, const std::vector<Predicted>& predicted) {
  Doubles features;
  features.add_row(
      sheet.weighted([&](std::int64_t i) { return predicted[i].linear() - sheet.predicted()[i].linear(); }));
  features.add_row(
      sheet.weighted([&](std::int64_t i) { return sheet.predicted()[i].gain * sheet.predicted()[i].sum; }));
  features.add_row(sheet.weights());
  const NormalEquations::Solution fit =
      NormalEquations(features).solve(sheet.residual(), 0, sheet.equations());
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
  features.add_row(
      sheet.weighted([&](std::int64_t i) { return sheet.predicted()[i].gain * sheet.predicted()[i].sum; }));
  return raw_energy(sheet, predicted) *
         std::pow(rms_of(sheet.residual()) / NormalEquations(features).solve(sheet.residual()).rms, 2);
}

}  // namespace

class PieceSearch::Work {
 public:
  explicit Work(const Residual& residual)
      : residual_(residual), open_{residual.bad().shape, std::vector<bool>(residual.bad().marked.size())} {
    for (const Area& area : residual.survey()) {
      const Sheet& sheet = survey_.emplace_back(residual.sheet(residual.formula(), area));
      for (std::int64_t i = 0; i < sheet.size(); ++i) {
        const std::int64_t index = residual.got().flat(sheet.place(i));
        open_.marked[index] = residual.bad().marked[index];
        open_.count += open_.marked[index] ? 1 : 0;
      }
      surveyed_ += sheet.size();
    }
    surveyed_bad_ = open_.count;
    seed_ = next_seed();
    const Area slab = residual.slab_at(seed_);
    const Area crossing = residual.crossing(residual.bad(), slab, seed_);
    // Where a unit may lose much, the bad elements are only the largest errors of a fault that is everywhere.
    const auto own = std::ranges::find(survey_, surveyed_area(seed_), &Sheet::area);
    const bool is_tip =
        crossing != slab && own->has_errors_everywhere() &&
        std::abs(residual.got()(seed_) - residual.golden()(seed_)) < 4 * residual.expected(seed_).tolerance &&
        2 * own->misfit_of(own->predicted()).bad < own->size();
    main_.emplace(residual, residual.formula(), is_tip ? slab : crossing);
  }

  Scene& main_scene() { return *main_; }
  [[nodiscard]] std::vector<Area> main_tiles() const { return tiles_around(seed_, main_->area()); }

  Pieces single_faults() {
    Pieces found;
    reserve_ = residual_.budget().left() / 4;
    while (failures_ < 4 && found.pieces.size() < most_pieces && has_budget()) {
      if (static_cast<double>(open_.count) <= stray_share * static_cast<double>(surveyed_bad_)) break;
      const bool is_first = found.pieces.empty() && failures_ == 0;
      const Place seed = is_first ? seed_ : next_seed();
      std::optional<Scene> later;
      if (!is_first)
        later.emplace(residual_, residual_.formula(), residual_.crossing(open_, surveyed_area(seed), seed));
      Scene& scene = is_first ? *main_ : *later;
      best_.reset();
      search_around(scene, seed);
      if (!best_) {
        ++failures_;
        const std::vector<Area> tiles = tiles_around(seed, scene.area());
        const auto tile = std::ranges::find_if(tiles, [](const Area& area) { return area.size() <= 1024; });
        close(found.pieces.empty() || tile == tiles.end() ? scene.area() : *tile);
        if (found.pieces.empty() && (failures_ == 2 || scene.area().size() > surveyed_bad_ / 2)) break;
        continue;
      }
      best_->explained = 0;
      for (const std::int64_t index : best_coverage_.explained) best_->explained += close(index) ? 1 : 0;
      if (best_->explained == 0) ++failures_;
      if (best_->is_global) found = {};
      found.share += static_cast<double>(best_->explained) / static_cast<double>(surveyed_bad_);
      found.pieces.push_back(*best_);
      if (best_->is_global) found.share = 1;
      if (best_->is_global) break;
    }
    return found;
  }

  Pieces two_faults() {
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
      Scene scene(residual_, partial.proposal.formula, main_->area());
      first_fault_ = &partial;
      best_.reset();
      if (!solve_with(quick_solvers, scene) && !solve_with(small_tensor_solvers, scene))
        solve_with(operand_solvers, scene);
      first_fault_ = nullptr;
      if (best_)
        return {{*best_},
                static_cast<double>(best_coverage_.explained.size()) / static_cast<double>(surveyed_bad_)};
    }
    if (tried.empty()) return {};
    const auto& [proposal, energy] = tried.front();
    const Sheet& sheet = main_->sheet();
    if (energy > nearly_all || centred_energy(sheet, sheet.predict(proposal.formula)) >
                                   (proposal.finding.ids.back() == "constant-factor" ? 1.1 : 0.25))
      return {.partial = proposal.evidence >= 2 * least_bits || energy < 0.3 ? std::optional(proposal.finding)
                                                                             : std::nullopt};
    const bool is_global = cover(proposal.formula).spoiled == 0 || 2 * surveyed_bad_ > surveyed_;
    return {{{{proposal.finding}, proposal.formula, main_->area(), is_global, surveyed_bad_, energy}}, 1};
  }

 private:
  [[nodiscard]] bool has_budget() const { return residual_.budget().allows_more(reserve_); }

  // One in the line that has the most, since a stray element says little.
  [[nodiscard]] Place next_seed() const {
    Place best = residual_.got().place(residual_.bad().some(1).front());
    std::int64_t most = 0;
    for (const std::int64_t index : open_.some(32)) {
      const Place at = residual_.got().place(index);
      const Area& area = surveyed_area(at);
      const auto is_open = [&](std::int64_t row, std::int64_t column) {
        return open_.marked[residual_.got().flat({at.matrix, row, column})];
      };
      const std::int64_t marks =
          std::ranges::count_if(area.rows, [&](std::int64_t row) { return is_open(row, at.entry); }) *
          std::ranges::count_if(area.columns, [&](std::int64_t column) { return is_open(at.row, column); });
      // Zeros say nothing of where they came from.
      const std::int64_t worth = residual_.got()(at) == 0 ? 1 : 1 + marks;
      if (worth > most) std::tie(most, best) = std::pair(worth, at);
    }
    return best;
  }

  [[nodiscard]] const Area& surveyed_area(const Place& at) const {
    const auto holds = [&](const Sheet& sheet) {
      return sheet.area().batch == at.matrix && std::ranges::binary_search(sheet.area().rows, at.row);
    };
    return std::ranges::find_if(survey_, holds)->area();
  }

  bool close(std::int64_t index) {
    if (!open_.marked[index]) return false;
    open_.marked[index] = false;
    --open_.count;
    return true;
  }

  void close(const Area& area) {
    for (const std::int64_t row : area.rows) {
      for (const std::int64_t column : area.columns) close(residual_.got().flat({area.batch, row, column}));
    }
  }

  [[nodiscard]] std::vector<Area> tiles_around(const Place& seed, const Area& whole) const {
    constexpr std::int64_t fewest = 32;
    const Area crossing = residual_.crossing(residual_.bad(), residual_.slab_at(seed), seed);
    std::vector<Area> tiles{
        {crossing.batch, run_around(crossing.rows, seed.row), run_around(crossing.columns, seed.entry)}};
    if (tiles[0] == whole || tiles[0].size() < fewest) tiles.clear();
    for (const std::int64_t side : {64, 32, 16, 8}) {
      Area tile = crossing;
      // A thin output has wider tiles.
      const std::int64_t width = std::ssize(tile.rows) < 4 ? 4 * side : side;
      std::erase_if(tile.rows, [&](std::int64_t row) { return row / side != seed.row / side; });
      std::erase_if(tile.columns, [&](std::int64_t column) { return column / width != seed.entry / width; });
      if (tile.size() >= fewest && tile != whole && (tiles.empty() || tile != tiles.back()))
        tiles.push_back(tile);
    }
    return tiles;
  }

  // Terms that are clearly gone were either lost or replaced.
  bool search_tile(const Area& area) {
    if (!has_budget()) return false;
    Scene tile(residual_, residual_.formula(), area);
    if (solve_with(std::array{counted_terms, fitted_epilogue}, tile)) return true;
    const TermWeights& weights = tile.term_weights();
    if (weights.energy < 0.75 && weights.suspects != main_->term_weights().suspects)
      return solve_with(std::array{operands_by_table, operands_by_rule}, tile);
    return weights.suspects.empty() && area.size() <= 1024 && tile_size_ == 0 &&
           solve_with(std::array{carried_sums}, tile);
  }

  bool search_tiles(const Place& seed, const Area& whole, std::int64_t least, std::int64_t most) {
    return std::ranges::any_of(tiles_around(seed, whole), [&](const Area& area) {
      return area.size() >= least && area.size() <= most && search_tile(area);
    });
  }

  void search_around(Scene& scene, const Place& seed) {
    constexpr std::int64_t any_size = 1 << 30;
    const bool is_main = &scene == &*main_;
    // What explained one tile is likely to explain the next.
    if (tile_size_ > 0 && (search_tiles(seed, {}, tile_size_ / 4, tile_size_) || failures_ > 0)) return;
    if (solve_with(quick_solvers, scene) || solve_with(small_tensor_solvers, scene)) return;
    const bool has_clear_terms = scene.term_weights().energy < 0.6;
    if (has_clear_terms && solve_with(operand_solvers, scene)) return;
    // Tiles that each lack other terms still overlap the right product.
    if (scene.likeness().weight > 0.2 - 2 * scene.likeness().error &&
        !search_tiles(seed, scene.area(), 0, any_size) && is_main) {
      // Other tiles may have a plainer fault.
      for (const std::int64_t index : open_.some(6)) {
        if (search_tiles(residual_.got().place(index), scene.area(), 512, 1024)) break;
      }
    }
    if (best_ &&
        (!is_main || 2 * std::ssize(best_coverage_.explained) > open_.count || scene.likeness().weight > 0.5))
      return;
    // A tensor that can be solved for is the fault, whether or not its numbers were located.
    if (!has_clear_terms && (!is_main || !free_tensors(scene))) solve_with(operand_solvers, scene);
  }

  // Until one fits.
  bool solve_with(std::span<Solver* const> solvers, Scene& scene) {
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

  bool test(const Proposal& proposal, Scene& scene) {
    if (proposal.evidence == 0) {
      const Sheet& probe = scene.probe();
      const Sheet::Misfit quick = probe.misfit_of(probe.predict(proposal.formula));
      const bool has_specials = probe.equations() < probe.size();
      if (quick.energy > 0.75 && (!has_specials || quick.bits < 0.5 || 10 * quick.bad > quick.determined))
        return false;
    }
    const Sheet& sheet = scene.sheet();
    const std::vector<Predicted> predicted = sheet.predict(proposal.formula);
    const Sheet::Misfit misfit = sheet.misfit_of(predicted);
    const bool is_open = misfit.determined < sheet.size();
    const bool gives =
        static_cast<double>(misfit.bad) <= stray_share * static_cast<double>(misfit.determined);
    if (!gives && &scene == &*main_ && misfit.energy < 0.92 && !scene.is_blank() && sheet.equations() >= 32)
      partials_.push_back({proposal, misfit.energy});
    if (!gives) return false;
    const bool is_shown = misfit.bits >= least_bits ||
                          (!is_open && misfit.bits > 0 && sheet.equations() >= 256 &&
                           raw_energy(sheet, predicted) < (proposal.evidence > 1 ? 0.3 : 0.1)) ||
                          (is_open && proposal.evidence >= least_bits && follows(sheet, predicted));
    if (!is_shown && misfit.bits < 0.5) return false;
    const Coverage coverage = cover(proposal.formula);
    const auto few = [&](std::int64_t count, std::int64_t of) {
      return static_cast<double>(count) <= stray_share * static_cast<double>(of);
    };
    const bool is_global = few(coverage.left + coverage.spoiled, std::ssize(coverage.explained));
    // Scattered elements make a small area, and then all of them together must show it.
    const double rarity = 2 + std::log2(static_cast<double>(surveyed_) / static_cast<double>(surveyed_bad_));
    if (!is_shown && (!is_global || is_open || rarity * static_cast<double>(coverage.given) < least_bits))
      return false;
    // Many faults give zeros, and so does a tile that was never written.
    const bool is_zeros = std::ranges::count(sheet.got(), 0.0) == sheet.size();
    if (!is_global && (is_zeros || 4 * misfit.determined < sheet.size())) return false;
    if (best_ && std::pair(best_->is_global, best_coverage_.given + best_coverage_.given / 50) >=
                     std::pair(is_global, coverage.given))
      return true;
    best_ = Piece{{proposal.finding}, proposal.formula, scene.area(), is_global};
    best_->is_named_by_guess = !is_global && !proposal.local_id.empty();
    if (best_->is_named_by_guess) best_->findings[0].ids[0] = proposal.local_id;
    if (first_fault_ != nullptr)
      best_->findings.insert(first_fault_->energy < 0.5 ? best_->findings.begin() : best_->findings.end(),
                             first_fault_->proposal.finding);
    best_coverage_ = coverage;
    if (!is_global && &scene != &*main_) tile_size_ = scene.area().size();
    if (!is_global) grow(*best_, coverage);
    return true;
  }

  // To the whole region that it explains, which may be larger than the tile in which it was found.
  void grow(Piece& piece, const Coverage& coverage) const {
    ElementMask marks{open_.shape, std::vector<bool>(open_.marked.size())};
    for (const std::int64_t index : coverage.explained) marks.marked[index] = true;
    const auto seed = std::ranges::find_if(coverage.explained, [&](std::int64_t index) {
      const Place at = residual_.got().place(index);
      return at.matrix == piece.area.batch && std::ranges::binary_search(piece.area.rows, at.row) &&
             std::ranges::binary_search(piece.area.columns, at.entry);
    });
    if (seed == coverage.explained.end() || surveyed_ < residual_.got().size()) return;
    const Place at = residual_.got().place(*seed);
    piece.area = residual_.crossing(marks, residual_.slab_at(at), at);
  }

  [[nodiscard]] Coverage cover(const Formula& formula) const {
    Coverage coverage;
    for (const Sheet& sheet : survey_) {
      const std::vector<Predicted> predicted = sheet.predict(formula);
      for (std::int64_t i = 0; i < sheet.size(); ++i) {
        const std::int64_t index = residual_.got().flat(sheet.place(i));
        const bool is_given = agrees(sheet.got()[i], predicted[i], residual_.problem().out_format);
        if (!residual_.bad().marked[index]) {
          coverage.spoiled += is_given ? 0 : 1;
        } else if (is_given || !predicted[i].is_determined) {
          coverage.explained.push_back(index);
          coverage.given += is_given ? 1 : 0;
        } else {
          ++coverage.left;
        }
      }
    }
    return coverage;
  }

  const Residual& residual_;
  std::vector<Sheet> survey_;
  ElementMask open_;  // Bad elements of the survey that no piece has taken yet.
  std::int64_t surveyed_ = 0;
  std::int64_t surveyed_bad_ = 0;
  double reserve_ = 0;  // Of the budget, for a second fault.
  Place seed_;
  std::optional<Scene> main_;
  std::optional<Piece> best_;
  Coverage best_coverage_;
  std::int64_t tile_size_ = 0;  // Of the last piece that was found in a tile.
  int failures_ = 0;
  std::vector<Partial> partials_;
  const Partial* first_fault_ = nullptr;
};

PieceSearch::PieceSearch(const Residual& residual) : work_(std::make_unique<Work>(residual)) {}
PieceSearch::~PieceSearch() = default;
Scene& PieceSearch::main_scene() { return work_->main_scene(); }
std::vector<Area> PieceSearch::main_tiles() const { return work_->main_tiles(); }
Pieces PieceSearch::single_faults() { return work_->single_faults(); }
Pieces PieceSearch::two_faults() { return work_->two_faults(); }

}  // namespace lastbit::internal::diagnose
