// The video instructions that work on two halves or four bytes at once, without selectors.
#include <algorithm>

#include "ptx/scalar/families.hpp"
#include "ptx/scalar/lanewise.hpp"
#include "support/text.hpp"

namespace lastbit::ptx {
namespace video {
namespace {

using Rule = s32 (*)(s32, s32);

Rule rule_for(std::string_view name) {
  if (name == "vadd") return [](s32 a, s32 b) { return a + b; };
  if (name == "vsub") return [](s32 a, s32 b) { return a - b; };
  if (name == "vavrg") return [](s32 a, s32 b) { return (a + b + (a + b >= 0 ? 1 : 0)) >> 1; };
  if (name == "vabsdiff") return [](s32 a, s32 b) { return std::abs(a - b); };
  if (name == "vmin") return [](s32 a, s32 b) { return std::min(a, b); };
  if (name == "vmax") return [](s32 a, s32 b) { return std::max(a, b); };
  return nullptr;
}

struct Packed {
  Rule rule = nullptr;
  std::array<Type, 3> parts{};  // Of the result and the two operands.
  bool saturates = false;
  bool accumulates = false;

  [[nodiscard]] u32 operator()(u32 a, u32 b, u32 c) const {
    const int bits = parts[0].bits;
    const s32 least = parts[0].is_signed() ? -(1 << (bits - 1)) : 0;
    u32 result = accumulates ? c : 0;
    for (int shift = 0; shift < 32; shift += bits) {
      s32 part = rule(static_cast<s32>(extended(a >> shift, parts[1])),
                      static_cast<s32>(extended(b >> shift, parts[2])));
      if (saturates) part = std::clamp(part, least, least + (1 << bits) - 1);
      result += accumulates ? static_cast<u32>(part) : static_cast<u32>(part) % (1U << bits) << shift;
    }
    return result;
  }
};

}  // namespace
}  // namespace video

bool decode_video(Decoder& d) {
  const std::string_view opcode = d.opcode();
  if (!opcode.ends_with('2') && !opcode.ends_with('4')) return false;
  video::Packed packed{.rule = video::rule_for(opcode.substr(0, opcode.size() - 1))};
  if (packed.rule == nullptr) return false;
  for (Type& part : packed.parts)
    part = {.kind = d.type("u32 s32").kind, .bits = opcode.ends_with('2') ? 16 : 8};
  packed.saturates = d.flag("sat");
  packed.accumulates = !packed.saturates && d.flag("add");
  const Reg target = d.target(0, b32);
  const std::array from{d.source(1, b32), d.source(2, b32), d.source(3, b32)};
  d.instruction().taint = Taint::all;
  d.emit([=](Warp& warp, Mask active) -> Mask {
    for (const int lane : Lanes{active})
      warp.u32(target)[lane] =
          packed(warp.u32(from[0])[lane], warp.u32(from[1])[lane], warp.u32(from[2])[lane]);
    return 0;
  });
  return true;
}

}  // namespace lastbit::ptx
