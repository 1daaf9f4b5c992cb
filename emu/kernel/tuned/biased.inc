// The fused rule by bias. A step's sum rides on a number so large that its last place is the step's grid.
// Rounding toward zero, one multiply-add then adds a product rounded down to that grid. The unit truncates
// instead, which gives one place more for a negative product, since none lies on the grid (factors.inc). So
// the sum starts from the number of negative products.

// What bytes tell of a step, for a row of a tile.
struct Survey {
  // On Arm, g++ does not compile an implicit constructor for the vector target.
  HWY_INLINE Survey() : least_slack(splat_byte(255)), negatives(hn::Zero(bytes)) {}

  Bytes least_slack;
  Bytes negatives;
};

template <typename T, bool Half, bool Interleaved>
class BiasedSteps {
 public:
  // A step with no product may align to this exponent instead of E0: that leaves any c from there up as it
  // is.
  static constexpr int least_exponent = sizeof(T) == 4 ? -90 : -100;

  HWY_INLINE BiasedSteps(const Step& step, const Tile& tile) : step_(step), tile_(tile) {}

  HWY_INLINE bool run(float* sums) const {
    // AVX-512 has twice the registers.
    constexpr int together = (lanes == 16 ? 16 : 8) / vectors;
    const int most = tile_.rows / together * together;
    return run_rows<together>(0, most, sums) && run_rows<1>(most, tile_.rows, sums);
  }

 private:
  static constexpr hn::ScalableTag<T> tag{};
  using Sums = hn::Vec<decltype(tag)>;
  static constexpr int parts = sizeof(T) / 4;          // The vectors of sums that one of accumulators needs,
  static constexpr int vectors = 4 * parts;            // and those of a row.
  static constexpr int in_four = Interleaved ? 2 : 4;  // A step's products among four consecutive k.

  struct Place {
    std::ptrdiff_t row;
    std::ptrdiff_t k;  // The step's first.
  };

  // Each turn sums one step of a few rows, and surveys for the next turn. A processor can do both at once.
  template <int Rows>
  HWY_NOINLINE bool run_rows(int first_row, int last_row, float* HWY_RESTRICT sums) const {
    if (first_row == last_row) return true;
    const BiasedSteps local = *this;  // Lets the compiler see that no store changes it.
    const int products = step_.rule.step_products;
    const int span = products / in_four * 4;
    const int last = tile_.last / products;
    Survey surveys[Rows];
    Bytes faintest = hn::Zero(bytes);
    Words highest = hn::Zero(words);
    Words carries = hn::Zero(words);
    const float* upcoming = tile_.accumulators + tile_.rows * width;
    for (int k = 0; k < span; k += 4) local.survey<Rows>({first_row, tile_.first}, k, surveys);
    for (int index = tile_.first / products; index < last; ++index) {
      for (int row = first_row; row < last_row; row += Rows) {
        const Place here{row, local.step_.start(index)};
        const Place next = row + Rows < last_row
                               ? Place{row + Rows, here.k}
                               : Place{first_row, local.step_.start(std::min(index + 1, last - 1))};
        // The next tile's accumulators follow these, and are far from the first-level cache.
        __builtin_prefetch(upcoming);
        upcoming += 16;
        Sums held[Rows * vectors];
        Floats bases[Rows * 4];
#pragma GCC unroll 4
        for (int r = 0; r < Rows; ++r) {
          // Slack 255 wraps to 0: those products are zero, or too small to reach any f32 result.
          faintest = hn::Max(faintest, surveys[r].least_slack + splat_byte(1));
          local.start_row(surveys[r], sums + (row + r) * width, held + r * vectors, bases + 4 * r, highest);
        }
        clear<Rows>(surveys);
#pragma GCC unroll 1
        for (int k = 0; k < span; k += 4) {
          local.multiply<Rows>(here, k, held);
          local.survey<Rows>(next, k, surveys);
        }
#pragma GCC unroll 16
        for (int v = 0; v < 4 * Rows; ++v)
          hn::Store(local.finish(held + v * parts, bases[v], carries), floats,
                    sums + row * width + v * lanes);
      }
      const Bytes too_faint =
          hn::SaturatedSub(faintest, splat_byte(2 * max_operand_exponent - least_exponent + 1));
      const Words left_int32 =
          hn::And(carries, hn::BitCast(words, hn::Set(double_words, std::uint64_t{7} << 32)));
      if (any_bit(hn::Or(hn::BitCast(words, too_faint), left_int32))) return false;
      if (Half && any_above(highest, splat(f32_power(15)))) return false;
    }
    return true;
  }

  template <int Rows>
  static HWY_INLINE void clear(Survey* surveys) {
    for (int r = 0; r < Rows; ++r) surveys[r] = Survey();
  }

  // Here and in multiply(), the step's products among the four k from `offset` on.
  template <int Rows>
  HWY_INLINE void survey(Place place, int offset, Survey* surveys) const {
    // How many bits of a number below 16 are set: of all four, of the lower two and of the upper two.
    HWY_ALIGN static constexpr std::uint8_t counts[3][16] = {
        {0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4},
        {0, 1, 1, 2, 0, 1, 1, 2, 0, 1, 1, 2, 0, 1, 1, 2},
        {0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2}};
    const Bytes count = hn::LoadDup128(bytes, counts[Interleaved ? 1 + (place.k & 2) / 2 : 0]);
    const std::ptrdiff_t k = place.k + offset;
    const std::ptrdiff_t at = place.row * row_pitch + k;
    const std::uint32_t* of_b = tile_.b.signs + (Interleaved ? k & ~3 : k) * (lanes / 2);
    const Words signs = hn::Load(words, of_b);
    const Words present = hn::Load(words, of_b + lanes);
#pragma GCC unroll 4
    for (int r = 0; r < Rows; ++r) {
      const Words negative = hn::And(hn::Xor(splat(tile_.a.signs[at + r * row_pitch]), signs), present);
      surveys[r].negatives = surveys[r].negatives + hn::TableLookupBytes(count, bytes_of(negative));
    }
#pragma GCC unroll 4
    for (int i = 0; i < in_four; ++i) {
      const Bytes slack = in_register(bytes_of(hn::Load(words, tile_.b.slacks + (k + i) * lanes)));
#pragma GCC unroll 4
      for (int r = 0; r < Rows; ++r) {
        const Bytes sum = hn::SaturatedAdd(bytes_of(splat(tile_.a.slacks[at + r * row_pitch + i])), slack);
        surveys[r].least_slack = hn::Min(surveys[r].least_slack, sum);
      }
    }
  }

  template <int Rows>
  HWY_INLINE void multiply(Place place, int offset, Sums* held) const {
    const T* a = static_cast<const T*>(tile_.a.factors) + place.row * row_pitch + place.k + offset;
    const T* b = static_cast<const T*>(tile_.b.factors) + (place.k + offset) * width;
#pragma GCC unroll 4
    for (int i = 0; i < in_four; ++i) {
      Sums of_row[Rows];
#pragma GCC unroll 4
      for (int r = 0; r < Rows; ++r) of_row[r] = hn::Set(tag, a[r * row_pitch + i]);
#pragma GCC unroll 8
      for (int v = 0; v < vectors; ++v) {
        const Sums factor = in_register(hn::Load(tag, b + i * width + v * lanes / parts));
        // Without a fused instruction the product is exact, or loses only some of its excess.
#pragma GCC unroll 4
        for (int r = 0; r < Rows; ++r)
          held[r * vectors + v] = in_register(hn::MulAdd(of_row[r], factor, held[r * vectors + v]));
      }
    }
  }

  // The bias is 1.5 times a power of two. In f64 it has 2^31 places more, so that its lower word takes a
  // signed number of places without a carry. A base is the bias in f32, and the grid in f64.
  HWY_INLINE void start_row(const Survey& survey, const float* accumulators, Sums* held, Floats* bases,
                            Words& highest) const {
    const int kept = step_.rule.aligned_bits;
    const Bytes floor = splat_byte(127 + std::max(step_.rule.floor_exponent, least_exponent));
    const Words fields = hn::BitCast(
        words,
        hn::Max(hn::SaturatedSub(splat_byte(127 + 2 * max_operand_exponent), survey.least_slack), floor));
#pragma GCC unroll 4
    for (int q = 0; q < 4; ++q) {
      const Floats c = hn::Load(floats, accumulators + q * lanes);
      Words nominal = exponent_of(c);
      if constexpr (Half) {
        highest = hn::Max(highest, nominal);
        nominal =
            hn::IfThenZeroElse(hn::Eq(nominal, hn::Zero(words)), hn::Max(nominal, splat(f32_power(-14))));
      }
      const Words top = hn::Max(nominal, power_in_byte(fields, q));
      const Words of_c = hn::BitCast(words, truncate(c * floats_of(splat(f32_power(127 + kept)) - top)));
      const Words negatives = hn::ShiftRightSame(hn::BitCast(words, survey.negatives), 8 * q);
      if constexpr (parts == 1) {
        const Words bias = top + splat((23 - kept) << 23 | 1 << 22);
        bases[q] = floats_of(bias);
        held[q] = floats_of(bias + of_c + hn::And(negatives, splat(255)));
      } else {
        bases[q] = floats_of(top - splat(kept << 23));
        const Words low = of_c + hn::OrAnd(splat(1U << 31), negatives, splat(255));
        const Words high = hn::ShiftRight<3>(top) + splat((1023 - 127 + 52 - kept) << 20 | 1 << 19);
        held[2 * q] = hn::BitCast(doubles, hn::InterleaveLower(words, low, high));
        held[2 * q + 1] = hn::BitCast(doubles, hn::InterleaveUpper(words, low, high));
      }
    }
  }

  // Undoes the interleaving, and drops the upper words.
  static constexpr int lower_word(int i) { return i / 4 * 4 + i % 2 * 2 + i % 4 / 2 * lanes; }

  // The next accumulators.
  [[nodiscard]] HWY_INLINE Floats finish(const Sums* held, Floats base, Words& carries) const {
    if constexpr (parts == 1) {
      const Floats sum = held[0] - base;
      return Half ? round_to_half(sum)
                  : floats_of(hn::And(bits_of(sum), splat(~0U << (23 - step_.rule.result_bits))));
    } else {
      const Words first = hn::BitCast(words, held[0]);
      const Words second = hn::BitCast(words, held[1]);
      carries = hn::Or3(carries, first, second);
      const Ints places = hn::BitCast(ints, hn::Xor(shuffled<lower_word>(first, second), splat(1U << 31)));
      return Half ? round_to_half(to_odd(places) * base) : hn::ConvertTo(floats, places) * base;
    }
  }

  Step step_;
  Tile tile_;
};

template <typename T, bool Half, bool Interleaved>
bool run_biased(const Step& step, const Tile& tile) {
  const BiasedSteps<T, Half, Interleaved> steps(step, tile);
  return run_narrow(tile, steps.least_exponent, Half, [&](float* sums) HWY_ATTR { return steps.run(sums); });
}

template <bool Half>
bool run_biased(const Step& step, const Tile& tile) {
  if (tile.a.biased == Biased::in_f32) return run_biased<float, Half, false>(step, tile);
  return step.interleaved ? run_biased<double, Half, true>(step, tile)
                          : run_biased<double, Half, false>(step, tile);
}

bool fused_narrow(const Step& step, const Tile& tile) {
  if (!(step.rule.nearest ? run_biased<true>(step, tile) : run_biased<false>(step, tile))) return false;
  add_specials(tile, step);
  return true;
}
