// The replay's input generator, for ctypes.
#include "inputs/fill.hpp"

#include <exception>
#include <string>

/// Writes `count` elements to `out`. Returns null, or else what is wrong with the recipe.
extern "C" const char* lastbit_fill(const char* format, const char* fill, std::uint64_t seed,
                                    std::int64_t count, std::byte* out) {
  static std::string message;
  try {
    lastbit::internal::fill_elements(format, fill, seed, count, out);
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}
