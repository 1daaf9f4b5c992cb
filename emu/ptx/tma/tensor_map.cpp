#include "ptx/tma/tensor_map.hpp"

#include <algorithm>
#include <bit>

#include "lastbit/tensor_map.hpp"
#include "support/fail.hpp"
#include "support/integer.hpp"
#include "warp/shared_tile.hpp"

namespace lastbit::ptx::tma {

using namespace internal;

namespace {

struct ElementType {
  const Format* format;  // Null for the two that flush subnormals, since no source says when they do.
  int driver_number;
  bool padded = false;
};

// By their numbers in PTX.
constexpr std::array<ElementType, 16> element_types{{{&formats::u8, 0},
                                                     {&formats::u16, 1},
                                                     {&formats::u32, 2},
                                                     {&formats::s32, 3},
                                                     {&formats::u64, 4},
                                                     {&formats::s64, 5},
                                                     {&formats::f16, 6},
                                                     {&formats::f32, 7},
                                                     {nullptr, 10},
                                                     {&formats::f64, 8},
                                                     {&formats::bf16, 9},
                                                     {&formats::tf32, 11},
                                                     {nullptr, 12},
                                                     {&formats::e2m1, 13},
                                                     {&formats::e2m1, 14, true},
                                                     {&formats::e3m2, 15, true}}};

constexpr int atoms_of_32_bytes = 1;
constexpr int atoms_of_64_bytes = 3;

void require_modelled(const TensorMap& map) {
  if (map.rank() > max_rank) fail("its rank is {}; it must be from 1 to {}", map.rank(), max_rank);
  if (map.element_type >= element_types.size()) fail("its element type is unknown");
  if (element_types[map.element_type].format == nullptr)
    fail("the types that flush subnormals are not modelled; use FLOAT32 or TFLOAT32");
  if (map.interleave != 0) fail("an interleaved layout is not modelled");
  const bool has_atoms =
      map.swizzle_atomicity == atoms_of_32_bytes || map.swizzle_atomicity == atoms_of_64_bytes;
  if (map.swizzle_mode > 3 || (map.swizzle_atomicity != 0 && (map.swizzle_mode != 3 || !has_atoms)))
    fail("its swizzle is not modelled; use none, or one of 32, 64 or 128 bytes that flips nothing");
  if (map.fill_mode > (map.format().has_infinity() ? 1 : 0))
    fail("only a tensor of f16, bf16, f32 or f64 can be filled with other than zeros, and only with NaN");
}

void require_valid_axis(const TensorMap& map, int axis, std::uint64_t alignment) {
  if (map.sizes[axis] == 0 || map.sizes[axis] > std::uint64_t{1} << 32)
    fail("axis {} has the size {}; it must be from 1 to 2^32", axis, map.sizes[axis]);
  if (map.box[axis] == 0 || map.box[axis] > 256)
    fail("its box has the size {} on axis {}; it must be from 1 to 256", map.box[axis], axis);
  if (map.element_strides[axis] == 0 || map.element_strides[axis] > 8)
    fail("axis {} has the element stride {}; it must be from 1 to 8", axis, map.element_strides[axis]);
  if (axis > 0 && (map.strides[axis - 1] % alignment != 0 || map.strides[axis - 1] >> 40 != 0)) {
    fail("axis {} has a stride of {} bytes; it must be a multiple of {} below 2^40", axis,
         map.strides[axis - 1], alignment);
  }
}

}  // namespace

void TensorMap::require_valid() const {
  about("the tensor map", [&] {
    require_modelled(*this);
    const std::uint64_t alignment = is_padded() ? 32 : 16;
    if (address % alignment != 0) fail("its address {:#x} is not a multiple of {}", address, alignment);
    for (int axis = 0; axis < rank(); ++axis) require_valid_axis(*this, axis, alignment);
    if (is_padded() && (box[0] != 128 || sizes[0] % 128 != 0))
      fail("with padded elements, a row of its box must have 128, and one of the tensor a multiple of that");
    if (box[0] * format().bits() % 128 != 0 || sizes[0] * format().bits() % 8 != 0)
      fail("a row of its box must be a multiple of 16 bytes, and one of the tensor whole bytes");
    const int span = 16 << swizzle_mode;
    if (swizzle_mode != 0 && shared_bytes(box[0]) != span) {
      fail("a row of its box has {} bytes, and its swizzle {}; {}", shared_bytes(box[0]), span,
           shared_bytes(box[0]) > span ? "it may not have more" : "fewer are not modelled");
    }
  });
}

const Format& TensorMap::format() const { return *element_types[element_type].format; }

bool TensorMap::is_padded() const { return element_types[element_type].padded; }

std::int64_t TensorMap::global_bytes(std::int64_t elements) const { return elements * format().bits() / 8; }

std::int64_t TensorMap::shared_bytes(std::int64_t elements) const {
  return is_padded() ? elements : global_bytes(elements);
}

std::uint32_t TensorMap::swizzle(std::uint32_t shared) const {
  if (swizzle_atomicity == atoms_of_32_bytes) return shared ^ ((shared >> 7 & 3) << 5);
  if (swizzle_atomicity == atoms_of_64_bytes) return shared ^ ((shared >> 7 & 1) << 6);
  return static_cast<std::uint32_t>(swizzled(shared, std::size_t{16} << swizzle_mode));
}

std::vector<BoxRow> box_rows(const TensorMap& map, std::span<const std::int32_t> corner,
                             std::int64_t shared_limit) {
  std::array<std::int64_t, max_rank> steps{};
  std::int64_t count = 1;
  for (int axis = 1; axis < map.rank(); ++axis) {
    steps[axis] = ceil_div(map.box[axis], map.element_strides[axis]);
    count *= steps[axis];
  }
  if (count * map.shared_bytes(map.box[0]) > shared_limit) {
    fail("its box has {} bytes, and shared memory only {}", count * map.shared_bytes(map.box[0]),
         shared_limit);
  }
  const std::int64_t left = corner[0];
  const std::int64_t width = map.box[0];
  const BoxRow inside{.address = map.address + static_cast<std::uint64_t>(map.global_bytes(left)),
                      .first = map.global_bytes(std::clamp<std::int64_t>(-left, 0, width)),
                      .last = map.global_bytes(std::clamp<std::int64_t>(
                          static_cast<std::int64_t>(map.sizes[0]) - left, 0, width))};
  std::vector<BoxRow> rows(count, inside);
  for (std::int64_t i = 0; i < count; ++i) {
    std::int64_t rest = i;
    for (int axis = 1; axis < map.rank(); ++axis) {
      // A negative one wraps beyond every size.
      const auto index =
          static_cast<std::uint64_t>(corner[axis] + rest % steps[axis] * map.element_strides[axis]);
      rest /= steps[axis];
      rows[i].address += index * map.strides[axis - 1];
      if (index >= map.sizes[axis]) rows[i].last = rows[i].first;
    }
  }
  return rows;
}

}  // namespace lastbit::ptx::tma

std::array<std::byte, 128> lastbit::ptx::encode_tensor_map(const TiledTensor& tensor) {
  using namespace tma;
  const std::size_t rank = tensor.sizes.size();
  if (rank == 0 || rank > max_rank || tensor.strides.size() != rank - 1 || tensor.box.size() != rank ||
      (!tensor.element_strides.empty() && tensor.element_strides.size() != rank)) {
    internal::fail(
        "a tensor map has 1 to {} axes, each with a size and a box, and all but the first with a stride",
        max_rank);
  }
  // What does not fit a field becomes a number that no choice has.
  const auto field = [](std::int64_t number) {
    return static_cast<std::uint8_t>(number < 0 || number > 255 ? 255 : number);
  };
  const auto* type = std::ranges::find(element_types, tensor.data_type, &ElementType::driver_number);
  TensorMap map{.address = tensor.address,
                .last_axis = static_cast<std::uint8_t>(rank - 1),
                .element_type = field(type - element_types.data()),
                .swizzle_mode = field(std::min(tensor.swizzle, 3)),
                .swizzle_atomicity = field(std::max(tensor.swizzle, 3) - 3),
                .interleave = field(tensor.interleave),
                .fill_mode = field(tensor.fill),
                .element_strides = {1, 1, 1, 1, 1}};
  std::ranges::copy(tensor.strides, map.strides.begin());
  std::ranges::copy(tensor.sizes, map.sizes.begin());
  std::ranges::copy(tensor.box, map.box.begin());
  std::ranges::copy(tensor.element_strides, map.element_strides.begin());
  map.require_valid();
  return std::bit_cast<std::array<std::byte, 128>>(map);
}
