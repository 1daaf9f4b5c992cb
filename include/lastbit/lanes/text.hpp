// Part of lastbit/lanes.hpp: strings as template arguments.
#pragma once

#include <cstddef>
#include <string_view>

namespace lastbit::detail {

template <std::size_t Size>
struct Text {
  char chars[Size]{};  ///< With the final zero.

  constexpr Text() = default;
  constexpr Text(const char (&literal)[Size]) {
    for (std::size_t i = 0; i < Size; ++i) chars[i] = literal[i];
  }

  [[nodiscard]] constexpr std::string_view view() const { return {chars, Size - 1}; }
};

/// Of texts and string literals.
template <typename... Parts>
constexpr auto joined(const Parts&... parts) {
  Text<((sizeof(Parts) - 1) + ... + 1)> whole;
  std::size_t size = 0;
  const auto append = [&](const auto& part) {
    for (const char c : part.view()) whole.chars[size++] = c;
  };
  (append(Text<sizeof(Parts)>(parts)), ...);
  return whole;
}

}  // namespace lastbit::detail
