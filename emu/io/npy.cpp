#include "io/npy.hpp"

#include <array>
#include <charconv>
#include <optional>

#include "support/fail.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"

namespace lastbit::internal {
namespace {

constexpr std::string_view npy_magic = "\x93NUMPY";
constexpr std::size_t max_npy_header = 1 << 16;

struct NpyType {
  std::string_view code;
  Format format;
};

// ml_dtypes writes its formats as V1 and V2, and e5m2 as f1. b1 is bool, which is what a comparison gives.
constexpr std::array npy_types{
    NpyType{"f2", formats::f16}, NpyType{"f4", formats::f32}, NpyType{"f8", formats::f64},
    NpyType{"u1", formats::u8},  NpyType{"u2", formats::u16}, NpyType{"u4", formats::u32},
    NpyType{"u8", formats::u64}, NpyType{"i1", formats::s8},  NpyType{"i2", formats::s16},
    NpyType{"i4", formats::s32}, NpyType{"i8", formats::s64}, NpyType{"V1", formats::u8},
    NpyType{"V2", formats::u16}, NpyType{"V4", formats::u32}, NpyType{"f1", formats::u8},
    NpyType{"b1", formats::u8},
};

struct NpyHeader {
  std::string_view type;
  bool column_major = false;
  Shape shape;
};

// Reads the Python dictionary literal that describes the array.
class NpyHeaderParser {
 public:
  explicit NpyHeaderParser(std::string_view text) : rest_(text) {}

  NpyHeader parse() {
    std::optional<std::string_view> type;
    std::optional<bool> column_major;
    std::optional<Shape> shape;
    expect("{");
    while (!take("}")) {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr") {
        if (take("[")) fail("holds records with named fields; save one field as a plain array");
        type = quoted();
      } else if (key == "fortran_order") {
        column_major = take("True");
        if (!*column_major) expect("False");
      } else if (key == "shape") {
        shape = tuple();
      } else {
        fail("its .npy header has the unknown key '{}'; write it again with numpy.save", printable(key));
      }
      take(",");
    }
    if (!type || !column_major || !shape) {
      fail("its .npy header lacks descr, fortran_order or shape; write it again with numpy.save");
    }
    return {.type = *type, .column_major = *column_major, .shape = *shape};
  }

 private:
  [[noreturn]] void damaged() const {
    fail("its .npy header is damaged at '{}'; write it again with numpy.save", printable(rest_, 24));
  }

  bool take(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) damaged();
  }

  std::string_view quoted() {
    const bool single = take("'");
    if (!single) expect("\"");
    const std::size_t end = rest_.find(single ? '\'' : '"');
    if (end == std::string_view::npos) damaged();
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  Shape tuple() {
    Shape extents;
    expect("(");
    while (!take(")")) {
      const auto [end, error] =
          std::from_chars(rest_.data(), rest_.data() + rest_.size(), extents.emplace_back());
      if (error == std::errc::result_out_of_range)
        fail("the shape in its header exceeds the limit of 2^48 elements");
      if (error != std::errc{}) damaged();
      rest_.remove_prefix(end - rest_.data());
      take("L");  // Python 2 marked long integers.
      if (!take(",") && !rest_.starts_with(')')) damaged();
    }
    return extents;
  }

  std::string_view rest_;
};

Tensor with_bytes_swapped(const Tensor& tensor) {
  const int unused_bits = 64 - 8 * tensor.format().bytes();
  return map_codes(tensor, tensor.format(),
                   [&](std::int64_t, std::uint64_t code) { return __builtin_bswap64(code) >> unused_bits; });
}

}  // namespace

bool is_npy(std::string_view bytes) { return npy_magic.starts_with(bytes.substr(0, npy_magic.size())); }

Tensor read_npy(const InputFile& file) {
  const auto require_bytes = [&](std::size_t count) {
    if (file.bytes.size() < count) fail("is truncated inside its .npy header; copy or write it again");
  };
  require_bytes(12);
  const auto* start = reinterpret_cast<const std::byte*>(file.bytes.data());
  const int version = load_word<std::uint8_t>(start, 6);
  if (version < 1 || version > 3) fail("has .npy version {}; versions 1 to 3 can be read", version);
  const std::size_t header_start = version == 1 ? 10 : 12;
  const std::size_t header_length =
      version == 1 ? load_word<std::uint16_t>(start + 8, 0) : load_word<std::uint32_t>(start + 8, 0);
  if (header_length > max_npy_header) {
    fail("claims a header of {} bytes, and the limit is {}; write it again", header_length, max_npy_header);
  }
  const std::size_t data_start = header_start + header_length;
  require_bytes(data_start);
  NpyHeader header = NpyHeaderParser(file.bytes.substr(header_start, header_length)).parse();

  const bool has_byte_order = header.type.find_first_of("<>|=") == 0;
  const auto* type = std::ranges::find(npy_types, header.type.substr(has_byte_order ? 1 : 0), &NpyType::code);
  if (type == npy_types.end()) {
    fail("holds NumPy type '{}'; save floats, or bit patterns as unsigned integers", printable(header.type));
  }
  Shape strides;
  if (header.column_major && element_count(header.shape) > 0) {
    strides = row_major_strides({header.shape.rbegin(), header.shape.rend()});
    std::ranges::reverse(strides);
  }
  const Tensor tensor =
      file.tensor(data_start, file.bytes.size() - data_start, type->format, header.shape, strides);
  return header.type.starts_with('>') ? with_bytes_swapped(tensor) : tensor;
}

void write_npy(OutputFile& file, const Tensor& tensor) {
  const int bytes = tensor.format().bytes();
  const auto* type = std::ranges::find(npy_types, tensor.format(), &NpyType::format);
  if (type == npy_types.end()) type = std::ranges::find(npy_types, unsigned_format(bytes), &NpyType::format);

  std::vector<std::string> extents;
  for (const std::int64_t extent : tensor.shape()) extents.push_back(std::to_string(extent));
  std::string header =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}", bytes == 1 ? '|' : '<',
                  type->code, join(extents), tensor.rank() == 1 ? "," : "");
  // The data starts on a multiple of 64 bytes, after 10 of preamble and a newline.
  header.append(63 - (10 + header.size()) % 64, ' ') += '\n';
  std::string preamble(npy_magic);
  preamble += {1, 0, static_cast<char>(header.size() & 0xff), static_cast<char>(header.size() >> 8)};
  file.write(preamble + header);
  file.write(tensor);
}

}  // namespace lastbit::internal
