// Branches, calls, and instructions that only tune a GPU.
#include <algorithm>

#include "ptx/linker.hpp"
#include "ptx/scalar/families.hpp"
#include "ptx/scalar/lanewise.hpp"
#include "ptx/scalar/system_calls.hpp"
#include "support/text.hpp"

namespace lastbit::ptx {
namespace control {
namespace {

using Control = Instruction::Control;
using internal::is_listed;
using internal::printable;

// A parameter or a result, in local memory.
struct Slot {
  u32 offset = 0;
  u64 size = 0;
};

std::byte* local_at(Warp& warp, int lane, u32 offset) {
  return warp.local.data() + std::size_t{warp.cluster->program->local_bytes} * lane + offset;
}

u64 value_in(Warp& warp, int lane, Slot slot) {
  u64 value = 0;
  std::memcpy(&value, local_at(warp, lane, slot.offset), std::min<u64>(slot.size, sizeof value));
  return value;
}

void copy_slot(Warp& warp, int lane, Slot from, u32 to) {
  std::memmove(local_at(warp, lane, to), local_at(warp, lane, from.offset), from.size);
  for (u32 i = 0; i < from.size && !warp.local_taints.empty(); ++i) {
    const auto taint = warp.local_taints.find(local_key(lane, from.offset + i));
    if (taint == warp.local_taints.end()) {
      warp.local_taints.erase(local_key(lane, to + i));
    } else {
      warp.local_taints.insert_or_assign(local_key(lane, to + i), u32{taint->second});
    }
  }
}

std::vector<Slot> slots_of(Linker& linker, const Function& function, const std::vector<std::string>& names) {
  std::vector<Slot> slots;
  for (const std::string& name : names) {
    const Linker::Symbol symbol = linker.symbol_of(function.scopes[0].variables.at(name), 64);
    slots.push_back({.offset = symbol.offset, .size = symbol.size});
  }
  return slots;
}

std::vector<Slot> take_slots(Decoder& d, std::size_t& next) {
  std::vector<Slot> slots;
  if (next == d.count() || d.operand(next).kind != Operand::Kind::list) return slots;
  for (const Operand& item : d.operand(next++).items) {
    const auto symbol = d.linker().symbol(item.name, 64);
    if (!symbol || symbol->space != Space::param || symbol->of_entry)
      fail("arguments and results must be .param variables");
    slots.push_back({.offset = symbol->offset, .size = symbol->size});
  }
  return slots;
}

struct Call {
  std::vector<Slot> results{};
  std::vector<Slot> arguments{};
};

struct Callee {
  u64 address = 0;
  Linker::Frame frame{};
  Call own{};

  [[nodiscard]] bool fits(const Call& call) const {
    return std::ranges::equal(own.arguments, call.arguments, {}, &Slot::size, &Slot::size) &&
           std::ranges::equal(own.results, call.results, {}, &Slot::size, &Slot::size);
  }

  void enter(Warp& warp, int lane, const Call& call) const {
    if (warp.u32(frame.return_to)[lane] != 0)
      warp.fault(Fault::illegal_instruction, lane, "makes a recursive call, which is not supported");
    warp.u32(frame.return_to)[lane] = warp.at + 1;
    for (std::size_t i = 0; i < call.arguments.size(); ++i)
      copy_slot(warp, lane, call.arguments[i], own.arguments[i].offset);
    for (std::size_t i = 0; i < call.results.size(); ++i)
      warp.u32(frame.result_places[i])[lane] = call.results[i].offset;
    warp.pc[lane] = frame.start;
  }
};

Callee callee_of(Linker& linker, const Function& function) {
  return {.address = function_address(function),
          .frame = linker.frame_of(function),
          .own = {.results = slots_of(linker, function, function.results),
                  .arguments = slots_of(linker, function, function.parameters)}};
}

void decode_system_call(Decoder& d, const std::string& name, const Call& call) {
  const std::vector<Slot>& in = call.arguments;
  if (name == "vprintf" && in.size() == 2) {
    d.emit([=](Warp& warp, Mask active) -> Mask {
      for (const int lane : Lanes{active}) {
        const int count = print(warp, lane, value_in(warp, lane, in[0]), value_in(warp, lane, in[1]));
        for (const Slot result : call.results)
          std::memcpy(local_at(warp, lane, result.offset), &count, std::min<u64>(result.size, sizeof count));
      }
      return 0;
    });
  } else if (name == "__assertfail" && in.size() == 5) {
    d.emit([=](Warp& warp, Mask active) -> Mask {
      const int lane = first_lane(active);
      fail_assertion(warp, lane, value_in(warp, lane, in[0]), value_in(warp, lane, in[1]),
                     static_cast<u32>(value_in(warp, lane, in[2])));
    });
  } else {
    fail(
        "'{}' is not defined in this module; of the driver's functions, only vprintf and __assertfail are "
        "supported",
        printable(name));
  }
}

void decode_call(Decoder& d) {
  Linker& linker = d.linker();
  std::size_t next = 0;
  Call call{.results = take_slots(d, next)};
  const Operand& name = d.operand(next++);
  call.arguments = take_slots(d, next);
  const auto& functions = linker.program().syntax->functions;
  std::vector<Callee> callees;
  Reg pointer;
  if (const auto named = functions.find(name.name); named == functions.end()) {
    pointer = d.source(name, b64);
    d.instruction().addresses.push_back(pointer);
    d.operand(next);
    for (const Function* function : linker.pointed_to()) callees.push_back(callee_of(linker, *function));
    std::erase_if(callees, [&](const Callee& callee) { return !callee.fits(call); });
  } else if (!named->second.is_defined) {
    return decode_system_call(d, name.name, call);
  } else {
    if (named->second.is_entry) fail("an entry cannot be called");
    if (!callees.emplace_back(callee_of(linker, named->second)).fits(call))
      fail("the arguments or results do not fit '{}'", printable(name.name));
    pointer = d.constant(callees[0].address, 64);
  }
  d.instruction().control = Control::computed;
  d.emit([=](Warp& warp, Mask active) -> Mask {
    for (const int lane : Lanes{active}) {
      const auto callee = std::ranges::find(callees, warp.u64(pointer)[lane], &Callee::address);
      if (callee == callees.end())
        warp.fault(Fault::illegal_instruction, lane,
                   "calls a pointer to no function that takes these arguments");
      callee->enter(warp, lane, call);
    }
    return 0;
  });
}

void decode_return(Decoder& d) {
  const Function& function = d.linker().function();
  d.instruction().control = function.is_entry ? Control::exit : Control::computed;
  if (function.is_entry) return;
  d.emit([frame = d.linker().frame_of(function), results = slots_of(d.linker(), function, function.results)](
             Warp& warp, Mask active) -> Mask {
    for (const int lane : Lanes{active}) {
      for (std::size_t i = 0; i < results.size(); ++i)
        copy_slot(warp, lane, results[i], warp.u32(frame.result_places[i])[lane]);
      warp.pc[lane] = std::exchange(warp.u32(frame.return_to)[lane], 0);
    }
    return 0;
  });
}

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
                 "prefetch prefetchu setmaxnreg griddepcontrol nanosleep createpolicy applypriority pmevent"))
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
  if (is_listed(opcode, "bra brx call ret")) d.take("uni");
  if (opcode == "bra") {
    d.instruction().control = Control::branch;
    d.instruction().target = d.linker().label(d.operand(0).name);
  } else if (opcode == "brx") {
    decode_table_branch(d);
  } else if (opcode == "call") {
    decode_call(d);
  } else if (opcode == "ret") {
    decode_return(d);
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
