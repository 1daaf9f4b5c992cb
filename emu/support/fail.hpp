#pragma once

#include <fmt/core.h>

#include <string_view>
#include <utility>

#include "lastbit/error.hpp"

namespace lastbit::internal {

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw InputError(fmt::format(message, std::forward<Args>(args)...));
}

/// Runs `action`, and says what any InputError from it was about.
template <typename Action>
auto about(std::string_view subject, const Action& action) {
  try {
    return action();
  } catch (const InputError& error) {
    fail("{}: {}", subject, error.what());
  }
}

}  // namespace lastbit::internal
