#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace lastbit::internal {

[[nodiscard]] std::string lowercase(std::string_view text);
[[nodiscard]] std::vector<std::string> split(std::string_view text, char separator);
/// Spaces separate the `words`.
[[nodiscard]] bool is_listed(std::string_view word, std::string_view words);
[[nodiscard]] std::string join(const std::vector<std::string>& parts, std::string_view separator = ", ");
void add_once(std::vector<std::string>& list, std::string_view entry);

/// Text from a file, cut short and with control characters replaced, so that it is safe on a terminal.
[[nodiscard]] std::string printable(std::string_view text, std::size_t limit = 80);

/// `[2,3]`.
[[nodiscard]] std::string bracketed(const std::vector<std::int64_t>& numbers);
/// `1,234,567`.
[[nodiscard]] std::string grouped(std::int64_t count);
/// `1 term`, `2,048 terms`.
[[nodiscard]] std::string counted(std::int64_t count, std::string_view noun);

}  // namespace lastbit::internal
