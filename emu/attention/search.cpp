#include "attention/search.hpp"

#include <numeric>

#include "support/parallel.hpp"

namespace lastbit::internal::sdpa {
namespace {

// One panel costs as much as one row.
constexpr std::size_t witness_rows = 64;

// Of the observed rows at `indices`, which `rows` holds in that order.
Shape differing(const Rows& rows, const Observed& observed, const Shape& indices) {
  const std::int64_t bytes = rows.output.shape()[1] * rows.output.format().bytes();
  Shape found;
  for (std::int64_t i = 0; i < std::ssize(indices); ++i) {
    if (std::memcmp(rows.output.data() + i * bytes, observed.output.data() + indices[i] * bytes, bytes) !=
            0 ||
        !observed.same_lse(indices[i], rows.lse.bits(i))) {
      found.push_back(indices[i]);
    }
  }
  return found;
}

// The last of the rows that share a head, which under a causal mask see the most keys.
Shape witnesses_among(const Problem& problem, const Observed& observed, const Shape& indices) {
  const Query& last = observed.queries[indices.back()];
  Shape chosen;
  for (auto index = indices.rbegin(); index != indices.rend() && chosen.size() < witness_rows; ++index) {
    const Query& query = observed.queries[*index];
    if (query.batch != last.batch || problem.kv_heads[query.head] != problem.kv_heads[last.head]) break;
    chosen.push_back(*index);
  }
  return chosen;
}

void keep_fitting(std::vector<Order>& orders, const Problem& problem, const Observed& observed,
                  const Shape& witnesses, const Execution& execution) {
  Queries queries(witnesses.size());
  std::ranges::transform(witnesses, queries.begin(),
                         [&](std::int64_t index) { return observed.queries[index]; });
  parallel_for(std::ssize(orders), execution.threads, [&]() -> Task {
    return [&](std::int64_t i) {
      const Rows rows = solve(problem, orders[i], queries, {.threads = 1, .path = execution.path});
      if (!differing(rows, observed, witnesses).empty()) orders[i].splits = 0;
    };
  });
  std::erase_if(orders, [](const Order& order) { return order.splits == 0; });
}

}  // namespace

bool Observed::same_lse(std::int64_t index, std::uint64_t code) const {
  return !lse || lse->bits(index) == code || (std::isinf(float_of(code)) && std::isinf(lse->value(index)));
}

std::optional<Match> find_order(const Problem& problem, std::vector<Order> orders, const Observed& observed,
                                const Execution& execution) {
  Shape all(observed.queries.size());
  std::iota(all.begin(), all.end(), 0);
  // About a tenth of a second, beyond the run that finds the match.
  constexpr double products_for_alike = 2e9;
  const double products = static_cast<double>(std::max(all.size(), witness_rows)) *
                          static_cast<double>(problem.keys() + 64) *
                          static_cast<double>(problem.depth() + problem.columns());
  double spent = 0;
  std::optional<Match> match;
  // Each order that fails on the whole output gives new witnesses against the rest.
  for (Shape suspects = all; !orders.empty() && (!match || (spent += products) < products_for_alike);) {
    if (!suspects.empty() && orders.size() > 1)
      keep_fitting(orders, problem, observed, witnesses_among(problem, observed, suspects), execution);
    if (orders.empty()) break;
    const Order order = orders.front();
    orders.erase(orders.begin());
    Rows rows = solve(problem, order, observed.queries, execution);
    suspects = differing(rows, observed, all);
    if (suspects.empty() && match) match->alike.push_back(order);
    if (suspects.empty() && !match) match = {order, std::move(rows)};
  }
  return match;
}

}  // namespace lastbit::internal::sdpa
