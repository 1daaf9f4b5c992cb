// The tuned path's loops over tiles, and its choice of kernel for each.
#include "kernel/reducer.hpp"

#include <hwy/aligned_allocator.h>

#include <array>
#include <bit>
#include <cfenv>
#include <cmath>
#include <memory>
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

  void run(const Matrix& a, const Matrix& b, std::span<std::uint32_t> codes) {
    // Lanes run along the columns. Every rule treats A and B alike, so a thin block is done as its transpose.
    const bool turn =
        round_up(a.rows, kernels_.width) * b.columns < round_up(b.columns, kernels_.width) * a.rows / 2;
    const Matrix left = turn ? b.transposed() : a;
    const Matrix right = turn ? a.transposed() : b;
    const std::int64_t panels = ceil_div(right.columns, kernels_.width);
    float* sums = sums_.reserve(panels * left.rows * kernels_.width);
    std::fill_n(sums, panels * left.rows * kernels_.width, 0.0F);

    const auto for_each_accumulator = [&, width = std::int64_t{kernels_.width}](const auto& visit) {
      for (std::int64_t row = 0; row < left.rows; ++row) {
        for (std::int64_t panel = 0; panel < panels; ++panel) {
          float* run = sums + (panel * left.rows + row) * width;
          const std::int64_t first = panel * width;
          for (std::int64_t i = 0; i < std::min(width, right.columns - first); ++i) {
            visit(codes[turn ? (first + i) * left.rows + row : row * right.columns + first + i], run[i]);
          }
        }
      }
    };
    for_each_accumulator([half = half_](std::uint32_t code, float& sum) { sum = to_float(code, half); });
    for (std::int64_t k = 0; k < left.columns; k += tile_depth) {
      const std::int64_t depth = std::min<std::int64_t>(tile_depth, left.columns - k);
      run_slice(left.window(0, k, left.rows, depth), right.window(k, 0, depth, right.columns), sums);
    }
    std::fesetround(FE_TONEAREST);
    for_each_accumulator([half = half_](std::uint32_t& code, float sum) { code = to_code(sum, half); });
  }

 private:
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
  void run_slice(const Matrix& a, const Matrix& b, float* sums) {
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
        tile.accumulators = sums + (panel * a.rows + row) * width;
        std::visit([&](const auto& rule) { run_tile(rule, tile); }, instruction_.unit->arithmetic);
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
  Scratch<float> sums_;  // [panel][row][width]
  Scratch<float> partial_sums_;
  Scratch<float> a_values_;
  Scratch<float> b_values_;
  Scratch<std::uint32_t> a_slacks_;
  Scratch<std::uint32_t> b_slacks_;
  std::vector<Packed> panels_;
};

}  // namespace
}  // namespace tuned

Reducer tuned_reducer(const Instruction& instruction) {
  const tuned::Kernels* kernels = tuned::best_kernels();
  const bool has_kernel = instruction.unit->arithmetic.index() < 3 && !instruction.is_sparse();
  if (kernels == nullptr || !has_kernel) return plain_reducer(instruction);
  return std::bind_front(&tuned::TunedReducer::run,
                         std::make_shared<tuned::TunedReducer>(instruction, *kernels));
}

}  // namespace lastbit::internal
