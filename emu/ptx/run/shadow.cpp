#include "ptx/run/shadow.hpp"

#include <algorithm>
#include <cstring>
#include <mutex>

namespace lastbit::ptx {
namespace {

constexpr std::uint64_t cell_bytes = 16;
constexpr std::uint64_t page_bytes = 4096;
constexpr std::uint64_t page_cells = page_bytes / cell_bytes;
constexpr std::uint32_t cell_parts = 4;

// Two readers are enough to see that a write lacks a barrier, since at most one of them is the writer. Strong
// writes count among them, because any number of those may be unordered too.
struct Cell {
  Stamp write{};
  std::array<Stamp, 2> others{};
  std::uint32_t parts = 0;  // If it is split: 1 + the index of its four quarters.
};

// The lane that has the byte so far into what the stamp describes.
Stamp moved_by(Stamp stamp, std::uint64_t bytes) {
  if (stamp.lane_log2 < 7) stamp.lane = (stamp.lane + (bytes >> stamp.lane_log2)) % 32;
  return stamp;
}

class Visitor {
 public:
  Visitor(const Visit& visit, std::uint64_t start, std::uint64_t end)
      : visit_(visit), start_(start), end_(end) {}

  std::optional<Conflict> conflict{};
  std::vector<std::array<Cell, cell_parts>>* quarters = nullptr;
  std::vector<std::uint32_t>* unused = nullptr;

  void enter(Cell& cell, std::uint64_t at, std::uint64_t size) {
    if (cell.parts == 0 && at >= start_ && at + size <= end_) [[likely]] {
      return whole(cell, at, size);
    }
    cell = enter_parts(cell, at, size);
  }

 private:
  [[nodiscard]] bool is_plain_write() const { return visit_.stamp.writes != 0 && visit_.stamp.strong == 0; }

  [[nodiscard]] bool is_ordered(const Stamp& earlier) const {
    if (earlier.epoch.time == 0) return true;
    if (earlier.warp - visit_.first_warp < visit_.warps) return visit_.clock->covers(earlier.epoch);
    return visit_.clock->horizon != 0 && was_released(earlier);
  }

  [[nodiscard]] bool was_released(const Stamp& earlier) const {
    // Whoever has looked at another cluster's atomics may have seen this one.
    if (earlier.strong != 0) return true;
    const auto log = visit_.releases->find(earlier.warp);
    if (log == visit_.releases->end()) return false;
    const auto first = std::ranges::lower_bound(log->second, earlier.epoch.time, {},
                                                [](const auto& entry) { return entry[0]; });
    return first != log->second.end() && (*first)[1] <= visit_.clock->horizon;
  }

  void report(const Stamp& earlier, std::uint64_t at, std::uint64_t into = 0) {
    if (!conflict) conflict = {.earlier = moved_by(earlier, into), .offset = at + into};
  }

  // Of two unordered writes. Returns whether the cell can stay as it is.
  bool meets_write(Cell& cell, std::uint64_t at, std::uint64_t size) {
    std::uint64_t equal = 0;
    if (visit_.before != nullptr) {
      const std::byte* before = visit_.before + (at - start_);
      equal = std::mismatch(before, before + size, visit_.after + (at - start_)).first - before;
    }
    if (equal < size) {
      report(cell.write, at, equal);
      return false;
    }
    if (visit_.stamp.epoch.agent >= visit_.warps || cell.write.epoch.agent >= visit_.warps) return false;
    cell.write.agreed = 1;
    return true;
  }

  void whole(Cell& cell, std::uint64_t at, std::uint64_t size) {
    const Stamp& own = visit_.stamp;
    if (!is_ordered(cell.write)) [[unlikely]] {
      if (own.writes != 0) {
        if (meets_write(cell, at, size)) return;
      } else if (cell.write.agreed == 0) {
        report(cell.write, at);
      }
    }
    for (const Stamp& other : cell.others) {
      if ((own.writes | other.writes) != 0 && (own.strong & other.strong) == 0 && !is_ordered(other))
        report(other, at);
    }
    if (!visit_.leaves_stamp) return;
    const Stamp stamp = moved_by(own, at - start_);
    if (is_plain_write()) {
      cell = {.write = stamp};
      return;
    }
    const Stamp& first = cell.others[0];
    const bool supersedes =
        first.writes <= own.writes &&
        ((first.warp == own.warp && first.epoch.agent == own.epoch.agent) || is_ordered(first));
    Stamp& slot = cell.others[supersedes ? 0 : 1];
    // A strong read races with less than anything else does.
    if (own.strong == 0 || own.writes != 0 || slot.epoch.time == 0 || (slot.strong != 0 && slot.writes == 0))
      slot = stamp;
  }

  std::uint32_t split(const Cell& cell, std::uint64_t part_bytes) {
    if (unused->empty()) {
      quarters->emplace_back();
      unused->push_back(static_cast<std::uint32_t>(quarters->size()));
    }
    const std::uint32_t parts = unused->back();
    unused->pop_back();
    for (std::uint32_t i = 0; i < cell_parts; ++i) {
      const std::uint64_t bytes = i * part_bytes;
      (*quarters)[parts - 1][i] = {
          .write = moved_by(cell.write, bytes),
          .others = {moved_by(cell.others[0], bytes), moved_by(cell.others[1], bytes)}};
    }
    return parts;
  }

  // By value, since a split may move the quarters.
  Cell enter_parts(Cell cell, std::uint64_t at, std::uint64_t size) {
    const std::uint64_t part_bytes = size / cell_parts;
    if (cell.parts == 0) cell.parts = split(cell, part_bytes);
    bool joins = is_plain_write() && at >= start_ && at + size <= end_;
    for (std::uint32_t i = 0; i < cell_parts; ++i) {
      const std::uint64_t part_at = at + i * part_bytes;
      if (part_at >= end_ || part_at + part_bytes <= start_) continue;
      Cell* part = &(*quarters)[cell.parts - 1][i];
      if (part->parts == 0 && part_at >= start_ && part_at + part_bytes <= end_) {
        whole(*part, part_at, part_bytes);
      } else {
        const Cell entered = enter_parts(*part, part_at, part_bytes);
        part = &(*quarters)[cell.parts - 1][i];
        *part = entered;
      }
      joins = joins && part->parts == 0 && part->write.agreed == 0;
    }
    if (!joins) return cell;
    unused->push_back(cell.parts);
    return {.write = moved_by(visit_.stamp, at - start_)};
  }

  const Visit& visit_;
  std::uint64_t start_;
  std::uint64_t end_;
};

}  // namespace

struct Shadow::Page {
  std::mutex lock;
  bool is_stale = false;
  std::array<Cell, page_cells> cells{};
  std::vector<std::array<Cell, cell_parts>> quarters;
  std::vector<std::uint32_t> unused;
  std::vector<std::uint32_t> tickets;
};

Shadow::Shadow(std::uint64_t bytes, bool concurrent)
    : pages_(bytes / page_bytes + 1), concurrent_(concurrent) {}

Shadow::~Shadow() {
  for (const std::atomic<Page*>& page : pages_) delete page.load();
}

void Shadow::clear() {
  for (const std::atomic<Page*>& slot : pages_) {
    if (Page* page = slot.load()) page->is_stale = true;
  }
}

Shadow::Page& Shadow::page_at(std::uint64_t offset) {
  std::atomic<Page*>& slot = pages_[offset / page_bytes];
  Page* page = slot.load(std::memory_order_acquire);
  if (page == nullptr) [[unlikely]] {
    auto made = std::make_unique<Page>();
    if (slot.compare_exchange_strong(page, made.get())) page = made.release();
  }
  if (page->is_stale) [[unlikely]] {
    page->is_stale = false;
    page->cells.fill({});
    page->quarters.clear();
    page->unused.clear();
  }
  return *page;
}

template <typename Action>
std::optional<Conflict> Shadow::visit_pages(std::uint64_t offset, std::uint64_t size, const Visit& visit,
                                            const Action& while_locked) {
  const std::uint64_t end = offset + size;
  Visitor visitor(visit, offset, end);
  for (std::uint64_t at = offset / cell_bytes * cell_bytes; at < end;) {
    Page& page = page_at(at);
    std::unique_lock lock(page.lock, std::defer_lock);
    if (concurrent_) lock.lock();
    visitor.quarters = &page.quarters;
    visitor.unused = &page.unused;
    const std::uint64_t stop = std::min(end, (at / page_bytes + 1) * page_bytes);
    const std::uint64_t start = std::max(at, offset);
    for (; at < stop; at += cell_bytes)
      visitor.enter(page.cells[at % page_bytes / cell_bytes], at, cell_bytes);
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

std::uint32_t& Shadow::ticket(std::uint64_t offset) {
  Page& page = page_at(offset);
  page.tickets.resize(page_cells);
  return page.tickets[offset % page_bytes / cell_bytes];
}

}  // namespace lastbit::ptx
