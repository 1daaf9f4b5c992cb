// `mov`, and conversions between kinds of address.
#include "ptx/linker.hpp"
#include "ptx/run/access.hpp"
#include "ptx/scalar/families.hpp"
#include "ptx/scalar/lanewise.hpp"
#include "support/text.hpp"

namespace lastbit::ptx {
namespace moving {
namespace {

using internal::is_listed;

Type part_type(const Type& whole, const Operand& vector) {
  const std::size_t parts = vector.items.size();
  if ((parts != 2 && parts != 4) || whole.bits < 8 * static_cast<int>(parts))
    fail("a register is made of 2 or 4 parts of whole bytes");
  return find_type(fmt::format("b{}", whole.bits / parts)).value();
}

// A register of 128 bits is two of 64.
Reg word_of(Reg whole, int bit) {
  return whole.bits == 128 ? Reg{.row = whole.row + bit / 64 * 2, .bits = 64} : whole;
}

u32 halves_joined(u16 low, u16 high) { return low | u32{high} << 16; }
u64 words_joined(u32 low, u32 high) { return low | u64{high} << 32; }

void decode_pack(Decoder& d, const Type& type) {
  const Type part = part_type(type, d.operand(1));
  const Reg target = d.target(0, type);
  const std::vector<Reg> parts = d.sources(1, part);
  d.instruction().taint = Taint::all;
  if (parts.size() == 2 && (type.bits == 32 || type.bits == 64))
    return d.emit(lanewise(type.bits == 32 ? kernel<halves_joined> : kernel<words_joined>, target, parts));
  d.emit([=](Warp& warp, Mask active) -> Mask {
    for (const int lane : Lanes{active}) {
      std::array<u64, 2> words{};
      for (int i = 0; i < std::ssize(parts); ++i)
        words[i * part.bits / 64] |= extended(warp.get(parts[i], lane), part) << (i * part.bits % 64);
      for (int bit = 0; bit < type.bits; bit += 64) warp.set(word_of(target, bit), lane, words[bit / 64]);
    }
    return 0;
  });
}

template <typename Part, typename Whole>
Part part_at(Whole whole, u32 bit) {
  return static_cast<Part>(whole >> (bit % (8 * sizeof(Whole))));
}

template <typename Whole, int Bit>
u32 fixed_part(Whole whole) {
  return static_cast<u32>(whole >> Bit);
}

void decode_unpack(Decoder& d, const Type& type) {
  const Type part = part_type(type, d.operand(0));
  const Reg whole = d.source(1, type);
  std::vector<Handler> steps;
  int bit = 0;
  for (const Reg target : d.targets(0, part)) {
    Kernel compute = type.bits <= 32    ? kernel<part_at<u32, u32>>
                     : target.is_wide() ? kernel<part_at<u64, u64>>
                                        : kernel<part_at<u32, u64>>;
    if (type.bits == 32 && part.bits == 16)
      compute = bit == 0 ? kernel<fixed_part<u32, 0>> : kernel<fixed_part<u32, 16>>;
    if (type.bits == 64 && part.bits == 32)
      compute = bit == 0 ? kernel<fixed_part<u64, 0>> : kernel<fixed_part<u64, 32>>;
    steps.push_back(lanewise(compute, target, {word_of(whole, bit), d.constant(bit)}));
    bit += part.bits;
  }
  d.emit([steps = std::move(steps)](Warp& warp, Mask active) -> Mask {
    for (const Handler& step : steps) step(warp, active);
    return 0;
  });
}

Handler adding(Reg target, Reg a, u64 offset) {
  return [=](Warp& warp, Mask active) -> Mask {
    for (const int lane : Lanes{active}) warp.set(target, lane, warp.get(a, lane) + offset);
    return 0;
  };
}

// A register, or a variable with an offset.
std::pair<Reg, u64> take_place(Decoder& d, std::size_t index, const Type& type) {
  Operand base = d.operand(index);
  const u64 offset = base.kind == Operand::Kind::name ? std::exchange(base.value, 0) : 0;
  return {d.source(base, type), offset};
}

void decode_mov(Decoder& d) {
  const Type type = d.type("pred b16 b32 b64 b128 u16 u32 u64 s16 s32 s64 f32 f64");
  if (d.operand(1).items.size() > 1) return decode_pack(d, type);
  if (d.operand(0).items.size() > 1) return decode_unpack(d, type);
  const Reg target = d.target(0, type);
  if (is_listed(d.operand(1).name, "%clock %clock64 %globaltimer %globaltimer_lo") && type.bits >= 32 &&
      type.bits <= 64) {
    // Time is the count of instructions, so that waits end and runs repeat.
    return d.emit([=](Warp& warp, Mask active) -> Mask {
      for (const int lane : Lanes{active}) warp.set(target, lane, warp.cluster->steps);
      return 0;
    });
  }
  const auto [source, offset] = take_place(d, 1, type);
  const Reg a = source;
  if (offset != 0) return d.emit(adding(target, a, offset));
  if (type.bits == 1) {
    return d.emit([=](Warp& warp, Mask active) -> Mask {
      warp.set_predicate(target, active, warp.test(a));
      return 0;
    });
  }
  d.linker().float_steps.push_back({.pc = d.linker().pc(), .target = target, .a = a});
  d.emit([=](Warp& warp, Mask active) -> Mask {
    for (int bit = 0; bit < target.bits; bit += 64)
      warp.write(word_of(target, bit), active, warp.row(word_of(a, bit)));
    return 0;
  });
}

constexpr std::string_view spaces =
    "global const param param::entry local shared shared::cta shared::cluster";

u64 window_of(std::string_view space) {
  if (space.starts_with("param")) return parameter_window;
  return space.starts_with("shared") ? shared_window : space == "local" ? local_window : 0;
}

void decode_cvta(Decoder& d) {
  const bool to_space = d.flag("to");
  const u64 window = window_of(d.need(spaces));
  const Type type = d.type("u64");
  const Reg target = d.target(0, type);
  const auto [a, offset] = take_place(d, 1, type);
  d.emit(adding(target, a, to_space ? offset - window : offset + window));
}

void decode_isspacep(Decoder& d) {
  const std::string name = d.need("global local param param::entry shared shared::cta shared::cluster");
  const bool is_parameter = name.starts_with("param");
  const Space space = name == "global" ? Space::global : name == "local" ? Space::local : Space::shared;
  const bool own_only = name == "shared" || name == "shared::cta";
  const Reg target = d.target(0, pred);
  const Reg a = d.source(1, b64);
  d.emit([=](Warp& warp, Mask active) -> Mask {
    warp.set_predicate(target, active, lanes_where([&](int lane) {
                         const Located at = locate(Space::generic, warp.u64(a)[lane]);
                         if (is_parameter) return at.address >> 32 == parameter_window >> 32;
                         return at.space == space &&
                                (!own_only || at.address >> rank_shift == warp.block->rank);
                       }));
    return 0;
  });
}

// `mapa` and `getctarank`. The rank has the same bits in a shared address as in a generic one.
void decode_rank(Decoder& d) {
  d.require_sm(90);
  d.take("shared::cluster");
  const bool maps = d.opcode() == "mapa";
  const Type type = d.type("u32 u64");
  const Reg target = d.target(0, maps ? type : b32);
  const std::pair place = take_place(d, 1, type);
  const Reg rank = maps ? d.source(2, b32) : Reg{};
  d.emit([=](Warp& warp, Mask active) -> Mask {
    for (const int lane : Lanes{active}) {
      const u64 address = warp.get(place.first, lane) + place.second;
      warp.set(target, lane,
               maps ? (address >> 32 << 32) | in_block(address, warp.u32(rank)[lane])
                    : static_cast<u32>(address) >> rank_shift);
    }
    return 0;
  });
}

}  // namespace
}  // namespace moving

bool decode_move(Decoder& d) {
  if (d.opcode() == "mov") {
    moving::decode_mov(d);
  } else if (d.opcode() == "cvta") {
    moving::decode_cvta(d);
  } else if (d.opcode() == "isspacep") {
    moving::decode_isspacep(d);
  } else if (d.opcode() == "mapa" || d.opcode() == "getctarank") {
    moving::decode_rank(d);
  } else {
    return false;
  }
  return true;
}

}  // namespace lastbit::ptx
