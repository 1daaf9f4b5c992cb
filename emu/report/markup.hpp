#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace lastbit::internal {

/// Text that stays text in HTML and XML, between tags or in a quoted attribute. What neither may hold, such
/// as control characters and broken UTF-8, becomes U+FFFD. It is cut short after `limit` bytes.
[[nodiscard]] std::string markup_text(std::string_view text, std::size_t limit = 1000);

}  // namespace lastbit::internal
