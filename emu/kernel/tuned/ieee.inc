// The parts of a unit that are ordinary f32 arithmetic, which the processor rounds as the GPU does.

// f32 has more than twice the precision of f16, so rounding an f32 sum again equals an f16 addition.
HWY_INLINE Floats to_accumulator(Floats x, bool half) { return half ? round_to_half(x) : x; }

void add_to(float* accumulators, const float* addends, int count, bool half) {
  for (int i = 0; i < count; i += lanes) {
    const Floats sum = hn::Add(hn::Load(floats, accumulators + i), hn::Load(floats, addends + i));
    hn::Store(to_accumulator(sum, half), floats, accumulators + i);
  }
}

void scalar_rule(const Tile& tile, bool half) {
  const Tile local = tile;  // Lets the compiler see that no store changes it.
  for (int k = local.first; k < local.last; k += 4) {
    for (int row = 0; row < local.rows; ++row) {
      for (int column = 0; column < width; column += lanes) {
        const auto p = [&](int i) HWY_ATTR {
          return hn::Mul(hn::Set(floats, local.a.values[row * row_pitch + k + i]),
                         hn::Load(floats, local.b.values + (k + i) * width + column));
        };
        float* accumulator = local.accumulators + row * width + column;
        const Floats c = hn::Load(floats, accumulator);
        const Floats sum = half ? (c + (p(0) + p(1))) + (p(2) + p(3))
                                : c + ((((hn::Zero(floats) + p(0)) + p(1)) + p(2)) + p(3));
        hn::Store(to_accumulator(sum, half), floats, accumulator);
      }
    }
  }
}

// Highway's MulAdd rounds twice where the processor cannot fuse it.
template <typename Vector>
HWY_INLINE Vector fused_multiply_add(Vector x, Vector y, Vector z) {
#if HWY_NATIVE_FMA
  return hn::MulAdd(x, y, z);
#else
  for (std::size_t i = 0; i < sizeof z.raw / sizeof z.raw[0]; ++i)
    z.raw[i] = std::fma(x.raw[i], y.raw[i], z.raw[i]);
  return z;
#endif
}

void promote(const ChainPromotion& promotion, const Tile& tile, float* totals) {
  using enum Schedule::ScaleOrder;
  const ChainPromotion local = promotion;
  float* chains = tile.accumulators;
  const int count = tile.rows * width;
  if (local.scale_a.empty()) add_to(totals, chains, count, false);
  HWY_ALIGN float scale_b[width] = {};
  std::ranges::copy(local.scale_b, scale_b);
  for (int row = 0; row < std::ssize(local.scale_a); ++row) {
    const Floats a = hn::Set(floats, local.scale_a[row]);
    for (int at = row * width, column = 0; column < width; column += lanes, at += lanes) {
      const Floats b = hn::Load(floats, scale_b + column);
      Floats value = hn::Load(floats, chains + at);
      if (local.order != together) value = value * (local.order == a_first ? a : b);
      const Floats factor = local.order == together ? a * b : local.order == a_first ? b : a;
      const Floats total = hn::Load(floats, totals + at);
      hn::Store(local.fused ? fused_multiply_add(value, factor, total) : value * factor + total, floats,
                totals + at);
    }
  }
  std::fill_n(chains, count, 0.0F);
}
