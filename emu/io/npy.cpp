#include "io/npy.hpp"

#include <array>
#include <charconv>
#include <optional>

#include "io/byte_cursor.hpp"
#include "io/zip.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"

namespace lastbit::internal {
namespace {

constexpr std::string_view npy_magic = "\x93NUMPY";
constexpr std::string_view npy_records = "records";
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
  std::string_view type{};
  bool column_major = false;
  Shape shape{};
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
        if (take("[")) return {.type = npy_records};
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

// The text of the header, as far as the first 12 bytes of a file tell.
struct NpyHeaderPlace {
  std::size_t start = 0;
  std::size_t end = 0;
};

NpyHeaderPlace place_npy_header(std::string_view bytes) {
  if (!npy_magic.starts_with(bytes.substr(0, npy_magic.size()))) {
    fail("does not start as an .npy file does; write it again with numpy.save");
  }
  ByteCursor cursor(bytes, ".npy header");
  const int version = cursor.skip(npy_magic.size()).word<std::uint8_t>();
  if (version < 1 || version > 3) fail("has .npy version {}; versions 1 to 3 can be read", version);
  cursor.skip(1);
  const std::size_t length = version == 1 ? cursor.word<std::uint16_t>() : cursor.word<std::uint32_t>();
  if (length > max_npy_header) {
    fail("claims a header of {} bytes, and the limit is {}; write it again", length, max_npy_header);
  }
  const std::size_t start = bytes.size() - cursor.rest().size();
  return {.start = start, .end = start + length};
}

NpyHeader read_npy_header(std::string_view bytes) {
  const auto [start, end] = place_npy_header(bytes);
  return NpyHeaderParser(ByteCursor(bytes, ".npy header").skip(start).take(end - start)).parse();
}

std::optional<Format> npy_format(std::string_view type) {
  if (type.find_first_of("<>|=") == 0) type.remove_prefix(1);
  const auto* found = std::ranges::find(npy_types, type, &NpyType::code);
  return found == npy_types.end() ? std::nullopt : std::optional(found->format);
}

TensorInfo describe_npy(std::string_view bytes) {
  const NpyHeader header = read_npy_header(bytes);
  (void)element_count(header.shape);
  return {.type = printable(header.type), .format = npy_format(header.type), .shape = header.shape};
}

Tensor read_npy(const InputFile& file) {
  const NpyHeader header = read_npy_header(file.bytes);
  if (header.type == npy_records) fail("holds records with named fields; save one field as a plain array");
  const std::optional<Format> format = npy_format(header.type);
  if (!format) {
    fail("holds NumPy type '{}'; save floats, or bit patterns as unsigned integers", printable(header.type));
  }
  Shape strides;
  if (header.column_major && element_count(header.shape) > 0) {
    strides = row_major_strides({header.shape.rbegin(), header.shape.rend()});
    std::ranges::reverse(strides);
  }
  const std::size_t start = place_npy_header(file.bytes).end;
  const Tensor tensor = file.tensor(start, file.bytes.size() - start, *format, header.shape, strides);
  return header.type.starts_with('>') ? with_bytes_swapped(tensor) : tensor;
}

}  // namespace

bool is_npy(std::string_view bytes) { return bytes.starts_with(npy_magic); }

FileContents npy_contents(const InputFile& file) {
  return {.entries = {{.describe = [file] { return describe_npy(file.bytes); },
                       .read = [file] { return read_npy(file); }}}};
}

FileContents npz_contents(const InputFile& file) {
  FileContents contents;
  for (const ZipMember& member : zip_members(file)) {
    // macOS adds a shadow of each file to the archives that it makes.
    if (!member.name.ends_with(".npy") || member.name.starts_with("__MACOSX/")) continue;
    contents.entries.push_back({.key = std::string(member.name.substr(0, member.name.size() - 4)),
                                .describe =
                                    [member] {
                                      return describe_npy(
                                          member.head(place_npy_header(member.head(12).bytes).end).bytes);
                                    },
                                .read = [member] { return read_npy(member.read()); }});
  }
  if (contents.entries.empty()) {
    fail("is a zip archive of neither NumPy nor PyTorch; unpack it, or export a spreadsheet as CSV");
  }
  return contents;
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
