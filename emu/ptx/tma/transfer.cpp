#include "ptx/tma/transfer.hpp"

#include "lastbit/rounding.hpp"
#include "support/fail.hpp"
#include "tensor/codes.hpp"

namespace lastbit::ptx::tma {
namespace {

constexpr std::size_t swizzle_unit = 16;

// NVIDIA does not say which NaN it fills with. Repeated, this is one in every float format that a map has.
constexpr std::uint16_t filling_nan = 0x7ff7;

void load_row(Warp& warp, int lane, const TensorMap& map, const BoxRow& row, std::span<std::byte> bytes) {
  for (std::int64_t i = 0; i < std::ssize(bytes) / 2 && row.last - row.first < std::ssize(bytes); ++i)
    internal::store_word<std::uint16_t>(bytes.data(), i, map.fill_mode != 0 ? filling_nan : 0);
  if (row.first >= row.last) return;
  const auto size = static_cast<std::size_t>(row.last - row.first);
  std::memcpy(&bytes[row.first], read_global(warp, row.address + row.first, size, {.lane = lane}).data, size);
  if (map.format() != formats::tf32) return;
  // As the preset cutlass3 assumes.
  for (std::int64_t i = row.first / 4; i < row.last / 4; ++i) {
    const Number value = decode(internal::load_word<std::uint32_t>(bytes.data(), i), formats::f32);
    internal::store_word(bytes.data(), i, static_cast<std::uint32_t>(encode(value, formats::tf32).code));
  }
}

}  // namespace

void Delivery::to(Warp& warp, Located target, const Reduction& reduction, Access access) const {
  if (!reduction.combine) {
    write_memory(warp, target, data, size, access);
  } else {
    if (target.space == Space::global) take_turn(warp);
    access.strong = true;
    const std::byte* old = read_memory(warp, target, size, access).data;
    std::vector<std::byte> combined(size);
    internal::with_word_type(reduction.element_bytes, [&]<typename Word>(Word) {
      for (std::int64_t i = 0; i < static_cast<std::int64_t>(size / sizeof(Word)); ++i) {
        const std::uint64_t result =
            (*reduction.combine)(internal::load_word<Word>(old, i), internal::load_word<Word>(data, i), 0,
                                 target.space == Space::global);
        internal::store_word(combined.data(), i, static_cast<Word>(result));
      }
    });
    write_memory(warp, target, combined.data(), size, access);
  }
  for (std::size_t i = 0; suspect && i < size; ++i) {
    const std::optional<std::uint32_t> origin = shared_taint(warp, source + i, 1);
    if (origin && target.space == Space::global)
      fault_tainted(warp, access.lane, *origin, "reaches global memory");
    if (origin) taint_shared(warp, target.address + i, 1, *origin);
  }
}

Box::Box(Warp& warp, int lane, std::uint64_t map_address, std::span<const std::int32_t> coordinates,
         bool four_rows) {
  if (locate(Space::generic, map_address).space != Space::global)
    internal::fail(
        "its tensor map must be a __grid_constant__ parameter, or lie in constant or global memory");
  std::memcpy(static_cast<void*>(&map),
              read_global(warp, map_address, sizeof map, {.lane = lane, .align = 64}).data, sizeof map);
  map.require_valid();
  const int rank = four_rows ? 2 : static_cast<int>(coordinates.size());
  if (map.rank() != rank) internal::fail("it is for {} axes, and its tensor map has {}", rank, map.rank());
  if (std::int64_t{coordinates[0]} * map.format().bits() % 128 != 0) {
    warp.fault(Fault::misaligned, lane,
               fmt::format("starts a box at element {} of a row; that must be a multiple of 16 bytes",
                           coordinates[0]));
  }
  const auto limit = static_cast<std::int64_t>(warp.block->shared.size());
  if (!four_rows) {
    rows = box_rows(map, coordinates, limit);
    return;
  }
  if (map.box[1] != 1) internal::fail("the box of its tensor map has {} rows, and must have one", map.box[1]);
  for (const std::int32_t row : coordinates.subspan(1))
    rows.push_back(box_rows(map, std::array{coordinates[0], row}, limit)[0]);
}

std::vector<std::byte> Box::load(Warp& warp, int lane, std::uint32_t shared) const {
  std::vector<std::byte> bytes(size());
  std::vector<std::byte> row(map.global_bytes(map.box[0]));
  const std::size_t piece = map.is_padded() ? map.global_bytes(16) : swizzle_unit;
  std::uint32_t at = shared;
  for (const BoxRow& place : rows) {
    load_row(warp, lane, map, place, row);
    for (std::size_t i = 0; i < row.size(); i += piece, at += swizzle_unit)
      std::memcpy(&bytes[map.swizzle(at) - shared], &row[i], piece);
  }
  return bytes;
}

void Box::store(Warp& warp, std::uint32_t shared, const Reduction& reduction, const Access& access) const {
  if (map.is_padded()) internal::fail("a store of padded elements is not modelled");
  const Read source = read_shared(warp, shared, size(), access);
  const std::int64_t row_bytes = map.shared_bytes(map.box[0]);
  constexpr auto unit = static_cast<std::int64_t>(swizzle_unit);
  std::vector<std::byte> row(row_bytes + unit);
  for (std::int64_t i = 0; i < std::ssize(rows); ++i) {
    const auto source_of = [&](std::int64_t byte) {
      return map.swizzle(static_cast<std::uint32_t>(shared + i * row_bytes + byte));
    };
    const std::int64_t last = rows[i].last;
    for (std::int64_t byte = rows[i].first; byte < last; byte += unit)
      std::memcpy(&row[byte], source.data + (source_of(byte) - shared), unit);
    // Unwritten bytes are looked up by their shared addresses, which the swizzle scatters.
    const std::int64_t step = source.suspect ? unit : row_bytes;
    for (std::int64_t byte = rows[i].first; byte < last; byte += step) {
      const Delivery piece{&row[byte], static_cast<std::size_t>(std::min(step, last - byte)), source_of(byte),
                           source.suspect};
      piece.to(warp, {Space::global, rows[i].address + byte}, reduction, {.lane = access.lane});
    }
  }
}

}  // namespace lastbit::ptx::tma
