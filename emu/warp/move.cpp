// ldmatrix, stmatrix and movmatrix.
#include <algorithm>
#include <array>
#include <cstring>

#include "lastbit/warp.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"
#include "warp/fragment.hpp"

namespace lastbit {
namespace {

struct MoveOpcode {
  std::string_view name;
  MoveInstruction::Kind kind;
  int first_sm;
};

constexpr std::array move_opcodes{MoveOpcode{"ldmatrix", MoveInstruction::Kind::load, 75},
                                  MoveOpcode{"stmatrix", MoveInstruction::Kind::store, 90},
                                  MoveOpcode{"movmatrix", MoveInstruction::Kind::transpose, 75}};

constexpr int move_lanes = 32;
constexpr std::size_t move_row_bytes = 16;

const MoveOpcode* find_move_opcode(std::string_view instruction) {
  const std::string word = internal::lowercase(instruction.substr(0, instruction.find('.')));
  const auto* found = std::ranges::find(move_opcodes, word, &MoveOpcode::name);
  return found == move_opcodes.end() ? nullptr : found;
}

// Each quad holds a row of every matrix, or a column if it is transposed.
Layout::Place moved_place(int lane, int element, bool transposed) {
  const int along = 2 * (lane % 4) + element % 2;
  return {.lane = lane,
          .element = element,
          .reg = element / 2,
          .bit = 16 * (element % 2),
          .block = element / 2,
          .row = transposed ? along : lane / 4,
          .column = transposed ? lane / 4 : along};
}

// Calls `visit(byte in the registers, byte in memory)` for each element.
template <typename Visit>
void for_each_moved(int matrices, bool transposed, Registers addresses, const Visit& visit) {
  for (int lane = 0; lane < move_lanes; ++lane) {
    for (int element = 0; element < 2 * matrices; ++element) {
      const Layout::Place place = moved_place(lane, element, transposed);
      visit(4 * lane * matrices + 2 * element,
            std::size_t{addresses[8 * place.block + place.row]} + 2 * static_cast<std::size_t>(place.column));
    }
  }
}

void require_row_addresses(Registers addresses, int lanes, std::size_t memory_bytes) {
  internal::require_registers("the address", addresses.size(), move_lanes, 1);
  for (int lane = 0; lane < lanes; ++lane) {
    const std::size_t address = addresses[lane];
    if (address % move_row_bytes != 0) {
      internal::fail("lane {} gives the misaligned address {:#x}; a row must start at a multiple of 16 bytes",
                     lane, address);
    }
    if (address + move_row_bytes > memory_bytes) {
      internal::fail("lane {} gives the address {:#x}, but shared memory ends at {:#x}; a row takes 16 bytes",
                     lane, address, memory_bytes);
    }
  }
}

void require_move_kind(MoveInstruction::Kind kind, MoveInstruction::Kind wanted) {
  constexpr std::array methods{"load", "store", "transpose"};
  const auto index = static_cast<std::size_t>(kind);
  if (kind != wanted)
    internal::fail("the instruction is {}; call {}", move_opcodes[index].name, methods[index]);
}

}  // namespace

bool internal::is_move(std::string_view instruction) { return find_move_opcode(instruction) != nullptr; }

std::vector<std::string> internal::move_instructions(std::string_view arch) {
  std::vector<std::string> names;
  for (const MoveOpcode& opcode : move_opcodes) {
    if (compute_capability(parse_layout_arch(arch)) < opcode.first_sm) continue;
    if (opcode.kind == MoveInstruction::Kind::transpose) {
      names.emplace_back("movmatrix.sync.aligned.m8n8.trans.b16");
      continue;
    }
    for (const std::string_view form : {"x1", "x2", "x4", "x1.trans", "x2.trans", "x4.trans"}) {
      names.push_back(fmt::format("{}.sync.aligned.m8n8.{}.shared.b16", opcode.name, form));
    }
  }
  return names;
}

MoveInstruction::MoveInstruction(std::string_view arch_name, std::string_view instruction) {
  using namespace internal;
  const std::string arch = parse_layout_arch(arch_name);
  about(fmt::format("instruction '{}'", printable(instruction)), [&] {
    const MoveOpcode* opcode = find_move_opcode(instruction);
    if (opcode == nullptr) fail("it is not ldmatrix, stmatrix or movmatrix; give the PTX spelling of one");
    if (compute_capability(arch) < opcode->first_sm) {
      fail("it is illegal on {}: it needs sm{} or later", arch, opcode->first_sm);
    }
    kind_ = opcode->kind;
    const bool in_registers = kind_ == Kind::transpose;
    std::vector<std::string> words = split(lowercase(instruction), '.');
    const auto take = [&](const std::string& word) {
      const auto found = std::ranges::find(words, word);
      if (found == words.end()) return false;
      words.erase(found);
      return true;
    };
    for (const char* neutral : {"sync", "aligned", "shared", "shared::cta"}) take(neutral);
    transposed_ = take("trans");
    matrices_ = in_registers || take("x1") ? 1 : take("x2") ? 2 : take("x4") ? 4 : 0;
    // The PTX ISA leaves the result on sm75 undefined unless even the unused addresses are valid.
    addressing_lanes_ = arch == "sm75" ? move_lanes : 8 * matrices_;
    if (matrices_ == 0 || !take("m8n8") || !take("b16") || words.size() != 1 ||
        (in_registers && !transposed_)) {
      fail("only {}.m8n8{}.b16 is modelled", opcode->name, in_registers ? ".trans" : "{.x1|.x2|.x4}[.trans]");
    }
  });
}

Layout MoveInstruction::layout() const {
  Layout moved{.operand = kind_ == Kind::store ? "A" : "D",
               .lanes = move_lanes,
               .registers = matrices_,
               .bits = 16,
               .blocks = matrices_,
               .rows = 8,
               .columns = 8,
               .evidence = {Evidence::Level::published, "NVIDIA's CuTe"}};
  if (kind_ == Kind::transpose) moved.evidence = {Evidence::Level::assumed, "the pattern of ldmatrix.trans"};
  for (int lane = 0; lane < move_lanes; ++lane) {
    for (int element = 0; element < 2 * matrices_; ++element) {
      moved.places.push_back(moved_place(lane, element, transposed_));
    }
  }
  return moved;
}

void MoveInstruction::load(std::span<const std::byte> shared, Registers addresses,
                           std::span<std::uint32_t> d) const {
  require_move_kind(kind_, Kind::load);
  internal::require_registers("D", d.size(), move_lanes, matrices_);
  require_row_addresses(addresses, addressing_lanes_, shared.size());
  // The addresses may lie in the registers that are loaded.
  std::array<std::byte, 4 * move_lanes * 4> loaded{};
  for_each_moved(matrices_, transposed_, addresses,
                 [&](std::size_t to, std::size_t from) { std::memcpy(&loaded[to], &shared[from], 2); });
  std::memcpy(d.data(), loaded.data(), d.size_bytes());
}

void MoveInstruction::store(std::span<std::byte> shared, Registers addresses, Registers a) const {
  require_move_kind(kind_, Kind::store);
  internal::require_registers("A", a.size(), move_lanes, matrices_);
  require_row_addresses(addresses, addressing_lanes_, shared.size());
  for_each_moved(matrices_, transposed_, addresses, [&](std::size_t from, std::size_t to) {
    std::memcpy(&shared[to], &std::as_bytes(a)[from], 2);
  });
}

void MoveInstruction::transpose(Registers a, std::span<std::uint32_t> d) const {
  require_move_kind(kind_, Kind::transpose);
  internal::require_registers("A", a.size(), move_lanes, 1);
  internal::require_registers("D", d.size(), move_lanes, 1);
  // Lane by lane, A is the matrix in row-major order.
  std::array<std::uint16_t, 64> matrix{};
  std::memcpy(matrix.data(), a.data(), a.size_bytes());
  for (int lane = 0; lane < move_lanes; ++lane) {
    const Layout::Place low = moved_place(lane, 0, true);
    d[lane] = matrix[8 * low.row + low.column] | std::uint32_t{matrix[8 * (low.row + 1) + low.column]} << 16;
  }
}

}  // namespace lastbit
