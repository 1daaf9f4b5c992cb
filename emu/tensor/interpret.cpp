#include "tensor/interpret.hpp"

#include "lastbit/rounding.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"

namespace lastbit::internal {
namespace {

Tensor convert_exactly(const Tensor& tensor, const Format& to) {
  const Format from = tensor.format();
  return map_codes(tensor, to, [&](std::int64_t index, std::uint64_t code) {
    const Number number = decode(code, from);
    if (!number.is_nan() || to.has_nan()) {
      if (const Encoded encoded = encode(number, to); !encoded.inexact) return encoded.code;
    }
    fail("element {} is {}, which {} cannot hold; round the values first: lastbit cast IN -o OUT --to {}",
         bracketed(unflatten(index, tensor.shape())), to_double(code, from), to.name, to.name);
  });
}

}  // namespace

Tensor interpret(const Tensor& tensor, const Format& format) {
  const Format& from = tensor.format();
  if (from == format) return tensor;
  if (!format.is_float()) {
    const bool bits = from.kind == Format::Kind::unsigned_integer && from.bytes() == format.bytes();
    return bits ? tensor.reinterpreted(format) : convert_exactly(tensor, format);
  }
  if (from.kind == Format::Kind::signed_integer) {
    fail(
        "holds signed integers ({}), which could be values or the bits of {}; save values as floats, or bits "
        "as unsigned integers",
        from.name, format.name);
  }
  if (from.kind == Format::Kind::unsigned_integer) return tensor.reinterpreted(format);
  if (format == formats::tf32) return interpret(tensor, formats::f32).reinterpreted(format);
  return convert_exactly(tensor, format);
}

void require_codes_fit(const Tensor& tensor, const Format& format) {
  if (format.bits() >= tensor.format().bits()) return;
  for_each_chunk(tensor, [&](std::int64_t first, std::span<const std::uint64_t> codes) {
    for (std::int64_t i = 0; i < std::ssize(codes); ++i) {
      if (codes[i] >> format.bits() == 0) continue;
      fail("element {} is {:#x}, but {} has {} bits; give one element in the low bits of each word",
           bracketed(unflatten(first + i, tensor.shape())), codes[i], format.name, format.bits());
    }
  });
}

void require_float(const Format& format, std::string_view holder, std::string_view flag) {
  if (format.is_float()) return;
  constexpr std::array<std::string_view, 4> examples{"e4m3", "bf16", "f32", "f64"};
  fail(
      "{} holds {}-byte integers or bit patterns but does not say which float format they are; name it, for "
      "example {} {}",
      holder, format.bytes(), flag, examples.at(std::countr_zero(static_cast<unsigned>(format.bytes()))));
}

}  // namespace lastbit::internal
