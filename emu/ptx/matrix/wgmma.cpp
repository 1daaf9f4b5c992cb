// wgmma. Each warp computes its own 16 rows, but an instruction completes for the warpgroup as a whole:
// CUTLASS lets one thread's wait release shared memory for all four warps.
#include <algorithm>
#include <deque>

#include "ptx/matrix/families.hpp"
#include "ptx/matrix/forms.hpp"
#include "ptx/matrix/shared_factor.hpp"

namespace lastbit::ptx::matrix {
namespace {

constexpr int group_warps = 4;

// The B of one instruction, which all four warps read. The shadow keeps only two readers, so a later warp
// needs no check of its own if it is ordered after all that those two were.
struct CommonFactor {
  SharedFactor source{};
  CopiedFactor copied{};
  std::vector<std::byte> bytes{};
  std::vector<std::uint32_t> seen_by_both{};
  int readers = 0;

  [[nodiscard]] bool serves(const Warp& warp, const SharedFactor& wanted) const {
    if (readers < 2 || wanted != source) return false;
    for (std::uint32_t agent = 0; agent < seen_by_both.size(); ++agent) {
      if (seen_by_both[agent] != 0 && !warp.clock.covers({agent, seen_by_both[agent]})) return false;
    }
    return true;
  }

  void read(Warp& warp, const SharedFactor& wanted, Epoch completes) {
    if (!serves(warp, wanted)) {
      copied = copy_factor(warp, wanted, {.until = completes}, bytes);
      const std::vector<std::uint32_t>& times = warp.clock.times;
      if (readers == 0 || wanted != source) seen_by_both = times;
      seen_by_both.resize(std::min(seen_by_both.size(), times.size()));
      for (std::size_t i = 0; i < seen_by_both.size(); ++i)
        seen_by_both[i] = std::min(seen_by_both[i], times[i]);
      source = wanted;
    }
    ++readers;
  }
};

class Warpgroups : public Extension {
 public:
  void reset() override { groups_.clear(); }

  // When the instruction that the warp issues now will be complete.
  Epoch issue(Warp& warp) {
    if ((warp.index | (group_warps - 1)) >= std::ssize(warp.block->warps))
      warp.fault(Fault::illegal_instruction, 0, "is in no whole warpgroup of 128 threads");
    Group& group = of(warp);
    ++warp.cluster->changes;
    return {.agent = group.agent, .time = ++group.issued[warp.index % group_warps]};
  }

  const CommonFactor& read_b(Warp& warp, const SharedFactor& wanted, Epoch completes) {
    auto& [time, factor] = of(warp).recent[completes.time % remembered];
    if (time != completes.time) factor.readers = 0;
    time = completes.time;
    factor.read(warp, wanted, completes);
    return factor;
  }

  void commit(Warp& warp) {
    Group& group = of(warp);
    std::deque<std::uint32_t>& ends = group.committed[warp.index % group_warps];
    if (ends.size() == most_pending) ends.pop_front();
    ends.push_back(group.issued[warp.index % group_warps]);
  }

  // False while another warp has yet to issue its part.
  bool wait(Warp& warp, std::size_t pending) {
    const Group& group = of(warp);
    const std::deque<std::uint32_t>& ends = group.committed[warp.index % group_warps];
    if (pending >= ends.size()) return true;
    const std::uint32_t last = ends[ends.size() - 1 - pending];
    if (std::ranges::min(group.issued) < last) return false;
    warp.clock.raise({.agent = group.agent, .time = last});
    return true;
  }

 private:
  static constexpr std::size_t most_pending = 256;

  static constexpr std::size_t remembered = 8;

  struct Group {
    std::uint32_t agent = 0;
    std::array<std::pair<std::uint32_t, CommonFactor>, remembered>
        recent{};  // With their instructions' times.
    std::array<std::uint32_t, group_warps> issued{};
    std::array<std::deque<std::uint32_t>, group_warps> committed{};  // How many were issued at each commit.
  };

  Group& of(Warp& warp) {
    while (std::ssize(groups_) <= warp.index / group_warps)
      groups_.push_back({.agent = warp.cluster->new_agent()});
    return groups_[warp.index / group_warps];
  }

  std::vector<Group> groups_;
};

struct Wgmma {
  RegisterProduct product{};
  Fragment a_in_registers{};  // Empty if A has a descriptor.
  Reg a_descriptor{};
  Reg b_descriptor{};
  Reg scale_d{};
  SharedFactor a{};
  SharedFactor b{};

  Mask operator()(Warp& warp, Mask active) const {
    require_whole_warp(warp, active);
    auto& shared = warp.cluster->extensions.get<ClusterQueue>();
    auto& groups = warp.block->extensions.get<Warpgroups>();
    const Epoch completes = groups.issue(warp);
    const auto placed = [&](SharedFactor factor, Reg descriptor, int first_line) {
      factor.descriptor = uniform_value(warp, descriptor, "a descriptor");
      factor.first_line = first_line;
      factor.rank = warp.block->rank;
      return factor;
    };
    CopiedFactor of_a;
    if (a_in_registers.registers.empty()) {
      of_a = copy_factor(warp, placed(a, a_descriptor, a.lines * (warp.index % group_warps)),
                         {.until = completes}, shared.a);
    } else {
      a_in_registers.read(warp, shared.a);
      of_a = {a_in_registers.form, a_in_registers.spoilt_lines(warp)};
    }
    const CommonFactor& common = groups.read_b(warp, placed(b, b_descriptor, 0), completes);
    const CopiedFactor& of_b = common.copied;
    product.issue(
        warp,
        {{of_a.form, shared.a, of_a.site}, {of_b.form, common.bytes, of_b.site}, of_a.spoilt, of_b.spoilt},
        warp.test(scale_d) != 0, completes);
    return 0;
  }
};

// An immediate that has one of two values. Returns whether it is the second.
bool is_second_choice(Decoder& decoder, std::size_t index, int first, int second) {
  const std::int64_t value = decoder.immediate(index);
  if (value != first && value != second) fail("operand {} must be {} or {}", index + 1, first, second);
  return value == second;
}

void decode_wgmma_product(Decoder& decoder) {
  const std::shared_ptr<const ProductForm> form = product_form(decoder.gpu(), decoder.spelling());
  decoder.take_all();
  const internal::WarpForm& spelled = form->spelled;
  Wgmma wgmma{.product = {.instruction = form->instruction},
              .a = {.lines = spelled.m / group_warps, .depth = spelled.k, .bits = spelled.input_bits},
              .b = {.lines = spelled.n, .depth = spelled.k, .bits = spelled.input_bits}};
  wgmma.product.d =
      shared_fragment(decoder, {require_count(decoder.targets(0, b32), form->d.count, "D"), form->d.form});
  wgmma.product.c = wgmma.product.d;
  const bool has_a = decoder.operand(1).kind == Operand::Kind::vector;
  if (!has_a) wgmma.a_descriptor = decoder.source(1, b64);
  wgmma.b_descriptor = decoder.source(2, b64);
  wgmma.scale_d = decode_condition(decoder, 3);
  std::size_t next = 4;
  if (spelled.a.is_float()) {
    wgmma.a.negated = is_second_choice(decoder, next++, 1, -1);
    wgmma.b.negated = is_second_choice(decoder, next++, 1, -1);
  }
  if (spelled.input_bits == 16) {
    if (!has_a) wgmma.a.transposed = is_second_choice(decoder, next++, 0, 1);
    wgmma.b.transposed = is_second_choice(decoder, next, 0, 1);
  }
  if (has_a) {
    wgmma.a_in_registers = {
        require_count(decoder.sources(1, b32), form->a.count, "A"),
        std::make_shared<const FactorForm>(FactorForm{form->a.form->packing, wgmma.a.negated})};
  }
  decoder.instruction().own_queued = true;
  decoder.instruction().evidence = evidence_of(form->instruction.unit->info);
  decoder.emit(std::move(wgmma));
}

}  // namespace

bool decode_wgmma(Decoder& decoder) {
  if (decoder.opcode() != "wgmma") return false;
  if (decoder.gpu().sm() != 90) fail("it is illegal on {}: only sm90 has wgmma", decoder.gpu().name);
  decode_aligned(decoder);
  const std::string action = decoder.need("mma_async fence commit_group wait_group");
  if (action == "mma_async") {
    decode_wgmma_product(decoder);
  } else if (action == "wait_group") {
    const auto pending = static_cast<std::size_t>(decoder.immediate(0));
    decoder.emit([pending](Warp& warp, Mask active) -> Mask {
      return warp.block->extensions.get<Warpgroups>().wait(warp, pending) ? 0 : active;
    });
  } else {
    decoder.emit([commits = action == "commit_group"](Warp& warp, Mask /*active*/) -> Mask {
      if (commits) warp.block->extensions.get<Warpgroups>().commit(warp);
      return 0;
    });
  }
  return true;
}

}  // namespace lastbit::ptx::matrix
