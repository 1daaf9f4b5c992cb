// The operands as the biased kernel reads them. A value that is not finite counts as zero.
//
// A's factors are [rows][row_pitch]. Each is a little larger than its value, and a zero is a tiny number, so
// no product with a factor of B lies on a step's grid unless that factor is zero. B's are [depth][width].
//
// Signs come four k to a byte. For A they are [rows][row_pitch], and each of the four words of those k holds
// the byte four times. For B they are [depth/4][2][width/4], laid out as its slacks are: the signs, and then
// a bit for each factor that is not zero.

template <typename T>
void add_row_factors(const Packed& packed, int depth) {
  constexpr hn::ScalableTag<T> tag;
  // The excess must stay below a product's last bit and below the grid, which lies at most 16 places under
  // the leading bit in f32 and 27 in f64. Times any factor of B, the tiny number lies under any grid.
  const auto growth = hn::Set(tag, static_cast<T>(sizeof(T) == 4 ? 1 + 0x1p-18 : 1 + 0x1p-29));
  const auto tiny = hn::Set(tag, static_cast<T>(sizeof(T) == 4 ? 0x1p-126 : 0x1p-400));
  HWY_ALIGN static constexpr std::uint32_t places[] = {0x01010101, 0x02020202, 0x04040404, 0x08080808};
  T* const factors = static_cast<T*>(packed.factors);
  const Packed local = packed;
  for (int row = 0; row < local.codes.rows; ++row) {
    for (int at = row * row_pitch; at < row * row_pitch + depth; at += lanes) {
      for (int i = at; i < at + lanes; i += static_cast<int>(hn::MaxLanes(tag))) {
        const auto value = load_as(tag, local.values + i);
        const auto size = hn::IfThenElseZero(is_finite(value), hn::Abs(value) * growth);
        hn::Store(hn::CopySignToAbs(hn::Max(size, tiny), value), tag, factors + i);
      }
      const Ints negative = hn::BroadcastSignBit(hn::BitCast(ints, hn::Load(floats, local.values + at)));
      const Words own = hn::And(hn::BitCast(words, negative), hn::LoadDup128(words, places));
      const Words pair = hn::Or(own, hn::Shuffle2301(own));
      hn::Store(hn::Or(pair, hn::Shuffle1032(pair)), words, local.signs + at);
    }
  }
}

// Within a vector, f64 factors come in the order in which interleaving two vectors of words leaves them.
constexpr int interleaved_column(int i) { return i % wide_lanes / 2 * 4 + i % 2 + i / wide_lanes * 2; }

template <typename T>
HWY_INLINE void store_factors(Floats x, T* factors) {
  if constexpr (sizeof(T) == 4) {
    hn::Store(x, floats, factors);
  } else {
    const Floats ordered = floats_of(shuffled<interleaved_column>(bits_of(x), bits_of(x)));
    hn::Store(hn::PromoteTo(doubles, hn::LowerHalf(narrowed, ordered)), doubles, factors);
    hn::Store(hn::PromoteTo(doubles, hn::UpperHalf(narrowed, ordered)), doubles, factors + wide_lanes);
  }
}

template <typename T>
void add_panel_factors(const Packed& packed, int depth) {
  T* const factors = static_cast<T*>(packed.factors);
  const Packed local = packed;
  for (int first = 0; first < depth; first += 4) {
    Words signs = hn::Zero(words);
    Bytes present = hn::Zero(bytes);
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
#pragma GCC unroll 4
      for (int q = 0; q < 4; ++q) {
        const int at = (first + i) * width + q * lanes;
        const Floats value = hn::Load(floats, local.values + at);
        store_factors(local.finite ? value : finite_or_zero(value), factors + at);
        signs =
            hn::OrAnd(signs, hn::ShiftRightSame(bits_of(value), 31 - 8 * q - i), splat(1U << (8 * q + i)));
      }
      const Bytes slacks = bytes_of(hn::Load(words, local.slacks + (first + i) * lanes));
      present = hn::Or(present, hn::IfThenZeroElse(hn::Eq(slacks, splat_byte(255)), splat_byte(1 << i)));
    }
    hn::Store(signs, words, local.signs + first / 2 * lanes);
    hn::Store(hn::BitCast(words, present), words, local.signs + first / 2 * lanes + lanes);
  }
}

void add_row_factors(const Packed& packed, int depth) {
  if (packed.biased == Biased::no || !packed.in_range()) return;
  packed.biased == Biased::in_f32 ? add_row_factors<float>(packed, depth)
                                  : add_row_factors<double>(packed, depth);
}

void add_panel_factors(const Packed& packed, int depth) {
  if (packed.biased == Biased::no || !packed.in_range()) return;
  packed.biased == Biased::in_f32 ? add_panel_factors<float>(packed, depth)
                                  : add_panel_factors<double>(packed, depth);
}
