// RDNA with an f32 accumulator, in 64-bit lanes, for finite operands. They need the rounding mode to nearest.

// The operands of up to 16 k, with the powers of two of their nominal exponents.
class RdnaOperands {
 public:
  static constexpr int depth = 16;

  explicit RdnaOperands(const Tile& tile)
      : least_a_(power_of_two(tile.a.min_exponent)), least_b_(power_of_two(tile.b.min_exponent)) {}

  // Replaces each finite accumulator c by `step(c, k, column)` for each step, in the order of `start`.
  template <typename Start, typename RunStep>
  HWY_INLINE void run(const Tile& tile, int step_products, const Start& start, const RunStep& step) {
    for (int first = tile.first; first < tile.last; first += depth) {
      const int count = std::min(depth, tile.last - first);
      widen(tile.b.values + first * width, count * width, least_b_, b_, b_nominal_);
      for (int row = 0; row < tile.rows; ++row) {
        // It may read past the instruction, into the padding of the packed row.
        widen(tile.a.values + row * row_pitch + first, depth, least_a_, a_, a_nominal_);
        float* accumulators = tile.accumulators + row * width;
        for (int i = 0; i < count / step_products; ++i) {
          for (int column = 0; column < width; column += wide_lanes) {
            const Doubles c = load_wide(accumulators + column);
            store_narrowed(hn::IfThenElse(hn::IsFinite(c), step(c, start(i), column), c),
                           accumulators + column);
          }
        }
      }
    }
  }

  [[nodiscard]] HWY_INLINE Doubles product(int k, int column) const {
    return hn::Set(doubles, a_[k]) * hn::Load(doubles, b_ + k * width + column);
  }

  // 2^-24 of the largest nominal power among some products; far below any f32 if all are zero.
  [[nodiscard]] HWY_INLINE Doubles grid(int first, int count, int column) const {
    Doubles top = hn::Set(doubles, 0x1p-400);
    for (int k = first; k < first + count; ++k)
      top =
          hn::Max(top, hn::Set(doubles, a_nominal_[k]) * hn::Load(doubles, b_nominal_ + k * width + column));
    return top * hn::Set(doubles, 0x1p-24);
  }

 private:
  Doubles least_a_;
  Doubles least_b_;
  HWY_ALIGN double a_[depth];
  HWY_ALIGN double a_nominal_[depth];
  HWY_ALIGN double b_[depth * width];
  HWY_ALIGN double b_nominal_[depth * width];
};

void ones_complement(const Tile& tile) {
  RdnaOperands operands(tile);
  const auto step = [&](Doubles c, int k, int column) HWY_ATTR {
    const Doubles sign = hn::And(c, hn::SignBit(doubles));
    const Doubles size = hn::IfThenZeroElse(hn::Lt(hn::Abs(c), hn::Set(doubles, 0x1p-126)), hn::Abs(c));
    const Doubles grid = hn::Max(operands.grid(k, 2, column), binade_of(size) * hn::Set(doubles, 0x1p-26));
    const Doubles scale = reciprocal_of_power(grid);
    // Half a unit with the term's own sign, less a half, is the unit that an opposed term loses.
    const auto units = [&](int i) HWY_ATTR {
      const Doubles term = hn::Xor(operands.product(k + i, column), sign);
      return hn::Trunc(term * scale) + hn::CopySignToAbs(hn::Set(doubles, 0.5), term);
    };
    const Doubles sum = (hn::Trunc(size * scale) + units(0) + (units(1) - hn::Set(doubles, 1))) * grid;
    return hn::IfThenZeroElse(hn::Lt(hn::Abs(sum), hn::Set(doubles, 0x1.ffffffp-127)), hn::Xor(sum, sign));
  };
  operands.run(tile, 2, [](int i) { return 2 * i; }, step);
}

void floored_groups(const FlooredGroups& rule, const Tile& tile) {
  const int size = rule.group_products;
  const bool two_groups = rule.step_products == 2 * size;
  RdnaOperands operands(tile);
  const auto step = [&](Doubles c, int first, int column) HWY_ATTR {
    const auto group = [&](int start, Doubles& grid) HWY_ATTR {
      grid = operands.grid(start, size, column);
      Doubles units = hn::Zero(doubles);
      for (int k = start; k < start + size; ++k)
        units = units + hn::Floor(operands.product(k, column) * reciprocal_of_power(grid));
      return units * grid;
    };
    Doubles grids[2] = {hn::Zero(doubles), hn::Zero(doubles)};
    const Doubles lower = group(first, grids[0]);
    const Doubles upper = two_groups ? group(first + size, grids[1]) : hn::Zero(doubles);
    const Doubles smallest_normal = hn::Set(doubles, 0x1p-126);
    const Doubles grid = hn::Max(hn::Max(grids[0], grids[1]),
                                 hn::Max(binade_of(c), smallest_normal) * hn::Set(doubles, 0x1p-26));
    const Doubles scale = reciprocal_of_power(grid);
    const auto vanishes = hn::And(hn::Lt(hn::Abs(c), grid), hn::Gt(grid, smallest_normal));
    const Doubles sum = (hn::IfThenZeroElse(vanishes, hn::Floor(c * scale)) + hn::Floor(lower * scale) +
                         hn::Floor(upper * scale)) *
                        grid;
    return hn::IfThenZeroElse(hn::Le(hn::Abs(sum), hn::Set(doubles, 0x1p-150)), sum);
  };
  const auto start = [rule](int i) {
    return (rule.swaps_middle_steps ? i % 2 * 2 + i / 2 : i) * rule.step_products;
  };
  operands.run(tile, rule.step_products, start, step);
}
