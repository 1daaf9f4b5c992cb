#include "support/memory.hpp"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "support/fail.hpp"
#include "support/integer.hpp"
#include "support/text.hpp"

namespace lastbit::internal {
namespace {

constexpr std::int64_t mebibyte = 1 << 20;

// The kernel overcommits, so beyond these limits an allocation may succeed and the process be killed later.
std::int64_t memory_limit() {
  std::int64_t limit = std::int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  if (rlimit cap{}; getrlimit(RLIMIT_AS, &cap) == 0 && cap.rlim_cur < static_cast<rlim_t>(limit)) {
    limit = static_cast<std::int64_t>(cap.rlim_cur);
  }
  for (const char* path : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (std::int64_t cap = 0; std::ifstream(path) >> cap) limit = std::min(limit, cap);
  }
  return limit;
}

// Faulting in small pages can take as long as a cast that fills them. It is only advice, so it may fail.
void prefer_huge_pages([[maybe_unused]] void* memory, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr std::size_t huge_page = 2 * mebibyte;
  // The advice outlives a block that lies in malloc's heap, which then takes more memory than it uses.
  if (bytes < 2 * huge_page) return;
  if (std::align(huge_page, huge_page, memory, bytes) != nullptr) {
    madvise(memory, bytes - bytes % huge_page, MADV_HUGEPAGE);
  }
#endif
}

}  // namespace

std::shared_ptr<void> allocate(std::int64_t bytes, std::string_view purpose) {
  const bool too_large = bytes > 16 * mebibyte && bytes > memory_limit();
  // calloc leaves pages untouched until they are used, which new[] with zeroing does not.
  void* memory = too_large ? nullptr : std::calloc(std::max<std::size_t>(bytes, 1), 1);
  if (memory == nullptr) {
    fail("{} needs {} MiB, and this process may use {} MiB of memory in all; work on a part at a time",
         purpose, grouped(ceil_div(bytes, mebibyte)), grouped(memory_limit() / mebibyte));
  }
  prefer_huge_pages(memory, bytes);
  return {memory, std::free};
}

void release_freed_memory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace lastbit::internal
