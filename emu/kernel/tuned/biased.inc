// The fused rule by bias, for units whose sums fit an f32. The sum S rides on a bias M so large that the last
// place of M + S is the step's grid. Rounding down, one multiply-add then chops a positive product and adds
// it. For a negative one the lane holds -(M + S) instead, so between products its sign flips if theirs
// differ.

// One step's operands: their magnitudes, and a sign bit that is set where the next one has the other sign.
template <int Size>
struct SplitSigns {
  HWY_ALIGN float magnitudes[Size];
  HWY_ALIGN float flips[Size];

  HWY_INLINE void fill(int at, const float* values, const float* next, int count) {
    for (int i = 0; i < count; i += lanes) {
      const Floats x = hn::Load(floats, values + i);
      hn::Store(hn::Abs(x), floats, magnitudes + at + i);
      hn::Store(hn::And(hn::Xor(x, hn::LoadU(floats, next + i)), hn::SignBit(floats)), floats,
                flips + at + i);
    }
  }
};

template <int Products, bool Half>
class BiasedStep {
 public:
  HWY_INLINE void load(const Fused& rule, const Tile& tile, int first, Trouble& trouble) {
    a_ = tile.a.values + first;
    b_ = tile.b.values + first * width;
    largest_.find<Products, false>(rule, tile, first, trouble);
    // The flip after the last product does no harm, whatever it is.
    for (int row = 0; row < tile.rows; ++row)
      rows_.fill(row * Products, a_ + row * row_pitch, a_ + row * row_pitch + 1, Products);
    for (int k = 0; k < Products; ++k)
      panel_.fill(k * width, b_ + k * width, b_ + std::min(k + 1, Products - 1) * width, width);
  }

  // Several rows share each load of B, and their chains hide the latency of a multiply-add and a flip.
  template <int Rows>
  HWY_INLINE void run(const Fused& rule, int first_row, float* sums, Trouble& trouble) const {
    const Words bias_offset = splat(static_cast<std::uint32_t>(23 - rule.aligned_bits) << 23 | 1 << 22);
    Floats bias[4 * Rows];
    Floats held[4 * Rows];
#pragma GCC unroll 16
    for (int v = 0; v < 4 * Rows; ++v) {
      const int row = first_row + v / 4;
      const Floats c = hn::Load(floats, sums + first_row * width + v * lanes);
      bias[v] = floats_of(hn::Add(largest_.top<Half>(row, v % 4, c), bias_offset));
      const Floats with_c = hn::Abs(hn::Add(hn::CopySignToAbs(bias[v], c), hn::Abs(c)));
      held[v] = hn::CopySignToAbs(
          with_c, hn::Xor(hn::Set(floats, a_[row * row_pitch]), hn::Load(floats, b_ + v % 4 * lanes)));
    }
#pragma GCC unroll 1
    for (int k = 0; k < Products; ++k) {
#pragma GCC unroll 4
      for (int q = 0; q < 4; ++q) {
        const Floats magnitude = in_register(hn::Load(floats, panel_.magnitudes + k * width + q * lanes));
        const Floats flip = in_register(hn::Load(floats, panel_.flips + k * width + q * lanes));
#pragma GCC unroll 4
        for (int row = 0; row < Rows; ++row) {
          const int at = (first_row + row) * Products + k;
          Floats& sum = held[4 * row + q];
          sum = in_register(hn::MulAdd(hn::Set(floats, rows_.magnitudes[at]), magnitude, sum));
          sum = in_register(hn::Xor3(sum, hn::Set(floats, rows_.flips[at]), flip));
        }
      }
    }
#pragma GCC unroll 16
    for (int v = 0; v < 4 * Rows; ++v) {
      const Floats sum = hn::Sub(hn::Abs(held[v]), bias[v]);
      hn::Store(round_result<Half>(sum, rule.result_bits, trouble), floats,
                sums + first_row * width + v * lanes);
    }
  }

 private:
  LargestProducts largest_;
  SplitSigns<tile_rows * Products> rows_;
  SplitSigns<Products * width> panel_;
  const float* a_;
  const float* b_;
};

template <int Products, bool Half>
HWY_NOINLINE bool run_biased(const Step& step, const Tile& tile, float* HWY_RESTRICT sums) {
  const Fused rule = step.rule;
  const int rows = tile.rows;
  Trouble trouble{hn::Zero(words)};
  BiasedStep<Products, Half> biased;
  for (int k = tile.first; k < tile.last; k += Products) {
    biased.load(rule, tile, k, trouble);
    constexpr int together = lanes == 16 ? 4 : 2;  // AVX-512 has twice the registers.
    int row = 0;
    for (; row + together <= rows; row += together) biased.template run<together>(rule, row, sums, trouble);
    for (; row < rows; ++row) biased.template run<1>(rule, row, sums, trouble);
  }
  return !trouble.any();
}
