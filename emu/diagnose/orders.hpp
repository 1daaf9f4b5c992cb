// The orders of summation that a schedule's flags can state.
#pragma once

#include <vector>

#include "kernel/problem.hpp"

namespace lastbit::internal::diagnose {

/// Or another format of one byte. It is such kernels that promote.
[[nodiscard]] bool is_fp8(const Problem& problem);

[[nodiscard]] std::vector<Schedule> common_promotions(const Problem& problem);
/// With f32 partial sums, the commonest first. The first is one chain.
[[nodiscard]] std::vector<Schedule> common_orders(const Problem& problem);
/// Some of the common ones come again.
[[nodiscard]] std::vector<Schedule> rare_orders(const Problem& problem);

/// The splits of K into contiguous slices, each length of slice once.
[[nodiscard]] std::vector<Schedule> splits_of(const Problem& problem);

/// States the tile unless it is the default.
[[nodiscard]] Schedule with_tile(Schedule schedule, std::int64_t tile);

/// `order`, with the conversion and the roundings of the epilogue that `style` has.
[[nodiscard]] Schedule in_style(Schedule order, const Schedule& style);

/// The problem's schedule, less the flags that are not stated and that change nothing in its order.
[[nodiscard]] Schedule simplified(Problem problem, const Schedule& stated);

/// The most terms that one accumulator of the unit takes.
[[nodiscard]] std::int64_t longest_chain(const Problem& problem);

}  // namespace lastbit::internal::diagnose
