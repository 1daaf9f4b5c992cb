#include "io/output_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>
#include <utility>

#include "io/file_identity.hpp"
#include "io/file_observer.hpp"
#include "support/fail.hpp"
#include "support/held_signals.hpp"
#include "tensor/codes.hpp"

namespace lastbit::internal {
namespace {

// Only through this name may any user link a file that has none.
std::string descriptor_path(int descriptor) { return fmt::format("/proc/self/fd/{}", descriptor); }

}  // namespace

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
  target_ = link_target(path_, error).string();
  if (error) fail_with(error.value());
  open_unnamed();
  // NFS, for one, has no unnamed files.
  if (descriptor_ < 0) {
    name_temporary([&](const char* name) {
      descriptor_ = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
      return descriptor_ >= 0;
    });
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
  sync();
  if (file_observer.committing != nullptr) file_observer.committing();
  take_place();
}

void OutputFile::commit_together(std::list<OutputFile>& files) {
  if (files.empty()) return;
  for (OutputFile& file : files) file.sync();
  if (file_observer.committing != nullptr) file_observer.committing();
  const HeldSignals held;
  for (OutputFile& file : files) file.take_place();
}

void OutputFile::open_unnamed() {
  descriptor_ =
      open(std::filesystem::path(target_).parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  if (descriptor_ >= 0 && access(descriptor_path(descriptor_).c_str(), F_OK) != 0)
    close(std::exchange(descriptor_, -1));
}

void OutputFile::name_temporary(const std::function<bool(const char*)>& create) {
  const HeldSignals held;
  for (int attempt = 0; temporary_.empty(); ++attempt) {
    const std::string name =
        std::filesystem::path(target_).replace_filename(fmt::format(".lastbit-{}-{}.tmp", getpid(), attempt));
    if (create(name.c_str())) {
      temporary_ = name;
    } else if (errno != EEXIST) {
      fail_with(errno);
    }
  }
  if (file_observer.named_temporary != nullptr) file_observer.named_temporary(temporary_);
}

// Some file systems report a full disk only now.
void OutputFile::sync() {
  if (!target_.empty() && fsync(descriptor_) != 0) fail_with(errno);
}

void OutputFile::take_place() {
  const HeldSignals held;
  // A link cannot replace a file, so the rename is still needed.
  if (!target_.empty() && temporary_.empty()) {
    const std::string unnamed = descriptor_path(descriptor_);
    name_temporary([&](const char* name) {
      return linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
    });
  }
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
