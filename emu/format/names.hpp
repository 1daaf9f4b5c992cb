#pragma once

#include <cstddef>
#include <string_view>

#include "lastbit/format.hpp"

namespace lastbit::internal {

/// What other ecosystems call a built-in format, with spaces between.
[[nodiscard]] std::string_view other_names(const Format& format);

// Here `names` has those of an enumeration in its order, with spaces between.
[[nodiscard]] std::size_t position_of_name(std::string_view name, std::string_view names,
                                           std::string_view what);
[[nodiscard]] std::string_view name_at_position(std::size_t position, std::string_view names);

/// Throws InputError, with the choices, for an unknown name. `what` is the kind of thing that it names.
template <typename Enum>
Enum parse_choice(std::string_view name, std::string_view names, std::string_view what) {
  return static_cast<Enum>(position_of_name(name, names, what));
}

template <typename Enum>
std::string_view choice_name(Enum choice, std::string_view names) {
  return name_at_position(static_cast<std::size_t>(choice), names);
}

}  // namespace lastbit::internal
