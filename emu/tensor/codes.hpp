// Access to the elements of a tensor in bulk.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>

#include "lastbit/tensor.hpp"

namespace lastbit::internal {

static_assert(std::endian::native == std::endian::little, "tensors and files are little-endian");

/// Calls `action` with a zero of the unsigned type that has this many bytes.
template <typename Action>
auto with_word_type(int bytes, const Action& action) {
  switch (bytes) {
    case 1: return action(std::uint8_t{});
    case 2: return action(std::uint16_t{});
    case 4: return action(std::uint32_t{});
    default: return action(std::uint64_t{});
  }
}

/// Elements in a mapped file need not be aligned.
template <typename Word>
Word load_word(const std::byte* base, std::int64_t index) {
  Word word = 0;
  std::memcpy(&word, base + index * std::int64_t{sizeof word}, sizeof word);
  return word;
}

template <typename Word>
void store_word(std::byte* base, std::int64_t index, Word word) {
  std::memcpy(base + index * std::int64_t{sizeof word}, &word, sizeof word);
}

/// The number of elements. Throws InputError for a negative extent, or beyond 8 axes or 2^48 elements.
[[nodiscard]] std::int64_t element_count(const Shape& shape);
[[nodiscard]] Shape row_major_strides(const Shape& shape);
[[nodiscard]] Shape unflatten(std::int64_t index, const Shape& shape);
/// The unsigned format that has this many bytes.
[[nodiscard]] Format unsigned_format(int bytes);
/// All the digits that the format has: `00ff`.
[[nodiscard]] std::string hex_code(std::uint64_t code, const Format& format);

/// Consecutive elements in row-major order, from flat index `first`.
void read_codes(const Tensor& tensor, std::int64_t first, std::span<std::uint64_t> codes);
void write_codes(Tensor& tensor, std::int64_t first, std::span<const std::uint64_t> codes);

inline constexpr std::int64_t chunk_size = 1024;

/// Calls `visit(first, codes)` on every element in row-major order, at most `chunk_size` at a time.
template <typename Visit>
void for_each_chunk(const Tensor& tensor, const Visit& visit) {
  std::array<std::uint64_t, chunk_size> buffer{};
  for (std::int64_t first = 0; first < tensor.size(); first += chunk_size) {
    const std::span<std::uint64_t> codes(buffer.data(), std::min(chunk_size, tensor.size() - first));
    read_codes(tensor, first, codes);
    visit(first, codes);
  }
}

/// A new tensor that holds `convert(index, code)` for each element.
template <typename Convert>
Tensor map_codes(const Tensor& input, const Format& format, const Convert& convert) {
  Tensor output(format, input.shape());
  for_each_chunk(input, [&](std::int64_t first, std::span<std::uint64_t> codes) {
    std::int64_t index = first;
    for (std::uint64_t& code : codes) code = convert(index++, code);
    write_codes(output, first, codes);
  });
  return output;
}

}  // namespace lastbit::internal
