#include "ptx/matrix/fragment.hpp"

#include <algorithm>
#include <unordered_map>

#include "lastbit/rounding.hpp"
#include "support/text.hpp"

namespace lastbit::ptx::matrix {
namespace {

bool is_same_fragment(const Fragment& one, const Fragment& other) {
  return std::ranges::equal(one.registers, other.registers, {}, &Reg::row, &Reg::row) &&
         (one.form == other.form || one.packing() == other.packing());
}

// The sums that belong in a warp's registers. Each is written there when something else touches one of them.
class OwedSums : public Extension {
 public:
  void reset() override { owed_.clear(); }

  void settle(Warp& warp, Reg reg) override {
    auto node = owed_.extract(leaders_[reg.row]);
    Owed& owed = node.mapped();
    const Fragment& fragment = *owed.fragment;
    bytes_.resize(fragment.registers.size() * fragment.register_bytes());
    fragment.packing().pack(warp.cluster->extensions.get<ClusterQueue>().queue.value(owed.sum),
                            bytes_.data());
    fragment.write(warp, bytes_.data());
    for (const Reg part : fragment.registers) warp.queued[part.row] = 0;
    // ptxas puts a wait before a use of what wgmma has yet to give.
    if (owed.completes.time != 0) warp.clock.raise(owed.completes);
    if (owed_.empty()) warp.queue = nullptr;
  }

  Sum read(Warp& warp, const Fragment& c, const Format& accumulator) {
    if (const Owed* owed = find(warp, c); owed != nullptr && c.packing().bits == accumulator.bits())
      return owed->sum;
    c.read(warp, bytes_);
    std::vector<std::uint64_t> codes = c.packing().unpack(bytes_.data());
    if (c.packing().bits != accumulator.bits()) {
      for (std::uint64_t& code : codes) code = encode(decode(code, formats::f16), accumulator).code;
    }
    return Queue::given(std::move(codes));
  }

  void owe(Warp& warp, const Fragment& d, Sum sum, Epoch completes) {
    Owed* owed = find(warp, d);
    if (owed == nullptr) {
      leaders_.resize(warp.queued.size());
      for (const Reg part : d.registers) {
        if (warp.queued[part.row] != 0) settle(warp, part);
      }
      for (const Reg part : d.registers) {
        warp.queued[part.row] = 1;
        leaders_[part.row] = d.registers[0].row;
      }
      owed = &owed_[d.registers[0].row];
      warp.queue = this;
    }
    *owed = {.fragment = &d, .sum = std::move(sum), .completes = completes};
  }

 private:
  struct Owed {
    const Fragment* fragment = nullptr;
    Sum sum{};
    Epoch completes{};
  };

  Owed* find(const Warp& warp, const Fragment& fragment) {
    const std::uint32_t first = fragment.registers[0].row;
    if (warp.queued[first] == 0) return nullptr;
    Owed& owed = owed_.at(leaders_[first]);
    return is_same_fragment(*owed.fragment, fragment) ? &owed : nullptr;
  }

  std::unordered_map<std::uint32_t, Owed> owed_;  // By the row of the fragment's first register,
  std::vector<std::uint32_t> leaders_;            // which this gives for each of its rows.
  std::vector<std::byte> bytes_;
};

bool has_taint(const Warp& warp, const Fragment& fragment) {
  return !warp.taints.empty() &&
         std::ranges::any_of(fragment.registers, [&](Reg reg) { return warp.taint_of(reg).lanes != 0; });
}

// The index of the register that holds an element, and the lane.
std::pair<int, int> holder_of(const Fragment& fragment, int line, int column) {
  const int position = fragment.packing().lines[line] + fragment.packing().columns[column];
  const int word = position / (fragment.registers[0].is_wide() ? 64 : 32);
  return {word / warp_size, word % warp_size};
}

}  // namespace

void decode_aligned(Decoder& decoder) {
  decoder.need("sync");
  decoder.take("aligned");
  decoder.instruction().aligned = true;
  decoder.instruction().taint = Taint::custom;
}

void require_whole_warp(const Warp& warp, Mask active) {
  if (active == all_lanes) return;
  warp.fault(Fault::illegal_instruction, first_lane(active),
             fmt::format("runs it without lane {}, and all 32 lanes of a warp must", first_lane(~active)));
}

std::uint64_t uniform_value(const Warp& warp, Reg reg, std::string_view what) {
  warp.require_untainted(reg, all_lanes, fmt::format("becomes {}", what));
  const std::uint64_t value = warp.get(reg, 0);
  for (int lane = 1; lane < warp_size; ++lane) {
    if (warp.get(reg, lane) == value) continue;
    warp.fault(Fault::illegal_instruction, lane,
               fmt::format("gives {:#x} as {} and lane 0 gives {:#x}, but all lanes must agree",
                           warp.get(reg, lane), what, value));
  }
  return value;
}

std::vector<Reg> require_count(std::vector<Reg> registers, std::size_t count, std::string_view operand) {
  if (registers.size() != count) {
    fail("{} has {}, and this form takes {}", operand, internal::counted(std::ssize(registers), "register"),
         count);
  }
  return registers;
}

Reg decode_condition(Decoder& decoder, std::size_t index) {
  if (decoder.operand(index).kind != Operand::Kind::integer) return decoder.source(index, pred);
  return decoder.constant(decoder.immediate(index) != 0 ? all_lanes : 0);
}

std::string evidence_of(const UnitInfo& unit) {
  return fmt::format("{}: {} ({})", unit.name, to_string(unit.evidence.level), unit.evidence.source);
}

void Fragment::read(Warp& warp, std::vector<std::byte>& bytes) const {
  const std::size_t size = register_bytes();
  for (const Reg reg : registers) {
    if (warp.queued[reg.row] != 0) warp.queue->settle(warp, reg);
  }
  bytes.resize(registers.size() * size);
  for (std::size_t i = 0; i < registers.size(); ++i)
    std::memcpy(&bytes[i * size], warp.row(registers[i]), size);
}

void Fragment::write(const Warp& warp, const std::byte* bytes) const {
  const std::size_t size = register_bytes();
  for (std::size_t i = 0; i < registers.size(); ++i)
    std::memcpy(warp.row(registers[i]), bytes + i * size, size);
}

std::optional<std::uint32_t> Fragment::taint_of(const Warp& warp, int line, int column) const {
  const auto [index, lane] = holder_of(*this, line, column);
  const Tainted taint = warp.taint_of(registers[index]);
  return has_lane(taint.lanes, lane) ? std::optional(taint.origin) : std::nullopt;
}

SpoiltLines Fragment::spoilt_lines(const Warp& warp) const {
  SpoiltLines spoilt;
  if (!has_taint(warp, *this)) return spoilt;
  // A kernel may meet a line's padding with zeros in the other factor, so one good element clears it.
  for (int line = 0; line < packing().height(); ++line) {
    int column = 0;
    while (column < packing().width() && taint_of(warp, line, column)) ++column;
    if (column == packing().width()) spoilt.add(line, packing().height(), *taint_of(warp, line, 0));
  }
  return spoilt;
}

void Fragment::set_taints(Warp& warp, const std::function<std::optional<std::uint32_t>(int, int)>& of) const {
  std::vector<Tainted> taints(registers.size());
  std::vector<Mask> clean(registers.size());
  for (int line = 0; line < packing().height(); ++line) {
    for (int column = 0; column < packing().width(); ++column) {
      const auto [index, lane] = holder_of(*this, line, column);
      if (const std::optional<std::uint32_t> origin = of(line, column)) {
        taints[index] = {.lanes = taints[index].lanes | bit_of(lane), .origin = *origin};
      } else {
        clean[index] |= bit_of(lane);
      }
    }
  }
  for (std::size_t i = 0; i < registers.size(); ++i)
    warp.set_taint(registers[i], all_lanes,
                   {.lanes = taints[i].lanes & ~clean[i], .origin = taints[i].origin});
}

void RegisterProduct::issue(Warp& warp, const Factors& factors, bool adds_c, Epoch completes) const {
  if (!factors.rows.lines.empty() || !factors.columns.lines.empty() || has_taint(warp, c) ||
      has_taint(warp, d)) {
    d.set_taints(warp, [&](int row, int column) -> std::optional<std::uint32_t> {
      if (factors.rows.has(row)) return factors.rows.origin;
      if (factors.columns.has(column)) return factors.columns.origin;
      return adds_c ? c.taint_of(warp, row, column) : std::nullopt;
    });
  }
  OwedSums& owed = warp.extensions.get<OwedSums>();
  Sum before =
      adds_c
          ? owed.read(warp, c, instruction.accumulator())
          : Queue::given(std::vector<std::uint64_t>(d.packing().lines.size() * d.packing().columns.size()));
  Queue& queue = warp.cluster->extensions.get<ClusterQueue>().queue;
  owed.owe(warp, d, queue.multiply(instruction, factors.a, factors.b, std::move(before)), completes);
}

}  // namespace lastbit::ptx::matrix
