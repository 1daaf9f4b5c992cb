// Whether two names are one file, and whether a file is as it was.
#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <string>
#include <system_error>

namespace lastbit::internal {

/// The absolute path with its symbolic links followed, even to a file that does not exist yet.
[[nodiscard]] std::filesystem::path link_target(const std::string& path, std::error_code& error);

/// Whether they are, or once written would be, one regular file. Links of either kind count.
[[nodiscard]] bool is_same_file(const std::string& first, const std::string& second);

[[nodiscard]] bool is_same_file(const struct stat& first, const struct stat& second);
[[nodiscard]] bool was_written_between(const struct stat& before, const struct stat& after);

/// What is said of such a file, after its name.
inline constexpr const char* changed_file_message =
    "changed while it was being read; wait until it has been written, and try again";

}  // namespace lastbit::internal
