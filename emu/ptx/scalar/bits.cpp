// Logic, shifts and fields of bits.
#include <algorithm>
#include <bit>

#include "ptx/scalar/families.hpp"
#include "ptx/scalar/lanewise.hpp"
#include "support/text.hpp"

namespace lastbit::ptx {
namespace bitwise {
namespace {

using internal::is_listed;

template <typename T>
constexpr u32 width = 8 * sizeof(T);

constexpr u64 ones(u32 count) { return count >= 64 ? ~u64{0} : (u64{1} << count) - 1; }

template <typename T>
T both(T a, T b) {
  return a & b;
}
template <typename T>
T either(T a, T b) {
  return a | b;
}
template <typename T>
T differing(T a, T b) {
  return a ^ b;
}
template <typename T>
T is_zero(T a) {
  return a == 0 ? 1 : 0;
}
template <typename T>
u32 population(T a) {
  return std::popcount(a);
}
template <typename T>
u32 leading_zeros(T a) {
  return std::countl_zero(a);
}
template <typename T>
T shift_left(T a, u32 count) {
  return count >= width<T> ? T{} : static_cast<T>(Stored<T>{a} << count);
}

template <typename T>
T shift_right(T a, u32 count) {
  if (!std::is_signed_v<T> && count >= width<T>) return 0;
  return static_cast<T>(a >> std::min(count, width<T> - 1));
}

template <typename T>
T reversed(T a) {
  T result = 0;
  for (u32 i = 0; i < width<T>; ++i) result |= ((a >> i) & 1) << (width<T> - 1 - i);
  return result;
}

template <typename T>
u32 highest(T a, u32 as_shift) {
  const auto length = static_cast<u32>(std::bit_width(static_cast<Stored<T>>(std::cmp_less(a, 0) ? ~a : a)));
  return length == 0 || as_shift == 0 ? length - 1 : width<T> - length;
}

template <typename T>
T field_of(T a, u32 position, u32 length) {
  position &= 0xff;
  length &= 0xff;
  const u64 field = static_cast<u64>(shift_right(a, position)) & ones(length);
  const bool negative =
      std::is_signed_v<T> && length != 0 && (shift_right(a, position + length - 1) & 1) != 0;
  return static_cast<T>(negative ? field | ~ones(length) : field);
}

template <typename T>
T with_field(T field, T into, u32 position, u32 length) {
  const T mask = shift_left(static_cast<T>(ones(length & 0xff)), position & 0xff);
  return (into & ~mask) | (shift_left(field, position & 0xff) & mask);
}

constexpr u32 limited(u32 count, u32 clamps) { return clamps != 0 ? std::min(count, 32U) : count % 32; }

u32 funnel_left(u32 a, u32 b, u32 count, u32 clamps) {
  return static_cast<u32>((u64{b} << 32 | a) << limited(count, clamps) >> 32);
}
u32 funnel_right(u32 a, u32 b, u32 count, u32 clamps) {
  return static_cast<u32>((u64{b} << 32 | a) >> limited(count, clamps));
}
u32 mask_of(u32 position, u32 length, u32 clamps) {
  return static_cast<u32>(ones(limited(length, clamps)) << limited(position, clamps));
}

template <typename T>
T extend(T a, u32 length, u32 clamps) {
  return field_of(a, 0, limited(length, clamps));
}

u32 by_table(u32 a, u32 b, u32 c, u32 table) {
  u32 result = 0;
  for (int row = 0; row < 8; ++row)
    result |= ((row & 4) != 0 ? a : ~a) & ((row & 2) != 0 ? b : ~b) & ((row & 1) != 0 ? c : ~c) &
              (0 - ((table >> row) & 1));
  return result;
}

u32 permute(u32 a, u32 b, u32 selectors) {
  const u64 bytes = u64{b} << 32 | a;
  u32 result = 0;
  for (int i = 0; i < 4; ++i, selectors >>= 4) {
    const auto byte = static_cast<u8>(bytes >> (8 * (selectors & 7)));
    result |= ((selectors & 8) != 0 ? (byte >> 7) * 0xffU : byte) << (8 * i);
  }
  return result;
}

// `choices` has the selectors for each value of the two low bits of `c`.
u32 permute_in_mode(u32 a, u32 b, u32 c, u64 choices) {
  return permute(a, b, static_cast<u32>(choices >> (16 * (c & 3))));
}

u32 nth_set_bit(u32 mask, u32 base, s32 offset) {
  if (offset == 0) return base < 32 && ((mask >> base) & 1) != 0 ? base : ~0U;
  s64 left = std::abs(s64{offset});
  for (u32 position = base; position < 32; position += offset > 0 ? 1 : ~0U) {
    if (((mask >> position) & 1) != 0 && --left == 0) return position;
  }
  return ~0U;
}

void decode_logic(Decoder& d) {
  const Type type = d.type("pred b16 b32 b64");
  const char opcode = d.opcode().front();
  const Reg target = d.target(0, type);
  const Reg a = d.source(1, type);
  const Reg b = opcode == 'n' ? d.constant(~u64{0}, type.bits) : d.source(2, type);
  if (opcode == 'a' || opcode == 'o') d.instruction().taint = Taint::all;
  if (type.bits == 1) {
    return d.emit([=](Warp& warp, Mask active) -> Mask {
      const Mask x = warp.test(a);
      const Mask y = warp.test(b);
      warp.set_predicate(target, active, opcode == 'a' ? x & y : opcode == 'o' ? x | y : x ^ y);
      return 0;
    });
  }
  const auto choose = [&]<typename T>(T) {
    return opcode == 'a' ? kernel<both<T>> : opcode == 'o' ? kernel<either<T>> : kernel<differing<T>>;
  };
  d.emit(lanewise(type.bits == 64 ? choose(u64{}) : choose(u32{}), target, {a, b}));
}

void decode_permute(Decoder& d) {
  d.need("b32");
  d.instruction().taint = Taint::all;
  const std::string mode = d.take("f4e b4e rc8 ecl ecr rc16");
  if (mode.empty()) return emit_lanewise(d, kernel<permute>, b32, {b32, b32, b32});
  const u64 choices = mode == "f4e"   ? 0x6543'5432'4321'3210
                      : mode == "b4e" ? 0x0123'7012'6701'5670
                      : mode == "rc8" ? 0x3333'2222'1111'0000
                      : mode == "ecl" ? 0x3333'3222'3211'3210
                      : mode == "ecr" ? 0x3210'2210'1110'0000
                                      : 0x3232'1010'3232'1010;
  const Reg target = d.target(0, b32);
  d.emit(lanewise(kernel<permute_in_mode>, target,
                  {d.source(1, b32), d.source(2, b32), d.source(3, b32), d.constant(choices, 64)}));
}

// For those whose last source says whether a count is clamped.
void emit_with_mode(Decoder& d, Kernel compute, std::size_t sources) {
  const Reg target = d.target(0, b32);
  std::vector<Reg> from;
  for (std::size_t i = 1; i <= sources; ++i) from.push_back(d.source(i, b32));
  from.push_back(d.constant(d.need("clamp wrap") == "clamp" ? 1 : 0));
  d.emit(lanewise(compute, target, from));
}

template <typename Choose>
Kernel by_word(const Type& type, const Choose& choose) {
  if (type.is_signed()) return type.bits == 64 ? choose(s64{}) : choose(s32{});
  return type.bits == 64 ? choose(u64{}) : choose(u32{});
}

bool decode_field(Decoder& d) {
  const std::string& opcode = d.opcode();
  if (is_listed(opcode, "popc clz brev bfi")) {
    const Type type = d.type("b32 b64");
    const bool is_wide = type.bits == 64;
    if (opcode == "popc")
      emit_lanewise(d, is_wide ? kernel<population<u64>> : kernel<population<u32>>, b32, {type});
    if (opcode == "clz")
      emit_lanewise(d, is_wide ? kernel<leading_zeros<u64>> : kernel<leading_zeros<u32>>, b32, {type});
    if (opcode == "brev")
      emit_lanewise(d, is_wide ? kernel<reversed<u64>> : kernel<reversed<u32>>, type, {type});
    if (opcode != "bfi") return true;
    d.instruction().taint = Taint::all;
    emit_lanewise(d, is_wide ? kernel<with_field<u64>> : kernel<with_field<u32>>, type,
                  {type, type, b32, b32});
  } else if (opcode == "bfe") {
    const Type type = d.type("s32 u32 s64 u64");
    emit_lanewise(d, by_word(type, []<typename T>(T) { return kernel<field_of<T>>; }), type,
                  {type, b32, b32});
  } else if (opcode == "bfind") {
    const Type type = d.type("s32 u32 s64 u64");
    const Reg target = d.target(0, b32);
    d.emit(lanewise(by_word(type, []<typename T>(T) { return kernel<highest<T>>; }), target,
                    {d.source(1, type), d.constant(d.flag("shiftamt") ? 1 : 0)}));
  } else if (opcode == "szext") {
    emit_with_mode(d, d.type("s32 u32").is_signed() ? kernel<extend<s32>> : kernel<extend<u32>>, 2);
  } else if (opcode == "bmsk") {
    d.need("b32");
    emit_with_mode(d, kernel<mask_of>, 2);
  } else if (opcode == "fns") {
    emit_lanewise(d, kernel<nth_set_bit>, d.type("b32"), {b32, b32, b32});
  } else {
    return false;
  }
  return true;
}

}  // namespace
}  // namespace bitwise

bool decode_bits(Decoder& d) {
  using namespace bitwise;
  const std::string& opcode = d.opcode();
  if (is_listed(opcode, "and or xor not")) {
    decode_logic(d);
  } else if (opcode == "shl") {
    const Type type = d.type("b16 b32 b64");
    emit_lanewise(d, by_width(type, []<typename T>(T) { return kernel<bitwise::shift_left<T>>; }), type,
                  {type, b32});
  } else if (opcode == "shr") {
    const Type type = d.type("b16 b32 b64 u16 u32 u64 s16 s32 s64");
    emit_lanewise(d, by_type(type, []<typename T>(T) { return kernel<bitwise::shift_right<T>>; }), type,
                  {type, b32});
  } else if (opcode == "shf") {
    d.need("b32");
    d.instruction().taint = Taint::all;
    emit_with_mode(d, d.need("l r") == "l" ? kernel<funnel_left> : kernel<funnel_right>, 3);
  } else if (opcode == "cnot") {
    const Type type = d.type("b16 b32 b64");
    emit_lanewise(d, by_width(type, []<typename T>(T) { return kernel<is_zero<T>>; }), type, {type});
  } else if (opcode == "lop3") {
    d.instruction().taint = Taint::all;
    emit_lanewise(d, kernel<by_table>, d.type("b32"), {b32, b32, b32, b32});
  } else if (opcode == "prmt") {
    decode_permute(d);
  } else {
    return decode_field(d);
  }
  return true;
}

}  // namespace lastbit::ptx
