// `cp.async`, `mbarrier`, and the stores that report to one.
#include <algorithm>

#include "ptx/linker.hpp"
#include "ptx/run/access.hpp"
#include "ptx/run/mbarrier.hpp"
#include "ptx/scalar/atomic.hpp"
#include "ptx/scalar/families.hpp"
#include "ptx/scalar/lanewise.hpp"
#include "ptx/scalar/memory_form.hpp"

namespace lastbit::ptx {
namespace async {
namespace {

// PTX gives each thread its own groups. One list for the warp can only complete a copy sooner.
struct CopyGroups : Extension {
  std::optional<AsyncGroups> groups;

  void reset() override { groups.reset(); }
};

AsyncGroups& groups_of(Warp& warp) {
  std::optional<AsyncGroups>& groups = warp.extensions.get<CopyGroups>().groups;
  return groups ? *groups : groups.emplace(warp.cluster->new_agent());
}

u64 shared_address(const Warp& warp, const Address& address, int lane) {
  const Located at = locate(address.space, warp.address(address, lane));
  if (at.space != Space::shared)
    warp.fault(Fault::out_of_bounds, lane, "needs an address in shared memory, and has another");
  return at.address;
}

struct Copy {
  Address to{};
  Address from{};
  u32 size = 0;
  Reg taken{};  // How many bytes come from the source, or a predicate for none.

  [[nodiscard]] u32 taken_by(const Warp& warp, int lane) const {
    if (taken.bits == 1) return has_lane(warp.test(taken), lane) ? 0 : size;
    return warp.u32(taken)[lane];
  }

  Mask operator()(Warp& warp, Mask active) const {
    const Epoch until = groups_of(warp).open();
    const auto size_log2 = static_cast<u32>(std::countr_zero(size));
    std::array<std::byte, std::size_t{16} * warp_size> copied;
    for (Mask left = active; left != 0;) {
      const int first = first_lane(left);
      const u32 bytes = taken_by(warp, first);
      if (bytes > size)
        warp.fault(Fault::illegal_instruction, first,
                   fmt::format("takes {} bytes for a copy of {}", bytes, size));
      const u64 source = warp.address(from, first);
      std::array<std::byte, 16> padded{};
      const std::byte* data = padded.data();
      int count = 1;
      if (bytes == size) {
        const int most = std::countr_one(left >> first);
        while (count < most && warp.address(from, first + count) == source + count * size &&
               taken_by(warp, first + count) == size)
          ++count;
        data = read_global(warp, source, count * size, {.lane = first, .align = size, .lane_log2 = size_log2})
                   .data;
      } else if (bytes != 0) {
        std::memcpy(padded.data(), read_global(warp, source, bytes, {.lane = first, .align = size}).data,
                    bytes);
      }
      std::memcpy(&copied[std::size_t{size} * first], data, std::size_t{size} * count);
      left &= ~(all_lanes >> (warp_size - count) << first);
    }
    std::array<u32, warp_size> targets{};
    for (int lane = 0; lane < warp_size; ++lane) targets[lane] = static_cast<u32>(warp.address(to, lane));
    if (size == 16 && active == all_lanes) {
      write_shared_cells(warp, targets, copied.data(), {.until = until}, true);
      return 0;
    }
    for (const int lane : Lanes{active})
      write_shared(warp, targets[lane], &copied[std::size_t{size} * lane], size,
                   {.lane = lane, .align = size, .until = until});
    return 0;
  }
};

void decode_copy(Decoder& d) {
  const bool is_global_only = d.need("ca cg") == "cg";
  d.need("shared shared::cta");
  const MemoryForm form = take_memory_form(d);
  Copy copy{.to = take_address(d, 0, Space::shared),
            .from = take_address(d, 1, Space::global),
            .size = static_cast<u32>(d.immediate(2))};
  if (copy.size != 16 && (is_global_only || (copy.size != 4 && copy.size != 8)))
    fail("a copy has 16 bytes, or with .ca also 4 or 8");
  copy.taken = d.constant(copy.size);
  if (d.count() > (form.has_policy ? 4 : 3)) {
    const std::vector<Reg> named = d.linker().registers(d.operand(3).name);
    copy.taken = d.source(3, !named.empty() && named[0].bits == 1 ? pred : b32);
  }
  d.emit(copy);
}

Address take_barrier(Decoder& d, std::size_t index) {
  return take_address(d, index,
                      d.flag("shared shared::cta shared::cluster") ? Space::shared : Space::generic);
}

template <typename Action>
void emit_for_each_lane(Decoder& d, const Address& barrier, const Action& action) {
  d.emit([barrier, action](Warp& warp, Mask active) -> Mask {
    for (const int lane : Lanes{active}) action(warp, lane, shared_address(warp, barrier, lane));
    return 0;
  });
}

void decode_cp_async(Decoder& d) {
  d.require_sm(80);
  if (d.flag("mbarrier")) {
    d.need("arrive");
    d.need("b64");
    emit_for_each_lane(
        d, take_barrier(d, 0), [count = d.flag("noinc") ? 1U : 0U](Warp& warp, int lane, u64 barrier) {
          mbarrier::arrive(warp, lane, barrier, {.count = count, .completes = groups_of(warp).seal()});
        });
    return;
  }
  const std::string action = d.take("commit_group wait_group wait_all");
  if (action.empty()) return decode_copy(d);
  const auto pending = static_cast<std::size_t>(action == "wait_group" ? d.immediate(0) : 0);
  d.emit([commits = action != "wait_group", waits = action != "commit_group", pending](Warp& warp,
                                                                                       Mask) -> Mask {
    AsyncGroups& groups = groups_of(warp);
    if (commits) groups.commit();
    if (waits) groups.wait(warp.clock, pending);
    return 0;
  });
}

void decode_store(Decoder& d) {
  d.require_sm(90);
  d.need("mbarrier::complete_tx::bytes");
  const MemoryForm form = take_memory_form(d);
  const Type type = d.type("b32 b64 u32 u64 s32 s64 f32 f64");
  const Address to = take_address(d, 0, form.space);
  const std::vector<Reg> values = d.sources(1, type);
  const auto size = static_cast<u32>(form.vector * type.bytes());
  if (values.size() != form.vector || size > 16) fail("the vector does not fit the instruction");
  emit_for_each_lane(d, take_address(d, 2, form.space), [=](Warp& warp, int lane, u64 barrier) {
    std::array<std::byte, 16> bytes{};
    for (std::size_t i = 0; i < values.size(); ++i) {
      const u64 value = warp.get(values[i], lane);
      std::memcpy(&bytes[i * type.bytes()], &value, type.bytes());
    }
    write_shared(warp, shared_address(warp, to, lane), bytes.data(), size,
                 {.lane = lane, .align = size, .until = mbarrier::phase_end(warp, lane, barrier)});
    mbarrier::complete_tx(warp, lane, barrier, size);
  });
}

void decode_reduction(Decoder& d) {
  d.require_sm(90);
  d.need("mbarrier::complete_tx::bytes");
  const MemoryForm form = take_memory_form(d);
  if (form.vector != 1) fail("it takes no vector");
  const std::string name = d.need("add min max inc dec and or xor");
  const Type type = d.type(name == "add" ? "u32 s32 u64 s64" : "u32 s32 b32");
  const AtomicOperation operation(name, type);
  const Address to = take_address(d, 0, form.space);
  const Reg operand = d.source(1, type);
  const auto size = static_cast<u32>(type.bytes());
  emit_for_each_lane(d, take_address(d, 2, form.space), [=](Warp& warp, int lane, u64 barrier) {
    const u64 address = shared_address(warp, to, lane);
    const Access access{
        .lane = lane, .align = size, .until = mbarrier::phase_end(warp, lane, barrier), .strong = true};
    u64 value = 0;
    std::memcpy(&value, read_shared(warp, address, size, access).data, size);
    const std::optional<u32> origin = shared_taint(warp, address, size);
    value = operation(value, warp.get(operand, lane), 0, false);
    write_shared(warp, address, &value, size, access);
    if (origin) taint_shared(warp, address, size, *origin);
    mbarrier::complete_tx(warp, lane, barrier, size);
  });
}

void decode_arrival(Decoder& d, bool drops) {
  const bool expects = d.flag("expect_tx");
  d.take("nocomplete");
  const Reg state = d.target(0, b64);
  const Reg count = d.count() > 2 || expects ? d.source(2, b32) : d.constant(1);
  emit_for_each_lane(d, take_barrier(d, 1), [=](Warp& warp, int lane, u64 barrier) {
    const u32 given = warp.u32(count)[lane];
    if (expects) mbarrier::expect_tx(warp, lane, barrier, given);
    warp.u64(state)[lane] =
        mbarrier::arrive(warp, lane, barrier, {.count = expects ? 1 : given, .drops = drops});
  });
}

// It never suspends. The loop around it lets the other warps run.
void decode_wait(Decoder& d) {
  const Reg target = d.target(0, pred);
  const Address barrier = take_barrier(d, 1);
  const Reg phase = d.source(2, d.flag("parity") ? b32 : b64);
  if (d.count() > 3) d.source(3, b32);
  d.emit([=](Warp& warp, Mask active) -> Mask {
    Mask ended = 0;
    for (Mask left = active; left != 0;) {
      const int first = first_lane(left);
      const u64 address = warp.address(barrier, first);
      const u64 parity = warp.get(phase, first);
      const Mask alike = left & lanes_where([&](int lane) {
                           return warp.address(barrier, lane) == address && warp.get(phase, lane) == parity;
                         });
      if (mbarrier::test(warp, first, shared_address(warp, barrier, first), static_cast<u32>(parity)))
        ended |= alike;
      left &= ~alike;
    }
    warp.set_predicate(target, active, ended);
    return 0;
  });
}

// A request to take over another cluster's work may fail for any reason, and here it always does.
void decode_launch_control(Decoder& d) {
  constexpr u32 answer_bytes = 16;
  d.require_sm(100);
  const Type answer = d.type("b128");
  if (d.flag("query_cancel")) {
    const bool is_test = d.flag("is_canceled");
    if (!is_test) d.need("get_first_ctaid get_first_ctaid::x get_first_ctaid::y get_first_ctaid::z");
    d.take("v4");
    d.source(1, answer);
    d.emit(
        [is_test, results = d.targets(0, d.type(is_test ? "pred" : "b32"))](Warp& warp, Mask active) -> Mask {
          for (const Reg result : results)
            is_test ? warp.set_predicate(result, active, 0) : warp.write(result, active, warp.row({}));
          return 0;
        });
    return;
  }
  for (const char* word : {"try_cancel", "async", "mbarrier::complete_tx::bytes"}) d.need(word);
  const bool to_all = d.flag("multicast::cluster::all");
  const Space space = d.flag("shared::cta") ? Space::shared : Space::generic;
  const Address to = take_address(d, 0, space);
  emit_for_each_lane(d, take_address(d, 1, space), [=](Warp& warp, int lane, u64 own_barrier) {
    for (const Block& block : warp.cluster->blocks) {
      if (!to_all && &block != warp.block) continue;
      const u64 barrier = in_block(own_barrier, block.rank);
      write_shared(warp, in_block(shared_address(warp, to, lane), block.rank), warp.row({}), answer_bytes,
                   {.lane = lane, .align = answer_bytes, .until = mbarrier::phase_end(warp, lane, barrier)});
      mbarrier::complete_tx(warp, lane, barrier, answer_bytes);
    }
  });
}

u32 pending_in(u64 state) { return static_cast<u32>(state >> 1); }

void decode_mbarrier(Decoder& d) {
  d.require_sm(80);
  d.need("b64");
  d.take("release acquire relaxed");
  d.take("cta cluster");
  if (const std::string arrival = d.take("arrive arrive_drop"); !arrival.empty())
    return decode_arrival(d, arrival == "arrive_drop");
  if (d.flag("test_wait try_wait")) return decode_wait(d);
  if (d.flag("pending_count")) return emit_lanewise(d, kernel<pending_in>, b32, {b64});
  if (d.flag("inval")) return emit_for_each_lane(d, take_barrier(d, 0), &mbarrier::invalidate);
  const std::string name = d.need("init expect_tx complete_tx");
  const auto action = name == "init"        ? mbarrier::init
                      : name == "expect_tx" ? mbarrier::expect_tx
                                            : mbarrier::complete_tx;
  const Reg count = d.source(1, b32);
  emit_for_each_lane(d, take_barrier(d, 0), [=](Warp& warp, int lane, u64 barrier) {
    action(warp, lane, barrier, warp.u32(count)[lane]);
  });
}

}  // namespace
}  // namespace async

bool decode_async(Decoder& d) {
  if (d.opcode() == "mbarrier") {
    async::decode_mbarrier(d);
  } else if (d.opcode() == "cp" && !d.has("bulk") && d.flag("async")) {
    async::decode_cp_async(d);
  } else if (d.opcode() == "st" && d.flag("async")) {
    async::decode_store(d);
  } else if (d.opcode() == "red" && d.flag("async")) {
    async::decode_reduction(d);
  } else if (d.opcode() == "clusterlaunchcontrol") {
    async::decode_launch_control(d);
  } else {
    return false;
  }
  return true;
}

}  // namespace lastbit::ptx
