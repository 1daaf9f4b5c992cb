// The fp4 units, whose runs of products are exact.

// One instruction: its runs are summed in f32, and fused in 64-bit lanes.
class Fp4Step {
 public:
  Fp4Step(const Fused& rule, const Format& scale, int block)
      : result_(rule), least_scale_(power_of_two(scale.min_exponent())), block_(block) {}

  void run(const Tile& tile, int first) {
    for (int run = 0; run < runs; ++run) load_run(tile.b, run, first + run * size);
    for (int row = 0; row < tile.rows; row += rows_together) {
      const int rows = std::min(rows_together, tile.rows - row);
      for (int run = 0; run < runs; ++run) {
        const int k = first + run * size;
        exact_products(tile.a.values + row * row_pitch + k, tile.b.values + k * width, rows, size,
                       sums_[run]);
      }
      for (int i = 0; i < rows; ++i) fuse_row(tile, first, row + i, i);
    }
  }

 private:
  static constexpr int runs = 4;
  static constexpr int size = Fp4Runs::run;

  void load_run(const Packed& b, int run, int k) {
    widen(b.scales + k / block_ * width, width, least_scale_, scales_[run], nominals_[run]);
    for (int column = 0; column < width; column += lanes) {
      Words bits = hn::Zero(words);
      for (int i = 0; i < size; ++i) {
        const auto zero = hn::Eq(hn::Load(floats, b.values + (k + i) * width + column), hn::Zero(floats));
        bits = hn::Or(bits, hn::IfThenZeroElse(hn::RebindMask(words, zero), splat(1U << i)));
      }
      hn::Store(bits, words, nonzero_[run] + column);
    }
  }

  static HWY_INLINE std::uint32_t nonzero_bits(const float* values) {
    std::uint32_t bits = 0;
    for (int i = 0; i < size; i += lanes) {
      std::uint8_t mask[8] = {};
      hn::StoreMaskBits(floats, hn::Ne(hn::Load(floats, values + i), hn::Zero(floats)), mask);
      bits |= static_cast<std::uint32_t>(mask[0] | mask[1] << 8) << i;
    }
    return bits;
  }

  void fuse_row(const Tile& tile, int first, int row, int slot) const {
    Doubles scale[runs];
    Doubles nominal[runs];
    HWY_ALIGN float present[runs][width];  // 1 where the run has a product that is not zero, else 0.
    for (int run = 0; run < runs; ++run) {
      const int k = first + run * size;
      scale[run] = hn::Set(doubles, tile.a.scales[row * max_blocks + k / block_]);
      nominal[run] = nominal_power(scale[run], least_scale_);
      const Words bits = splat(nonzero_bits(tile.a.values + row * row_pitch + k));
      for (int column = 0; column < width; column += lanes) {
        const auto none = hn::Eq(hn::And(bits, hn::Load(words, nonzero_[run] + column)), hn::Zero(words));
        hn::Store(floats_of(hn::IfThenZeroElse(none, splat(f32_power(0)))), floats, present[run] + column);
      }
    }
    float* accumulators = tile.accumulators + row * width;
    for (int column = 0; column < width; column += wide_lanes) {
      const Doubles c = load_wide(accumulators + column);
      Doubles top = result_.top_of(c);
#pragma GCC unroll 4
      for (int run = 0; run < runs; ++run) {
        top = hn::Max(top, nominal[run] * hn::Load(doubles, nominals_[run] + column) *
                               load_wide(present[run] + column));
      }
      const Doubles to_units = result_.scale_for(top);
      Doubles sum = hn::Trunc(c * to_units);
#pragma GCC unroll 4
      for (int run = 0; run < runs; ++run) {
        const Doubles term = load_wide(sums_[run] + slot * width + column) * scale[run] *
                             hn::Load(doubles, scales_[run] + column);
        sum = sum + hn::Trunc(term * to_units);
      }
      store_narrowed(result_.finish(sum * reciprocal_of_power(to_units)), accumulators + column);
    }
  }

  WideResult result_;
  Doubles least_scale_;
  HWY_ALIGN float sums_[runs][rows_together * width];
  HWY_ALIGN double scales_[runs][width];
  HWY_ALIGN double nominals_[runs][width];
  HWY_ALIGN std::uint32_t nonzero_[runs][width];  // Bit i is for the run's element i.
  int block_;
};

void fp4_runs(const Fused& rule, const Format& scale, const Tile& tile) {
  Fp4Step step(rule, scale, tile.a.scale_block);
  for (int k = tile.first; k < tile.last; k += rule.step_products) step.run(tile, k);
}
