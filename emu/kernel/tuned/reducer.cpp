// The tuned path's loops over tiles.
#include "kernel/reducer.hpp"

#include <array>
#include <bit>
#include <cfenv>
#include <cmath>
#include <memory>
#include <numeric>
#include <vector>

#include "kernel/tuned/double_reducer.hpp"
#include "kernel/tuned/tile_runner.hpp"
#include "support/integer.hpp"

namespace lastbit::internal {
namespace tuned {
namespace {

bool is_rdna_rule(const Arithmetic& rule) {
  return std::holds_alternative<OnesComplement>(rule) || std::holds_alternative<FlooredGroups>(rule);
}

// What stands for a NaN of the kernels in the result: its bits that are kept, and those that are set.
struct NanRule {
  std::uint32_t kept = 0;
  std::uint32_t set = 0x7fffffff;
};

NanRule nan_rule_of(const Instruction& instruction) {
  const Arithmetic& rule = instruction.unit->arithmetic;
  if (std::holds_alternative<IntegerSum>(rule)) return {.kept = ~0U, .set = 0};
  if (is_rdna_rule(rule)) return {.kept = ~0U, .set = 0x00400000};
  const bool cdna3 = std::holds_alternative<LateC>(rule);
  return cdna3 || !instruction.nan_is_known() ? NanRule{.set = 0xffc00000} : NanRule{};
}

// As the kernels hold it: a 16-bit number is widened, and an f32 or s32 keeps its bits. So does a NaN's
// payload.
float held_accumulator(std::uint64_t code, Held held) {
  const auto bits = static_cast<std::uint32_t>(code);
  if (held != Held::f16) return std::bit_cast<float>(held == Held::bf16 ? bits << 16 : bits);
  const std::uint32_t size = bits & 0x7fff;
  const float value = size < 0x400
                          ? static_cast<float>(size) * 0x1p-24F
                          : std::bit_cast<float>((size << 13) + ((size < 0x7c00 ? 112U : 224U) << 23));
  return bits != size ? -value : value;
}

// The reverse, for the bits of a value that the format holds.
std::uint32_t accumulator_code(std::uint32_t bits, Held held) {
  if (held != Held::f16) return held == Held::bf16 ? bits >> 16 : bits;
  const std::uint32_t size = bits & 0x7fffffff;
  const std::uint32_t code = size < 113U << 23
                                 ? static_cast<std::uint32_t>(std::bit_cast<float>(size) * 0x1p24F)
                                 : (size - ((size < 255U << 23 ? 112U : 224U) << 23)) >> 13;
  return code | bits >> 31 << 15;
}

class TunedReducer {
 public:
  TunedReducer(const Instruction& instruction, const Kernels& kernels)
      : instruction_(instruction),
        kernels_(kernels),
        runner_(instruction, kernels),
        held_(held_as(instruction.accumulator())) {
    const UnitInfo& unit = instruction.unit->info;
    for (std::uint64_t code = 0; instruction.is_scaled() && code < scale_values_.size(); ++code)
      scale_values_[code] = held_accumulator(encode(decode(code, unit.scale), formats::f32).code, Held::f32);
  }

  void run(const Chain& chain, std::span<std::uint64_t> codes) {
    const Chain whole = load(chain, codes, held_);
    for (std::int64_t k = 0; k < whole.a.columns; k += tile_depth) {
      const std::int64_t depth = std::min<std::int64_t>(tile_depth, whole.a.columns - k);
      run_slice(whole, k, depth, [&](Tile& tile, std::int64_t row, std::int64_t panel) {
        tile.accumulators = sums_of(row, panel);
        runner_.run(tile, turned_);
      });
    }
    store(codes, held_, nan_rule_of(instruction_));
  }

  void run_promoted(const Chain& chain, ChainPromotion promotion, std::span<std::uint64_t> codes) {
    const Chain whole = load(chain, codes, Held::f32);
    if (turned_) promotion = turned(promotion);
    // A chain that ends within its tile needs no place of its own for each element.
    const bool within_tile = promotion.every <= tile_depth;
    const std::int64_t count = within_tile ? std::int64_t{tile_rows} * kernels_.width : sum_count();
    float* chains = chains_.reserve(count);
    for (std::int64_t k = 0, depth = 0; k < whole.a.columns; k += depth) {
      const std::int64_t rest = std::min(promotion.every - k % promotion.every, whole.a.columns - k);
      depth = std::min<std::int64_t>(tile_depth, rest);
      run_slice(whole, k, depth, [&](Tile& tile, std::int64_t row, std::int64_t panel) {
        tile.accumulators = chains + (within_tile ? 0 : sums_of(row, panel) - sums_of(0, 0));
        runner_.run(tile, turned_);
        if (depth == rest) promote_tile(promotion, k / promotion.every, tile, row, panel);
      });
    }
    store(codes, Held::f32, {});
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
    const std::int64_t first = row / tile_rows * tile_rows;
    const std::int64_t height = std::min<std::int64_t>(tile_rows, rows_ - first);
    return sums_.reserve(0) + first * round_up(columns_, kernels_.width) +
           (panel * height + row - first) * kernels_.width;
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
  Chain load(const Chain& chain, std::span<std::uint64_t> codes, Held held) {
    const Matrix& a = chain.a;
    const Matrix& b = chain.b;
    turned_ = round_up(a.rows, kernels_.width) * b.columns < round_up(b.columns, kernels_.width) * a.rows / 2;
    rows_ = turned_ ? b.columns : a.rows;
    columns_ = turned_ ? a.rows : b.columns;
    std::fill_n(sums_.reserve(sum_count()), sum_count(), 0.0F);
    // Most chains start from zero, which is quicker to see than to copy.
    if (std::reduce(codes.begin(), codes.end(), std::uint64_t{0}, std::bit_or{}) != 0) {
      for_each_sum(codes, [held](std::uint64_t code, float& sum) { sum = held_accumulator(code, held); });
    }
    return turned_
               ? Chain{b.transposed(), a.transposed(), chain.scale_b.transposed(), chain.scale_a.transposed()}
               : chain;
  }

  void store(std::span<std::uint64_t> codes, Held held, NanRule nan) {
    std::fesetround(FE_TONEAREST);
    for_each_sum(codes, [held, nan](std::uint64_t& code, float sum) {
      const auto bits = std::bit_cast<std::uint32_t>(sum);
      code = accumulator_code(std::isnan(sum) ? (bits & nan.kept) | nan.set : bits, held);
    });
  }

  // The scales of `lines` lines from `first`, for the tile at `k`, if the unit takes any. Those of its
  // padding are 1.
  const float* pack_scales(const Matrix& scales, std::int64_t first, std::int64_t lines, std::int64_t k,
                           int line_pitch, int block_pitch, float* values) const {
    const int size = instruction_.unit->info.scale_block;
    if (size == 0) return nullptr;
    std::fill_n(values, std::max(tile_rows, kernels_.width) * max_blocks, 1.0F);
    const std::int64_t blocks = std::min<std::int64_t>(tile_depth / size, scales.columns - k / size);
    for (std::int64_t line = 0; line < lines; ++line) {
      for (std::int64_t block = 0; block < blocks; ++block)
        values[line * line_pitch + block * block_pitch] =
            scale_values_[scales.at(first + line, k / size + block)];
    }
    return values;
  }

  // B's panels stay in the second-level cache while the rows of A pass by. If those fit one tile, each panel
  // is used at once and its memory serves the next.
  template <typename RunTile>
  void run_slice(const Chain& chain, std::int64_t k, std::int64_t count, const RunTile& run) {
    constexpr std::int64_t scales_size = std::int64_t{max_width} * max_blocks;
    const std::int64_t width = kernels_.width;
    const std::int64_t panels = ceil_div(columns_, width);
    const std::int64_t kept = rows_ <= tile_rows ? 1 : panels;
    if (std::ssize(panels_) < kept) panels_.resize(kept);
    float* scales = scales_.reserve((1 + kept) * scales_size);
    Tile tile{.last = runner_.padded(count)};
    for (std::int64_t row = 0; row < rows_; row += tile_rows) {
      tile.rows = static_cast<int>(std::min<std::int64_t>(tile_rows, rows_ - row));
      tile.a = runner_.pack_rows(
          chain.a.window(row, k, tile.rows, count), a_memory_,
          pack_scales(chain.scale_a, row, tile.rows, k, max_blocks, 1, scales + kept * scales_size));
      for (std::int64_t index = 0; index < panels; ++index) {
        Panel& panel = panels_[index % kept];
        if (row == 0) {
          const Matrix codes =
              chain.b.window(k, index * width, count, std::min(width, columns_ - index * width));
          panel.packed =
              runner_.pack_panel(codes, panel.memory,
                                 pack_scales(chain.scale_b.transposed(), index * width, codes.columns, k, 1,
                                             kernels_.width, scales + index % kept * scales_size));
        }
        tile.b = panel.packed;
        run(tile, row, index);
      }
    }
  }

  struct Panel {
    Packed packed;
    PackedMemory memory;
  };

  Instruction instruction_;
  Kernels kernels_;
  TileRunner runner_;
  std::array<float, 256> scale_values_{};
  Held held_;
  bool turned_ = false;
  std::int64_t rows_ = 0;  // These two are of the block as it is computed.
  std::int64_t columns_ = 0;
  Scratch<float> sums_;    // Tile by tile, in the order in which they run.
  Scratch<float> chains_;  // Zero between chains.
  Scratch<float> scales_;
  PackedMemory a_memory_;
  std::vector<Panel> panels_;
};

}  // namespace
}  // namespace tuned

Reducer tuned_reducer(const Instruction& instruction) {
  if (tuned::best_kernels() == nullptr) return plain_reducer(instruction);
  if (instruction.accumulator() == formats::f64)
    return tuned::double_reducer(instruction, *tuned::best_kernels());
  return std::bind_front(&tuned::TunedReducer::run,
                         std::make_shared<tuned::TunedReducer>(instruction, *tuned::best_kernels()));
}

Promoter tuned_promoter(const Instruction& instruction) {
  const bool into_f32 =
      instruction.accumulator() == formats::f32 || instruction.accumulator() == formats::f16;
  if (tuned::best_kernels() == nullptr || !into_f32 || instruction.is_scaled()) return {};
  return std::bind_front(&tuned::TunedReducer::run_promoted,
                         std::make_shared<tuned::TunedReducer>(instruction, *tuned::best_kernels()));
}

}  // namespace lastbit::internal
