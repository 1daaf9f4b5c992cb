// Instructions on registers. warp.py has checked the shapes, and made the arrays contiguous.
#include "lastbit/warp.hpp"

#include <nanobind/ndarray.h>

#include "binding.hpp"
#include "keywords.hpp"

namespace lastbit::python {
namespace {

using SharedMemory = nb::ndarray<std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

nb::dict layout_fields(const Layout& layout) {
  nb::list places;
  for (const Layout::Place& at : layout.places) {
    places.append(nb::make_tuple(at.lane, at.element, at.reg, at.bit, at.block, at.row, at.column));
  }
  nb::dict fields;
  fields["operand"] = layout.operand;
  fields["lanes"] = layout.lanes;
  fields["registers"] = layout.registers;
  fields["bits"] = layout.bits;
  fields["blocks"] = layout.blocks;
  fields["rows"] = layout.rows;
  fields["columns"] = layout.columns;
  fields["span"] = layout.span;
  fields["places"] = places;
  return fields;
}

// Spans need contiguous words that outlive them.
class Spans {
 public:
  Registers registers(const std::optional<Tensor>& tensor) {
    const std::span<const std::byte> memory = bytes(tensor, formats::u32);
    return {reinterpret_cast<const std::uint32_t*>(memory.data()), memory.size() / sizeof(std::uint32_t)};
  }

  std::span<const std::byte> bytes(const std::optional<Tensor>& tensor, const Format& words = formats::u8) {
    if (!tensor) return {};
    const Tensor exact = interpreted(*tensor, "an operand", words);
    const Tensor& kept = kept_.emplace_back(exact.is_contiguous() ? exact : exact.copy());
    return {kept.data(), static_cast<std::size_t>(kept.size() * words.bytes())};
  }

 private:
  std::vector<Tensor> kept_;
};

template <typename Write>
Tensor written_registers(int lanes, int registers, const Write& write) {
  Tensor d(formats::u32, {lanes, registers});
  const std::span words(reinterpret_cast<std::uint32_t*>(d.mutable_data()),
                        static_cast<std::size_t>(d.size()));
  run_unlocked([&] { write(words); });
  return d;
}

Tensor execute_mma(const MmaInstruction& instruction, const nb::dict& given) {
  Keywords keywords(given);
  Spans spans;
  MmaOperands operands;
  operands.a = spans.registers(keywords.get<Tensor>("a"));
  operands.b = spans.registers(keywords.get<Tensor>("b"));
  operands.c = spans.registers(keywords.get<Tensor>("c"));
  operands.metadata = spans.registers(keywords.get<Tensor>("metadata"));
  operands.scale_a.registers = spans.registers(keywords.get<Tensor>("scale_a"));
  operands.scale_b.registers = spans.registers(keywords.get<Tensor>("scale_b"));
  operands.shared = spans.bytes(keywords.get<Tensor>("shared"));
  keywords.read("sparsity_selector", operands.sparsity_selector);
  keywords.read("scale_a_byte_id", operands.scale_a.byte_id);
  keywords.read("scale_a_thread_id", operands.scale_a.thread_id);
  keywords.read("scale_b_byte_id", operands.scale_b.byte_id);
  keywords.read("scale_b_thread_id", operands.scale_b.thread_id);
  keywords.read("a_descriptor", operands.a_descriptor);
  keywords.read("b_descriptor", operands.b_descriptor);
  keywords.read("transpose_a", operands.transpose_a);
  keywords.read("transpose_b", operands.transpose_b);
  keywords.read("negate_a", operands.negate_a);
  keywords.read("negate_b", operands.negate_b);
  keywords.finish();
  return written_registers(instruction.lanes(), instruction.layout("D").registers,
                           [&](std::span<std::uint32_t> d) { instruction.execute(operands, d); });
}

constexpr int move_lanes = 32;

Tensor load_matrices(const MoveInstruction& move, nb::handle shared, nb::handle addresses) {
  Spans spans;
  const std::span<const std::byte> memory = spans.bytes(tensor_of(shared, "shared"));
  const Registers rows = spans.registers(tensor_of(addresses, "addresses", formats::u32));
  return written_registers(move_lanes, move.registers(),
                           [&](std::span<std::uint32_t> d) { move.load(memory, rows, d); });
}

void store_matrices(const MoveInstruction& move, const SharedMemory& shared, nb::handle addresses,
                    nb::handle registers) {
  Spans spans;
  move.store({reinterpret_cast<std::byte*>(shared.data()), shared.size()},
             spans.registers(tensor_of(addresses, "addresses", formats::u32)),
             spans.registers(tensor_of(registers, "registers")));
}

Tensor transpose_matrix(const MoveInstruction& move, nb::handle registers) {
  Spans spans;
  const Registers a = spans.registers(tensor_of(registers, "registers"));
  return written_registers(move_lanes, move.registers(),
                           [&](std::span<std::uint32_t> d) { move.transpose(a, d); });
}

}  // namespace

void bind_warp(nb::module_& module) {
  module.def("layout", [](std::string_view arch, std::string_view instruction, std::string_view operand,
                          int wave) { return layout_fields(layout(arch, instruction, operand, wave)); });
  nb::class_<MmaInstruction>(module, "Mma")
      .def(nb::init<std::string_view, std::string_view, int>())
      .def("unit", [](const MmaInstruction& mma) { return unit_fields(mma.unit()); })
      .def("layout", [](const MmaInstruction& mma,
                        std::string_view operand) { return layout_fields(mma.layout(operand)); })
      .def("shape",
           [](const MmaInstruction& mma, std::string_view operand) {
             return nb::make_tuple(mma.lanes(), mma.layout(operand).registers);
           })
      .def("execute", &execute_mma);
  nb::class_<MoveInstruction>(module, "Move")
      .def(nb::init<std::string_view, std::string_view>())
      .def("layout", [](const MoveInstruction& move) { return layout_fields(move.layout()); })
      .def("load", &load_matrices)
      .def("store", &store_matrices, nb::arg().noconvert(), nb::arg(), nb::arg())
      .def("transpose", &transpose_matrix);
}

}  // namespace lastbit::python
