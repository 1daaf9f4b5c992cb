// mma.sync, dense or sparse, with or without block scales.
#include "ptx/matrix/families.hpp"
#include "ptx/matrix/forms.hpp"
#include "ptx/matrix/fragment.hpp"

namespace lastbit::ptx::matrix {
namespace {

struct ScaleOperand {
  Reg data{};
  Reg byte_id{};
  Reg thread_id{};
};

struct Mma {
  std::shared_ptr<const ProductForm> form{};
  RegisterProduct product{};
  SharedFragment a{};
  SharedFragment b{};
  Reg metadata{};
  int selector = 0;
  ScaleOperand scale_a{};
  ScaleOperand scale_b{};

  Mask operator()(Warp& warp, Mask active) const {
    require_whole_warp(warp, active);
    if (form->alone) {
      run_alone(warp);
    } else if (form->spelled.scales != 0 || !product.extend(warp, *a, *b)) {
      enqueue(warp);
    }
    return 0;
  }

  static int selection(const Warp& warp, Reg reg) { return static_cast<int>(warp.get(reg, 0) & 0xffff); }

  void append_scales(Warp& warp, const ScaleOperand& scales, std::span<const int> lanes, int lines,
                     std::vector<std::byte>& bytes) const {
    const int count = form->spelled.scales;
    for (const Reg reg : {scales.data, scales.byte_id, scales.thread_id}) {
      if (warp.queued[reg.row] != 0) warp.queue->settle(warp, reg);
    }
    const int byte = selection(warp, scales.byte_id);
    const int thread = selection(warp, scales.thread_id);
    if (byte > 3 || byte % count != 0)
      fail("the byte-id of its scales is {}; it must be a multiple of {} below 4", byte, count);
    if (thread >= warp_size / lines)
      fail("the thread-id of its scales is {}; it must be below {}", thread, warp_size / lines);
    for (const int lane : lanes.subspan(static_cast<std::size_t>(thread) * lines, lines)) {
      const std::byte* first = warp.row(scales.data) + 4 * lane + byte;
      bytes.insert(bytes.end(), first, first + count);
    }
  }

  void enqueue(Warp& warp) const {
    auto& shared = warp.cluster->extensions.get<ClusterQueue>();
    const auto factor = [&](const Fragment& fragment, const ScaleOperand& scales, std::span<const int> lanes,
                            std::vector<std::byte>& bytes) {
      if (form->spelled.scales == 0) return fragment.factor(warp, bytes);
      fragment.read(warp, bytes);
      append_scales(warp, scales, lanes, fragment.packing().height(), bytes);
      return Factor{fragment.form, bytes, fragment.registers[0].row};
    };
    product.issue(warp, {factor(*a, scale_a, form->scale_lanes_a, shared.a),
                         factor(*b, scale_b, form->scale_lanes_b, shared.b), a->spoilt_lines(warp),
                         b->spoilt_lines(warp)});
  }

  static std::vector<std::uint32_t> lane_by_lane(const Warp& warp, const std::vector<Reg>& registers) {
    std::vector<std::uint32_t> words;
    words.reserve(warp_size * registers.size());
    for (int lane = 0; lane < warp_size; ++lane) {
      for (const Reg reg : registers) words.push_back(warp.u32(reg)[lane]);
    }
    return words;
  }

  void run_alone(const Warp& warp) const {
    const std::vector<std::uint32_t> of_a = lane_by_lane(warp, a->registers);
    const std::vector<std::uint32_t> of_b = lane_by_lane(warp, b->registers);
    const std::vector<std::uint32_t> of_c = lane_by_lane(warp, product.c->registers);
    MmaOperands operands{.a = of_a, .b = of_b, .c = of_c, .sparsity_selector = selector};
    if (form->spelled.sparse) operands.metadata = {warp.u32(metadata), warp_size};
    const auto scales = [&](const ScaleOperand& given) {
      return MmaOperands::Scales{{warp.u32(given.data), warp_size},
                                 selection(warp, given.byte_id),
                                 selection(warp, given.thread_id)};
    };
    if (form->spelled.scales != 0) {
      operands.scale_a = scales(scale_a);
      operands.scale_b = scales(scale_b);
    }
    const std::vector<Reg>& d = product.d->registers;
    std::vector<std::uint32_t> result(warp_size * d.size());
    form->alone->execute(operands, result);
    for (std::size_t i = 0; i < result.size(); ++i) warp.u32(d[i % d.size()])[i / d.size()] = result[i];
  }
};

ScaleOperand decode_scale_operand(Decoder& decoder, std::size_t index) {
  const Reg data = decoder.source(index, b32);
  const std::vector<Reg> ids = require_count(decoder.sources(index + 1, b16), 2, "{byte-id, thread-id}");
  return {.data = data, .byte_id = ids[0], .thread_id = ids[1]};
}

}  // namespace

bool decode_mma(Decoder& decoder) {
  if (decoder.opcode() != "mma") return false;
  const std::shared_ptr<const ProductForm> form = product_form(decoder.gpu(), decoder.spelling());
  decode_aligned(decoder);
  decoder.take_all();
  const Type& type = form->spelled.d == formats::f64 ? b64 : b32;
  const auto source = [&](std::size_t index, const ProductForm::InRegisters& operand, std::string_view name) {
    return shared_fragment(decoder,
                           {require_count(decoder.sources(index, type), operand.count, name), operand.form});
  };
  Mma mma{.form = form, .product = {.instruction = form->instruction}};
  mma.product.d =
      shared_fragment(decoder, {require_count(decoder.targets(0, type), form->d.count, "D"), form->d.form});
  mma.a = source(1, form->a, "A");
  mma.b = source(2, form->b, "B");
  mma.product.c = source(3, form->c, "C");
  std::size_t next = 4;
  if (form->spelled.sparse) {
    mma.metadata = decoder.source(next++, b32);
    mma.selector = static_cast<int>(decoder.immediate(next++));
  }
  if (form->spelled.scales != 0) {
    mma.scale_a = decode_scale_operand(decoder, next);
    mma.scale_b = decode_scale_operand(decoder, next + 2);
  }
  Instruction& instruction = decoder.instruction();
  instruction.evidence = evidence_of(form->instruction.unit->info);
  instruction.own_queued = !form->alone;
  if (form->alone) instruction.taint = Taint::cleared;
  decoder.emit(std::move(mma));
  return true;
}

}  // namespace lastbit::ptx::matrix
