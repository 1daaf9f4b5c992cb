// Integer arithmetic, in two's complement.
#include <algorithm>
#include <limits>

#include "lastbit/rounding.hpp"
#include "ptx/linker.hpp"
#include "ptx/scalar/families.hpp"
#include "ptx/scalar/lanewise.hpp"
#include "support/integer.hpp"
#include "support/text.hpp"

namespace lastbit::ptx {
namespace integer {
namespace {

using internal::is_listed;

constexpr std::string_view types = "s16 u16 s32 u32 s64 u64";

// Unsigned, and wide enough not to be promoted to int.
template <typename T>
constexpr Stored<T> bits(T value) {
  return static_cast<Stored<T>>(value);
}

template <typename T>
using Double = std::conditional_t<sizeof(T) == 2, u32, u64>;

template <typename T>
T add(T a, T b) {
  return static_cast<T>(bits(a) + bits(b));
}
template <typename T>
T subtract(T a, T b) {
  return static_cast<T>(bits(a) - bits(b));
}
template <typename T>
T negate(T a) {
  return static_cast<T>(0 - bits(a));
}
template <typename T>
T absolute(T a) {
  return std::cmp_less(a, 0) ? negate(a) : a;
}
template <typename T>
T low(T a, T b, T c) {
  return static_cast<T>(bits(a) * bits(b) + bits(c));
}
template <typename T>
T smaller(T a, T b) {
  return std::min(a, b);
}
template <typename T>
T larger(T a, T b) {
  return std::max(a, b);
}
template <typename T>
T distance(T a, T b, T c) {
  return add(c, subtract(larger(a, b), smaller(a, b)));
}

template <typename T>
Double<T> wide(T a, T b, Double<T> c) {
  return static_cast<Double<T>>(a) * static_cast<Double<T>>(b) + c;
}

template <typename T>
T high(T a, T b, T c) {
  if constexpr (sizeof(T) == 8) {
    __extension__ using Product = unsigned __int128;
    return add(static_cast<T>(static_cast<Product>(a) * static_cast<Product>(b) >> 64), c);
  } else {
    return add(static_cast<T>(wide(a, b, 0) >> (8 * sizeof(T))), c);
  }
}

// PTX leaves a division by zero open, and does not trap. Kernels make it in lanes whose result they drop.
template <typename T>
T quotient(T a, T b) {
  if (b == 0) return static_cast<T>(-1);
  return std::cmp_equal(b, -1) ? negate(a) : static_cast<T>(a / b);
}

template <typename T>
T remainder(T a, T b) {
  if (b == 0) return static_cast<T>(-1);
  return std::cmp_equal(b, -1) ? T{} : static_cast<T>(a % b);
}

s32 saturated(s64 value) {
  return static_cast<s32>(
      std::clamp<s64>(value, std::numeric_limits<s32>::min(), std::numeric_limits<s32>::max()));
}
s32 add_saturating(s32 a, s32 b) { return saturated(s64{a} + b); }
s32 subtract_saturating(s32 a, s32 b) { return saturated(s64{a} - b); }
s32 high_saturating(s32 a, s32 b, s32 c) { return add_saturating(high(a, b, 0), c); }

template <typename T, int Shift>
T of_24_bits(T a, T b, T c) {
  const auto part = [](T x) { return s64{static_cast<T>(bits(x) << 8) >> 8}; };
  return add(static_cast<T>(part(a) * part(b) >> Shift), c);
}

template <typename T, T (*Function)(T, T)>
T rectified(T a, T b) {
  return std::max(Function(a, b), T{});
}

template <typename T, T (*Function)(T, T)>
u32 paired(u32 a, u32 b) {
  const auto half = [&](int shift) {
    return u32{static_cast<u16>(Function(static_cast<T>(a >> shift), static_cast<T>(b >> shift)))};
  };
  return half(0) | half(16) << 16;
}

// `mode` has a bit each for a signed A, a signed B and the upper bytes of B.
template <int Terms>
u32 dot(u32 a, u32 b, u32 c, u32 mode) {
  const auto field = [](u32 word, int index, int width, bool is_signed) {
    const u32 code = (word >> (index * width)) & ((1U << width) - 1);
    return is_signed ? static_cast<u32>(internal::sign_extended(code, width)) : code;
  };
  for (int i = 0; i < Terms; ++i)
    c += field(a, i, 32 / Terms, (mode & 1) != 0) *
         field(b, i + ((mode & 4) != 0 ? 2 : 0), 8, (mode & 2) != 0);
  return c;
}

void decode_dot(Decoder& d) {
  const bool of_four = d.opcode() == "dp4a";
  u32 mode = !of_four && d.need("lo hi") == "hi" ? 4 : 0;
  mode |= d.type("s32 u32").is_signed() ? 1 : 0;
  mode |= d.type("s32 u32").is_signed() ? 2 : 0;
  const Reg target = d.target(0, b32);
  d.emit(lanewise(of_four ? kernel<dot<4>> : kernel<dot<2>>, target,
                  {d.source(1, b32), d.source(2, b32), d.source(3, b32), d.constant(mode)}));
}

Kernel product_kernel(const Type& type, std::string_view part) {
  if (part == "lo") return by_width(type, []<typename T>(T) { return kernel<low<T>>; });
  if (part == "hi") return by_type(type, []<typename T>(T) { return kernel<high<T>>; });
  if (type.bits == 64) fail("'.wide' is for 16 and 32 bits");
  if (type.bits == 32) return type.is_signed() ? kernel<wide<s32>> : kernel<wide<u32>>;
  return type.is_signed() ? kernel<wide<s16>> : kernel<wide<u16>>;
}

void decode_product(Decoder& d) {
  const bool of_24 = d.opcode().ends_with("24");
  const bool adds = d.opcode().starts_with("mad");
  const Type type = d.type(of_24 ? "s32 u32" : types);
  const std::string part = d.need(of_24 ? "lo hi" : "lo hi wide");
  Kernel compute = product_kernel(type, part);
  if (of_24 && part == "lo")
    compute = type.is_signed() ? kernel<of_24_bits<s32, 0>> : kernel<of_24_bits<u32, 0>>;
  if (of_24 && part == "hi")
    compute = type.is_signed() ? kernel<of_24_bits<s32, 16>> : kernel<of_24_bits<u32, 16>>;
  if (adds && !of_24 && part == "hi" && type.name == "s32" && d.flag("sat"))
    compute = kernel<high_saturating>;
  const Type result = part != "wide" ? type : type.bits == 32 ? b64 : b32;
  const Reg target = d.target(0, result);
  const std::array factors{d.source(1, type), d.source(2, type)};
  if (d.instruction().reads.size() == 2) d.instruction().taint = Taint::product;
  d.emit(lanewise(compute, target, {factors[0], factors[1], adds ? d.source(3, result) : Reg{}}));
}

// A subtraction adds the complement, so its flag is set if it does not borrow. The PTX ISA calls the flag a
// borrow, but nvcc's own division of 128 bits reads it with `addc`, and is right only so.
void decode_carrying(Decoder& d) {
  const Type type = d.type("s32 u32 s64 u64");
  const bool multiplies = d.opcode().starts_with("mad");
  const bool subtracts = d.opcode().starts_with("sub");
  const Kernel product = multiplies ? product_kernel(type, d.need("lo hi")) : nullptr;
  const Reg carry_in = d.opcode().ends_with('c') ? d.linker().carry() : d.constant(subtracts ? 1 : 0);
  const Reg carry_out = d.flag("cc") ? d.linker().carry() : d.linker().new_register(32);
  const Reg target = d.target(0, type);
  const Reg a = d.source(1, type);
  const Reg b = d.source(2, type);
  const Reg term = multiplies ? d.source(3, type) : b;
  d.emit([=](Warp& warp, Mask active) -> Mask {
    __extension__ using Sum = unsigned __int128;
    Row products{};
    if (multiplies) product(&products, {warp.row(a), warp.row(b), warp.row({})});
    for (const int lane : Lanes{active}) {
      const Sum x = !multiplies   ? warp.get(a, lane)
                    : a.is_wide() ? products.wide[lane]
                                  : products.narrow[lane];
      const u64 y = warp.get(term, lane) ^ (subtracts ? detail::low_bits(type.bits) : 0);
      const Sum sum = x + y + warp.u32(carry_in)[lane];
      warp.set(target, lane, static_cast<u64>(sum));
      warp.u32(carry_out)[lane] = static_cast<u32>(sum >> type.bits) & 1;
    }
    return 0;
  });
}

template <typename T, T (*Function)(T, T)>
Kernel extreme_kernel(bool pairs, bool relu) {
  if constexpr (sizeof(T) == 2) {
    if (pairs) return relu ? kernel<paired<T, rectified<T, Function>>> : kernel<paired<T, Function>>;
  } else if constexpr (std::is_same_v<T, s32>) {
    if (relu) return kernel<rectified<T, Function>>;
  }
  return kernel<Function>;
}

void decode_extreme(Decoder& d) {
  const Type type = d.type("s16 u16 s32 u32 s64 u64 s16x2 u16x2");
  const bool pairs = type.name.ends_with("x2");
  const bool relu = is_listed(type.name, "s32 s16x2") && d.flag("relu");
  const Kernel compute = by_type({.kind = type.kind, .bits = pairs ? 16 : type.bits}, [&]<typename T>(T) {
    return d.opcode() == "min" ? extreme_kernel<T, smaller<T>>(pairs, relu)
                               : extreme_kernel<T, larger<T>>(pairs, relu);
  });
  emit_lanewise(d, compute, type, {type, type});
}

void decode_sum(Decoder& d) {
  const bool adds = d.opcode() == "add";
  if (adds && d.flag("s16x2 u16x2")) return emit_lanewise(d, kernel<paired<u16, add<u16>>>, b32, {b32, b32});
  const Type type = d.type(types);
  Kernel compute = by_width(type, [&]<typename T>(T) { return adds ? kernel<add<T>> : kernel<subtract<T>>; });
  if (type.name == "s32" && d.flag("sat"))
    compute = adds ? kernel<add_saturating> : kernel<subtract_saturating>;
  emit_lanewise(d, compute, type, {type, type});
}

}  // namespace
}  // namespace integer

bool decode_integer(Decoder& d) {
  using namespace integer;
  const std::string& opcode = d.opcode();
  if (is_listed(opcode, "addc subc madc") || (is_listed(opcode, "add sub mad") && d.has("cc"))) {
    decode_carrying(d);
  } else if (opcode == "add" || opcode == "sub") {
    decode_sum(d);
  } else if (is_listed(opcode, "mul mad mul24 mad24")) {
    decode_product(d);
  } else if (opcode == "min" || opcode == "max") {
    decode_extreme(d);
  } else if (opcode == "div" || opcode == "rem") {
    const Type type = d.type(types);
    emit_lanewise(d,
                  by_type(type,
                          [&]<typename T>(T) {
                            return opcode == "div" ? kernel<quotient<T>> : kernel<integer::remainder<T>>;
                          }),
                  type, {type, type});
  } else if (opcode == "neg" || opcode == "abs") {
    const Type type = d.type("s16 s32 s64");
    emit_lanewise(d,
                  by_width(type,
                           [&]<typename T>(T) {
                             return opcode == "neg" ? kernel<negate<T>>
                                                    : kernel<absolute<std::make_signed_t<T>>>;
                           }),
                  type, {type});
  } else if (opcode == "sad") {
    const Type type = d.type(types);
    emit_lanewise(d, by_type(type, []<typename T>(T) { return kernel<distance<T>>; }), type,
                  {type, type, type});
  } else if (opcode == "dp4a" || opcode == "dp2a") {
    decode_dot(d);
  } else {
    return false;
  }
  return true;
}

}  // namespace lastbit::ptx
