#include "lastbit/gemm.hpp"

#include <vector>

#include "kernel/blocks.hpp"
#include "kernel/problem.hpp"
#include "kernel/reducer.hpp"
#include "support/fail.hpp"
#include "support/parallel.hpp"
#include "support/text.hpp"

namespace lastbit {
namespace internal {
namespace {

// A block decodes its own operands, so large ones are cheaper; but each thread needs several to stay busy.
BlockGrid plan_blocks(const Problem& problem, Path path, int threads) {
  constexpr std::int64_t smallest = 64;
  const std::int64_t largest = path == Path::tuned ? 512 : smallest;
  BlockGrid grid{.batch = problem.batch,
                 .m = problem.m,
                 .n = problem.n,
                 .block_rows = largest,
                 .block_columns = largest};
  while (threads > 1 && grid.count() < std::int64_t{16} * threads && grid.block_rows > smallest) {
    (grid.block_columns >= grid.block_rows ? grid.block_columns : grid.block_rows) /= 2;
  }
  return grid;
}

void load_accumulators(const Problem& problem, const Block& block, std::vector<std::uint32_t>& accumulators) {
  accumulators.assign(block.rows * block.columns, 0);
  if (!problem.acc_init) return;
  const Matrix init =
      Matrix::of(*problem.acc_init, block.batch).window(block.row, block.column, block.rows, block.columns);
  for (std::int64_t row = 0; row < block.rows; ++row) {
    init.read_row(row, std::span(accumulators).subspan(row * block.columns, block.columns),
                  [](std::uint64_t code) { return static_cast<std::uint32_t>(code); });
  }
}

template <typename Convert>
void store_block(const Block& block, std::span<const std::uint32_t> accumulators, Tensor& d,
                 const Convert& convert) {
  const Matrix layout = Matrix::of(d, block.batch);
  std::byte* base = d.mutable_data() + (layout.data - d.data());
  with_word_type(d.format().bytes(), [&]<typename Word>(Word) {
    for (std::int64_t row = 0; row < block.rows; ++row) {
      for (std::int64_t column = 0; column < block.columns; ++column) {
        store_word(base, layout.offset(block.row + row, block.column + column),
                   static_cast<Word>(convert(accumulators[row * block.columns + column])));
      }
    }
  });
}

void store_output(const Problem& problem, const Block& block, std::span<const std::uint32_t> accumulators,
                  Tensor& d) {
  const Format from = problem.instruction.accumulator();
  const Format to = problem.out_format;
  if (from == to && problem.out_overflow == Overflow::nonfinite) {
    store_block(block, accumulators, d, [](std::uint32_t code) { return code; });
    return;
  }
  about(fmt::format("cannot write the result as {}", to.name), [&] {
    store_block(block, accumulators, d,
                [=, mode = problem.out_round, policy = problem.out_overflow](std::uint32_t code) {
                  return encode(decode(code, from), to, mode, policy).code;
                });
  });
}

}  // namespace

void solve(const Problem& problem, const GemmOptions& options, Tensor& d) {
  // Starting a thread costs about as much as a million products on the tuned path.
  const std::int64_t products_per_thread = options.path == Path::tuned ? 1 << 21 : 1 << 14;
  const std::int64_t worthwhile = 1 + d.size() / ceil_div(products_per_thread, problem.k + max_instruction_k);
  const int threads = static_cast<int>(std::min<std::int64_t>(thread_count(options.threads), worthwhile));
  const BlockGrid grid = plan_blocks(problem, options.path, threads);

  const auto make_task = [&]() -> Task {
    return [&, reduce = (options.path == Path::tuned ? tuned_reducer : plain_reducer)(problem.instruction),
            accumulators = std::vector<std::uint32_t>()](std::int64_t index) mutable {
      const Block block = grid[index];
      load_accumulators(problem, block, accumulators);
      if (problem.k > 0) {
        reduce(Matrix::of(problem.a, block.batch).window(block.row, 0, block.rows, problem.k),
               Matrix::of(problem.b, block.batch).window(0, block.column, problem.k, block.columns),
               accumulators);
      }
      store_output(problem, block, accumulators, d);
    };
  };
  parallel_for(grid.count(), threads, make_task, options.progress);
}

}  // namespace internal

Tensor gemm(const Tensor& a, const Tensor& b, const GemmOptions& options) {
  const internal::Problem problem = internal::make_problem(a, b, options);
  Tensor d = internal::about("the result", [&] { return Tensor(problem.out_format, problem.shape); });
  internal::solve(problem, options, d);
  return d;
}

void gemm_into(Tensor& d, const Tensor& a, const Tensor& b, const GemmOptions& options) {
  GemmOptions complete = options;
  complete.out_format = options.out_format.value_or(d.format());
  const internal::Problem problem = internal::make_problem(a, b, complete);
  if (d.shape() != problem.shape || d.format() != problem.out_format) {
    internal::fail("D is {} in {}, but must be {} in {} to hold the result", internal::bracketed(d.shape()),
                   d.format().name, internal::bracketed(problem.shape), problem.out_format.name);
  }
  internal::solve(problem, options, d);
}

}  // namespace lastbit
