// Comparisons, and choices by their results.
#include <bit>

#include "ptx/scalar/arithmetic.hpp"
#include "ptx/scalar/families.hpp"
#include "support/text.hpp"

namespace lastbit::ptx {
namespace comparison {
namespace {

using internal::is_listed;

struct Order {
  Mask less = 0;
  Mask greater = 0;
  Mask unordered = 0;
};

using Compare = Order (*)(const void* a, const void* b);

template <typename T>
Order of_integers(const void* a, const void* b) {
  const auto at = [](const void* row, int lane) {
    return static_cast<T>(static_cast<const Stored<T>*>(row)[lane]);
  };
  return {.less = lanes_where([&](int lane) { return at(a, lane) < at(b, lane); }),
          .greater = lanes_where([&](int lane) { return at(a, lane) > at(b, lane); })};
}

// Floats are in the order of their magnitudes with their signs, in every format. `Shift` picks one of a pair.
template <typename T, T Infinity, bool Flushes, int Shift = 0>
Order of_floats(const void* a, const void* b) {
  using Signed = std::make_signed_t<Stored<T>>;
  constexpr T sign = T{1} << (8 * sizeof(T) - 1);
  const auto code = [](const void* row, int lane) {
    return static_cast<T>(static_cast<const Stored<T>*>(row)[lane] >> Shift);
  };
  const auto is_nan = [](T x) { return static_cast<Signed>(x & (sign - 1)) > static_cast<Signed>(Infinity); };
  const auto rank = [](T x) {
    const auto magnitude = static_cast<Signed>(Flushes && (x & Infinity) == 0 ? 0 : x & (sign - 1));
    return (x & sign) != 0 ? -magnitude : magnitude;
  };
  const Mask unordered = lanes_where([&](int lane) { return is_nan(code(a, lane)); }) |
                         lanes_where([&](int lane) { return is_nan(code(b, lane)); });
  return {
      .less = lanes_where([&](int lane) { return rank(code(a, lane)) < rank(code(b, lane)); }) & ~unordered,
      .greater =
          lanes_where([&](int lane) { return rank(code(a, lane)) > rank(code(b, lane)); }) & ~unordered,
      .unordered = unordered};
}

template <int Shift>
Compare of_halves(const Format& format, bool ftz) {
  if (format == formats::bf16) return of_floats<u16, 0x7f80, false, Shift>;
  return ftz ? of_floats<u16, 0x7c00, true, Shift> : of_floats<u16, 0x7c00, false, Shift>;
}

Compare compare_for(const Type& type, bool ftz, bool upper) {
  if (!type.is_float()) return by_type(type, []<typename T>(T) -> Compare { return of_integers<T>; });
  const Format format = format_of(type);
  if (format == formats::f64) return of_floats<u64, 0x7ff0'0000'0000'0000, false>;
  if (format == formats::f32)
    return ftz ? of_floats<u32, 0x7f80'0000, true> : of_floats<u32, 0x7f80'0000, false>;
  return upper ? of_halves<16>(format, ftz) : of_halves<0>(format, ftz);
}

// What `setp` and `set` share.
struct Test {
  Compare first = nullptr;
  Compare second = nullptr;  // For the upper halves of pairs.
  Order wanted{};            // Each is all lanes or none.
  Mask if_equal = 0;
  char combination = 0;
  Reg a{};
  Reg b{};
  Reg c{};

  [[nodiscard]] Mask holds(const Warp& warp, Compare compare) const {
    const Order order = compare(warp.row(a), warp.row(b));
    return (order.less & wanted.less) | (order.greater & wanted.greater) |
           (order.unordered & wanted.unordered) |
           (~(order.less | order.greater | order.unordered) & if_equal);
  }
  [[nodiscard]] Mask combined(const Warp& warp, Mask lanes) const {
    const Mask other = warp.test(c);
    return combination == 'a' ? lanes & other : combination == 'x' ? lanes ^ other : lanes | other;
  }
};

constexpr std::string_view compared_types =
    "b16 b32 b64 u16 u32 u64 s16 s32 s64 f16 f16x2 bf16 bf16x2 f32 f64";

Test take_test(Decoder& d, const Type& type) {
  std::string name = d.need(type.is_float() ? "eq ne lt le gt ge equ neu ltu leu gtu geu num nan"
                            : type.kind == Type::Kind::untyped ? "eq ne"
                            : type.is_signed()                 ? "eq ne lt le gt ge"
                                                               : "eq ne lt le gt ge lo ls hi hs");
  for (const auto& [alias, meaning] : {std::pair("lo", "lt"),
                                       {"ls", "le"},
                                       {"hi", "gt"},
                                       {"hs", "ge"},
                                       {"num", "ordered"},
                                       {"nan", "unordered"}}) {
    if (name == alias) name = meaning;
  }
  const internal::Operation operation = internal::find_operation(name);
  const auto if_so = [&](std::partial_ordering outcome) {
    return operation.holds_for(outcome) ? all_lanes : 0;
  };
  const bool ftz = is_listed(type.name, "f16 f16x2 f32") && d.flag("ftz");
  const std::string combination = d.take("and or xor");
  if (!combination.empty()) d.instruction().taint = Taint::all;
  return {.first = compare_for(type, ftz, false),
          .second = type.name.ends_with("x2") ? compare_for(type, ftz, true) : nullptr,
          .wanted = {if_so(std::partial_ordering::less), if_so(std::partial_ordering::greater),
                     if_so(std::partial_ordering::unordered)},
          .if_equal = if_so(std::partial_ordering::equivalent),
          .combination = combination.empty() ? 'o' : combination[0],
          .a = d.source(1, type),
          .b = d.source(2, type),
          .c = combination.empty() ? Reg{} : d.source(3, pred)};
}

void decode_setp(Decoder& d) {
  const Test test = take_test(d, d.type(compared_types));
  const Operand& results = d.operand(0);
  const bool has_two = results.kind == Operand::Kind::pair;
  const Reg p = d.target(has_two ? results.items[0] : results, pred);
  const Reg q = has_two ? d.target(results.items[1], pred) : Reg{};
  d.emit([=](Warp& warp, Mask active) -> Mask {
    const Mask holds = test.holds(warp, test.first);
    const Mask first = test.combined(warp, holds);
    if (has_two)
      warp.set_predicate(
          q, active, test.combined(warp, test.second != nullptr ? test.holds(warp, test.second) : ~holds));
    warp.set_predicate(p, active, first);
    return 0;
  });
}

void decode_set(Decoder& d) {
  const Type result = d.type("u16 s16 u32 s32 f16 f16x2 bf16 bf16x2 f32");
  const Test test = take_test(d, d.type(compared_types));
  const u32 all_ones = test.second != nullptr ? 0xffff : ~0U;
  const u32 truth = result.is_float() ? static_cast<u32>(from_double(1, format_of(result)).code) : all_ones;
  const Reg target = d.target(0, result);
  d.emit([=](Warp& warp, Mask active) -> Mask {
    const Mask lower = test.combined(warp, test.holds(warp, test.first));
    const Mask upper = test.second != nullptr ? test.combined(warp, test.holds(warp, test.second)) : 0;
    for (const int lane : Lanes{active})
      warp.set(target, lane, (has_lane(lower, lane) ? truth : 0) | (has_lane(upper, lane) ? truth << 16 : 0));
    return 0;
  });
}

// Only the chosen value passes on its taint.
void choose(Warp& warp, Mask active, Reg target, Reg a, Reg b, Mask takes_a, Reg condition) {
  Row out;
  if (target.is_wide()) {
    for (int lane = 0; lane < warp_size; ++lane)
      out.wide[lane] = warp.u64(has_lane(takes_a, lane) ? a : b)[lane];
  } else {
    const u32* x = warp.u32(a);
    const u32* y = warp.u32(b);
    for (int lane = 0; lane < warp_size; ++lane)
      out.narrow[lane] = y[lane] ^ ((x[lane] ^ y[lane]) & (0 - u32{(takes_a & lane_bits[lane]) != 0}));
  }
  warp.write(target, active, &out);
  if (warp.taints.empty()) return;
  Tainted taint;
  for (const auto& [reg, lanes] : {std::pair(a, takes_a), {b, ~takes_a}, {condition, all_lanes}}) {
    const Tainted own = warp.taint_of(reg);
    if ((own.lanes & lanes) != 0) taint = {.lanes = taint.lanes | (own.lanes & lanes), .origin = own.origin};
  }
  warp.set_taint(target, active, taint);
}

void decode_choice(Decoder& d) {
  const Type type = d.type("b16 b32 b64 u16 u32 u64 s16 s32 s64 f32 f64");
  const Type tested = d.opcode() == "selp" ? pred : d.type("s32 f32");
  const Compare compare =
      tested.bits == 1 ? nullptr : compare_for(tested, tested.is_float() && d.flag("ftz"), false);
  const Reg target = d.target(0, type);
  const Reg a = d.source(1, type);
  const Reg b = d.source(2, type);
  const Reg c = d.source(3, tested);
  d.instruction().taint = Taint::custom;
  d.emit([=](Warp& warp, Mask active) -> Mask {
    const Order order =
        compare != nullptr ? compare(warp.row(c), warp.row({})) : Order{.less = ~warp.test(c)};
    choose(warp, active, target, a, b, ~(order.less | order.unordered), c);
    return 0;
  });
}

void decode_testp(Decoder& d) {
  const std::string name = d.need("finite infinite number notanumber normal subnormal");
  const Type type = d.type("f32 f64");
  const Format format = format_of(type);
  // For a zero or a normal number, a subnormal one, an infinity and a NaN.
  const std::array holds{is_listed(name, "finite number normal"), is_listed(name, "finite number subnormal"),
                         is_listed(name, "infinite number"), name == "notanumber"};
  const Reg target = d.target(0, pred);
  const Reg a = d.source(1, type);
  d.emit([=](Warp& warp, Mask active) -> Mask {
    warp.set_predicate(target, active, lanes_where([&](int lane) {
                         const Number number = decode(warp.get(a, lane), format);
                         return holds[number.is_nan()                           ? 3
                                      : number.is_infinite()                    ? 2
                                      : is_subnormal(warp.get(a, lane), format) ? 1
                                                                                : 0];
                       }));
    return 0;
  });
}

}  // namespace
}  // namespace comparison

bool decode_comparison(Decoder& d) {
  if (d.opcode() == "setp") {
    comparison::decode_setp(d);
  } else if (d.opcode() == "selp" || d.opcode() == "slct") {
    comparison::decode_choice(d);
  } else if (d.opcode() == "set") {
    comparison::decode_set(d);
  } else if (d.opcode() == "testp") {
    comparison::decode_testp(d);
  } else {
    return false;
  }
  return true;
}

}  // namespace lastbit::ptx
