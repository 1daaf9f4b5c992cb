#include "diagnose/residual/survey.hpp"

#include "diagnose/alter.hpp"

namespace lastbit::internal::diagnose {
namespace {

// Up to `most` lines: the marked ones take three quarters, if there are so many.
Indices mostly_marked(const Indices& lines, const std::vector<bool>& is_marked, std::int64_t most) {
  Area parts;
  for (const std::int64_t line : lines) (is_marked[line] ? parts.rows : parts.columns).push_back(line);
  const std::int64_t marked =
      std::min(std::ssize(parts.rows), std::max(3 * most / 4, most - std::ssize(parts.columns)));
  parts = parts.thinned(marked, most - marked);
  Indices chosen;
  std::ranges::merge(parts.rows, parts.columns, std::back_inserter(chosen));
  return chosen;
}

std::vector<Area> areas_to_survey(const Residual& residual) {
  constexpr std::int64_t most_slabs = 32;
  constexpr std::int64_t most_elements = 1 << 17;
  constexpr std::int64_t most_products = 1 << 26;
  constexpr std::int64_t most_numbers = 1 << 21;
  const Problem& stated = residual.problem();
  const std::vector<Span> runs = runs_in_groups(stated, {0, stated.m});
  const std::int64_t slabs = stated.batch * std::ssize(runs);
  std::vector<bool> bad_slabs(slabs);
  std::vector<bool> bad_rows(stated.m);
  std::vector<bool> bad_columns(stated.n);
  for (const std::int64_t index : residual.bad().some(1 << 14)) {
    const Place at = residual.got().place(index);
    const auto run = std::ranges::upper_bound(runs, at.row, {}, &Span::end) - runs.begin();
    bad_slabs[at.matrix * std::ssize(runs) + run] = bad_rows[at.row] = bad_columns[at.entry] = true;
  }
  const Indices chosen = mostly_marked(ascending(slabs), bad_slabs, most_slabs);
  const std::int64_t share = std::ssize(chosen);
  std::vector<Area> areas;
  for (const std::int64_t slab : chosen) {
    const Span& rows = runs[slab % std::ssize(runs)];
    const Area all{slab / std::ssize(runs), ascending(rows.count, rows.first), ascending(stated.n)};
    const Area room =
        all.thinned_to(std::max<std::int64_t>(std::min(most_elements, most_products / stated.k) / share, 64),
                       std::max<std::int64_t>(most_numbers / stated.k / share, 16));
    areas.push_back({all.batch, mostly_marked(all.rows, bad_rows, std::ssize(room.rows)),
                     mostly_marked(all.columns, bad_columns, std::ssize(room.columns))});
  }
  return areas;
}

// The lines that follow one another around this one.
Indices run_around(const Indices& lines, std::int64_t line) {
  const std::int64_t place = std::ranges::find(lines, line) - lines.begin();
  Indices run;
  for (std::int64_t i = 0; i < std::ssize(lines); ++i) {
    if (lines[i] - i == line - place) run.push_back(lines[i]);
  }
  return run;
}

}  // namespace

Survey::Survey(const Residual& residual)
    : residual_(residual), open_{residual.bad().shape, std::vector<bool>(residual.bad().marked.size())} {
  for (const Area& area : areas_to_survey(residual)) {
    Sheet& sheet = sheets_.emplace_back(residual.sheet(residual.formula(), area));
    sheet.release_lines();
    for (std::int64_t i = 0; i < sheet.size(); ++i) {
      const std::int64_t index = residual.got().flat(sheet.place(i));
      open_.marked[index] = residual.bad().marked[index];
      open_.count += open_.marked[index] ? 1 : 0;
    }
    size_ += sheet.size();
  }
  bad_ = open_.count;
}

std::int64_t Survey::close(const Indices& elements) {
  const std::int64_t before = open_.count;
  for (const std::int64_t index : elements) {
    open_.count -= open_.marked[index] ? 1 : 0;
    open_.marked[index] = false;
  }
  return before - open_.count;
}

void Survey::close(const Area& area) {
  Indices line = area.columns;
  for (const std::int64_t row : area.rows) {
    std::ranges::transform(area.columns, line.begin(), [&](std::int64_t column) {
      return residual_.got().flat({area.batch, row, column});
    });
    close(line);
  }
}

const Sheet& Survey::sheet_at(const Place& at) const {
  const auto own = std::ranges::find_if(sheets_, [&](const Sheet& sheet) { return sheet.area().holds(at); });
  return own == sheets_.end() ? sheets_.front() : *own;
}

Area Survey::grown(const Area& tile, const Coverage& coverage) const {
  const auto seed = std::ranges::find_if(
      coverage.explained, [&](std::int64_t index) { return tile.holds(residual_.got().place(index)); });
  if (seed == coverage.explained.end() || size_ < residual_.got().size()) return tile;
  ElementMask marks{open_.shape, std::vector<bool>(open_.marked.size())};
  for (const std::int64_t index : coverage.explained) marks.marked[index] = true;
  const Place at = residual_.got().place(*seed);
  return residual_.crossing(marks, residual_.slab_at(at), at);
}

Place Survey::next_seed() const {
  Place best = residual_.got().place(residual_.bad().some(1).front());
  std::int64_t most = 0;
  for (const std::int64_t index : open_.some(32)) {
    const Place at = residual_.got().place(index);
    const Area& area = sheet_at(at).area();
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

Survey::Coverage Survey::cover(const Formula& formula) const {
  Coverage coverage;
  for (const Sheet& sheet : sheets_) {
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

std::vector<Area> tiles_around(const Residual& residual, const Place& seed, const Area& whole) {
  constexpr std::int64_t fewest = 32;
  const Area crossing = residual.crossing(residual.bad(), residual.slab_at(seed), seed);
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

}  // namespace lastbit::internal::diagnose
