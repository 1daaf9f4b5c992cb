#include "lastbit/tensor.hpp"

#include <utility>

#include "lastbit/rounding.hpp"
#include "support/fail.hpp"
#include "support/memory.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"
#include "tensor/interpret.hpp"

namespace lastbit {

using internal::bracketed;
using internal::fail;

namespace {

void require_count(const Shape& shape, std::int64_t given) {
  const std::int64_t needed = internal::element_count(shape);
  if (needed != given) fail("shape {} has {} elements, but {} were given", bracketed(shape), needed, given);
}

}  // namespace

Tensor::Tensor(const Format& format, Shape shape) {
  const std::shared_ptr<void> memory =
      internal::allocate(internal::element_count(shape) * format.bytes(),
                         fmt::format("a tensor of shape {} in {}", bracketed(shape), format.name));
  *this = view(memory.get(), format, std::move(shape), {}, memory);
}

Tensor Tensor::from_bits(const Format& format, Shape shape, const std::vector<std::uint64_t>& codes) {
  require_count(shape, std::ssize(codes));
  const Tensor words = view(codes.data(), formats::u64, std::move(shape));
  internal::require_codes_fit(words, format);
  return internal::map_codes(words, format, [](std::int64_t, std::uint64_t code) { return code; });
}

Tensor Tensor::from_values(const Format& format, Shape shape, const std::vector<double>& values) {
  require_count(shape, std::ssize(values));
  const Tensor doubles = view(values.data(), formats::f64, std::move(shape));
  return format == formats::f64 ? doubles.copy() : internal::interpret(doubles, format);
}

Tensor Tensor::view(void* data, const Format& format, Shape shape, Shape strides,
                    std::shared_ptr<const void> owner) {
  Tensor tensor =
      view(static_cast<const void*>(data), format, std::move(shape), std::move(strides), std::move(owner));
  tensor.writable_ = true;
  return tensor;
}

Tensor Tensor::view(const void* data, const Format& format, Shape shape, Shape strides,
                    std::shared_ptr<const void> owner) {
  Tensor tensor;
  tensor.size_ = internal::element_count(shape);
  if (data == nullptr && tensor.size_ > 0) fail("a view of shape {} has a null pointer", bracketed(shape));
  if (!strides.empty() && strides.size() != shape.size()) {
    fail("strides {} do not suit shape {}; give one for each axis", bracketed(strides), bracketed(shape));
  }
  tensor.format_ = format;
  tensor.strides_ = strides.empty() ? internal::row_major_strides(shape) : std::move(strides);
  tensor.shape_ = std::move(shape);
  tensor.data_ = static_cast<const std::byte*>(data);
  tensor.writable_ = false;
  tensor.owner_ = std::move(owner);
  return tensor;
}

bool Tensor::is_contiguous() const {
  std::int64_t expected = 1;
  for (std::size_t axis = rank(); axis-- > 0;) {
    if (shape_[axis] != 1 && strides_[axis] != expected) return size_ == 0;
    expected *= shape_[axis];
  }
  return true;
}

std::byte* Tensor::mutable_data() {
  if (!writable_) fail("the tensor is read-only; write to its copy()");
  return const_cast<std::byte*>(data_);
}

std::uint64_t Tensor::bits(std::int64_t index) const {
  std::uint64_t code = 0;
  internal::read_codes(*this, index, {&code, 1});
  return code;
}

double Tensor::value(std::int64_t index) const { return to_double(bits(index), format_); }

void Tensor::set_bits(std::int64_t index, std::uint64_t code) {
  if (code > detail::low_bits(format_.bits())) fail("{:#x} has more bits than {} has", code, format_.name);
  internal::write_codes(*this, index, {&code, 1});
}

Tensor Tensor::transposed() const {
  if (rank() < 2) fail("cannot transpose shape {}: it needs two axes", bracketed(shape_));
  Tensor result = *this;
  std::swap(result.shape_[rank() - 2], result.shape_[rank() - 1]);
  std::swap(result.strides_[rank() - 2], result.strides_[rank() - 1]);
  return result;
}

Tensor Tensor::slice(std::size_t axis, std::int64_t first, std::int64_t count) const {
  if (axis >= rank() || first < 0 || count < 0 || first > shape_[axis] - count) {
    fail("{} positions from {} on axis {} lie outside shape {}", count, first, axis, bracketed(shape_));
  }
  Tensor result = *this;
  result.shape_[axis] = count;
  result.size_ = internal::element_count(result.shape_);
  if (result.size_ > 0) result.data_ += first * strides_[axis] * format_.bytes();
  return result;
}

Tensor Tensor::reinterpreted(const Format& format) const {
  if (format.bytes() != format_.bytes()) {
    fail("{}-byte elements cannot be the bits of {}, which takes {}; name the format that they have",
         format_.bytes(), format.name, format.bytes());
  }
  internal::require_codes_fit(*this, format);
  Tensor result = *this;
  result.format_ = format;
  return result;
}

Tensor Tensor::copy() const {
  return internal::map_codes(*this, format_, [](std::int64_t, std::uint64_t code) { return code; });
}

}  // namespace lastbit
