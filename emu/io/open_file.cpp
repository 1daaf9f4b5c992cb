#include "io/open_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "io/file_identity.hpp"
#include "support/fail.hpp"
#include "support/memory.hpp"
#include "support/text.hpp"

namespace lastbit::internal {

// Without O_NONBLOCK, opening a pipe that nobody writes to would hang.
OpenFile::OpenFile(const std::string& path)
    : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) fail("cannot open it: {}", std::generic_category().message(errno));
  const bool regular = fstat(descriptor_, &status_) == 0 && S_ISREG(status_.st_mode);
  if (regular && status_.st_size > 0) return;
  close(descriptor_);
  if (S_ISDIR(status_.st_mode)) fail("is a folder; name a file");
  if (!regular) fail("is a pipe or a device; save the data to a file first");
  fail("the file is empty; write it again");
}

OpenFile::~OpenFile() { close(descriptor_); }

InputFile OpenFile::map() const {
  const auto size = static_cast<std::size_t>(status_.st_size);
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor_, 0);
  if (start == MAP_FAILED) {
    const std::string cause = std::generic_category().message(errno);
    fail("cannot map its {} bytes into memory: {}; raise the memory limit or split the file",
         grouped(status_.st_size), cause);
  }
  return {.bytes = {static_cast<const char*>(start), size},
          .owner = std::shared_ptr<void>(start, [size](void* mapped) { munmap(mapped, size); })};
}

InputFile OpenFile::map_for_copying() const {
  constexpr std::size_t end_size = 256 << 10;  // A multiple of every size of page.
  InputFile file = map();
  char* const start = const_cast<char*>(file.bytes.data());
  const auto replace_pages = [&](std::size_t first, std::size_t end) {
    if (first >= end) return;
    constexpr int own_memory = MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS;
    if (mmap(start + first, end - first, PROT_READ | PROT_WRITE, own_memory, -1, 0) == MAP_FAILED)
      throw std::bad_alloc();
    read(start + first, first, end - first);
  };
  const std::size_t size = file.bytes.size();
  replace_pages(0, std::min(size, end_size));
  replace_pages((std::max<std::size_t>(size / end_size, 2) - 1) * end_size, size);

  file.copy_part = [this, start](std::string_view part) -> InputFile {
    const std::shared_ptr<void> memory = allocate(std::ssize(part), "reading it");
    read(memory.get(), part.data() - start, part.size());
    return {.bytes = {static_cast<const char*>(memory.get()), part.size()}, .owner = memory};
  };
  return file;
}

void OpenFile::require_unchanged() const {
  if (struct stat now{}; fstat(descriptor_, &now) != 0 || was_written_between(status_, now))
    fail("{}", changed_file_message);
}

void OpenFile::read(void* memory, std::size_t offset, std::size_t size) const {
  for (std::size_t done = 0; done < size;) {
    const ssize_t count =
        pread(descriptor_, static_cast<char*>(memory) + done, size - done, static_cast<off_t>(offset + done));
    if (count == 0) fail("{}", changed_file_message);
    if (count < 0 && errno != EINTR) fail("cannot read it: {}", std::generic_category().message(errno));
    if (count > 0) done += static_cast<std::size_t>(count);
  }
}

}  // namespace lastbit::internal
