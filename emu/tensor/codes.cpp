#include "tensor/codes.hpp"

#include "support/fail.hpp"
#include "support/text.hpp"

namespace lastbit::internal {
namespace {

// Calls visit(position, offset, stride, count) for each evenly spaced run among `count` elements from
// `first`.
template <typename Visit>
void for_each_run(const Tensor& tensor, std::int64_t first, std::int64_t count, const Visit& visit) {
  if (first < 0 || first > tensor.size() - count) {
    fail("index {} is outside a tensor of shape {}", first, bracketed(tensor.shape()));
  }
  if (tensor.is_contiguous()) {
    visit(0, first, 1, count);
    return;
  }
  const std::int64_t row_length = tensor.shape().back();
  for (std::int64_t position = 0; position < count;) {
    std::int64_t offset = 0;
    std::int64_t rest = first + position;
    const std::int64_t run = std::min(count - position, row_length - rest % row_length);
    for (std::size_t axis = tensor.rank(); axis-- > 0;) {
      offset += rest % tensor.shape()[axis] * tensor.strides()[axis];
      rest /= tensor.shape()[axis];
    }
    visit(position, offset, tensor.strides().back(), run);
    position += run;
  }
}

}  // namespace

std::int64_t element_count(const Shape& shape) {
  constexpr std::size_t max_rank = 8;
  constexpr std::int64_t max_elements = std::int64_t{1} << 48;
  if (shape.size() > max_rank) fail("a shape has {} axes; the limit is {}", shape.size(), max_rank);
  // Empty axes are left out of the product, so that no stride overflows either.
  std::int64_t product = 1;
  for (const std::int64_t extent : shape) {
    if (extent < 0) fail("shape {} has a negative extent", bracketed(shape));
    if (extent > max_elements / product)
      fail("shape {} exceeds the limit of 2^48 elements", bracketed(shape));
    product *= std::max<std::int64_t>(extent, 1);
  }
  return std::ranges::count(shape, 0) != 0 ? 0 : product;
}

Shape row_major_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Shape unflatten(std::int64_t index, const Shape& shape) {
  Shape position(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    position[axis] = index % shape[axis];
    index /= shape[axis];
  }
  return position;
}

Format unsigned_format(int bytes) {
  switch (bytes) {
    case 1: return formats::u8;
    case 2: return formats::u16;
    case 4: return formats::u32;
    default: return formats::u64;
  }
}

std::string hex_code(std::uint64_t code, const Format& format) {
  return fmt::format("{:0{}x}", code, (format.bits() + 3) / 4);
}

void read_codes(const Tensor& tensor, std::int64_t first, std::span<std::uint64_t> codes) {
  const std::byte* base = tensor.data();
  with_word_type(tensor.format().bytes(), [&]<typename Word>(Word) {
    for_each_run(tensor, first, std::ssize(codes),
                 [&](std::int64_t position, std::int64_t offset, std::int64_t stride, std::int64_t count) {
                   for (std::int64_t i = 0; i < count; ++i) {
                     codes[position + i] = load_word<Word>(base, offset + i * stride);
                   }
                 });
  });
}

void write_codes(Tensor& tensor, std::int64_t first, std::span<const std::uint64_t> codes) {
  std::byte* base = tensor.mutable_data();
  with_word_type(tensor.format().bytes(), [&]<typename Word>(Word) {
    for_each_run(tensor, first, std::ssize(codes),
                 [&](std::int64_t position, std::int64_t offset, std::int64_t stride, std::int64_t count) {
                   for (std::int64_t i = 0; i < count; ++i) {
                     store_word(base, offset + i * stride, static_cast<Word>(codes[position + i]));
                   }
                 });
  });
}

}  // namespace lastbit::internal
