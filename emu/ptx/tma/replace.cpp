// The instructions with which a kernel builds a tensor map.
#include <algorithm>
#include <cstddef>

#include "ptx/run/access.hpp"
#include "ptx/tma/families.hpp"
#include "ptx/tma/tensor_map.hpp"

namespace lastbit::ptx::tma {
namespace {

struct MapField {
  std::string_view name;
  std::size_t offset;
  std::size_t size;  // Of one entry.
  int entries = 1;
  bool wide = false;  // Its operand is a b64.
};

constexpr std::array map_fields{
    MapField{"global_address", offsetof(TensorMap, address), 8, 1, true},
    MapField{"rank", offsetof(TensorMap, last_axis), 1},
    MapField{"box_dim", offsetof(TensorMap, box), 4, max_rank},
    MapField{"global_dim", offsetof(TensorMap, sizes), 8, max_rank},
    MapField{"global_stride", offsetof(TensorMap, strides), 8, max_rank - 1, true},
    MapField{"element_stride", offsetof(TensorMap, element_strides), 4, max_rank},
    MapField{"elemtype", offsetof(TensorMap, element_type), 1},
    MapField{"interleave_layout", offsetof(TensorMap, interleave), 1},
    MapField{"swizzle_mode", offsetof(TensorMap, swizzle_mode), 1},
    MapField{"swizzle_atomicity", offsetof(TensorMap, swizzle_atomicity), 1},
    MapField{"fill_mode", offsetof(TensorMap, fill_mode), 1},
};

void decode_replace(Decoder& decoder) {
  decoder.need("tile");
  decoder.need("b1024");
  const std::string named = decoder.take("global shared::cta");
  const Space space = named.empty() ? Space::generic : named == "global" ? Space::global : Space::shared;
  const auto* field =
      std::ranges::find_if(map_fields, [&](const MapField& one) { return decoder.flag(one.name); });
  if (field == map_fields.end()) fail("it names no field of a tensor map");
  decoder.need(field->wide ? "b64" : "b32");
  const Address map = decoder.address(0);
  const std::int64_t entry = field->entries == 1 ? 0 : decoder.immediate(1);
  if (entry < 0 || entry >= field->entries) fail("its ordinal must be from 0 to {}", field->entries - 1);
  const Reg value = decoder.source(field->entries == 1 ? 1 : 2, field->wide ? b64 : b32);
  decoder.emit([=](Warp& warp, Mask active) -> Mask {
    warp.require_untainted(value, active, "goes into a tensor map");
    for (const int lane : Lanes{active}) {
      const std::uint64_t given = warp.get(value, lane);
      const std::uint64_t stored = field->size == 1 ? std::min<std::uint64_t>(given, 255) : given;
      write_memory(warp, locate(space, warp.address(map, lane) + field->offset + entry * field->size),
                   &stored, field->size, {.lane = lane, .align = static_cast<std::uint32_t>(field->size)});
    }
    return 0;
  });
}

void decode_map_copy(Decoder& decoder) {
  for (const std::string_view word :
       {"global", "shared::cta", "tensormap::generic", "release", "cta cluster gpu sys", "sync", "aligned"})
    decoder.need(word);
  const Address to = decoder.address(0);
  const Address from = decoder.address(1);
  if (decoder.immediate(2) != sizeof(TensorMap)) fail("its size must be 128");
  decoder.instruction().aligned = true;
  decoder.emit([=](Warp& warp, Mask active) -> Mask {
    const Access access{.lane = first_lane(active), .align = 64};
    const Read map =
        read_memory(warp, locate(Space::shared, warp.address(from, access.lane)), sizeof(TensorMap), access);
    write_global(warp, warp.address(to, access.lane), map.data, sizeof(TensorMap), access);
    return 0;
  });
}

}  // namespace

bool decode_tensormap(Decoder& decoder) {
  if (decoder.opcode() != "tensormap") return false;
  decoder.require_sm(90);
  if (decoder.need("replace cp_fenceproxy") == "replace") {
    decode_replace(decoder);
  } else {
    decode_map_copy(decoder);
  }
  return true;
}

}  // namespace lastbit::ptx::tma
