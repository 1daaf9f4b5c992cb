// Branches, and instructions that only tune a GPU.
#include <algorithm>

#include "ptx/linker.hpp"
#include "ptx/scalar/families.hpp"
#include "ptx/scalar/lanewise.hpp"

#include "support/text.hpp"

namespace lastbit::ptx {
namespace control {
namespace {

using Control = Instruction::Control;
using internal::is_listed;

void decode_table_branch(Decoder& d) {
  d.need("idx");
  const Reg index = d.source(0, b32);
  d.instruction().control = Control::computed;
  d.emit([index, targets = d.linker().branch_targets(d.operand(1).name)](Warp& warp, Mask active) -> Mask {
    warp.require_untainted(index, active, "decides a branch");
    for (const int lane : Lanes{active}) {
      const u32 chosen = warp.u32(index)[lane];
      if (chosen >= targets.size())
        warp.fault(Fault::out_of_bounds, lane, fmt::format("takes branch {} of {}", chosen, targets.size()));
      warp.pc[lane] = targets[chosen];
    }
    return 0;
  });
}

// They change when things happen, and never what happens.
bool decode_hint(Decoder& d) {
  if (!is_listed(d.opcode(),
                 "prefetch prefetchu setmaxnreg griddepcontrol nanosleep createpolicy applypriority discard "
                 "pmevent"))
    return false;
  constexpr std::string_view known =
      "global local const param tensormap l1 l2 l2::evict_last l2::evict_normal l2::evict_first "
      "l2::evict_unchanged inc dec sync "
      "aligned launch_dependents wait fractional range cvt mask u32 b64";
  while (d.flag(known)) {
  }
  for (std::size_t i = 0; i < d.count(); ++i) d.operand(i);
  if (d.opcode() == "createpolicy") d.target(0, b64);
  return true;
}

}  // namespace
}  // namespace control

bool decode_control(Decoder& d) {
  using namespace control;
  const std::string& opcode = d.opcode();
  if (is_listed(opcode, "bra brx")) d.take("uni");
  if (opcode == "bra") {
    d.instruction().control = Control::branch;
    d.instruction().target = d.linker().label(d.operand(0).name);
  } else if (opcode == "brx") {
    decode_table_branch(d);

  } else if (opcode == "exit") {
    d.instruction().control = Control::exit;
  } else if (opcode == "trap" || opcode == "brkpt") {
    d.emit([](Warp& warp, Mask active) -> Mask {
      warp.fault(Fault::trap, first_lane(active), "stops the kernel");
    });
  } else {
    return decode_hint(d);
  }
  return true;
}

}  // namespace lastbit::ptx
