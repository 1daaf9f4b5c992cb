// Calls and returns.
#include <algorithm>

#include "ptx/linker.hpp"
#include "ptx/scalar/families.hpp"
#include "ptx/scalar/lanewise.hpp"
#include "ptx/scalar/system_calls.hpp"
#include "support/text.hpp"

namespace lastbit::ptx {
namespace calling {
namespace {

using Control = Instruction::Control;
using internal::printable;

// A parameter or a result.
struct Slot {
  static constexpr u32 in_register = 1U << 31;

  u32 place = 0;  // An offset in local memory, or a row with that flag.
  u64 size = 0;

  static Slot of(Reg reg) { return {.place = reg.row | in_register, .size = reg.bits / 8U}; }
  [[nodiscard]] bool is_register() const { return (place & in_register) != 0; }
  [[nodiscard]] Reg reg() const { return {.row = place & ~in_register, .bits = static_cast<u8>(8 * size)}; }

  [[nodiscard]] u64 get(Warp& warp, int lane) const {
    if (is_register()) return warp.get(reg(), lane);
    u64 value = 0;
    std::copy_n(warp.local.at(lane, place), std::min<u64>(size, sizeof value),
                reinterpret_cast<std::byte*>(&value));
    return value;
  }

  void set(Warp& warp, int lane, u64 value) const {
    if (is_register()) {
      warp.set(reg(), lane, value);
      warp.set_taint(reg(), bit_of(lane), {});
    } else {
      std::copy_n(reinterpret_cast<const std::byte*>(&value), std::min<u64>(size, sizeof value),
                  warp.local.at(lane, place));
      warp.local.mark_written(lane, place, size);
    }
  }

  void copy_to(Warp& warp, int lane, Slot to) const {
    if (is_register() || to.is_register()) return to.set(warp, lane, get(warp, lane));
    warp.local.copy(lane, place, to.place, size);
  }
};

std::vector<Slot> slots_of(Linker& linker, Linker::Copy copy, const std::vector<std::string>& names) {
  std::vector<Slot> slots;
  for (const std::string& name : names) {
    const Variable& variable = copy.function->scopes[0].variables.at(name);
    slots.push_back(variable.space == Space::reg
                        ? Slot::of(linker.register_of(variable, copy.level))
                        : Slot{linker.symbol_of(variable, 64, copy.level).offset, variable.size});
  }
  return slots;
}

// `declared` is what the callee says of it, if that is known. It gives a number its type.
Slot take_slot(Decoder& d, const Operand& item, const Variable* declared, bool is_result) {
  if (const auto symbol = d.linker().symbol(item.name, 64);
      symbol && symbol->space == Space::param && !symbol->of_entry)
    return {.place = symbol->offset, .size = symbol->size};
  const std::vector<Reg> named = d.linker().registers(item.name);
  const Type type = !named.empty()        ? Type{.name = "b64", .bits = named[0].bits}
                    : declared != nullptr ? declared->type
                                          : Type{};
  if (type.bits < 8 || type.bits > 64)
    fail("arguments and results must be .param variables, or have 8 to 64 bits");
  return Slot::of(is_result ? d.target(item, type) : d.source(item, type));
}

std::vector<Slot> take_slots(Decoder& d, std::size_t& next, bool are_results,
                             const Function* callee = nullptr) {
  std::vector<Slot> slots;
  if (next == d.count() || d.operand(next).kind != Operand::Kind::list) return slots;
  for (const Operand& item : d.operand(next++).items) {
    const bool is_declared = callee != nullptr && slots.size() < callee->parameters.size();
    const Variable* declared =
        is_declared ? &callee->scopes[0].variables.at(callee->parameters[slots.size()]) : nullptr;
    slots.push_back(take_slot(d, item, declared, are_results));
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
      warp.fault(Fault::illegal_instruction, lane,
                 "recurses through a pointer to a function, which is not supported");
    warp.u32(frame.return_to)[lane] = warp.at + 1;
    for (std::size_t i = 0; i < call.arguments.size(); ++i)
      call.arguments[i].copy_to(warp, lane, own.arguments[i]);
    for (std::size_t i = 0; i < call.results.size(); ++i)
      warp.u32(frame.result_places[i])[lane] = call.results[i].place;
    warp.pc[lane] = frame.start;
  }
};

Callee callee_of(Linker& linker, Linker::Copy copy) {
  return {.address = function_address(*copy.function),
          .frame = linker.frame_of(copy),
          .own = {.results = slots_of(linker, copy, copy.function->results),
                  .arguments = slots_of(linker, copy, copy.function->parameters)}};
}

void decode_system_call(Decoder& d, const std::string& name, const Call& call) {
  const auto emit = [&](const auto& function) {
    d.emit([call, function](Warp& warp, Mask active) -> Mask {
      for (const int lane : Lanes{active}) {
        const auto argument = [&](std::size_t i) { return call.arguments[i].get(warp, lane); };
        const u64 value = function(warp, lane, argument);
        for (const Slot result : call.results) result.set(warp, lane, value);
      }
      return 0;
    });
  };
  Heap* heap = d.linker().heap();
  const std::size_t count = call.arguments.size();
  if (name == "vprintf" && count == 2) {
    emit([](Warp& warp, int lane, const auto& in) { return print(warp, lane, in(0), in(1)); });
  } else if (name == "__assertfail" && count == 5) {
    emit([](Warp& warp, int lane, const auto& in) -> u64 {
      fail_assertion(warp, lane, in(0), in(1), static_cast<u32>(in(2)));
    });
  } else if (name == "malloc" && count == 1) {
    emit([heap](Warp& warp, int /*lane*/, const auto& in) { return take_from_heap(warp, *heap, in(0)); });
  } else if (name == "free" && count == 1) {
    emit([heap](Warp& warp, int lane, const auto& in) {
      return_to_heap(warp, lane, *heap, in(0));
      return 0;
    });
  } else {
    fail(
        "'{}' is not defined in this module; of the driver's functions, only vprintf, __assertfail, malloc "
        "and free are supported",
        printable(name));
  }
}

void decode_call(Decoder& d) {
  Linker& linker = d.linker();
  std::size_t next = 0;
  Call call{.results = take_slots(d, next, true)};
  const Operand& name = d.operand(next++);
  const auto& functions = linker.program().syntax->functions;
  const auto named = functions.find(name.name);
  call.arguments = take_slots(d, next, false, named == functions.end() ? nullptr : &named->second);
  std::vector<Callee> callees;
  Reg pointer;
  if (named == functions.end()) {
    pointer = d.source(name, b64);
    d.instruction().addresses.push_back(pointer);
    d.operand(next);
    for (const Function* function : linker.pointed_to()) callees.push_back(callee_of(linker, {function}));
    std::erase_if(callees, [&](const Callee& callee) { return !callee.fits(call); });
  } else if (!named->second.is_defined) {
    return decode_system_call(d, name.name, call);
  } else {
    if (named->second.is_entry) fail("an entry cannot be called");
    const std::optional<Linker::Copy> copy = linker.called_from(linker.current(), named->second);
    if (!copy) {
      return d.emit([](Warp& warp, Mask active) -> Mask {
        warp.fault(Fault::out_of_bounds, first_lane(active),
                   fmt::format("overflows its stack, which holds {} recursive calls here", limits::nesting));
      });
    }
    if (!callees.emplace_back(callee_of(linker, *copy)).fits(call))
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
  const Linker::Copy copy = d.linker().current();
  const Function& function = *copy.function;
  d.instruction().control = function.is_entry ? Control::exit : Control::computed;
  if (function.is_entry) return;
  const std::vector<Slot> results = slots_of(d.linker(), copy, function.results);
  for (const Slot result : results) {
    if (result.is_register()) d.instruction().reads.push_back(result.reg());
  }
  d.emit([frame = d.linker().frame_of(copy), results](Warp& warp, Mask active) -> Mask {
    for (const int lane : Lanes{active}) {
      for (std::size_t i = 0; i < results.size(); ++i)
        results[i].copy_to(warp, lane, {warp.u32(frame.result_places[i])[lane], results[i].size});
      warp.pc[lane] = std::exchange(warp.u32(frame.return_to)[lane], 0);
    }
    return 0;
  });
}

}  // namespace
}  // namespace calling

bool decode_call_or_return(Decoder& d) {
  if (d.opcode() != "call" && d.opcode() != "ret") return false;
  d.take("uni");
  d.instruction().taint = Taint::custom;
  (d.opcode() == "call" ? calling::decode_call : calling::decode_return)(d);
  return true;
}

}  // namespace lastbit::ptx
