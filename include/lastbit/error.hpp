#pragma once

#include <stdexcept>

namespace lastbit {

/// Bad input, an exceeded limit, or a file that cannot be read or written.
/// The message names the cause and the way out.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace lastbit
