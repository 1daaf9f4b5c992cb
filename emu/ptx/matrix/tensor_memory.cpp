#include "ptx/matrix/tensor_memory.hpp"

#include <algorithm>

#include "lastbit/rounding.hpp"
#include "ptx/matrix/fragment.hpp"

namespace lastbit::ptx::matrix {
namespace {

// A band of one column is one cell of the shadow, since no instruction touches less.
constexpr std::uint64_t band_cell_bytes = 16;

}  // namespace

std::vector<int> TensorArea::lanes() const {
  std::vector<int> all;
  all.reserve(height());
  for (const int band : Lanes{bands}) {
    for (int i = 0; i < 16; ++i) all.push_back(16 * band + i);
  }
  return all;
}

TensorMemory::TensorMemory()
    : words_(std::size_t{lanes} * columns),
      taints_(columns),
      shadow_(band_cell_bytes * bands * columns, false) {}

void TensorMemory::reset() {
  allocated_.reset();
  owed_.clear();
  shadow_.clear();
}

std::optional<int> TensorMemory::allocate(int count) {
  const std::bitset<columns> wanted = ~std::bitset<columns>() >> (columns - count);
  for (int first = 0; first < columns; first += count) {
    if ((allocated_ & (wanted << first)).any()) continue;
    allocated_ |= wanted << first;
    std::erase_if(owed_, [&](const Owed& owed) { return owed.area.overlaps({0xff, first, count}); });
    std::fill_n(&word(0, first), count * lanes, 0);
    for (int column = first; column < first + count; ++column) taints_[column].fill({0xffff, unwritten});
    return first;
  }
  return std::nullopt;
}

bool TensorMemory::release(std::int64_t first, std::int64_t count) {
  for (std::int64_t column = first; column < first + count; ++column) {
    if (column >= columns || !allocated_[column]) return false;
    allocated_[column] = false;
  }
  return true;
}

void TensorMemory::check(Warp& warp, const TensorArea& area, const TensorAccess& access) {
  const std::string_view verb = access.writes ? "writes" : "reads";
  for (int column = area.column; column < area.column + area.columns; ++column) {
    if (column < columns && allocated_[column]) continue;
    warp.fault(Fault::out_of_bounds, access.lane,
               fmt::format("{} column {} of tensor memory, which is not allocated", verb, column));
  }
  const Cluster& cluster = *warp.cluster;
  if (!cluster.checks()) return;
  Clock clock = warp.clock;
  clock.raise(access.follows);
  const Visit visit{.stamp = {.epoch = access.until,
                              .pc = warp.at & 0x1fffff,
                              .writes = access.writes,
                              .warp = cluster.first_warp + warp.agent},
                    .clock = &clock,
                    .first_warp = cluster.first_warp,
                    .warps = cluster.warps};
  for (const int band : Lanes{area.bands}) {
    const std::optional<Conflict> conflict = shadow_.visit(band_cell_bytes * (band * columns + area.column),
                                                           band_cell_bytes * area.columns, visit);
    if (!conflict) continue;
    warp.fault(Fault::race, access.lane,
               fmt::format("{} column {} of tensor memory, and no wait orders that after the {} at {}", verb,
                           conflict->offset / band_cell_bytes % columns,
                           conflict->earlier.writes != 0 ? "write" : "read",
                           cluster.program->place_of(conflict->earlier.pc)));
  }
}

void TensorMemory::open(Warp& warp, const TensorArea& area, const TensorAccess& access) {
  check(warp, area, access);
  settle_area(warp.cluster->extensions.get<ClusterQueue>().queue, area);
}

std::optional<std::uint32_t> TensorMemory::taint(const Warp& warp, int lane, int column) const {
  const BandTaint& band = taints_[column][lane / 16];
  if (!has_lane(band.lanes, lane % 16) || !warp.cluster->checks()) return std::nullopt;
  return band.origin == unwritten ? warp.at : band.origin;
}

void TensorMemory::set_taint(int lane, int column, std::optional<std::uint32_t> origin) {
  BandTaint& band = taints_[column][lane / 16];
  band.lanes =
      static_cast<std::uint16_t>(origin ? band.lanes | bit_of(lane % 16) : band.lanes & ~bit_of(lane % 16));
  if (origin) band.origin = *origin;
}

bool TensorMemory::has_taint(const TensorArea& area) const {
  for (int column = area.column; column < area.column + area.columns; ++column) {
    for (const int band : Lanes{area.bands}) {
      if (taints_[column][band].lanes != 0) return true;
    }
  }
  return false;
}

void TensorMemory::clear_taint(const TensorArea& area) {
  for (int column = area.column; column < area.column + area.columns; ++column) {
    for (const int band : Lanes{area.bands}) taints_[column][band].lanes = 0;
  }
}

void TensorMemory::settle_area(Queue& queue, const TensorArea& area) {
  for (Owed& owed : owed_) {
    if (!owed.area.overlaps(area)) continue;
    const std::uint64_t* code = queue.value(owed.sum).data();
    for (const int lane : owed.area.lanes()) {
      for (int j = 0; j < owed.area.columns; ++j)
        word(lane, owed.area.column + j) = static_cast<std::uint32_t>(*code++);
    }
  }
  std::erase_if(owed_, [&](const Owed& owed) { return owed.area.overlaps(area); });
}

Sum TensorMemory::sum_at(Queue& queue, const TensorArea& area, int bits) {
  const auto same = std::ranges::find(owed_, area, &Owed::area);
  if (same != owed_.end() && same->bits == bits) return same->sum;
  settle_area(queue, area);
  std::vector<std::uint64_t> codes;
  codes.reserve(static_cast<std::size_t>(area.height()) * area.columns);
  for (const int lane : area.lanes()) {
    for (int j = 0; j < area.columns; ++j)
      codes.push_back(word(lane, area.column + j) & detail::low_bits(bits));
  }
  return Queue::given(std::move(codes));
}

void TensorMemory::owe(Queue& queue, const TensorArea& area, int bits, Sum sum) {
  std::erase_if(owed_, [&](const Owed& owed) { return owed.area == area; });
  settle_area(queue, area);
  owed_.push_back({area, bits, std::move(sum)});
}

}  // namespace lastbit::ptx::matrix
