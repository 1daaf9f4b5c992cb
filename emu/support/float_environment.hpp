#pragma once

#include <cfenv>

namespace lastbit::internal {

/// While it lives, this thread has the default floating-point state: nearest even, subnormals kept, no traps.
/// The caller may have set anything, and gets it back, exception flags included.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;

 private:
  std::fenv_t saved_{};
};

}  // namespace lastbit::internal
