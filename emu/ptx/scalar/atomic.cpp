#include "ptx/scalar/atomic.hpp"

#include <algorithm>

#include "ptx/run/access.hpp"
#include "ptx/scalar/arithmetic.hpp"
#include "ptx/scalar/families.hpp"
#include "ptx/scalar/memory_form.hpp"
#include "support/text.hpp"

namespace lastbit::ptx {

AtomicOperation::AtomicOperation(std::string_view name, const Type& type) : type_(type) {
  const std::vector<std::string> all = internal::split(names, ' ');
  code_ = static_cast<Code>(std::ranges::find(all, name) - all.begin());
  const std::string_view types = code_ == Code::add   ? "u32 s32 u64 s64 f16 f16x2 bf16 bf16x2 f32 f64"
                                 : code_ <= Code::max ? "u32 s32 u64 s64 f16 f16x2 bf16 bf16x2"
                                 : code_ <= Code::dec ? "u32"
                                 : code_ == Code::cas ? "b16 b32 b64"
                                                      : "b32 b64";
  if (code_ > Code::cas || !internal::is_listed(type.name, types))
    fail("'.{}' is not for .{}", name, type.name);
  if (!type.is_float()) return;
  rule_ = global_rule_ = gpu_rule(name, format_of(type));
  global_rule_.ftz = type.name == "f32";
}

bool AtomicOperation::depends_on_order() const {
  return code_ >= Code::exch || (code_ == Code::add && type_.is_float());
}

std::uint64_t AtomicOperation::operator()(std::uint64_t old, std::uint64_t b, std::uint64_t c,
                                          bool in_global) const {
  if (type_.is_float()) {
    const int bits = rule_.format.bits();
    const u64 used = detail::low_bits(bits);
    u64 result = 0;
    for (int shift = 0; shift < type_.bits; shift += bits)
      result |= internal::float_element(in_global ? global_rule_ : rule_,
                                        {(old >> shift) & used, (b >> shift) & used})
                << shift;
    return result;
  }
  old = extended(old, type_);
  b = extended(b, type_);
  const bool is_less = type_.is_signed() ? static_cast<s64>(old) < static_cast<s64>(b) : old < b;
  switch (code_) {
    case Code::add: return old + b;
    case Code::min: return is_less ? old : b;
    case Code::max: return is_less ? b : old;
    case Code::inc: return is_less ? old + 1 : 0;
    case Code::dec: return old == 0 || old > b ? b : old - 1;
    case Code::bit_and: return old & b;
    case Code::bit_or: return old | b;
    case Code::bit_xor: return old ^ b;
    case Code::exch: return b;
    case Code::cas: break;
  }
  return old == b ? c : old;
}

namespace {

struct Atomic {
  AtomicOperation operation;
  MemoryForm form;
  std::size_t element_bytes;
  Address address;
  bool replaces;
  std::vector<Reg> results{};
  std::vector<Reg> operands{};
  std::vector<Reg> swapped{};  // For `cas`, which swaps all its elements or none.

  void update(Warp& warp, int lane, Located at) const {
    constexpr std::size_t most_bytes = 16;
    const std::size_t size = element_bytes * form.vector;
    const Access access{.lane = lane, .align = static_cast<u32>(size), .strong = true};
    const Read read = read_memory(warp, at, size, access);
    Tainted unwritten;
    if (read.suspect && at.space == Space::shared) {
      if (const auto origin = shared_taint(warp, at.address, size))
        unwritten = {.lanes = all_lanes, .origin = *origin};
    }
    std::array<std::byte, most_bytes> bytes{};
    std::array<u64, most_bytes / 2> old{};
    bool is_equal = true;
    for (std::size_t i = 0; i < form.vector; ++i) {
      std::memcpy(&old[i], read.data + i * element_bytes, element_bytes);
      const u64 operand = warp.get(operands[i], lane);
      const u64 value = operation(old[i], operand, swapped.empty() ? 0 : warp.get(swapped[i], lane),
                                  at.space == Space::global);
      std::memcpy(&bytes[i * element_bytes], &value, element_bytes);
      is_equal &= old[i] == operand;
    }
    if (swapped.size() > 1 && !is_equal) std::memcpy(bytes.data(), read.data, size);
    write_memory(warp, at, bytes.data(), size, access);
    if (unwritten.lanes != 0 && !replaces) taint_shared(warp, at.address, size, unwritten.origin);
    for (const Reg operand : operands) {
      const Tainted taint = warp.taint_of(operand);
      if (!has_lane(taint.lanes, lane)) continue;
      if (at.space == Space::global) fault_tainted(warp, lane, taint.origin, "reaches global memory");
      if (at.space == Space::shared) taint_shared(warp, at.address, size, taint.origin);
    }
    for (std::size_t i = 0; i < results.size(); ++i) {
      warp.set(results[i], lane, old[i]);
      warp.set_taint(results[i], bit_of(lane), unwritten);
    }
  }

  Mask operator()(Warp& warp, Mask active) const {
    const std::vector<bool>& is_read = warp.cluster->program->is_read;
    const bool is_seen = std::ranges::any_of(results, [&](Reg reg) { return is_read[reg.row]; });
    if (operation.depends_on_order() || is_seen) warp.depend(Dependence::Cause::atomic_order);
    // A thread that drops the old value learns nothing of what others have done.
    Ordering ordering(warp, is_seen, true, form.releases);
    for (const int lane : Lanes{active}) {
      const Located at = locate(address.space, warp.address(address, lane));
      if (at.space == Space::global) take_turn(warp);
      update(warp, lane, at);
      ordering.touch(at);
    }
    ordering.finish();
    return 0;
  }
};

}  // namespace

bool decode_atomic(Decoder& d) {
  const bool returns = d.opcode() == "atom";
  if ((!returns && d.opcode() != "red") || d.has("async")) return false;
  const MemoryForm form = take_memory_form(d);
  const std::string name = d.need(AtomicOperation::names);
  const Type type = d.type("b16 b32 b64 b128 u32 s32 u64 s64 f16 f16x2 bf16 bf16x2 f32 f64");
  const bool is_double = type.bits == 128;
  if (is_double && !internal::is_listed(name, "exch cas")) fail("'.{}' is not for .b128", name);
  if (type.is_float() && format_of(type).bits() == 16) d.need("noftz");
  if (form.vector > 1 || is_double) d.require_sm(90);
  if (form.vector * type.bytes() > 16) fail("the vector is too long");
  const std::size_t first = returns ? 1 : 0;
  Atomic atomic{.operation = AtomicOperation(name, is_double ? b64 : type),
                .form = form,
                .element_bytes = static_cast<std::size_t>(type.bytes()),
                .address = take_address(d, first, form.space),
                .replaces = name == "exch"};
  if (returns) atomic.results = d.targets(0, type);
  atomic.operands = d.sources(first + 1, type);
  if (name == "cas") atomic.swapped = {d.source(first + 2, type)};
  if (name == "cas" && form.vector > 1) fail("it takes no vector");
  if (atomic.operands.size() != form.vector || (returns && atomic.results.size() != form.vector))
    fail("it needs {} in each operand", internal::counted(static_cast<s64>(form.vector), "register"));
  if (is_double) {
    atomic.form.vector = 2;
    atomic.element_bytes /= 2;
    for (auto* registers : {&atomic.results, &atomic.operands, &atomic.swapped}) {
      if (!registers->empty()) *registers = halves_of(registers->front());
    }
  }
  d.instruction().taint = Taint::custom;
  d.emit(std::move(atomic));
  return true;
}

}  // namespace lastbit::ptx
