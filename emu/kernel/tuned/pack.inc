// From codes in any layout to the packed operands of a tile.

// Copies a matrix into rows of `pitch` words, walking it in the order in which it lies in memory.
template <typename Word>
HWY_INLINE void gather_words(const Matrix& matrix, std::uint32_t* HWY_RESTRICT codes, std::int64_t pitch) {
  const auto [data, format, rows, columns, row_stride, column_stride] = matrix;
  if (column_stride == 1) {
    for (std::int64_t i = 0; i < rows; ++i) {
      for (std::int64_t j = 0; j < columns; ++j)
        codes[i * pitch + j] = load_word<Word>(data, i * row_stride + j);
    }
    return;
  }
  for (std::int64_t j = 0; j < columns; ++j) {
    for (std::int64_t i = 0; i < rows; ++i) {
      codes[i * pitch + j] = load_word<Word>(data, i * row_stride + j * column_stride);
    }
  }
}

void gather(const Matrix& matrix, std::uint32_t* codes, int rows, int pitch) {
  if (matrix.rows < rows || matrix.columns < pitch) std::fill_n(codes, rows * pitch, 0);
  switch (matrix.format.bytes()) {
    case 1: gather_words<std::uint8_t>(matrix, codes, pitch); break;
    case 2: gather_words<std::uint16_t>(matrix, codes, pitch); break;
    default: gather_words<std::uint32_t>(matrix, codes, pitch); break;
  }
}

class Decoder {
 public:
  Decoder(const Format& format, int min_exponent)
      : magnitude_mask_(splat(static_cast<std::uint32_t>(
            detail::low_bits(format.exponent_bits + format.fraction_bits) << (23 - format.fraction_bits)))),
        largest_(hn::Set(
            ints, static_cast<int>(detail::max_finite_magnitude(format) << (23 - format.fraction_bits)))),
        infinity_(
            hn::Set(ints, format.specials == Specials::ieee ? ((1 << format.exponent_bits) - 1) << 23 : 0)),
        rebias_(splat(f32_power(-format.bias))),
        smallest_normal_(splat(f32_power(format.min_exponent()))),
        least_nominal_(splat(f32_power(min_exponent))),
        worst_slack_(hn::Zero(words)),
        magnitude_shift_(23 - format.fraction_bits - format.padding_bits),
        sign_shift_(32 - format.bits()) {}

  // Stores the values of one vector of codes, and returns their slacks.
  HWY_INLINE Words decode(const std::uint32_t* codes, float* values) {
    const Words code = hn::Load(words, codes);
    const Words placed = hn::And(hn::ShiftLeftSame(code, magnitude_shift_), magnitude_mask_);
    const Ints magnitude = hn::BitCast(ints, placed);
    const auto where = [](auto mask) HWY_ATTR { return hn::RebindMask(words, mask); };

    // A subnormal's fraction is put behind a hidden bit, which is then subtracted. Rounding down, a zero
    // comes out of that as -0.
    const Words subnormal =
        bits_of(hn::Abs(hn::Sub(floats_of(hn::Add(placed, smallest_normal_)), floats_of(smallest_normal_))));
    const Words special =
        hn::IfThenElse(where(hn::Eq(magnitude, infinity_)), splat(f32_exponent_mask), splat(0x7fffffff));
    Words value =
        hn::IfThenElse(where(hn::Lt(magnitude, hn::Set(ints, 1 << 23))), subnormal, hn::Add(placed, rebias_));
    value = hn::IfThenElse(where(hn::Gt(magnitude, largest_)), special, value);
    const Words sign = hn::And(hn::ShiftLeftSame(code, sign_shift_), splat(0x80000000));
    hn::Store(floats_of(hn::Or(value, sign)), floats, values);

    const auto zero = hn::Eq(placed, hn::Zero(words));
    const Words slack =
        hn::Sub(splat(127 + max_operand_exponent), hn::ShiftRight<23>(hn::Max(value, least_nominal_)));
    worst_slack_ = hn::Max(worst_slack_, slack);  // A negative one wraps to a large one.
    return hn::IfThenElse(zero, splat(255), slack);
  }

  [[nodiscard]] bool all_in_range() const { return hn::GetLane(hn::MaxOfLanes(words, worst_slack_)) < 255; }

 private:
  Words magnitude_mask_;
  Ints largest_;
  Ints infinity_;
  Words rebias_;
  Words smallest_normal_;
  Words least_nominal_;
  Words worst_slack_;
  int magnitude_shift_;
  int sign_shift_;
};

void pack_rows(const Matrix& a, int depth, Packed& packed) {
  HWY_ALIGN std::uint32_t codes[tile_rows * tile_depth];
  const int rows = static_cast<int>(a.rows);
  const int pitch = (depth + lanes - 1) / lanes * lanes;
  gather(a, codes, rows, pitch);
  Decoder decoder(a.format, packed.min_exponent);
  for (int row = 0; row < rows; ++row) {
    for (int k = 0; k < depth; k += lanes) {
      const Words slack = decoder.decode(codes + row * pitch + k, packed.values + row * row_pitch + k);
      hn::Store(hn::Mul(slack, splat(0x01010101)), words, packed.slacks + row * row_pitch + k);
    }
  }
  packed.in_range = decoder.all_in_range();
}

void pack_panel(const Matrix& b, int depth, Packed& packed) {
  HWY_ALIGN std::uint32_t codes[tile_depth * width];
  gather(b, codes, depth, width);
  Decoder decoder(b.format, packed.min_exponent);
  for (int k = 0; k < depth; ++k) {
    Words slacks = hn::Zero(words);
    for (int quarter = 3; quarter >= 0; --quarter) {
      const int at = k * width + quarter * lanes;
      slacks = hn::Or(hn::ShiftLeft<8>(slacks), decoder.decode(codes + at, packed.values + at));
    }
    hn::Store(slacks, words, packed.slacks + k * lanes);
  }
  packed.in_range = decoder.all_in_range();
}
