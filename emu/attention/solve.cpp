// Threads, splits and their merge.
#include "attention/solve.hpp"

#include <limits>
#include <memory>

#include "kernel/setup.hpp"
#include "support/integer.hpp"
#include "support/parallel.hpp"

namespace lastbit::internal::sdpa {
namespace {

// FlashAttention-2's kernel that combines splits.
class SplitMerger {
 public:
  SplitMerger(const Problem& problem, const Order& order, Path path)
      : math_(path, order.has_fast_math()), fast_(order.has_fast_math()), columns_(problem.columns()) {
    const std::int64_t size = std::max(problem.depth(), problem.columns());
    const std::int64_t padded = round_up(size, size <= 128 ? 32 : 64);
    threads_ = padded % 128 == 0 ? 32 : padded % 64 == 0 ? 16 : 8;
  }

  void merge(std::span<const Partial> parts, Partial& whole) const {
    whole.values.assign(parts[0].values.size(), 0);
    whole.lse.resize(parts[0].lse.size());
    for (std::size_t query = 0; query < whole.lse.size(); ++query) {
      const float lse = whole.lse[query] = merged_lse(parts, query);
      for (const Partial& part : parts) {
        const float weight = exponential(math_.add(part.lse[query], -lse));
        for (std::size_t at = query * columns_; at < (query + 1) * columns_; ++at)
          whole.values[at] = math_.fma(weight, part.values[at], whole.values[at]);
      }
    }
  }

 private:
  [[nodiscard]] float exponential(float x) const {
    return fast_ ? math_.approx(sfu::Function::ex2, math_.multiply(x, log2_e))
                 : float_of(sfu::cuda_expf(word_of(x)));
  }

  [[nodiscard]] float merged_lse(std::span<const Partial> parts, std::size_t query) const {
    constexpr float infinity = std::numeric_limits<float>::infinity();
    float largest = -infinity;
    for (const Partial& part : parts) largest = std::fmax(largest, part.lse[query]);
    if (largest == -infinity) largest = 0;
    std::array<float, 32> sums{};
    for (std::size_t split = 0; split < parts.size(); ++split) {
      float& sum = sums[split % threads_];
      sum = math_.add(sum, exponential(math_.add(parts[split].lse[query], -largest)));
    }
    for (std::size_t half = threads_ / 2; half > 0; half /= 2) {
      for (std::size_t i = 0; i < half; ++i) sums[i] = math_.add(sums[i], sums[i + half]);
    }
    if (sums[0] == 0 || std::isnan(sums[0])) return infinity;
    return fast_ ? math_.fma(math_.approx(sfu::Function::lg2, sums[0]), ln_2, largest)
                 : math_.add(logarithm(sums[0]), largest);
  }

  Math math_;
  bool fast_;
  std::size_t columns_;
  std::size_t threads_;  // That share a row's splits.
};

class RowSolver {
 public:
  RowSolver(const Problem& problem, const Order& order, Path path, const Tracer& tracer)
      : problem_(problem),
        order_(order),
        pass_(problem, order, path, tracer),
        merger_(problem, order, path),
        caster_(problem.out_format, path),
        parts_(order.splits) {}

  void solve(std::span<const Query> queries, std::byte* output, std::byte* lse) {
    pass_.load(queries);
    const std::int64_t blocks = ceil_div(ceil_div(problem_.keys(), order_.block_n), order_.splits);
    for (std::int64_t split = 0; split < order_.splits; ++split)
      pass_.run({split * blocks, blocks}, parts_[split]);
    if (order_.splits > 1) merger_.merge(parts_, whole_);
    Partial& result = order_.splits > 1 ? whole_ : parts_[0];

    const Span columns = problem_.window[3];
    for (std::int64_t query = 0; columns.count < problem_.columns() && query < std::ssize(queries); ++query) {
      std::memmove(&result.values[query * columns.count],
                   &result.values[query * problem_.columns() + columns.first], columns.count * sizeof(float));
    }
    caster_.cast(std::span(result.values).first(queries.size() * columns.count), output);
    for (std::int64_t query = 0; query < std::ssize(queries); ++query)
      store_word(lse, query, std::isnan(result.lse[query]) ? 0x7fffffffU : word_of(result.lse[query]));
  }

 private:
  const Problem& problem_;
  const Order& order_;
  Pass pass_;
  SplitMerger merger_;
  Caster caster_;
  std::vector<Partial> parts_;
  Partial whole_;
};

}  // namespace

Rows solve(const Problem& problem, const Order& order, std::span<const Query> queries,
           const Execution& execution, const Tracer& tracer) {
  const std::int64_t columns = problem.window[3].count;
  Rows rows{Tensor(problem.out_format, {std::ssize(queries), columns}),
            Tensor(formats::f32, {std::ssize(queries)})};
  // A run decodes all of K and V, so long runs are cheaper; but it holds the output of every split.
  const std::int64_t threads = thread_count(execution.threads);
  const std::int64_t longest = std::clamp<std::int64_t>(round_up(std::ssize(queries) / (2 * threads), 64), 64,
                                                        order.splits > 8 ? 64 : 512);
  const std::vector<Span> runs = runs_of_one_head(problem, queries, longest);
  std::byte* output = rows.output.mutable_data();
  std::byte* lse = rows.lse.mutable_data();
  const auto make_task = [&]() -> Task {
    return [&, solver =
                   std::make_shared<RowSolver>(problem, order, execution.path, tracer)](std::int64_t index) {
      const Span run = runs[index];
      solver->solve(queries.subspan(run.first, run.count),
                    output + run.first * columns * problem.out_format.bytes(),
                    lse + run.first * sizeof(float));
    };
  };
  parallel_for(std::ssize(runs), execution.threads, make_task, execution.progress);
  return rows;
}

}  // namespace lastbit::internal::sdpa

namespace lastbit {

AttentionResult attention(const Tensor& q, const Tensor& k, const Tensor& v,
                          const AttentionOptions& options) {
  namespace sdpa = internal::sdpa;
  const sdpa::Problem problem = sdpa::make_problem(q, k, v, options);
  const sdpa::Order order = sdpa::stated_order(problem, options);
  const auto& [batches, heads, positions, columns] = problem.window;
  Shape lse_shape{batches.count, heads.count, positions.count};
  lse_shape.erase(lse_shape.begin(), lse_shape.end() - static_cast<std::ptrdiff_t>(problem.rank - 1));
  AttentionResult result{Tensor(problem.out_format, problem.window_shape()), Tensor(formats::f32, lse_shape)};

  const sdpa::Queries queries = sdpa::window_queries(problem);
  const sdpa::Rows rows =
      sdpa::solve(problem, order, queries,
                  {.threads = options.threads, .path = options.path, .progress = options.progress});
  const Shape strides = problem.heads_first(result.output).strides();
  const std::int64_t bytes = problem.out_format.bytes();
  for (std::int64_t i = 0; i < std::ssize(queries); ++i) {
    const std::int64_t batch = queries[i].batch - batches.first;
    const std::int64_t head = queries[i].head - heads.first;
    const std::int64_t row = queries[i].row - positions.first;
    std::memcpy(
        result.output.mutable_data() + (batch * strides[0] + head * strides[1] + row * strides[2]) * bytes,
        rows.output.data() + i * columns.count * bytes, columns.count * bytes);
    result.lse.set_bits((batch * heads.count + head) * positions.count + row, rows.lse.bits(i));
  }
  return result;
}

}  // namespace lastbit
