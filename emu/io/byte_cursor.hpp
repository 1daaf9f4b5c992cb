#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

#include "support/fail.hpp"

namespace lastbit::internal {

/// Reads little-endian fields in turn, and throws InputError rather than pass the end.
class ByteCursor {
 public:
  /// `subject` says in the error what was being read.
  ByteCursor(std::string_view bytes, std::string_view subject) : rest_(bytes), subject_(subject) {}

  std::string_view take(std::uint64_t count) {
    if (count > rest_.size()) fail("is truncated or damaged in its {}; copy or write it again", subject_);
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <typename Word>
  Word word() {
    Word value = 0;
    const std::string_view bytes = take(sizeof value);
    std::memcpy(&value, bytes.data(), bytes.size());
    return value;
  }

  ByteCursor& skip(std::uint64_t count) {
    take(count);
    return *this;
  }

  [[nodiscard]] std::string_view rest() const { return rest_; }

 private:
  std::string_view rest_;
  std::string_view subject_;
};

}  // namespace lastbit::internal
