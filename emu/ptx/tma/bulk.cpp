// Bulk copies. Their bytes move at once, and count as in use until a barrier or a group says that they are
// done.
#include <algorithm>
#include <array>
#include <map>
#include <optional>

#include "ptx/run/mbarrier.hpp"
#include "ptx/tma/families.hpp"
#include "ptx/tma/transfer.hpp"
#include "support/text.hpp"

namespace lastbit::ptx::tma {
namespace {

// Each thread has its own, from its first copy on.
struct BulkGroups : Extension {
  std::array<std::optional<AsyncGroups>, warp_size> lanes{};

  void reset() override { lanes = {}; }

  static Epoch open(Warp& warp, int lane) {
    std::optional<AsyncGroups>& groups = warp.extensions.get<BulkGroups>().lanes[lane];
    if (!groups) groups.emplace(warp.cluster->new_agent());
    return groups->open();
  }
};

struct BulkCopy {
  bool from_global = false;
  bool to_global = false;
  Address target{};  // With a tensor map, that in global memory is the map's.
  Address source{};
  Reg size{};
  std::vector<Reg> coordinates{};
  bool four_rows = false;
  Address barrier{};
  std::optional<Reg> ranks{};
  bool paired = false;  // cta_group::2
  std::string operation{};
  std::map<std::string, Reduction, std::less<>> reductions{};  // By the type, which a tensor map may decide.

  [[nodiscard]] static std::uint32_t shared_address(const Warp& warp, const Address& address, int lane) {
    return static_cast<std::uint32_t>(warp.address(address, lane));
  }

  [[nodiscard]] Reduction reduction_for(const Warp& warp, std::string_view type) const {
    if (operation.empty()) return {};
    const auto found = type.empty() ? reductions.begin() : reductions.find(type);
    if (found == reductions.end()) fail("it cannot {} the {} elements of its tensor map", operation, type);
    if (found->second.combine->depends_on_order()) warp.depend(Dependence::Cause::atomic_order);
    return found->second;
  }

  // Calls `write(address, until)` for each block that receives the bytes, and tells its barrier.
  template <typename Write>
  void receive(Warp& warp, int lane, std::size_t counted, const Write& write) const {
    const std::uint32_t to = shared_address(warp, target, lane);
    const std::uint32_t signal = shared_address(warp, barrier, lane);
    const auto send = [&](std::uint32_t address, std::uint32_t at_barrier) {
      write(address, mbarrier::phase_end(warp, lane, at_barrier));
      mbarrier::complete_tx(warp, lane, at_barrier, static_cast<std::uint32_t>(counted));
    };
    if (!ranks) return send(to, signal);
    for (const int rank : Lanes{warp.u32(*ranks)[lane] & 0xffff})
      send(in_block(to, rank), in_block(signal, paired ? (rank & ~1) | (signal >> rank_shift & 1) : rank));
  }

  void copy_bytes(Warp& warp, int lane) const {
    warp.require_untainted(size, bit_of(lane), "becomes the size of a copy");
    const std::uint32_t bytes = warp.u32(size)[lane];
    if (bytes % 16 != 0)
      warp.fault(Fault::misaligned, lane, fmt::format("copies {} bytes, which is no multiple of 16", bytes));
    if (bytes == 0) return;
    const Reduction reduction = reduction_for(warp, "");
    const auto read = [&](Epoch until) {
      const Located from = locate(from_global ? Space::global : Space::shared, warp.address(source, lane));
      const Read got =
          read_memory(warp, from, bytes, {.lane = lane, .align = 16, .until = from_global ? Epoch{} : until});
      return Delivery{got.data, bytes, from.address, got.suspect && !from_global};
    };
    if (to_global) {
      read(BulkGroups::open(warp, lane))
          .to(warp, {Space::global, warp.address(target, lane)}, reduction, {.lane = lane, .align = 16});
      return;
    }
    receive(warp, lane, bytes, [&](std::uint32_t address, Epoch until) {
      // The two may overlap.
      Delivery delivery = read(until);
      const std::vector<std::byte> copy(delivery.data, delivery.data + bytes);
      delivery.data = copy.data();
      delivery.to(warp, {Space::shared, address}, reduction, {.lane = lane, .align = 16, .until = until});
    });
  }

  void copy_box(Warp& warp, int lane) const {
    std::vector<std::int32_t> corner;
    corner.reserve(coordinates.size());
    for (const Reg reg : coordinates) {
      warp.require_untainted(reg, bit_of(lane), "becomes a coordinate");
      corner.push_back(static_cast<std::int32_t>(warp.u32(reg)[lane]));
    }
    const Box box(warp, lane, warp.address(to_global ? target : source, lane), corner, four_rows);
    const std::uint32_t shared = shared_address(warp, to_global ? source : target, lane);
    Access access{.lane = lane, .align = 128};
    shared_block(warp, shared, box.size(), access);
    if (to_global) {
      if (*std::ranges::min_element(corner) < 0)
        warp.fault(Fault::out_of_bounds, lane, "stores a box at a negative coordinate");
      access.until = BulkGroups::open(warp, lane);
      box.store(warp, shared, reduction_for(warp, box.map.format().name), access);
      return;
    }
    const std::vector<std::byte> bytes = box.load(warp, lane, shared);
    constexpr std::uint32_t cell_bytes = 16;  // A row of a box is made of whole ones.
    std::vector<std::uint32_t> cells(bytes.size() / cell_bytes);
    receive(warp, lane, box.counted_size(), [&](std::uint32_t address, Epoch until) {
      access.until = until;
      for (std::uint32_t i = 0; i < cells.size(); ++i) cells[i] = address + i * cell_bytes;
      write_shared_cells(warp, cells, bytes.data(), access, false);
    });
  }

  // CUTLASS has all lanes of a warp store the same box, and once is enough.
  [[nodiscard]] bool repeats_store(const Warp& warp, int lane, int first) const {
    const auto is_alike = [&](Reg reg) { return warp.get(reg, lane) == warp.get(reg, first); };
    return lane != first && to_global && operation.empty() && is_alike(target.base) &&
           is_alike(source.base) && std::ranges::all_of(coordinates, is_alike);
  }

  Mask operator()(Warp& warp, Mask active) const {
    for (const int lane : Lanes{active}) {
      if (coordinates.empty()) {
        copy_bytes(warp, lane);
      } else if (!repeats_store(warp, lane, first_lane(active))) {
        copy_box(warp, lane);
      }
    }
    return 0;
  }
};

// The types that the PTX ISA gives each operation.
std::string_view reducible_types(const std::string& operation, bool to_global) {
  if (operation == "inc" || operation == "dec") return "u32";
  if (operation == "add") return to_global ? "u32 s32 u64 f16 bf16 f32 f64" : "u32 s32 u64";
  if (operation == "min" || operation == "max") return to_global ? "u32 s32 u64 s64 f16 bf16" : "u32 s32";
  return to_global ? "b32 b64 u32 s32 u64 s64" : "b32";
}

void decode_reductions(Decoder& decoder, bool has_map, BulkCopy& copy) {
  if (copy.from_global) fail("a reduction takes its operands from shared memory");
  copy.operation = decoder.need("add min max inc dec and or xor");
  decoder.take("noftz");
  const std::string_view types = reducible_types(copy.operation, copy.to_global);
  for (const std::string& name : has_map ? internal::split(types, ' ') : std::vector{decoder.need(types)}) {
    const bool is_bitwise = internal::is_listed(copy.operation, "and or xor");
    const Type type = *find_type(is_bitwise ? "b" + name.substr(1) : name);
    copy.reductions[name] = {AtomicOperation(copy.operation, type), type.bytes()};
  }
}

// The map and its coordinates, or a plain address.
Address decode_global_side(Decoder& decoder, std::size_t index, std::size_t axes, BulkCopy& copy) {
  if (axes == 0) return decoder.address(index);
  const Address map = decoder.address(index, 2);
  copy.coordinates = decoder.sources(decoder.operand(index).items[1], b32);
  const std::size_t wanted = copy.four_rows ? 5 : axes;
  if (copy.coordinates.size() != wanted)
    fail("it takes {} coordinates, and has {}", wanted, copy.coordinates.size());
  return map;
}

void decode_bulk_copy(Decoder& decoder) {
  BulkCopy copy;
  constexpr std::string_view spaces = "global shared::cta shared::cluster";
  copy.to_global = decoder.need(spaces) == "global";
  copy.from_global = decoder.need(copy.to_global ? "shared::cta" : "global shared::cta") == "global";
  decoder.need(copy.to_global ? "bulk_group" : "mbarrier::complete_tx::bytes");
  const std::size_t axes = decoder.flag("tensor") ? decoder.need("1d 2d 3d 4d 5d")[0] - '0' : 0;
  if (axes != 0) {
    if (!copy.to_global && !copy.from_global) fail("a tensor lies in global memory");
    copy.four_rows =
        decoder.take(copy.to_global ? "tile tile::scatter4" : "tile tile::gather4").ends_with('4');
    copy.paired = decoder.take("cta_group::1 cta_group::2").ends_with('2');
    if (copy.four_rows || copy.paired) decoder.require_sm(100);
    if (decoder.has("im2col im2col::w im2col::w::128 im2col_no_offs"))
      fail("the im2col modes are not modelled");
  }
  if (decoder.flag("reduce")) decode_reductions(decoder, axes != 0, copy);
  copy.target = decode_global_side(decoder, 0, copy.to_global ? axes : 0, copy);
  copy.source = decode_global_side(decoder, 1, copy.from_global ? axes : 0, copy);
  std::size_t next = 2;
  if (axes == 0) copy.size = decoder.source(next++, b32);
  if (!copy.to_global) copy.barrier = decoder.address(next++);
  if (copy.from_global && decoder.flag("multicast::cluster")) copy.ranks = decoder.source(next++, b16);
  if (decoder.flag("l2::cache_hint")) decoder.source(next, b64);
  decoder.emit(std::move(copy));
}

// It changes no value, and a bad address is no fault.
void decode_bulk_prefetch(Decoder& decoder) {
  decoder.need("l2");
  decoder.take_all();
  for (std::size_t i = 0; i < decoder.count(); ++i) decoder.operand(i);
  decoder.emit([](Warp& /*warp*/, Mask /*active*/) -> Mask { return 0; });
}

void decode_bulk_group(Decoder& decoder, bool commits) {
  if (!commits) decoder.take("read");
  const auto pending = static_cast<std::size_t>(commits ? 0 : decoder.immediate(0));
  decoder.emit([=](Warp& warp, Mask active) -> Mask {
    auto& groups = warp.extensions.get<BulkGroups>();
    for (const int lane : Lanes{active}) {
      if (!groups.lanes[lane]) continue;
      if (commits) {
        groups.lanes[lane]->commit();
      } else {
        groups.lanes[lane]->wait(warp.clock, pending);
      }
    }
    return 0;
  });
}

}  // namespace

bool decode_bulk(Decoder& decoder) {
  if (decoder.opcode() != "cp" || !decoder.flag("bulk")) return false;
  decoder.require_sm(90);
  decoder.need("async");
  decoder.instruction().taint = Taint::custom;
  if (const std::string action = decoder.take("commit_group wait_group prefetch"); action.empty()) {
    decode_bulk_copy(decoder);
  } else if (action == "prefetch") {
    decode_bulk_prefetch(decoder);
  } else {
    decode_bulk_group(decoder, action == "commit_group");
  }
  return true;
}

}  // namespace lastbit::ptx::tma
