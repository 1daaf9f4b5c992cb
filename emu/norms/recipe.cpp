#include "norms/recipe.hpp"

#include <fmt/core.h>

#include <array>

#include "support/text.hpp"

namespace lastbit::norms {
namespace {

using Merge = Order::Merge;

template <typename Choice, std::size_t Count>
std::string phrase(Choice choice, const std::array<std::string_view, Count>& phrases) {
  return std::string(phrases.at(static_cast<std::size_t>(choice)));
}

void add_softmax_sums(const Problem& problem, Sums sums, std::vector<Sums>& list) {
  using enum Sums::Exp;
  const Order& order = sums.order;
  // Each online order computes its exponentials anew, so only the usual ones are tried.
  const bool is_usual = order.tile > 0 || order.lanes == 1 ||
                        (order.lanes == 32 && order.merge == Merge::halves) ||
                        (order.merge == Merge::warps && order.run == 1);
  for (const Sums::Exp exp : {rounded, cuda_expf, ex2_of_difference, ex2_fused, ex2_unfused}) {
    if (sums.wide && exp != rounded) return;
    sums.exp = exp;
    list.push_back(sums);
    if (!problem.casts.empty() && order.lanes == 0 && order.tile == 0) {
      list.push_back(sums);
      list.back().of_cast_terms = true;
    }
    if (!is_usual || exp > ex2_of_difference) continue;
    list.push_back(sums);
    list.back().form = Sums::Form::online;
  }
}

void add_norm_sums(const Problem& problem, Sums sums, std::vector<Sums>& list) {
  using enum Sums::Form;
  for (const Sums::Form form : {two_pass, one_pass, welford}) {
    if (form != two_pass && problem.kind == Kind::rms_norm) return;
    for (const bool fused : {false, true}) {
      for (const bool by_reciprocal : {false, true}) {
        if (by_reciprocal && std::has_single_bit(std::uint64_t(problem.n))) continue;
        if (fused && sums.order.lanes == 0 && form != one_pass) continue;
        sums.form = form;
        sums.fused = fused;
        sums.by_reciprocal = by_reciprocal;
        list.push_back(sums);
      }
    }
  }
}

bool applies(const Problem& problem, const Finish& finish) {
  using enum Finish::Form;
  const Casts& casts = finish.casts;
  const bool divides = finish.inverse == Finish::Inverse::division;
  const bool centred = problem.kind == Kind::layer_norm;
  switch (finish.form) {
    case stepwise: return true;
    case fused: return problem.has_bias && problem.has_weight && !casts.product;
    case weight_first: return problem.has_weight && !casts.normalized;
    case scaled_weight: return problem.has_weight && !casts.normalized && !divides;
    case folded: return centred && !divides;
    case folded_weight: return centred && !divides && !casts.normalized && !casts.product;
  }
  return false;
}

}  // namespace

std::vector<Order> known_orders(std::int64_t n) {
  std::vector<Order> orders{
      {.lanes = 0}, {.lanes = 1}, {.lanes = 0, .merge = Merge::neighbours}, {.merge = Merge::numpy}};
  const auto offer = [&](std::int64_t lanes, std::int64_t run, Merge merge) {
    // With fewer terms, the order is one that is listed already.
    const bool is_tree = run == 1 && lanes >= n && merge <= Merge::neighbours;
    if (lanes * run < 2 * n && !is_tree) orders.push_back({lanes, run, merge});
  };
  for (const std::int64_t run : {1, 2, 4, 8}) {
    for (const Merge merge : {Merge::halves, Merge::neighbours}) offer(32, run, merge);
  }
  for (std::int64_t lanes = 64; lanes <= 1024; lanes *= 2) {
    for (const std::int64_t run : {1, 4, 8}) {
      for (const Merge merge : {Merge::warps, Merge::halves}) offer(lanes, run, merge);
      if (lanes > 64) offer(lanes, run, Merge::warps_in_turn);
    }
  }
  for (const std::int64_t lanes : {4, 8, 16}) {
    for (const Merge merge : {Merge::halves, Merge::in_turn}) offer(lanes, 1, merge);
  }
  for (std::int64_t tile = 32; tile <= 4096 && tile < n; tile *= 2)
    orders.push_back({.lanes = 0, .tile = tile});
  return orders;
}

std::vector<Sums> known_sums(const Problem& problem) {
  std::vector<Sums> list;
  const bool wide = problem.work == formats::f64;
  for (const Order& order : known_orders(problem.n))
    (problem.is_softmax() ? add_softmax_sums : add_norm_sums)(problem, {.wide = wide, .order = order}, list);
  if (!wide) list.push_back({.wide = true, .order = {.lanes = 0}});
  return list;
}

std::vector<Casts> legal_casts(const Problem& problem) {
  std::vector<Casts> list{{}};
  for (const Format& format : problem.casts) {
    const bool is_last =
        problem.kind != Kind::softmax && !problem.has_weight && !problem.has_bias && format == problem.out;
    for (unsigned choice = 1; choice < 8; ++choice) {
      const Casts casts{format, (choice & 1U) != 0, (choice & 2U) != 0, (choice & 4U) != 0};
      const bool has_product = problem.has_bias && problem.has_weight;
      if ((casts.normalized && is_last) || (casts.product && !has_product) ||
          (casts.operands && !problem.has_wider_operands))
        continue;
      list.push_back(casts);
    }
  }
  return list;
}

std::vector<Finish> known_finishes(const Problem& problem, std::span<const Casts> casts) {
  using enum Finish::Inverse;
  const auto inverses = problem.is_softmax() ? std::vector{reciprocal, division, approximate, logarithm}
                                             : std::vector{reciprocal, rsqrt, division, approximate, triton};
  std::vector<Finish> list;
  for (const Casts& chosen : casts) {
    for (const Finish::Inverse inverse : inverses) {
      if (problem.work == formats::f64 && (inverse == approximate || inverse == triton)) continue;
      if (inverse == logarithm && chosen.normalized) continue;
      for (int form = 0; form <= static_cast<int>(Finish::Form::folded_weight); ++form) {
        const Finish finish{inverse, static_cast<Finish::Form>(form), chosen};
        if (applies(problem, finish)) list.push_back(finish);
      }
    }
  }
  return list;
}

std::string describe(const Order& order) {
  if (order.merge == Merge::numpy) return "NumPy's pairwise sum";
  if (order.lanes == 1) return "one sum from first to last";
  const std::string merge = phrase(
      order.merge,
      std::to_array<std::string_view>({"by halves", "by neighbours", "in turn",
                                       "in each warp and then by halves", "in each warp and then in turn"}));
  if (order.tile > 0) return fmt::format("a tree in each tile of {}", order.tile);
  if (order.lanes == 0) return "a tree that adds " + merge;
  return fmt::format("{} lanes{} that merge {}", order.lanes,
                     order.run > 1 ? fmt::format(" of {} terms at a time", order.run) : "", merge);
}

std::string describe(const Problem& problem, const Casts& casts) {
  if (!casts.format) return "";
  std::vector<std::string> places;
  if (casts.operands) places.emplace_back(problem.has_bias ? "of the weight and the bias" : "of the weight");
  if (casts.normalized)
    places.emplace_back(problem.is_softmax() ? "of the exponentials" : "before the weight");
  if (casts.product) places.emplace_back("before the bias");
  return fmt::format("a cast to {} {}", casts.format->name, internal::join(places, " and "));
}

std::vector<std::string> phrases_of(const Problem& problem, const Recipe& recipe) {
  using Phrases = std::array<std::string_view, 6>;
  const auto& [sums, finish] = recipe;
  std::vector<std::string> phrases{describe(problem, finish.casts), sums.wide && problem.work != formats::f64
                                                                        ? "f64 arithmetic"
                                                                        : describe(sums.order)};
  if (problem.is_softmax()) {
    phrases.emplace_back(sums.form == Sums::Form::online ? "an online maximum" : "");
    phrases.emplace_back(sums.of_cast_terms ? "a sum of the cast exponentials" : "");
    phrases.push_back(phrase(
        sums.exp,
        Phrases{"a correctly rounded exp", "CUDA's expf", "ex2.approx((x - max) * log2(e))",
                "ex2.approx(fma(x, log2(e), -max * log2(e)))", "ex2.approx(x * log2(e) - max * log2(e))"}));
    phrases.push_back(
        phrase(finish.inverse, Phrases{"a product with 1 / sum", "a division by the sum",
                                       "a product with rcp.approx(sum)", "", "", "exp(x - lse)"}));
    return phrases;
  }
  if (problem.kind == Kind::layer_norm)
    phrases.push_back(phrase(sums.form, Phrases{"two passes", "one pass", "Welford's updates"}));
  phrases.emplace_back(sums.fused ? "fused squares" : "");
  phrases.emplace_back(sums.by_reciprocal ? "a product with 1 / n" : "");
  phrases.push_back(
      phrase(finish.inverse, Phrases{"a product with 1 / sqrt", "a division by sqrt", "rsqrt.approx",
                                     "a correctly rounded rsqrt", "div.full(1, sqrt.approx)"}));
  phrases.push_back(phrase(
      finish.form, Phrases{"", "the bias by an fma", "the weight first", "a factor for each weight",
                           "a folded scale and shift", "a scale and shift with the weight folded in"}));
  return phrases;
}

}  // namespace lastbit::norms
