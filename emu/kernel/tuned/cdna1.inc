// CDNA1: a step is summed exactly and rounded once.

// To 24 bits, nearest even, in any rounding mode.
HWY_INLINE Doubles to_single(Doubles x) {
  const auto bits = hn::BitCast(double_words, x);
  const auto odd = hn::And(hn::ShiftRight<29>(bits), hn::Set(double_words, 1));
  const auto raised = hn::Add(hn::Add(bits, hn::Set(double_words, (1 << 28) - 1)), odd);
  return hn::BitCast(doubles, hn::AndNot(hn::Set(double_words, (1 << 29) - 1), raised));
}

// Rounding down, a chain of multiply-adds in f64 is a lower bound of a step's sum, and the negated chain
// gives an upper one. On usual data they are equal.
template <int Products>
HWY_NOINLINE bool sum_between_bounds(const Tile& tile, float* results) {
  const Tile local = tile;  // Lets the compiler see that no store changes it.
  HWY_ALIGN double sums[tile_rows * width];
  HWY_ALIGN double b[Products * width];
  for (int i = 0; i < local.rows * width; i += wide_lanes)
    hn::Store(load_wide(results + i), doubles, sums + i);
  for (int k = local.first; k < local.last; k += Products) {
    for (int i = 0; i < Products * width; i += wide_lanes)
      hn::Store(load_wide(local.b.values + k * width + i), doubles, b + i);
    Doubles gaps = hn::Zero(doubles);
    for (int row = 0; row < local.rows; ++row) {
      Doubles factors[Products];
      for (int i = 0; i < Products; ++i)
        factors[i] = hn::Set(doubles, local.a.values[row * row_pitch + k + i]);
#pragma GCC unroll 2
      for (int column = 0; column < width; column += wide_lanes) {
        Doubles low = hn::Load(doubles, sums + row * width + column);
        Doubles negated_high = hn::Neg(low);
#pragma GCC unroll 4
        for (int i = 0; i < Products; ++i) {
          low = hn::MulAdd(factors[i], hn::Load(doubles, b + i * width + column), low);
          negated_high = hn::NegMulAdd(factors[i], hn::Load(doubles, b + i * width + column), negated_high);
        }
        gaps = hn::Or(gaps, low + negated_high);
        hn::Store(to_single(low), doubles, sums + row * width + column);
      }
    }
    if (!hn::AllTrue(doubles, hn::Eq(gaps, hn::Zero(doubles)))) return false;
  }
  for (int i = 0; i < local.rows * width; i += wide_lanes)
    store_narrowed(hn::Load(doubles, sums + i), results + i);
  return true;
}

// With these limits no result can be subnormal.
bool exact_sum_narrow(int step_products, const Tile& tile) {
  FiniteOperands finite;
  const auto run = [&](float* sums) HWY_ATTR {
    return step_products == 2 ? sum_between_bounds<2>(finite.of(tile), sums)
                              : sum_between_bounds<4>(finite.of(tile), sums);
  };
  if (tile.a.least + tile.b.least < -110 || !run_narrow(tile, -100, false, run)) return false;
  add_specials(tile);
  return true;
}

// Knuth's addition: `error` is what the rounded sum lacks.
HWY_INLINE Doubles two_sum(Doubles x, Doubles y, Doubles& error) {
  const Doubles sum = x + y;
  const Doubles of_y = sum - x;
  error = (x - (sum - of_y)) + (y - of_y);
  return sum;
}

// c + x + y, rounded to odd, after Boldo and Melquiond. The two errors are added to nearest: c has only 24
// bits, so what that loses can never decide a tie of f32.
HWY_INLINE Doubles sum_to_odd(Doubles c, Doubles x, Doubles y) {
  Doubles first_error;
  Doubles second_error;
  const Doubles rough = two_sum(c, two_sum(x, y, first_error), second_error);
  const Doubles correction = first_error + second_error;
  const Doubles sum = rough + correction;
  const Doubles rest = correction - (sum - rough);
  const auto opposed = hn::ShiftRight<63>(hn::BitCast(double_words, hn::Xor(sum, rest)));
  const auto odd = hn::Or(hn::BitCast(double_words, sum) - opposed, hn::Set(double_words, 1));
  return hn::IfThenElse(hn::Eq(rest, hn::Zero(doubles)), sum, hn::BitCast(doubles, odd));
}

template <int Products>
HWY_NOINLINE void sum_exactly(const Tile& tile) {
  const WideRounding rounding(formats::f32);
  run_wide_steps<Products>(tile, {}, [&](Doubles c, const auto& operands) HWY_ATTR {
    Doubles x = operands.product(0);
    Doubles y = operands.product(1);
    Doubles special = c + (x + y);
    if constexpr (Products == 4) {
      // Only f16 has steps of four. Its products span 80 bits, which are summed in two parts, cut at 2^-8.
      const Doubles bias = hn::Set(doubles, 0x1.8p44);
      x = bias;
      y = hn::Zero(doubles);
#pragma GCC unroll 4
      for (int i = 0; i < Products; ++i) {
        const Doubles next = hn::MulAdd(operands.a(i), operands.b(i), x);
        y = y + hn::MulAdd(operands.a(i), operands.b(i), x - next);
        x = next;
      }
      x = x - bias;
      special = c + x;
    }
    return hn::IfThenElse(is_finite(special), rounding.with_sign(sum_to_odd(c, x, y)), special);
  });
}

void exact_sum_wide(int step_products, const Tile& tile) {
  step_products == 2 ? sum_exactly<2>(tile) : sum_exactly<4>(tile);
}
