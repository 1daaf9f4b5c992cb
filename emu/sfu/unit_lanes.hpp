// The interpolator and the eight functions, in 32-bit lanes. kernels.cpp includes this once for each
// instruction set, inside that set's namespace, so it has no guard.

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> floats;
constexpr hn::ScalableTag<std::int32_t> ints;
constexpr hn::ScalableTag<std::uint32_t> words;
using Floats = hn::Vec<decltype(floats)>;
using Ints = hn::Vec<decltype(ints)>;

/// The squarer works in 16-bit lanes, so it serves two vectors at once.
struct Pair {
  Ints first;
  Ints second;
};

HWY_INLINE Ints splat(std::uint32_t word) { return hn::Set(ints, static_cast<std::int32_t>(word)); }
HWY_INLINE Ints bits_of(Floats x) { return hn::BitCast(ints, x); }
HWY_INLINE Floats floats_of(Ints x) { return hn::BitCast(floats, x); }
HWY_INLINE Ints masked(Ints x, std::uint32_t mask) { return hn::And(x, splat(mask)); }
HWY_INLINE Ints size_of(Ints x) { return masked(x, ~f32_sign); }
HWY_INLINE Ints sign_of(Ints x) { return masked(x, f32_sign); }
HWY_INLINE Ints times(Ints a, Ints b) { return bits_of(hn::Mul(floats_of(a), floats_of(b))); }
HWY_INLINE Ints nan_where(hn::Mask<decltype(ints)> invalid, Ints x) {
  return hn::IfThenElse(invalid, splat(~f32_sign), x);
}
HWY_INLINE Ints f32_power(int exponent) { return splat((127 + exponent) << 23); }

// c1 and c2 share a word where they fit, which saves a look-up. Indices of invalid operands may reach any
// row.
struct Planes {
  std::int32_t c0[128]{};
  std::int32_t c1[128]{};
  std::int32_t c2[128]{};
  std::int32_t c1_c2[128]{};
};

constexpr Planes planes_of(const Table& table) {
  Planes planes;
  for (std::size_t i = 0; i < table.rows.size(); ++i) {
    const Row& row = table.rows[i];
    planes.c0[i] = row.c0 << (table.c0_shift - 14);
    planes.c1[i] = row.c1 << table.c1_shift;
    planes.c2[i] = row.c2 << table.c2_shift;
    planes.c1_c2[i] = (row.c1 << 12) | (row.c2 & 0xfff);
  }
  return planes;
}

template <bool Long>
HWY_INLINE Ints look_up(const std::int32_t* plane, Ints row) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  const Ints low{
      _mm512_permutex2var_epi32(hn::LoadU(ints, plane).raw, row.raw, hn::LoadU(ints, plane + 16).raw)};
  const Ints high{
      _mm512_permutex2var_epi32(hn::LoadU(ints, plane + 32).raw, row.raw, hn::LoadU(ints, plane + 48).raw)};
  const Ints early = hn::IfThenElse(hn::TestBit(row, splat(32)), high, low);
  if constexpr (Long)
    return hn::IfThenElse(hn::TestBit(row, splat(64)), look_up<false>(plane + 64, row), early);
  return early;
#else
  return hn::GatherIndex(ints, plane, masked(row, Long ? 127 : 63));
#endif
}

// Bits 0 and 1 of k reach no column that is kept. Its top 7 bits are squared in full. Each of them also adds
// the 8 bits below, shifted and cut off, which is what the high half of a product is.
HWY_INLINE Pair truncated_squares(Pair index) {
  constexpr hn::ScalableTag<std::uint16_t> halves;
  const auto k = hn::BitCast(halves, hn::Or(masked(hn::ShiftRight<2>(index.first), 0x7fff),
                                            masked(hn::ShiftLeft<14>(index.second), 0x7fff0000)));
  const auto top = hn::ShiftRight<8>(k);
  const auto below = hn::ShiftLeft<2>(hn::And(k, hn::Set(halves, 0xff)));
  auto sum = hn::Mul(top, hn::Add(top, top));
  for (int bit = 8; bit < 15; ++bit) {
    sum = hn::Add(sum, hn::MulHigh(hn::And(k, hn::Set(halves, static_cast<std::uint16_t>(1 << bit))), below));
  }
  return {masked(hn::BitCast(ints, sum), 0xffff), hn::ShiftRight<16>(hn::BitCast(ints, sum))};
}

/// The interpolator's 41 bits.
struct Sum {
  Ints high;  ///< Those from 14 up.
  Ints low;   ///< Bits 0 to 13.
};

template <const Table& Coefficients>
HWY_INLINE Sum interpolate(Ints index, Ints square) {
  alignas(64) static constexpr Planes planes = planes_of(Coefficients);
  constexpr bool is_long = Coefficients.rows.size() > 64;
  const Ints row = hn::ShiftRight<17>(index);
  const Ints k_high = masked(hn::ShiftRight<8>(index), 0x1ff);
  const Ints k_low = masked(index, 0xff);
  Ints coarse;  // In units of 2^8.
  Ints fine;
  if constexpr (Coefficients.c0_shift == tanh_table.c0_shift) {
    const Ints c1 = look_up<is_long>(planes.c1, row);
    const Ints c2 = look_up<is_long>(planes.c2, row);
    coarse = hn::Add(hn::Mul(c1, k_high), hn::Mul(c2, hn::ShiftRight<8>(square)));
    fine = hn::Add(hn::Mul(c1, k_low), hn::Mul(c2, masked(square, 0xff)));
  } else {
    const Ints both = look_up<is_long>(planes.c1_c2, row);
    const Ints c1 = hn::ShiftLeft<Coefficients.c1_shift>(hn::ShiftRight<12>(both));
    const Ints c2 = hn::ShiftRight<20 - Coefficients.c2_shift>(hn::ShiftLeft<20>(both));
    coarse = hn::Mul(c1, k_high);
    fine = hn::Add(hn::Add(hn::Mul(c1, k_low), hn::Mul(c2, square)), splat(Coefficients.bias));
  }
  coarse = hn::Add(coarse, hn::ShiftRight<8>(fine));
  return {.high = hn::Add(look_up<is_long>(planes.c0, row), hn::ShiftRight<6>(coarse)),
          .low = hn::Or(hn::ShiftLeft<8>(masked(coarse, 0x3f)), masked(fine, 0xff))};
}

// The leading 24 bits of (high * 2^LowBits + low) * 2^Exponent. The sum's rounding is undone if it went up.
template <int LowBits, int Exponent>
HWY_INLINE Ints cut(Ints high, Ints low) {
  const Floats large = hn::Mul(hn::ConvertTo(floats, high), floats_of(f32_power(LowBits + Exponent)));
  const Floats small = hn::Mul(hn::ConvertTo(floats, low), floats_of(f32_power(Exponent)));
  const Floats sum = hn::Add(large, small);
  return hn::Add(bits_of(sum),
                 hn::VecFromMask(ints, hn::RebindMask(ints, hn::Gt(hn::Sub(sum, large), small))));
}

HWY_INLINE Ints cut(const Sum& sum) {
  return cut<17, -40>(hn::ShiftRight<3>(sum.high), hn::Or(hn::ShiftLeft<14>(masked(sum.high, 7)), sum.low));
}

// Each function has a table, an index for an operand, and a result for the operand, its index and the sum.
// A significand with its leading bit is added to an exponent that is one too small.

struct Ex2 {
  static constexpr const Table& table = ex2_table;

  static HWY_INLINE Ints index(Ints x) {
    const Ints q =
        hn::ConvertTo(ints, floats_of(hn::Add(hn::Min(size_of(x), f32_power(7)), splat(23 << 23))));
    const Ints whole = hn::VecFromMask(ints, hn::Eq(masked(q, 0x7fffff), hn::Zero(ints)));
    return hn::IfThenElse(hn::Lt(x, hn::Zero(ints)), hn::Not(hn::Add(q, whole)), q);
  }
  static HWY_INLINE Ints result(Ints x, Ints q, const Sum& sum) {
    const Ints y = hn::Add(hn::Add(masked(q, 0xff800000), splat(126 << 23)), hn::ShiftRight<3>(sum.high));
    return nan_where(hn::Gt(size_of(x), splat(f32_infinity)),
                     hn::IfThenZeroElse(hn::Lt(y, splat(f32_least_normal)), y));
  }
};

struct Lg2 {
  static constexpr const Table& table = lg2_table;

  static HWY_INLINE Ints index(Ints x) { return x; }
  static HWY_INLINE Ints result(Ints x, Ints /*index*/, const Sum& sum) {
    const Ints binade = hn::Sub(hn::ShiftRight<23>(size_of(x)), splat(127));
    const Ints high = hn::Add(hn::ShiftLeft<16>(binade), hn::ShiftRight<10>(sum.high));
    const Ints low = hn::Or(hn::ShiftLeft<10>(sum.high), hn::ShiftRight<4>(sum.low));
    const Ints negative = hn::BroadcastSignBit(high);
    Ints y =
        hn::Or(cut<20, -36>(hn::Xor(high, negative), masked(hn::Xor(low, negative), 0xfffff)), sign_of(high));
    y = hn::IfThenZeroElse(hn::Eq(x, splat(f32_one)), y);
    y = hn::IfThenElse(hn::Eq(x, splat(f32_infinity)), x, y);
    y = nan_where(hn::Or(hn::Lt(x, hn::Zero(ints)), hn::Gt(x, splat(f32_infinity))), y);
    return hn::IfThenElse(hn::Lt(size_of(x), splat(f32_least_normal)), splat(f32_sign | f32_infinity), y);
  }
};

/// An f32 has 23 fraction bits, and the high word of an f64 has 20.
template <int FractionBits>
struct Word {
  static constexpr std::uint32_t one = 1U << FractionBits;
  static constexpr std::uint32_t bias = (1U << (30 - FractionBits)) - 1;
  static constexpr std::uint32_t infinity = (2 * bias + 1) * one;
};

template <int FractionBits>
struct Rcp {
  using W = Word<FractionBits>;
  static constexpr const Table& table = rcp_table;

  static HWY_INLINE Ints index(Ints x) { return hn::ShiftLeft<24 - FractionBits>(x); }
  static HWY_INLINE Ints result(Ints x, Ints /*index*/, const Sum& sum) {
    Ints y = hn::Add(hn::Sub(splat((2 * W::bias - 2) * W::one), masked(x, W::infinity)),
                     hn::ShiftRight<25 - FractionBits>(sum.high));
    y = hn::IfThenZeroElse(hn::Lt(y, splat(W::one)), y);
    y = hn::IfThenElse(hn::Lt(size_of(x), splat(W::one)), splat(W::infinity), y);
    return nan_where(hn::Gt(size_of(x), splat(W::infinity)), hn::Or(y, sign_of(x)));
  }
};

template <int FractionBits, bool Reciprocal>
struct Root {
  using W = Word<FractionBits>;
  static constexpr const Table& table = Reciprocal ? rsqrt_table : sqrt_table;

  static HWY_INLINE Ints index(Ints x) {
    return masked(hn::ShiftLeft<23 - FractionBits>(hn::Xor(x, splat(W::one))), 0xffffff);
  }
  static HWY_INLINE Ints result(Ints x, Ints at, const Sum& sum) {
    const Ints half = masked(hn::ShiftRight<1>(hn::Sub(x, splat(W::bias * W::one))), ~(W::one - 1));
    Ints y = hn::Add(hn::Add(splat((W::bias - 1) * W::one), half), hn::ShiftRight<3>(sum.high));
    if constexpr (Reciprocal) {
      const Ints significand = hn::IfThenElse(hn::Eq(at, hn::Zero(ints)), splat(2 * W::one),
                                              hn::ShiftRight<25 - FractionBits>(sum.high));
      y = hn::Add(hn::Sub(splat((W::bias - 2) * W::one), half), significand);
    }
    y = hn::IfThenElse(hn::Eq(x, splat(W::infinity)), splat(Reciprocal ? 0 : W::infinity), y);
    y = nan_where(hn::Or(hn::Lt(x, hn::Zero(ints)), hn::Gt(x, splat(W::infinity))), y);
    return hn::IfThenElse(hn::Lt(size_of(x), splat(W::one)),
                          hn::Or(sign_of(x), splat(Reciprocal ? W::infinity : 0)), y);
  }
};

template <bool Cosine>
struct Sine {
  static constexpr const Table& table = sin_table;

  // Beyond the clamps the index is that of 0. The product went up if its last bit is not that of the exact
  // one.
  static HWY_INLINE Ints index(Ints x) {
    constexpr std::uint32_t factor = (turns_in_a_radian & 0x7fffff) | 0x800000;
    constexpr auto last_short = static_cast<std::uint32_t>((std::uint64_t{1} << 47) / factor);
    const Ints size = hn::Min(hn::Max(size_of(x), f32_power(-30)), f32_power(30));
    const Ints significand = hn::Or(masked(size, 0x7fffff), splat(0x800000));
    const Ints exact = hn::Mul(significand, splat(factor));
    const Ints kept = hn::IfThenElse(hn::Gt(significand, splat(last_short)), hn::ShiftRight<24>(exact),
                                     hn::ShiftRight<23>(exact));
    const Ints nearest = times(size, splat(turns_in_a_radian));
    const Floats turns = floats_of(hn::Sub(nearest, masked(hn::Xor(nearest, kept), 1)));
    const Ints q =
        hn::Add(hn::ConvertTo(ints, hn::Mul(hn::Sub(turns, hn::Floor(turns)), floats_of(f32_power(25)))),
                splat(Cosine ? 1 << 23 : 0));
    return hn::IfThenElse(hn::TestBit(q, splat(1 << 23)), hn::Xor(q, splat(0x7fffff)), q);
  }
  static HWY_INLINE Ints result(Ints x, Ints q, const Sum& sum) {
    const Ints sign = sign_of(Cosine ? hn::ShiftLeft<7>(q) : hn::Xor(hn::ShiftLeft<7>(q), x));
    return nan_where(hn::Gt(size_of(x), splat(f32_infinity - 1)), hn::Or(cut(sum), sign));
  }
};

struct Tanh {
  static constexpr const Table& table = tanh_table;

  // The first entry is 0, and so the upper bytes of each lane look up 0.
  static HWY_INLINE Ints for_range(const std::array<std::uint8_t, 16>& entries, Ints range) {
    constexpr hn::ScalableTag<std::uint8_t> bytes;
    return hn::BitCast(
        ints, hn::TableLookupBytes(hn::LoadDup128(bytes, entries.data()), hn::BitCast(bytes, range)));
  }
  static HWY_INLINE Ints index(Ints x) {
    const Ints range = masked(hn::Sub(hn::ShiftRight<23>(x), splat(127 + tanh_least_exponent)), 15);
    const auto spread = hn::BitCast(words, masked(x, 0x7fffff))
                        << hn::BitCast(words, for_range(tanh_row_bits, range));
    return hn::Add(hn::ShiftLeft<17>(for_range(tanh_first_row, range)),
                   hn::ShiftRight<6>(hn::BitCast(ints, spread)));
  }
  static HWY_INLINE Ints result(Ints x, Ints /*index*/, const Sum& sum) {
    const Ints size = size_of(x);
    Ints y = hn::IfThenElse(hn::Lt(size, f32_power(3)), cut(sum), splat(f32_one));
    y = hn::IfThenElse(hn::Lt(size, f32_power(tanh_least_exponent)), size, y);
    return nan_where(hn::Gt(size, splat(f32_infinity)), hn::Or(y, sign_of(x)));
  }
};

template <typename F>
HWY_INLINE Pair unit(Pair x) {
  const Pair index{F::index(x.first), F::index(x.second)};
  const Pair square = truncated_squares(index);
  return {F::result(x.first, index.first, interpolate<F::table>(index.first, square.first)),
          F::result(x.second, index.second, interpolate<F::table>(index.second, square.second))};
}
