// Faults in the softmax itself: its scale, its running maximum, and the merge of its splits.
#include <fmt/core.h>

#include <cmath>
#include <numbers>

#include "diagnose/attention/trial.hpp"
#include "support/integer.hpp"

namespace lastbit::internal::sdpa {
namespace {

// One block or split of a row.
struct Piece {
  Span keys;
  double maximum = hidden;
  double weight = 0;  // Its true share of the row.
};

std::vector<Piece> pieces_of(const Terms& terms, std::int64_t size) {
  std::vector<Piece> pieces;
  for (std::int64_t first = 0; first < std::ssize(terms.scores); first += size) {
    Piece piece{{first, std::min(size, std::ssize(terms.scores) - first)}};
    for (std::int64_t key = first; key < piece.keys.end(); ++key) {
      piece.maximum = std::max(piece.maximum, terms.scores[key]);
      piece.weight += terms.weights[key];
    }
    if (piece.maximum != hidden) pieces.push_back(piece);
  }
  return pieces;
}

// The sum of exp(score - the piece's own maximum), which cannot underflow as its share can.
double own_sum(const Terms& terms, const Piece& piece) {
  double sum = 0;
  for (std::int64_t key = piece.keys.first; key < piece.keys.end(); ++key)
    sum += std::exp(terms.scores[key] - piece.maximum);
  return sum;
}

void weigh_piece(Terms& terms, const Piece& piece, double factor) {
  for (std::int64_t key = piece.keys.first; key < piece.keys.end(); ++key)
    terms.weights[key] = factor * std::exp(terms.scores[key] - piece.maximum);
}

// Each power is what a kernel raises the right rescale factor to: 1 if it is right, and 0 if it is missing.
struct Rescaling {
  std::string_view words;
  double of_output = 1;
  double of_sum = 1;
  double threshold = std::numeric_limits<double>::infinity();  // A larger rise is rescaled rightly.
  bool is_late = false;   // The factor is applied after the block is added.
  bool is_local = false;  // The maximum is each block's own.
};

constexpr double ln2 = std::numbers::ln2;
constexpr std::array rescalings{
    Rescaling{"the output is not rescaled when the maximum rises", 0, 1},
    Rescaling{"the row's sum is not rescaled when the maximum rises", 1, 0},
    Rescaling{"neither the output nor the row's sum is rescaled when the maximum rises", 0, 0},
    Rescaling{.words = "each block uses its own maximum, and nothing is rescaled",
              .of_output = 0,
              .of_sum = 0,
              .is_local = true},
    Rescaling{"a small rise of the maximum skips the rescale, but p uses the new maximum", 0, 0, 8 * ln2},
    Rescaling{"a small rise of the maximum skips the output's rescale, but p uses the new maximum", 0, 1,
              8 * ln2},
    Rescaling{"the rescale factor is inverted", -1, -1},
    Rescaling{"the output's rescale factor is inverted", -1, 1},
    Rescaling{"the output is rescaled twice", 2, 1},
    Rescaling{"the rescale factor uses exp2 where p uses exp", ln2, ln2},
    Rescaling{"the rescale factor uses exp where p uses exp2", 1 / ln2, 1 / ln2},
    Rescaling{.words = "the output is rescaled after the block is added, not before", .is_late = true},
};

void rescale_wrongly(Terms& terms, std::int64_t size, bool backward, const Rescaling& form) {
  std::vector<Piece> pieces = pieces_of(terms, size);
  if (backward) std::ranges::reverse(pieces);
  std::vector<double> logs(pieces.size());  // Of each piece's factor, less `shift`.
  double shift = 0;
  double maximum = pieces[0].maximum;
  double sum = 0;
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    const double rise =
        form.is_local ? pieces[i].maximum - maximum : std::max(pieces[i].maximum - maximum, 0.0);
    const bool is_right = rise > form.threshold;
    maximum += rise;
    shift -= rise * (is_right ? 1 : form.of_output);
    logs[i] = pieces[i].maximum - maximum - shift - (form.is_late ? rise : 0);
    sum = sum * std::exp(-rise * (is_right ? 1 : form.of_sum)) +
          own_sum(terms, pieces[i]) * std::exp(pieces[i].maximum - maximum);
  }
  for (std::size_t i = 0; i < pieces.size(); ++i)
    weigh_piece(terms, pieces[i], std::exp(logs[i] + shift) / sum);
}

// A split's weight is exp(of_maximum * its maximum + of_sum * the logarithm of its sum).
struct Merging {
  std::string_view words;
  double of_maximum = 0;
  double of_sum = 0;
  bool divides = true;
};

constexpr std::array mergings{
    Merging{"are averaged without weights"},
    Merging{.words = "are added without weights", .divides = false},
    Merging{"are weighted rightly, but the weights are not divided by their sum", 1, 1, false},
    Merging{"are weighted by exp2 of their LSE, which is in base e", ln2, ln2},
    Merging{"are weighted by exp of their LSE, which is in base 2", 1 / ln2, 1 / ln2},
    Merging{"are weighted by their maxima alone, without their sums", 1, 0},
    Merging{"are weighted by their sums alone, which belong to different maxima", 0, 1},
};

void merge_wrongly(Terms& terms, std::int64_t size, const Merging& form) {
  const std::vector<Piece> pieces = pieces_of(terms, size);
  double total = 0;
  double largest = 0;
  for (const Piece& piece : pieces) {
    const double sum = own_sum(terms, piece);
    const double weight =
        std::exp(form.of_maximum * (piece.maximum - terms.maximum) + form.of_sum * std::log(sum));
    weigh_piece(terms, piece, weight / sum);
    total += weight;
    largest = std::max(largest, weight);
  }
  for (double& weight : terms.weights) weight /= form.divides ? total : largest;
}

void propose_scales(Trials& trials, Faults& faults) {
  const Problem& problem = trials.problem();
  const double scale = problem.scale;
  const auto depth = static_cast<double>(problem.depth());
  const auto padded = static_cast<double>(std::bit_ceil(static_cast<std::uint64_t>(problem.depth())));
  const std::array<std::pair<double, std::string_view>, 10> forms{{
      {1 / std::sqrt(depth), "the stated scale is ignored for 1/sqrt(D)"},
      {1, "no scale is applied"},
      {scale * ln2, "exp2 is used without the factor log2(e)"},
      {scale / ln2, "the factor log2(e) is applied, but exp is used"},
      {scale * scale, "the scale is applied twice"},
      {1 / scale, "the scores are divided by the scale"},
      {1 / std::sqrt(padded), "D is rounded up to a power of two in the scale"},
      {1 / std::sqrt(static_cast<double>(problem.columns())), "the scale follows V's head size"},
      {0.125, "the scale is fixed at that of D = 64"},
      {1 / std::sqrt(128.0), "the scale is fixed at that of D = 128"},
  }};
  for (const auto& [used, words] : forms) {
    if (static_cast<float>(used) == problem.scale) continue;
    Fault& fault = faults.emplace_back(trials.fault(
        "wrong-scale",
        fmt::format("the scores are scaled by {:.6g} in place of {:.6g}: {}", used, scale, words)));
    fault.problem.scale = static_cast<float>(used);
    fault.flags = fmt::format("--softmax-scale {}", fault.problem.scale);
  }
}

}  // namespace

// With nothing subtracted, or too much, p underflows in f32 or in its cast.
void propose_maxima(Trials& trials, Faults& faults) {
  for (const Format& via : {trials.problem().format(), formats::f32}) {
    for (const bool sums_cast : {false, true}) {
      faults
          .emplace_back(trials.fault("missing-maximum",
                                     fmt::format("p underflows in {}: the row's maximum is not subtracted, "
                                                 "or starts from 0 and not from minus infinity",
                                                 via.name)))
          .on_weights = [via, sums_cast](Terms& terms) {
        if (terms.maximum > (via == formats::f16 ? -4 : -60)) return;
        double sum = 0;
        for (std::size_t key = 0; key < terms.weights.size(); ++key) {
          const double p = through(std::exp(terms.scores[key]), formats::f32);
          terms.weights[key] = through(p, via);
          sum += sums_cast ? terms.weights[key] : p;
        }
        for (double& weight : terms.weights) weight /= sum > 0 ? sum : 1;
      };
    }
  }
}

void propose_narrow_scores(Trials& trials, Faults& faults) {
  constexpr std::array<std::string_view, 4> places{
      "before the scale", "after the scale", "before and after the scale", "after the scale and log2(e)"};
  for (const Format& via : {formats::bf16, formats::f16}) {
    for (std::size_t place = 0; place < places.size(); ++place) {
      const std::string message = fmt::format(
          "the scores are rounded to {} {}, as in unfused code; keep them in f32", via.name, places[place]);
      faults.emplace_back(trials.fault("narrow-scores", message)).on_scores = [via, place](Terms& terms) {
        const auto rounded = [&](double x, bool does) { return does ? through(x, via) : x; };
        const double base = place == 3 ? 1 / ln2 : 1;
        for (std::size_t key = 0; key < terms.scores.size(); ++key) {
          if (terms.addends[key] == hidden) continue;
          const double scaled =
              rounded(rounded(terms.products[key], place % 2 == 0) * terms.scale * base, place == 2);
          terms.scores[key] = rounded(scaled + terms.addends[key] * base, place > 0) / base;
        }
      };
    }
  }
}

void propose_softmaxes(Trials& trials, Faults& faults) {
  propose_scales(trials, faults);
  propose_narrow_scores(trials, faults);
  faults.emplace_back(trials.fault("missing-rescale", "the output is not divided by the row's sum"))
      .on_weights = [](Terms& terms) {
    for (double& weight : terms.weights) weight *= terms.sum;
  };
  const std::int64_t keys = trials.problem().keys();

  std::vector<Rescaling> forms(rescalings.begin(), rescalings.end());
  for (const double power : {1.0, ln2})
    forms.push_back({"the rescale factor lacks the softmax scale", power / trials.problem().scale,
                     power / trials.problem().scale});
  for (const std::int64_t size : block_sizes) {
    for (const Rescaling& form : forms) {
      for (const bool backward : {false, true}) {
        if (size >= keys) continue;
        const std::string message = fmt::format("in blocks of {} keys, taken {}, {}", size,
                                                backward ? "last to first" : "first to last", form.words);
        faults.emplace_back(trials.fault("missing-rescale", message)).on_weights = [=](Terms& terms) {
          rescale_wrongly(terms, size, backward, form);
        };
      }
    }
  }
  for (const Merging& form : mergings) {
    for (const std::int64_t size : split_sizes(keys)) {
      faults
          .emplace_back(
              trials.fault("wrong-merge", fmt::format("the splits, of {} keys each, {}", size, form.words)))
          .on_weights = [=](Terms& terms) { merge_wrongly(terms, size, form); };
    }
  }
}

}  // namespace lastbit::internal::sdpa
