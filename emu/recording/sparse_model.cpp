#include "recording/sparse_model.hpp"

#include <map>

#include "lastbit/rounding.hpp"
#include "lastbit/warp.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"
#include "tensor/interpret.hpp"

namespace lastbit::internal {
namespace {

Tensor tiles_of(const Recording& recording, const std::string& name, const Format& format,
                const Shape& shape) {
  const Tensor tensor = interpret(recording.input(name), format);
  if (tensor.shape() != shape)
    fail("'{}' is {}; it must be {}", name, bracketed(tensor.shape()), bracketed(shape));
  return tensor;
}

// In a sparse A, a place's column is that of its group, whose stored elements come in order.
std::vector<std::uint32_t> tile_registers(const Layout& layout, const Tensor& tiles, std::int64_t tile) {
  std::vector<std::uint32_t> registers(static_cast<std::size_t>(layout.lanes) * layout.registers);
  std::map<std::pair<int, int>, int> earlier;
  for (const Layout::Place& place : layout.places) {
    const int column =
        layout.span == 1 ? place.column : place.column / 2 + earlier[{place.row, place.column}]++;
    const std::uint64_t code = tiles.bits((tile * tiles.shape()[1] + place.row) * tiles.shape()[2] + column);
    registers[place.lane * layout.registers + place.reg] |= static_cast<std::uint32_t>(code << place.bit);
  }
  return registers;
}

Tensor run_sparse_tiles(const Recording& recording, const MmaInstruction& instruction) {
  const UnitInfo& unit = instruction.unit();
  const Layout& result = instruction.layout("D");
  const std::int64_t count = recording.output_shape().empty() ? 0 : recording.output_shape()[0];
  const std::int64_t k = instruction.layout("B").rows;
  const Tensor a = tiles_of(recording, "a", unit.a, {count, result.rows, k / 2});
  const Tensor b = tiles_of(recording, "b", unit.b, {count, result.columns, k}).transposed();
  const Tensor c = tiles_of(recording, "acc_init", unit.accumulator, {count, result.rows, result.columns});
  const Tensor metadata = tiles_of(recording, "metadata", formats::u32, {count, result.lanes, 1});
  Tensor output(unit.accumulator, c.shape());
  for (std::int64_t tile = 0; tile < count; ++tile) {
    std::vector<std::uint32_t> fields(result.lanes);
    for (int lane = 0; lane < result.lanes; ++lane) fields[lane] = metadata.bits(tile * result.lanes + lane);
    std::vector<std::uint32_t> d = tile_registers(result, c, tile);
    instruction.execute({.a = tile_registers(instruction.layout("A"), a, tile),
                         .b = tile_registers(instruction.layout("B"), b, tile),
                         .c = d,
                         .metadata = fields},
                        d);
    for (const Layout::Place& place : result.places) {
      output.set_bits(
          (tile * result.rows + place.row) * result.columns + place.column,
          d[place.lane * result.registers + place.reg] >> place.bit & detail::low_bits(result.bits));
    }
  }
  return output;
}

}  // namespace

CaseModel sparse_model(const Recording& recording) {
  const Case& description = recording.description();
  const MmaInstruction instruction(description.arch, description.instruction);
  if (instruction.unit().sparse_group == 0) fail("'metadata' is not modelled for a dense instruction");
  if (instruction.unit().scale_block != 0)
    fail("a sparse instruction with scales is replayed from registers only");
  return {.unit = instruction.unit(),
          .compute = [&recording, instruction] { return run_sparse_tiles(recording, instruction); }};
}

}  // namespace lastbit::internal
