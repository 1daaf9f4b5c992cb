#include "ptx/run/local_memory.hpp"

#include <algorithm>
#include <cstring>
#include <span>

namespace lastbit::ptx {

void LocalMemory::reset(const std::vector<LocalByte>& map, bool checks) {
  size_ = map.size();
  bytes_.assign(size_ * warp_size, std::byte{});
  states_.clear();
  for (int lane = 0; checks && lane < warp_size; ++lane)
    states_.insert(states_.end(), map.begin(), map.end());
  origins_.clear();
}

void LocalMemory::copy(int lane, std::uint64_t from, std::uint64_t to, std::size_t size) {
  if (size == 0) return;
  std::memmove(at(lane, to), at(lane, from), size);
  for (std::size_t i = 0; i < size && !states_.empty(); ++i) {
    states_[index(lane, to + i)] = states_[index(lane, from + i)];
    if (states_[index(lane, to + i)] == LocalByte::tainted)
      origins_[index(lane, to + i)] = origins_.at(index(lane, from + i));
  }
}

bool LocalMemory::is_suspect(int lane, std::uint64_t offset, std::size_t size) const {
  return !states_.empty() && std::ranges::any_of(std::span(states_).subspan(index(lane, offset), size),
                                                 [](LocalByte state) { return state != LocalByte::written; });
}

std::optional<std::uint32_t> LocalMemory::taint_of(int lane, std::uint64_t offset, std::size_t size,
                                                   std::uint32_t own) const {
  const std::size_t first = index(lane, offset);
  if (states_.empty() || std::ranges::count(std::span(states_).subspan(first, size), LocalByte::written) != 0)
    return std::nullopt;
  return states_[first] == LocalByte::tainted ? origins_.at(first) : own;
}

void LocalMemory::mark_written(int lane, std::uint64_t offset, std::size_t size) {
  if (!states_.empty()) std::fill_n(&states_[index(lane, offset)], size, LocalByte::written);
}

void LocalMemory::taint(int lane, std::uint64_t offset, std::size_t size, std::uint32_t origin) {
  for (std::size_t i = index(lane, offset); i < index(lane, offset + size) && !states_.empty(); ++i) {
    states_[i] = LocalByte::tainted;
    origins_[i] = origin;
  }
}

}  // namespace lastbit::ptx
