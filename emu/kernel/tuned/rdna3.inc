// RDNA3: a term whose sign is not c's is added in ones' complement. Both kernels work as if c were positive,
// by giving its sign to the scale and to the grid.

template <Held Accumulator>
HWY_NOINLINE bool ones_complement_narrow(const Tile& tile) {
  return run_rdna_narrow<2>({}, Accumulator, tile, [](Floats c, const auto& operands) HWY_ATTR {
    Words top = hn::Max(bits_of(operands.template top<2>(0)), exponent_of(c));
    if constexpr (Accumulator == Held::f16) top = hn::Max(top, splat(f32_power(-14)));
    top = hn::OrAnd(top, bits_of(c), splat(1U << 31));
    const Floats scale = floats_of(splat(f32_power(127 + rdna_places)) - top);
    const auto places = [&](int i) HWY_ATTR {
      const Floats term = operands.product(i) * scale;
      return truncate(term) + hn::BroadcastSignBit(hn::BitCast(ints, term));
    };
    // Where every term is zero, so is this grid, or it is too fine for f16.
    const Floats grid = floats_of(top) * floats_of(splat(f32_power(-rdna_places)));
    return rdna_result<Accumulator>(truncate(c * scale) + places(0) + places(1), grid);
  });
}

bool ones_complement_narrow(Held held, const Tile& tile) {
  if (held == Held::f32) return ones_complement_narrow<Held::f32>(tile);
  return held == Held::f16 ? ones_complement_narrow<Held::f16>(tile)
                           : ones_complement_narrow<Held::bf16>(tile);
}

void ones_complement_wide(Held held, const Tile& tile) {
  // Only the first c can be subnormal.
  for (int i = 0; i < tile.rows * width; i += lanes)
    hn::Store(flushed(hn::Load(floats, tile.accumulators + i)), floats, tile.accumulators + i);
  const Doubles least = hn::Set(doubles, held == Held::f16 ? 0x1p-14 : 0x1p-400);
  run_rdna_wide<2>({}, held, held != Held::f16, tile, [&](Doubles c, const auto& operands) HWY_ATTR {
    const Doubles top = hn::Max(hn::Max(operands.template top<2>(0), least), binade_of(c));
    const Doubles grid = hn::CopySignToAbs(top * hn::Set(doubles, 1.0 / (1 << rdna_places)), c);
    const Doubles scale = reciprocal_of_power(grid);
    // Half a place with the term's own sign, less a half, is the place that an opposed term loses.
    const auto places = [&](int i) HWY_ATTR {
      const Doubles term = operands.product(i) * scale;
      return hn::Trunc(term) + hn::CopySignToAbs(hn::Set(doubles, 0.5), term);
    };
    return (hn::Trunc(c * scale) - hn::Set(doubles, 1) + (places(0) + places(1))) * grid;
  });
}
