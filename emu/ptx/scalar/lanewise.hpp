// Turns a function of one lane's integers into a handler for all lanes.
#pragma once

#include <array>
#include <type_traits>
#include <utility>
#include <vector>

#include "ptx/decoder.hpp"
#include "ptx/run/machine.hpp"

namespace lastbit::ptx {

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using s16 = std::int16_t;
using s32 = std::int32_t;
using s64 = std::int64_t;

/// Room for one register of any width.
union alignas(64) Row {
  u32 narrow[2 * warp_size];
  u64 wide[warp_size];
};

inline constexpr std::size_t most_sources = 4;
using Sources = std::array<const void*, most_sources>;
/// Computes every lane, so it must be defined for any bits. `out` overlaps no source.
using Kernel = void (*)(void* out, const Sources& in);

template <typename T>
using Stored = std::conditional_t<sizeof(T) == 8, u64, u32>;

template <auto Function, typename Result, typename... Operands, std::size_t... Index>
void for_all_lanes(Stored<Result>* __restrict out, const Sources in,
                   std::index_sequence<Index...> /*indices*/) {
  for (int lane = 0; lane < warp_size; ++lane) {
    out[lane] = static_cast<Stored<Result>>(
        Function(static_cast<Operands>(static_cast<const Stored<Operands>*>(in[Index])[lane])...));
  }
}

template <auto Function, typename Result, typename... Operands>
constexpr Kernel kernel_for(Result (* /*function*/)(Operands...)) {
  return [](void* out, const Sources& in) {
    for_all_lanes<Function, Result, Operands...>(static_cast<Stored<Result>*>(out), in,
                                                 std::index_sequence_for<Operands...>{});
  };
}

/// A narrow signed result is extended to 32 bits.
template <auto Function>
inline constexpr Kernel kernel = kernel_for<Function>(Function);

[[nodiscard]] Handler lanewise(Kernel compute, Reg target, const std::vector<Reg>& sources);
/// For operands in the usual order: the result, and then a source of each type.
void emit_lanewise(Decoder& d, Kernel compute, const Type& result, const std::vector<Type>& sources);

/// Calls `choose` with a zero of the unsigned type of that width.
template <typename Choose>
auto by_width(const Type& type, const Choose& choose) {
  return type.bits == 64 ? choose(u64{}) : type.bits == 32 ? choose(u32{}) : choose(u16{});
}

template <typename Choose>
auto by_type(const Type& type, const Choose& choose) {
  if (!type.is_signed()) return by_width(type, choose);
  return type.bits == 64 ? choose(s64{}) : type.bits == 32 ? choose(s32{}) : choose(s16{});
}

/// The low bits of `value` as the type has them, extended to 64.
[[nodiscard]] constexpr u64 extended(u64 value, const Type& type) {
  const int unused = 64 - type.bits;
  return type.is_signed() ? static_cast<u64>(static_cast<s64>(value << unused) >> unused)
                          : value << unused >> unused;
}

inline constexpr std::array<Mask, warp_size> lane_bits = [] {
  std::array<Mask, warp_size> bits{};
  for (int lane = 0; lane < warp_size; ++lane) bits[lane] = bit_of(lane);
  return bits;
}();

/// The lanes for which `holds` does. The table lets the compiler use vectors.
template <typename Test>
Mask lanes_where(const Test& holds) {
  Mask lanes = 0;
  for (int lane = 0; lane < warp_size; ++lane)
    lanes |= lane_bits[lane] & (0 - static_cast<Mask>(holds(lane)));
  return lanes;
}

}  // namespace lastbit::ptx
