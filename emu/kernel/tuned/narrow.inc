// The fused rule in 32-bit lanes. With operands in the window every product is exact in f32, and so is its
// scaling to the step's grid; a truncating conversion is then the unit's own chop, and the sum is in
// integers.

// The accumulators that this kernel takes lie within 2^this of 1, so that every scale factor is a normal f32.
// A step with no product may align to this floor instead of E0: that is fine enough to leave c as it is.
constexpr int accumulator_range = 100;

// Lanes that have left the kernel's range get their top bit set.
struct Trouble {
  Words flags;

  [[nodiscard]] bool any() const { return any_bit(hn::ShiftRight<31>(flags)); }

  HWY_INLINE void note_above(Words exponent, std::uint32_t limit) {
    flags = hn::Or(flags, hn::Sub(splat(limit), exponent));
  }

  HWY_INLINE void note_beyond_30_bits(Ints sum) {
    flags = hn::Or(flags, hn::Add(hn::BitCast(words, sum), splat(1 << 30)));
  }
};

template <int Products, bool Half, bool Interleaved>
class NarrowStep {
 public:
  explicit NarrowStep(const Fused& rule)
      : floor_(hn::Set(bytes,
                       static_cast<std::uint8_t>(127 + std::max(rule.floor_exponent, -accumulator_range)))),
        scale_base_(splat(f32_power(127 + rule.aligned_bits))),
        result_mask_(splat(~std::uint32_t{0} << (23 - rule.result_bits))) {}

  // The exponent fields of the largest nominal product, for a row of the panel: a max-plus product, in bytes.
  HWY_INLINE Words largest_products(const std::uint32_t* a_slacks, const std::uint32_t* b_slacks) const {
    const auto slack = [&](int i) HWY_ATTR {
      const int k = Step::product(Interleaved, i);
      return hn::SaturatedAdd(hn::BitCast(bytes, splat(a_slacks[k])),
                              hn::BitCast(bytes, hn::Load(words, b_slacks + k * lanes)));
    };
    auto least = slack(0);
#pragma GCC unroll 32
    for (int i = 1; i < Products; ++i) least = hn::Min(least, slack(i));
    return hn::BitCast(words, hn::Max(hn::SaturatedSub(hn::Set(bytes, 127 + 2 * window), least), floor_));
  }

  // One step for a row of the panel.
  HWY_INLINE void run(const float* a, const float* b, Words largest, float* row, Trouble& trouble) const {
    const Words products[4] = {hn::ShiftLeft<23>(largest), hn::ShiftLeft<15>(largest),
                               hn::ShiftLeft<7>(largest), hn::ShiftRight<1>(largest)};
    Floats scale[4];
    Ints total[4];
#pragma GCC unroll 4
    for (int q = 0; q < 4; ++q) {
      const Floats c = hn::Load(floats, row + q * lanes);
      const Words top = hn::Max(nominal(c), hn::And(products[q], splat(f32_exponent_mask)));
      scale[q] = floats_of(hn::Sub(scale_base_, top));
      total[q] = truncate(hn::Mul(c, scale[q]));
    }
    for (int first = 0; first < Products; first += run_length) {
      const int k = Step::product(Interleaved, first);
      add_products(a + k, b + k * width, scale, total);
      if constexpr (Products >= 16) {
#pragma GCC unroll 4
        for (const Ints sum : total) trouble.note_beyond_30_bits(sum);
      }
    }
#pragma GCC unroll 4
    for (int q = 0; q < 4; ++q) {
      const Floats grid = floats_of(hn::Sub(splat(f32_power(127)), bits_of(scale[q])));
      hn::Store(finish(total[q], grid, trouble), floats, row + q * lanes);
    }
  }

 private:
  // A product is below 2^27 units, so 16 of them and c can wrap an int32. But from within 2^30 of zero they
  // cannot wrap far enough to come back there, so looking after each 16 catches every wrap.
  static constexpr int run_length = std::min(Products, 16);

  HWY_INLINE static Words nominal(Floats c) {
    const Words exponent = exponent_of(c);
    if constexpr (!Half) return exponent;
    return hn::IfThenZeroElse(hn::Eq(exponent, hn::Zero(words)), hn::Max(exponent, splat(f32_power(-14))));
  }

  HWY_INLINE static void add_products(const float* a, const float* b, const Floats* scale, Ints* sums) {
    // Unrolled further, g++ regroups the additions and runs out of registers.
#pragma GCC unroll 1
    for (int pair = 0; pair < run_length / 2; ++pair) {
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
  }

  HWY_INLINE Floats finish(Ints total, Floats grid, Trouble& trouble) const {
    const Floats chopped = hn::ConvertTo(floats, total);  // Toward zero: the unit's own rounding to 24 bits.
    if constexpr (!Half) return floats_of(hn::And(bits_of(hn::Mul(chopped, grid)), result_mask_));
    // Rounding to odd first makes the second rounding equal to one of the exact sum.
    const Words sticky =
        hn::IfThenZeroElse(hn::RebindMask(words, hn::Eq(truncate(chopped), total)), splat(1));
    const Floats result = round_to_half(hn::Mul(floats_of(hn::Or(bits_of(chopped), sticky)), grid));
    trouble.note_above(exponent_of(result), f32_power(15));
    return result;
  }

  hn::Vec<decltype(bytes)> floor_;
  Words scale_base_;
  Words result_mask_;
};

template <int Products, bool Half, bool Interleaved>
HWY_NOINLINE bool run_narrow_steps(const Step& step, const Tile& tile, float* HWY_RESTRICT sums) {
  const NarrowStep<Products, Half, Interleaved> narrow(step.rule);
  const int rows = tile.rows;
  Trouble trouble{hn::Zero(words)};
  for (int index = tile.first / Products; index < tile.last / Products; ++index) {
    const int k = step.start(index);
    const float* a = tile.a.values + k;
    const float* b = tile.b.values + k * width;
    // All rows first, so that no step has to wait for its exponent.
    HWY_ALIGN std::uint32_t largest[tile_rows * lanes];
    for (int row = 0; row < rows; ++row) {
      hn::Store(narrow.largest_products(tile.a.slacks + row * row_pitch + k, tile.b.slacks + k * lanes),
                words, largest + row * lanes);
    }
    for (int row = 0; row < rows; ++row) {
      narrow.run(a + row * row_pitch, b, hn::Load(words, largest + row * lanes), sums + row * width, trouble);
    }
  }
  return !trouble.any();
}

template <bool Half>
bool run_narrow_steps(const Step& step, const Tile& tile, float* sums) {
  switch (step.rule.step_products) {
    case 4: return run_narrow_steps<4, Half, false>(step, tile, sums);
    case 8:
      return step.interleaved ? run_narrow_steps<8, Half, true>(step, tile, sums)
                              : run_narrow_steps<8, Half, false>(step, tile, sums);
    case 16:
      return step.interleaved ? run_narrow_steps<16, Half, true>(step, tile, sums)
                              : run_narrow_steps<16, Half, false>(step, tile, sums);
    case 32: return run_narrow_steps<32, Half, false>(step, tile, sums);
    default: return false;
  }
}

bool fused_narrow(const Step& step, const Tile& tile) {
  if (!tile.a.in_window || !tile.b.in_window) return false;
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
    trouble.note_above(hn::Sub(splat(f32_power(127)), exponent), f32_power(accumulator_range));
    trouble.note_above(exponent, f32_power(accumulator_range));
    hn::Store(finite, floats, sums + i);
  }
  if (trouble.any()) return false;
  if (!(step.rule.nearest ? run_narrow_steps<true>(step, tile, sums)
                          : run_narrow_steps<false>(step, tile, sums))) {
    return false;
  }
  for (int i = 0; i < count; i += lanes) {
    const Floats c = hn::Load(floats, accumulators + i);
    const Floats sum = hn::Add(hn::Load(floats, sums + i), hn::Zero(floats));  // Turns -0 into +0.
    hn::Store(hn::IfThenElse(hn::IsFinite(c), sum, c), floats, accumulators + i);
  }
  return true;
}
