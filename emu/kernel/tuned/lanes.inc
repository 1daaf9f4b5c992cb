// Vector types and small helpers. Like every .inc here, kernels.cpp includes it once for each instruction
// set.

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> floats;
constexpr hn::ScalableTag<double> doubles;
constexpr hn::ScalableTag<std::int32_t> ints;
constexpr hn::ScalableTag<std::uint32_t> words;
constexpr hn::ScalableTag<std::uint8_t> bytes;
constexpr hn::ScalableTag<std::uint64_t> double_words;
constexpr hn::Rebind<float, decltype(doubles)> narrowed;
using Floats = hn::Vec<decltype(floats)>;
using Doubles = hn::Vec<decltype(doubles)>;
using Ints = hn::Vec<decltype(ints)>;
using Words = hn::Vec<decltype(words)>;
using Bytes = hn::Vec<decltype(bytes)>;

constexpr int lanes = static_cast<int>(hn::MaxLanes(floats));
constexpr int wide_lanes = lanes / 2;
// One vector of bytes then covers a whole row of a panel.
constexpr int width = 4 * lanes;
static_assert(width <= max_width);

constexpr std::uint32_t f32_exponent_mask = 0x7f800000;

// The exponent field of 2^exponent, in its place in an f32.
constexpr std::uint32_t f32_power(int exponent) { return static_cast<std::uint32_t>(exponent + 127) << 23; }

HWY_INLINE Words bits_of(Floats x) { return hn::BitCast(words, x); }
HWY_INLINE Floats floats_of(Words x) { return hn::BitCast(floats, x); }
HWY_INLINE Words splat(std::uint32_t word) { return hn::Set(words, word); }
HWY_INLINE Words exponent_of(Floats x) { return hn::And(bits_of(x), splat(f32_exponent_mask)); }
HWY_INLINE bool any_bit(Words x) { return !hn::AllTrue(words, hn::Eq(x, hn::Zero(words))); }

HWY_INLINE bool any_above(Words x, Words limit) { return any_bit(hn::Xor(hn::Max(x, limit), limit)); }
template <typename Vector>
HWY_INLINE auto is_finite(Vector x) {
  return hn::Lt(hn::Abs(x), hn::Inf(hn::DFromV<Vector>{}));
}
HWY_INLINE Floats positive_if_zero(Floats x) { return hn::IfThenZeroElse(hn::Eq(x, hn::Zero(floats)), x); }
HWY_INLINE Floats finite_or_zero(Floats x) { return hn::IfThenElseZero(is_finite(x), x); }
HWY_INLINE Bytes splat_byte(int byte) { return hn::Set(bytes, static_cast<std::uint8_t>(byte)); }
HWY_INLINE Bytes bytes_of(Words x) { return hn::BitCast(bytes, x); }

// 2^(field - 127), from one byte of each word.
HWY_INLINE Words power_in_byte(Words fields, int byte) {
  const Words placed = byte == 3 ? hn::ShiftRight<1>(fields) : hn::ShiftLeftSame(fields, 23 - 8 * byte);
  return hn::And(placed, splat(f32_exponent_mask));
}

// Word i is word From(i) of the two vectors in a row. Highway has only fixed shuffles of two vectors.
template <int (*From)(int), int... I>
HWY_INLINE Words shuffled(Words x, Words y, std::integer_sequence<int, I...> /*lanes*/) {
  using Native [[gnu::vector_size(sizeof(Words))]] = float;
  return Words{reinterpret_cast<decltype(x.raw)>(
      __builtin_shufflevector(reinterpret_cast<Native>(x.raw), reinterpret_cast<Native>(y.raw), From(I)...))};
}
template <int (*From)(int)>
HWY_INLINE Words shuffled(Words x, Words y) {
  return shuffled<From>(x, y, std::make_integer_sequence<int, lanes>{});
}

HWY_INLINE Floats flushed(Floats x) {
  return hn::IfThenElse(hn::Lt(hn::Abs(x), floats_of(splat(f32_power(-126)))),
                        hn::And(x, hn::SignBit(floats)), x);
}

// Stops g++ from loading a vector again for each use, or from copying it around between uses.
template <typename Vector>
HWY_INLINE Vector in_register(Vector x) {
#if HWY_ARCH_X86
  asm("" : "+v"(x.raw));
#endif
  return x;
}

// For values that are known to fit. Highway's ConvertTo spends three more instructions on saturation.
HWY_INLINE Ints truncate(Floats x) {
  using Native [[gnu::vector_size(sizeof(Floats))]] = std::int32_t;
  return Ints{reinterpret_cast<decltype(Ints{}.raw)>(__builtin_convertvector(x.raw, Native))};
}

// The same, toward minus infinity in any rounding mode.
HWY_INLINE Ints floor_to_int(Floats x) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return Ints{_mm512_maskz_cvt_roundps_epi32(0xffff, x.raw, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC)};
#else
  return truncate(hn::Floor(x));
#endif
}

// Needs the rounding mode toward zero. Rounding this to f16 equals rounding the integer.
HWY_INLINE Floats to_odd(Ints x) {
  const Floats chopped = hn::ConvertTo(floats, x);
  const auto exact = hn::RebindMask(words, hn::Eq(truncate(chopped), x));
  return floats_of(hn::IfThenElse(exact, bits_of(chopped), hn::Or(bits_of(chopped), splat(1))));
}

// To f16 and back, nearest even in any rounding mode. A NaN may change its payload.
HWY_INLINE Floats round_to_half(Floats x) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  return hn::PromoteTo(floats, hn::DemoteTo(hn::Rebind<hwy::float16_t, decltype(floats)>{}, x));
#else
  // Highway's own conversion truncates on SSE4, and follows the rounding mode on Arm.
  const Words binade = hn::Max(exponent_of(x), splat(f32_power(-14)));
  const Floats places = hn::Mul(x, floats_of(hn::Sub(splat(f32_power(127 + 10)), binade)));
  const Floats rounded = hn::Mul(hn::Round(places), floats_of(hn::Sub(binade, splat(10 << 23))));
  return hn::IfThenElse(hn::Ge(hn::Abs(x), hn::Set(floats, 65520)), hn::CopySignToAbs(hn::Inf(floats), x),
                        rounded);
#endif
}

HWY_INLINE Doubles load_wide(const float* values) {
  return hn::PromoteTo(doubles, hn::LoadU(narrowed, values));
}
HWY_INLINE void store_narrowed(Doubles x, float* values) {
  hn::Store(hn::DemoteTo(narrowed, x), narrowed, values);
}

// For the kernels that are written once for both widths of lane.
HWY_INLINE Floats load_as(decltype(floats) /*tag*/, const float* values) { return hn::Load(floats, values); }
HWY_INLINE Doubles load_as(decltype(doubles) /*tag*/, const float* values) { return load_wide(values); }
