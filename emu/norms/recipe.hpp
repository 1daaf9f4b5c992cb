// The orders of operations that kernels are known to use.
#pragma once

#include <algorithm>
#include <bit>
#include <span>

#include "norms/problem.hpp"

namespace lastbit::norms {

/// An order of summation.
struct Order {
  enum class Merge : std::uint8_t {
    halves,         ///< The upper half of the lanes is added to the lower, as shuffles do.
    neighbours,     ///< Lanes 2i and 2i + 1.
    in_turn,        ///< First to last.
    warps,          ///< By halves in each 32 lanes, and then among those.
    warps_in_turn,  ///< By halves in each 32 lanes, and then first to last.
    numpy,          ///< NumPy's pairwise sum, which has lanes of its own.
  };

  std::int64_t lanes = 1;  ///< 0: one for each term.
  std::int64_t run = 1;    ///< The consecutive terms that a lane takes.
  Merge merge = Merge::halves;
  std::int64_t tile = 0;  ///< If not 0, each tile is summed alone, and the tiles in turn.

  friend bool operator==(const Order&, const Order&) = default;
};

/// How a row's statistics are computed.
struct Sums {
  enum class Form : std::uint8_t { two_pass, one_pass, welford, online };
  enum class Exp : std::uint8_t { rounded, cuda_expf, ex2_of_difference, ex2_fused, ex2_unfused };

  bool wide = false;  ///< In f64, and not in f32.
  Order order{};
  Form form = Form::two_pass;
  Exp exp = Exp::rounded;
  bool fused = false;          ///< A square enters its sum by an fma.
  bool by_reciprocal = false;  ///< A sum is multiplied by 1 / n.
  bool of_cast_terms = false;  ///< The exponentials are summed after their cast.
};

/// The casts that come before the last one.
struct Casts {
  std::optional<Format> format{};
  bool normalized = false;  ///< Of the row before the weight, or of the exponentials.
  bool product = false;     ///< Before the bias.
  bool operands = false;    ///< Of a weight and a bias that are wider.

  friend bool operator==(const Casts&, const Casts&) = default;
};

/// How the output follows from the statistics.
struct Finish {
  enum class Inverse : std::uint8_t { reciprocal, division, approximate, rsqrt, triton, logarithm };
  enum class Form : std::uint8_t { stepwise, fused, weight_first, scaled_weight, folded, folded_weight };

  Inverse inverse = Inverse::reciprocal;
  Form form = Form::stepwise;
  Casts casts{};
};

struct Recipe {
  Sums sums{};
  Finish finish{};
};

// Each list starts with the plainest.
[[nodiscard]] std::vector<Order> known_orders(std::int64_t n);
[[nodiscard]] std::vector<Sums> known_sums(const Problem& problem);
[[nodiscard]] std::vector<Casts> legal_casts(const Problem& problem);
[[nodiscard]] std::vector<Finish> known_finishes(const Problem& problem, std::span<const Casts> casts);

[[nodiscard]] std::string describe(const Order& order);
[[nodiscard]] std::string describe(const Problem& problem, const Casts& casts);
/// One phrase for each choice, always in the same places. That of a choice which is not there is empty.
[[nodiscard]] std::vector<std::string> phrases_of(const Problem& problem, const Recipe& recipe);

/// Sums terms in an order. `take(state, j)` adds term j to a state, and `join(a, b)` adds state b to a.
template <typename State, typename Take, typename Join>
class Reduction {
 public:
  Reduction(const Order& order, const Take& take, const Join& join)
      : order_(order), take_(take), join_(join) {}

  State operator()(std::int64_t n) {
    if (order_.merge == Order::Merge::numpy) return pairwise(0, n);
    if (order_.tile == 0) return in_lanes(0, n, order_);
    State total{};
    for (std::int64_t first = 0; first < n; first += order_.tile)
      join_(total, in_lanes(first, std::min(order_.tile, n - first), order_));
    return total;
  }

 private:
  State pairwise(std::int64_t first, std::int64_t count) {
    if (count > 128) {
      const std::int64_t half = count / 16 * 8;
      State total = pairwise(first, half);
      join_(total, pairwise(first + half, count - half));
      return total;
    }
    const std::int64_t whole = count / 8 * 8;
    State total = in_lanes(first, whole, {.lanes = 8, .merge = Order::Merge::neighbours});
    for (std::int64_t j = whole; j < count; ++j) take_(total, first + j);
    return total;
  }

  State in_lanes(std::int64_t first, std::int64_t count, const Order& order) {
    const auto lanes = order.lanes > 0 ? order.lanes : std::int64_t(std::bit_ceil(std::uint64_t(count)));
    lanes_.assign(lanes, State{});
    const int shift = std::countr_zero(std::uint64_t(order.run));
    for (std::int64_t j = 0; j < count; ++j) take_(lanes_[(j >> shift) & (lanes - 1)], first + j);
    using enum Order::Merge;
    const std::int64_t warp = order.merge == warps || order.merge == warps_in_turn ? 32 : 1;
    for (std::int64_t lane = 0; warp > 1 && lane < lanes; lane += warp) by_halves(lane, warp, 1);
    if (order.merge == neighbours) {
      for (std::int64_t step = 1; step < lanes; step *= 2) {
        for (std::int64_t lane = 0; lane < lanes; lane += 2 * step) join_(lanes_[lane], lanes_[lane + step]);
      }
    } else if (order.merge == in_turn || order.merge == warps_in_turn) {
      for (std::int64_t lane = warp; lane < lanes; lane += warp) join_(lanes_[0], lanes_[lane]);
    } else {
      by_halves(0, lanes / warp, warp);
    }
    return lanes_[0];
  }

  void by_halves(std::int64_t first, std::int64_t count, std::int64_t stride) {
    for (std::int64_t half = count / 2; half > 0; half /= 2) {
      for (std::int64_t i = 0; i < half; ++i)
        join_(lanes_[first + i * stride], lanes_[first + (i + half) * stride]);
    }
  }

  const Order& order_;
  const Take& take_;
  const Join& join_;
  std::vector<State> lanes_;
};

template <typename State, typename Take, typename Join>
State reduce(std::int64_t n, const Order& order, const Take& take, const Join& join) {
  return Reduction<State, Take, Join>(order, take, join)(n);
}

}  // namespace lastbit::norms
