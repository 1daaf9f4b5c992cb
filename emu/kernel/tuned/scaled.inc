// The fused rule by scaling. A product is exact in f32, and so is its scaling to the step's grid; a
// truncating conversion is then the unit's own chop, and the sum is in integers. Needs the rounding mode
// toward zero.

template <int Products, bool Interleaved>
HWY_INLINE void add_scaled_products(const float* a, const float* b, const Floats* scale, Ints* sums,
                                    Trouble& trouble) {
  // A product is below 2^27 units, so 16 of them and c can wrap an int32. But from within 2^30 of zero they
  // cannot wrap far enough to come back there, so looking after each 16 catches every wrap.
  constexpr int pairs_in_run = std::min(Products, 16) / 2;
  for (int first = 0; first < Products / 2; first += pairs_in_run) {
    // Unrolled further, g++ regroups the additions and runs out of registers.
#pragma GCC unroll 1
    for (int pair = first; pair < first + pairs_in_run; ++pair) {
#pragma GCC unroll 2
      for (int i = 0; i < 2; ++i) {
        const int k = pair * Step::product(Interleaved, 2) + i;
        const Floats factor = hn::Set(floats, a[k]);
#pragma GCC unroll 4
        for (int q = 0; q < 4; ++q) {
          const Floats product = hn::Mul(factor, hn::Load(floats, b + k * width + q * lanes));
          sums[q] = hn::Add(sums[q], truncate(hn::Mul(product, scale[q])));
        }
      }
    }
    if constexpr (Products >= 16) {
#pragma GCC unroll 4
      for (int q = 0; q < 4; ++q) trouble.note_beyond_30_bits(sums[q]);
    }
  }
}

template <bool Half>
HWY_INLINE Floats to_24_bits(Ints total) {
  const Floats chopped = hn::ConvertTo(floats, total);
  if constexpr (!Half) return chopped;
  // Rounding to odd makes the later rounding to f16 equal to one of the exact sum.
  const Words sticky = hn::IfThenZeroElse(hn::RebindMask(words, hn::Eq(truncate(chopped), total)), splat(1));
  return floats_of(hn::Or(bits_of(chopped), sticky));
}

template <int Products, bool Half, bool Interleaved = false>
HWY_NOINLINE bool run_scaled(const Step& step, const Tile& tile, float* HWY_RESTRICT sums) {
  const Fused rule = step.rule;
  const int rows = tile.rows;
  Trouble trouble{hn::Zero(words)};
  LargestProducts largest;
  for (int index = tile.first / Products; index < tile.last / Products; ++index) {
    const int k = step.start(index);
    const float* a = tile.a.values + k;
    const float* b = tile.b.values + k * width;
    largest.find<Products, Interleaved>(rule, tile, k, trouble);
    for (int row = 0; row < rows; ++row) {
      Floats scale[4];
      Ints total[4];
#pragma GCC unroll 4
      for (int q = 0; q < 4; ++q) {
        const Floats c = hn::Load(floats, sums + row * width + q * lanes);
        scale[q] =
            floats_of(hn::Sub(splat(f32_power(127 + rule.aligned_bits)), largest.top<Half>(row, q, c)));
        total[q] = truncate(hn::Mul(c, scale[q]));
      }
      add_scaled_products<Products, Interleaved>(a + row * row_pitch, b, scale, total, trouble);
#pragma GCC unroll 4
      for (int q = 0; q < 4; ++q) {
        const Floats grid = floats_of(hn::Sub(splat(f32_power(127)), bits_of(scale[q])));
        const Floats sum = hn::Mul(to_24_bits<Half>(total[q]), grid);
        hn::Store(round_result<Half>(sum, rule.result_bits, trouble), floats, sums + row * width + q * lanes);
      }
    }
  }
  return !trouble.any();
}
