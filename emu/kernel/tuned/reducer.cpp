// The tuned path's loops over tiles, and its choice of kernel for each.
#include "kernel/reducer.hpp"

#include <hwy/aligned_allocator.h>

#include <array>
#include <bit>
#include <cfenv>
#include <cmath>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "kernel/tuned/kernels.hpp"
#include "support/integer.hpp"

namespace lastbit::internal {
namespace tuned {
namespace {

// Grows to the largest size asked for, and is aligned for any vector.
template <typename T>
class Scratch {
 public:
  T* reserve(std::int64_t count) {
    if (count > size_) {
      memory_ = hwy::AllocateAligned<T>(count);
      if (!memory_) throw std::bad_alloc();
      std::fill_n(memory_.get(), count, T{});
      size_ = count;
    }
    return memory_.get();
  }

 private:
  hwy::AlignedFreeUniquePtr<T[]> memory_;
  std::int64_t size_ = 0;
};

class TunedReducer {
 public:
  TunedReducer(const Instruction& instruction, const Kernels& kernels)
      : instruction_(instruction), kernels_(kernels), half_(instruction.accumulator() == formats::f16) {}

  void run(const Chain& chain, std::span<std::uint64_t> codes) {
    const auto [left, right] = load(chain, codes, half_);
    for (std::int64_t k = 0; k < left.columns; k += tile_depth) {
      const std::int64_t depth = std::min<std::int64_t>(tile_depth, left.columns - k);
      run_slice(left.window(0, k, left.rows, depth), right.window(k, 0, depth, right.columns),
                [&](Tile& tile, std::int64_t row, std::int64_t panel) {
                  tile.accumulators = sums_of(row, panel);
                  run_any_tile(tile);
                });
    }
    store(codes, half_);
  }

  void run_promoted(const Chain& chain, ChainPromotion promotion, std::span<std::uint64_t> codes) {
    const auto [left, right] = load(chain, codes, false);
    if (turned_) promotion = turned(promotion);
    // A chain that ends within its tile needs no place of its own for each element.
    const bool within_tile = promotion.every <= tile_depth;
    const std::int64_t count = within_tile ? std::int64_t{tile_rows} * kernels_.width : sum_count();
    float* chains = chains_.reserve(count);
    for (std::int64_t k = 0, depth = 0; k < left.columns; k += depth) {
      const std::int64_t rest = std::min(promotion.every - k % promotion.every, left.columns - k);
      depth = std::min<std::int64_t>(tile_depth, rest);
      run_slice(left.window(0, k, left.rows, depth), right.window(k, 0, depth, right.columns),
                [&](Tile& tile, std::int64_t row, std::int64_t panel) {
                  tile.accumulators = chains + (within_tile ? 0 : sums_of(row, panel) - sums_of(0, 0));
                  run_any_tile(tile);
                  if (depth == rest) promote_tile(promotion, k / promotion.every, tile, row, panel);
                });
    }
    store(codes, false);
  }

 private:
  static ChainPromotion turned(ChainPromotion promotion) {
    using enum Schedule::ScaleOrder;
    std::swap(promotion.scale_a, promotion.scale_b);
    if (promotion.order != together) promotion.order = promotion.order == a_first ? b_first : a_first;
    return promotion;
  }

  void promote_tile(const ChainPromotion& promotion, std::int64_t chain, const Tile& tile, std::int64_t row,
                    std::int64_t panel) {
    const std::int64_t first = panel * kernels_.width;
    ChainPromotion part = promotion;
    if (!promotion.scale_a.empty()) {
      part.scale_a = promotion.scale_a.subspan(chain * rows_ + row, tile.rows);
      part.scale_b = promotion.scale_b.subspan(chain * columns_ + first,
                                               std::min<std::int64_t>(kernels_.width, columns_ - first));
    }
    std::fesetround(FE_TONEAREST);
    kernels_.promote(part, tile, sums_of(row, panel));
  }

  [[nodiscard]] std::int64_t sum_count() const { return rows_ * round_up(columns_, kernels_.width); }
  float* sums_of(std::int64_t row, std::int64_t panel) {
    return sums_.reserve(0) + (panel * rows_ + row) * kernels_.width;
  }

  template <typename Visit>
  void for_each_sum(std::span<std::uint64_t> codes, const Visit& visit) {
    for (std::int64_t row = 0; row < rows_; ++row) {
      for (std::int64_t first = 0, panel = 0; first < columns_; first += kernels_.width, ++panel) {
        float* run = sums_of(row, panel);
        const std::int64_t count = std::min<std::int64_t>(kernels_.width, columns_ - first);
        const std::int64_t step = turned_ ? rows_ : 1;
        std::uint64_t* start = &codes[turned_ ? first * rows_ + row : row * columns_ + first];
        for (std::int64_t i = 0; i < count; ++i) visit(start[i * step], run[i]);
      }
    }
  }

  // Lanes run along the columns. Every rule treats A and B alike, so a thin block is done as its transpose.
  std::pair<Matrix, Matrix> load(const Chain& chain, std::span<std::uint64_t> codes, bool half) {
    const Matrix& a = chain.a;
    const Matrix& b = chain.b;
    turned_ = round_up(a.rows, kernels_.width) * b.columns < round_up(b.columns, kernels_.width) * a.rows / 2;
    rows_ = turned_ ? b.columns : a.rows;
    columns_ = turned_ ? a.rows : b.columns;
    std::fill_n(sums_.reserve(sum_count()), sum_count(), 0.0F);
    // Most chains start from zero, which is quicker to see than to copy.
    if (std::reduce(codes.begin(), codes.end(), std::uint64_t{0}, std::bit_or{}) != 0) {
      for_each_sum(codes, [half](std::uint64_t code, float& sum) {
        sum = to_float(static_cast<std::uint32_t>(code), half);
      });
    }
    return turned_ ? std::pair(b.transposed(), a.transposed()) : std::pair(a, b);
  }

  void store(std::span<std::uint64_t> codes, bool half) {
    std::fesetround(FE_TONEAREST);
    for_each_sum(codes, [half](std::uint64_t& code, float sum) { code = to_code(sum, half); });
  }

  void run_any_tile(const Tile& tile) {
    std::visit([&](const auto& rule) { run_tile(rule, tile); }, instruction_.unit->arithmetic);
  }

  static float to_float(std::uint32_t code, bool half) {
    if (half && code != 0)
      code = static_cast<std::uint32_t>(encode(decode(code, formats::f16), formats::f32).code);
    return std::bit_cast<float>(code);
  }

  static std::uint32_t to_code(float sum, bool half) {
    const auto code = std::bit_cast<std::uint32_t>(sum);
    if (half) return static_cast<std::uint32_t>(encode(decode(code, formats::f32), formats::f16).code);
    return std::isnan(sum) ? static_cast<std::uint32_t>(nan_code(formats::f32)) : code;
  }

  [[nodiscard]] int min_exponent(const Format& format) const {
    return (std::holds_alternative<ViaF16>(instruction_.unit->arithmetic) ? formats::f16 : format)
        .min_exponent();
  }

  // B's panels stay in the second-level cache while the rows of A pass by.
  template <typename RunTile>
  void run_slice(const Matrix& a, const Matrix& b, const RunTile& run) {
    const std::int64_t width = kernels_.width;
    const auto depth = static_cast<int>(round_up(a.columns, instruction_.k));
    panels_.resize(ceil_div(b.columns, width));
    float* values = b_values_.reserve(std::ssize(panels_) * depth * width);
    std::uint32_t* slacks = b_slacks_.reserve(std::ssize(panels_) * depth * width / 4);
    for (std::int64_t panel = 0; panel < std::ssize(panels_); ++panel) {
      panels_[panel] = {.values = values + panel * depth * width,
                        .slacks = slacks + panel * depth * width / 4,
                        .min_exponent = min_exponent(b.format)};
      const std::int64_t columns = std::min(width, b.columns - panel * width);
      kernels_.pack_panel(b.window(0, panel * width, b.rows, columns), depth, panels_[panel]);
    }

    const std::int64_t packed_size = std::min<std::int64_t>(a.rows, tile_rows) * row_pitch;
    Tile tile{.a = {.values = a_values_.reserve(packed_size),
                    .slacks = a_slacks_.reserve(packed_size),
                    .min_exponent = min_exponent(a.format)},
              .last = depth};
    for (std::int64_t row = 0; row < a.rows; row += tile_rows) {
      tile.rows = static_cast<int>(std::min<std::int64_t>(tile_rows, a.rows - row));
      kernels_.pack_rows(a.window(row, 0, tile.rows, a.columns), depth, tile.a);
      for (std::int64_t panel = 0; panel < std::ssize(panels_); ++panel) {
        tile.b = panels_[panel];
        run(tile, row, panel);
      }
    }
  }

  // The kernels are behind pointers, so no compiler can move their arithmetic across a change of mode.
  void run_steps(Fused rule, bool interleaved, const Tile& tile) const {
    rule.step_products = instruction_.step_products();
    const Step step{.rule = rule, .interleaved = interleaved};
    std::fesetround(step.biased() ? FE_DOWNWARD : FE_TOWARDZERO);
    if (kernels_.fused_narrow(step, tile)) return;
    std::fesetround(FE_TOWARDZERO);
    kernels_.fused_wide(step, tile);
  }

  void run_tile(const Fused& rule, const Tile& tile) const { run_steps(rule, false, tile); }

  void run_tile(const ViaF16& rule, const Tile& tile) {
    const int count = tile.rows * kernels_.width;
    Tile part = tile;
    part.accumulators = partial_sums_.reserve(count);
    for (part.first = tile.first; part.first < tile.last; part.first = part.last) {
      part.last = part.first + instruction_.k;
      std::fill_n(part.accumulators, count, 0.0F);
      run_steps(rule.half, true, part);
      std::fesetround(FE_TONEAREST);
      kernels_.add_to(tile.accumulators, part.accumulators, count, half_);
    }
  }

  void run_tile(const Scalar& /*rule*/, const Tile& tile) const { kernels_.scalar_rule(tile, half_); }

  template <typename Rule>
  void run_tile(const Rule& /*rule*/, const Tile& /*tile*/) const {
    throw std::logic_error("this rule has no vector kernel");
  }

  Instruction instruction_;
  Kernels kernels_;
  bool half_;
  bool turned_ = false;
  std::int64_t rows_ = 0;  // These two are of the block as it is computed.
  std::int64_t columns_ = 0;
  Scratch<float> sums_;    // [panel][row][width]
  Scratch<float> chains_;  // Zero between chains.
  Scratch<float> partial_sums_;
  Scratch<float> a_values_;
  Scratch<float> b_values_;
  Scratch<std::uint32_t> a_slacks_;
  Scratch<std::uint32_t> b_slacks_;
  std::vector<Packed> panels_;
};

bool has_tiles(const Instruction& instruction) {
  return best_kernels() != nullptr && instruction.unit->arithmetic.index() < 3 && !instruction.is_sparse() &&
         !instruction.is_scaled();
}

}  // namespace
}  // namespace tuned

Reducer tuned_reducer(const Instruction& instruction) {
  if (!tuned::has_tiles(instruction)) return plain_reducer(instruction);
  return std::bind_front(&tuned::TunedReducer::run,
                         std::make_shared<tuned::TunedReducer>(instruction, *tuned::best_kernels()));
}

Promoter tuned_promoter(const Instruction& instruction) {
  if (!tuned::has_tiles(instruction)) return {};
  return std::bind_front(&tuned::TunedReducer::run_promoted,
                         std::make_shared<tuned::TunedReducer>(instruction, *tuned::best_kernels()));
}

}  // namespace lastbit::internal
