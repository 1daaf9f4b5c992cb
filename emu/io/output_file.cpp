#include "io/output_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>
#include <utility>

#include "support/fail.hpp"
#include "tensor/codes.hpp"

namespace lastbit::internal {

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  if (path_.empty()) fail("the output path is empty; name a file");
  struct stat existing{};
  const bool exists = stat(path_.c_str(), &existing) == 0;
  if (exists && !S_ISREG(existing.st_mode)) {
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
    if (descriptor_ < 0) fail_with(errno);
    return;
  }
  // A rename would succeed over a file that its owner has protected.
  if (exists && access(path_.c_str(), W_OK) != 0) fail_with(errno);

  std::error_code error;
  const std::filesystem::path target = std::filesystem::weakly_canonical(path_, error);
  if (error) fail_with(error.value());
  target_ = target.string();
  for (int attempt = 0; descriptor_ < 0; ++attempt) {
    temporary_ = (target.parent_path() / fmt::format(".lastbit-{}-{}.tmp", getpid(), attempt)).string();
    descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor_ < 0 && errno != EEXIST) fail_with(errno);
  }
  if (exists) fchmod(descriptor_, existing.st_mode & 0777);
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void OutputFile::require_writable(const std::string& path) {
  // Opening and closing a pipe would end its reader's input.
  if (std::error_code ignored; std::filesystem::is_fifo(path, ignored)) return;
  const OutputFile trial(path);
}

void OutputFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_with(errno);
    if (written > 0) bytes.remove_prefix(static_cast<std::size_t>(written));
  }
}

void OutputFile::write(const Tensor& tensor) {
  const Tensor packed = tensor.is_contiguous() ? tensor : tensor.copy();
  write({reinterpret_cast<const char*>(packed.data()),
         static_cast<std::size_t>(packed.size() * packed.format().bytes())});
}

void OutputFile::commit() {
  // Some file systems report a full disk only now.
  if (!temporary_.empty() && fsync(descriptor_) != 0) fail_with(errno);
  if (close(std::exchange(descriptor_, -1)) != 0) fail_with(errno);
  if (!temporary_.empty() && rename(temporary_.c_str(), target_.c_str()) != 0) fail_with(errno);
  temporary_.clear();
}

void OutputFile::fail_with(int error) const {
  const bool full = error == ENOSPC || error == EDQUOT || error == EFBIG;
  fail("{}: cannot write it: {}; {}", path_, std::generic_category().message(error),
       full ? "free some disk space or write elsewhere" : "name a file in a folder that you may write to");
}

void write_file(const std::string& path, std::string_view bytes) {
  OutputFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace lastbit::internal
