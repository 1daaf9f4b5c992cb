// Tensors that were read at the wrong places: each is solved for, and its numbers are located in the given
// one.
#include <fmt/core.h>

#include "diagnose/alter.hpp"
#include "diagnose/fault.hpp"
#include "diagnose/residual/scene.hpp"
#include "support/text.hpp"

namespace lastbit::internal::diagnose {
namespace {

using Source = std::function<Place(const Place&, const Place&)>;

std::string operand_id(const Ingredient& operand, const Misplacement& found, const Problem& problem,
                       bool is_some_terms) {
  using enum Misplacement::Kind;
  constexpr std::int64_t longest_packing = 256;
  const bool shuffles = found.manner == IndexRule::Kind::shuffle;
  const bool is_packed = operand.numbers().format().bits() < 8;
  if (found.kind == transposed) return "transposed";
  if (found.kind == address) return "wrong-stride";
  const Place extents = operand.numbers().extents();
  if (found.kind == matrices) {
    // A batch stride of 0 gives the first matrix.
    const bool is_stride = found.manner == IndexRule::Kind::stride || !found.is_rule ||
                           found.source({extents.matrix - 1, 0, 0}, extents).matrix == 0;
    return problem.group_ends || shuffles || is_some_terms || !is_stride ? "permuted-operand"
                                                                         : "wrong-stride";
  }
  if (found.kind == tiles && is_some_terms && !shuffles) return "stale-terms";
  if (found.kind == tiles || found.kind == layout) return "permuted-operand";
  // Packing moves neighbours apart. A wrong fragment or swizzle moves runs of them together.
  const auto at = [&](std::int64_t i) {
    return operand.numbers().flat(found.source({0, found.kind == rows ? i : 0, found.kind == rows ? 0 : i},
                                               operand.numbers().extents()));
  };
  const auto keeps_runs = [&] {
    const std::int64_t step = found.kind == rows ? operand.numbers().extents().entry : 1;
    return std::ranges::all_of(ascending(7, 1), [&](std::int64_t i) { return at(i) - at(0) == i * step; });
  };
  if (shuffles && is_packed && found.period > 0 && found.period <= longest_packing && !keeps_runs())
    return "nibble-order";
  if (found.kind == entries && !shuffles &&
      (is_some_terms || (found.manner == IndexRule::Kind::repeat && keeps_runs())))
    return "stale-terms";
  if (is_some_terms && found.manner == IndexRule::Kind::repeat) return "stale-terms";
  return found.manner == IndexRule::Kind::stride ? "wrong-stride" : "permuted-operand";
}

std::string id_for(const Ingredient& ingredient, const Misplacement& found, const Problem& problem,
                   bool is_some_terms) {
  using enum Misplacement::Kind;
  const bool is_layout = found.kind == transposed || found.kind == layout ||
                         (found.kind == tiles && found.manner == IndexRule::Kind::shuffle) ||
                         (found.kind == address && found.words.starts_with("as if") &&
                          !found.words.starts_with("as if each " + ingredient.index_names.matrix));
  switch (ingredient.role) {
    case Ingredient::Role::operand: return operand_id(ingredient, found, problem, is_some_terms);
    case Ingredient::Role::zero: return "zero-point";
    case Ingredient::Role::scale: return is_layout ? "scale-layout" : "scale-index";
    case Ingredient::Role::gain: return "scale-index";
    case Ingredient::Role::bias: return "bias";
    case Ingredient::Role::c:
    case Ingredient::Role::init: break;
  }
  if (found.kind == transposed) return "transposed";
  return found.manner == IndexRule::Kind::stride ? "wrong-stride" : "wrong-epilogue";
}

// The same move for a tensor with other blocks: through the first line and term of each of its entries.
Ingredient following(const Ingredient& follower, const Ingredient& leader, const Source& source) {
  return follower.read_by(
      [=](std::int64_t slab, std::int64_t line, std::int64_t entry) -> std::optional<double> {
        const Place own = leader.place(
            slab, follower.side == leader.side ? line : 0,
            follower.runs_along_k() && leader.runs_along_k() ? entry * follower.span / leader.span : 0);
        if (!leader.numbers().holds(own)) return follower.at(slab, line, entry);
        const Place from = source(own, leader.numbers().extents());
        if (!leader.numbers().holds(from)) return std::nullopt;
        const Indices& slabs = leader.given->matrix_of_slab;
        const Indices& lines = leader.given->row_of_line;
        if (from.matrix != own.matrix) slab = std::ranges::find(slabs, from.matrix) - slabs.begin();
        if (from.row != own.row && follower.side == leader.side)
          line = lines[from.row] == from.row ? from.row : std::ranges::find(lines, from.row) - lines.begin();
        if (from.entry != own.entry && follower.runs_along_k())
          entry = from.entry * leader.span / follower.span;
        return follower.at(slab, line, entry);
      });
}

class MisplacedTensor {
 public:
  MisplacedTensor(Scene& scene, std::size_t index, Proposals& proposals)
      : scene_(scene), index_(index), own_(scene.formula().ingredients[index]), proposals_(proposals) {}

  void propose(Misplacement found) {
    // One matrix shows no rule.
    if (found.kind == Misplacement::Kind::matrices && found.is_rule &&
        scene_.residual().bad().count <= scene_.area().size()) {
      const Place at{own_.given->matrix_of_slab[scene_.sheet().slab()], 0, 0};
      found.words = fmt::format("from {0} {1} in place of {0} {2}", own_.index_names.matrix,
                                found.source(at, own_.numbers().extents()).matrix, at.matrix);
    }
    const Indices& suspects = scene_.term_weights().suspects;
    add(found, found.source, "");
    if (own_.role != Ingredient::Role::operand || suspects.empty() ||
        (!found.is_rule && found.kind == Misplacement::Kind::entries))
      return;
    const Source at_suspects = [source = found.source, suspects](const Place& at, const Place& extents) {
      return std::ranges::binary_search(suspects, at.entry) ? source(at, extents) : at;
    };
    Misplacement some = found;
    // An offset in memory that stays in its line is a move along k.
    const std::int64_t line = scene_.area().lines(own_.side).front();
    const bool is_along_k = std::ranges::all_of(suspects, [&](std::int64_t k) {
      const Place at = own_.place(scene_.sheet().slab(), line, k);
      const Place from = found.source(at, own_.numbers().extents());
      return from.matrix == at.matrix && from.row == at.row;
    });
    if (is_along_k && found.kind == Misplacement::Kind::address) some.kind = Misplacement::Kind::entries;
    if (some.kind != Misplacement::Kind::entries)
      return add(some, at_suspects, " for " + terms_text(suspects, scene_.residual().request()));
    IndexPairs pairs;
    for (const std::int64_t k : suspects)
      pairs[k] = found.source(own_.place(scene_.sheet().slab(), line, k), own_.numbers().extents()).entry;
    some.words = "with k = " + pairs_text(pairs);
    some.is_rule = false;
    some.manner = kind_of(pairs);
    add(some, at_suspects, "");
  }

 private:
  // One wrong index often serves several tensors.
  void add(const Misplacement& found, const Source& source, const std::string& where) {
    using enum Misplacement::Kind;
    const Formula& formula = scene_.formula();
    const Formula alone = formula.with(index_, own_.read_from(source));
    const bool is_index = found.kind <= matrices;
    const bool is_operand = own_.role == Ingredient::Role::operand;
    push(found, source, alone, {index_}, where);
    for (const auto& [own_side, after_sum] : {std::pair(true, false), {true, true}, {false, false}}) {
      Formula joint = alone;
      std::vector<std::size_t> moved{index_};
      for (std::size_t other = 2; other < formula.ingredients.size(); ++other) {
        const Ingredient& follower = formula.ingredients[other];
        const bool fits_kind =
            follower.runs_along_k() == own_.runs_along_k() || (after_sum && found.kind != entries);
        const bool fits_side = follower.side == own_.side ||
                               (!own_side && !is_operand && found.kind != rows && follower.role == own_.role);
        if (other == index_ || !follower.given || !fits_kind || !fits_side || (is_operand && !is_index))
          continue;
        joint.ingredients[other] = is_index ? following(follower, own_, source) : follower.read_from(source);
        moved.push_back(other);
      }
      if (moved.size() > 1 && moved != last_moved_) push(found, source, joint, moved, where);
      last_moved_ = moved;
    }
    last_moved_.clear();
  }

  void push(Misplacement found, const Source& source, const Formula& formula,
            const std::vector<std::size_t>& moved, const std::string& where) {
    std::vector<std::string> names;
    const Ingredient* chief = &own_;
    for (const std::size_t index : moved) {
      const Ingredient& ingredient = formula.ingredients[index];
      names.push_back(ingredient.name);
      if (own_.role != Ingredient::Role::operand && ingredient.is_factor() && !chief->is_factor())
        chief = &ingredient;
    }
    const bool is_some_terms =
        !where.empty() || (!found.is_rule && found.kind == Misplacement::Kind::entries &&
                           !scene_.term_weights().suspects.empty());
    const std::string id = id_for(*chief, found, scene_.problem(), is_some_terms);
    std::vector ids{id};
    // Lines that take all their tensors with them give the right results, in other places.
    const auto on_side = std::ranges::count_if(formula.ingredients, [&](const Ingredient& one) {
      return one.given && (one.side == own_.side || one.side == Side::both) &&
             one.numbers().extents().row > 1;
    });
    if (id == "permuted-operand" && found.kind == Misplacement::Kind::rows &&
        found.manner == IndexRule::Kind::shuffle && where.empty() && on_side == std::ssize(moved))
      ids.insert(ids.begin(), "permuted-output");
    found.source = source;
    const std::int64_t start = own_.given->matrix_of_slab[scene_.sheet().slab()];
    const bool is_trusted = own_.role == Ingredient::Role::operand || scene_.estimate(index_).is_sharp();
    proposals_.push_back({{ids,
                           fmt::format("{} {} read {}{}", join(names, " and "),
                                       moved.size() > 1 ? "are" : own_.verb(), found.words, where),
                           sketch_of(found, own_.numbers().extents(), start, own_.index_names,
                                     "Where " + own_.name + " came from")},
                          formula,
                          !found.is_rule ? std::min(found.score.evidence / 8, 40.0)
                                         : (is_trusted ? found.score.evidence : 0)});
    proposals_.back().is_table = !found.is_rule;
  }

  Scene& scene_;
  std::size_t index_;
  const Ingredient& own_;
  Proposals& proposals_;
  std::vector<std::size_t> last_moved_;
};

// The small tensors come first. An operand cannot be misplaced if all its products are in the output.
std::vector<std::size_t> suspect_tensors(Scene& scene, bool operands) {
  std::vector<std::size_t> indices;
  const std::vector<Ingredient>& all = scene.formula().ingredients;
  for (std::size_t index = 2; !operands && index < all.size(); ++index) {
    if (all[index].given && all[index].numbers().size() > 1 && all[index].span == all[index].given->span)
      indices.push_back(index);
  }
  const Likeness& likeness = scene.likeness();
  const bool has_every_term =
      likeness.weight > 1 - 3 * likeness.error - std::min(std::pow(likeness.leftover, 2) / 8, 0.3);
  if (!operands || scene.is_blank() || (scene.term_weights().suspects.empty() && has_every_term))
    return indices;
  // The one with more equations for each of its lines is solved more sharply. Packing is the likelier fault.
  const auto bits = [&](std::size_t index) { return all[index].numbers().format().bits(); };
  const bool b_first = std::min(bits(0), bits(1)) < 8
                           ? bits(1) <= bits(0)
                           : scene.area().rows.size() > scene.area().columns.size();
  return b_first ? std::vector<std::size_t>{1, 0} : std::vector<std::size_t>{0, 1};
}

void propose_misplaced(Scene& scene, std::size_t index, bool by_rule, Proposals& proposals) {
  const Problem& problem = scene.problem();
  const IndexNames& names = scene.formula().ingredients[index].index_names;
  const Estimate& estimate = scene.estimate(index);
  Indices lengths{problem.m, problem.n, problem.k};
  for (const Ingredient& other : scene.formula().ingredients) {
    if (other.given)
      lengths.insert(lengths.end(), {other.numbers().extents().row, other.numbers().extents().entry});
  }
  MisplacedTensor tensor(scene, index, proposals);
  for (const Misplacement& found : by_rule ? locate_by_rules(estimate, names, lengths, scene.budget())
                                           : locate_by_tables(estimate, names, scene.budget()))
    tensor.propose(found);
}

}  // namespace

// Where the scales of both sides are wrong, neither can be solved for alone.
void blocks_by_rule(Scene& scene, Proposals& proposals) {
  constexpr std::int64_t most_blocks = 64;
  const Formula& formula = scene.formula();
  const std::vector<std::size_t> scales = formula.all_of(Ingredient::Role::scale);
  if (scales.size() < 2 || formula.ingredients[scales[0]].span != formula.ingredients[scales[1]].span) return;
  const std::int64_t blocks = formula.ingredients[scales[0]].numbers().extents().entry;
  for (const IndexRule& rule : usual_index_rules(blocks)) {
    if (blocks > most_blocks || (rule.kind == IndexRule::Kind::shuffle && rule.period > 8)) continue;
    const Source source = [used = rule.source](const Place& at, const Place&) {
      return Place{at.matrix, at.row, used(at.entry)};
    };
    Proposal proposal{
        {{"scale-index"},
         fmt::format("the scales of A and B are read with {} in place of block", rule.text("block"))},
        formula};
    const Ingredient& first = formula.ingredients[scales[0]];
    proposal.finding.sketch = sketch_of({.source = source}, first.numbers().extents(), 0, first.index_names,
                                        "Whose scales each block has");
    for (const std::size_t index : scales)
      proposal.formula.ingredients[index] = formula.ingredients[index].read_from(source);
    proposals.push_back(proposal);
  }
}

void small_tensors_by_rule(Scene& scene, Proposals& proposals) {
  for (const std::size_t index : suspect_tensors(scene, false))
    propose_misplaced(scene, index, true, proposals);
}

void small_tensors_by_table(Scene& scene, Proposals& proposals) {
  for (const std::size_t index : suspect_tensors(scene, false))
    propose_misplaced(scene, index, false, proposals);
}

void operands_by_rule(Scene& scene, Proposals& proposals) {
  for (const std::size_t index : suspect_tensors(scene, true))
    propose_misplaced(scene, index, true, proposals);
}

void operands_by_table(Scene& scene, Proposals& proposals) {
  for (const std::size_t index : suspect_tensors(scene, true))
    propose_misplaced(scene, index, false, proposals);
}

std::optional<Finding> scattered_operand(Scene& scene) {
  for (const std::size_t index : suspect_tensors(scene, true)) {
    const Ingredient& operand = scene.formula().ingredients[index];
    if (const auto example = locate_runs(scene.estimate(index), operand.index_names, scene.budget())) {
      return Finding{{"permuted-operand", "wrong-stride"},
                     fmt::format("{} is read at the wrong places, by no rule that was tried: {}",
                                 operand.name, *example)};
    }
  }
  return std::nullopt;
}

std::optional<Finding> repeated_lines(Scene& scene) {
  const Sheet& sheet = scene.sheet();
  const std::int64_t columns = std::ssize(sheet.area().columns);
  for (const Side side : {Side::columns, Side::rows}) {
    const Indices& lines = sheet.area().lines(side);
    const std::int64_t length = sheet.size() / std::ssize(lines);
    std::map<std::vector<double>, std::int64_t> first_with;
    std::vector<std::pair<std::int64_t, std::int64_t>> twins;
    for (std::int64_t line = 0; line < std::ssize(lines) && length >= 4; ++line) {
      const auto at = [&](std::int64_t own, std::int64_t i) {
        return side == Side::rows ? own * columns + i : i * columns + own;
      };
      std::vector<double> values;
      values.reserve(length);
      for (std::int64_t i = 0; i < length; ++i) values.push_back(sheet.got()[at(line, i)]);
      if (std::ranges::count(values, values[0]) == length || std::isnan(dot(values, values))) continue;
      const std::int64_t first = first_with.emplace(values, line).first->second;
      if (sheet.predicted()[at(first, 0)].value != sheet.predicted()[at(line, 0)].value)
        twins.emplace_back(lines[first], lines[line]);
    }
    if (twins.empty() || 3 * twins.size() < lines.size()) continue;
    const Ingredient& operand = scene.formula().ingredients[side == Side::rows ? 0 : 1];
    return Finding{{"permuted-operand"},
                   fmt::format("many {0}s of the output are equal, such as {1} and {2}, so {3} is read "
                               "without a part of the {0}'s index",
                               operand.index_names.row, twins[0].first, twins[0].second, operand.name)};
  }
  return std::nullopt;
}

std::optional<Finding> first_line_alone(Scene& scene) {
  const Residual& residual = scene.residual();
  const Problem& problem = scene.problem();
  const Likeness& likeness = scene.likeness();
  if (std::abs(likeness.weight) > 4 * likeness.error + 0.15 || !std::isfinite(likeness.error) ||
      likeness.leftover < 0.01)
    return std::nullopt;
  const Place extents = residual.got().extents();
  const IndexNames& names = scene.formula().ingredients[0].index_names;
  for (const auto& [axis, name] : {std::pair(&Place::matrix, names.matrix),
                                   {&Place::row, names.row},
                                   {&Place::entry, scene.formula().ingredients[1].index_names.row}}) {
    const std::int64_t line = residual.got().size() / (extents.*axis);
    const std::int64_t others = residual.got().size() - line;
    // Matrices that were never written seldom hold data of just the size of results.
    if (axis == &Place::matrix && std::abs(likeness.leftover - 1) > 0.2) continue;
    if (others == 0 || line < 4 || 10 * residual.bad().count < 8 * others) continue;
    const Indices some = residual.bad().some(1 << 16);
    if (std::ranges::any_of(
            some, [&, along = axis](std::int64_t index) { return residual.got().place(index).*along == 0; }))
      continue;
    return Finding{
        {"wrong-stride"},
        fmt::format("{0} 0 is right, and every other {0} is made of data that was not found in the operands",
                    name)};
  }
  const Area first = residual.slab_at({});
  const Indices some = residual.bad().some(1 << 16);
  if (!problem.group_ends || some.front() < first.size() ||
      10 * residual.bad().count < 8 * (residual.got().size() - first.size()))
    return std::nullopt;
  return Finding{
      {"wrong-stride"},
      "the first group is right, and every other is made of data that was not found in the operands"};
}

}  // namespace lastbit::internal::diagnose
