// IEEE 754 fixes every result of the host's add, multiply, fma, divide and square root that is not a NaN, and
// handlers run in the default floating-point state.
#include "ptx/scalar/arithmetic.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace lastbit::ptx {
namespace arithmetic {
namespace {

using internal::ElementRule;
using internal::Opcode;

constexpr u32 sign = 0x8000'0000;
constexpr u32 nan = 0x7fff'ffff;
constexpr u32 infinity = 0x7f80'0000;
constexpr int halves = 2 * warp_size;
constexpr u64 every_element = ~u64{0};

constexpr bool is_nan(u32 x) { return static_cast<s32>(x & ~sign) > static_cast<s32>(infinity); }
constexpr u32 flushed(u32 x) { return (x & infinity) == 0 ? x & sign : x; }
// In the order of the values, with -0 below +0.
constexpr s32 rank(u32 x) { return static_cast<s32>(x ^ (static_cast<u32>(static_cast<s32>(x) >> 31) >> 1)); }

template <Opcode Code, typename Float>
[[gnu::always_inline]] inline Float on_host(Float a, Float b, Float c) {
  if constexpr (Code == Opcode::add) return a + b;
  if constexpr (Code == Opcode::sub) return a - b;
  if constexpr (Code == Opcode::mul) return a * b;
  if constexpr (Code == Opcode::div) return a / b;
  if constexpr (Code == Opcode::rcp) return 1 / a;
  if constexpr (Code == Opcode::sqrt) return std::sqrt(a);
  if constexpr (Code == Opcode::abs) return std::abs(a);
  if constexpr (Code == Opcode::neg) return -a;
  if constexpr (Code == Opcode::fma && sizeof(Float) == 4) return __builtin_fmaf(a, b, c);
  return static_cast<Float>(__builtin_fma(a, b, c));
}

template <Opcode Code>
[[gnu::always_inline]] inline u32 single(u32 a, u32 b, u32 c) {
  constexpr bool passes_nans = Code == Opcode::min_nan || Code == Opcode::max_nan;
  if constexpr (Code == Opcode::min || Code == Opcode::max || passes_nans) {
    const bool takes_a = (rank(a) < rank(b)) == (Code == Opcode::min || Code == Opcode::min_nan);
    const u32 chosen = takes_a ? a : b;
    if constexpr (passes_nans) return is_nan(std::max(a & ~sign, b & ~sign)) ? nan : chosen;
    const u32 unless_b = is_nan(b) ? a : chosen;
    return is_nan(a) ? b : unless_b;
  } else {
    return std::bit_cast<u32>(
        on_host<Code>(std::bit_cast<float>(a), std::bit_cast<float>(b), std::bit_cast<float>(c)));
  }
}

template <Opcode Code, bool Flushes>
[[gnu::always_inline]] inline u64 each_single(u32* __restrict out, const Sources in) {
  const auto flush = [](u32 x) { return Flushes ? flushed(x) : x; };
  for (int i = 0; i < warp_size; ++i) {
    const u32 result =
        single<Code>(flush(static_cast<const u32*>(in[0])[i]), flush(static_cast<const u32*>(in[1])[i]),
                     flush(static_cast<const u32*>(in[2])[i]));
    out[i] = is_nan(result) ? nan : flush(result);
  }
  return 0;
}

template <Opcode Code, bool Flushes>
u64 singles(void* out, const Sources& in) {
  return each_single<Code, Flushes>(static_cast<u32*>(out), in);
}

#ifdef __x86_64__
// Elsewhere the compiler has the instruction anyway.
template <bool Flushes>
[[gnu::target("avx2,fma")]] u64 fused_singles(void* out, const Sources& in) {
  return each_single<Opcode::fma, Flushes>(static_cast<u32*>(out), in);
}
#endif

template <Opcode Code>
u64 doubles(void* out, const Sources& in) {
  u64 nans = 0;
  for (int i = 0; i < warp_size; ++i) {
    const auto operand = [&](int k) {
      return k < 2 || Code == Opcode::fma ? std::bit_cast<double>(static_cast<const u64*>(in[k])[i]) : 0.0;
    };
    const double result = on_host<Code>(operand(0), operand(1), operand(2));
    static_cast<u64*>(out)[i] = std::bit_cast<u64>(result);
    nans |= u64{std::isnan(result)} << i;
  }
  return nans;
}

template <Opcode... Codes>
auto single_kernel(Opcode code, bool flushes) {
  u64 (*found)(void*, const Sources&) = nullptr;
  ((found = code != Codes ? found : flushes ? singles<Codes, true> : singles<Codes, false>), ...);
#ifdef __x86_64__
  if (code == Opcode::fma && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    found = flushes ? fused_singles<true> : fused_singles<false>;
#endif
  return found;
}

template <Opcode... Codes>
auto double_kernel(Opcode code) {
  u64 (*found)(void*, const Sources&) = nullptr;
  ((found = code == Codes ? doubles<Codes> : found), ...);
  return found;
}

// Rounding to f32 first does no harm, unless it moved the value onto a tie of the narrow format.
bool may_round_twice(u32 result, u32 a, u32 b, u32 c, u32 below_tie) {
  if ((result & below_tie) != 0) return false;
  const double sum = std::bit_cast<float>(result);
  const double product = double{std::bit_cast<float>(a)} * std::bit_cast<float>(b);
  const double addend = std::bit_cast<float>(c);
  return sum - product != addend || sum - addend != product;
}

u64 element_at(const void* row, int index, int bytes) {
  u64 code = 0;
  std::memcpy(&code, static_cast<const std::byte*>(row) + index * bytes, bytes);
  return code;
}

}  // namespace
}  // namespace arithmetic

internal::ElementRule gpu_rule(std::string_view operation, const Format& format) {
  return {
      .operation = internal::find_operation(operation), .format = format, .nans = internal::NanResult::cuda};
}

Format format_of(const Type& type) {
  if (type.name.starts_with("bf16")) return formats::bf16;
  if (type.name.starts_with("f16")) return formats::f16;
  return type.name.starts_with("f32") ? formats::f32 : formats::f64;
}

Arithmetic::Arithmetic(const internal::ElementRule& rule, bool pairs) : rule_(rule), pairs_(pairs) {
  using enum internal::Opcode;
  if (rule.round != Rounding::nearest_even || rule.sat || rule.relu) return;
  const internal::Opcode code = rule.operation.code;
  if (rule.format == formats::f64) {
    quick_ = arithmetic::double_kernel<add, sub, mul, div, fma, rcp, sqrt, abs, neg>(code);
    return;
  }
  if (rule.format != formats::f32) {
    if (rule.ftz) return;
    halves_ = internal::find_op_kernel(rule);
    if (halves_ != nullptr || code == add || code == sub || code == mul) return;
    const CastOptions exact{.like = {.vendor = Vendor::cuda}};
    widen_.emplace(internal::make_cast_rule(rule.format, formats::f32, exact), arithmetic::halves);
    narrow_.emplace(internal::make_cast_rule(formats::f32, rule.format, exact), arithmetic::halves);
  }
  quick_ =
      arithmetic::single_kernel<add, sub, mul, div, fma, rcp, sqrt, abs, neg, min, max, min_nan, max_nan>(
          code, rule.ftz);
}

std::uint64_t Arithmetic::through_f32(Row& out, const Sources& in) const {
  using namespace arithmetic;
  std::array<Row, 3> wide{};
  for (int k = 0; k < rule_.operation.arity; ++k) {
    // The upper half of a lone element's word is anything, and a NaN there would cost time.
    Row codes;
    for (int lane = 0; lane < warp_size; ++lane)
      codes.narrow[lane] = static_cast<const u32*>(in[k])[lane] & (pairs_ ? ~0U : 0xffff);
    if (widen_->convert(reinterpret_cast<const std::byte*>(&codes), reinterpret_cast<std::byte*>(&wide[k]),
                        halves) < halves)
      return every_element;
  }
  Row result;
  for (const int start : {0, warp_size})
    quick_(result.narrow + start, {wide[0].narrow + start, wide[1].narrow + start, wide[2].narrow + start});
  if (narrow_->convert(reinterpret_cast<const std::byte*>(&result), reinterpret_cast<std::byte*>(&out),
                       halves) < halves)
    return every_element;
  if (rule_.operation.code != Opcode::fma) return 0;
  const u32 below_tie = (1U << (formats::f32.fraction_bits - rule_.format.fraction_bits - 1)) - 1;
  u64 doubtful = 0;
  for (int i = 0; i < halves; i += pairs_ ? 1 : 2)
    doubtful |= u64{may_round_twice(result.narrow[i], wide[0].narrow[i], wide[1].narrow[i], wide[2].narrow[i],
                                    below_tie)}
                << i;
  return doubtful;
}

std::uint64_t Arithmetic::compute_quickly(Row& out, const Sources& in) const {
  if (halves_ != nullptr) {
    const auto bytes = [&](int k) { return static_cast<const std::byte*>(in[k]); };
    halves_({bytes(0), bytes(1), bytes(2)}, reinterpret_cast<std::byte*>(&out), arithmetic::halves);
    return 0;
  }
  if (quick_ == nullptr) return arithmetic::every_element;
  if (widen_) return through_f32(out, in);
  if (pairs_) {
    const auto rest = [&](int k) { return static_cast<const u32*>(in[k]) + warp_size; };
    quick_(out.narrow + warp_size, {rest(0), rest(1), rest(2)});
  }
  return quick_(&out, in);
}

void Arithmetic::compute(Row& out, const Sources& in, Mask active) const {
  const u64 left = compute_quickly(out, in);
  if (left == 0) return;
  const int bytes = rule_.format.bytes();
  const int stride = pairs_ || bytes == 2 ? 2 : 1;
  for (const int lane : Lanes{active}) {
    for (int i = lane * stride; i <= lane * stride + (pairs_ ? 1 : 0); ++i) {
      if (((left >> i) & 1) == 0) continue;
      internal::ElementCodes codes{};
      for (int k = 0; k < rule_.operation.arity; ++k) codes[k] = arithmetic::element_at(in[k], i, bytes);
      const u64 result = internal::float_element(rule_, codes);
      std::memcpy(reinterpret_cast<std::byte*>(&out) + i * bytes, &result, bytes);
    }
  }
}

}  // namespace lastbit::ptx
