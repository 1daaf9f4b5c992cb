// Guesses without a rule: the cells are sorted into classes, and each class finds its own source.
#include <fmt/core.h>

#include <map>
#include <numeric>
#include <set>

#include "diagnose/residual/locate.hpp"
#include "support/integer.hpp"

namespace lastbit::internal::diagnose {
namespace {

using Choices = std::map<std::int64_t, std::int64_t>;
constexpr std::int64_t no_source = -1;

class TableSearch {
 public:
  TableSearch(const Estimate& estimate, const IndexNames& names, Budget& budget)
      : estimate_(estimate), extents_(estimate.stored().extents()), names_(names), budget_(budget) {}

  Misplacements run() {
    try_rows();
    for (const std::int64_t width : {64, 32, 16, 8, 1}) {
      try_runs(&Place::entry, width);
      if (width > 1) try_runs(&Place::row, width);
    }
    for (const std::int64_t period : {8, 32, 128}) {
      try_periodic(1, period);
      try_periodic(period, 1);
    }
    for (const auto& [rows, entries] : {std::pair(16, 16), {8, 64}, {32, 32}, {64, 64}})
      try_periodic(rows, entries);
    std::ranges::stable_sort(found_, std::greater{}, [](const Misplacement& one) { return one.score.gain; });
    found_.resize(std::min<std::size_t>(found_.size(), 4));
    return found_;
  }

 private:
  // A class that fits as it is stays out of the choices. Nothing if most others find no source.
  template <typename ClassOf, typename Source>
  std::optional<Choices> choose(const ClassOf& class_of, std::int64_t classes, std::int64_t options,
                                const Source& source) {
    const double price = std::log(static_cast<double>(options));
    const std::size_t wanted = std::max<std::size_t>(estimate_.cells_for(8 * price + 16), 24);
    // A class with too few cells would fit something by chance.
    if (options < 2 ||
        static_cast<double>(estimate_.cells_for(9) * static_cast<std::size_t>(classes * options)) >
            budget_.left() / 64 ||
        estimate_.cells_for(price) * static_cast<std::size_t>(classes) > 4 * estimate_.cells().size() ||
        !budget_.allows_more())
      return std::nullopt;
    std::map<std::int64_t, std::vector<Estimate::Cell>> members;
    const std::size_t taken =
        std::min(estimate_.cells().size(), 2 * wanted * static_cast<std::size_t>(classes));
    for (const Estimate::Cell& cell : std::span(estimate_.cells()).first(taken)) {
      std::vector<Estimate::Cell>& own = members[class_of(cell.place)];
      if (own.size() < wanted) own.push_back(cell);
    }
    double steps = 40 * static_cast<double>(taken);
    const double limit = budget_.left() / 12;
    Choices choices;
    std::int64_t lost = 0;
    std::int64_t doubtful = 0;
    score_ = {.gain = 0};
    for (const auto& [key, cells] : members) {
      const std::optional<std::int64_t> choice = choose_for(cells, options, source, steps);
      if (choice) choices[key] = *choice;
      lost += choice == no_source ? 1 : 0;
      doubtful += !choice && std::accumulate(
                                 cells.begin(), cells.end(), 0.0,
                                 [](double sum, const Estimate::Cell& cell) { return sum + cell.own; }) < 0
                      ? 1
                      : 0;
      if (steps > limit ||
          (lost + doubtful > 4 && 4 * (lost + doubtful) > 3 * (std::ssize(choices) + doubtful))) {
        choices.clear();
        break;
      }
    }
    budget_.spend(steps);
    if (lost == std::ssize(choices) || score_.evidence <= static_cast<double>(std::ssize(choices) - lost))
      return std::nullopt;
    return choices;
  }

  template <typename Source>
  std::optional<std::int64_t> choose_for(const std::vector<Estimate::Cell>& cells, std::int64_t options,
                                         const Source& source, double& steps) {
    const double price = std::log(static_cast<double>(options));
    double own = 0;
    bool has_misfit = false;
    for (const Estimate::Cell& cell : cells) {
      own += cell.own;
      has_misfit = has_misfit || cell.own < -3;
    }
    if (own > price && !has_misfit) return std::nullopt;
    Estimate::Score best{.gain = 0};
    std::int64_t choice = no_source;
    for (std::int64_t option = 0; option < options; ++option) {
      const Estimate::Score score =
          estimate_.score_sources(cells, [&](const Place& at) { return source(at, option); }, steps);
      if (score.gain > best.gain && score.evidence > price / 2)
        std::tie(best, choice) = std::pair(score, option);
    }
    if (choice == no_source && own > -price) return std::nullopt;
    if (choice == no_source) return no_source;
    score_.evidence += best.evidence - price;
    score_.gain += best.gain - price;
    return choice;
  }

  template <typename ClassOf, typename Source>
  static auto source_by(const Choices& choices, const ClassOf& class_of, const Source& source) {
    return [=, table = std::make_shared<const Choices>(choices)](const Place& at, const Place&) {
      const auto choice = table->find(class_of(at));
      if (choice == table->end()) return at;
      return choice->second == no_source ? elsewhere : source(at, choice->second);
    };
  }

  // For a table that moves along one axis. A rule that fits it holds for the unmeasured places too.
  void add_along(std::int64_t Place::* axis, Misplacement table) {
    const bool is_entry = axis == &Place::entry;
    const std::string& name = is_entry ? names_.entry : names_.row;
    IndexPairs pairs;
    const std::size_t looked_at = std::min<std::size_t>(estimate_.cells().size(), 1 << 15);
    std::int64_t other_matrix = no_source;
    for (const Estimate::Cell& cell : std::span(estimate_.cells()).first(looked_at)) {
      const Place from = table.source(cell.place, extents_);
      if (!estimate_.stored().holds(from)) continue;
      pairs[cell.place.*axis] = from.*axis;
      if (from.matrix != cell.place.matrix) other_matrix = from.matrix;
    }
    budget_.spend(100 * static_cast<double>(looked_at));
    table.kind = is_entry ? Misplacement::Kind::entries : Misplacement::Kind::rows;
    table.manner = kind_of(pairs);
    table.score = score_;
    const std::string moves = pairs_text(pairs);
    table.words = moves.empty() ? "" : fmt::format("with {} {}", is_entry ? name + " =" : name, moves);
    if (other_matrix != no_source) {
      table.kind = Misplacement::Kind::matrices;
      table.manner = IndexRule::Kind::repeat;
      table.words += fmt::format("{}from {} {}", moves.empty() ? "" : ", ", names_.matrix, other_matrix);
    } else if (const std::optional<IndexRule> rule = fit_index_rule(pairs, extents_.*axis)) {
      table.period = rule->period;
      Misplacement general = table;
      general.words = fmt::format("with {} in place of {}", rule->text(name), name);
      general.source = [axis, used = rule->source](Place at, const Place&) {
        at.*axis = used(at.*axis);
        return at;
      };
      general.manner = rule->kind;
      general.is_rule = true;
      found_.push_back(general);
    }
    found_.push_back(table);
  }

  void try_rows() {
    const std::int64_t rows = extents_.row;
    const auto class_of = [rows](const Place& at) { return at.matrix * rows + at.row; };
    // Its own matrix comes first, and wins a tie.
    const auto source = [rows, matrices = extents_.matrix](const Place& at, std::int64_t option) {
      return Place{(at.matrix + option / rows) % matrices, (at.row + option) % rows, at.entry};
    };
    if (const auto choices = choose(class_of, measured(&Place::row), extents_.matrix * rows, source))
      add_along(&Place::row, {.source = source_by(*choices, class_of, source), .is_rule = false});
  }

  void try_runs(std::int64_t Place::* axis, std::int64_t width) {
    if (2 * width > extents_.*axis) return;
    const auto class_of = [=](const Place& at) { return at.*axis / width; };
    const auto source = [=](Place at, std::int64_t option) {
      at.*axis = option * width + at.*axis % width;
      return at;
    };
    if (const auto choices =
            choose(class_of, ceil_div(measured(axis), width), ceil_div(extents_.*axis, width), source))
      add_along(axis, {.source = source_by(*choices, class_of, source), .is_rule = false});
  }

  void try_periodic(std::int64_t rows, std::int64_t entries) {
    if (rows > extents_.row || entries > extents_.entry ||
        (rows == extents_.row && entries == extents_.entry))
      return;
    const auto class_of = [=](const Place& at) { return at.row % rows * entries + at.entry % entries; };
    const auto source = [=](const Place& at, std::int64_t option) {
      return Place{at.matrix, (at.row & -rows) + option / entries, (at.entry & -entries) + option % entries};
    };
    const auto choices = choose(class_of, rows * entries, rows * entries, source);
    if (!choices) return;
    Misplacement table{.kind = Misplacement::Kind::tiles,
                       .source = source_by(*choices, class_of, source),
                       .manner = kind_of(*choices),
                       .period = std::max(rows, entries),
                       .is_rule = false,
                       .score = score_};
    if (rows == 1 || entries == 1) return add_along(rows == 1 ? &Place::entry : &Place::row, table);
    const auto [place, from] =
        *std::ranges::find_if(*choices, [](const auto& choice) { return choice.second != no_source; });
    table.words =
        fmt::format("in another order within each tile of {} by {}, such as [{},{}] in place of [{},{}]",
                    rows, entries, from / entries, from % entries, place / entries, place % entries);
    found_.push_back(table);
  }

  // About how many places along the axis have a cell.
  [[nodiscard]] std::int64_t measured(std::int64_t Place::* axis) {
    std::int64_t& count = axis == &Place::row ? measured_.row : measured_.entry;
    if (count > 0) return count;
    std::vector<bool> seen(extents_.matrix * (extents_.*axis));
    for (const Estimate::Cell& cell : estimate_.cells())
      seen[(axis == &Place::row ? cell.place.matrix * extents_.row : 0) + cell.place.*axis] = true;
    return count = std::ranges::count(seen, true);
  }

  const Estimate& estimate_;
  Place extents_;
  const IndexNames& names_;
  Budget& budget_;
  Place measured_;
  Estimate::Score score_;  // Of the last choices.
  Misplacements found_;
};

// The cells that follow `first` along an axis, within an aligned run.
std::vector<Estimate::Cell> run_at(const Estimate& estimate, const Place& first, std::int64_t Place::* axis,
                                   std::int64_t length) {
  std::vector<Estimate::Cell> run;
  for (const Estimate::Cell& cell : estimate.cells()) {
    Place aligned = cell.place;
    aligned.*axis = first.*axis;
    if (aligned == first && cell.place.*axis / length == first.*axis / length) run.push_back(cell);
  }
  return run;
}

// Along either axis of the tensor, since a layout may turn a run.
std::optional<Place> find_run(const Estimate& estimate, const std::vector<Estimate::Cell>& run,
                              std::int64_t Place::* axis, double& steps) {
  const Numbers& stored = estimate.stored();
  const Place first = run.front().place;
  double most = std::log(static_cast<double>(stored.size())) + 6;
  std::optional<Place> best;
  for (std::int64_t index = 0; index < stored.size(); ++index) {
    const Place start = stored.place(index);
    steps += 20;
    if (estimate.is_sharp() && run.front().evidence(stored(start)) < -3) continue;
    for (const auto along : {&Place::entry, &Place::row}) {
      const auto source = [&](const Place& at) {
        Place from = start;
        from.*along += at.*axis - first.*axis;
        return from;
      };
      const double evidence = estimate.score_sources(run, source, steps).evidence;
      if (evidence > most) std::tie(most, best) = std::pair(evidence, start);
    }
  }
  return best;
}

}  // namespace

Misplacements locate_by_tables(const Estimate& estimate, const IndexNames& names, Budget& budget) {
  if (estimate.cells().empty()) return {};
  return TableSearch(estimate, names, budget).run();
}

std::optional<std::string> locate_runs(const Estimate& estimate, const IndexNames& names, Budget& budget) {
  constexpr int trials = 8;
  constexpr int needed = 4;
  const auto length =
      static_cast<std::int64_t>(std::bit_ceil(std::max<std::size_t>(estimate.cells_for(32), 8)));
  const auto words = [&](const Place& at) {
    return fmt::format(
        "{}{} {}, {} {}",
        estimate.stored().extents().matrix > 1 ? fmt::format("{} {}, ", names.matrix, at.matrix) : "",
        names.row, at.row, names.entry, at.entry);
  };
  for (const auto axis : {&Place::entry, &Place::row}) {
    int tried = 0;
    int found = 0;
    std::string example;
    for (const Estimate::Cell& cell : estimate.sample()) {
      if (tried - found > trials - needed || length > 128 || !budget.allows_more()) break;
      if (cell.own > -1) continue;
      ++tried;
      double steps = 4 * static_cast<double>(estimate.cells().size());
      const std::vector<Estimate::Cell> run = run_at(estimate, cell.place, axis, length);
      std::set<double> distinct;
      for (const Estimate::Cell& one : run) distinct.insert(one.value);
      // A run of few values is found anywhere.
      const std::optional<Place> from =
          distinct.size() < 6 ? std::nullopt : find_run(estimate, run, axis, steps);
      budget.spend(steps);
      if (!from) continue;
      example = fmt::format("{} holds what belongs at {}", words(run.front().place), words(*from));
      if (++found == needed) return example;
    }
  }
  return std::nullopt;
}

}  // namespace lastbit::internal::diagnose
