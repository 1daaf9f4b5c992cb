// `ld` and `st`. Neighbouring lanes with neighbouring addresses make one access.
#include <algorithm>
#include <utility>

#include "ptx/run/access.hpp"
#include "ptx/run/grid.hpp"
#include "ptx/scalar/families.hpp"
#include "ptx/scalar/lanewise.hpp"
#include "ptx/scalar/memory_form.hpp"
#include "ptx/scalar/uneven_sums.hpp"
#include "support/text.hpp"

namespace lastbit::ptx {
namespace load_store {
namespace {

constexpr std::size_t widest = 32;

struct Transfer {
  MemoryForm form{};
  Type type{};
  Address address{};
  std::vector<Reg> registers{};
  std::uint32_t size = 0;  // Of one lane's access.

  [[nodiscard]] Access access_of(int lane, bool& depends_on_order, bool is_repeat = false) const {
    return {.lane = lane,
            .align = size,
            .strong = form.strong,
            .lane_log2 = static_cast<u32>(std::countr_zero(size)),
            .may_be_unused = !form.strong,
            .is_repeat = is_repeat,
            .depends_on_order = form.is_volatile ? &depends_on_order : nullptr};
  }
};

// Each lane's address and bytes.
struct Staging {
  std::array<u64, warp_size> addresses;
  alignas(64) std::array<std::byte, warp_size * widest> bytes;

  Staging(const Warp& warp, const Address& address) {
    const auto offset = static_cast<u64>(address.offset);
    if (address.base.is_wide()) {
      for (int lane = 0; lane < warp_size; ++lane) addresses[lane] = warp.u64(address.base)[lane] + offset;
    } else {
      for (int lane = 0; lane < warp_size; ++lane)
        addresses[lane] = static_cast<u32>(warp.u32(address.base)[lane] + offset);
    }
  }

  // If all lanes take 16 bytes of shared memory, which has a quick way.
  [[nodiscard]] std::optional<std::array<u32, warp_size>> shared_cells(const Transfer& transfer,
                                                                       Mask lanes) const {
    if (transfer.size != 16 || transfer.address.space != Space::shared || transfer.form.strong ||
        lanes != all_lanes)
      return std::nullopt;
    std::array<u32, warp_size> cells;
    for (int lane = 0; lane < warp_size; ++lane) cells[lane] = static_cast<u32>(addresses[lane]);
    return cells;
  }

  // How many of `lanes` from the first on follow each other in memory.
  [[nodiscard]] int run_from(Mask lanes, u64 size) const {
    const int first = first_lane(lanes);
    const int most = std::countr_one(lanes >> first);
    int count = 1;
    while (count < most && addresses[first + count] == addresses[first] + count * size) ++count;
    return count;
  }
};

constexpr Mask without_run(Mask lanes, int count) {
  return lanes & static_cast<Mask>(~u64{0} << (first_lane(lanes) + count));
}

template <typename Word>
Word word_at(const std::byte* at) {
  Word word;
  std::memcpy(&word, at, sizeof word);
  return word;
}

void unstage(const Transfer& load, const Staging& staging, const Warp& warp, Mask active) {
  const int bytes = load.type.bytes();
  const std::byte* element = staging.bytes.data();
  for (const Reg reg : load.registers) {
    const auto copy = [&]<typename Word>(Word) {
      if (reg.is_wide() || load.type.is_signed()) {
        for (const int lane : Lanes{active})
          warp.set(reg, lane, extended(word_at<Word>(element + lane * load.size), load.type));
      } else {
        u32* to = warp.u32(reg);
        const u32 size = load.size;
        for (const int lane : Lanes{active})
          to[lane] = static_cast<u32>(word_at<Word>(element + lane * size));
      }
    };
    bytes == 4 ? copy(u32{}) : bytes == 2 ? copy(u16{}) : bytes == 8 ? copy(u64{}) : copy(u8{});
    element += bytes;
  }
}

void stage(const Transfer& store, Staging& staging, const Warp& warp) {
  const int bytes = store.type.bytes();
  const u32 size = store.size;
  std::byte* element = staging.bytes.data();
  for (const Reg reg : store.registers) {
    const auto copy = [&]<typename Word>(Word) {
      const std::byte* from = warp.row(reg);
      const int stride = reg.is_wide() ? 8 : 4;
      for (int lane = 0; lane < warp_size; ++lane)
        std::memcpy(element + lane * size, from + lane * stride, sizeof(Word));
    };
    bytes == 4 ? copy(u32{}) : bytes == 2 ? copy(u16{}) : bytes == 8 ? copy(u64{}) : copy(u8{});
    element += bytes;
  }
}

std::optional<u32> origin_of_taint(const Transfer& load, Warp& warp, int lane, Located at, bool is_repeat) {
  const auto bytes = static_cast<u32>(load.type.bytes());
  if (at.space == Space::shared) return shared_taint(warp, at.address, bytes);
  if (at.space == Space::global) {
    const bool races =
        read_global(warp, at.address, bytes, {.lane = lane, .may_be_unused = true, .is_repeat = is_repeat})
            .suspect;
    return races ? std::optional(warp.site()) : std::nullopt;
  }
  return warp.local.taint_of(lane, at.address, bytes, warp.site() | Tainted::of_local | Tainted::only_copied);
}

void taint_results(const Transfer& load, const Staging& staging, Warp& warp, Mask active, Mask suspects,
                   bool is_repeat) {
  constexpr std::size_t most_elements = 8;
  std::array<Tainted, most_elements> taints{};
  Mask wholly = suspects;
  for (std::size_t i = 0; i < load.registers.size(); ++i) {
    for (const int lane : Lanes{suspects}) {
      const Located at = locate(load.address.space, staging.addresses[lane] + i * load.type.bytes());
      if (const auto origin = origin_of_taint(load, warp, lane, at, is_repeat))
        taints[i] = {.lanes = taints[i].lanes | bit_of(lane), .origin = *origin};
    }
    wholly &= taints[i].lanes;
  }
  for (std::size_t i = 0; i < load.registers.size(); ++i) {
    // What is unwritten beside written elements of a vector may be the padding of a struct.
    if (wholly == 0 && taints[i].lanes != 0 && !warp.cluster->suspect_reads.contains(taints[i].origin))
      taints[i].origin |= Tainted::only_copied;
    warp.set_taint(load.registers[i], active, taints[i]);
  }
}

void pass_on_taints(const Transfer& store, const Staging& staging, Warp& warp, Mask active) {
  const auto bytes = static_cast<u32>(store.type.bytes());
  u64 offset = 0;
  for (const Reg reg : store.registers) {
    const Tainted taint = warp.taint_of(reg);
    for (const int lane : Lanes{active & taint.lanes}) {
      const Located at = locate(store.address.space, staging.addresses[lane] + offset);
      if (at.space == Space::global && (taint.origin & Tainted::only_copied) == 0)
        fault_tainted(warp, lane, taint.origin, "reaches global memory");
      if (at.space == Space::shared) taint_shared(warp, at.address, bytes, taint.origin);
      if (at.space == Space::local) warp.local.taint(lane, at.address, bytes, taint.origin);
    }
    offset += bytes;
  }
}

void order_lanes(const Transfer& transfer, const Staging& staging, Warp& warp, Mask active, bool writes) {
  Ordering ordering(warp, !writes, writes, transfer.form.releases);
  for (const int lane : Lanes{active})
    ordering.touch(locate(transfer.address.space, staging.addresses[lane]));
  ordering.finish();
}

template <std::size_t Size>
void gather(Staging& staging, Mask active, const std::byte* data, u64 address) {
  for (const int lane : Lanes{active})
    std::memcpy(&staging.bytes[lane * Size], data + (staging.addresses[lane] - address), Size);
}

// The short way, for a plain load from one buffer that nothing writes. Returns false if it is anything else.
bool gather_unwatched(const Transfer& load, Staging& staging, const Warp& warp, Mask active) {
  const u64 first = warp.address(load.address, first_lane(active));
  const Located at = locate(load.address.space, first);
  if (at.space != Space::global || load.form.strong || load.size > 16) return false;
  const auto [region, offset] = warp.cluster->grid->memory().find(at.address);
  if (region == nullptr || region->is_watched() || region->heap != nullptr || region->size < load.size)
    return false;
  const u64 start = first - offset;
  u64 farthest = 0;
  u64 low_bits = 0;
  for (const int lane : Lanes{active}) {
    farthest = std::max(farthest, staging.addresses[lane] - start);
    low_bits |= staging.addresses[lane];
  }
  if (farthest > region->size - load.size || (low_bits & (load.size - 1)) != 0) return false;
  constexpr std::array by_size{gather<1>, gather<2>, gather<4>, gather<8>, gather<16>};
  by_size[std::countr_zero(load.size)](staging, active, region->data, start);
  warp.cluster->global_reads += region->writable ? 1 : 0;
  return true;
}

struct RecentLoads : Extension {
  std::array<std::pair<u64, int>, 1021> by_hash{};  // With the warp that made each.

  void reset() override { by_hash = {}; }
};

// A scalar is no spare copy, since every warp uses it.
bool repeats_another_warp(const Transfer& load, const Staging& staging, const Warp& warp, Mask active) {
  if (!warp.cluster->grid->survey().is_by_triton || !warp.cluster->checks() || load.form.strong ||
      load.address.space != Space::global)
    return false;
  const u64 first = staging.addresses[first_lane(active)];
  u64 spread = 0;
  for (const int lane : Lanes{active}) spread = 31 * spread + (staging.addresses[lane] - first);
  if (spread == 0) return false;
  constexpr u64 odd = 0x9e37'79b9'7f4a'7c15;
  const u64 hash = (first * odd + spread) * odd + warp.at;
  auto& recent = warp.block->extensions.get<RecentLoads>().by_hash;
  auto& [known, by] = recent[hash % recent.size()];
  if (std::exchange(known, hash) != hash) by = warp.index;
  return by != warp.index;
}

void run_load(const Transfer& load, Warp& warp, Mask active) {
  Staging staging(warp, load.address);
  const u32 size = load.size;
  Mask suspects = 0;
  Read read;
  u64 last = 0;
  bool depends_on_order = false;
  const auto cells = staging.shared_cells(load, active);
  if (cells && read_shared_cells(warp, *cells, staging.bytes.data(), {}, true)) suspects = active;
  Mask left = cells || gather_unwatched(load, staging, warp, active) ? 0 : active;
  const bool is_repeat = left != 0 && repeats_another_warp(load, staging, warp, active);
  while (left != 0) {
    const int lane = first_lane(left);
    const Located at = locate(load.address.space, staging.addresses[lane]);
    const bool is_private = at.space == Space::local;
    const int count = is_private ? 1 : staging.run_from(left, size);
    if (load.form.strong && at.space == Space::global) take_turn(warp);
    if (read.data == nullptr || is_private || count > 1 || staging.addresses[lane] != last)
      read = read_memory(warp, at, count * size, load.access_of(lane, depends_on_order, is_repeat));
    last = staging.addresses[lane];
    std::memcpy(&staging.bytes[lane * size], read.data, count * size);
    const Mask rest = without_run(left, count);
    if (read.suspect) suspects |= left ^ rest;
    left = rest;
  }
  unstage(load, staging, warp, active);
  if (suspects != 0 || !warp.taints.empty()) taint_results(load, staging, warp, active, suspects, is_repeat);
  if (load.form.strong) order_lanes(load, staging, warp, active, false);
  if (depends_on_order) warp.depend(Dependence::Cause::atomic_order);
}

// The lanes that have peeked, and wait for one round.
struct Peekers : Extension {
  Mask lanes = 0;

  void reset() override { lanes = 0; }
};

// The other warps get to look too before this one acts, as they usually do on a GPU.
Mask run_peek(Transfer load, Warp& warp, Mask active) {
  Mask& waiting = warp.extensions.get<Peekers>().lanes;
  const Mask fresh = active & ~waiting;
  waiting ^= active;
  if (fresh == 0) return 0;
  load.form.strong = true;
  run_load(load, warp, fresh);
  warp.depend(Dependence::Cause::atomic_order);
  return fresh;
}

// Returns the lanes whose store an earlier lane makes too.
Mask repeated_stores(const Transfer& store, const Staging& staging, const Warp& warp, Mask active) {
  constexpr int slots_log2 = 7;
  std::array<std::int8_t, 1 << slots_log2> slots{};
  Mask repeated = 0;
  for (const int lane : Lanes{active}) {
    const u64 address = staging.addresses[lane];
    if (locate(store.address.space, address).space == Space::local) continue;
    std::size_t slot = address * 0x9e37'79b9'7f4a'7c15 >> (64 - slots_log2);
    while (slots[slot] != 0 && staging.addresses[slots[slot] - 1] != address)
      slot = (slot + 1) % slots.size();
    if (slots[slot] == 0) {
      slots[slot] = static_cast<std::int8_t>(lane + 1);
      continue;
    }
    const int other = slots[slot] - 1;
    if (std::memcmp(&staging.bytes[lane * store.size], &staging.bytes[other * store.size], store.size) == 0) {
      repeated |= bit_of(lane);
    } else if (const auto cause = uneven_sum_cause(warp, lane, other)) {
      warp.depend(*cause);
      repeated |= bit_of(lane);
    } else {
      fault_colliding_lanes(warp, lane, other);
    }
  }
  return repeated;
}

void run_store(const Transfer& store, Warp& warp, Mask active) {
  Staging staging(warp, store.address);
  stage(store, staging, warp);
  const u32 size = store.size;
  Mask left = active;
  if (warp.cluster->checks() && !store.form.strong &&
      without_run(active, staging.run_from(active, size)) != 0)
    left &= ~repeated_stores(store, staging, warp, active);
  if (const auto cells = staging.shared_cells(store, left)) {
    write_shared_cells(warp, *cells, staging.bytes.data(), {}, true);
    left = 0;
  }
  bool depends_on_order = false;
  while (left != 0) {
    const int lane = first_lane(left);
    const Located at = locate(store.address.space, staging.addresses[lane]);
    const int count = at.space == Space::local ? 1 : staging.run_from(left, size);
    if (store.form.strong && at.space == Space::global) take_turn(warp);
    write_memory(warp, at, &staging.bytes[lane * size], count * size,
                 store.access_of(lane, depends_on_order));
    left = without_run(left, count);
  }
  if (!warp.taints.empty()) pass_on_taints(store, staging, warp, active);
  if (store.form.strong) order_lanes(store, staging, warp, active, true);
  if (depends_on_order) warp.depend(Dependence::Cause::atomic_order);
}

}  // namespace
}  // namespace load_store

MemoryForm take_memory_form(Decoder& d) {
  MemoryForm form;
  const std::string space =
      d.take("global shared shared::cta shared::cluster local const param param::entry param::func");
  if (space == "global" || space == "const") form.space = Space::global;
  if (space.starts_with("shared")) form.space = Space::shared;
  if (space.starts_with("param")) form.space = Space::param;
  if (space == "local") form.space = Space::local;
  const std::string order = d.take("weak volatile relaxed acquire release acq_rel");
  form.strong = !order.empty() && order != "weak";
  form.is_volatile = order == "volatile";
  form.releases = order == "release" || order == "acq_rel";
  form.has_policy = d.flag("l2::cache_hint");
  if (const std::string vector = d.take("v2 v4 v8"); !vector.empty()) form.vector = vector[1] - '0';
  d.take("cta cluster gpu sys");
  d.take("mmio");
  d.take("nc");
  d.take("ca cg cs lu cv wb wt");
  d.take("l1::evict_normal l1::evict_unchanged l1::evict_first l1::evict_last l1::no_allocate");
  d.take("l2::evict_normal l2::evict_first l2::evict_last");
  d.take("l2::64b l2::128b l2::256b");
  if (form.has_policy) d.source(d.count() - 1, b64);
  return form;
}

Address take_address(Decoder& d, std::size_t index, Space space) {
  Address address = d.address(index);
  if (address.space == Space::constant) address.space = Space::global;
  if (address.space == Space::generic) address.space = space;
  if (space != Space::generic && address.space != space) fail("the variable lies in another state space");
  return address;
}

bool decode_load_store(Decoder& d) {
  using namespace load_store;
  const bool stores = d.opcode() == "st";
  if ((!stores && d.opcode() != "ld" && d.opcode() != "ldu") || d.has("async bulk")) return false;
  Transfer transfer{.form = take_memory_form(d),
                    .type = d.type("b8 b16 b32 b64 b128 u8 u16 u32 u64 s8 s16 s32 s64 f16 f16x2 f32 f64")};
  if (d.count() != (transfer.form.has_policy ? 3 : 2)) fail("it takes a value and an address");
  transfer.address = take_address(d, stores ? 0 : 1, transfer.form.space);
  transfer.registers =
      stores ? d.sources(d.operand(1), transfer.type, true) : d.targets(d.operand(0), transfer.type, true);
  transfer.size = static_cast<u32>(transfer.form.vector * transfer.type.bytes());
  if (transfer.registers.size() != transfer.form.vector)
    fail("it needs {}", internal::counted(static_cast<s64>(transfer.form.vector), "register"));
  if (transfer.size > widest || (transfer.type.bits == 128 && transfer.form.vector > 1))
    fail("the vector is too long");
  if (transfer.size == widest) d.require_sm(100);
  if (transfer.type.bits == 128) {
    transfer.type = b64;
    transfer.registers = halves_of(transfer.registers[0]);
  }
  d.instruction().taint = Taint::custom;
  d.emit([transfer, stores](Warp& warp, Mask active) -> Mask {
    if (warp.cluster->program->code[warp.at].peeks) return run_peek(transfer, warp, active);
    (stores ? run_store : run_load)(transfer, warp, active);
    return 0;
  });
  return true;
}

}  // namespace lastbit::ptx
