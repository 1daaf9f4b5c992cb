// What each kernel does between its two products, for one panel of queries.
#pragma once

#include <array>
#include <vector>

#include "attention/math.hpp"
#include "attention/order.hpp"
#include "kernel/tuned/kernels.hpp"

namespace lastbit::internal::sdpa {

using PerLane = std::array<float, tuned::max_width>;

class OnlineSoftmax {
 public:
  /// The queries fill the first lanes of a panel, and must outlive this.
  OnlineSoftmax(const Problem& problem, const Order& order, Path path, std::span<const Query> queries);

  /// The keys whose blocks a lane takes. It leaves the other blocks out, as if it were alone in its tile.
  [[nodiscard]] Span reach(std::int64_t lane) const { return reaches_[lane]; }
  [[nodiscard]] bool visits(std::int64_t lane, Span block) const {
    return reaches_[lane].count > 0 && reaches_[lane].first < block.end() &&
           reaches_[lane].end() > block.first;
  }

  /// Turns the scores of one block into p, in place. Returns the factors by which the output is rescaled.
  [[nodiscard]] PerLane advance(const Lanes& scores, Span block);

  /// What the output is multiplied by at the end. Triton divides by the sum instead.
  [[nodiscard]] float inverse(std::int64_t lane) const;
  [[nodiscard]] float sum(std::int64_t lane) const;
  [[nodiscard]] float maximum(std::int64_t lane) const { return maxima_[lane]; }
  [[nodiscard]] float lse(std::int64_t lane) const;

 private:
  void hide_keys(const Lanes& scores, Span block);
  void add_bias(const Lanes& scores, Span block);
  [[nodiscard]] bool is_on_diagonal(std::int64_t lane, Span block) const;
  PerLane advance_flash(const Lanes& scores, Span block);
  PerLane advance_efficient(const Lanes& scores, Span block);
  PerLane advance_triton(const Lanes& scores, Span block);
  /// The sum of each of the four threads that hold a row's p, from `first` on, added to what it has.
  void add_by_thread(const Lanes& p, std::array<PerLane, 4>& sums, std::int64_t first) const;

  const Problem& problem_;
  const Order& order_;
  Math math_;
  std::span<const Query> queries_;
  float exponent_scale_;  // scale * log2(e)
  std::array<Span, tuned::max_width> reaches_{};
  PerLane maxima_{};
  std::array<PerLane, 4> sums_{};  // Only FlashAttention keeps all four between blocks.
  std::vector<double> addends_;
  std::vector<float> tree_;
};

}  // namespace lastbit::internal::sdpa
