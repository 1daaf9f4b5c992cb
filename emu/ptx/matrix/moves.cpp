// ldmatrix, stmatrix and movmatrix. The layouts of the 8-bit forms are those of CuTe's Copy_Traits.
#include <array>

#include "isa/move_form.hpp"
#include "ptx/matrix/families.hpp"
#include "ptx/matrix/fragment.hpp"
#include "ptx/run/access.hpp"

namespace lastbit::ptx::matrix {
namespace {

constexpr int moved_row_bytes = 16;

// Up to 32 rows, each from the address of one lane.
using MovedRows = std::array<std::byte, warp_size * moved_row_bytes>;

using RowAddresses = std::array<std::uint32_t, warp_size>;

// Three perfect shuffles of the 64 halves, each of which a compiler turns into a few vector instructions.
void transpose_halves(const std::byte* from, std::byte* to) {
  std::array<std::uint16_t, 64> halves;
  std::memcpy(halves.data(), from, sizeof halves);
#pragma GCC unroll 3
  for (int round = 0; round < 3; ++round) {
    const std::array<std::uint16_t, 64> before = halves;
#pragma GCC unroll 1
    for (std::size_t i = 0; i < 32; ++i) {
      halves[2 * i] = before[i];
      halves[2 * i + 1] = before[32 + i];
    }
  }
  std::memcpy(to, halves.data(), sizeof halves);
}

struct MatrixMove {
  enum class Order : std::uint8_t { by_rows, halves_transposed, bytes_loaded, bytes_stored };

  std::vector<Reg> registers{};
  Address address{};
  Space space = Space::generic;
  Order order = Order::by_rows;
  int packed_bits = 0;       // 4 or 6, if each such element of a row becomes a byte.
  int addressing_lanes = 0;  // More than there are rows, on sm75.

  [[nodiscard]] int rows() const { return 8 * static_cast<int>(registers.size()); }

  // Where in the rows a byte of a lane's register lies.
  [[nodiscard]] int place(int reg, int lane, int byte) const {
    const int quad = lane / 4;
    const int member = lane % 4;
    switch (order) {
      case Order::by_rows: return 128 * reg + 4 * lane + byte;
      case Order::halves_transposed: return 16 * (8 * reg + 2 * member + byte / 2) + 2 * quad + byte % 2;
      case Order::bytes_loaded: return 16 * (16 * (reg / 2) + 4 * member + byte) + 8 * (reg % 2) + quad;
      default: return 16 * (8 * reg + 2 * member + byte % 2) + 8 * (byte / 2) + quad;
    }
  }

  [[nodiscard]] std::uint64_t row_address(const Warp& warp, int lane) const {
    const Located at = locate(space, warp.address(address, lane));
    if (at.space != Space::shared)
      warp.fault(Fault::out_of_bounds, lane, "gives an address outside shared memory");
    return at.address;
  }

  void widen(std::byte* row) const {
    const Packing packing = Packing::strided(1, moved_row_bytes, 0, packed_bits, packed_bits);
    // From the last, which has the farthest to go.
    for (int i = moved_row_bytes - 1; i >= 0; --i) row[i] = static_cast<std::byte>(packing.read(row, 0, i));
  }

  void fill_registers(const Warp& warp, const MovedRows& moved) const {
    for (int reg = 0; reg < std::ssize(registers); ++reg) {
      std::byte* to = warp.row(registers[reg]);
      const std::byte* from = &moved[Warp::row_bytes * reg];
      if (order == Order::by_rows) {
        std::memcpy(to, from, Warp::row_bytes);
      } else if (order == Order::halves_transposed) {
        transpose_halves(from, to);
      } else {
        for (int i = 0; i < 128; ++i) to[i] = moved[place(reg, i / 4, i % 4)];
      }
    }
  }

  void taint_registers(Warp& warp, const RowAddresses& addresses, bool suspect) const {
    for (int reg = 0; reg < std::ssize(registers); ++reg) {
      Tainted taint;
      for (int lane = 0; suspect && lane < warp_size; ++lane) {
        std::optional<std::uint32_t> origin = 0;
        for (int byte = 0; origin && byte < 4; ++byte) {
          const int at = place(reg, lane, byte);
          origin =
              shared_taint(warp, addresses[at / 16] + at % 16 * (packed_bits == 0 ? 8 : packed_bits) / 8, 1);
        }
        if (origin) taint = {.lanes = taint.lanes | bit_of(lane), .origin = *origin};
      }
      warp.set_taint(registers[reg], all_lanes, taint);
    }
  }

  [[nodiscard]] RowAddresses row_addresses(const Warp& warp) const {
    RowAddresses all;
    if (space == Space::shared && !address.base.is_wide()) {
      const std::uint32_t* bases = warp.u32(address.base);
      for (int lane = 0; lane < warp_size; ++lane)
        all[lane] = bases[lane] + static_cast<std::uint32_t>(address.offset);
    } else {
      for (int lane = 0; lane < rows(); ++lane)
        all[lane] = static_cast<std::uint32_t>(row_address(warp, lane));
    }
    return all;
  }

  void load(Warp& warp) const {
    MovedRows moved;
    const RowAddresses addresses = row_addresses(warp);
    const bool suspect = read_shared_cells(warp, std::span(addresses).first(rows()), moved.data(), {}, true);
    for (int row = 0; packed_bits != 0 && row < rows(); ++row) widen(&moved[row * moved_row_bytes]);
    for (int lane = rows(); lane < addressing_lanes; ++lane)
      shared_block(warp, row_address(warp, lane), moved_row_bytes, {.lane = lane, .align = 16});
    fill_registers(warp, moved);
    if (suspect || !warp.taints.empty()) taint_registers(warp, addresses, suspect);
  }

  void store(Warp& warp) const {
    MovedRows moved;
    for (int reg = 0; reg < std::ssize(registers); ++reg) {
      const std::byte* from = warp.row(registers[reg]);
      if (order == Order::by_rows) std::memcpy(&moved[Warp::row_bytes * reg], from, Warp::row_bytes);
      for (int i = 0; order != Order::by_rows && i < 128; ++i) moved[place(reg, i / 4, i % 4)] = from[i];
    }
    const RowAddresses addresses = row_addresses(warp);
    write_shared_cells(warp, std::span(addresses).first(rows()), moved.data(), {}, true);
    for (int reg = 0; reg < std::ssize(registers); ++reg) {
      const Tainted taint = warp.taint_of(registers[reg]);
      for (const int lane : Lanes{taint.lanes}) {
        for (int byte = 0; byte < 4; ++byte) {
          const int at = place(reg, lane, byte);
          taint_shared(warp, addresses[at / 16] + at % 16, 1, taint.origin);
        }
      }
    }
  }
};

// Returns the number of registers.
int decode_byte_move(Decoder& decoder, bool stores, MatrixMove& move) {
  decoder.require_sm(100);
  const std::string shape = decoder.need(stores ? "m16n8" : "m16n16 m8n16");
  const int matrices = decoder.need(shape == "m16n16" ? "x1 x2" : "x1 x2 x4")[1] - '0';
  if (shape != "m8n16") {
    decoder.need("trans");
    move.order = stores ? MatrixMove::Order::bytes_stored : MatrixMove::Order::bytes_loaded;
  }
  if (decoder.need(stores ? "b8" : shape == "m8n16" ? "b8x16" : "b8 b8x16") == "b8x16")
    move.packed_bits = decoder.need("b4x16_p64 b6x16_p32")[1] - '0';
  return shape == "m16n16" ? 2 * matrices : matrices;
}

void decode_movmatrix(Decoder& decoder) {
  const MoveInstruction move(decoder.gpu().name, decoder.spelling());
  decoder.take_all();
  decoder.instruction().taint = Taint::cleared;
  const Reg d = decoder.target(0, b32);
  const Reg a = decoder.source(1, b32);
  decoder.emit([=](Warp& warp, Mask active) -> Mask {
    require_whole_warp(warp, active);
    move.transpose({warp.u32(a), warp_size}, {warp.u32(d), warp_size});
    return 0;
  });
}

}  // namespace

bool decode_matrix_move(Decoder& decoder) {
  if (!internal::is_move(decoder.opcode())) return false;
  decode_aligned(decoder);
  if (decoder.opcode() == "movmatrix") {
    decode_movmatrix(decoder);
    return true;
  }
  const bool stores = decoder.opcode() == "stmatrix";
  MatrixMove move{.space = decoder.flag("shared shared::cta") ? Space::shared : Space::generic};
  int count = 0;
  if (decoder.has("m8n8")) {
    const internal::MoveForm form = internal::parse_move_form(decoder.gpu(), decoder.spelling());
    decoder.take_all();
    count = form.matrices;
    move.addressing_lanes = form.addressing_lanes;
    if (form.transposed) move.order = MatrixMove::Order::halves_transposed;
  } else {
    count = decode_byte_move(decoder, stores, move);
  }
  move.registers =
      require_count(stores ? decoder.sources(1, b32) : decoder.targets(0, b32), count, "the matrix");
  move.address = decoder.address(stores ? 0 : 1);
  if (move.address.space == Space::shared) move.space = Space::shared;
  // The lanes whose address is not used may hold anything.
  decoder.instruction().addresses.clear();
  decoder.emit([move, stores](Warp& warp, Mask active) -> Mask {
    require_whole_warp(warp, active);
    warp.require_untainted(move.address.base, all_lanes >> (warp_size - move.rows()), "becomes an address");
    if (stores) {
      move.store(warp);
    } else {
      move.load(warp);
    }
    return 0;
  });
  return true;
}

}  // namespace lastbit::ptx::matrix
