// f16 and bf16 go through f32. Its 24 bits are at least twice theirs and two more, so for the four basic
// operations and the root, rounding twice equals rounding once.
#include "ops/op_kernels.hpp"

#include <cstring>

#include "ops/estimated_function.hpp"
#include "sfu/instruction.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/op_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lastbit::internal::op_kernels::HWY_NAMESPACE {

using Loop = void (*)(const OperandBytes& operands, std::byte* d, std::int64_t count);

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128

Loop target_kernel(const ElementRule& /*rule*/) { return nullptr; }

#else

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> floats;
constexpr hn::ScalableTag<std::uint32_t> words;
using Floats = hn::Vec<decltype(floats)>;
using Words = hn::Vec<decltype(words)>;
constexpr std::int64_t vector_bytes = sizeof(Words);

HWY_INLINE Words bits_of(Floats x) { return hn::BitCast(words, x); }
HWY_INLINE Floats floats_of(Words x) { return hn::BitCast(floats, x); }
HWY_INLINE Words splat(std::uint32_t word) { return hn::Set(words, word); }

// Elements in a mapped file need not be aligned even to their own size.
template <typename Vector>
HWY_INLINE Vector load(const std::byte* from) {
  Vector vector;
  std::memcpy(&vector.raw, from, sizeof vector.raw);
  return vector;
}

template <typename Vector>
HWY_INLINE void store(Vector vector, std::byte* to) {
  std::memcpy(to, &vector.raw, sizeof vector.raw);
}

// This NaN narrows to nan_code() in each format.
HWY_INLINE Floats with_one_nan(Floats x) {
  return hn::IfThenElse(hn::IsNaN(x), floats_of(splat(0x7fffffff)), x);
}

template <Opcode Code>
HWY_INLINE Floats compute(Floats a, Floats b) {
  return with_one_nan(Code == Opcode::sqrt  ? hn::Sqrt(a)
                      : Code == Opcode::rcp ? hn::Div(hn::Set(floats, 1), a)
                      : Code == Opcode::add ? hn::Add(a, b)
                      : Code == Opcode::sub ? hn::Sub(a, b)
                      : Code == Opcode::mul ? hn::Mul(a, b)
                                            : hn::Div(a, b));
}

struct F32 {
  static constexpr std::int64_t element_bytes = 4;
  static constexpr std::int64_t step_bytes = vector_bytes;

  template <Opcode Code>
  static HWY_INLINE void step(const std::byte* a, const std::byte* b, std::byte* d) {
    store(compute<Code>(load<Floats>(a), load<Floats>(b)), d);
  }
};

// Two elements share a lane, so nothing is shuffled. `Half` converts between f32 and a lane's upper half.
template <typename Half>
struct Paired {
  static constexpr std::int64_t element_bytes = 2;
  static constexpr std::int64_t step_bytes = vector_bytes;

  template <Opcode Code>
  static HWY_INLINE void step(const std::byte* a, const std::byte* b, std::byte* d) {
    const Words upper = splat(0xffff0000);
    const auto x = load<Words>(a);
    const auto y = load<Words>(b);
    const Floats odd = compute<Code>(Half::widen(hn::And(x, upper)), Half::widen(hn::And(y, upper)));
    const Floats even = compute<Code>(Half::widen(hn::ShiftLeft<16>(x)), Half::widen(hn::ShiftLeft<16>(y)));
    store(hn::Or(hn::And(Half::narrow(odd), upper), hn::ShiftRight<16>(Half::narrow(even))), d);
  }
};

// Adds what makes cutting off the low `Drop` bits a rounding to nearest even.
template <int Drop>
HWY_INLINE Words add_rounding(Words x) {
  return hn::Add(hn::Add(x, splat((1U << (Drop - 1)) - 1)), hn::And(hn::ShiftRight<Drop>(x), splat(1)));
}

struct Bf16Half {
  static HWY_INLINE Floats widen(Words x) { return floats_of(x); }
  static HWY_INLINE Words narrow(Floats x) {
    return bits_of(hn::IfThenElse(hn::IsNaN(x), x, floats_of(add_rounding<16>(bits_of(x)))));
  }
};

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2 && !defined(HWY_DISABLE_F16C)

struct F16 {
  static constexpr std::int64_t element_bytes = 2;
  static constexpr std::int64_t step_bytes = vector_bytes / 2;

  template <Opcode Code>
  static HWY_INLINE void step(const std::byte* a, const std::byte* b, std::byte* d) {
    constexpr hn::Rebind<hwy::float16_t, decltype(floats)> halves;
    using Halves = hn::Vec<decltype(halves)>;
    const Floats x = hn::PromoteTo(floats, load<Halves>(a));
    const Floats y = hn::PromoteTo(floats, load<Halves>(b));
    store(hn::DemoteTo(halves, compute<Code>(x, y)), d);
  }
};

#else

// Where it has no instruction, Highway's own conversion truncates and knows no infinity.
struct F16Half {
  static HWY_INLINE Floats widen(Words x) {
    const Words sign = hn::And(x, splat(0x80000000));
    const Floats size = hn::Mul(floats_of(hn::ShiftRight<3>(hn::Xor(x, sign))), hn::Set(floats, 0x1p112F));
    const Floats special =
        hn::IfThenElseZero(hn::Ge(size, hn::Set(floats, 65536)), floats_of(splat(0x7f800000)));
    return hn::Or(hn::Or(size, special), floats_of(sign));
  }

  static HWY_INLINE Words narrow(Floats x) {
    const Floats size = hn::Min(hn::Abs(x), hn::Set(floats, 65536));
    const Words normal = hn::ShiftLeft<3>(hn::Sub(add_rounding<13>(bits_of(size)), splat(112 << 23)));
    // The last place of 0.5 is that of an f16 subnormal, so the addition rounds.
    const Words subnormal = hn::ShiftLeft<16>(bits_of(hn::Add(size, hn::Set(floats, 0.5F))));
    const Floats code =
        hn::IfThenElse(hn::Lt(size, hn::Set(floats, 0x1p-14F)), floats_of(subnormal), floats_of(normal));
    return bits_of(hn::IfThenElse(hn::IsNaN(x), x, hn::CopySignToAbs(code, x)));
  }
};

using F16 = Paired<F16Half>;

#endif

template <typename Lanes, Opcode Code>
void loop(const OperandBytes& operands, std::byte* d, std::int64_t count) {
  const std::byte* a = operands[0];
  const std::byte* b = operands[1];
  static_assert(op_kernel_step * Lanes::element_bytes % Lanes::step_bytes == 0);
  for (std::int64_t at = 0; at < count * Lanes::element_bytes; at += Lanes::step_bytes) {
    Lanes::template step<Code>(a + at, b + at, d + at);
  }
}

template <typename Lanes>
Loop loop_for(Opcode code) {
  switch (code) {
    case Opcode::add: return loop<Lanes, Opcode::add>;
    case Opcode::sub: return loop<Lanes, Opcode::sub>;
    case Opcode::mul: return loop<Lanes, Opcode::mul>;
    case Opcode::div: return loop<Lanes, Opcode::div>;
    case Opcode::sqrt: return loop<Lanes, Opcode::sqrt>;
    case Opcode::rcp: return loop<Lanes, Opcode::rcp>;
    default: return nullptr;
  }
}

void fma_loop(const OperandBytes& operands, std::byte* d, std::int64_t count) {
  const std::byte* a = operands[0];
  const std::byte* b = operands[1];
  const std::byte* c = operands[2];
  for (std::int64_t at = 0; at < count * F32::element_bytes; at += vector_bytes) {
    store(with_one_nan(hn::MulAdd(load<Floats>(a + at), load<Floats>(b + at), load<Floats>(c + at))), d + at);
  }
}

Loop target_kernel(const ElementRule& rule) {
  if (HWY_NATIVE_FMA && rule.format == formats::f32 && rule.operation.code == Opcode::fma) return fma_loop;
  if (rule.format == formats::f16) return loop_for<F16>(rule.operation.code);
  if (rule.format == formats::bf16) return loop_for<Paired<Bf16Half> >(rule.operation.code);
  return rule.format == formats::f32 ? loop_for<F32>(rule.operation.code) : nullptr;
}

#endif

}  // namespace lastbit::internal::op_kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lastbit::internal {
namespace op_kernels {

HWY_EXPORT(target_kernel);

OpKernel best_kernel(const ElementRule& rule) { return HWY_DYNAMIC_DISPATCH(target_kernel)(rule); }

}  // namespace op_kernels

OpKernel find_op_kernel(const ElementRule& rule) {
  if (const sfu::Instruction* instruction = rule.operation.instruction) {
    return [instruction](const OperandBytes& operands, std::byte* d, std::int64_t count) {
      sfu::elements(*instruction, operands[0], operands[1], d, count);
    };
  }
  if (rule.operation.code == Opcode::function) return estimating_kernel(rule);
  const bool ordinary = rule.round == Rounding::nearest_even && rule.overflow == Overflow::nonfinite &&
                        !rule.ftz && !rule.sat && !rule.relu && !rule.divide_by_reciprocal &&
                        rule.nans != NanResult::x86;
  return ordinary ? op_kernels::best_kernel(rule) : nullptr;
}

}  // namespace lastbit::internal
#endif
