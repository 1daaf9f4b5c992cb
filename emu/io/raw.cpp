#include "io/raw.hpp"

#include "support/fail.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"

namespace lastbit::internal {
namespace {

Tensor read_raw(const InputFile& file, const LoadOptions& options) {
  if (!options.shape) {
    fail(
        "is a raw dump of {} bytes, or of no known kind; give its shape and format, for example --shape "
        "128x64 --format bf16",
        grouped(std::ssize(file.bytes)));
  }
  if (!options.format) fail("a raw file does not say its format; name it, for example --format bf16");
  const Format word = unsigned_format(options.format->bytes());
  const Shape& shape = *options.shape;
  const std::int64_t offset = options.offset.value_or(0);
  if (offset < 0 || offset > std::ssize(file.bytes)) {
    fail("offset {} lies outside its {} bytes; check it", offset, file.bytes.size());
  }

  Shape padded = shape;
  std::int64_t padding = 0;
  if (element_count(shape) > 0 && shape.size() > 1 && options.leading_dimension) {
    padded.back() = *options.leading_dimension;
    if (padded.back() < shape.back()) {
      fail("leading dimension {} is less than a row of shape {}; give {} or more", padded.back(),
           bracketed(shape), shape.back());
    }
    padding = padded.back() - shape.back();
  }
  // The last row may come with or without its padding.
  const std::int64_t whole = element_count(padded) * word.bytes();
  const std::int64_t least = whole - padding * word.bytes();
  const std::int64_t size = std::ssize(file.bytes) - offset;
  if (size < least || (size != least && size != whole && !options.offset)) {
    fail("shape {}{} in {} needs {} bytes, but there are {}{}; {}", bracketed(shape),
         padding > 0 ? fmt::format(" with leading dimension {}", padded.back()) : "", options.format->name,
         whole, size, offset > 0 ? " after the offset" : "",
         size < least ? "the file is truncated, or the shape or the format is wrong"
                      : "check the shape and the format, or say where the tensor starts with --offset BYTES");
  }
  const InputFile data = file.part(file.bytes.substr(offset, least));
  return Tensor::view(data.bytes.data(), word, shape, row_major_strides(padded), data.owner);
}

}  // namespace

FileContents raw_contents(const InputFile& file, const LoadOptions& options, const ReadWords& words) {
  const auto read = [file, options, swap = words.big_endian] {
    return swap ? with_bytes_swapped(read_raw(file, options)) : read_raw(file, options);
  };
  const auto describe = [file, options] {
    if (!options.shape) return TensorInfo{.type = "bytes", .shape = {std::ssize(file.bytes)}};
    const Tensor tensor = read_raw(file, options);
    return TensorInfo{.type = "bytes", .format = tensor.format(), .shape = tensor.shape()};
  };
  return {.entries = {{.describe = describe, .read = read}}};
}

}  // namespace lastbit::internal
