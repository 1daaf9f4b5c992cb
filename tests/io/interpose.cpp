// Preloaded into a program under test, to halt it at a chosen moment or to take O_TMPFILE away.
//   HALT_AFTER_MAPPING=NAME     SIGSTOP each time that a file of that name has been mapped
//   HALT_BEFORE_READING=BYTES   SIGSTOP before each pread of at least so many bytes
//   HALT_AT_SYNC=1              SIGSTOP at each fsync: an output is written, and not yet in its place
//   NO_TMPFILE=1                as on NFS
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdarg>
#include <cstdlib>
#include <filesystem>

#define REAL(function) reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function))

void* mmap(void* start, size_t size, int protection, int flags, int descriptor, off_t offset) noexcept {
  void* mapped = REAL(mmap)(start, size, protection, flags, descriptor, offset);
  if (const char* name = std::getenv("HALT_AFTER_MAPPING"); name != nullptr && descriptor >= 0) {
    std::error_code ignored;
    if (std::filesystem::equivalent("/proc/self/fd/" + std::to_string(descriptor), name, ignored))
      raise(SIGSTOP);
  }
  return mapped;
}

ssize_t pread(int descriptor, void* memory, size_t size, off_t offset) {
  if (const char* least = std::getenv("HALT_BEFORE_READING"); least != nullptr && size >= std::stoul(least))
    raise(SIGSTOP);
  return REAL(pread)(descriptor, memory, size, offset);
}

int fsync(int descriptor) {
  if (std::getenv("HALT_AT_SYNC") != nullptr) raise(SIGSTOP);
  return REAL(fsync)(descriptor);
}

int open(const char* path, int flags, ...) {
  const bool unnamed = (flags & O_TMPFILE) == O_TMPFILE;
  if (unnamed && std::getenv("NO_TMPFILE") != nullptr) {
    errno = EOPNOTSUPP;
    return -1;
  }
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = unnamed || (flags & O_CREAT) != 0 ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return REAL(open)(path, flags, mode);
}
