// The matrix cores of CDNA. Two of these kernels have a limited range, and write NaN where it runs out.

HWY_INLINE Floats flushed(Floats x) {
  return hn::IfThenElse(hn::Lt(hn::Abs(x), floats_of(splat(f32_power(-126)))),
                        hn::And(x, hn::SignBit(floats)), x);
}

void adder_tree(int step_products, int instruction_k, const Tile& tile) {
  const Tile local = tile;  // Lets the compiler see that no store changes it.
  for (int first = local.first; first < local.last; first += instruction_k) {
    for (int row = 0; row < local.rows; ++row) {
      float* accumulators = local.accumulators + row * width;
      Floats sums[4];
#pragma GCC unroll 4
      for (int q = 0; q < 4; ++q)
        sums[q] = flushed(hn::Load(floats, accumulators + q * lanes)) + hn::Zero(floats);
      for (int k = first; k < first + instruction_k; k += step_products) {
#pragma GCC unroll 4
        for (int q = 0; q < 4; ++q) {
          const auto p = [&](int i) HWY_ATTR {
            return flushed(hn::Set(floats, local.a.values[row * row_pitch + k + i]) *
                           hn::Load(floats, local.b.values + (k + i) * width + q * lanes));
          };
          Floats tree = flushed(p(0) + p(1));
          if (step_products == 4) tree = flushed(tree + flushed(p(2) + p(3)));
          sums[q] = flushed(sums[q] + tree);
        }
      }
#pragma GCC unroll 4
      for (int q = 0; q < 4; ++q) hn::Store(sums[q], floats, accumulators + q * lanes);
    }
  }
}

// Turns the accumulators that are neither zero nor within 2^-77 and 2^100 into NaN.
void refuse_extreme_accumulators(const Tile& tile) {
  for (int i = 0; i < tile.rows * width; i += lanes) {
    const Floats c = hn::Load(floats, tile.accumulators + i);
    const auto usual = hn::And(hn::Ge(hn::Abs(c), floats_of(splat(f32_power(-77)))),
                               hn::Lt(hn::Abs(c), floats_of(splat(f32_power(100)))));
    hn::Store(hn::IfThenElse(hn::Or(usual, hn::Eq(c, hn::Zero(floats))), c, floats_of(splat(0x7fc00000))),
              floats, tile.accumulators + i);
  }
}

// CDNA1. Rounding down in 64-bit lanes, a chain of multiply-adds is a lower bound of a step's sum, and the
// negated chain gives an upper one. Mostly they are equal; otherwise they nearly always round alike.
class ExactSteps {
 public:
  // Changes nothing and returns false if it is not careful, and a step was inexact.
  template <int Products, bool Careful>
  HWY_NOINLINE bool run(const Tile& tile) {
    const Tile local = tile;
    for (int i = 0; i < local.rows * width; i += wide_lanes)
      hn::Store(load_wide(local.accumulators + i), doubles, sums_ + i);
    Doubles gaps = hn::Zero(doubles);
    for (int k = local.first; k < local.last; k += Products) {
      for (int i = 0; i < Products * width; i += wide_lanes)
        hn::Store(load_wide(local.b.values + k * width + i), doubles, b_ + i);
      for (int row = 0; row < local.rows; ++row)
        gaps = run_row<Products, Careful>(local.a.values + row * row_pitch + k, sums_ + row * width, gaps);
    }
    if (!hn::AllTrue(doubles, hn::Eq(gaps, hn::Zero(doubles)))) return false;
    for (int i = 0; i < local.rows * width; i += wide_lanes) {
      const Doubles sum = hn::Load(doubles, sums_ + i);
      store_narrowed(hn::IfThenZeroElse(hn::Eq(sum, hn::Zero(doubles)), sum), local.accumulators + i);
    }
    return true;
  }

 private:
  // To 24 bits, nearest even, in any rounding mode.
  static HWY_INLINE Doubles to_single(Doubles x) {
    const auto bits = hn::BitCast(double_words, x);
    const auto odd = hn::And(hn::ShiftRight<29>(bits), hn::Set(double_words, 1));
    const auto raised = hn::Add(hn::Add(bits, hn::Set(double_words, (1 << 28) - 1)), odd);
    return hn::BitCast(doubles, hn::AndNot(hn::Set(double_words, (1 << 29) - 1), raised));
  }

  template <int Products, bool Careful>
  HWY_INLINE Doubles run_row(const float* a, double* sums, Doubles gaps) const {
    Doubles factors[Products];
    for (int i = 0; i < Products; ++i) factors[i] = hn::Set(doubles, a[i]);
#pragma GCC unroll 2
    for (int column = 0; column < width; column += wide_lanes) {
      Doubles low = hn::Load(doubles, sums + column);
      Doubles negated_high = hn::Neg(low);
#pragma GCC unroll 4
      for (int i = 0; i < Products; ++i) {
        const Doubles b = hn::Load(doubles, b_ + i * width + column);
        low = hn::MulAdd(factors[i], b, low);
        negated_high = hn::NegMulAdd(factors[i], b, negated_high);
      }
      Doubles sum = to_single(low);
      if constexpr (Careful) {
        const auto usual =
            hn::Or(hn::Ge(hn::Abs(sum), hn::Set(doubles, 0x1p-126)), hn::Eq(sum, hn::Zero(doubles)));
        sum = hn::IfThenElse(hn::And(usual, hn::Eq(hn::Neg(sum), to_single(negated_high))), sum,
                             hn::Set(doubles, std::numeric_limits<double>::quiet_NaN()));
      } else {
        gaps = hn::Or(gaps, low + negated_high);
      }
      hn::Store(sum, doubles, sums + column);
    }
    return gaps;
  }

  HWY_ALIGN double sums_[tile_rows * width];
  HWY_ALIGN double b_[4 * width];
};

void exact_sum(int step_products, const Tile& tile) {
  refuse_extreme_accumulators(tile);
  ExactSteps steps;
  // Without faint operands, no result can be subnormal.
  const bool quick = !tile.a.faint && !tile.b.faint;
  if (step_products == 2) {
    if (!quick || !steps.run<2, false>(tile)) steps.run<2, true>(tile);
  } else if (!quick || !steps.run<4, false>(tile)) {
    steps.run<4, true>(tile);
  }
}

// CDNA3, by scaling as in scaled.inc. An exponent is held as the bits of its power of two, or 0 for none.
template <int Products, int Groups>
class LateCSteps {
 public:
  HWY_NOINLINE void run(const Tile& tile) {
    const Tile local = tile;
    const int count = local.rows * width;
    for (int i = 0; i < count; i += lanes) {
      const auto refused = hn::RebindMask(words, hn::IsNaN(hn::Load(floats, local.accumulators + i)));
      hn::Store(hn::IfThenZeroElse(refused, splat(~0U)), words, lowest_ + i);
    }
    for (int k = local.first; k < local.last; k += Products) {
      for (int group = 0; group < Groups; ++group) find_largest(local, k + group, fields_[group]);
      for (int row = 0; row < local.rows; ++row) run_row(local, k, row);
    }
    // Products too faint to have been seen can still give a zero its sign.
    const Floats nan = floats_of(splat(0x7fc00000));
    const Floats zero = local.a.faint || local.b.faint ? nan : hn::Zero(floats);
    for (int i = 0; i < count; i += lanes) {
      const Floats sum = hn::Load(floats, local.accumulators + i);
      // From this exponent up, a result is zero or at least 2^-77, which no later scale takes to zero.
      const auto too_low = hn::Lt(hn::Load(words, lowest_ + i), splat(f32_power(-48) - 1));
      const Floats result = hn::IfThenElse(hn::Eq(sum, hn::Zero(floats)), zero, sum);
      hn::Store(hn::IfThenElse(hn::RebindMask(floats, too_low), nan, result), floats, local.accumulators + i);
    }
  }

 private:
  struct Sum {
    Words top;
    Ints units;  // Of 2^(top - 24).
  };

  static HWY_INLINE void find_largest(const Tile& tile, int first, std::uint32_t* fields) {
    const auto splat_byte = [](int byte) HWY_ATTR { return hn::Set(bytes, static_cast<std::uint8_t>(byte)); };
    for (int row = 0; row < tile.rows; ++row) {
      auto least = splat_byte(255);
#pragma GCC unroll 8
      for (int i = 0; i < Products / Groups; ++i) {
        const std::int64_t k = std::int64_t{first} + i * Groups;
        least =
            hn::Min(least, hn::SaturatedAdd(hn::BitCast(bytes, splat(tile.a.slacks[row * row_pitch + k])),
                                            hn::BitCast(bytes, hn::Load(words, tile.b.slacks + k * lanes))));
      }
      // Products below the range cannot change a c that lies within it, whatever their grid.
      const auto field = hn::Max(hn::SaturatedSub(splat_byte(127 + 2 * max_operand_exponent), least),
                                 splat_byte(127 - exponent_range));
      hn::Store(hn::BitCast(words, hn::IfThenZeroElse(hn::Eq(least, splat_byte(255)), field)), words,
                fields + row * lanes);
    }
  }

  static HWY_INLINE Floats scale_for(Words top) {
    return floats_of(hn::Sub(splat(f32_power(127 + 24)), top));
  }

  static HWY_INLINE Words distance(Words top, Words lower) {
    return hn::Min(hn::ShiftRight<23>(hn::Sub(top, lower)), splat(31));
  }

  static HWY_INLINE Ints lowered(const Sum& sum, Words top) {
    return hn::Shr(sum.units, hn::BitCast(ints, distance(top, sum.top)));
  }

  HWY_INLINE void add_group(const Tile& tile, int first, int row, int group, Sum* sums) const {
    const Words fields = hn::Load(words, fields_[group] + row * lanes);
    Floats scale[4];
#pragma GCC unroll 4
    for (int q = 0; q < 4; ++q) {
      const Words placed = q == 3 ? hn::ShiftRight<1>(fields) : hn::ShiftLeftSame(fields, 23 - 8 * q);
      sums[q] = {hn::And(placed, splat(f32_exponent_mask)), hn::Zero(ints)};
      scale[q] = scale_for(sums[q].top);
    }
#pragma GCC unroll 4
    for (int i = 0; i < Products / Groups; ++i) {
      const std::int64_t k = std::int64_t{first} + group + i * Groups;
      const Floats factor = hn::Set(floats, tile.a.values[row * row_pitch + k]);
#pragma GCC unroll 4
      for (int q = 0; q < 4; ++q) {
        const Floats product = factor * hn::Load(floats, tile.b.values + k * width + q * lanes);
        sums[q].units = hn::Add(sums[q].units, truncate(product * scale[q]));
      }
    }
  }

  HWY_INLINE void run_row(const Tile& tile, int first, int row) {
    Sum sums[Groups][4] = {};  // An implicit constructor would not be compiled for this instruction set.
#pragma GCC unroll 2
    for (int group = 0; group < Groups; ++group) add_group(tile, first, row, group, sums[group]);
#pragma GCC unroll 4
    for (int q = 0; q < 4; ++q) {
      Sum sum = sums[0][q];
      if constexpr (Groups == 2) {
        const Words top = hn::Max(sum.top, sums[1][q].top);
        sum = {top, hn::Add(lowered(sum, top), lowered(sums[1][q], top))};
      }
      float* accumulator = tile.accumulators + row * width + q * lanes;
      const Floats c = hn::Load(floats, accumulator);
      const Words top = hn::Max(sum.top, exponent_of(c));
      hn::Store(add_c(sum, c, top), floats, accumulator);
      std::uint32_t* lowest = lowest_ + row * width + q * lanes;
      hn::Store(hn::Min(hn::Load(words, lowest), hn::Sub(top, splat(1))), words, lowest);
    }
  }

  static HWY_INLINE Floats add_c(const Sum& sum, Floats c, Words top) {
    if constexpr (Groups == 2) {
      const auto left_out = hn::Lt(hn::Add(exponent_of(c), splat(25 << 23)), top);
      c = hn::IfThenZeroElse(hn::RebindMask(floats, left_out), c);
    }
    // The total is `whole` units and a fraction of eight bits, which start at bit 30. Products that lie more
    // than 31 places below c cannot change it, and neither can they from there.
    const Words places = distance(top, sum.top);
    const Ints whole = hn::Add(lowered(sum, top), truncate(hn::Floor(c * scale_for(top))));
    Words fraction = hn::Shl(hn::BitCast(words, sum.units), hn::Sub(splat(31), places));
    // Only 32 bits of it count, so each bit of `whole` from 24 up costs the fraction one.
    const Words lead =
        exponent_of(hn::ConvertTo(floats, hn::Or(hn::ShiftRight<23>(whole), hn::Set(ints, 1))));
    const Ints kept = truncate(floats_of(hn::Add(lead, splat(0x80000000 | 23 << 23))));  // -2^23 times that
    fraction = hn::And(hn::And(fraction, splat(0x7fffffff)), hn::BitCast(words, kept));

    // Both parts are exact, so that their addition is the one rounding.
    const Floats near = hn::ConvertTo(floats, whole);
    const Floats rest =
        hn::MulAdd(hn::ConvertTo(floats, hn::BitCast(ints, fraction)), hn::Set(floats, 0x1p-31F),
                   hn::ConvertTo(floats, hn::Sub(whole, truncate(near))));
    return (near + rest) * floats_of(hn::Sub(top, splat(24 << 23)));
  }

  HWY_ALIGN std::uint32_t fields_[Groups][tile_rows * lanes];
  HWY_ALIGN std::uint32_t
      lowest_[tile_rows * width];  // The least exponent of a step, less 1, so that "none" is the greatest.
};

void late_c(const LateC& rule, const Tile& tile) {
  refuse_extreme_accumulators(tile);
  if (rule.groups == 2) {
    LateCSteps<16, 2> steps;
    steps.run(tile);
  } else if (rule.step_products == 8) {
    LateCSteps<8, 1> steps;
    steps.run(tile);
  } else {
    LateCSteps<4, 1> steps;
    steps.run(tile);
  }
}
