// CDNA3: the products are aligned among themselves, and c joins their sum.

// A product is exact in f32, and so is its scaling to the step's grid; a truncating conversion is then the
// unit's own chop, and the sum is in integers. An exponent is held as the bits of its power of two, or 0 for
// none.
template <int Products, int Groups>
class LateCSteps {
 public:
  // From this exponent of a step up, its result is zero or at least 2^-77, which no later scale takes to
  // zero.
  static constexpr int least_step = -48;
  static constexpr int least_result = -77;

  HWY_NOINLINE bool run(const Tile& tile, float* sums) {
    Tile local = tile;
    local.accumulators = sums;
    for (int k = local.first; k < local.last; k += Products) {
      Words lowest = splat(~0U);  // The least exponent, less 1, so that "none" is the greatest.
      for (int group = 0; group < Groups; ++group) find_largest(local, k + group, fields_[group]);
      for (int row = 0; row < local.rows; ++row) run_row(local, k, row, lowest);
      if (any_above(splat(f32_power(least_step) - 1), lowest)) return false;
    }
    return true;
  }

 private:
  struct Sum {
    Words top;
    Ints units;  // Of 2^(top - 24).
  };

  static HWY_INLINE void find_largest(const Tile& tile, int first, std::uint32_t* fields) {
    for (int row = 0; row < tile.rows; ++row) {
      auto least = splat_byte(255);
#pragma GCC unroll 8
      for (int i = 0; i < Products / Groups; ++i) {
        const std::int64_t k = std::int64_t{first} + i * Groups;
        least =
            hn::Min(least, hn::SaturatedAdd(hn::BitCast(bytes, splat(tile.a.slacks[row * row_pitch + k])),
                                            hn::BitCast(bytes, hn::Load(words, tile.b.slacks + k * lanes))));
      }
      // Products below 2^-100 cannot change a c of at least 2^-77, whatever their grid.
      const auto field =
          hn::Max(hn::SaturatedSub(splat_byte(127 + 2 * max_operand_exponent), least), splat_byte(127 - 100));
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
      sums[q] = {power_in_byte(fields, q), hn::Zero(ints)};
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

  HWY_INLINE void run_row(const Tile& tile, int first, int row, Words& lowest) {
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
      lowest = hn::Min(lowest, hn::Sub(top, splat(1)));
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
    const Ints whole = hn::Add(lowered(sum, top), floor_to_int(c * scale_for(top)));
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
};

template <int Products, int Groups>
bool late_c_narrow(const Tile& tile) {
  FiniteOperands finite;
  LateCSteps<Products, Groups> steps;
  const auto run = [&](float* sums) HWY_ATTR { return steps.run(finite.of(tile), sums); };
  if (!has_close_products(tile, -126) || !run_narrow(tile, steps.least_result, false, run)) return false;
  add_specials(tile);
  return true;
}

bool late_c_narrow(const LateC& rule, const Tile& tile) {
  if (rule.groups == 2) return late_c_narrow<16, 2>(tile);
  return rule.step_products == 8 ? late_c_narrow<8, 1>(tile) : late_c_narrow<4, 1>(tile);
}

template <int Products, int Groups>
HWY_NOINLINE void late_c_wide(const Tile& tile) {
  const WideRounding rounding(formats::f32);
  const auto set = [](double x) HWY_ATTR { return hn::Set(doubles, x); };
  // With this weight a product overflows f64 where the unit's overflows f32.
  constexpr double weight = 0x1p896;
  run_wide_steps<Products>(tile, {.weight = weight}, [&](Doubles c, const auto& operands) HWY_ATTR {
    const auto group = [&](int first, Doubles& top) HWY_ATTR {
      top = hn::Min(hn::Max(operands.template top<Products / Groups, Groups>(first), set(0x1p-400)),
                    set(0x1p127));
      const Doubles scale = reciprocal_of_power(top * set(weight * 0x1p-24));
      Doubles units = hn::Trunc(operands.product(first) * scale);
#pragma GCC unroll 8
      for (int i = first + Groups; i < Products; i += Groups)
        units = units + hn::Trunc(operands.product(i) * scale);
      return units;
    };
    Doubles top;
    Doubles units = group(0, top);
    if constexpr (Groups == 2) {
      Doubles odd_top;
      const Doubles odd = group(1, odd_top) * odd_top;
      const Doubles even = units * top;
      top = hn::Max(top, odd_top);
      units = hn::Floor(even * reciprocal_of_power(top)) + hn::Floor(odd * reciprocal_of_power(top));
    }
    const Doubles special = c + units;
    const Doubles of_c = hn::Max(binade_of(c), set(0x1p-126));
    const Doubles grid = hn::Max(top, of_c) * set(0x1p-24);
    const Doubles scale = reciprocal_of_power(grid);
    if constexpr (Groups == 2) c = hn::IfThenZeroElse(hn::Lt(of_c + of_c, grid), c);
    const Doubles total =
        hn::MulAdd(hn::Floor(units * top * set(0x1p-16) * scale), set(0x1p-8), hn::Floor(c * scale)) * grid;
    const Doubles last_place = hn::Max(binade_of(total), set(0x1p-126)) * set(0x1p-31);
    const Doubles shortened = hn::Floor(total * reciprocal_of_power(last_place)) * last_place;
    return hn::IfThenElse(is_finite(special), rounding.with_sign(shortened), special);
  });
}

void late_c_wide(const LateC& rule, const Tile& tile) {
  if (rule.groups == 2) return late_c_wide<16, 2>(tile);
  rule.step_products == 8 ? late_c_wide<8, 1>(tile) : late_c_wide<4, 1>(tile);
}
