#include "io/file_identity.hpp"

namespace lastbit::internal {

std::filesystem::path link_target(const std::string& path, std::error_code& error) {
  namespace fs = std::filesystem;
  constexpr int max_links = 40;  // As in Linux.
  fs::path target = fs::absolute(path, error);
  for (int links = 0; !error && links <= max_links; ++links) {
    // This stops at a link whose target is missing.
    target = fs::weakly_canonical(target, error);
    if (std::error_code absent; error || !fs::is_symlink(target, absent)) return target;
    target = target.parent_path() / fs::read_symlink(target, error);
  }
  if (!error) error = std::make_error_code(std::errc::too_many_symbolic_link_levels);
  return {};
}

bool is_same_file(const std::string& first, const std::string& second) {
  struct stat one{};
  struct stat other{};
  const bool exists = stat(first.c_str(), &one) == 0;
  if (exists != (stat(second.c_str(), &other) == 0)) return false;
  if (exists) return S_ISREG(one.st_mode) && is_same_file(one, other);
  std::error_code error;
  const std::filesystem::path target = link_target(first, error);
  return !error && target == link_target(second, error);
}

bool is_same_file(const struct stat& first, const struct stat& second) {
  return first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

bool was_written_between(const struct stat& before, const struct stat& after) {
  return before.st_size != after.st_size || before.st_mtim.tv_sec != after.st_mtim.tv_sec ||
         before.st_mtim.tv_nsec != after.st_mtim.tv_nsec;
}

}  // namespace lastbit::internal
