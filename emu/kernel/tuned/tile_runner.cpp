// The kernels are behind pointers, so no compiler can move their arithmetic across a change of rounding mode.
#include "kernel/tuned/tile_runner.hpp"

#include <bit>
#include <bitset>
#include <cfenv>
#include <cmath>

#include "support/integer.hpp"
#include "unit/dot.hpp"

namespace lastbit::internal::tuned {
namespace {

// The rows of a matrix, each decoded when it is first needed.
class DecodedLines {
 public:
  explicit DecodedLines(const Matrix& codes) : codes_(codes), lines_(codes.rows) {}

  std::span<const Number> operator[](std::int64_t line) {
    if (lines_[line].empty()) {
      lines_[line].resize(codes_.columns);
      codes_.read_row(line, std::span(lines_[line]),
                      [&](std::uint64_t code) { return decode(code, codes_.format); });
    }
    return lines_[line];
  }

 private:
  Matrix codes_;
  std::vector<std::vector<Number>> lines_;
};

std::bitset<max_width> lines_out_of_range(const Packed& packed, std::int64_t lines, int depth, int line_pitch,
                                          int k_pitch) {
  constexpr float limit = 2.0F * (std::int64_t{1} << max_operand_exponent);
  std::bitset<max_width> found;
  for (std::int64_t line = 0; line < lines && !packed.in_range; ++line) {
    bool all_below = true;
    for (int k = 0; k < depth; ++k)
      all_below &= std::abs(packed.values[line * line_pitch + k * k_pitch]) < limit;
    found[line] = !all_below;
  }
  return found;
}

// The scales of one line of a tile, whose blocks lie `pitch` apart. None for a unit that takes none.
std::vector<Number> decoded_scales(const Packed& packed, const Format& format, int first, int pitch,
                                   int depth) {
  std::vector<Number> scales;
  for (int block = 0; packed.scales != nullptr && block < depth / packed.scale_block; ++block)
    scales.push_back(decode(from_double(packed.scales[first + block * pitch], format).code, format));
  return scales;
}

}  // namespace

float held_accumulator(std::uint64_t code, bool half) {
  if (half && code != 0) code = encode(decode(code, formats::f16), formats::f32).code;
  return std::bit_cast<float>(static_cast<std::uint32_t>(code));
}

std::uint32_t accumulator_code(float held, bool half) {
  const auto code = std::bit_cast<std::uint32_t>(held);
  return half ? static_cast<std::uint32_t>(encode(decode(code, formats::f32), formats::f16).code) : code;
}

Packed TileRunner::packing(const Format& format) const {
  const Arithmetic& rule = instruction_.unit->arithmetic;
  const auto* integer = std::get_if<IntegerSum>(&rule);
  Packed packed{.min_exponent =
                    (std::holds_alternative<ViaF16>(rule) ? formats::f16 : format).min_exponent()};
  if (std::holds_alternative<AdderTree>(rule)) packed.reading = Reading::flushed_to_positive;
  if (std::holds_alternative<OnesComplement>(rule) && format == formats::bf16)
    packed.reading = Reading::flushed;
  if (integer != nullptr) packed.reading = integer->exclusive_or ? Reading::centred_bit : Reading::integer;
  if (instruction_.is_scaled() && std::holds_alternative<Fused>(rule)) packed.reading = Reading::folded;
  return packed;
}

int TileRunner::padded(std::int64_t depth) const {
  // Only b1 has more k than a tile, and its sums do not care where an instruction ends.
  return static_cast<int>(round_up(depth, std::min(instruction_.k, tile_depth)));
}

void TileRunner::run(const Tile& tile, bool turned) {
  turned_ = turned;
  std::visit([&](const auto& rule) { run_rule(rule, tile); }, instruction_.unit->arithmetic);
}

template <typename Kernel>
void TileRunner::run_and_repair(const Tile& tile, int rounding_mode, const Kernel& kernel) {
  const int count = tile.rows * kernels_.width;
  float* before = before_.reserve(count);
  std::copy_n(tile.accumulators, count, before);
  std::fesetround(rounding_mode);
  kernel();
  if (!tile.a.in_range || !tile.b.in_range || kernels_.has_nan(tile.accumulators, count))
    repair(tile, before);
}

void TileRunner::repair(const Tile& tile, const float* before) const {
  const int width = kernels_.width;
  const auto bad_rows = lines_out_of_range(tile.a, tile.rows, tile.last, row_pitch, 1);
  const auto bad_columns = lines_out_of_range(tile.b, tile.b.codes.columns, tile.last, 1, width);
  DecodedLines rows(tile.a.codes);
  DecodedLines columns(tile.b.codes.transposed());
  for (int row = 0; row < tile.rows; ++row) {
    for (int column = 0; column < width; ++column) {
      const float c = before[row * width + column];
      float& result = tile.accumulators[row * width + column];
      const bool bad_operand = bad_rows[row] || bad_columns[column];
      if (!bad_operand && !std::isnan(result)) continue;
      // Operands in range leave an infinite or NaN accumulator as it is.
      if (column >= tile.b.codes.columns || (!bad_operand && !std::isfinite(c))) {
        result = c;
        continue;
      }
      const std::span<const Number> a = turned_ ? columns[column] : rows[row];
      const std::span<const Number> b = turned_ ? rows[row] : columns[column];
      // Only the product of two scales counts, so they need not be turned.
      const Format& scale = instruction_.unit->info.scale;
      const std::vector<Number> of_row = decoded_scales(tile.a, scale, row * max_blocks, 1, tile.last);
      const std::vector<Number> of_column = decoded_scales(tile.b, scale, column, width, tile.last);
      result = held_accumulator(
          run_chain(instruction_, a, b, accumulator_code(c, half_), {of_row, of_column}), half_);
    }
  }
}

// The wide kernel has the range to apply the scales itself, which packing may not have had.
Tile TileRunner::without_folded_scales(Tile tile) {
  if (tile.a.reading != Reading::folded) return tile;
  constexpr int a_size = tile_rows * row_pitch;
  tile.a.values = values_.reserve(a_size + tile_depth * kernels_.width);
  tile.a.slacks = slacks_.reserve(a_size + tile_depth * kernels_.width / 4);
  tile.b.values = tile.a.values + a_size;
  tile.b.slacks = tile.a.slacks + a_size;
  tile.a.reading = tile.b.reading = Reading::exact;
  kernels_.pack_rows(tile.last, tile.a);
  kernels_.pack_panel(tile.last, tile.b);
  return tile;
}

void TileRunner::run_steps(Fused rule, bool interleaved, const Tile& tile) {
  rule.step_products = instruction_.step_products();
  const Step step{.rule = rule, .interleaved = interleaved};
  std::fesetround(step.biased() ? FE_DOWNWARD : FE_TOWARDZERO);
  if (kernels_.fused_narrow(step, tile)) return;
  std::fesetround(FE_TOWARDZERO);
  kernels_.fused_wide(step, without_folded_scales(tile));
}

// Zero products have no say, so a sparse step is a dense one of twice the length, unless B is not finite
// where A stores nothing.
void TileRunner::run_rule(const Fused& rule, const Tile& tile) {
  if (!instruction_.is_sparse()) return run_steps(rule, false, tile);
  run_and_repair(tile, FE_TOWARDZERO, [&] { run_steps(rule, false, tile); });
}

void TileRunner::run_rule(const ViaF16& rule, const Tile& tile) {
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

void TileRunner::run_rule(const Scalar& /*rule*/, const Tile& tile) const {
  kernels_.scalar_rule(tile, half_);
}

void TileRunner::run_rule(const Fp4Runs& rule, const Tile& tile) const {
  std::fesetround(FE_TOWARDZERO);
  kernels_.fp4_runs(rule.fused, instruction_.unit->info.scale, tile);
}

void TileRunner::run_rule(const FmaChain& /*rule*/, const Tile& tile) const {
  kernels_.fma_floats(tile.a.values, tile.b.values, tile.rows, tile.last, tile.accumulators);
}

void TileRunner::run_rule(const ExactSum& rule, const Tile& tile) {
  run_and_repair(tile, FE_DOWNWARD, [&] { kernels_.exact_sum(rule.step_products, tile); });
}

void TileRunner::run_rule(const AdderTree& rule, const Tile& tile) const {
  kernels_.adder_tree(rule.step_products, instruction_.k, tile);
}

void TileRunner::run_rule(const LateC& rule, const Tile& tile) {
  run_and_repair(tile, FE_TONEAREST, [&] {
    kernels_.late_c({.step_products = instruction_.step_products(), .groups = rule.groups}, tile);
  });
}

void TileRunner::run_rule(const OnesComplement& /*rule*/, const Tile& tile) {
  run_and_repair(tile, FE_TONEAREST, [&] { kernels_.ones_complement(tile); });
}

void TileRunner::run_rule(const FlooredGroups& rule, const Tile& tile) {
  run_and_repair(tile, FE_TONEAREST, [&] { kernels_.floored_groups(rule, tile); });
}

void TileRunner::run_rule(const IntegerSum& rule, const Tile& tile) const {
  kernels_.integer_sum(rule, instruction_.step_products(), tile);
}

}  // namespace lastbit::internal::tuned
