#include "ptx/run/machine.hpp"

#include <fmt/core.h>

#include "ptx/run/access.hpp"
#include "ptx/run/wording.hpp"

namespace lastbit {

std::string_view to_string(KernelError::Kind kind) {
  using enum KernelError::Kind;
  switch (kind) {
    case deadlock: return "deadlock";
    case out_of_bounds: return "out-of-bounds";
    case misaligned: return "misaligned";
    case illegal_instruction: return "illegal-instruction";
    case trap: return "trap";
    case race: return "race";
    case uninitialized: return "uninitialized";
    case step_limit: break;
  }
  return "step-limit";
}

namespace ptx {
namespace {

template <typename Word>
void copy_lanes(Word* to, Mask active, const void* values) {
  const auto* from = static_cast<const Word*>(values);
  if (active == all_lanes) {
    std::memcpy(to, from, warp_size * sizeof(Word));
  } else {
    for (const int lane : Lanes{active}) to[lane] = from[lane];
  }
}

}  // namespace

void Warp::write(Reg reg, Mask active, const void* values) const {
  if (values == row(reg)) return;
  if (reg.is_wide()) {
    copy_lanes(u64(reg), active, values);
  } else {
    copy_lanes(u32(reg), active, values);
  }
}

std::uint32_t Warp::site_of(std::uint32_t instruction, Mask lanes) const {
  const Program& program = *cluster->program;
  for (const int lane : Lanes{program.code[instruction].return_to.row == 0 ? 0 : lanes}) {
    std::uint32_t call = instruction;
    while (u32(program.code[call].return_to)[lane] != 0) call = u32(program.code[call].return_to)[lane] - 1;
    if (call != instruction) return program.code[call].statement->source >= 0 ? call : instruction;
  }
  return instruction;
}

void Warp::set_taint(Reg reg, Mask active, Tainted taint) {
  taint.lanes &= active;
  if (taints.empty()) {
    if (taint.lanes == 0) return;
    taints.resize(cluster->program->rows);
  }
  Tainted& own = taints[reg.row];
  own.lanes = (own.lanes & ~active) | taint.lanes;
  if (taint.lanes != 0) own.origin = taint.origin;
}

void Warp::require_untainted(Reg reg, Mask active, std::string_view use) const {
  const Tainted taint = taint_of(reg);
  if ((taint.lanes & active) != 0) fault_tainted(*this, first_lane(taint.lanes & active), taint.origin, use);
}

void Warp::fault(Fault kind, int lane, std::string_view what) const {
  throw KernelError(kind, fmt::format("{} at {}: {} {}", to_string(kind),
                                      instruction_name(*cluster, site_of(at, bit_of(lane))),
                                      thread_name(*cluster, cluster->first_warp + agent, lane), what));
}

void Warp::depend(Dependence::Cause cause) const { cluster->notes[site()] |= 1U << static_cast<int>(cause); }

bool Warp::depends(Dependence::Cause cause) const {
  return (cluster->notes[site()] >> static_cast<int>(cause) & 1) != 0;
}

}  // namespace ptx
}  // namespace lastbit
