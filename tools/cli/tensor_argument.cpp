#include "tensor_argument.hpp"

#include <algorithm>
#include <charconv>
#include <limits>

#include "lastbit/io.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"

namespace lastbit::cli {
namespace {

using internal::fail;

constexpr std::int64_t any_count = std::numeric_limits<std::int64_t>::max();

Shape parse_shape(std::string text) {
  const std::string subject = fmt::format("shape '{}' (written like 128x64)", internal::printable(text));
  std::ranges::replace(text, ',', 'x');
  Shape shape;
  for (const std::string& extent : internal::split(internal::lowercase(text), 'x')) {
    shape.push_back(parse_count(extent, subject, any_count));
  }
  return shape;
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

void TensorArgument::declare_raw(const Command& command, const std::string& shape_flag,
                                 const std::string& pitch_flag) {
  prefix = shape_flag.substr(0, shape_flag.rfind("shape"));
  command.option(shape_flag, "RxC", "Shape, as stored, if the file is a raw dump", shape);
  if (!pitch_flag.empty())
    command.option(pitch_flag, "N", "Elements from row to row in that dump", leading_dimension);
}

void TensorArgument::declare_optional(const Command& command, const std::string& flag,
                                      const std::string& help, const std::string& pitch_flag) {
  command.option(flag, "PATH[:KEY]", help, source);
  declare_raw(command, flag + "-shape", pitch_flag);
}

bool TensorArgument::is_described() const { return shape || leading_dimension; }

Tensor TensorArgument::load(const std::optional<Format>& format,
                            const std::optional<Format>& raw_format) const {
  LoadOptions options{.format = format || !shape ? format : raw_format};
  if (shape) options.shape = parse_shape(*shape);
  if (leading_dimension)
    options.leading_dimension = parse_count(*leading_dimension, "leading dimension", any_count);
  return lastbit::load(source, options);
}

std::optional<Tensor> TensorArgument::load_if_given(const std::optional<Format>& format,
                                                    const std::optional<Format>& raw_format) const {
  if (!source.empty()) return load(format, raw_format);
  if (is_described())
    fail("a flag describes the file of {}, which is not given", prefix.substr(0, prefix.size() - 1));
  return std::nullopt;
}

}  // namespace lastbit::cli
