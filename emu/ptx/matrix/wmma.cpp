// wmma. Its fragments are opaque, so the layout is our own: that of mma.sync, repeated to fill the registers.
#include <algorithm>

#include "isa/spelling.hpp"
#include "ptx/matrix/families.hpp"
#include "ptx/matrix/fragment.hpp"
#include "ptx/run/access.hpp"
#include "support/text.hpp"
#include "unit/select.hpp"

namespace lastbit::ptx::matrix {
namespace {

using internal::TileShape;

struct WmmaOperand {
  std::shared_ptr<const FactorForm> form{};
  std::size_t registers = 0;
  Type type{};
};

WmmaOperand wmma_operand(char name, const TileShape& shape, const Format& format) {
  const bool is_factor = name == 'a' || name == 'b';
  const int lines = name == 'b' ? shape.n : shape.m;
  const int columns = is_factor ? shape.k : shape.n;
  const int bits = format.bits();
  const int word = std::max(bits, 32);
  const int run = is_factor ? word / bits : 2;
  const auto position = [&](int line, int column) {
    const int lane = line % 8 * 4 + column / run % 4;
    const int bit = ((column / (4 * run) * (lines / 8) + line / 8) * run + column % run) * bits;
    return (bit / word * warp_size + lane) * word + bit % word;
  };
  Packing packing = Packing::strided(lines, columns, 0, 0, bits);
  for (int line = 0; line < lines; ++line) packing.lines[line] = position(line, 0);
  for (int column = 0; column < columns; ++column) packing.columns[column] = position(0, column);
  const int needed = lines * columns * bits / word / warp_size;
  return {.form = std::make_shared<const FactorForm>(FactorForm{.packing = std::move(packing)}),
          .registers = static_cast<std::size_t>(is_factor && format == formats::f16 ? 8 : needed),
          .type = bits == 64 ? b64 : b32};
}

struct WmmaTransfer {
  Fragment fragment{};
  Address address{};
  Reg stride{};
  Space space = Space::generic;
  bool by_lines = true;  // Whether a line's elements are neighbours in memory.

  [[nodiscard]] int runs() const {
    return by_lines ? fragment.packing().height() : fragment.packing().width();
  }
  [[nodiscard]] int run_length() const {
    return by_lines ? fragment.packing().width() : fragment.packing().height();
  }
  [[nodiscard]] int element_bytes() const { return fragment.packing().bits / 8; }
  [[nodiscard]] std::size_t byte_in_fragment(int run, int i) const {
    return (fragment.packing().lines[by_lines ? run : i] + fragment.packing().columns[by_lines ? i : run]) /
           8;
  }

  // Where each run of neighbours starts.
  [[nodiscard]] std::vector<Located> starts(const Warp& warp) const {
    uniform_value(warp, address.base, "the matrix's address");
    const std::uint64_t pitch = uniform_value(warp, stride, "the stride") * element_bytes();
    std::vector<Located> all(runs());
    for (int run = 0; run < runs(); ++run) all[run] = locate(space, warp.address(address, 0) + run * pitch);
    return all;
  }

  [[nodiscard]] Access access() const {
    return {.align = static_cast<std::uint32_t>(std::min(16, run_length() * element_bytes()))};
  }

  void load(Warp& warp) const {
    const std::vector<Located> at = starts(warp);
    const std::size_t size = element_bytes();
    const std::size_t once = size * runs() * run_length();
    std::vector<std::byte> bytes(fragment.registers.size() * fragment.register_bytes());
    bool suspect = false;
    for (int run = 0; run < runs(); ++run) {
      const Read read = read_memory(warp, at[run], run_length() * size, access());
      for (int i = 0; i < run_length(); ++i)
        std::memcpy(&bytes[byte_in_fragment(run, i)], read.data + i * size, size);
      suspect = suspect || (read.suspect && at[run].space == Space::shared);
    }
    for (std::size_t copy = once; copy < bytes.size(); copy += once)
      std::memcpy(&bytes[copy], bytes.data(), once);
    fragment.write(warp, bytes.data());
    if (!suspect && warp.taints.empty()) return;
    fragment.set_taints(warp, [&](int line, int column) -> std::optional<std::uint32_t> {
      const Located& start = at[by_lines ? line : column];
      if (start.space != Space::shared) return std::nullopt;
      return shared_taint(warp, start.address + (by_lines ? column : line) * size, size);
    });
  }

  void store(Warp& warp) const {
    const std::vector<Located> at = starts(warp);
    const std::size_t size = element_bytes();
    std::vector<std::byte> bytes;
    fragment.read(warp, bytes);
    std::vector<std::byte> stored(run_length() * size);
    for (int run = 0; run < runs(); ++run) {
      for (int i = 0; i < run_length(); ++i)
        std::memcpy(&stored[i * size], &bytes[byte_in_fragment(run, i)], size);
      write_memory(warp, at[run], stored.data(), stored.size(), access());
      for (int i = 0; !warp.taints.empty() && i < run_length(); ++i) {
        const std::optional origin = fragment.taint_of(warp, by_lines ? run : i, by_lines ? i : run);
        if (origin && at[run].space == Space::global)
          fault_tainted(warp, 0, *origin, "reaches global memory");
        if (origin && at[run].space == Space::shared)
          taint_shared(warp, at[run].address + i * size, size, *origin);
      }
    }
  }
};

void decode_wmma_transfer(Decoder& decoder, bool stores, const std::string& shape) {
  const char name = decoder.need(stores ? "d" : "a b c")[0];
  const bool is_factor = name == 'a' || name == 'b';
  const std::string_view types = shape == "m8n8k4"     ? "f64"
                                 : shape == "m16n16k8" ? (is_factor ? "tf32" : "f32")
                                 : is_factor           ? "f16 bf16 s8 u8"
                                                       : "f16 f32 s32";
  const WmmaOperand operand =
      wmma_operand(name, *internal::parse_tile_shape(shape), parse_format(decoder.need(types)));
  const std::string space = decoder.take("global shared shared::cta");
  WmmaTransfer transfer{.by_lines = (decoder.need("row col") == "row") == (name != 'b')};
  transfer.fragment = {
      require_count(stores ? decoder.sources(1, operand.type) : decoder.targets(0, operand.type),
                    operand.registers, "the fragment"),
      operand.form};
  transfer.address = decoder.address(stores ? 0 : 1);
  transfer.space = space.empty() ? transfer.address.space : space == "global" ? Space::global : Space::shared;
  transfer.stride = decoder.count() > 2 ? decoder.source(2, b32) : decoder.constant(transfer.run_length());
  decoder.emit([transfer, stores](Warp& warp, Mask active) -> Mask {
    require_whole_warp(warp, active);
    if (stores) {
      transfer.store(warp);
    } else {
      transfer.load(warp);
    }
    return 0;
  });
}

void decode_wmma_product(Decoder& decoder, const TileShape& shape) {
  const internal::Spelling spelling = internal::parse_lenient_spelling(decoder.spelling());
  decoder.take_all();
  if (!spelling.accumulator || !spelling.c) fail("give its types as D.A.B.C, or as D.C for f16");
  RegisterProduct product{.instruction = internal::select_instruction(decoder.gpu().name, decoder.spelling(),
                                                                      spelling.a[0], spelling.b[0],
                                                                      spelling.accumulator)};
  const auto fragment = [&](std::size_t index, const Format& format) {
    const WmmaOperand operand = wmma_operand("dabc"[index], shape, format);
    return Fragment{require_count(index == 0 ? decoder.targets(index, operand.type)
                                             : decoder.sources(index, operand.type),
                                  operand.registers, std::string(1, "DABC"[index])),
                    operand.form};
  };
  product.d = shared_fragment(decoder, fragment(0, *spelling.accumulator));
  const Fragment a = fragment(1, spelling.a[0]);
  const Fragment b = fragment(2, spelling.b[0]);
  product.c = shared_fragment(decoder, fragment(3, *spelling.c));
  decoder.instruction().own_queued = true;
  decoder.instruction().evidence = evidence_of(product.instruction.unit->info);
  decoder.emit([=](Warp& warp, Mask active) -> Mask {
    require_whole_warp(warp, active);
    auto& shared = warp.cluster->extensions.get<ClusterQueue>();

    product.issue(warp, {a.factor(warp, shared.a), b.factor(warp, shared.b), a.spoilt_lines(warp),
                         b.spoilt_lines(warp)});
    return 0;
  });
}

}  // namespace

bool decode_wmma(Decoder& decoder) {
  if (decoder.opcode() != "wmma") return false;
  decode_aligned(decoder);
  const std::string action = decoder.need("load store mma");
  const std::string shape = decoder.need("m16n16k16 m32n8k16 m8n32k16 m16n16k8 m8n8k4");
  if (action == "mma") {
    decode_wmma_product(decoder, *internal::parse_tile_shape(shape));
  } else {
    decode_wmma_transfer(decoder, action == "store", shape);
  }
  return true;
}

}  // namespace lastbit::ptx::matrix
