#include "exact/value_reader.hpp"

#include "exact/value.hpp"

namespace lastbit::internal {
namespace {

// Every value of a format of one or two bytes.
std::vector<float> value_table(const Format& format) {
  std::vector<float> table(std::size_t{1} << (8 * format.bytes()));
  for (std::size_t code = 0; code < table.size(); ++code)
    table[code] = static_cast<float>(value_of(decode(code, format)));
  return table;
}

}  // namespace

ValueReader::ValueReader(const Format& format) {
  if (format.bytes() == 1) table_ = value_table(format);
}

void ValueReader::read(const Matrix& matrix, std::int64_t row, std::span<double> values) const {
  const Format format = matrix.format;
  if (format.bytes() == 1 || format == formats::f16) {
    static const std::vector<float> halves = value_table(formats::f16);
    matrix.read_row(row, values, [table = (table_.empty() ? halves : table_).data()](std::uint64_t code) {
      return table[code];
    });
  } else if (format == formats::bf16 || format == formats::tf32 || format == formats::f32) {
    matrix.read_row(row, values,
                    [down = format.padding_bits, up = 23 - format.fraction_bits](std::uint64_t code) {
                      return std::bit_cast<float>(static_cast<std::uint32_t>(code >> down << up));
                    });
  } else {
    matrix.read_row(row, values, [&](std::uint64_t code) { return to_double(code, format); });
  }
}

}  // namespace lastbit::internal
