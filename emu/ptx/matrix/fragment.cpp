#include "ptx/matrix/fragment.hpp"

#include <algorithm>

#include "lastbit/rounding.hpp"
#include "ptx/linker.hpp"
#include "support/text.hpp"

namespace lastbit::ptx::matrix {
namespace {

inline bool is_same_fragment(const Fragment& one, const Fragment& other) {
  if (&one == &other) return true;
  if (one.registers.size() != other.registers.size()) return false;
  std::uint32_t differences = 0;
  for (std::size_t i = 0; i < one.registers.size(); ++i)
    differences |= one.registers[i].row ^ other.registers[i].row;
  return differences == 0 && (one.form == other.form || one.packing() == other.packing());
}

// The sums that belong in a warp's registers. Each is written there when something else touches one of them.
class OwedSums : public Extension {
 public:
  void reset() override {
    owed_.clear();
    unused_.clear();
  }

  void settle(Warp& warp, Reg reg) override {
    const std::uint32_t slot = slots_[reg.row];
    Owed owed = std::move(owed_[slot]);
    unused_.push_back(slot);
    const Fragment& fragment = *owed.fragment;
    bytes_.resize(fragment.registers.size() * fragment.register_bytes());
    fragment.packing().pack(warp.cluster->extensions.get<ClusterQueue>().queue.value(owed.sum),
                            bytes_.data());
    fragment.write(warp, bytes_.data());
    for (const Reg part : fragment.registers) warp.queued[part.row] = 0;
    // ptxas puts a wait before a use of what wgmma has yet to give.
    if (owed.completes.time != 0) warp.clock.raise(owed.completes);
    if (unused_.size() == owed_.size()) warp.queue = nullptr;
  }

  void multiply(Warp& warp, const RegisterProduct& product, const Factor& a, const Factor& b, bool adds_c,
                Epoch completes) {
    Queue& queue = warp.cluster->extensions.get<ClusterQueue>().queue;
    Owed* owed = adds_c ? find(warp, *product.c) : nullptr;
    if (owed != nullptr && is_same_fragment(*product.c, *product.d)) {
      queue.multiply(product.instruction, a, b, owed->sum);
      owed->completes = completes;
      return;
    }
    const Packing& d = product.d->packing();
    Sum sum = !adds_c ? Queue::given(std::vector<std::uint64_t>(d.lines.size() * d.columns.size()))
              : owed != nullptr && product.c->packing().bits == d.bits ? owed->sum
                                                                       : read(warp, *product.c, d.bits);
    queue.multiply(product.instruction, a, b, sum);
    place_for(warp, *product.d) = {
        .fragment = product.d.get(), .sum = std::move(sum), .completes = completes};
  }

  Sum* sum_in(const Warp& warp, const Fragment& fragment) {
    Owed* owed = find(warp, fragment);
    return owed == nullptr ? nullptr : &owed->sum;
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
    Owed& owed = owed_[slots_[first]];
    return is_same_fragment(*owed.fragment, fragment) ? &owed : nullptr;
  }

  // wmma may add a C of f16 into f32.
  Sum read(Warp& warp, const Fragment& c, int bits) {
    c.read(warp, bytes_);
    std::vector<std::uint64_t> codes = c.packing().unpack(bytes_.data());
    if (c.packing().bits != bits) {
      for (std::uint64_t& code : codes) code = encode(decode(code, formats::f16), formats::f32).code;
    }
    return Queue::given(std::move(codes));
  }

  Owed& place_for(Warp& warp, const Fragment& d) {
    if (Owed* same = find(warp, d)) return *same;
    for (const Reg part : d.registers) {
      if (warp.queued[part.row] != 0) settle(warp, part);
    }
    if (unused_.empty()) {
      unused_.push_back(static_cast<std::uint32_t>(owed_.size()));
      owed_.emplace_back();
    }
    const std::uint32_t slot = unused_.back();
    unused_.pop_back();
    slots_.resize(warp.queued.size());
    for (const Reg part : d.registers) {
      warp.queued[part.row] = 1;
      slots_[part.row] = slot;
    }
    warp.queue = this;
    return owed_[slot];
  }

  std::vector<Owed> owed_;
  std::vector<std::uint32_t> slots_;  // For each queued row, its place in that list.
  std::vector<std::uint32_t> unused_;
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

SharedFragment shared_fragment(Decoder& decoder, Fragment fragment) {
  std::string key = fmt::format("fragment {}", static_cast<const void*>(fragment.form.get()));
  for (const Reg reg : fragment.registers) key += fmt::format(" {}", reg.row);
  return decoder.linker().once_for<Fragment>(key, [&] { return std::move(fragment); });
}

void Fragment::read(Warp& warp, std::vector<std::byte>& bytes) const {
  for (const Reg reg : registers) {
    if (warp.queued[reg.row] != 0) warp.queue->settle(warp, reg);
  }
  bytes.resize(registers.size() * register_bytes());
  std::byte* to = bytes.data();
  for (const Reg reg : registers) {
    for (int half = 0; half <= int{reg.is_wide()}; ++half, to += Warp::row_bytes)
      std::memcpy(to, warp.row(reg) + half * Warp::row_bytes, Warp::row_bytes);
  }
}

Factor Fragment::factor(Warp& warp, std::vector<std::byte>& scratch) const {
  std::uint32_t next = registers[0].row;
  for (const Reg reg : registers) {
    if (reg.row != next++ || reg.is_wide() || warp.queued[reg.row] != 0) {
      read(warp, scratch);
      return {form, scratch, registers[0].row};
    }
  }
  return {form, {warp.row(registers[0]), registers.size() * Warp::row_bytes}, registers[0].row};
}

void Fragment::write(const Warp& warp, const std::byte* bytes) const {
  for (const Reg reg : registers) {
    for (int half = 0; half <= int{reg.is_wide()}; ++half, bytes += Warp::row_bytes)
      std::memcpy(warp.row(reg) + half * Warp::row_bytes, bytes, Warp::row_bytes);
  }
}

std::optional<std::uint32_t> Fragment::taint_of(const Warp& warp, int line, int column) const {
  const auto [index, lane] = holder_of(*this, line, column);
  const Tainted taint = warp.taint_of(registers[index]);
  return has_lane(taint.lanes, lane) ? std::optional(taint.origin) : std::nullopt;
}

SpoiltLines Fragment::spoilt_lines(const Warp& warp) const {
  if (!has_taint(warp, *this)) return {};
  return SpoiltLines::of(packing(), [&](int line, int k) { return taint_of(warp, line, k); });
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

bool RegisterProduct::extend(Warp& warp, const Fragment& a, const Fragment& b) const {
  if (!warp.taints.empty() || !is_same_fragment(*c, *d)) return false;
  auto& shared = warp.cluster->extensions.get<ClusterQueue>();
  Sum* sum = warp.extensions.get<OwedSums>().sum_in(warp, *d);
  if (sum == nullptr || !shared.queue.can_extend(instruction, *sum)) return false;
  if (shared.streak_of != &warp || shared.next_step != warp.cluster->steps) ++shared.streak;
  const auto number_of = [&](const Fragment& fragment) -> std::optional<std::uint32_t> {
    ClusterQueue::Known& known = shared.known[fragment.registers[0].row % shared.known.size()];
    if (known.streak == shared.streak && is_same_fragment(*known.fragment, fragment)) return known.number;
    if (std::ranges::any_of(fragment.registers, [&](Reg reg) { return warp.queued[reg.row] != 0; }))
      return std::nullopt;
    known = {.streak = shared.streak,
             .fragment = &fragment,
             .number = shared.queue.keep(fragment.factor(warp, shared.a))};
    return known.number;
  };
  const std::optional<std::uint32_t> of_a = number_of(a);
  const std::optional<std::uint32_t> of_b = number_of(b);
  if (!of_a || !of_b) return false;
  shared.queue.extend(*of_a, *of_b, *sum);
  shared.streak_of = &warp;
  shared.next_step = warp.cluster->steps + 1;
  return true;
}

void RegisterProduct::issue(Warp& warp, const Factors& factors, bool adds_c, Epoch completes) const {
  const SpoiltProduct spoilt(factors.a, factors.rows, factors.b, factors.columns);
  if (!spoilt.is_clean() || has_taint(warp, *c) || has_taint(warp, *d)) {
    d->set_taints(warp, [&](int row, int column) -> std::optional<std::uint32_t> {
      if (const auto origin = spoilt.taint_of(row, column)) return origin;
      return adds_c ? c->taint_of(warp, row, column) : std::nullopt;
    });
  }
  warp.extensions.get<OwedSums>().multiply(warp, *this, factors.a, factors.b, adds_c, completes);
}

}  // namespace lastbit::ptx::matrix
