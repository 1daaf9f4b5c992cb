#include "attention/online_softmax.hpp"

#include <limits>
#include <numbers>

#include "support/integer.hpp"

namespace lastbit::internal::sdpa {
namespace {

constexpr float no_score = -std::numeric_limits<float>::infinity();

PerLane in_every_lane(float value) {
  PerLane lanes{};
  lanes.fill(value);
  return lanes;
}

float zero_if_unset(float maximum) { return maximum == no_score ? 0 : maximum; }

// An accumulator fragment gives thread t the columns 8n + 2t and 8n + 2t + 1.
std::int64_t thread_of(std::int64_t column) { return column / 2 % 4; }

// Triton's tutorial takes every block up to the diagonal of the last row of its tile.
std::int64_t tile_start(const Problem& problem, const Order& order, const Query& query) {
  return problem.diagonal(query) / order.block_m * order.block_m;
}

}  // namespace

OnlineSoftmax::OnlineSoftmax(const Problem& problem, const Order& order, Path path,
                             std::span<const Query> queries)
    : problem_(problem),
      order_(order),
      math_(path, order.has_fast_math()),
      queries_(queries),
      exponent_scale_(order.is_flash() ? static_cast<float>(problem.scale * std::numbers::log2e)
                                       : problem.scale * log2_e),
      maxima_(in_every_lane(no_score)) {
  for (std::size_t lane = 0; lane < queries.size(); ++lane) {
    const Query& query = queries[lane];
    Span& reach = reaches_[lane] = problem.band(query);
    if (order.block_m == 0 || reach.count == 0) continue;
    const std::int64_t end = tile_start(problem, order, query) + order.block_m;
    reach.count = std::min(end, problem.kv_lengths[query.batch]) - reach.first;
  }
}

bool OnlineSoftmax::is_on_diagonal(std::int64_t lane, Span block) const {
  return order_.block_m > 0 && visits(lane, block) &&
         block.end() > tile_start(problem_, order_, queries_[lane]);
}

void OnlineSoftmax::hide_keys(const Lanes& scores, Span block) {
  for (std::int64_t lane = 0; lane < std::ssize(queries_); ++lane) {
    Span kept = problem_.band(queries_[lane]);
    if (is_on_diagonal(lane, block)) kept.count = problem_.kv_lengths[queries_[lane].batch] - kept.first;
    const std::int64_t first = std::clamp<std::int64_t>(kept.first - block.first, 0, block.count);
    const std::int64_t end = std::clamp(kept.end() - block.first, first, block.count);
    for (std::int64_t key = 0; key < first; ++key) scores.row(key)[lane] = no_score;
    for (std::int64_t key = end; key < block.count; ++key) scores.row(key)[lane] = no_score;
    if (!problem_.mask || problem_.has_bias()) continue;
    addends_.resize(end - first);
    problem_.read_mask(queries_[lane], block.first + first, addends_);
    for (std::int64_t key = first; key < end; ++key) {
      if (addends_[key - first] != 0) scores.row(key)[lane] = no_score;
    }
  }
}

// Only the memory-efficient kernel takes a bias. The others get it as FlashAttention gets ALiBi's.
void OnlineSoftmax::add_bias(const Lanes& scores, Span block) {
  for (std::int64_t lane = 0; problem_.has_bias() && lane < std::ssize(queries_); ++lane) {
    const Span band = problem_.band(queries_[lane]);
    const std::int64_t first = std::max(band.first, block.first);
    addends_.resize(std::max<std::int64_t>(std::min(band.end(), block.end()) - first, 0));
    problem_.read_mask(queries_[lane], first, addends_);
    for (std::int64_t i = 0; i < std::ssize(addends_); ++i) {
      const auto bias = static_cast<float>(addends_[i]);
      float& score = scores.row(first - block.first + i)[lane];
      score = math_.add(score, order_.kernel == Kernel::torch_efficient ? bias : bias / problem_.scale);
    }
  }
}

void OnlineSoftmax::add_by_thread(const Lanes& p, std::array<PerLane, 4>& sums, std::int64_t first) const {
  for (std::int64_t key = 0; key < p.rows; ++key) {
    if (key / 8 * 2 + key % 2 >= first)
      math_.apply(LaneStep::add, {sums[thread_of(key)].data(), 1, p.width}, p.row(key));
  }
}

PerLane OnlineSoftmax::advance_flash(const Lanes& scores, Span block) {
  add_bias(scores, block);
  const auto across = [&](PerLane& lanes) { return Lanes{lanes.data(), 1, scores.width}; };
  PerLane rescale = maxima_;
  math_.apply(LaneStep::maximum, scores, maxima_.data());
  PerLane scale = in_every_lane(exponent_scale_);
  PerLane shift{};
  std::ranges::transform(maxima_, shift.begin(), [](float maximum) { return -zero_if_unset(maximum); });
  math_.apply(LaneStep::add, across(rescale), shift.data());
  math_.apply(LaneStep::multiply, across(rescale), scale.data());
  math_.ex2(across(rescale), order_.has_fast_math());

  // With fp8, the exponent is 8 larger, so that less of p underflows.
  const float offset = problem_.format().bytes() == 1 ? 8 : -0.0F;
  math_.apply(LaneStep::fused, across(shift), scale.data(), in_every_lane(offset).data());
  if (order_.has_fast_math()) {
    math_.apply(LaneStep::fused, scores, scale.data(), shift.data());
  } else {
    math_.apply(LaneStep::multiply, scores, scale.data());
    math_.apply(LaneStep::add, scores, shift.data());
  }
  math_.ex2(scores, order_.has_fast_math());
  for (std::int64_t thread = 0; thread < 4; ++thread)
    math_.apply(LaneStep::fused, across(sums_[thread]), rescale.data(), scores.row(2 * thread));
  add_by_thread(scores, sums_, 1);
  return rescale;
}

PerLane OnlineSoftmax::advance_efficient(const Lanes& scores, Span block) {
  const auto across = [&](PerLane& lanes) { return Lanes{lanes.data(), 1, scores.width}; };
  math_.apply(LaneStep::multiply, scores, in_every_lane(problem_.scale).data());
  add_bias(scores, block);
  math_.apply(LaneStep::multiply, scores, in_every_lane(log2_e).data());
  PerLane rescale = maxima_;
  math_.apply(LaneStep::maximum, scores, maxima_.data());
  PerLane shift{};
  for (std::int64_t lane = 0; lane < scores.width; ++lane) {
    shift[lane] = -zero_if_unset(maxima_[lane]);
    rescale[lane] = maxima_[lane] > rescale[lane] ? math_.add(rescale[lane], shift[lane]) : 0;
  }
  math_.ex2(across(rescale), false);
  math_.apply(LaneStep::add, scores, shift.data());
  math_.ex2(scores, false);

  math_.apply(LaneStep::multiply, across(sums_[0]), rescale.data());
  constexpr std::int64_t warp_columns = 32;
  for (std::int64_t first = 0; first < scores.rows; first += warp_columns) {
    std::array<PerLane, 4> sums{};
    add_by_thread(scores.part(first, std::min(warp_columns, scores.rows - first)), sums, 0);
    math_.apply(LaneStep::add, across(sums[0]), sums[1].data());
    math_.apply(LaneStep::add, across(sums[2]), sums[3].data());
    math_.apply(LaneStep::add, across(sums[0]), sums[2].data());
    math_.apply(LaneStep::add, across(sums_[0]), sums[0].data());
  }
  return rescale;
}

PerLane OnlineSoftmax::advance_triton(const Lanes& scores, Span block) {
  const auto across = [&](PerLane& lanes) { return Lanes{lanes.data(), 1, scores.width}; };
  add_bias(scores, block);
  // On the diagonal the scores are scaled first, and a finite number stands for the mask.
  PerLane scale = in_every_lane(exponent_scale_);
  for (std::int64_t lane = 0; lane < std::ssize(queries_); ++lane) {
    if (!is_on_diagonal(lane, block)) continue;
    scale[lane] = 1;
    const std::int64_t last = problem_.diagonal(queries_[lane]) - block.first;
    for (std::int64_t key = 0; key < scores.rows; ++key)
      scores.row(key)[lane] = math_.fma(scores.row(key)[lane], exponent_scale_, key <= last ? 0 : -1e6F);
  }
  PerLane largest = in_every_lane(no_score);
  math_.apply(LaneStep::maximum, scores, largest.data());
  math_.apply(LaneStep::multiply, across(largest), scale.data());
  PerLane rescale = maxima_;
  math_.apply(LaneStep::maximum, across(largest), maxima_.data());
  PerLane shift{};
  std::ranges::transform(maxima_, shift.begin(), [](float maximum) { return -zero_if_unset(maximum); });
  math_.apply(LaneStep::add, across(rescale), shift.data());
  math_.ex2(across(rescale), true);
  math_.apply(LaneStep::fused, scores, scale.data(), shift.data());
  math_.ex2(scores, true);

  // Each thread adds neighbours in a balanced tree, and then the four threads meet in a butterfly.
  tree_.assign(scores.values, scores.row(scores.rows));
  const Lanes tree{tree_.data(), scores.rows, scores.width};
  const auto join = [&](std::int64_t into, std::int64_t from) {
    if (from < tree.rows) math_.apply(LaneStep::add, tree.part(into), tree.row(from));
  };
  for (std::int64_t key = 0; key < tree.rows; key += 2) join(key, key + 1);
  for (std::int64_t apart = 8; apart < tree.rows; apart *= 2) {
    for (std::int64_t key = 0; key < tree.rows; key += 2 * apart) {
      for (std::int64_t thread = 0; thread < 4; ++thread) join(key + 2 * thread, key + 2 * thread + apart);
    }
  }
  join(0, 4);
  join(2, 6);
  join(0, 2);
  math_.apply(LaneStep::fused, across(sums_[0]), rescale.data(), tree.values);
  return rescale;
}

PerLane OnlineSoftmax::advance(const Lanes& scores, Span block) {
  hide_keys(scores, block);
  if (order_.is_flash()) return advance_flash(scores, block);
  return order_.kernel == Kernel::triton ? advance_triton(scores, block) : advance_efficient(scores, block);
}

float OnlineSoftmax::sum(std::int64_t lane) const {
  return math_.add(math_.add(sums_[0][lane], sums_[2][lane]), math_.add(sums_[1][lane], sums_[3][lane]));
}

float OnlineSoftmax::inverse(std::int64_t lane) const {
  const float total = sum(lane);
  if (total == 0 || (order_.is_flash() && std::isnan(total))) return 1;
  return order_.has_fast_math() ? math_.approx(sfu::Function::rcp, total) : 1 / total;
}

float OnlineSoftmax::lse(std::int64_t lane) const {
  const float maximum = maxima_[lane];
  float total = sum(lane);
  if (order_.kernel == Kernel::triton) return math_.add(maximum, logarithm(total, true));
  if (order_.kernel == Kernel::torch_efficient)
    return total == 0 ? 0 : math_.add(maximum / log2_e, logarithm(total));
  const bool is_third = order_.kernel == Kernel::flash3;
  if (total == 0 || std::isnan(total)) return is_third || order_.splits > 1 ? no_score : -no_score;
  if (problem_.format().bytes() == 1) total = math_.multiply(total, 0x1p-8F);
  return math_.fma(maximum, is_third ? math_.multiply(exponent_scale_, ln_2) : problem_.scale,
                   math_.multiply(math_.approx(sfu::Function::lg2, total), ln_2));
}

}  // namespace lastbit::internal::sdpa
