// The instructions of tcgen05 that allocate tensor memory, and that move between it and registers.
#include "ptx/matrix/families.hpp"
#include "ptx/matrix/fragment.hpp"
#include "ptx/matrix/tensor_memory.hpp"
#include "ptx/run/access.hpp"

namespace lastbit::ptx::matrix {
namespace {

// A warp's stores. They are in order for the warp itself, and for others after `wait::st`.
struct TensorStores : Extension {
  Epoch last{};

  void reset() override { last = {}; }
};

struct TensorMove {
  enum class Shape : std::uint8_t { by_lanes, by_halves, bits_64, bits_128, bits_256 };

  Shape shape = Shape::by_lanes;
  std::vector<Reg> registers{};
  Address address{};
  int half_offset = 0;  // From the columns of lanes 0 to 15 to those of the others.
  int parts = 1;        // Two if a register holds the low halves of two columns.
  bool stores = false;

  // The lane and the column of a register, from the address, as in CuTe's Copy_Traits.
  [[nodiscard]] std::pair<int, int> place(int reg, int lane) const {
    switch (shape) {
      case Shape::by_lanes: return {lane, parts * reg};
      case Shape::by_halves: return {lane % 16, parts * reg + lane / 16 * half_offset};
      case Shape::bits_64: return {lane / 4 + lane % 2 * 8, parts * (2 * reg + lane / 2 % 2)};
      case Shape::bits_128: return {lane / 4 + reg % 2 * 8, parts * (reg / 2 * 4 + lane % 4)};
      default: return {lane / 4 + reg / 2 % 2 * 8, parts * (reg / 4 * 8 + lane % 4 * 2 + reg % 2)};
    }
  }

  [[nodiscard]] std::vector<TensorArea> areas(const Warp& warp, int top, int left) const {
    const int height = shape == Shape::by_lanes ? 32 : 16;
    if (top / 32 != warp.index % 4 || top % height != 0) {
      warp.fault(
          top / 32 != warp.index % 4 ? Fault::out_of_bounds : Fault::misaligned, 0,
          fmt::format(
              "starts at lane {} of tensor memory; its warp may touch lanes {} to {}, from a multiple of {}",
              top, warp.index % 4 * 32, warp.index % 4 * 32 + 31, height));
    }
    const int width = parts * static_cast<int>(registers.size()) * (shape >= Shape::bits_64 ? 2 : 1);
    std::vector<TensorArea> all{{static_cast<std::uint8_t>((height / 8 - 1) << (top / 16)), left, width}};
    if (shape == Shape::by_halves && half_offset != 0)
      all.push_back({all[0].bands, left + half_offset, width});
    return all;
  }

  void load(Warp& warp, TensorMemory& memory, int top, int left, bool suspect) const {
    for (int reg = 0; reg < std::ssize(registers); ++reg) {
      Tainted taint;
      for (int lane = 0; lane < warp_size; ++lane) {
        const auto [down, across] = place(reg, lane);
        const std::uint32_t word = memory.word(top + down, left + across);
        warp.u32(registers[reg])[lane] =
            parts == 1 ? word : (word & 0xffff) | memory.word(top + down, left + across + 1) << 16;
        if (!suspect) continue;
        const std::optional<std::uint32_t> origin = memory.taint(warp, top + down, left + across);
        if (origin && memory.taint(warp, top + down, left + across + parts - 1))
          taint = {taint.lanes | bit_of(lane), *origin};
      }
      if (suspect || !warp.taints.empty()) warp.set_taint(registers[reg], all_lanes, taint);
    }
  }

  void store(const Warp& warp, TensorMemory& memory, int top, int left) const {
    for (int reg = 0; reg < std::ssize(registers); ++reg) {
      const Tainted taint = warp.taint_of(registers[reg]);
      for (int at = 0; at < warp_size * parts; ++at) {
        const int lane = at % warp_size;
        const int part = at / warp_size;
        const auto [down, across] = place(reg, lane);
        const std::uint32_t word = warp.u32(registers[reg])[lane];
        memory.word(top + down, left + across + part) = parts == 1 ? word : word >> (16 * part) & 0xffff;
        if (has_lane(taint.lanes, lane)) memory.set_taint(top + down, left + across + part, taint.origin);
      }
    }
  }

  Mask operator()(Warp& warp, Mask active) const {
    require_whole_warp(warp, active);
    uniform_value(warp, address.base, "an address of tensor memory");
    const auto start = static_cast<std::uint32_t>(warp.address(address, 0));
    const auto top = static_cast<int>(start >> 16);
    const auto left = static_cast<int>(start & 0xffff);
    auto& memory = warp.block->extensions.get<TensorMemory>();
    Epoch& last = warp.extensions.get<TensorStores>().last;
    if (stores)
      last = {.agent = last.time == 0 ? warp.cluster->new_agent() : last.agent, .time = last.time + 1};
    // The use of a loaded register waits for it, so a load counts as complete at once.
    const TensorAccess access{.writes = stores, .until = stores ? last : warp.now(), .follows = last};
    bool suspect = false;
    for (const TensorArea& area : areas(warp, top, left)) {
      memory.open(warp, area, access);
      if (stores) memory.clear_taint(area);
      suspect = suspect || memory.has_taint(area);
    }
    if (stores) {
      store(warp, memory, top, left);
    } else {
      load(warp, memory, top, left, suspect);
    }
    return 0;
  }
};

void decode_tensor_move(Decoder& decoder, bool stores) {
  using enum TensorMove::Shape;
  const std::string shape = decoder.need("32x32b 16x32bx2 16x64b 16x128b 16x256b");
  const int repeats = std::stoi(decoder.need("x1 x2 x4 x8 x16 x32 x64 x128").substr(1));
  decoder.need("b32");
  TensorMove move{.shape = shape == "32x32b"     ? by_lanes
                           : shape == "16x32bx2" ? by_halves
                           : shape == "16x64b"   ? bits_64
                           : shape == "16x128b"  ? bits_128
                                                 : bits_256,
                  .parts = decoder.flag(stores ? "unpack::16b" : "pack::16b") ? 2 : 1,
                  .stores = stores};
  const std::size_t count = repeats * (move.shape == bits_256 ? 4 : move.shape == bits_128 ? 2 : 1);
  move.address = decoder.address(stores ? 0 : 1);
  if (move.shape == by_halves) {
    const std::int64_t offset = decoder.immediate(stores ? 1 : 2);
    if (offset < 0 || offset >= TensorMemory::columns)
      fail("the offset of its second half must be from 0 to 511");
    move.half_offset = static_cast<int>(offset);
  }
  move.registers =
      require_count(stores ? decoder.sources(move.shape == by_halves ? 2 : 1, b32) : decoder.targets(0, b32),
                    count, "the vector");
  decoder.emit(std::move(move));
}

int column_count(const Warp& warp, Reg count) {
  const std::uint64_t columns = uniform_value(warp, count, "a number of columns");
  if (columns < 32 || columns > TensorMemory::columns || !std::has_single_bit(columns))
    fail("{} columns of tensor memory are not a power of two from 32 to 512", columns);
  return static_cast<int>(columns);
}

void decode_tensor_allocation(Decoder& decoder) {
  const Space space = decoder.flag("shared::cta") ? Space::shared : Space::generic;
  const Address result = decoder.address(0);
  const Reg count = decoder.source(1, b32);
  decoder.emit([=](Warp& warp, Mask active) -> Mask {
    require_whole_warp(warp, active);
    const std::optional<std::int32_t> first =
        warp.block->extensions.get<TensorMemory>().allocate(column_count(warp, count));
    if (!first) return active;
    write_memory(warp, locate(space, warp.address(result, 0)), &*first, sizeof *first, {.align = 4});
    return 0;
  });
}

void decode_tensor_release(Decoder& decoder) {
  const Reg address = decoder.source(0, b32);
  const Reg count = decoder.source(1, b32);
  decoder.emit([=](Warp& warp, Mask active) -> Mask {
    require_whole_warp(warp, active);
    const auto first = static_cast<std::int64_t>(uniform_value(warp, address, "an address of tensor memory"));
    if (!warp.block->extensions.get<TensorMemory>().release(first, column_count(warp, count)))
      warp.fault(Fault::out_of_bounds, 0,
                 fmt::format("frees tensor memory at {:#x} that is not allocated", first));
    ++warp.cluster->changes;
    return 0;
  });
}

}  // namespace

bool decode_tensor_memory(Decoder& decoder) {
  if (decoder.opcode() != "tcgen05" || decoder.has("mma cp commit")) return false;
  if (decoder.gpu().sm() != 100)
    fail("it is illegal on {}: only sm100 and sm103 have tcgen05", decoder.gpu().name);
  const auto nothing = [](Warp& /*warp*/, Mask /*active*/) -> Mask { return 0; };
  if (decoder.flag("fence::before_thread_sync fence::after_thread_sync")) {
    decoder.emit(nothing);
    return true;
  }
  const std::string action = decoder.need("alloc dealloc relinquish_alloc_permit ld st wait::ld wait::st");
  decode_aligned(decoder);
  if (action.find("alloc") != std::string::npos) decoder.need("cta_group::1 cta_group::2");
  if (action.ends_with("alloc")) decoder.need("b32");
  if (action == "ld" || action == "st") {
    decode_tensor_move(decoder, action == "st");
  } else if (action == "alloc") {
    decode_tensor_allocation(decoder);
  } else if (action == "dealloc") {
    decode_tensor_release(decoder);
  } else if (action == "wait::st") {
    decoder.emit([](Warp& warp, Mask /*active*/) -> Mask {
      warp.clock.raise(warp.extensions.get<TensorStores>().last);
      return 0;
    });
  } else {
    decoder.emit(nothing);
  }
  return true;
}

}  // namespace lastbit::ptx::matrix
