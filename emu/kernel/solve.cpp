// Blocks and threads, and the merging of a block's slices.
#include <memory>
#include <numeric>

#include "kernel/epilogue.hpp"
#include "kernel/math.hpp"
#include "kernel/merge_order.hpp"
#include "kernel/stream_k.hpp"
#include "options/schedule.hpp"
#include "support/fail.hpp"
#include "support/parallel.hpp"

namespace lastbit::internal {
namespace {

using Merge = Schedule::Merge;

class BlockSolver {
 public:
  BlockSolver(const Problem& problem, const Plan& plan, const Execution& execution, const Tensor* toward)
      : problem_(problem),
        plan_(plan),
        path_(execution.path),
        toward_(toward),
        summer_(problem, plan_, path_, execution.chains),
        output_(problem, problem.epilogue.empty() ? plan.sum_format : problem.work_format(), path_) {}

  /// The block lies in one group and in one tile.
  void solve(const Block& block, const BlockView& view, std::byte* data) {
    if (cuts_by_tile(problem_.schedule)) plan_tile(block);
    // Integers add up alike in every order.
    const bool in_memory = plan_.sum_format.is_float() && plan_.slices.size() > 1;
    if (in_memory && plan_.merge == Merge::serial) {
      merge_serially(block);
    } else if (in_memory && plan_.merge == Merge::atomic) {
      merge_atomically(block);
    } else {
      if (plan_.merge == Merge::folded) {
        merge_folded(block);
      } else {
        merge_partial_sums(block);
      }
      if (!problem_.epilogue.empty()) convert_codes(totals_, plan_.sum_format, problem_.work_format());
      apply_linear(problem_, block, path_, totals_);
    }
    output_.store(totals_, view, data);
  }

 private:
  void plan_tile(const Block& block) {
    const TileCuts tiles(problem_, problem_.schedule);
    Shape cuts;
    tiles.find(tiles.tile_of(place_of(problem_, block.batch, block.row, block.column)), cuts);
    plan_ = make_plan(problem_, cuts);
  }

  void round_partials(std::span<std::uint64_t> codes) const {
    if (plan_.partial_format) round_codes(codes, plan_.sum_format, *plan_.partial_format, path_);
  }

  // A butterfly adds slices half their number apart first, which is a tree over the reversed indices.
  [[nodiscard]] std::size_t slice_at(std::size_t turn) const {
    if (plan_.merge == Merge::reversed) return plan_.slices.size() - 1 - turn;
    if (plan_.merge != Merge::butterfly) return turn;
    std::size_t slice = 0;
    for (std::size_t bit = 1; bit < plan_.slices.size(); bit *= 2)
      slice = 2 * slice + ((turn & bit) != 0 ? 1 : 0);
    return slice;
  }

  void merge_partial_sums(const Block& block) {
    const bool tree = plan_.merge == Merge::pairwise || plan_.merge == Merge::butterfly;
    const std::size_t count = plan_.slices.size();
    parts_.resize(std::bit_width(count) + 1);
    std::size_t held = 0;
    for (std::size_t turn = 0; turn < count; ++turn) {
      summer_.sum(block, slice_at(turn), parts_[held]);
      round_partials(parts_[held++]);
      // A tree holds one sum for each bit that is set in the number of slices so far.
      const std::size_t keep = tree && turn + 1 < count ? std::popcount(turn + 1) : 1;
      for (; held > keep; --held) add_codes(parts_[held - 2], parts_[held - 1], plan_.sum_format, path_);
    }
    totals_.swap(parts_[0]);
  }

  // The last slice starts the total. The others join it in pairs that lie half the slices apart.
  void merge_folded(const Block& block) {
    const auto sum_slice = [&](std::size_t slice, Codes& sums) {
      summer_.sum(block, slice, sums);
      round_partials(sums);
    };
    const std::size_t last = plan_.slices.size() - 1;
    const std::size_t half = (last + 2) / 2;
    parts_.resize(2);
    sum_slice(last, totals_);
    for (std::size_t slice = 0; slice < std::min(half, last); ++slice) {
      sum_slice(slice, parts_[0]);
      if (slice + half < last) {
        sum_slice(slice + half, parts_[1]);
        add_codes(parts_[0], parts_[1], plan_.sum_format, path_);
      }
      add_codes(totals_, parts_[0], plan_.sum_format, path_);
    }
  }

  void merge_serially(const Block& block) {
    parts_.resize(1);
    for (std::size_t slice = 0; slice < plan_.slices.size(); ++slice) {
      summer_.sum(block, slice, parts_[0]);
      if (slice == 0) {
        apply_linear(problem_, block, path_, parts_[0]);
      } else {
        apply_linear_onto(problem_, block, path_, totals_, parts_[0]);
      }
      round_partials(parts_[0]);
      totals_.swap(parts_[0]);
    }
  }

  // The memory starts as beta * C + bias, and each slice adds its scaled sum.
  void merge_atomically(const Block& block) {
    totals_.assign(block.rows * block.columns, 0);
    apply_linear(problem_, block, path_, totals_);
    round_partials(totals_);
    const Codes starts = totals_;
    parts_.resize(toward_ != nullptr ? plan_.slices.size() : 1);
    for (std::size_t slice = 0; slice < plan_.slices.size(); ++slice) {
      Codes& part = parts_[slice % parts_.size()];
      summer_.sum(block, slice, part);
      apply_linear_onto(problem_, block, path_, {}, part);
      round_partials(part);
      add_codes(totals_, part, plan_.sum_format, path_);
      round_partials(totals_);
    }
    if (toward_ != nullptr) take_other_orders(block, starts);
  }

  void take_other_orders(const Block& block, const Codes& starts) {
    Codes wanted(totals_.size());
    BlockView(block, *toward_).read(wanted);
    std::size_t at = 0;
    MergeSearch search{.accepts = [&](std::uint64_t total) { return output_.finish(total) == wanted[at]; }};
    with_math(plan_.sum_format, path_, [&](const auto& math) {
      search.add = [this, math](std::uint64_t x, std::uint64_t y) {
        std::uint64_t sum = math.add(x, y);
        round_partials({&sum, 1});
        return sum;
      };
    });
    // After a miss the output cannot be exact, and a thorough search of a wrong one would take hours.
    bool missed = false;
    Codes terms(parts_.size());
    for (; at < totals_.size(); ++at) {
      if (search.accepts(totals_[at])) continue;
      std::ranges::transform(parts_, terms.begin(), [&](const Codes& part) { return part[at]; });
      const std::optional<std::uint64_t> total = search.find(starts[at], terms, !missed);
      missed = missed || !total;
      totals_[at] = total.value_or(totals_[at]);
    }
  }

  const Problem& problem_;
  Plan plan_;
  Path path_;
  const Tensor* toward_;
  SliceSummer summer_;
  OutputStage output_;
  Codes totals_;
  std::vector<Codes> parts_;
};

std::int64_t largest_block(const Problem& problem, const Plan& plan, Path path, bool holds_every_slice) {
  if (holds_every_slice) return plan.slices.size() > 1024 ? 8 : 64;
  if (path == Path::plain) return 64;
  // With few terms, it matters more that the sums stay in the cache than that operands are decoded seldom.
  return problem.k <= 32 ? 128 : problem.k <= 128 ? 256 : 512;
}

// A block decodes its own operands, so large ones are cheaper; but each thread needs several to stay busy.
BlockGrid plan_blocks(const Problem& problem, std::int64_t largest, int threads) {
  constexpr std::int64_t smallest = 64;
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

std::vector<Span> in_pieces(const std::vector<Span>& runs, std::int64_t longest) {
  std::vector<Span> pieces;
  for (const Span& run : runs) {
    for (std::int64_t first = run.first; first < run.end(); first += longest)
      pieces.push_back({first, std::min(longest, run.end() - first)});
  }
  return pieces;
}

// The rows and the columns of the blocks, none of which crosses the edge of a group or of a tile.
std::array<std::vector<Span>, 2> block_sides(const Problem& problem, const BlockGrid& grid) {
  std::vector<Span> rows = runs_in_groups(problem, {0, problem.m});
  std::vector<Span> columns{{0, problem.n}};
  if (cuts_by_tile(problem.schedule)) {
    const Schedule::Tile tile = TileCuts(problem, problem.schedule).tile();
    rows =
        runs_of_equal({0, problem.m}, [&](std::int64_t i) { return problem.rows.position(i) / tile.rows; });
    columns = runs_of_equal({0, problem.n},
                            [&](std::int64_t j) { return problem.columns.position(j) / tile.columns; });
  }
  return {in_pieces(rows, grid.block_rows), in_pieces(columns, grid.block_columns)};
}

// `frame` says where the elements lie in `d`. Without it, `d` is [batch,M,N].
void solve_blocks(const Problem& problem, const Execution& execution, Tensor& d, const Problem* frame,
                  const Tensor* toward) {
  const Plan plan = make_plan(problem);
  // Starting a thread costs about as much as a million products on the tuned path.
  const std::int64_t products_per_thread = execution.path == Path::tuned ? 1 << 21 : 1 << 14;
  const std::int64_t worthwhile = 1 + problem.batch * problem.m * problem.n /
                                          ceil_div(products_per_thread, problem.k + problem.instruction.k);
  const int threads = static_cast<int>(std::min<std::int64_t>(thread_count(execution.threads), worthwhile));
  const BlockGrid grid =
      plan_blocks(problem, largest_block(problem, plan, execution.path, toward != nullptr), threads);
  std::byte* data = d.mutable_data();
  const std::array<std::vector<Span>, 2> sides =
      d.size() == 0 ? decltype(sides){} : block_sides(problem, grid);
  const std::int64_t down = std::ssize(sides[0]);
  const std::int64_t across = std::ssize(sides[1]);

  const auto make_task = [&]() -> Task {
    return [&, solver = std::make_shared<BlockSolver>(problem, plan, execution, toward)](std::int64_t index) {
      const Span rows = sides[0][index / across % down];
      const Span columns = sides[1][index % across];
      const Block block{index / across / down, rows.first, columns.first, rows.count, columns.count};
      solver->solve(block, frame == nullptr ? BlockView(block, d) : BlockView(*frame, block, d), data);
    };
  };
  parallel_for(problem.batch * down * across, threads, make_task, execution.progress);
}

Tensor solve_elements(const Problem& problem, const Execution& execution, const Tensor* toward) {
  Tensor d =
      about("the result", [&] { return Tensor(problem.out_format, {problem.batch, problem.m, problem.n}); });
  solve_blocks(problem, execution, d, nullptr, toward);
  return d;
}

}  // namespace

Tensor solve(const Problem& problem, const Execution& execution) {
  return solve_elements(problem, execution, nullptr);
}

Tensor solve_toward(const Problem& problem, const Execution& execution, const Tensor& got) {
  return solve_elements(problem, execution, problem.schedule.split_k_merge == Merge::atomic ? &got : nullptr);
}

void solve_into(const Problem& problem, const Execution& execution, Tensor& d) {
  if (problem.schedule.split_k_merge == Merge::atomic &&
      (problem.schedule.split_k > 1 || cuts_by_tile(problem.schedule))) {
    fail(
        "atomic split-K has no single golden output; judge a kernel's with lastbit check, or leave out "
        "--split-k-merge for a result close to it");
  }
  solve_blocks(problem, execution, d, &problem, nullptr);
}

}  // namespace lastbit::internal
