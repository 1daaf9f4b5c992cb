// Faults that are solved for: the residual of one row says which scale, edge, block or head to try on all.
#include <fmt/core.h>

#include <cmath>
#include <numbers>

#include "diagnose/attention/trial.hpp"
#include "support/integer.hpp"
#include "support/text.hpp"

namespace lastbit::internal::sdpa {
namespace {

using diagnose::dot;

double squared_distance(std::span<const double> x, std::span<const double> y, double factor = 1) {
  double sum = 0;
  for (std::size_t d = 0; d < x.size(); ++d) sum += (x[d] - factor * y[d]) * (x[d] - factor * y[d]);
  return std::isnan(sum) ? std::numeric_limits<double>::infinity() : sum;
}

std::string keys_text(Span keys) {
  return keys.count == 1 ? fmt::format("key {}", keys.first)
                         : fmt::format("keys {} to {}", keys.first, keys.end() - 1);
}

class ResidualSolver {
 public:
  ResidualSolver(Trials& trials, Faults& faults)
      : trials_(trials), faults_(faults), problem_(trials.problem()) {}

  void propose() {
    const std::vector<const Witness*> anchors = trials_.anchors(3);
    for (const Witness* anchor : anchors) {
      edge(*anchor, true);
      edge(*anchor, false);
      factor(*anchor);
    }
    for (const Witness* anchor : anchors) {
      one_block(*anchor, 1);
      for (const std::int64_t size : block_sizes) one_block(*anchor, size);
    }
    if (!anchors.empty()) scale(anchors);
  }

 private:
  Fault& add(std::string id, std::string message) {
    return faults_.emplace_back(trials_.fault(std::move(id), std::move(message)));
  }

  // Takes the keys one at a time from the side that is right, and stops where the row comes nearest.
  [[nodiscard]] std::int64_t best_edge(const Witness& anchor, bool is_end) {
    const Terms& terms = anchor.right;
    const std::int64_t keys = problem_.keys();
    std::vector<double> addends(keys);
    problem_.read_mask(terms.query, 0, addends);
    RowValues values(problem_.values_of(terms.query));
    std::vector<double> row(problem_.columns());
    std::int64_t best = is_end ? terms.band.first : terms.band.end();
    double least = squared_distance(anchor.got, trials_.shown(row));
    double maximum = hidden;
    double sum = 0;
    for (std::int64_t key = is_end ? best : best - 1; key >= 0 && key < keys; key += is_end ? 1 : -1) {
      const double score = terms.products[key] * terms.scale + addends[key];
      if (score == hidden) continue;
      const double weight = std::exp(std::min(score - maximum, 0.0));
      sum = sum * std::exp(std::min(maximum - score, 0.0)) + weight;
      maximum = std::max(maximum, score);
      const std::span<const double> value = values[key];
      for (std::size_t d = 0; d < row.size(); ++d) row[d] += (value[d] - row[d]) * (weight / sum);
      if (const double distance = squared_distance(anchor.got, trials_.shown(row)); distance < least) {
        least = distance;
        best = is_end ? key + 1 : key;
      }
    }
    trials_.budget().spend(3 * static_cast<double>(keys * problem_.columns()));
    return best;
  }

  void edge(const Witness& anchor, bool is_end) {
    const Query& query = anchor.right.query;
    const std::int64_t own = is_end ? anchor.right.band.end() : anchor.right.band.first;
    const std::int64_t found = best_edge(anchor, is_end);
    // A key with little weight hardly shows, so the true edge may lie a little to either side.
    for (const std::int64_t place : {found, found - 1, found + 1, (found + 8) / 16 * 16}) {
      if (place == own || place < 0 || place > problem_.keys()) continue;
      const std::int64_t more = is_end ? place - own : own - place;
      const auto lose_keys = [&] {
        if (is_end) cut_end(place, place - problem_.kv_lengths[query.batch]);
        if (!is_end && more < 0) drop({0, place});
      };
      // Where both fit, as with a single row, a mask is likelier to be off by a little, and a loop by a lot.
      if (more < -2) lose_keys();
      move_edge(is_end, more,
                is_end ? place - 1 - problem_.diagonal(query) : problem_.diagonal(query) - place);
      if (more >= -2) lose_keys();
    }
  }

  void move_edge(bool is_end, std::int64_t more, std::int64_t side) {
    const std::string amount =
        fmt::format("{} too {}", counted(std::abs(more), "key"), more > 0 ? "many" : "few");
    if (is_end && problem_.right) {
      const std::string_view where = problem_.right == 0 ? "diagonal" : "window's right edge";
      add("wrong-mask", fmt::format("each row sees {} at the {}", amount, where)).problem.right = side;
    } else if (!is_end && problem_.left) {
      Fault& fault = add("wrong-mask", fmt::format("each row sees {} at the window's left edge", amount));
      fault.problem.left = side;
      if (side >= 0) fault.flags = fmt::format("--window-left {}", side);
    }
  }

  void cut_end(std::int64_t place, std::int64_t more) {
    if (more > 0) {
      for (std::int64_t& length :
           add("wrong-padding", fmt::format("each batch reads {} beyond its length", counted(more, "key")))
               .problem.kv_lengths)
        length = std::min(length + more, problem_.keys());
      return;
    }
    if (more == 0) return;
    const auto cut = [&](const std::string& message, const std::function<std::int64_t(std::int64_t)>& kept) {
      add("missing-terms", message).on_scores = [&problem = problem_, kept](Terms& terms) {
        std::fill(terms.scores.begin() + std::clamp<std::int64_t>(kept(problem.kv_lengths[terms.query.batch]),
                                                                  0, problem.keys()),
                  terms.scores.end(), hidden);
      };
    };
    for (const std::int64_t size : block_sizes) {
      if (place % size == 0 && -more <= size)
        cut(fmt::format("the last block of {} keys is left out", size),
            [=](std::int64_t length) { return (length - 1) / size * size; });
    }
    cut(fmt::format("the last {} left out", more == -1 ? "key is" : fmt::format("{} keys are", -more)),
        [=](std::int64_t length) { return length + more; });
    cut(fmt::format("the keys from {} on are left out", place), [=](std::int64_t) { return place; });
  }

  void drop(Span keys) {
    add("missing-terms", fmt::format("the sum leaves out {}", keys_text(keys))).on_scores =
        [keys](Terms& terms) { std::fill_n(terms.scores.begin() + keys.first, keys.count, hidden); };
  }

  void factor(const Witness& anchor) {
    const Terms& terms = anchor.right;
    const std::span<const double> right = trials_.shown(terms.output);
    const double ratio = dot(anchor.got, right) / dot(right, right);
    if (!std::isfinite(ratio) || ratio == 0) return;
    const double simple = diagnose::simplest_near(ratio, std::abs(ratio) * trials_.precision().output / 8);
    add("constant-factor", fmt::format("the output is {:.5g} times what it should be", simple)).on_weights =
        [simple](Terms& other) {
          for (double& weight : other.weights) weight *= simple;
        };
    const double surplus = terms.sum * (1 / ratio - 1);
    const auto add_to_sum = [&](std::string id, std::string message, double amount, bool is_absolute) {
      add(std::move(id), std::move(message)).on_weights = [=](Terms& other) {
        const double sum = other.sum + amount * (is_absolute ? std::exp(-other.maximum) : 1);
        for (double& weight : other.weights) weight *= other.sum / sum;
      };
    };
    if (const double keys = std::round(surplus * std::exp(terms.maximum)); keys >= 1 && keys < 1e6)
      add_to_sum(
          "wrong-padding",
          fmt::format(
              "each row's sum counts about {} keys of padding, which score 0 in place of minus infinity",
              keys),
          keys, true);
    if (surplus > 0) {
      const double amount = diagnose::simplest_near(surplus, terms.sum * trials_.precision().output / 4);
      add_to_sum("extra-terms",
                 fmt::format("each row's sum is {:.3g} too large, as if it did not start from zero", amount),
                 amount, false);
    }
  }

  // A block's weight moves the row along the block's own part of it, with or without the row's sum.
  void one_block(const Witness& anchor, std::int64_t size) {
    const Terms& terms = anchor.right;
    RowValues values(problem_.values_of(terms.query));
    const std::span<const double> right = trials_.shown(terms.output);
    const std::int64_t columns = problem_.columns();
    std::vector<double> residual(anchor.got);
    for (std::size_t d = 0; d < residual.size(); ++d) residual[d] -= right[d];
    Span best;
    double nearest = 0;
    for (std::int64_t first = 0; first < problem_.keys() && size < problem_.keys(); first += size) {
      const Span block{first, std::min(size, problem_.keys() - first)};
      std::vector<double> part = part_of_row(terms, values, block);
      // Less what lies along the row itself, which a change of the sum adds.
      const double along = dot(trials_.shown(part), right) / dot(right, right);
      for (std::int64_t d = 0; d < columns; ++d) part[d] -= along * terms.output[d];
      const double overlap =
          std::abs(dot(trials_.shown(part), residual)) / diagnose::rms_of(trials_.shown(part));
      if (overlap > nearest && std::isfinite(overlap)) std::tie(nearest, best) = std::pair(overlap, block);
    }
    trials_.budget().spend(static_cast<double>(problem_.keys() * columns) * (size == 1 ? 6 : 1));
    if (best.count == 0) return;
    reweigh_block(best);
    stale_block(best, size);
  }

  void reweigh_block(Span block) {
    drop(block);
    add("extra-terms", fmt::format("the sum counts {} twice", keys_text(block))).on_scores =
        [block](Terms& terms) {
          for (std::int64_t key = block.first; key < block.end(); ++key)
            terms.scores[key] += std::numbers::ln2;
        };
    for (const double times : {0, 2}) {
      add(times == 0 ? "missing-terms" : "extra-terms",
          fmt::format("the output {} {}{}, but the row's sum is right", times == 0 ? "leaves out" : "counts",
                      keys_text(block), times == 0 ? "" : " twice"))
          .on_weights = [block, times](Terms& terms) {
        for (std::int64_t key = block.first; key < block.end(); ++key) terms.weights[key] *= times;
      };
    }
  }

  void stale_block(Span block, std::int64_t size) {
    for (const std::int64_t back : {size, 2 * size, -size, -2 * size}) {
      if (size == 1 || block.first - back < 0 || block.end() - back > problem_.keys()) continue;
      // The block that stands out may be the one that is lost, or the one that is read twice.
      for (const auto& [lost, source] :
           {std::pair(block.first, block.first - back), std::pair(block.first - back, block.first)}) {
        const auto stale = [=](std::int64_t key) {
          return key >= lost && key < lost + block.count ? key - lost + source : key;
        };
        for (const auto& [set, names] : {std::pair(1, "V"), std::pair(2, "K"), std::pair(3, "K and V")}) {
          Fault& fault = add("stale-terms", fmt::format("for {}, the kernel reads the {} of {}, as from a "
                                                        "stage of the pipeline that is not yet refilled",
                                                        keys_text({lost, block.count}), names,
                                                        keys_text({source, block.count})));
          if ((set & 1) != 0) fault.value_of = stale;
          if ((set & 2) != 0) fault.key_of = stale;
        }
      }
    }
  }

  // A coarse scan of the scale's logarithm, and then ever finer ones around the best.
  void scale(const std::vector<const Witness*>& anchors) {
    Fault trial = trials_.fault("wrong-scale", "");
    const auto distance = [&](double octaves) {
      trial.problem.scale = static_cast<float>(problem_.scale * std::exp2(octaves));
      double sum = 0;
      for (const Witness* anchor : anchors)
        sum += std::log(
            squared_distance(anchor->got, trials_.shown(trials_.run(trial, anchor->right.query).output)) +
            1e-300);
      return sum;
    };
    double best = 0;
    double least = distance(0);
    for (int round = 0; round < 20 && trials_.budget().allows_more(); ++round) {
      const double centre = best;
      for (int step = round == 0 ? -8 : -1; step <= (round == 0 ? 8 : 1); ++step) {
        const double octaves = centre + std::ldexp(step, -round);
        if (const double found = step == 0 ? least : distance(octaves); found < least)
          std::tie(least, best) = std::pair(found, octaves);
      }
    }
    trial.problem.scale = static_cast<float>(problem_.scale * std::exp2(best));
    trial.message = fmt::format("the scores are scaled by about {:.5g} in place of {:.6g}",
                                trial.problem.scale, problem_.scale);
    faults_.push_back(trial);
  }

  Trials& trials_;
  Faults& faults_;
  const Problem& problem_;
};

}  // namespace

void propose_from_residual(Trials& trials, Faults& faults) { ResidualSolver(trials, faults).propose(); }

}  // namespace lastbit::internal::sdpa
