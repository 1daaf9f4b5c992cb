#include "io/input_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "support/fail.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"

namespace lastbit::internal {

InputFile InputFile::map(const std::string& path) {
  // Without O_NONBLOCK, opening a pipe that nobody writes to would hang.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) fail("cannot open it: {}", std::generic_category().message(errno));
  struct stat status{};
  const bool regular = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  const auto size = static_cast<std::size_t>(status.st_size);
  void* start = regular && size > 0 ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : MAP_FAILED;
  const int error = errno;
  close(descriptor);

  if (S_ISDIR(status.st_mode)) fail("is a folder; name a file");
  if (!regular) fail("is a pipe or a device; save the data to a file first");
  if (size == 0) fail("the file is empty; write it again");
  if (start == MAP_FAILED) {
    fail("cannot map its {} bytes into memory: {}; raise the memory limit or split the file",
         grouped(status.st_size), std::generic_category().message(error));
  }
  return {.bytes = {static_cast<const char*>(start), size},
          .owner = std::shared_ptr<void>(start, [size](void* mapped) { munmap(mapped, size); })};
}

Tensor InputFile::tensor(std::uint64_t offset, std::uint64_t length, const Format& format, const Shape& shape,
                         const Shape& strides) const {
  if (offset > bytes.size() || length > bytes.size() - offset) {
    fail("is truncated: its header places data beyond its {} bytes; copy or write it again", bytes.size());
  }
  const auto needed = static_cast<std::uint64_t>(element_count(shape) * format.bytes());
  if (needed != length) {
    fail("shape {} with {}-byte elements needs {} bytes of data, but there are {}: {}", bracketed(shape),
         format.bytes(), needed, length,
         needed > length ? "the file is truncated or the shape is wrong" : "the shape or the type is wrong");
  }
  return Tensor::view(bytes.data() + offset, format, shape, strides, owner);
}

Tensor with_bytes_swapped(const Tensor& tensor) {
  const int unused_bits = 64 - 8 * tensor.format().bytes();
  return map_codes(tensor, tensor.format(),
                   [&](std::int64_t, std::uint64_t code) { return __builtin_bswap64(code) >> unused_bits; });
}

}  // namespace lastbit::internal
