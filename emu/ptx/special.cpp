#include "ptx/special.hpp"

#include <algorithm>
#include <array>

#include "ptx/run/grid.hpp"
#include "ptx/run/machine.hpp"

namespace lastbit::ptx {
namespace {

struct Asker {
  const Warp& warp;
  int lane;
  int axis;

  [[nodiscard]] const Launch& launch() const { return *warp.cluster->launch; }
  [[nodiscard]] std::uint64_t of(const Extent& sizes) const {
    return std::array{sizes.x, sizes.y, sizes.z}[axis];
  }
  [[nodiscard]] std::uint64_t cluster_size() const { return of(*launch().cluster); }
  [[nodiscard]] std::uint64_t block_id() const { return warp.block->id[axis]; }
};

struct SpecialRow {
  std::string_view name;
  std::uint64_t (*value)(const Asker&);
  bool has_axes = false;
  int bits = 32;
};

// A block's multiprocessor is not modelled, so all say that they are on the only one.
constexpr std::array<SpecialRow, 26> special_rows{{
    {"%tid",
     [](const Asker& a) -> std::uint64_t {
       return coordinates_of(a.warp.index * warp_size + a.lane, a.launch().block)[a.axis];
     },
     true},
    {"%ntid", [](const Asker& a) { return a.of(a.launch().block); }, true},
    {"%ctaid", [](const Asker& a) { return a.block_id(); }, true},
    {"%nctaid", [](const Asker& a) { return a.of(a.launch().grid); }, true},
    {"%clusterid", [](const Asker& a) { return a.block_id() / a.cluster_size(); }, true},
    {"%nclusterid", [](const Asker& a) { return a.of(a.launch().grid) / a.cluster_size(); }, true},
    {"%cluster_ctaid", [](const Asker& a) { return a.block_id() % a.cluster_size(); }, true},
    {"%cluster_nctaid", [](const Asker& a) { return a.cluster_size(); }, true},
    {"%cluster_ctarank", [](const Asker& a) -> std::uint64_t { return a.warp.block->rank; }},
    {"%cluster_nctarank", [](const Asker& a) -> std::uint64_t { return a.launch().cluster->count(); }},
    {"%is_explicit_cluster",
     [](const Asker& a) -> std::uint64_t { return a.launch().cluster->count() > 1 ? all_lanes : 0; }, false,
     1},
    {"%laneid", [](const Asker& a) -> std::uint64_t { return a.lane; }},
    {"%warpid", [](const Asker& a) -> std::uint64_t { return a.warp.index; }},
    {"%nwarpid", [](const Asker&) -> std::uint64_t { return 64; }},
    {"%smid", [](const Asker&) -> std::uint64_t { return 0; }},
    {"%nsmid", [](const Asker&) -> std::uint64_t { return 1; }},
    {"%gridid", [](const Asker&) -> std::uint64_t { return 1; }, false, 64},
    {"%lanemask_eq", [](const Asker& a) -> std::uint64_t { return bit_of(a.lane); }},
    {"%lanemask_lt", [](const Asker& a) -> std::uint64_t { return bit_of(a.lane) - 1; }},
    {"%lanemask_le", [](const Asker& a) -> std::uint64_t { return 2 * bit_of(a.lane) - 1; }},
    {"%lanemask_gt", [](const Asker& a) -> std::uint64_t { return ~(2 * bit_of(a.lane) - 1); }},
    {"%lanemask_ge", [](const Asker& a) -> std::uint64_t { return ~(bit_of(a.lane) - 1); }},
    {"%envreg1", [](const Asker& a) { return a.warp.cluster->grid->workspace >> 32; }},
    {"%envreg2", [](const Asker& a) { return a.warp.cluster->grid->workspace & 0xffff'ffff; }},
    {"%dynamic_smem_size", [](const Asker& a) -> std::uint64_t { return a.launch().shared; }},
    {"%total_smem_size",
     [](const Asker& a) -> std::uint64_t {
       return a.launch().shared + a.warp.cluster->program->static_shared_bytes;
     }},
}};

constexpr std::uint32_t special_axes = 3;

}  // namespace

std::optional<Special> find_special(std::string_view name) {
  const bool has_axis = name.ends_with(".x") || name.ends_with(".y") || name.ends_with(".z");
  const auto* row =
      std::ranges::find(special_rows, name.substr(0, name.size() - (has_axis ? 2 : 0)), &SpecialRow::name);
  if (row == special_rows.end() || row->has_axes != has_axis) return std::nullopt;
  const auto index = (row - special_rows.begin()) * special_axes + (has_axis ? name.back() - 'x' : 0);
  return Special{.index = static_cast<std::uint32_t>(index), .bits = row->bits};
}

bool varies_by_lane(std::uint32_t index) {
  const std::string_view name = special_rows[index / special_axes].name;
  return name == "%tid" || name.starts_with("%lane");
}

bool needs_workspace(std::uint32_t index) {
  return special_rows[index / special_axes].name.starts_with("%envreg");
}

std::uint64_t special_value(std::uint32_t index, const Warp& warp, int lane) {
  return special_rows[index / special_axes].value({warp, lane, static_cast<int>(index % special_axes)});
}

}  // namespace lastbit::ptx
