#pragma once

#include <cstdio>
#include <cstdlib>
#include <source_location>

inline void require(bool holds, std::source_location place = std::source_location::current()) {
  if (holds) return;
  std::fprintf(stderr, "%s:%u: this held in the release\n", place.file_name(), place.line());
  std::abort();
}

/// For names that only need to exist.
template <typename... Values>
void use(const Values&... /*values*/) {}
