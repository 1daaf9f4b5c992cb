// The parts of a unit that are ordinary f32 arithmetic, which the processor rounds as the GPU does.

// f32 has more than twice the precision of f16, so rounding an f32 sum again equals an f16 addition.
HWY_INLINE Floats to_accumulator(Floats x, bool half) {
  if (!half) return x;
  const Floats rounded = round_to_half(x);
  const Floats infinity = hn::CopySignToAbs(hn::Inf(floats), x);
  return hn::IfThenElse(hn::Ge(hn::Abs(x), hn::Set(floats, 65520)), infinity, rounded);
}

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
