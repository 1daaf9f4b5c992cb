// From codes to the packed operands of a tile.

// One vector of an operand. A field is a nominal exponent plus 127; it is 0 for a zero, and 255 if not
// finite.
struct Decoded {
  Floats values;
  Words fields;
};

HWY_INLINE Decoded with_fields(Floats values, Words least_nominal) {
  const Words size = bits_of(hn::Abs(values));
  return {values, hn::IfThenZeroElse(hn::Eq(size, hn::Zero(words)),
                                     hn::ShiftRight<23>(hn::Max(size, least_nominal)))};
}

// Any format of floats, and any reading.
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

        magnitude_shift_(23 - format.fraction_bits - format.padding_bits),
        sign_shift_(32 - format.bits()),
        reading_(packed.reading),
        lone_nan_(detail::nan_is_negative_zero(format)) {}

  // Only folding calls `scale`.
  template <typename Scale>
  HWY_INLINE Decoded operator()(Words code, const Scale& scale) const {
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

    if (reading_ == Reading::flushed || reading_ == Reading::flushed_to_positive) {
      value = hn::IfThenZeroElse(below_normal, value);
      if (reading_ == Reading::flushed_to_positive) sign = hn::IfThenZeroElse(below_normal, sign);
    }
    const Decoded decoded = with_fields(floats_of(hn::Or(value, sign)), least_nominal_);
    return reading_ == Reading::folded ? folded(decoded, scale()) : decoded;
  }

 private:
  // A product beyond the range of f32 gets the field 1 or 254. So does one with a NaN scale.
  static HWY_INLINE Decoded folded(const Decoded& plain, Floats scale) {
    const Words sum = plain.fields + hn::ShiftRight<23>(bits_of(scale));
    const Words moved = hn::Min(hn::Max(sum, splat(128)) - splat(127), splat(254));
    const auto stays = hn::Or(hn::Eq(plain.fields, hn::Zero(words)), hn::Eq(plain.fields, splat(255)));
    const auto invalid = hn::RebindMask(words, hn::IsNaN(scale));
    return {plain.values * scale,
            hn::IfThenElse(invalid, splat(254), hn::IfThenElse(stays, plain.fields, moved))};
  }

  Words magnitude_mask_;
  Ints largest_;
  Ints infinity_;
  Words rebias_;
  Words smallest_normal_;
  Words least_nominal_;
  int magnitude_shift_;
  int sign_shift_;
  Reading reading_;
  bool lone_nan_;
};

// Calls `pack(decode)` with the quickest decoder that serves.
template <typename Pack>
HWY_INLINE void with_decoder(const Packed& packed, const Pack& pack) {
  const Format& format = packed.codes.format;
  const Words least = splat(f32_power(packed.min_exponent));
  if (packed.reading == Reading::exact && format.exponent_bits == 8) {
    // bf16 and tf32 are the upper bits of an f32.
    const Words kept = splat(~0U << (23 - format.fraction_bits));
    return pack([&, shift = 32 - format.bits()](Words code, const auto& /*scale*/) HWY_ATTR {
      return with_fields(floats_of(hn::And(hn::ShiftLeftSame(code, shift), kept)), least);
    });
  }
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  if (packed.reading == Reading::exact && format == formats::f16) {
    return pack([&](Words code, const auto& /*scale*/) HWY_ATTR {
      const auto halves = hn::DemoteTo(hn::Rebind<std::uint16_t, decltype(words)>{}, hn::BitCast(ints, code));
      return with_fields(
          hn::PromoteTo(floats, hn::BitCast(hn::Rebind<hwy::float16_t, decltype(words)>{}, halves)), least);
    });
  }
#endif
  pack(Decoder(format, packed));
}

// Turns fields into slacks, and remembers the extremes.
class Census {
 public:
  HWY_INLINE Census() : least_(splat_byte(255)), largest_(hn::Zero(bytes)), any_(hn::Zero(bytes)) {}

  HWY_INLINE Words slacks(Words packed_fields) {
    const Bytes fields = bytes_of(packed_fields);
    const Bytes above = fields + splat_byte(1);
    least_ = hn::Min(least_, fields - splat_byte(1));
    largest_ = hn::Max(largest_, above);
    any_ = hn::Max(any_, fields);
    const auto ignored = hn::Eq(hn::SaturatedSub(above, splat_byte(1)), hn::Zero(bytes));
    return hn::BitCast(
        words, hn::IfThenElse(ignored, splat_byte(255), splat_byte(127 + max_operand_exponent) - fields));
  }

  HWY_INLINE void report(Packed& packed) const {
    packed.least = 255 - greatest(hn::Not(least_)) + 1 - 127;
    packed.largest = greatest(largest_) - 1 - 127;
    packed.finite = greatest(any_) < 255;
  }

 private:
  static HWY_INLINE int greatest(Bytes x) {
    x = hn::Max(x, bytes_of(hn::ShiftLeft<16>(hn::BitCast(words, x))));
    x = hn::Max(x, bytes_of(hn::ShiftLeft<8>(hn::BitCast(words, x))));
    return static_cast<int>(hn::GetLane(hn::MaxOfLanes(words, hn::BitCast(words, x))) >> 24);
  }

  Bytes least_;    // Less 1, so that a zero wraps away,
  Bytes largest_;  // and plus 1, so that what is not finite does.
  Bytes any_;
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
  Census census;
  with_decoder(local, [&](const auto& decode) HWY_ATTR {
    for (int row = 0; row < rows; ++row) {
      if (decode_integers(local, codes + row * pitch, depth, local.values + row * row_pitch)) continue;
      for (int k = 0; k < depth; k += lanes) {
        const auto scale = [&]() HWY_ATTR {
          return hn::Set(floats, local.scales[row * max_blocks + k / local.scale_block]);
        };
        const Decoded decoded = decode(hn::Load(words, codes + row * pitch + k), scale);
        hn::Store(decoded.values, floats, local.values + row * row_pitch + k);
        hn::Store(census.slacks(decoded.fields * splat(0x01010101)), words,
                  local.slacks + row * row_pitch + k);
      }
    }
  });
  census.report(packed);
  add_row_factors(packed, depth);
}

void pack_panel(int depth, Packed& packed) {
  HWY_ALIGN std::uint32_t codes[tile_depth * width];
  const Packed local = packed;
  gather(local.codes, codes, depth, width);
  if (decode_integers(local, codes, depth * width, local.values)) return;
  Census census;
  with_decoder(local, [&](const auto& decode) HWY_ATTR {
    for (int k = 0; k < depth; ++k) {
      Words fields = hn::Zero(words);
#pragma GCC unroll 4
      for (int q = 0; q < 4; ++q) {
        const int at = k * width + q * lanes;
        const auto scale = [&]() HWY_ATTR {
          return hn::Load(floats, local.scales + k / local.scale_block * width + q * lanes);
        };
        const Decoded decoded = decode(hn::Load(words, codes + at), scale);
        hn::Store(decoded.values, floats, local.values + at);
        fields = hn::Or(fields, hn::ShiftLeftSame(decoded.fields, 8 * q));
      }
      hn::Store(census.slacks(fields), words, local.slacks + k * lanes);
    }
  });
  census.report(packed);
  add_panel_factors(packed, depth);
}
