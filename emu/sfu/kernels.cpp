// The instructions and intrinsics around the unit, and their loops.
#include "sfu/kernels.hpp"

#include <cstring>

#include "sfu/coefficients.hpp"
#include "sfu/f32.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sfu/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lastbit::sfu::kernels::HWY_NAMESPACE {

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128

Kernel target_kernel(const Instruction& /*instruction*/) { return nullptr; }

#else

#include "sfu/unit_lanes.hpp"

constexpr std::int64_t vector_bytes = sizeof(Ints);
static_assert(kernel_step_bytes % (4 * vector_bytes) == 0);

// Elements in a mapped file need not be aligned even to their own size.
HWY_INLINE Pair load(const std::byte* from) {
  Pair pair{hn::Zero(ints), hn::Zero(ints)};
  std::memcpy(&pair.first.raw, from, vector_bytes);
  std::memcpy(&pair.second.raw, from + vector_bytes, vector_bytes);
  return pair;
}

HWY_INLINE void store(Pair pair, std::byte* to) {
  std::memcpy(to, &pair.first.raw, vector_bytes);
  std::memcpy(to + vector_bytes, &pair.second.raw, vector_bytes);
}

HWY_INLINE auto is_tiny(Ints x) { return hn::Lt(size_of(x), splat(f32_least_normal)); }
HWY_INLINE auto is_huge(Ints x) { return hn::Gt(size_of(x), splat(f32_huge)); }
HWY_INLINE Ints flushed(Ints x, bool ftz) { return ftz ? hn::IfThenElse(is_tiny(x), sign_of(x), x) : x; }

HWY_INLINE Ints product(Ints a, Ints b, bool ftz) {
  const Ints y = times(flushed(a, ftz), b);
  return nan_where(hn::Gt(size_of(y), splat(f32_infinity)), flushed(y, ftz));
}

// Without .ftz: which operands are scaled on their way to the unit, by what, and how the result is restored.
template <Function Which>
struct Scaling {
  static HWY_INLINE auto applies(Ints x) {
    if constexpr (Which == Function::ex2) {
      // From -152 down, the square is 0 as well.
      return hn::And(hn::Gt(x, splat(0xc2fc0000)), hn::Lt(x, splat(0xc3180000)));
    } else {
      return Which == Function::rcp ? hn::Or(is_tiny(x), is_huge(x)) : is_tiny(x);
    }
  }
  static HWY_INLINE Ints factor(Ints x) {
    return Which == Function::ex2 ? f32_power(-1) : hn::IfThenElse(is_tiny(x), f32_power(24), f32_power(-2));
  }
  static HWY_INLINE Ints scaled(Ints x) { return hn::IfThenElse(applies(x), times(x, factor(x)), x); }
  static HWY_INLINE Ints restored(Ints x, Ints y) {
    Ints z = product(y, Which == Function::ex2 ? y : factor(x), false);
    if constexpr (Which == Function::rsqrt) z = product(y, f32_power(12), false);
    if constexpr (Which == Function::sqrt) z = product(y, f32_power(-12), false);
    if constexpr (Which == Function::lg2) {
      z = nan_where(hn::Eq(y, splat(~f32_sign)), bits_of(hn::Sub(floats_of(y), hn::Set(floats, 24))));
    }
    return hn::IfThenElse(applies(x), z, y);
  }
};

template <Function Which, typename F>
HWY_INLINE Pair f32_function(Pair x, bool ftz) {
  if constexpr (Which == Function::sin || Which == Function::cos || Which == Function::tanh) {
    return unit<F>(x);
  } else {
    using S = Scaling<Which>;
    const bool scales = !ftz && !hn::AllFalse(ints, hn::Or(S::applies(x.first), S::applies(x.second)));
    const Pair y = unit<F>(scales ? Pair{S::scaled(x.first), S::scaled(x.second)} : x);
    return scales ? Pair{S::restored(x.first, y.first), S::restored(x.second, y.second)} : y;
  }
}

template <Function Which, typename F>
void function_loop(const Instruction& instruction, const std::byte* a, const std::byte* /*b*/, std::byte* d,
                   std::int64_t bytes) {
  const bool ftz = instruction.ftz;
  for (std::int64_t at = 0; at < bytes; at += 2 * vector_bytes)
    store(f32_function<Which, F>(load(a + at), ftz), d + at);
}

// The high words of two vectors fill one.
template <typename F>
void f64_loop(const Instruction& /*instruction*/, const std::byte* a, const std::byte* /*b*/, std::byte* d,
              std::int64_t bytes) {
  constexpr hn::ScalableTag<std::uint64_t> doubles;
  for (std::int64_t at = 0; at < bytes; at += 4 * vector_bytes) {
    const Pair early = load(a + at);
    const Pair late = load(a + at + 2 * vector_bytes);
    const Pair y = unit<F>(
        {hn::OddEven(early.first, hn::BitCast(ints, hn::ShiftRight<32>(hn::BitCast(doubles, late.first)))),
         hn::OddEven(early.second,
                     hn::BitCast(ints, hn::ShiftRight<32>(hn::BitCast(doubles, late.second))))});
    store({hn::OddEven(y.first, hn::Zero(ints)), hn::OddEven(y.second, hn::Zero(ints))}, d + at);
    store({hn::BitCast(ints, hn::ShiftLeft<32>(hn::BitCast(doubles, y.first))),
           hn::BitCast(ints, hn::ShiftLeft<32>(hn::BitCast(doubles, y.second)))},
          d + at + 2 * vector_bytes);
  }
}

HWY_INLINE Ints division_scale(Ints b, bool full, bool ftz) {
  return hn::IfThenElse(is_tiny(b), f32_power(ftz ? 0 : 24),
                        hn::IfThenElse(is_huge(b), f32_power(full ? -2 : 0), f32_power(0)));
}

void division_loop(const Instruction& instruction, const std::byte* a, const std::byte* b, std::byte* d,
                   std::int64_t bytes) {
  const bool full = instruction.division == Instruction::Division::full;
  const bool ftz = instruction.ftz;
  for (std::int64_t at = 0; at < bytes; at += 2 * vector_bytes) {
    const Pair x = load(a + at);
    const Pair y = load(b + at);
    const Pair scale{division_scale(y.first, full, ftz), division_scale(y.second, full, ftz)};
    const Pair reciprocal = unit<Rcp<23> >({times(y.first, scale.first), times(y.second, scale.second)});
    store({product(times(x.first, scale.first), reciprocal.first, ftz),
           product(times(x.second, scale.second), reciprocal.second, ftz)},
          d + at);
  }
}

Kernel function_kernel(Function function) {
  using enum Function;
  switch (function) {
    case ex2: return function_loop<ex2, Ex2>;
    case lg2: return function_loop<lg2, Lg2>;
    case rcp: return function_loop<rcp, Rcp<23> >;
    case rsqrt: return function_loop<rsqrt, Root<23, true> >;
    case sqrt: return function_loop<sqrt, Root<23, false> >;
    case sin: return function_loop<sin, Sine<false> >;
    case cos: return function_loop<cos, Sine<true> >;
    case tanh: break;
  }
  return function_loop<tanh, Tanh>;
}

// By `factors`, or if that is null by one factor.
void multiply(const std::byte* a, const std::byte* factors, std::uint32_t factor, bool ftz, std::byte* d,
              std::int64_t bytes) {
  for (std::int64_t at = 0; at < bytes; at += 2 * vector_bytes) {
    const Pair x = load(a + at);
    const Pair y = factors != nullptr ? load(factors + at) : Pair{splat(factor), splat(factor)};
    store({product(x.first, y.first, ftz), product(x.second, y.second, ftz)}, d + at);
  }
}

// An intrinsic makes a pass for each of its instructions, over a block that stays in the cache.
void routine_loop(const Instruction& intrinsic, const std::byte* a, const std::byte* b, std::byte* d,
                  std::int64_t bytes) {
  constexpr std::int64_t block_bytes = 8 * kernel_step_bytes;
  const Routine& routine = *intrinsic.routine;
  alignas(64) std::byte spare[block_bytes];
  for (std::int64_t at = 0; at < bytes; at += block_bytes) {
    const std::int64_t size = HWY_MIN(block_bytes, bytes - at);
    if (routine.kind == Routine::Kind::tan) {
      function_kernel(Function::cos)(intrinsic, a + at, nullptr, spare, size);
      function_kernel(Function::sin)(intrinsic, a + at, nullptr, d + at, size);
      division_loop(intrinsic, d + at, spare, d + at, size);
    } else if (routine.kind == Routine::Kind::pow) {
      function_kernel(Function::lg2)(intrinsic, a + at, nullptr, spare, size);
      multiply(b + at, spare, 0, intrinsic.ftz, spare, size);
      function_kernel(Function::ex2)(intrinsic, spare, nullptr, d + at, size);
    } else {
      if (routine.before != 0) multiply(a + at, nullptr, routine.before, intrinsic.ftz, spare, size);
      function_kernel(intrinsic.function)(intrinsic, routine.before != 0 ? spare : a + at, nullptr, d + at,
                                          size);
      if (routine.after != 0) multiply(d + at, nullptr, routine.after, intrinsic.ftz, d + at, size);
    }
  }
}

#if HWY_NATIVE_FMA

// expf's power of two. The product may round up to a whole number, which the fused one then shows.
HWY_INLINE Floats whole_exponent(Ints x) {
  const Floats raw = hn::MulAdd(floats_of(x), floats_of(splat(log2_e_over_252)), hn::Set(floats, 0.5F));
  const Floats place = floats_of(hn::Min(hn::Max(bits_of(raw), hn::Zero(ints)), splat(f32_one)));
  const Floats steps = hn::Floor(hn::Mul(place, hn::Set(floats, 252)));
  const auto went_up = hn::Lt(hn::MulSub(place, hn::Set(floats, 252), steps), hn::Zero(floats));
  return hn::Sub(steps, hn::IfThenElse(went_up, hn::Set(floats, 127), hn::Set(floats, 126)));
}

HWY_INLINE Ints rest_of_exponent(Ints x, Floats whole) {
  return bits_of(hn::MulAdd(floats_of(x), floats_of(splat(rest_of_log2_e)),
                            hn::MulSub(floats_of(x), floats_of(splat(log2_e)), whole)));
}

HWY_INLINE Ints power_of(Floats whole) {
  return hn::ShiftLeft<23>(hn::Add(hn::ConvertTo(ints, whole), splat(127)));
}

void exp_loop(const Instruction& intrinsic, const std::byte* a, const std::byte* /*b*/, std::byte* d,
              std::int64_t bytes) {
  const bool ftz = intrinsic.ftz;
  for (std::int64_t at = 0; at < bytes; at += 2 * vector_bytes) {
    const Pair x = load(a + at);
    const Floats first = whole_exponent(x.first);
    const Floats second = whole_exponent(x.second);
    const Pair y = unit<Ex2>({rest_of_exponent(x.first, first), rest_of_exponent(x.second, second)});
    store({product(y.first, power_of(first), ftz), product(y.second, power_of(second), ftz)}, d + at);
  }
}

#else

constexpr Kernel exp_loop = nullptr;

#endif

Kernel target_kernel(const Instruction& instruction) {
  if (instruction.type == Instruction::Type::f64) {
    return instruction.function == Function::rcp ? f64_loop<Rcp<20> > : f64_loop<Root<20, true> >;
  }
  if (instruction.type != Instruction::Type::f32) return nullptr;
  if (instruction.division != Instruction::Division::none) return division_loop;
  if (!instruction.routine) return function_kernel(instruction.function);
  return instruction.routine->kind == Routine::Kind::exp ? exp_loop : routine_loop;
}

#endif

}  // namespace lastbit::sfu::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lastbit::sfu {
namespace kernels {

HWY_EXPORT(target_kernel);

Kernel best_kernel(const Instruction& instruction) {
  return HWY_DYNAMIC_DISPATCH(target_kernel)(instruction);
}

}  // namespace kernels

Kernel find_kernel(const Instruction& instruction) { return kernels::best_kernel(instruction); }

}  // namespace lastbit::sfu
#endif
