#include "ptx/run/shadow.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <mutex>

#include "tensor/codes.hpp"

namespace lastbit::ptx {
namespace shadow {

constexpr std::uint64_t cell_bytes = 16;
constexpr std::uint64_t page_bytes = 4096;
constexpr std::uint64_t page_cells = page_bytes / cell_bytes;
constexpr std::uint32_t one_lane = 7;

// A bit for each of a cell's bytes.
using Bytes = std::uint16_t;
constexpr Bytes whole_cell = 0xffff;

// Two readers are enough to see that a write lacks a barrier, since at most one of them is the writer. Strong
// writes count among them, because any number of those may be unordered too. A cell that needs more stamps
// than it has is split in four, and so on down to single bytes.
struct alignas(64) Cell {
  static constexpr int write = 0;

  std::array<Stamp, 3> stamps{};
  std::array<Bytes, 3> bytes{};
  bool has_strong_write = false;  // Perhaps, among its readers.
  std::unique_ptr<std::array<Cell, 4>> parts{};
};

namespace {

int first_of(Bytes bytes) { return std::countr_zero(bytes); }
int last_of(Bytes bytes) { return 15 - std::countl_zero(bytes); }
bool is_within(Bytes part, Bytes whole) { return (part & ~whole) == 0; }

std::uint32_t lane_at(const Stamp& stamp, int byte) { return (stamp.lane + (byte >> stamp.lane_log2)) % 32; }

// Whether `stamp` names the lanes of these bytes as `other` does.
bool has_lanes_of(const Stamp& stamp, const Stamp& other, Bytes bytes) {
  const std::uint32_t lane = lane_at(other, first_of(bytes));
  if (lane_at(stamp, first_of(bytes)) != lane) return false;
  return stamp.lane_log2 == other.lane_log2 ||
         (lane_at(other, last_of(bytes)) == lane && lane_at(stamp, last_of(bytes)) == lane);
}

// Makes one stamp of two from one site and moment, if a stride gives the lanes of both.
bool merge(Stamp& kept, Bytes kept_bytes, const Stamp& added, Bytes added_bytes) {
  if (kept.pc != added.pc || kept.warp != added.warp || kept.epoch.time != added.epoch.time ||
      kept.epoch.agent != added.epoch.agent || kept.writes != added.writes || kept.agreed != added.agreed) {
    return false;
  }
  if (has_lanes_of(kept, added, added_bytes)) return true;
  Stamp both = kept;
  for (const std::uint32_t stride_log2 : {one_lane, 3U, 2U, 1U, 0U}) {
    both.lane_log2 = stride_log2 & 7;
    both.lane = (lane_at(kept, first_of(kept_bytes)) - (first_of(kept_bytes) >> stride_log2)) % 32;
    if (!has_lanes_of(both, kept, kept_bytes) || !has_lanes_of(both, added, added_bytes)) continue;
    kept = both;
    return true;
  }
  return false;
}

// The short cut for the usual case: a plain access to a whole cell, after all that the cell remembers.
class PlainVisitor {
 public:
  explicit PlainVisitor(const Visit& visit)
      : times_(visit.clock->times), first_warp_(visit.first_warp), warps_(visit.warps), own_(visit.stamp) {
    own_.lane = 0;
  }

  // Returns false, and changes nothing, in any other case. Only global memory has stamps from `Afar`.
  template <bool Writes, bool Afar>
  [[gnu::always_inline]] bool enter(Cell& cell, std::uint32_t lane) const {
    if (cell.parts || !is_past<Afar>(cell, Cell::write)) return false;
    int slot = Cell::write;
    if constexpr (Writes) {
      if (!is_past<Afar>(cell, 1) || !is_past<Afar>(cell, 2)) return false;
      cell.bytes = {};
      cell.has_strong_write = false;
    } else {
      const Stamp& first = cell.stamps[1];
      const bool is_own = first.warp == own_.warp && first.epoch.agent == own_.epoch.agent;
      slot = is_own || is_past<Afar>(cell, 1) ? 1 : 2;
      if (cell.has_strong_write) return false;
    }
    // As words, since setting one field would wait for the store of the whole.
    using Words = std::array<std::uint64_t, 2>;
    const auto own = std::bit_cast<Words>(own_);
    const auto of_lane = std::bit_cast<Words>(Stamp{.lane = 1});
    auto* to = reinterpret_cast<std::byte*>(&cell.stamps[slot]);
    for (int i = 0; i < 2; ++i) internal::store_word(to, i, own[i] + lane % 32 * of_lane[i]);
    cell.bytes[slot] = whole_cell;
    return true;
  }

 private:
  template <bool Afar>
  [[nodiscard, gnu::always_inline]] bool is_past(const Cell& cell, int slot) const {
    const Stamp& stamp = cell.stamps[slot];
    return cell.bytes[slot] == 0 ||
           ((!Afar || stamp.warp - first_warp_ < warps_) && stamp.epoch.agent < times_.size() &&
            times_[stamp.epoch.agent] >= stamp.epoch.time);
  }

  std::span<const std::uint32_t> times_;
  std::uint32_t first_warp_;
  std::uint32_t warps_;
  Stamp own_;
};

class Visitor {
 public:
  Visitor(const Visit& visit, std::uint64_t start) : visit_(visit), start_(start), own_(visit.stamp) {}

  std::optional<Conflict> conflict{};

  [[gnu::always_inline]] void enter(Cell& cell, std::uint64_t at, std::uint64_t end) {
    at_ = at;
    if (own_.lane_log2 != one_lane)
      own_.lane = (visit_.stamp.lane + (static_cast<std::int64_t>(at - start_) >> own_.lane_log2)) & 31;
    const std::uint32_t from_start = at < start_ ? whole_cell << (start_ - at) : whole_cell;
    const auto bytes =
        static_cast<Bytes>(end - at < cell_bytes ? from_start & ((1U << (end - at)) - 1) : from_start);
    cell.has_strong_write |= (own_.strong & own_.writes) != 0;
    if (cell.parts || !enter_leaf(cell, bytes)) enter_parts(cell, whole_cell, bytes);
  }

 private:
  [[nodiscard]] bool is_plain_write() const { return own_.writes != 0 && own_.strong == 0; }

  [[nodiscard]] bool is_ordered(const Stamp& earlier) const {
    if (earlier.warp - visit_.first_warp < visit_.warps) return visit_.clock->covers(earlier.epoch);
    return visit_.clock->horizon != 0 && was_released(earlier);
  }

  [[gnu::noinline]] [[nodiscard]] bool was_released(const Stamp& earlier) const {
    // Whoever has looked at another cluster's atomics may have seen this one.
    if (earlier.strong != 0) return true;
    const auto log = visit_.releases->find(earlier.warp);
    if (log == visit_.releases->end()) return false;
    const auto first = std::ranges::lower_bound(log->second, earlier.epoch.time, {},
                                                [](const auto& entry) { return entry[0]; });
    return first != log->second.end() && (*first)[1] <= visit_.clock->horizon;
  }

  [[gnu::noinline]] void report(Stamp earlier, Bytes bytes) {
    earlier.lane = lane_at(earlier, first_of(bytes)) & 31;
    if (!conflict) conflict = {.earlier = earlier, .offset = at_ + first_of(bytes)};
  }

  // For a write that is not ordered before this access. Returns whether the cell can stay as it is.
  [[gnu::noinline]] bool meet_write(Cell& cell, Bytes bytes) {
    Stamp& write = cell.stamps[Cell::write];
    Bytes clashing = bytes & cell.bytes[Cell::write];
    for (int i = 0; own_.writes != 0 && visit_.before != nullptr && i < 16; ++i) {
      const std::uint64_t into = at_ + i - start_;
      if (((clashing >> i) & 1) != 0 && visit_.before[into] == visit_.after[into]) clashing &= ~(1U << i);
    }
    if (clashing != 0 && (own_.writes != 0 || write.agreed == 0)) report(write, clashing);
    const bool is_async = own_.epoch.agent >= visit_.warps || write.epoch.agent >= visit_.warps;
    if (clashing != 0 || is_async || !is_within(bytes, cell.bytes[Cell::write])) return false;
    write.agreed = 1;
    return true;
  }

  // Whether the writer has made the very same load as that reader. See `Access::is_repeat`.
  [[nodiscard]] bool is_spare_copy(const Cell& cell, int slot, Bytes bytes) const {
    const Stamp& other = cell.stamps[slot];
    const Stamp& mine = cell.stamps[3 - slot];
    return is_within(bytes & cell.bytes[slot], cell.bytes[3 - slot]) && mine.warp == own_.warp &&
           mine.pc == other.pc && mine.writes == 0 && (mine.agreed | other.agreed) != 0 &&
           other.warp - visit_.first_warp < visit_.warps;
  }

  [[gnu::always_inline]] bool put(Cell& cell, int slot, Bytes bytes, bool may_lose) {
    if (may_lose || is_within(cell.bytes[slot], bytes)) {
      cell.stamps[slot] = own_;
      cell.bytes[slot] = bytes;
      return true;
    }
    if (!merge(cell.stamps[slot], cell.bytes[slot], own_, bytes)) return false;
    cell.bytes[slot] |= bytes;
    return true;
  }

  [[gnu::always_inline]] bool put_among_readers(Cell& cell, Bytes bytes) {
    const Stamp& first = cell.stamps[1];
    if (cell.bytes[1] == 0) return put(cell, 1, bytes, true);
    const bool is_own = first.warp == own_.warp && first.epoch.agent == own_.epoch.agent;
    // A strong read races with less than anything else does, so it displaces nothing else.
    const auto outranks = [&](const Stamp& other) {
      return own_.strong != 0 && own_.writes == 0 && (other.strong == 0 || other.writes != 0);
    };
    if (first.writes <= own_.writes && !outranks(first) && (is_own || is_ordered(first)) &&
        put(cell, 1, bytes, !is_own || first.epoch.time != own_.epoch.time)) {
      return true;
    }
    return (cell.bytes[2] != 0 && outranks(cell.stamps[2])) || put(cell, 2, bytes, false);
  }

  // Returns false if the cell has no room for the stamp.
  [[gnu::always_inline]] bool enter_leaf(Cell& cell, Bytes bytes) {
    if ((cell.bytes[Cell::write] & bytes) != 0 && !is_ordered(cell.stamps[Cell::write]) &&
        meet_write(cell, bytes))
      return true;
    for (const int slot : {1, 2}) {
      const Stamp& other = cell.stamps[slot];
      if ((cell.bytes[slot] & bytes) == 0 || (own_.writes | other.writes) == 0 || is_ordered(other)) continue;
      if (is_spare_copy(cell, slot, bytes)) continue;
      if ((own_.strong & other.strong) == 0) {
        report(other, cell.bytes[slot] & bytes);
      } else if (visit_.depends_on_order != nullptr && own_.writes != other.writes) {
        *visit_.depends_on_order = true;
      }
    }
    if (!visit_.leaves_stamp) return true;
    if (!is_plain_write()) return put_among_readers(cell, bytes);
    cell.bytes[1] &= ~bytes;
    cell.bytes[2] &= ~bytes;
    return put(cell, Cell::write, bytes, false);
  }

  [[gnu::noinline]] void enter_parts(Cell& cell, Bytes span, Bytes bytes) {
    const int part_size = span == whole_cell ? 4 : 1;
    const auto span_of = [&](int part) {
      return static_cast<Bytes>(((1U << part_size) - 1) << (first_of(span) + part * part_size));
    };
    if (!cell.parts) {
      cell.parts = std::make_unique<std::array<Cell, 4>>();
      for (int i = 0; i < 4; ++i) {
        (*cell.parts)[i].stamps = cell.stamps;
        for (int slot = 0; slot < 3; ++slot) (*cell.parts)[i].bytes[slot] = cell.bytes[slot] & span_of(i);
      }
    }
    bool joins = is_plain_write() && bytes == span;
    for (int i = 0; i < 4; ++i) {
      Cell& part = (*cell.parts)[i];
      const Bytes own = bytes & span_of(i);
      if (own != 0 && (part.parts || !enter_leaf(part, own))) enter_parts(part, span_of(i), own);
      joins = joins && !part.parts && part.stamps[Cell::write].agreed == 0;
    }
    if (joins) cell = {.stamps = {own_}, .bytes = {bytes}};
  }

  const Visit& visit_;
  std::uint64_t start_;
  std::uint64_t at_ = 0;  // The start of the cell.
  Stamp own_;
};

}  // namespace
}  // namespace shadow

struct Shadow::Page {
  std::array<shadow::Cell, shadow::page_cells> cells{};
  std::mutex lock;
  std::uint64_t used = 0;  // The cells beyond so many are empty.
  std::vector<std::uint32_t> tickets;
};

Shadow::Shadow(std::uint64_t bytes, bool concurrent)
    : pages_(bytes / shadow::page_bytes + 1), concurrent_(concurrent) {}

Shadow::~Shadow() {
  for (const std::atomic<Page*>& page : pages_) delete page.load();
}

void Shadow::clear() {
  for (const std::atomic<Page*>& slot : pages_) {
    Page* page = slot.load();
    for (; page != nullptr && page->used > 0; --page->used) {
      page->cells[page->used - 1].bytes = {};
      page->cells[page->used - 1].has_strong_write = false;
      page->cells[page->used - 1].parts.reset();
    }
  }
}

inline Shadow::Page& Shadow::page_at(std::uint64_t offset) {
  std::atomic<Page*>& slot = pages_[offset / shadow::page_bytes];
  Page* page = slot.load(std::memory_order_acquire);
  if (page == nullptr) [[unlikely]] {
    auto made = std::make_unique<Page>();
    if (slot.compare_exchange_strong(page, made.get())) page = made.release();
  }
  return *page;
}

template <typename Action>
std::optional<Conflict> Shadow::visit_pages(std::uint64_t offset, std::uint64_t size, const Visit& visit,
                                            const Action& while_locked) {
  using namespace shadow;
  const std::uint64_t end = offset + size;
  Visitor visitor(visit, offset);
  const PlainVisitor plain(visit);
  const Stamp own = visit.stamp;
  const bool is_plain = size >= cell_bytes && own.strong == 0 && visit.leaves_stamp;
  const auto enter_plainly = [&](Cell& cell, std::uint64_t at) {
    if (!is_plain || at < offset || at + cell_bytes > end) return false;
    const auto lane = static_cast<std::uint32_t>(
        own.lane + (own.lane_log2 == one_lane ? 0 : (at - offset) >> own.lane_log2));
    return own.writes != 0 ? plain.enter<true, true>(cell, lane) : plain.enter<false, true>(cell, lane);
  };
  for (std::uint64_t at = offset / cell_bytes * cell_bytes; at < end;) {
    Page& page = page_at(at);
    std::unique_lock lock(page.lock, std::defer_lock);
    if (concurrent_) lock.lock();
    const std::uint64_t start = std::max(at, offset);
    const std::uint64_t stop = std::min(end, (at / page_bytes + 1) * page_bytes);
    page.used = std::max(page.used, (stop - 1) % page_bytes / cell_bytes + 1);
    for (; at < stop; at += cell_bytes) {
      Cell& cell = page.cells[at % page_bytes / cell_bytes];
      if (!enter_plainly(cell, at)) visitor.enter(cell, at, end);
    }
    while_locked(start - offset, stop - start);
  }
  return visitor.conflict;
}

std::optional<Conflict> Shadow::visit(std::uint64_t offset, std::uint64_t size, const Visit& visit) {
  return visit_pages(offset, size, visit, [](std::uint64_t, std::uint64_t) {});
}

std::optional<Conflict> Shadow::store(std::uint64_t offset, std::uint64_t size, const Visit& visit,
                                      std::byte* to, bool& changed) {
  return visit_pages(offset, size, visit, [&](std::uint64_t into, std::uint64_t bytes) {
    if (std::memcmp(to + into, visit.after + into, bytes) == 0) return;
    std::memmove(to + into, visit.after + into, bytes);
    changed = true;
  });
}

template <bool Writes>
std::size_t Shadow::visit_cells_to(std::span<const std::uint32_t> addresses, std::uint32_t base,
                                   const Visit& visit, std::uint32_t lane_step) {
  using namespace shadow;
  const PlainVisitor plain(visit);
  std::uint32_t lane = visit.stamp.lane;
  for (const std::uint32_t* next = addresses.data(); next != std::to_address(addresses.end());) {
    const std::uint32_t start = *next / page_bytes * page_bytes;
    Page& page = page_at(start - base);
    page.used = page_cells;
    for (; next != std::to_address(addresses.end()) && *next - start < page_bytes;
         ++next, lane += lane_step) {
      if (!plain.enter<Writes, false>(page.cells[(*next - start) / cell_bytes], lane))
        return next - addresses.data();
    }
  }
  return addresses.size();
}

std::size_t Shadow::visit_cells(std::span<const std::uint32_t> addresses, std::uint32_t base,
                                const Visit& visit, bool by_lanes) {
  return visit.stamp.writes != 0 ? visit_cells_to<true>(addresses, base, visit, by_lanes ? 1 : 0)
                                 : visit_cells_to<false>(addresses, base, visit, by_lanes ? 1 : 0);
}

std::uint32_t& Shadow::ticket(std::uint64_t offset) {
  Page& page = page_at(offset);
  page.tickets.resize(shadow::page_cells);
  return page.tickets[offset % shadow::page_bytes / shadow::cell_bytes];
}

}  // namespace lastbit::ptx
