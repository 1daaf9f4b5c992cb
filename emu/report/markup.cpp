#include "report/markup.hpp"

#include <array>
#include <bit>
#include <cstdint>

namespace lastbit::internal {
namespace {

// The bytes of the first character, or 0 if XML cannot hold it.
std::size_t legal_character_length(std::string_view text) {
  const auto first = static_cast<std::uint8_t>(text[0]);
  const auto length = static_cast<std::size_t>(std::countl_one(first));
  if (length == 0) return (first >= 0x20 && first != 0x7f) || first == '\n' || first == '\t' ? 1 : 0;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  std::uint32_t point = first & (0x7fU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    point = (point << 6) | (next & 0x3f);
  }
  constexpr std::array<std::uint32_t, 5> least{0, 0, 0xa0, 0x800, 0x10000};
  const bool reserved = (point >= 0xd800 && point < 0xe000) || point == 0xfffe || point == 0xffff;
  return point >= least.at(length) && point <= 0x10ffff && !reserved ? length : 0;
}

}  // namespace

std::string markup_text(std::string_view text, std::size_t limit) {
  std::string result;
  for (std::size_t at = 0; at < text.size();) {
    if (at >= limit) return result + "&#8230;";
    const std::size_t length = legal_character_length(text.substr(at));
    switch (text[at]) {
      case '<': result += "&lt;"; break;
      case '>': result += "&gt;"; break;
      case '&': result += "&amp;"; break;
      case '"': result += "&quot;"; break;
      default: result += length == 0 ? "&#65533;" : text.substr(at, length);
    }
    at += length == 0 ? 1 : length;
  }
  return result;
}

}  // namespace lastbit::internal
