// The kernels are behind pointers, so no compiler can move their arithmetic across a change of rounding mode.
#include "kernel/tuned/tile_runner.hpp"

#include <cfenv>

#include "support/integer.hpp"

namespace lastbit::internal::tuned {

Packed TileRunner::packing(const Matrix& codes, const float* scales, std::int64_t count, std::int64_t words,
                           PackedMemory& memory) const {
  const Arithmetic& rule = instruction_.unit->arithmetic;
  const auto* fused = std::get_if<Fused>(&rule);
  const auto* integer = std::get_if<IntegerSum>(&rule);
  const bool via_f16 = std::holds_alternative<ViaF16>(rule);
  Packed packed{.codes = codes,
                .scales = scales,
                .scale_block = instruction_.unit->info.scale_block,
                .min_exponent = (via_f16 ? formats::f16 : codes.format).min_exponent()};
  if (std::holds_alternative<AdderTree>(rule)) packed.reading = Reading::flushed_to_positive;
  if (std::holds_alternative<OnesComplement>(rule) && codes.format == formats::bf16)
    packed.reading = Reading::flushed;
  if (integer != nullptr) packed.reading = integer->exclusive_or ? Reading::centred_bit : Reading::integer;
  if (instruction_.is_scaled() && fused != nullptr) packed.reading = Reading::folded;
  // The fp8 units of Ada and Hopper keep so few bits that their sums fit an f32, with room for a bias.
  if (fused != nullptr || via_f16)
    packed.biased = !via_f16 && fused->aligned_bits <= 14 ? Biased::in_f32 : Biased::in_f64;

  const std::int64_t factor_bytes = packed.biased == Biased::no ? 0 : packed.biased == Biased::in_f32 ? 4 : 8;
  packed.values = reinterpret_cast<float*>(memory.reserve(4 * (count + 2 * words) + factor_bytes * count));
  packed.slacks = reinterpret_cast<std::uint32_t*>(packed.values + count);
  packed.signs = packed.slacks + words;
  packed.factors = packed.signs + words;
  return packed;
}

Packed TileRunner::pack_rows(const Matrix& codes, PackedMemory& memory, const float* scales) const {
  Packed packed = packing(codes, scales, codes.rows * row_pitch, codes.rows * row_pitch, memory);
  kernels_.pack_rows(padded(codes.columns), packed);
  return packed;
}

Packed TileRunner::pack_panel(const Matrix& codes, PackedMemory& memory, const float* scales) const {
  const std::int64_t count = std::int64_t{padded(codes.rows)} * kernels_.width;
  Packed packed = packing(codes, scales, count, count / 4, memory);
  kernels_.pack_panel(padded(codes.rows), packed);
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

// The wide kernel has the range to apply the scales itself, which packing may not have had.
Tile TileRunner::without_folded_scales(Tile tile) {
  if (tile.a.reading != Reading::folded) return tile;
  const auto unfold = [&](Packed& packed, std::int64_t count, PackedMemory& memory) {
    packed = packing(packed.codes, packed.scales, count, count, memory);
    packed.reading = Reading::exact;
    packed.biased = Biased::no;
  };
  unfold(tile.a, std::int64_t{tile.rows} * row_pitch, unfolded_rows_);
  unfold(tile.b, std::int64_t{tile.last} * kernels_.width, unfolded_panel_);
  kernels_.pack_rows(tile.last, tile.a);
  kernels_.pack_panel(tile.last, tile.b);
  return tile;
}

// Zero products have no say, so a sparse step is a dense one of twice the length.
void TileRunner::run_steps(Fused rule, bool interleaved, const Tile& tile) {
  rule.step_products = instruction_.step_products();
  const Step step{.rule = rule,
                  .interleaved = interleaved,
                  .sparse_group = instruction_.unit->info.sparse_group,
                  .turned = turned_};
  std::fesetround(FE_TOWARDZERO);
  if (!kernels_.fused_narrow(step, tile)) kernels_.fused_wide(step, without_folded_scales(tile));
}

void TileRunner::run_rule(const Fused& rule, const Tile& tile) { run_steps(rule, false, tile); }

void TileRunner::run_rule(const ViaF16& rule, const Tile& tile) {
  const int count = tile.rows * kernels_.width;
  Tile part = tile;
  part.accumulators = partial_sums_.reserve(count);
  for (part.first = tile.first; part.first < tile.last; part.first = part.last) {
    part.last = part.first + instruction_.k;
    std::fill_n(part.accumulators, count, 0.0F);
    run_steps(rule.half, true, part);
    std::fesetround(FE_TONEAREST);
    kernels_.add_to(tile.accumulators, part.accumulators, count, held_ == Held::f16);
  }
}

void TileRunner::run_rule(const Scalar& /*rule*/, const Tile& tile) const {
  kernels_.scalar_rule(tile, held_ == Held::f16);
}

void TileRunner::run_rule(const Fp4Runs& rule, const Tile& tile) const {
  std::fesetround(FE_TOWARDZERO);
  kernels_.fp4_runs(rule.fused, instruction_.unit->info.scale, tile);
}

void TileRunner::run_rule(const FmaChain& /*rule*/, const Tile& tile) const {
  kernels_.fma_floats(tile.a.values, tile.b.values, tile.rows, tile.last, tile.accumulators);
}

void TileRunner::run_rule(const ExactSum& rule, const Tile& tile) const {
  std::fesetround(FE_DOWNWARD);
  if (kernels_.exact_sum_narrow(rule.step_products, tile)) return;
  std::fesetround(FE_TONEAREST);
  kernels_.exact_sum_wide(rule.step_products, tile);
}

void TileRunner::run_rule(const AdderTree& rule, const Tile& tile) const {
  kernels_.adder_tree(rule.step_products, instruction_.k, tile);
}

void TileRunner::run_rule(const LateC& rule, const Tile& tile) const {
  const LateC step{.step_products = instruction_.step_products(), .groups = rule.groups};
  if (!kernels_.late_c_narrow(step, tile)) kernels_.late_c_wide(step, tile);
}

void TileRunner::run_rule(const OnesComplement& /*rule*/, const Tile& tile) const {
  std::fesetround(held_ == Held::f16 ? FE_TOWARDZERO : FE_TONEAREST);
  if (kernels_.ones_complement_narrow(held_, tile)) return;
  std::fesetround(FE_TONEAREST);
  kernels_.ones_complement_wide(held_, tile);
}

void TileRunner::run_rule(const FlooredGroups& rule, const Tile& tile) const {
  std::fesetround(held_ == Held::f16 ? FE_TOWARDZERO : FE_TONEAREST);
  if (kernels_.floored_groups_narrow(rule, held_, tile)) return;
  std::fesetround(FE_TONEAREST);
  kernels_.floored_groups_wide(rule, held_, tile);
}

void TileRunner::run_rule(const IntegerSum& rule, const Tile& tile) const {
  kernels_.integer_sum(rule, instruction_.step_products(), tile);
}

}  // namespace lastbit::internal::tuned
