// Compiled once for each instruction set. Every conversion goes by way of the bits of an f32, which is exact.
#include "ops/cast_kernels.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cast_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lastbit::internal::casts::HWY_NAMESPACE {

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128

CastKernel cast_kernel(const VectorCast& /*cast*/) { return nullptr; }

#else

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<std::uint32_t> words;
constexpr hn::ScalableTag<std::int32_t> ints;
constexpr hn::ScalableTag<float> floats;
constexpr hn::ScalableTag<std::int16_t> shorts;
using Words = hn::Vec<decltype(words)>;
using Shorts = hn::Vec<decltype(shorts)>;

constexpr std::uint32_t f32_magnitude = 0x7fffffff;

HWY_INLINE Words splat(std::uint64_t word) { return hn::Set(words, static_cast<std::uint32_t>(word)); }

// For words below 2^31. Before AVX-512, x86 compares signed lanes only.
HWY_INLINE auto above(Words x, Words y) {
  return hn::RebindMask(words, hn::Gt(hn::BitCast(ints, x), hn::BitCast(ints, y)));
}

// Loads and stores go through bytes, since a mapped file need not be aligned.
template <typename Lane>
HWY_INLINE auto load(const std::byte* source) {
  const hn::Rebind<Lane, decltype(words)> narrow;
  const hn::Repartition<std::uint8_t, decltype(narrow)> bytes;
  return hn::BitCast(narrow, hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(source)));
}

template <typename Word>
HWY_INLINE void store(Words codes, std::byte* target) {
  const hn::Rebind<Word, decltype(words)> narrow;
  const hn::Repartition<std::uint8_t, decltype(narrow)> bytes;
  auto* place = reinterpret_cast<std::uint8_t*>(target);
  if constexpr (sizeof(Word) == 4) {
    hn::StoreU(hn::BitCast(bytes, codes), bytes, place);
  } else {
    hn::StoreU(hn::BitCast(bytes, hn::DemoteTo(narrow, hn::BitCast(ints, codes))), bytes, place);
  }
}

// Each source gives the bits of an f32, whose magnitude is at most `largest` if the element is finite.
struct FromF32 {
  static constexpr int bytes = 4;
  static constexpr std::uint32_t largest = 0x7f7fffff;
  static HWY_INLINE Words read(const std::byte* source) { return load<std::uint32_t>(source); }
};

struct FromBf16 {
  static constexpr int bytes = 2;
  static constexpr std::uint32_t largest = 0x7f7f0000;
  static HWY_INLINE Words read(const std::byte* source) {
    return hn::ShiftLeft<16>(hn::PromoteTo(words, load<std::uint16_t>(source)));
  }
};

struct FromF16 {
  static constexpr int bytes = 2;
  static constexpr std::uint32_t largest = 0x477fe000;  // On SSE4, Highway widens an infinity to 65536.
  static HWY_INLINE Words read(const std::byte* source) {
    return hn::BitCast(words, hn::PromoteTo(floats, load<hwy::float16_t>(source)));
  }
};

struct ToF32 {
  explicit ToF32(const VectorCast& /*cast*/) {}
  HWY_INLINE Words operator()(Words bits) const { return bits; }
};

// The two commonest conversions, to nearest even and overflowing to infinity, have short cuts.
struct ToNearestBf16 {
  explicit ToNearestBf16(const VectorCast& /*cast*/) {}
  HWY_INLINE Words operator()(Words bits) const {
    const Words odd = hn::And(hn::ShiftRight<16>(bits), splat(1));
    return hn::ShiftRight<16>(hn::Add(hn::Add(bits, splat(0x7fff)), odd));
  }
};

struct ToNearestF16 {
  // Elsewhere Highway may truncate.
  static constexpr bool in_hardware = HWY_ARCH_X86 != 0 && HWY_TARGET <= HWY_AVX2;

  explicit ToNearestF16(const VectorCast& /*cast*/) {}
  HWY_INLINE Words operator()(Words bits) const {
    const auto halves =
        hn::DemoteTo(hn::Rebind<hwy::float16_t, decltype(words)>(), hn::BitCast(floats, bits));
    return hn::PromoteTo(words, hn::BitCast(hn::Rebind<std::uint16_t, decltype(words)>(), halves));
  }
};

// To nearest even for fp8 and below. Adding a large power of two makes the processor round at the wanted
// place.
class ToNearestByte {
 public:
  // Evenness must lie in the fraction, the power must be finite, and an overflow must give the last code or
  // the next.
  static bool suits(const VectorCast& cast) {
    const Format& to = cast.to;
    const std::uint64_t sign = std::uint64_t{1} << (to.bits() - 1);
    return cast.round == Rounding::nearest_even && to.bytes() == 1 && to.fraction_bits > 0 &&
           to.padding_bits == 0 && (1 << to.exponent_bits) - to.bias < 100 &&
           cast.positive_overflow - detail::max_finite_magnitude(to) <= 1 &&
           (cast.negative_overflow | sign) == (cast.positive_overflow | sign);
  }

  explicit ToNearestByte(const VectorCast& cast) {
    const Format& to = cast.to;
    const Number largest = decode(detail::max_finite_magnitude(to), to);
    const std::uint64_t steps_beyond = cast.positive_overflow - detail::max_finite_magnitude(to);

    const bool overflow_is_signed = cast.negative_overflow != cast.positive_overflow;
    limit_ = splat(encode({.exponent = largest.exponent, .significand = largest.significand + steps_beyond},
                          formats::f32)
                       .code);
    const std::uint32_t lowest_binade = (to.min_exponent() + 127) << 23;
    const std::uint32_t drop = 23 - to.fraction_bits;
    lowest_binade_ = splat(lowest_binade);
    drop_ = splat(drop);
    to_power_ = splat((drop << 23) - (lowest_binade >> drop));
    sign_ = hn::Set(shorts, static_cast<std::int16_t>(1 << (to.bits() - 1)));
    last_unsigned_ = hn::Set(shorts, to.has_negative_zero() ? -1 : 0);
    first_unsigned_ =
        hn::Set(shorts, static_cast<std::int16_t>(cast.positive_overflow + (overflow_is_signed ? 1 : 0)));
  }

  /// The power's last bits hold the code's exponent field, so the sum's low half is the code without its
  /// sign.
  [[nodiscard]] HWY_INLINE Shorts sum_of(Words bits) const {
    const Words magnitude = hn::Min(hn::And(bits, splat(f32_magnitude)), limit_);
    const Words binade = hn::Max(hn::And(magnitude, splat(0x7f800000)), lowest_binade_);
    const Words power = hn::Add(hn::Add(binade, to_power_), hn::Shr(binade, drop_));
    return hn::BitCast(shorts, hn::Add(hn::BitCast(floats, magnitude), hn::BitCast(floats, power)));
  }

  /// `tops` are the upper halves of the operands.
  template <bool AllSigned>
  [[nodiscard]] HWY_INLINE Shorts with_signs(Shorts codes, Shorts tops) const {
    if constexpr (AllSigned) return hn::OrAnd(codes, hn::BroadcastSignBit(tops), sign_);
    const auto is_signed = hn::And(hn::Gt(codes, last_unsigned_), hn::Lt(codes, first_unsigned_));
    return hn::OrAnd(codes, hn::IfThenElseZero(is_signed, hn::BroadcastSignBit(tops)), sign_);
  }

 private:
  Words limit_;
  Words lowest_binade_;
  Words drop_;
  Words to_power_;
  Shorts sign_;
  Shorts last_unsigned_;
  Shorts first_unsigned_;
};

// Two vectors share all the work that fits 16-bit lanes.
template <typename Source, bool AllSigned>
bool convert_to_nearest_bytes(const VectorCast& cast, const std::byte* input, std::byte* output,
                              std::int64_t count) {
  constexpr hn::Rebind<std::uint8_t, decltype(shorts)> bytes;
  constexpr int prefetch_bytes = 4096;  // The processor's own prefetching stops at the end of a page.
  const ToNearestByte target(cast);
  Shorts largest = hn::Zero(shorts);
  for (std::int64_t i = 0; i < count; i += hn::MaxLanes(shorts)) {
    for (std::size_t line = 0; line < hn::MaxLanes(shorts) * Source::bytes; line += 64)
      __builtin_prefetch(input + i * Source::bytes + line + prefetch_bytes);
    const Words first = Source::read(input + i * Source::bytes);
    const Words second = Source::read(input + (i + hn::MaxLanes(words)) * Source::bytes);
    const Shorts tops = hn::ConcatOdd(shorts, hn::BitCast(shorts, second), hn::BitCast(shorts, first));
    const Shorts codes = hn::ConcatEven(shorts, target.sum_of(second), target.sum_of(first));
    largest = hn::Max(largest, hn::And(tops, hn::Set(shorts, 0x7fff)));
    hn::StoreU(hn::DemoteTo(bytes, target.with_signs<AllSigned>(codes, tops)), bytes,
               reinterpret_cast<std::uint8_t*>(output + i));
  }
  return !hn::AllFalse(shorts, hn::Gt(largest, hn::Set(shorts, Source::largest >> 16)));
}

// Adds what the mode tolerates, and shifts the dropped bits out. Nearest even has a shorter path of its own.
template <bool nearest_even>
class ToNarrower {
 public:
  explicit ToNarrower(const VectorCast& cast)
      : lowest_field_(splat(cast.to.min_exponent() + 127)),
        longest_drop_(splat(cast.to.min_exponent() + 127 + 23 - cast.to.fraction_bits)),
        largest_(splat(detail::max_finite_magnitude(cast.to))),
        sign_(splat(std::uint64_t{1} << (cast.to.bits() - 1))),
        lowest_signed_(splat(cast.to.has_negative_zero() ? 0 : 1)),
        positive_overflow_(splat(cast.positive_overflow)),
        overflow_difference_(splat(cast.positive_overflow ^ cast.negative_overflow)),
        raises_positive_(all_if(cast.round != Rounding::toward_zero && cast.round != Rounding::down)),
        raises_negative_(all_if(cast.round != Rounding::toward_zero && cast.round != Rounding::up)),
        keeps_odd_(all_if(cast.round == Rounding::to_odd)),
        raises_ties_(splat(cast.round == Rounding::nearest_away ? 1 : 0)),
        halving_(cast.round == Rounding::nearest_away || cast.round == Rounding::nearest_zero ? 1 : 0),
        padding_(cast.to.padding_bits) {}

  HWY_INLINE Words operator()(Words bits) const {
    const Words one = splat(1);
    const Words negative = hn::BitCast(words, hn::BroadcastSignBit(hn::BitCast(ints, bits)));
    const Words magnitude = hn::And(bits, splat(f32_magnitude));
    // Normal results get the target's exponent field; subnormal ones keep the hidden bit alone, and drop
    // more.
    const Words field = hn::Min(hn::Max(hn::ShiftRight<23>(magnitude), one), lowest_field_);
    const Words aligned = hn::Sub(magnitude, hn::ShiftLeft<23>(hn::Sub(field, one)));
    const Words drop = hn::Min(hn::Sub(longest_drop_, field), splat(31));
    const Words dropped = hn::Sub(hn::Shl(one, drop), one);
    const Words odd = hn::And(hn::Shr(aligned, drop), one);
    const Words rounded = hn::Shr(hn::Add(aligned, increment(dropped, odd, negative)), drop);

    const Words sign = hn::IfThenZeroElse(above(lowest_signed_, rounded), hn::And(negative, sign_));
    const Words overflow = hn::Xor(positive_overflow_, hn::And(negative, overflow_difference_));
    return hn::IfThenElse(above(rounded, largest_), overflow,
                          hn::Or(sign, hn::ShiftLeftSame(rounded, padding_)));
  }

 private:
  static HWY_INLINE Words all_if(bool condition) { return splat(condition ? ~std::uint64_t{0} : 0); }

  [[nodiscard]] HWY_INLINE Words increment(Words dropped, Words odd, Words negative) const {
    if constexpr (nearest_even) return hn::Add(hn::ShiftRight<1>(dropped), odd);
    const Words by_sign = hn::Or(hn::And(negative, raises_negative_), hn::AndNot(negative, raises_positive_));
    const Words raises = hn::AndNot(hn::And(hn::Sub(hn::Zero(words), odd), keeps_odd_), by_sign);
    return hn::Add(hn::And(hn::ShiftRightSame(dropped, halving_), raises), raises_ties_);
  }

  Words lowest_field_;
  Words longest_drop_;
  Words largest_;
  Words sign_;
  Words lowest_signed_;
  Words positive_overflow_;
  Words overflow_difference_;
  Words raises_positive_;
  Words raises_negative_;
  Words keeps_odd_;
  Words raises_ties_;
  int halving_;
  int padding_;
};

template <typename Source, typename Target, typename TargetWord>
bool convert(const VectorCast& cast, const std::byte* input, std::byte* output, std::int64_t count) {
  const Target target(cast);
  Words largest = hn::Zero(words);
  for (std::int64_t i = 0; i < count; i += hn::MaxLanes(words)) {
    const Words bits = Source::read(input + i * Source::bytes);
    largest = hn::Max(largest, hn::And(bits, splat(f32_magnitude)));
    store<TargetWord>(target(bits), output + i * sizeof(TargetWord));
  }
  return !hn::AllFalse(words, above(largest, splat(Source::largest)));
}

template <typename Source>
CastKernel cast_kernel_from(const VectorCast& cast) {
  if (cast.to == formats::f32) return convert<Source, ToF32, std::uint32_t>;
  const bool even = cast.round == Rounding::nearest_even;
  const bool usual = even && !decode(cast.positive_overflow, cast.to).is_finite();
  // No f16 overflows bf16, whatever the policy is.
  if (cast.to == formats::bf16 && (usual || (even && cast.from == formats::f16)))
    return convert<Source, ToNearestBf16, std::uint16_t>;
  if (cast.to == formats::f16 && usual && ToNearestF16::in_hardware)
    return convert<Source, ToNearestF16, std::uint16_t>;
  if (ToNearestByte::suits(cast)) {
    const bool all_signed = cast.to.has_negative_zero() && cast.negative_overflow != cast.positive_overflow;
    return all_signed ? convert_to_nearest_bytes<Source, true> : convert_to_nearest_bytes<Source, false>;
  }
  if (cast.to.bytes() == 1) {
    return even ? convert<Source, ToNarrower<true>, std::uint8_t>
                : convert<Source, ToNarrower<false>, std::uint8_t>;
  }
  if (cast.to.bytes() == 2) {
    return even ? convert<Source, ToNarrower<true>, std::uint16_t>
                : convert<Source, ToNarrower<false>, std::uint16_t>;
  }
  return even ? convert<Source, ToNarrower<true>, std::uint32_t>
              : convert<Source, ToNarrower<false>, std::uint32_t>;
}

CastKernel cast_kernel(const VectorCast& cast) {
  if (cast.from == formats::f32) return cast_kernel_from<FromF32>(cast);
  if (cast.from == formats::bf16) return cast_kernel_from<FromBf16>(cast);
  return cast.from == formats::f16 ? cast_kernel_from<FromF16>(cast) : nullptr;
}

#endif

}  // namespace lastbit::internal::casts::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lastbit::internal {
namespace casts {

HWY_EXPORT(cast_kernel);

CastKernel dispatch(const VectorCast& cast) { return HWY_DYNAMIC_DISPATCH(cast_kernel)(cast); }

}  // namespace casts

CastKernel best_cast_kernel(const VectorCast& cast) {
  const Format& to = cast.to;
  const bool narrower = to.is_float() && to.is_signed() && to.has_zero && to.bytes() <= 4 &&
                        to.fraction_bits < 23 && to.min_exponent() >= -126 && to.min_exponent() <= 127;
  if (cast.round == Rounding::stochastic || !(narrower || to == formats::f32)) return nullptr;
  return casts::dispatch(cast);
}

}  // namespace lastbit::internal
#endif
