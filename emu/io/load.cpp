#include <algorithm>
#include <filesystem>

#include "io/npy.hpp"
#include "io/safetensors.hpp"
#include "lastbit/io.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"
#include "tensor/interpret.hpp"

namespace lastbit {
namespace {

using namespace internal;

struct Source {
  std::string path;
  std::optional<std::string> key;
};

// Both a path and a key may hold colons, so the longest prefix that exists is the path.
Source split_source(const std::string& source) {
  std::error_code ignored;
  if (std::filesystem::exists(source, ignored)) return {.path = source, .key = {}};
  for (std::size_t colon = source.size(); colon-- > 0;) {
    if (source[colon] == ':' && std::filesystem::exists(source.substr(0, colon), ignored)) {
      return {.path = source.substr(0, colon), .key = source.substr(colon + 1)};
    }
  }
  return {.path = source, .key = {}};
}

Tensor read_raw(const InputFile& file, const Shape& shape, const LoadOptions& options) {
  if (!options.format) fail("a raw file does not say its format; name it, for example --format bf16");
  const Format word = unsigned_format(options.format->bytes());
  if (!options.leading_dimension || shape.size() < 2 || element_count(shape) == 0) {
    return file.tensor(0, file.bytes.size(), word, shape);
  }
  Shape padded = shape;
  padded.back() = *options.leading_dimension;
  if (padded.back() < shape.back()) {
    fail("leading dimension {} is less than a row of shape {}; give {} or more", padded.back(),
         bracketed(shape), shape.back());
  }
  // The last row may come with or without its padding.
  const std::int64_t whole = element_count(padded) * word.bytes();
  const std::int64_t least = whole - (padded.back() - shape.back()) * word.bytes();
  if (std::ssize(file.bytes) != whole && std::ssize(file.bytes) != least) {
    fail("shape {} with leading dimension {} needs {} bytes, but there are {}; check both, and the format",
         bracketed(shape), padded.back(), whole, file.bytes.size());
  }
  return Tensor::view(file.bytes.data(), word, shape, row_major_strides(padded), file.owner);
}

Tensor read_stored(const Source& source, const LoadOptions& options) {
  const InputFile file = InputFile::map(source.path);
  const bool named_npy = source.path.ends_with(".npy");
  const bool named_safetensors = source.path.ends_with(".safetensors");
  // One raw file in 256 passes for safetensors, so where a shape is given the name or a key must agree.
  const bool may_be_raw = options.shape && !named_npy && !named_safetensors && !source.key;
  const bool npy = is_npy(file.bytes) && (!may_be_raw || file.bytes.size() > 8);
  if (may_be_raw && !npy) return read_raw(file, *options.shape, options);

  if (options.leading_dimension)
    fail("a leading dimension applies to raw files alone, which need a shape too");
  if (npy) {
    if (source.key) fail("an .npy file has no keys; leave out ':{}'", *source.key);
    return read_npy(file);
  }
  if (file.bytes.starts_with("PK\x03\x04")) {
    fail("is a zip archive, as .npz and .pt files are; save the tensor as .npy or safetensors");
  }
  if (named_safetensors || (!named_npy && is_safetensors(file.bytes))) {
    const Safetensors container(file);
    return source.key ? container.tensor(*source.key) : container.only_tensor();
  }
  if (named_npy) fail("does not start as an .npy file does; write it again with numpy.save");
  fail(
      "is neither .npy nor safetensors; for a raw dump give its shape and format, for example "
      "--a-shape 128x64 --format bf16");
}

}  // namespace

Tensor load(const std::string& source, const LoadOptions& options) {
  return about(source, [&] {
    const Tensor stored = read_stored(split_source(source), options);
    if (options.shape && *options.shape != stored.shape()) {
      fail("has shape {}, not the stated {}; leave the shape out", bracketed(stored.shape()),
           bracketed(*options.shape));
    }
    return options.format ? interpret(stored, *options.format) : stored;
  });
}

}  // namespace lastbit
