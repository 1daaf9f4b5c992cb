#include "io/input_file.hpp"

#include "io/file_observer.hpp"
#include "io/open_file.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"

namespace lastbit::internal {

InputFile InputFile::map(const std::string& path) {
  const OpenFile opened(path);
  InputFile file = opened.map();
  if (file_observer.mapped != nullptr) file_observer.mapped(path, opened.status(), file.bytes);
  return file;
}

InputFile InputFile::part(std::string_view within) const {
  return copy_part ? copy_part(within) : InputFile{.bytes = within, .owner = owner};
}

Tensor InputFile::tensor(std::uint64_t offset, std::uint64_t length, const Format& format, const Shape& shape,
                         const Shape& strides) const {
  if (offset > bytes.size() || length > bytes.size() - offset) {
    fail("is truncated: its header places data beyond its {} bytes; copy or write it again", bytes.size());
  }
  const auto needed = static_cast<std::uint64_t>(element_count(shape) * format.bytes());
  if (needed != length) {
    fail("shape {} with {}-byte elements needs {} bytes of data, but there are {}: {}", bracketed(shape),
         format.bytes(), needed, length,
         needed > length ? "the file is truncated or the shape is wrong" : "the shape or the type is wrong");
  }
  const InputFile data = part(bytes.substr(offset, length));
  return Tensor::view(data.bytes.data(), format, shape, strides, data.owner);
}

Tensor with_bytes_swapped(const Tensor& tensor) {
  const int unused_bits = 64 - 8 * tensor.format().bytes();
  return map_codes(tensor, tensor.format(),
                   [&](std::int64_t, std::uint64_t code) { return __builtin_bswap64(code) >> unused_bits; });
}

}  // namespace lastbit::internal
