#include "tensor_argument.hpp"

#include <algorithm>
#include <charconv>
#include <limits>

#include "support/fail.hpp"
#include "support/text.hpp"

namespace lastbit::cli {
namespace {

using internal::fail;

constexpr std::int64_t any_count = std::numeric_limits<std::int64_t>::max();

// Offsets are often known in hex.
std::int64_t parse_offset(const std::string& text, const std::string& flag) {
  if (!text.starts_with("0x")) return parse_count(text, flag, any_count);
  std::int64_t offset = 0;
  const auto [end, error] = std::from_chars(text.data() + 2, text.data() + text.size(), offset, 16);
  if (error != std::errc{} || end != text.data() + text.size()) {
    fail("{}: '{}' is not a count of bytes", flag, internal::printable(text));
  }
  return offset;
}

// The library's messages name the flags of a command that reads one file.
std::string with_own_flags(std::string message, const std::string& prefix) {
  for (const std::string_view flag : {" --shape ", " --offset ", " --read "}) {
    for (std::size_t at = message.find(flag); at != std::string::npos; at = message.find(flag, at + 1)) {
      message.replace(at + 1, 2, prefix);
    }
  }
  return message;
}

}  // namespace

std::optional<Format> optional_format(const Text& name) {
  return name ? std::optional(parse_format(*name)) : std::nullopt;
}

std::int64_t parse_count(const std::string& text, const std::string& flag, std::int64_t limit) {
  std::int64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc{} || end != text.data() + text.size() || count < 0 || count > limit) {
    fail("{}: '{}' is not a whole number from 0 to {}", flag, internal::printable(text),
         limit == any_count ? "2^63" : std::to_string(limit));
  }
  return count;
}

Shape parse_shape(std::string text) {
  const std::string subject = fmt::format("shape '{}' (written like 128x64)", internal::printable(text));
  std::ranges::replace(text, ',', 'x');
  Shape shape;
  for (const std::string& extent : internal::split(internal::lowercase(text), 'x')) {
    shape.push_back(parse_count(extent, subject, any_count));
  }
  return shape;
}

void TensorArgument::declare_raw(const Command& command, const std::string& shape_flag,
                                 const std::string& pitch_flag) {
  prefix = shape_flag.substr(0, shape_flag.rfind("shape"));
  const Command files = command.in(Group::files);
  files.option(shape_flag, "RxC", "The shape, as stored, of a raw dump or a flat list of numbers", shape);
  if (!pitch_flag.empty())
    files.option(pitch_flag, "N", "Elements from row to row in a raw dump", leading_dimension);
  files.option(prefix + "offset", "BYTES", "Where the tensor starts in a raw dump", offset);
  files.option(prefix + "read", "WORDS", "How to read an ambiguous file: hex, bits, nearest and others",
               read);
}

void TensorArgument::declare_optional(const Command& command, const std::string& flag,
                                      const std::string& help, const std::string& pitch_flag) {
  command.option(flag, "PATH[:KEY]", help, source);
  declare_raw(command, flag + "-shape", pitch_flag);
}

bool TensorArgument::is_described() const { return shape || leading_dimension || offset || read; }

LoadOptions TensorArgument::options(const std::optional<Format>& format,
                                    const std::optional<Format>& raw_format) const {
  LoadOptions chosen{.format = format, .read = read.value_or(""), .default_format = raw_format};
  if (shape) chosen.shape = parse_shape(*shape);
  if (leading_dimension)
    chosen.leading_dimension = parse_count(*leading_dimension, "leading dimension", any_count);
  if (offset) chosen.offset = parse_offset(*offset, prefix + "offset");
  return chosen;
}

Tensor TensorArgument::load(const std::optional<Format>& format,
                            const std::optional<Format>& raw_format) const {
  try {
    return lastbit::load(source, options(format, raw_format));
  } catch (const InputError& error) {
    throw InputError(with_own_flags(error.what(), prefix));
  }
}

std::optional<Tensor> TensorArgument::load_if_given(const std::optional<Format>& format,
                                                    const std::optional<Format>& raw_format) const {
  if (!source.empty()) return load(format, raw_format);
  if (is_described())
    fail("a flag describes the file of {}, which is not given", prefix.substr(0, prefix.size() - 1));
  return std::nullopt;
}

}  // namespace lastbit::cli
