// What the narrow kernels share. They see finite numbers alone, and the rest is settled beside them.

// An accumulator's exponent is at most this, so that no scale factor or result leaves the range of f32.
constexpr int largest_accumulator = 100;

// Calls `run(sums)` on a copy of the accumulators, and keeps its results if it returns true and no f16
// has overflowed. An accumulator that is not finite sits the tile out, and any other must be 0 or at least
// 2^least.
template <typename Run>
HWY_INLINE bool run_narrow(const Tile& tile, int least, bool half, const Run& run) {
  if (!tile.a.in_range() || !tile.b.in_range()) return false;
  const int count = tile.rows * width;
  float* const accumulators = tile.accumulators;
  HWY_ALIGN float sums[tile_rows * width];
  Words lowest = splat(~0U);  // Of the sizes less 1, so that a zero is the greatest.
  Words highest = hn::Zero(words);
  const auto load = [&](const auto& cleaned) HWY_ATTR {
    highest = hn::Zero(words);
    for (int i = 0; i < count; i += lanes) {
      const Floats c = cleaned(hn::Load(floats, accumulators + i));
      lowest = hn::Min(lowest, bits_of(hn::Abs(c)) - splat(1));
      highest = hn::Max(highest, bits_of(hn::Abs(c)));
      hn::Store(c, floats, sums + i);
    }
    return !any_above(highest, splat(f32_power(largest_accumulator)));
  };
  const bool all_finite = load([](Floats c) HWY_ATTR { return c; });
  if (!all_finite && !load([](Floats c) HWY_ATTR { return finite_or_zero(c); })) return false;
  if (any_above(splat(f32_power(least) - 1), lowest) || !run(sums)) return false;
  for (int i = 0; half && i < count; i += lanes)
    highest = hn::Max(highest, exponent_of(hn::Load(floats, sums + i)));
  if (any_above(highest, splat(f32_power(127)))) return false;
  for (int i = 0; i < count; i += lanes) {
    Floats result = positive_if_zero(hn::Load(floats, sums + i));
    if (!all_finite) {
      const Floats c = hn::Load(floats, accumulators + i);
      result = hn::IfThenElse(is_finite(c), result, c);
    }
    hn::Store(result, floats, accumulators + i);
  }
  return true;
}

// Whether every product is at least 2^least, and none can underflow when it is scaled to another's grid.
bool has_close_products(const Tile& tile, int least) {
  const int lowest = tile.a.least + tile.b.least;
  return lowest >= least && tile.a.largest + tile.b.largest - lowest <= 140;
}

// The operands of a tile, with zeros for those that are not finite.
class FiniteOperands {
 public:
  HWY_INLINE Tile of(Tile tile) {
    if (!tile.a.finite) tile.a.values = copy(tile.a.values, tile.rows * row_pitch, a_);
    if (!tile.b.finite) tile.b.values = copy(tile.b.values, tile.last * width, b_);
    return tile;
  }

 private:
  static HWY_INLINE float* copy(const float* from, int count, float* to) {
    for (int i = 0; i < count; i += lanes)
      hn::Store(finite_or_zero(hn::Load(floats, from + i)), floats, to + i);
    return to;
  }

  HWY_ALIGN float a_[tile_rows * row_pitch];
  HWY_ALIGN float b_[tile_depth * width];
};

// After a narrow kernel, for the units in which NaNs and infinities combine as in IEEE arithmetic. Finite
// products in range cannot overflow, so an ordinary matrix product shows where the others lead.
HWY_NOINLINE void add_specials(const Tile& tile, const Step& step = {}) {
  if (tile.a.finite && tile.b.finite) return;
  HWY_ALIGN float sums[tile_rows * width];
  if (skips_specials(step, tile)) {
    stored_products(step, tile, sums);
  } else {
    exact_products(tile.a.values + tile.first, tile.b.values + tile.first * width, tile.rows,
                   tile.last - tile.first, sums);
  }
  for (int i = 0; i < tile.rows * width; i += lanes) {
    const Floats c = hn::Load(floats, tile.accumulators + i);
    const Floats sum = hn::Load(floats, sums + i);
    hn::Store(hn::IfThenElse(is_finite(sum), c, c + sum), floats, tile.accumulators + i);
  }
}
