// Vector types and small helpers. Like every .inc here, kernels.cpp includes it once for each instruction
// set.

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> floats;
constexpr hn::ScalableTag<double> doubles;
constexpr hn::ScalableTag<std::int32_t> ints;
constexpr hn::ScalableTag<std::uint32_t> words;
constexpr hn::ScalableTag<std::uint8_t> bytes;
using Floats = hn::Vec<decltype(floats)>;
using Doubles = hn::Vec<decltype(doubles)>;
using Ints = hn::Vec<decltype(ints)>;
using Words = hn::Vec<decltype(words)>;

constexpr int lanes = static_cast<int>(hn::MaxLanes(floats));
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

// Stops g++ from loading a vector again for each use, or from copying it around between uses.
HWY_INLINE Floats in_register(Floats x) {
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

// To the precision of f16, nearest even in any rounding mode. The caller sees to overflow.
HWY_INLINE Floats round_to_half(Floats x) {
  const Words binade = hn::Max(exponent_of(x), splat(f32_power(-14)));
  const Floats places = hn::Mul(x, floats_of(hn::Sub(splat(f32_power(127 + 10)), binade)));
  return hn::Mul(hn::Round(places), floats_of(hn::Sub(binade, splat(10 << 23))));
}
