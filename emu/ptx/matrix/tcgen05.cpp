// The instructions of tcgen05 that one thread issues: mma, cp and commit.
#include <map>

#include "ptx/matrix/families.hpp"
#include "ptx/matrix/tensor_memory.hpp"
#include "ptx/matrix/tensor_product_form.hpp"
#include "ptx/run/mbarrier.hpp"

namespace lastbit::ptx::matrix {
namespace {

// A block's products and copies, which complete in order.
struct TensorPipeline : Extension {
  Epoch last{};

  void reset() override { last = {}; }

  static Epoch issue(Warp& warp) {
    Epoch& last = warp.block->extensions.get<TensorPipeline>().last;
    last = {.agent = last.time == 0 ? warp.cluster->new_agent() : last.agent, .time = last.time + 1};
    return last;
  }
};

class TensorProductForms : public Extension {
 public:
  void reset() override {}

  const TensorProductForm& of(const Warp& warp, const TensorProductKind& kind, std::uint32_t descriptor) {
    if (const auto found = forms_.find({kind, descriptor}); found != forms_.end()) return found->second;
    if (forms_.size() == most_remembered) forms_.clear();
    return forms_[{kind, descriptor}] = internal::about(
               fmt::format("the instruction descriptor {:#010x}", descriptor),
               [&] { return read_instruction_descriptor(*warp.cluster->program->gpu, kind, descriptor); });
  }

 private:
  static constexpr std::size_t most_remembered = 1024;
  std::map<std::pair<TensorProductKind, std::uint32_t>, TensorProductForm> forms_;
};

// One lane's issue of an instruction, in one of the blocks that carry it out.
struct TensorIssue {
  Warp& warp;
  int lane = 0;
  Epoch completes{};
  std::uint32_t rank = 0;

  [[nodiscard]] TensorMemory& memory() const {
    return warp.cluster->blocks[rank].extensions.get<TensorMemory>();
  }
  [[nodiscard]] TensorAccess access(bool writes) const {
    return {.lane = lane, .writes = writes, .until = completes, .follows = completes};
  }
  [[nodiscard]] CopiedFactor copy(SharedFactor factor, Reg descriptor, std::uint32_t from,
                                  std::vector<std::byte>& bytes) const {
    warp.require_untainted(descriptor, bit_of(lane), "becomes a descriptor");
    factor.descriptor = warp.get(descriptor, lane);
    factor.rank = from;
    return copy_factor(warp, factor, {.lane = lane, .until = completes}, bytes);
  }

  // 128 rows take all lanes, and 64 take either half of each warp's 32.
  [[nodiscard]] TensorArea area(const Address& address, int rows, int columns) const {
    const auto start = static_cast<std::uint32_t>(warp.address(address, lane));
    const std::uint32_t top = start >> 16;
    if (top != 0 && (top != 16 || rows != 64))
      warp.fault(Fault::out_of_bounds, lane,
                 fmt::format("puts {} rows at lane {} of tensor memory", rows, top));
    return {static_cast<std::uint8_t>(rows != 64 ? 0xff
                                      : top == 0 ? 0x55
                                                 : 0xaa),
            static_cast<int>(start & 0xffff), columns};
  }
};

// Calls `visit` for each active lane, and for its block or both of its pair.
template <typename Visit>
void for_each_issue(Warp& warp, Mask active, int blocks, const Visit& visit) {
  const std::uint32_t first = warp.block->rank / blocks * blocks;
  if (first + blocks > warp.cluster->blocks.size())
    fail("cta_group::2 needs a cluster with an even number of blocks");
  for (const int lane : Lanes{active}) {
    const Epoch completes = TensorPipeline::issue(warp);
    for (std::uint32_t rank = first; rank < first + blocks; ++rank)
      visit(TensorIssue{warp, lane, completes, rank});
  }
}

struct TensorProduct {
  TensorProductKind kind{};
  Address d{};
  Address a_address{};
  Reg a_descriptor{};
  Reg b_descriptor{};
  Reg descriptor{};
  std::vector<Reg> disabled_lanes{};
  Address scales_a{};
  Address scales_b{};
  Reg adds_d{};

  [[nodiscard]] CopiedFactor read_a(const TensorIssue& issue, const TensorProductForm& form,
                                    std::vector<std::byte>& bytes) const {
    if (!kind.a_in_tensor_memory) return issue.copy(form.a, a_descriptor, issue.rank, bytes);
    const TensorArea area = issue.area(a_address, form.a.lines, 8);
    TensorMemory& memory = issue.memory();
    memory.open(issue.warp, area, issue.access(false));
    const bool suspect = memory.has_taint(area);
    CopiedFactor factor{.form = form.a_in_tensor_memory};
    bytes.resize(sizeof(std::uint32_t) * area.columns * form.a.lines);
    int row = 0;
    for (const int lane : area.lanes()) {
      std::optional<std::uint32_t> origin = suspect ? std::optional(0U) : std::nullopt;
      for (int j = 0; j < area.columns; ++j) {
        std::memcpy(&bytes[4 * (row * area.columns + j)], &memory.word(lane, area.column + j), 4);
        if (origin) origin = memory.taint(issue.warp, lane, area.column + j);
      }
      if (origin) factor.spoilt.add(row, form.a.lines, *origin);
      ++row;
    }
    return factor;
  }

  // The scales of line i lie in lane i mod 32 and column i / 32. Each warp's lanes hold a copy, and rows of A
  // use the one beside them.
  void append_scales(const TensorIssue& issue, bool of_a, int first_line, int byte, CopiedFactor& factor,
                     std::vector<std::byte>& bytes) const {
    const int lines = factor.form->packing.height();
    const TensorArea area = issue.area(of_a ? scales_a : scales_b, 128, (first_line + lines + 31) / 32);
    TensorMemory& memory = issue.memory();
    memory.open(issue.warp, area, issue.access(false));
    for (int line = first_line; line < first_line + lines; ++line) {
      const int lane = of_a ? line : line % 32;
      const int column = area.column + line / 32;
      const std::uint32_t word = memory.word(lane, column);
      for (int copy = lane + 32; !of_a && copy < TensorMemory::lanes; copy += 32) {
        if ((memory.word(copy, column) ^ word) >> (8 * byte) << (32 - 8 * kind.scales) != 0)
          fail("lanes {} and {} of tensor memory hold different scales of B, which is not modelled", lane,
               copy);
      }
      for (int i = 0; i < kind.scales; ++i) bytes.push_back(static_cast<std::byte>(word >> (8 * (byte + i))));
      if (const std::optional origin = memory.taint(issue.warp, lane, column))
        factor.spoilt.add(line - first_line, lines, *origin);
    }
  }

  // Where the columns lie that one block of the pair gives to B.
  [[nodiscard]] TensorArea result_area(const TensorIssue& issue, const TensorProductForm& form,
                                       int half) const {
    if (kind.blocks == 1) return issue.area(d, form.a.lines, form.b.lines);
    TensorArea area = issue.area(d, 128, form.b.lines);
    if (form.a.lines == 128) {
      area.column += half * area.columns;
    } else {
      area.bands = half == 0 ? 0x0f : 0xf0;
    }
    return area;
  }

  static void spread_taints(const TensorIssue& issue, const TensorArea& area, const SpoiltProduct& spoilt) {
    if (spoilt.is_clean() && !issue.memory().has_taint(area)) return;
    TensorMemory& memory = issue.memory();
    const std::vector<int> lanes = area.lanes();
    for (int i = 0; i < area.height(); ++i) {
      for (int j = 0; j < area.columns; ++j) {
        if (const auto origin = spoilt.taint_of(i, j)) memory.set_taint(lanes[i], area.column + j, origin);
      }
    }
  }

  void run(const TensorIssue& issue) const {
    Warp& warp = issue.warp;
    for (const Reg mask : disabled_lanes) {
      if (warp.get(mask, issue.lane) != 0) fail("disabled output lanes are not modelled");
    }
    const TensorProductForm& form =
        warp.cluster->extensions.get<TensorProductForms>().of(warp, kind, warp.u32(descriptor)[issue.lane]);
    warp.cluster->evidence.insert(evidence_of(form.instruction.unit->info));
    auto& shared = warp.cluster->extensions.get<ClusterQueue>();
    TensorMemory& memory = issue.memory();
    CopiedFactor a = read_a(issue, form, shared.a);
    if (kind.scales != 0) append_scales(issue, true, 0, form.scale_byte_a, a, shared.a);
    for (int half = 0; half < kind.blocks; ++half) {
      CopiedFactor b =
          issue.copy(form.b, b_descriptor, issue.rank / kind.blocks * kind.blocks + half, shared.b);
      if (kind.scales != 0) append_scales(issue, false, half * form.b.lines, form.scale_byte_b, b, shared.b);
      const TensorArea area = result_area(issue, form, half);
      memory.check(warp, area, issue.access(true));
      const bool adds = has_lane(warp.test(adds_d), issue.lane);
      if (!adds) memory.clear_taint(area);
      const Factor of_a{a.form, shared.a, a.site};
      const Factor of_b{b.form, shared.b, b.site};
      spread_taints(issue, area, {of_a, a.spoilt, of_b, b.spoilt});
      const int bits = form.instruction.accumulator().bits();
      Sum sum = adds ? memory.sum_at(shared.queue, area, bits)
                     : Queue::given(std::vector<std::uint64_t>(static_cast<std::size_t>(area.height()) *
                                                               area.columns));
      shared.queue.multiply(form.instruction, of_a, of_b, sum);
      memory.owe(shared.queue, area, bits, std::move(sum));
    }
  }
};

int decode_scale_count(Decoder& decoder, const std::string& kind) {
  decoder.need("block_scale");
  const std::string size = decoder.take("scale_vec::1x scale_vec::2x scale_vec::4x block16 block32");
  if (size.starts_with("scale_vec")) return size[11] - '0';
  if (size.empty() && kind == "mxf4nvf4") fail("kind::mxf4nvf4 needs .block16 or .block32");
  return (kind == "mxf8f6f4" ? 1 : 2) * (size == "block16" ? 2 : 1);
}

void decode_tensor_product(Decoder& decoder, int blocks) {
  const std::string kind =
      decoder.need("kind::f16 kind::tf32 kind::f8f6f4 kind::i8 kind::mxf8f6f4 kind::mxf4 kind::mxf4nvf4")
          .substr(6);
  // These only say that a later instruction may reuse A.
  decoder.take("collector::a::fill collector::a::use collector::a::lastuse collector::a::discard");
  TensorProduct product{.kind = {.kind = kind,
                                 .blocks = blocks,
                                 .scales = kind.starts_with("mx") ? decode_scale_count(decoder, kind) : 0,
                                 .a_in_tensor_memory = decoder.operand(1).kind == Operand::Kind::address},
                        .d = decoder.address(0)};
  if (product.kind.a_in_tensor_memory) {
    product.a_address = decoder.address(1);
  } else {
    product.a_descriptor = decoder.source(1, b64);
  }
  product.b_descriptor = decoder.source(2, b64);
  product.descriptor = decoder.source(3, b32);
  std::size_t next = 4;
  if (product.kind.scales != 0) {
    product.scales_a = decoder.address(next++);
    product.scales_b = decoder.address(next++);
  } else if (decoder.operand(next).kind == Operand::Kind::vector) {
    product.disabled_lanes =
        require_count(decoder.sources(next++, b32), std::size_t{4} * blocks, "the mask of lanes");
  }
  product.adds_d = decode_condition(decoder, next++);
  if (decoder.count() > next && decoder.immediate(next) != 0) fail("a scale of the input D is not modelled");
  decoder.emit([product](Warp& warp, Mask active) -> Mask {
    for_each_issue(warp, active, product.kind.blocks, [&](const TensorIssue& issue) { product.run(issue); });
    return 0;
  });
}

struct TensorCopy {
  Address target{};
  Reg descriptor{};
  SharedFactor source{};
  std::array<int, 4> first_rows{0, 32, 64, 96};  // For each warp's lanes.

  void run(const TensorIssue& issue) const {
    std::vector<std::byte> bytes;
    const CopiedFactor copied = issue.copy(source, descriptor, issue.rank, bytes);
    const TensorArea area = issue.area(target, 128, source.depth);
    TensorMemory& memory = issue.memory();
    memory.open(issue.warp, area, issue.access(true));
    for (int lane = 0; lane < TensorMemory::lanes; ++lane) {
      const int row = first_rows[lane / 32] + lane % 32;
      for (int j = 0; j < area.columns; ++j) {
        std::memcpy(&memory.word(lane, area.column + j), &bytes[4 * (row * area.columns + j)], 4);
        memory.set_taint(lane, area.column + j,
                         copied.spoilt.has(row) ? std::optional(copied.spoilt.origin) : std::nullopt);
      }
    }
  }
};

void decode_tensor_copy(Decoder& decoder, int blocks) {
  const std::string shape = decoder.need("128x256b 128x128b 64x128b 32x128b");
  TensorCopy copy{
      .target = decoder.address(0),
      .descriptor = decoder.source(1, b64),
      .source = {
          .of_tcgen05 = true, .lines = std::stoi(shape), .depth = shape == "128x256b" ? 8 : 4, .bits = 32}};
  if (shape == "32x128b") {
    decoder.need("warpx4");
    copy.first_rows = {0, 0, 0, 0};
  } else if (shape == "64x128b") {
    copy.first_rows = decoder.need("warpx2::02_13 warpx2::01_23") == "warpx2::02_13"
                          ? std::array{0, 32, 0, 32}
                          : std::array{0, 0, 32, 32};
  }
  decoder.emit([=](Warp& warp, Mask active) -> Mask {
    for_each_issue(warp, active, blocks, [&](const TensorIssue& issue) { copy.run(issue); });
    return 0;
  });
}

void decode_tensor_commit(Decoder& decoder) {
  decoder.need("mbarrier::arrive::one");
  decoder.need("b64");
  const bool multicast = decoder.flag("multicast::cluster");
  const bool names_shared = decoder.flag("shared::cluster");
  const Address barrier = decoder.address(0);
  const Reg ranks = multicast ? decoder.source(1, b16) : Reg{};
  decoder.emit([=](Warp& warp, Mask active) -> Mask {
    const mbarrier::Arrival arrival{.completes = warp.block->extensions.get<TensorPipeline>().last};
    for (const int lane : Lanes{active}) {
      // Triton gives a shared address where a generic one belongs, of which the GPU reads only the low bits.
      const std::uint64_t given = warp.address(barrier, lane);
      const Located at = locate(names_shared || given >> 32 == 0 ? Space::shared : Space::generic, given);
      if (at.space != Space::shared)
        warp.fault(Fault::out_of_bounds, lane, "gives a barrier outside shared memory");
      if (!multicast) mbarrier::arrive(warp, lane, at.address, arrival);
      for (const int rank : Lanes{warp.u32(ranks)[lane] & 0xffff})
        mbarrier::arrive(warp, lane, in_block(at.address, rank), arrival);
    }
    return 0;
  });
}

}  // namespace

bool decode_tcgen05(Decoder& decoder) {
  if (decoder.opcode() != "tcgen05" || !decoder.has("mma cp commit")) return false;
  if (decoder.gpu().sm() != 100)
    fail("it is illegal on {}: only sm100 and sm103 have tcgen05", decoder.gpu().name);
  if (decoder.has("ws sp")) fail("the weight-stationary and sparse forms are not modelled");
  const std::string action = decoder.need("mma cp commit");
  const int blocks = decoder.need("cta_group::1 cta_group::2").back() - '0';
  decoder.instruction().taint = Taint::custom;
  if (action == "mma") {
    decode_tensor_product(decoder, blocks);
  } else if (action == "cp") {
    decode_tensor_copy(decoder, blocks);
  } else {
    decode_tensor_commit(decoder);
  }
  return true;
}

}  // namespace lastbit::ptx::matrix
