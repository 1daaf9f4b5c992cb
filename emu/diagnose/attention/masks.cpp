// Faults in which keys a row sees, and in what is added to their scores.
#include <fmt/core.h>

#include <cmath>
#include <numbers>

#include "diagnose/attention/trial.hpp"
#include "kernel/setup.hpp"
#include "support/integer.hpp"
#include "support/text.hpp"

namespace lastbit::internal::sdpa {
namespace {

// Makes a row see these keys, as far as its lengths and its mask let it.
void see_only(Terms& terms, const Problem& problem, std::int64_t first, std::int64_t end) {
  const std::int64_t length = problem.kv_lengths[terms.query.batch];
  first = std::clamp<std::int64_t>(first, 0, length);
  end = std::clamp(end, first, length);
  std::ranges::fill(terms.scores, hidden);
  problem.read_mask(terms.query, first, std::span(terms.scores).subspan(first, end - first));
  for (std::int64_t key = first; key < end; ++key) terms.scores[key] += terms.products[key] * terms.scale;
}

// Gives a hidden key within the length this score, or this much beside its own.
void replace_hidden(Terms& terms, const Problem& problem, double value, bool adds) {
  for (std::int64_t key = 0; key < problem.kv_lengths[terms.query.batch]; ++key) {
    if (terms.scores[key] == hidden)
      terms.scores[key] = adds ? static_cast<float>(terms.products[key] * terms.scale + value) : value;
  }
}

class MaskProposer {
 public:
  MaskProposer(Trials& trials, Faults& faults)
      : trials_(trials), faults_(faults), problem_(trials.problem()) {}

  void propose() {
    diagonals();
    lengths_in_blocks();
    if (problem_.left || problem_.right) edges_of_blocks();
    padding();
    if (problem_.mask) given_mask();
    if (problem_.has_bias()) bias();
    stand_ins();
  }

 private:
  Fault& add(std::string id, std::string message, std::string flags = {}) {
    faults_.push_back(trials_.fault(std::move(id), std::move(message)));
    faults_.back().flags = std::move(flags);
    return faults_.back();
  }
  Problem& mask(std::string message, std::string flags = {}) {
    return add("wrong-mask", std::move(message), std::move(flags)).problem;
  }

  void diagonals() {
    const auto [left, right] = std::pair(problem_.left, problem_.right);
    const std::string_view other = problem_.top_left ? "bottom-right" : "top-left";
    if (left || right) {
      mask(fmt::format("the mask is aligned at the {}, where a row's diagonal is key {}", other,
                       problem_.top_left ? "row + T - S" : "row and not key row + T - S"),
           fmt::format("--align {}", other))
          .top_left = !problem_.top_left;
      add("wrong-mask", "the diagonal follows the padded lengths, not each batch's own").on_scores =
          [&problem = problem_](Terms& terms) {
            const std::int64_t diagonal = terms.query.row + problem.keys() - problem.rows();
            see_only(terms, problem, problem.left ? diagonal - *problem.left : 0,
                     problem.right ? diagonal + *problem.right + 1 : problem.keys());
          };
      Problem& turned = mask("the mask is mirrored: what it says of the left is applied to the right");
      std::swap(turned.left, turned.right);
      Problem& open = mask(left ? "neither side of the window is applied" : "the causal mask is not applied");
      open.left = open.right = std::nullopt;
    }
    if (left && right) {
      mask("the left side of the sliding window is not applied").left = std::nullopt;
      mask("the right side of the window, or the causal mask, is not applied").right = std::nullopt;
      for (const std::int64_t shift : {1, -1}) {
        Problem& wider =
            mask(fmt::format("each side of the window has one key too {}", shift > 0 ? "many" : "few"));
        wider.left = *left + shift;
        wider.right = *right + shift;
        Problem& moved =
            mask(fmt::format("the window lies one key too far to the {}", shift > 0 ? "right" : "left"));
        moved.left = *left - shift;
        moved.right = *right + shift;
      }
    }
    for (const bool top_left : {false, true}) {
      if (right == 0) break;
      Problem& causal = mask("a causal mask is applied, although none was stated",
                             top_left ? "--causal --align top-left" : "--causal");
      causal.right = 0;
      causal.top_left = top_left;
    }
  }

  void lengths_in_blocks() {
    for (const std::int64_t size : block_sizes) {
      add("missing-terms",
          fmt::format("the last block of {} keys is left out, because it is not whole", size))
          .on_scores = [&problem = problem_, size](Terms& terms) {
        std::fill(terms.scores.begin() + problem.kv_lengths[terms.query.batch] / size * size,
                  terms.scores.end(), hidden);
      };
      if (std::ranges::min(problem_.kv_lengths) == problem_.keys()) continue;
      for (std::int64_t& length :
           add("wrong-padding",
               fmt::format("each batch's length is rounded up to whole blocks of {} keys", size))
               .problem.kv_lengths)
        length = std::min(round_up(length, size), problem_.keys());
    }
  }

  void edges_of_blocks() {
    constexpr std::array<std::string_view, 4> words{"the block on the diagonal is not masked",
                                                    "the block on the diagonal is skipped",
                                                    "the block at the window's left edge is not masked",
                                                    "the block at the window's left edge is skipped"};
    for (const std::int64_t size : block_sizes) {
      for (std::size_t form = 0; form < (problem_.left ? 4 : 2); ++form) {
        add("wrong-mask", fmt::format("in blocks of {} keys, {}", size, words[form])).on_scores =
            [&problem = problem_, size, form](Terms& terms) {
              std::array<std::int64_t, 2> ends{terms.band.end(), terms.band.first};
              std::int64_t& end = ends[form / 2];
              end = form == 0 || form == 3 ? round_up(end, size) : (end - (form == 1 ? 1 : 0)) / size * size;
              see_only(terms, problem, ends[1], ends[0]);
            };
      }
    }
  }

  void padding() {
    if (std::ranges::min(problem_.kv_lengths) < problem_.keys()) {
      std::ranges::fill(
          add("wrong-padding", "the keys' lengths are ignored, so their padding counts").problem.kv_lengths,
          problem_.keys());
      std::ranges::fill(add("wrong-padding", "every batch uses the first batch's length").problem.kv_lengths,
                        problem_.kv_lengths[0]);
    }
    for (const std::int64_t size : block_sizes) {
      const std::string lead = fmt::format("the last block of {} keys is not masked, and its padding", size);
      const auto spare = [&problem = problem_, size](const Terms& terms) {
        const std::int64_t length = problem.kv_lengths[terms.query.batch];
        const std::int64_t end =
            std::min(round_up(length, size),
                     problem.right ? problem.diagonal(terms.query) + *problem.right + 1 : length + size);
        return static_cast<double>(std::max<std::int64_t>(end - length, 0));
      };
      add("wrong-padding", lead + " scores 0 in place of minus infinity").on_weights = [spare](Terms& terms) {
        const double factor =
            spare(terms) > 0 ? terms.sum / (terms.sum + spare(terms) * std::exp(-terms.maximum)) : 1;
        for (double& weight : terms.weights) weight *= factor;
      };
      add("wrong-padding", lead + " repeats the last key").on_scores = [&problem = problem_,
                                                                        spare](Terms& terms) {
        if (terms.band.count > 0)
          terms.scores[problem.kv_lengths[terms.query.batch] - 1] += std::log1p(spare(terms));
      };
      if (problem_.right || problem_.left || problem_.mask) continue;
      read_on(add("wrong-padding", lead + " is whatever follows in memory").problem, size);
    }
  }

  // Lengthens K and V to whole blocks, with the rows that follow each head in a contiguous tensor.
  static void read_on(Problem& problem, std::int64_t size) {
    const std::int64_t keys = round_up(problem.keys(), size);
    if (keys > problem.keys() && std::max(problem.k.size(), problem.v.size()) > 1 << 18) return;
    for (Tensor* operand : {&problem.k, &problem.v}) {
      Shape shape = operand->shape();
      if (keys == shape[2]) continue;
      const Shape strides = row_major_strides(shape);
      shape[2] = keys;
      *operand = overrun(*operand, shape, strides);
    }
    for (std::int64_t& length : problem.kv_lengths) length = round_up(length, size);
  }

  void given_mask() {
    const std::string id = problem_.has_bias() ? "bias" : "wrong-mask";
    const Tensor& given = *problem_.mask;
    const auto with_strides = [&](const std::string& message, const Shape& strides) {
      if (strides != given.strides())
        add(id, message).problem.mask = restrided(given, given.shape(), strides);
    };
    const Shape& own = given.strides();
    add(id, "the given mask is not applied").problem.mask.reset();
    with_strides("every head reads the mask of head 0", {own[0], 0, own[2], own[3]});
    with_strides("every batch reads the mask of batch 0", {0, own[1], own[2], own[3]});
    with_strides("every batch and head reads the first mask", {0, 0, own[2], own[3]});
    with_strides("every row reads the mask's first row", {own[0], own[1], 0, own[3]});
    if (problem_.rows() == problem_.keys())
      with_strides("the mask is read transposed", {own[0], own[1], own[3], own[2]});
    if (problem_.has_bias()) return;
    add(id, "the mask is inverted: the keys that it keeps are hidden").on_scores = [](Terms& terms) {
      for (std::int64_t key = terms.band.first; key < terms.band.end(); ++key)
        terms.scores[key] = terms.addends[key] == hidden ? terms.products[key] * terms.scale : hidden;
    };
    add(id, "the mask's zeros and ones are added to the scores").on_scores = [](Terms& terms) {
      for (std::int64_t key = terms.band.first; key < terms.band.end(); ++key)
        terms.scores[key] = terms.products[key] * terms.scale + (terms.addends[key] == hidden ? 0 : 1);
    };
  }

  void bias() {
    const std::array<std::pair<double, std::string_view>, 7> forms{{
        {problem_.scale, "is added before the scale, which then multiplies it too"},
        {std::numbers::ln2, "is added to scores in base 2 without its factor of log2(e)"},
        {std::numbers::log2e, "is multiplied by log2(e) once too often"},
        {1 / problem_.scale, "is divided by the scale once too often"},
        {2, "is added twice"},
        {-1, "is subtracted"},
        {0, "only hides keys: its finite values are lost"},
    }};
    for (const auto& [factor, words] : forms) {
      add("bias", fmt::format("the bias {}", words)).on_scores = [factor](Terms& terms) {
        for (std::size_t key = 0; key < terms.scores.size(); ++key) {
          if (terms.addends[key] != hidden) terms.scores[key] += (factor - 1) * terms.addends[key];
        }
      };
    }
  }

  void stand_ins() {
    const bool all_empty =
        std::ranges::all_of(trials_.anchors(24), [](const Witness* one) { return one->right.sum == 0; });
    for (const double value : {-1e30, -1e6, -5e4, -1e4, -1e3, -100.0, -30.0, -10.0, 0.0}) {
      for (const bool adds : {false, true}) {
        if (adds && value == 0) continue;
        const std::string message =
            all_empty ? "a row that sees no key averages the hidden ones, since a finite number stands for "
                        "minus infinity"
                      : fmt::format("a hidden key's score is {} {:g}, in place of minus infinity",
                                    adds ? "lowered by" : "set to", adds ? -value : value);
        add(all_empty ? "masked-row" : "wrong-mask", message).on_scores =
            [&problem = problem_, value, adds](Terms& terms) { replace_hidden(terms, problem, value, adds); };
      }
    }
    add("wrong-mask",
        "the scores are multiplied by the mask, so a hidden key scores 0, and so does the padding")
        .on_scores = [](Terms& terms) { std::ranges::replace(terms.scores, hidden, 0.0); };
    add("wrong-mask", "the mask is applied after the softmax, so hidden keys count in each row's sum")
        .on_weights = [&problem = problem_](Terms& terms) {
      double sum = terms.sum;
      for (std::int64_t key = 0; key < problem.kv_lengths[terms.query.batch]; ++key)
        sum += terms.scores[key] == hidden ? std::exp(terms.products[key] * terms.scale - terms.maximum) : 0;
      for (double& weight : terms.weights) weight *= terms.sum / sum;
    };
  }

  Trials& trials_;
  Faults& faults_;
  const Problem& problem_;
};

}  // namespace

void propose_masks(Trials& trials, Faults& faults) { MaskProposer(trials, faults).propose(); }

}  // namespace lastbit::internal::sdpa
