#include "ptx/run/global_memory.hpp"

#include <algorithm>

#include "ptx/run/access.hpp"
#include "support/fail.hpp"

namespace lastbit::ptx {

GlobalMemory::GlobalMemory(std::vector<Reachable> buffers, std::span<std::byte> parameters, bool checks,
                           bool concurrent)
    : parameters_{.data = parameters.data(),
                  .size = parameters.size(),
                  .address = parameter_window + parameter_start,
                  .name = "the parameters"} {
  constexpr std::uint64_t half_spacing = std::uint64_t{1} << (spacing_log2 - 1);
  constexpr std::size_t most_buffers = 100'000;
  if (buffers.size() > most_buffers) internal::fail("a launch has at most {} buffers", most_buffers);
  const auto start_of = [](const Buffer& buffer) { return reinterpret_cast<std::uintptr_t>(buffer.data); };
  std::ranges::stable_sort(buffers, {}, start_of);
  for (Reachable& buffer : buffers) {
    if (buffer.data == nullptr && buffer.size != 0) internal::fail("{} is null, and not empty", buffer.name);
    const std::uint64_t start = start_of(buffer);
    if (regions_.empty() ||
        start - regions_.back().host_address() >= std::max<std::uint64_t>(regions_.back().size, 1)) {
      // CUDA allocates at multiples of 256. A view that is not aligned to 16 stays so.
      regions_.push_back(
          {.data = static_cast<std::byte*>(const_cast<void*>(buffer.data)),
           .address = first_address + (regions_.size() << spacing_log2) + half_spacing + start % 16,
           .name = std::move(buffer.name),
           .heap = buffer.heap,
           .records_reads = std::make_unique<std::atomic<bool>>()});
    }
    Region& region = regions_.back();
    region.size = std::max<std::uint64_t>(region.size, start - region.host_address() + buffer.size);
    region.writable |= buffer.writable;
    if (!buffer.is_only_read) *region.records_reads = true;
    if (std::max<std::uint64_t>(region.size, buffer.size) >= half_spacing - 16)
      internal::fail("{} has {} GiB or more, which is too large", region.name, half_spacing >> 30);
  }
  for (Region& region : regions_) {
    if (checks && region.writable) region.shadow = std::make_unique<Shadow>(region.size + 16, concurrent);
  }
}

GlobalMemory::Place GlobalMemory::find_on_host(std::uint64_t address) const {
  // Beyond this, an address is more likely that of a buffer which was not listed.
  constexpr std::uint64_t near = 256;
  const auto after = std::ranges::upper_bound(regions_, address, {}, &Region::host_address);
  if (after != regions_.begin()) {
    const Region& region = *std::prev(after);
    if (address - region.host_address() < region.size + near)
      return {&region, address - region.host_address()};
  }
  if (after == regions_.end() || after->host_address() - address > near) return {};
  return {&*after, address - after->host_address()};
}

std::uint64_t GlobalMemory::address_of(const Buffer& buffer) const {
  const Place place = find_on_host(reinterpret_cast<std::uintptr_t>(buffer.data));
  return place.region->address + place.offset;
}

}  // namespace lastbit::ptx
