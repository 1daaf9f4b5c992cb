// Guesses with a few parameters: a rule for one index, or a way of addressing memory.
#include <fmt/core.h>

#include <bit>
#include <set>

#include "diagnose/residual/locate.hpp"
#include "support/integer.hpp"
#include "support/text.hpp"

namespace lastbit::internal::diagnose {
namespace {

using Kind = Misplacement::Kind;

// How a stack of matrices lies in memory. A number that is 0 is that of a dense stack.
struct MemoryLayout {
  bool by_rows = true;
  std::int64_t pitch = 0;
  std::int64_t step = 1;
  std::int64_t matrix_pitch = 0;
  std::int64_t start = 0;

  [[nodiscard]] std::int64_t pitch_in(const Place& extents) const {
    return pitch != 0 ? pitch : step * (by_rows ? extents.entry : extents.row);
  }
  [[nodiscard]] std::int64_t matrix_pitch_in(const Place& extents) const {
    return matrix_pitch != 0 ? matrix_pitch : pitch_in(extents) * (by_rows ? extents.row : extents.entry);
  }

  [[nodiscard]] std::int64_t address(const Place& at, const Place& extents) const {
    return start + at.matrix * matrix_pitch_in(extents) + (by_rows ? at.row : at.entry) * pitch_in(extents) +
           (by_rows ? at.entry : at.row) * step;
  }

  [[nodiscard]] Place place(std::int64_t address, const Place& extents) const {
    if (address < 0) return elsewhere;
    // Where matrices overlap, the last has the rest to itself.
    const std::int64_t matrix = std::min(address / matrix_pitch_in(extents), extents.matrix - 1);
    address -= matrix * matrix_pitch_in(extents);
    const std::int64_t slow = address / pitch_in(extents);
    const std::int64_t fast = address - slow * pitch_in(extents);
    if (step > 1 && fast % step != 0) return elsewhere;
    const std::int64_t within = step > 1 ? fast / step : fast;
    return by_rows ? Place{matrix, slow, within} : Place{matrix, within, slow};
  }
};

// Tiles of `rows` by `entries` lie one after another. `interleaved` is the 128 by 4 layout of block scales.
struct TiledLayout {
  std::int64_t rows;
  std::int64_t entries;
  bool interleaved = false;

  [[nodiscard]] std::int64_t address(const Place& at, const Place& extents) const {
    const std::int64_t tile = at.row / rows * ceil_div(extents.entry, entries) + at.entry / entries;
    const std::int64_t row = interleaved ? at.row % 32 * 4 + at.row % rows / 32 : at.row % rows;
    return (tile * rows + row) * entries + at.entry % entries;
  }

  [[nodiscard]] Place place(std::int64_t matrix, std::int64_t address, const Place& extents) const {
    const std::int64_t tile = address / entries / rows;
    const std::int64_t across = ceil_div(extents.entry, entries);
    const std::int64_t row = address / entries % rows;
    return {matrix, tile / across * rows + (interleaved ? row % 4 * 32 + row / 4 : row),
            tile % across * entries + address % entries};
  }
};

// The likeliest first, and then all others up to four times the dense one.
Indices pitches_near(std::int64_t dense, const Indices& lengths) {
  Indices pitches = lengths;
  for (std::int64_t power = 1; power <= 1024; power *= 2)
    pitches.insert(pitches.end(), {round_up(dense, power), dense + power, dense - power, power});
  pitches.insert(pitches.end(), {2 * dense, 3 * dense, 4 * dense, 8 * dense, dense / 2, dense / 4, dense / 8,
                                 3 * dense / 2});
  for (const std::int64_t length : lengths) pitches.push_back(dense + length);
  for (const std::int64_t grain : {8, 1}) {
    for (std::int64_t pitch = grain; pitch <= std::min<std::int64_t>(4 * dense, 1 << 13); pitch += grain)
      pitches.push_back(pitch);
  }
  std::set<std::int64_t> seen{dense};
  std::erase_if(pitches, [&](std::int64_t pitch) { return pitch < 1 || !seen.insert(pitch).second; });
  return pitches;
}

class RuleSearch {
 public:
  RuleSearch(const Estimate& estimate, const IndexNames& names, const Indices& lengths, Budget& budget)
      : estimate_(estimate),
        extents_(estimate.stored().extents()),
        names_(names),
        lengths_(lengths),
        budget_(budget) {}

  Misplacements run() {
    try_index(Kind::matrices, &Place::matrix, names_.matrix);
    try_index(Kind::entries, &Place::entry, names_.entry);
    try_index(Kind::rows, &Place::row, names_.row);
    const bool is_matrix = extents_.row > 1 && extents_.entry > 1;
    if (is_matrix) try_layouts();
    for (const bool by_rows : {true, false}) {
      if (!is_matrix && !by_rows) break;
      try_steps(by_rows);
      if (is_matrix) try_pitches(by_rows);
      if (extents_.matrix > 1) try_matrix_pitches(by_rows);
      try_starts(by_rows);
      try_wraps(by_rows);
    }
    budget_.spend(steps_);
    return best_;
  }

 private:
  static constexpr std::size_t most_kept = 6;

  // Each family of guesses tries its likeliest first.
  void begin_family() { limit_ = steps_ + budget_.left() / 256; }
  [[nodiscard]] bool has_room() const { return steps_ < limit_; }

  // `describe` completes the guess, and is called only for one that is kept.
  template <typename Source, typename Describe>
  void consider(Kind kind, const Source& source, const Describe& describe) {
    constexpr double least_evidence = 2;
    const Estimate::Score score = estimate_.score_sources(
        estimate_.sample(), [&](const Place& at) { return source(at, extents_); }, steps_);
    if (score.evidence < least_evidence || score.gain <= 0) return;
    const auto place =
        std::ranges::find_if(best_, [&](const Misplacement& one) { return one.score.gain < score.gain; });
    if (place == best_.end() && best_.size() == most_kept) return;
    Misplacement found{.kind = kind, .source = source, .score = score};
    describe(found);
    best_.insert(place, found);
    if (best_.size() > most_kept) best_.pop_back();
  }

  void try_index(Kind kind, std::int64_t Place::* axis, const std::string& name) {
    limit_ = steps_ + budget_.left() / 16;
    for (const IndexRule& rule : usual_index_rules(extents_.*axis)) {
      if (!has_room()) return;
      const auto source = [axis, used = rule.source](Place at, const Place&) {
        at.*axis = used(at.*axis);
        return at;
      };
      consider(kind, source, [&](Misplacement& found) {
        found.words = fmt::format("with {} in place of {}", rule.text(name), name);
        found.manner = rule.kind;
        found.period = rule.period;
      });
    }
  }

  template <typename Words>
  void try_memory(Kind kind, const MemoryLayout& real, const MemoryLayout& assumed, const Words& words) {
    consider(
        kind,
        [=](const Place& at, const Place& extents) {
          return real.place(assumed.address(at, extents), extents);
        },
        [&](Misplacement& found) {
          found.words = words();
          found.manner = IndexRule::Kind::stride;
        });
  }

  // Either the data or the kernel may have the odd layout.
  void try_both_ways(const MemoryLayout& odd, const std::string& what, std::int64_t own, std::int64_t dense) {
    const MemoryLayout plain{.by_rows = odd.by_rows};
    const auto words = [&](std::int64_t assumed, std::int64_t real) {
      return fmt::format("as if each {} lay {} after the last, where it lies {} after it", what,
                         counted(assumed, "element"), grouped(real));
    };
    try_memory(Kind::address, plain, odd, [&] { return words(own, dense); });
    try_memory(Kind::address, odd, plain, [&] { return words(dense, own); });
  }

  void try_steps(bool by_rows) {
    for (const std::int64_t step : {2, 3, 4})
      try_both_ways({.by_rows = by_rows, .step = step}, by_rows ? names_.entry : names_.row, step, 1);
  }

  void try_pitches(bool by_rows) {
    const std::int64_t dense = by_rows ? extents_.entry : extents_.row;
    const std::int64_t other = by_rows ? extents_.row : extents_.entry;
    const std::string& fast = by_rows ? names_.row : names_.entry;
    const auto turned = [&] { return fmt::format("transposed, as if the {} were the fastest index", fast); };
    try_memory(Kind::transposed, {.by_rows = by_rows}, {.by_rows = !by_rows}, turned);
    try_memory(Kind::transposed, {.by_rows = by_rows}, {.by_rows = !by_rows, .pitch = dense}, turned);
    for (const std::int64_t multiple : {4, 8, 16, 32, 128}) {
      const std::int64_t padded = round_up(other, multiple);
      if (padded == other) continue;
      try_memory(Kind::transposed, {.by_rows = by_rows}, {.by_rows = !by_rows, .pitch = padded}, turned);
      try_memory(Kind::transposed, {.by_rows = !by_rows, .pitch = padded}, {.by_rows = by_rows},
                 [&] { return fmt::format("transposed, though the {} is its fastest index", fast); });
    }
    begin_family();
    for (const std::int64_t pitch : pitches_near(dense, lengths_)) {
      if (!has_room()) break;
      try_both_ways({.by_rows = by_rows, .pitch = pitch}, fast, pitch, dense);
    }
  }

  void try_matrix_pitches(bool by_rows) {
    const std::int64_t dense = by_rows ? extents_.entry : extents_.row;
    const std::int64_t other = by_rows ? extents_.row : extents_.entry;
    Indices lengths = other == 1 ? pitches_near(dense, lengths_) : Indices{extents_.row, extents_.entry};
    for (const std::int64_t length : pitches_near(other, lengths_)) lengths.push_back(length * dense);
    begin_family();
    for (const std::int64_t pitch : lengths) {
      if (!has_room()) break;
      try_both_ways({.by_rows = by_rows, .matrix_pitch = pitch}, names_.matrix, pitch, dense * other);
    }
  }

  void try_starts(bool by_rows) {
    const std::int64_t size = estimate_.stored().size();
    const std::int64_t dense = by_rows ? extents_.entry : extents_.row;
    const auto try_start = [&](std::int64_t distance) {
      for (const std::int64_t start : {distance, -distance}) {
        try_memory(Kind::address, {.by_rows = by_rows}, {.by_rows = by_rows, .start = start}, [&] {
          return fmt::format("{} too {} in memory", counted(distance, "element"),
                             start < 0 ? "early" : "late");
        });
      }
    };
    constexpr std::int64_t nearby = 64;
    begin_family();
    for (std::int64_t start = 1; start < std::min(size, nearby) && has_room(); ++start) try_start(start);
    for (std::int64_t start = dense; start < size && dense > 1 && has_room(); start += dense)
      try_start(start);
    begin_family();
    for (std::int64_t start = nearby; start < size && has_room(); ++start) try_start(start);
  }

  void try_wraps(bool by_rows) {
    const MemoryLayout plain{.by_rows = by_rows};
    for (int bits = 7; std::int64_t{1} << bits < estimate_.stored().size(); ++bits) {
      consider(
          Kind::address,
          [=](const Place& at, const Place& extents) {
            return plain.place(plain.address(at, extents) % (std::int64_t{1} << bits), extents);
          },
          [&](Misplacement& found) {
            found.words = fmt::format("at offsets that wrap around at 2^{} elements", bits);
            found.manner = IndexRule::Kind::stride;
          });
    }
  }

  void try_tiled(const TiledLayout& tiled) {
    const std::string name =
        fmt::format("{} {} by {} {}", tiled.interleaved ? "the swizzled" : "tiles of", tiled.rows,
                    tiled.entries, tiled.interleaved ? "layout" : "elements");
    for (const bool by_rows : {true, false}) {
      const MemoryLayout plain{.by_rows = by_rows};
      consider(
          Kind::layout,
          [=](const Place& at, const Place& extents) {
            Place from = plain.place(tiled.address(at, extents), {1, extents.row, extents.entry});
            from.matrix = at.matrix;
            return from;
          },
          [&](Misplacement& found) { found.words = "as if in " + name + ", though the layout is plain"; });
      consider(
          Kind::layout,
          [=](const Place& at, const Place& extents) {
            return tiled.place(at.matrix, plain.address({0, at.row, at.entry}, extents), extents);
          },
          [&](Misplacement& found) { found.words = "as if plain, though the data is in " + name; });
    }
  }

  // Shared memory XORs the place of each chunk with the low bits of its row.
  void try_xor_swizzle(std::int64_t Place::* fast, std::int64_t Place::* slow) {
    const std::string& fast_name = fast == &Place::entry ? names_.entry : names_.row;
    const std::string& slow_name = fast == &Place::entry ? names_.row : names_.entry;
    for (std::int64_t chunk = 1; chunk <= 32; chunk *= 2) {
      for (const auto& [every, count] : {std::pair(1, 8), {2, 4}, {4, 2}, {1, 4}, {1, 2}}) {
        consider(
            Kind::tiles,
            [=, rows = every, chunks = count](Place at, const Place&) {
              at.*fast ^= at.*slow / rows % chunks * chunk;
              return at;
            },
            [&, rows = every, chunks = count](Misplacement& found) {
              found.words =
                  fmt::format("with {0} XOR ({1} / {2} mod {3}) * {4} in place of {0}, as in a swizzle",
                              fast_name, slow_name, rows, chunks, chunk);
            });
      }
    }
  }

  // A fragment that is loaded in another order exchanges a bit of the row with one of the entry.
  void try_crossed_bits() {
    constexpr std::int64_t largest_fragment = 64;
    for (std::int64_t row = 1; row < std::min(extents_.row, largest_fragment); row *= 2) {
      for (std::int64_t entry = 1; entry < std::min(extents_.entry, largest_fragment); entry *= 2) {
        const auto source = [=](const Place& at, const Place&) {
          return ((at.row & row) == 0) == ((at.entry & entry) == 0)
                     ? at
                     : Place{at.matrix, at.row ^ row, at.entry ^ entry};
        };
        consider(Kind::tiles, source, [&](Misplacement& found) {
          found.words = fmt::format("with the {}'s bit of {} and the {}'s bit of {} exchanged", names_.row,
                                    row, names_.entry, entry);
        });
      }
    }
  }

  // The matrix is a part of a larger one, and is read from another corner.
  void try_corners() {
    begin_family();
    for (const std::int64_t step : {16, 8, 4, 1}) {
      constexpr std::int64_t reach = 4;
      for (std::int64_t corner = 0; corner < 4 * reach * reach && has_room(); ++corner) {
        const auto shift = [&](std::int64_t place) {
          return (place / 2 + 1) * step * (place % 2 == 0 ? 1 : -1);
        };
        const Place by{0, shift(corner / (2 * reach)), shift(corner % (2 * reach))};
        consider(
            Kind::address,
            [by](const Place& at, const Place&) {
              return Place{at.matrix, at.row + by.row, at.entry + by.entry};
            },
            [&](Misplacement& found) {
              found.words = fmt::format("from another corner, at {} {} and {} {}", names_.row, by.row,
                                        names_.entry, by.entry);
              found.manner = IndexRule::Kind::stride;
            });
      }
    }
  }

  void try_layouts() {
    try_tiled({128, 4, true});
    for (std::int64_t side = 2; side <= 128; side *= 2) {
      consider(
          Kind::tiles,
          [side](const Place& at, const Place&) {
            const std::int64_t apart = at.entry % side - at.row % side;
            return Place{at.matrix, at.row + apart, at.entry - apart};
          },
          [&](Misplacement& found) {
            found.words = fmt::format("with each tile of {0} by {0} transposed", side);
          });
    }
    try_crossed_bits();
    try_corners();
    try_xor_swizzle(&Place::entry, &Place::row);
    try_xor_swizzle(&Place::row, &Place::entry);
    begin_family();
    for (std::int64_t rows = 2; rows <= std::min<std::int64_t>(extents_.row, 256); rows *= 2) {
      for (std::int64_t entries = 2; entries < std::min<std::int64_t>(extents_.entry, 256) && has_room();
           entries *= 2)
        try_tiled({rows, entries});
    }
  }

  const Estimate& estimate_;
  Place extents_;
  const IndexNames& names_;
  const Indices& lengths_;
  Budget& budget_;
  double steps_ = 0;
  double limit_ = 0;
  Misplacements best_;
};

}  // namespace

Misplacements locate_by_rules(const Estimate& estimate, const IndexNames& names, const Indices& lengths,
                              Budget& budget) {
  if (estimate.cells().empty() || !budget.allows_more()) return {};
  return RuleSearch(estimate, names, lengths, budget).run();
}

Sketch sketch_of(const Misplacement& misplacement, const Place& extents, std::int64_t matrix,
                 const IndexNames& names, const std::string& title) {
  constexpr std::int64_t most_points = 256;
  using Along = std::pair<std::int64_t Place::*, const std::string*>;
  Sketch best;
  // Of two lines, one that has moved.
  Place anchor{matrix, std::min<std::int64_t>(1, extents.row - 1),
               std::min<std::int64_t>(1, extents.entry - 1)};
  if (misplacement.source(anchor, extents) == anchor) anchor = {matrix, extents.row - 1, extents.entry - 1};
  for (std::int64_t most_moved = -1;
       const auto& [axis, name] : {Along{&Place::entry, &names.entry}, Along{&Place::row, &names.row},
                                   Along{&Place::matrix, &names.matrix}}) {
    // Whole periods show a shuffle best, and points from all over the axis show anything else.
    const bool is_periodic = misplacement.period > 0 && misplacement.period <= most_points / 2;
    const std::int64_t end =
        is_periodic ? std::min(extents.*axis, std::max<std::int64_t>(32, 2 * misplacement.period))
                    : extents.*axis;
    Sketch sketch{.title = title, .across = *name, .up = *name + " that was used"};
    std::int64_t moved = 0;
    for (std::int64_t i = 0; i < end; i += ceil_div(end, most_points)) {
      Place at = anchor;
      at.*axis = i;
      const std::int64_t used = misplacement.source(at, extents).*axis;
      const bool is_held = used >= 0 && used < extents.*axis;
      moved += used != i ? 1 : 0;
      sketch.places.push_back(static_cast<double>(i));
      sketch.used.push_back(is_held ? static_cast<double>(used) : std::nan(""));
    }
    sketch.right = sketch.places;
    if (moved <= most_moved) continue;
    most_moved = moved;
    best = sketch;
  }
  return best;
}

}  // namespace lastbit::internal::diagnose
