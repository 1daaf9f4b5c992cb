#include "kernel_argument.hpp"

#include "io/input_file.hpp"
#include "io/numeral.hpp"
#include "lastbit/io.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"
#include "tensor_argument.hpp"

namespace lastbit::cli {
namespace {

[[noreturn]] void refuse_form() {
  internal::fail("write in:FILE, out:FILE:FORMAT:SHAPE, inout:FILE:OUTFILE, FORMAT:VALUE or bytes:FILE");
}

// From the right, since a file may have a key.
std::string take_last_field(std::string& fields) {
  const std::size_t colon = fields.rfind(':');
  if (colon == std::string::npos || colon == 0 || colon + 1 == fields.size()) refuse_form();
  std::string last = fields.substr(colon + 1);
  fields.resize(colon);
  return last;
}

Format of_whole_bytes(const Format& format) {
  if (format.bits() < 8)
    internal::fail("kernels pack {} in ways of their own; give the packed bytes as u8", format.name);
  return format;
}

std::uint64_t code_of_integer(const internal::Numeral& numeral, const Format& format, bool is_signed) {
  const std::uint64_t all = ~std::uint64_t{0} >> (64 - 8 * format.bytes());
  const std::uint64_t most = is_signed ? all / 2 + (numeral.negative ? 1 : 0) : numeral.negative ? 0 : all;
  const std::optional<std::uint64_t> magnitude = numeral.whole();
  if (!magnitude || *magnitude > most) internal::fail("the value does not fit {}", format.name);
  return numeral.negative ? 0 - *magnitude : *magnitude;
}

std::uint64_t code_of_value(const std::string& text, const Format& format) {
  // A comma would be taken for a mark between thousands.
  const auto numeral =
      text.find(',') == std::string::npos ? internal::Numeral::parse(text, '.') : std::nullopt;
  if (!numeral) internal::fail("the value is not a number");
  if (numeral->kind == internal::Numeral::Kind::bits) return code_of_integer(*numeral, format, false);
  if (!format.is_float()) return code_of_integer(*numeral, format, format.name.starts_with('s'));
  try {
    return internal::code_of_numeral(*numeral, format, {}, /*nearest=*/true);
  } catch (const InputError&) {
    internal::fail("the value does not fit {}", format.name);
  }
}

Tensor bytes_in(const std::string& path) {
  const auto file = internal::about(path, [&] { return internal::InputFile::map(path); });
  return file.tensor(0, file.bytes.size(), formats::u8, {std::ssize(file.bytes)});
}

Tensor elements_in(const std::string& source) {
  if (source.ends_with(".bin") || source.ends_with(".raw")) return bytes_in(source);
  FileInfo file{.kind = "text"};
  try {
    file = info(source);
  } catch (const InputError& error) {
    // Only a text asks how to read it, and that flag is not here.
    if (std::string_view(error.what()).find("--read") == std::string_view::npos) throw;
  }
  if (file.kind == "text" || file.kind == "hex")
    internal::fail("a text does not say how its numbers lie in memory; convert it with `lastbit cast`");
  LoadOptions options;
  // NumPy saves bf16 and fp8 as bare words, as in <V2.
  if (file.tensors.size() == 1 && !file.tensors[0].format) {
    for (const int bytes : {1, 2}) {
      if (file.tensors[0].type.ends_with(fmt::format("V{}", bytes)))
        options.format = internal::unsigned_format(bytes);
    }
  }
  return load(source, options);
}

}  // namespace

KernelArgument::KernelArgument(const std::string& text)
    : text_("--arg " + internal::printable(text, 4096)), kind_(text.substr(0, text.find(':'))) {
  internal::about(text_, [&] {
    if (kind_.size() + 1 >= text.size()) refuse_form();
    std::string rest = text.substr(kind_.size() + 1);
    if (kind_ == "out") {
      shape_ = parse_shape(take_last_field(rest));
      format_ = of_whole_bytes(parse_format(take_last_field(rest)));
      destination_ = rest;
    } else if (kind_ == "in" || kind_ == "inout" || kind_ == "bytes") {
      if (kind_ == "inout") destination_ = take_last_field(rest);
      source_ = rest;
    } else {
      format_ = of_whole_bytes(parse_format(kind_));
      code_ = code_of_value(rest, format_);
    }
  });
}

ptx::Argument KernelArgument::load() {
  return internal::about(text_, [&] {
    if (kind_ == "bytes") {
      const Tensor bytes = bytes_in(source_);
      return ptx::Argument{.bytes = {bytes.data(), bytes.data() + bytes.size()}};
    }
    if (source_.empty() && destination_.empty()) {
      ptx::Argument value = ptx::Argument::value(code_);
      value.bytes.resize(format_.bytes());
      return value;
    }
    memory_ = source_.empty() ? Tensor(format_, shape_) : elements_in(source_).copy();
    const auto size = static_cast<std::size_t>(memory_.size() * of_whole_bytes(memory_.format()).bytes());
    return ptx::Argument::pointer(
        {.data = memory_.mutable_data(), .size = size, .name = source_.empty() ? destination_ : source_});
  });
}

}  // namespace lastbit::cli
