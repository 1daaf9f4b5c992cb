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
  Decoder(const Format& format, const Packed& packed)
      : magnitude_mask_(splat(static_cast<std::uint32_t>(
            detail::low_bits(format.exponent_bits + format.fraction_bits) << (23 - format.fraction_bits)))),
        largest_(hn::Set(
            ints, static_cast<int>(detail::max_finite_magnitude(format) << (23 - format.fraction_bits)))),
        infinity_(
            hn::Set(ints, format.specials == Specials::ieee ? ((1 << format.exponent_bits) - 1) << 23 : 0)),
        rebias_(splat(f32_power(-format.bias))),
        smallest_normal_(splat(f32_power(format.min_exponent()))),
        least_nominal_(splat(f32_power(packed.min_exponent))),
        least_seen_(splat(255)),
        largest_nominal_(hn::Zero(words)),
        any_value_(hn::Zero(words)),
        magnitude_shift_(23 - format.fraction_bits - format.padding_bits),
        sign_shift_(32 - format.bits()),
        reading_(packed.reading),
        lone_nan_(detail::nan_is_negative_zero(format)) {}

  // Stores the values of one vector of codes, and returns their slacks. Only folding calls `scale`.
  template <typename Scale>
  HWY_INLINE Words decode(const std::uint32_t* codes, float* values, const Scale& scale) {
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
    const auto below_normal = where(hn::Lt(magnitude, hn::Set(ints, 1 << 23)));
    Words value = hn::IfThenElse(below_normal, subnormal, hn::Add(placed, rebias_));
    value = hn::IfThenElse(where(hn::Gt(magnitude, largest_)), special, value);
    Words sign = hn::And(hn::ShiftLeftSame(code, sign_shift_), splat(0x80000000));
    if (lone_nan_) value = hn::IfThenElse(hn::Eq(code, splat(0x80)), splat(0x7fffffff), value);

    const auto finite = where(hn::Lt(hn::BitCast(ints, value), hn::Set(ints, f32_exponent_mask)));
    const auto ignored = hn::Or(hn::Eq(value, hn::Zero(words)), hn::Not(finite));
    any_value_ = hn::Max(any_value_, value);
    Words nominal = hn::Max(value, least_nominal_);
    if (reading_ == Reading::folded) {
      const Floats factor = scale();
      value = bits_of(floats_of(value) * factor);
      nominal = bits_of(floats_of(nominal) * factor);
      // A NaN scale counts even if its values are zero.
      largest_nominal_ = hn::Max(largest_nominal_, hn::IfThenElseZero(where(hn::IsNaN(factor)), splat(255)));
    } else if (reading_ != Reading::exact) {
      value = hn::IfThenZeroElse(below_normal, value);
      if (reading_ == Reading::flushed_to_positive) sign = hn::IfThenZeroElse(below_normal, sign);
    }
    hn::Store(floats_of(hn::Or(value, sign)), floats, values);

    const Words field = hn::IfThenZeroElse(ignored, hn::ShiftRight<23>(nominal));
    const Words slack = hn::Sub(splat(127 + max_operand_exponent), field);
    largest_nominal_ = hn::Max(largest_nominal_, field);
    least_seen_ = hn::IfThenElse(ignored, least_seen_, hn::Min(least_seen_, field));
    return hn::IfThenElse(ignored, splat(255), hn::And(slack, splat(255)));
  }

  void report(Packed& packed) const {
    packed.least = static_cast<int>(hn::GetLane(hn::MinOfLanes(words, least_seen_))) - 127;
    packed.largest = static_cast<int>(hn::GetLane(hn::MaxOfLanes(words, largest_nominal_))) - 127;
    packed.finite = hn::GetLane(hn::MaxOfLanes(words, any_value_)) < f32_exponent_mask;
  }

 private:
  Words magnitude_mask_;
  Ints largest_;
  Ints infinity_;
  Words rebias_;
  Words smallest_normal_;
  Words least_nominal_;
  Words least_seen_;  // These two are exponent fields.
  Words largest_nominal_;
  Words any_value_;  // The largest magnitude.
  int magnitude_shift_;
  int sign_shift_;
  Reading reading_;
  bool lone_nan_;
};

// Returns false if the codes are not integers.
bool decode_integers(const Packed& packed, const std::uint32_t* codes, int count, float* values) {
  if (packed.reading != Reading::integer && packed.reading != Reading::centred_bit) return false;
  const Format& format = packed.codes.format;
  const Ints sign = hn::Set(ints, format.is_signed() ? 1 << (format.bits() - 1) : 0);
  const Ints mask = hn::Set(ints, (1 << format.bits()) - 1);
  const Floats centre = hn::Set(floats, packed.reading == Reading::centred_bit ? 0.5F : 0.0F);
  for (int i = 0; i < count; i += lanes) {
    const Ints code = hn::And(hn::BitCast(ints, hn::Load(words, codes + i)), mask);
    hn::Store(hn::ConvertTo(floats, hn::Sub(hn::Xor(code, sign), sign)) - centre, floats, values + i);
  }
  return true;
}

void pack_rows(int depth, Packed& packed) {
  HWY_ALIGN std::uint32_t codes[tile_rows * tile_depth];
  const Packed local = packed;  // Lets the compiler see that no store changes it.
  const int rows = static_cast<int>(local.codes.rows);
  const int pitch = (depth + lanes - 1) / lanes * lanes;
  gather(local.codes, codes, rows, pitch);
  Decoder decoder(local.codes.format, local);
  for (int row = 0; row < rows; ++row) {
    if (decode_integers(local, codes + row * pitch, depth, local.values + row * row_pitch)) continue;
    for (int k = 0; k < depth; k += lanes) {
      const auto scale = [&]() HWY_ATTR {
        return hn::Set(floats, local.scales[row * max_blocks + k / local.scale_block]);
      };
      const Words slack = decoder.decode(codes + row * pitch + k, local.values + row * row_pitch + k, scale);
      hn::Store(hn::Mul(slack, splat(0x01010101)), words, local.slacks + row * row_pitch + k);
    }
  }
  decoder.report(packed);
  add_row_factors(packed, depth);
}

void pack_panel(int depth, Packed& packed) {
  HWY_ALIGN std::uint32_t codes[tile_depth * width];
  const Packed local = packed;
  gather(local.codes, codes, depth, width);
  if (decode_integers(local, codes, depth * width, local.values)) return;
  Decoder decoder(local.codes.format, local);
  for (int k = 0; k < depth; ++k) {
    Words slacks = hn::Zero(words);
    for (int quarter = 3; quarter >= 0; --quarter) {
      const int at = k * width + quarter * lanes;
      const auto scale = [&]() HWY_ATTR {
        return hn::Load(floats, local.scales + k / local.scale_block * width + quarter * lanes);
      };
      slacks = hn::Or(hn::ShiftLeft<8>(slacks), decoder.decode(codes + at, local.values + at, scale));
    }
    hn::Store(slacks, words, local.slacks + k * lanes);
  }
  decoder.report(packed);
  add_panel_factors(packed, depth);
}
