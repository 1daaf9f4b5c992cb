#include "ptx/matrix/packing.hpp"

#include <algorithm>

#include "lastbit/rounding.hpp"
#include "tensor/codes.hpp"

namespace lastbit::ptx::matrix {

using namespace internal;

Packing Packing::of_registers(const Layout& layout) {
  const bool of_b = layout.operand == "B";
  const int warps = layout.lanes / 32;
  Packing packing{.lines = std::vector<int>(of_b ? layout.columns : layout.rows / warps),
                  .columns = std::vector<int>(of_b ? layout.rows : layout.columns),
                  .bits = layout.bits};
  for (const Layout::Place& place : layout.places) {
    if (place.lane >= 32) break;
    const int position = layout.bits == 64 ? 64 * (place.reg / 2 * 32 + place.lane)
                                           : 32 * (place.reg * 32 + place.lane) + place.bit;
    const int line = of_b ? place.column : place.row;
    const int column = of_b ? place.row : place.column;
    if (column == 0) packing.lines[line] = position;
    if (line == 0) packing.columns[column] = position;
  }
  return packing;
}

Packing Packing::strided(int lines, int columns, int line_pitch, int column_pitch, int bits) {
  Packing packing{.lines = std::vector<int>(lines), .columns = std::vector<int>(columns), .bits = bits};
  for (int i = 0; i < lines; ++i) packing.lines[i] = i * line_pitch;
  for (int j = 0; j < columns; ++j) packing.columns[j] = j * column_pitch;
  return packing;
}

std::uint64_t Packing::read(const std::byte* bytes, int line, int column) const {
  const int position = lines[line] + columns[column];
  std::uint64_t word = 0;
  for (int i = 0; 8 * i < position % 8 + bits; ++i)
    word |= std::to_integer<std::uint64_t>(bytes[position / 8 + i]) << (8 * i);
  return (word >> (position % 8)) & detail::low_bits(bits);
}

std::vector<std::uint64_t> Packing::unpack(const std::byte* bytes) const {
  std::vector<std::uint64_t> codes(lines.size() * columns.size());
  with_word_type(bits / 8, [&]<typename Word>(Word) {
    std::uint64_t* code = codes.data();
    for (const int line : lines) {
      for (const int column : columns) *code++ = load_word<Word>(bytes + ((line + column) >> 3), 0);
    }
  });
  return codes;
}

void Packing::pack(std::span<const std::uint64_t> codes, std::byte* bytes) const {
  with_word_type(bits / 8, [&]<typename Word>(Word) {
    const std::uint64_t* code = codes.data();
    for (const int line : lines) {
      for (const int column : columns)
        store_word(bytes + ((line + column) >> 3), 0, static_cast<Word>(*code++));
    }
  });
}

}  // namespace lastbit::ptx::matrix
