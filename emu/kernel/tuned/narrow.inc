// A tile in 32-bit lanes: whether it fits them, and which kernel it gets.

template <bool Half>
bool run_steps(const Step& step, const Tile& tile, float* sums) {
  const int products = step.rule.step_products;
  if (step.biased())
    return products == 16 ? run_biased<16, Half>(step, tile, sums) : run_biased<32, Half>(step, tile, sums);
  switch (products) {
    case 4: return run_scaled<4, Half>(step, tile, sums);
    case 8:
      return step.interleaved ? run_scaled<8, Half, true>(step, tile, sums)
                              : run_scaled<8, Half>(step, tile, sums);
    case 16:
      return step.interleaved ? run_scaled<16, Half, true>(step, tile, sums)
                              : run_scaled<16, Half>(step, tile, sums);
    case 32: return run_scaled<32, Half>(step, tile, sums);
    default: return false;
  }
}

bool fused_narrow(const Step& step, const Tile& tile) {
  if (!tile.a.in_range || !tile.b.in_range) return false;
  const int count = tile.rows * width;
  float* accumulators = tile.accumulators;

  // Finite products leave an infinite or NaN accumulator as it is, so such a lane sits the tile out.
  HWY_ALIGN float sums[tile_rows * width];
  Trouble trouble{hn::Zero(words)};
  for (int i = 0; i < count; i += lanes) {
    const Floats c = hn::Load(floats, accumulators + i);
    const Floats finite = hn::IfThenElseZero(hn::IsFinite(c), c);
    const Words exponent =
        exponent_of(hn::IfThenElse(hn::Eq(finite, hn::Zero(floats)), hn::Set(floats, 1), finite));
    trouble.note_above(hn::Sub(splat(f32_power(127)), exponent), f32_power(exponent_range));
    trouble.note_above(exponent, f32_power(exponent_range));
    hn::Store(finite, floats, sums + i);
  }
  if (trouble.any()) return false;
  if (!(step.rule.nearest ? run_steps<true>(step, tile, sums) : run_steps<false>(step, tile, sums))) {
    return false;
  }
  for (int i = 0; i < count; i += lanes) {
    const Floats c = hn::Load(floats, accumulators + i);
    const Floats loaded = hn::Load(floats, sums + i);
    const Floats sum = hn::IfThenZeroElse(hn::Eq(loaded, hn::Zero(floats)), loaded);  // Turns -0 into +0.
    hn::Store(hn::IfThenElse(hn::IsFinite(c), sum, c), floats, accumulators + i);
  }
  return true;
}
