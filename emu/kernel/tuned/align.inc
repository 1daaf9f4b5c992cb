// What the kernels in 32-bit lanes share: finding each step's exponent, and noticing when range runs out.

// They align to exponents within this of 0, so that every scale factor and result is a normal f32. A step
// with no product may align to this floor instead of E0: that is fine enough to leave c as it is.
constexpr int exponent_range = 100;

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

// For each element of a tile, the largest nominal exponent among one step's products: a max-plus product.
class LargestProducts {
 public:
  // For all rows at once, so that no step has to wait for its exponent.
  template <int Products, bool Interleaved>
  HWY_INLINE void find(const Fused& rule, const Tile& tile, int first, Trouble& trouble) {
    const auto splat_byte = [](int byte) HWY_ATTR { return hn::Set(bytes, static_cast<std::uint8_t>(byte)); };
    const auto floor = splat_byte(127 + std::max(rule.floor_exponent, -exponent_range));
    const std::uint32_t* a = tile.a.slacks + first;
    const std::uint32_t* b = tile.b.slacks + first * lanes;
    const int rows = tile.rows;
    auto faintest = hn::Zero(bytes);
    for (int row = 0; row < rows; ++row) {
      const auto slack = [&](int i) HWY_ATTR {
        const int k = Step::product(Interleaved, i);
        return hn::SaturatedAdd(hn::BitCast(bytes, splat(a[row * row_pitch + k])),
                                hn::BitCast(bytes, hn::Load(words, b + k * lanes)));
      };
      auto least = slack(0);
#pragma GCC unroll 32
      for (int i = 1; i < Products; ++i) least = hn::Min(least, slack(i));
      // Slack 255 wraps to 0: those products are zero, or too small to reach any f32 result.
      faintest = hn::Max(faintest, hn::Add(least, splat_byte(1)));
      const auto field = hn::Max(hn::SaturatedSub(splat_byte(127 + 2 * max_operand_exponent), least), floor);
      hn::Store(hn::BitCast(words, field), words, fields_ + row * lanes);
    }
    if (any_bit(hn::BitCast(
            words, hn::SaturatedSub(faintest, splat_byte(2 * max_operand_exponent + exponent_range + 1))))) {
      trouble.flags = splat(~std::uint32_t{0});
    }
  }

  // The step's exponent E, as the bits of 2^E, for one of the four vectors of a row.
  template <bool Half>
  [[nodiscard]] HWY_INLINE Words top(int row, int quarter, Floats c) const {
    const Words fields = hn::Load(words, fields_ + row * lanes);
    const Words placed =
        quarter == 3 ? hn::ShiftRight<1>(fields) : hn::ShiftLeftSame(fields, 23 - 8 * quarter);
    Words nominal = exponent_of(c);
    if constexpr (Half) {
      nominal = hn::IfThenZeroElse(hn::Eq(nominal, hn::Zero(words)), hn::Max(nominal, splat(f32_power(-14))));
    }
    return hn::Max(nominal, hn::And(placed, splat(f32_exponent_mask)));
  }

 private:
  HWY_ALIGN std::uint32_t fields_[tile_rows * lanes];
};

// From a step's sum, in 24 bits or fewer, to the next accumulator.
template <bool Half>
HWY_INLINE Floats round_result(Floats sum, int result_bits, Trouble& trouble) {
  if constexpr (!Half)
    return floats_of(hn::And(bits_of(sum), splat(~std::uint32_t{0} << (23 - result_bits))));
  const Floats result = round_to_half(sum);
  trouble.note_above(exponent_of(result), f32_power(15));
  return result;
}
