#pragma once

#include "lastbit/attention.hpp"
#include "options/option.hpp"

namespace lastbit::internal::sdpa {

/// All but the mask, which is a tensor. The rows refer to the struct, which must outlive them.
[[nodiscard]] Options options_of(AttentionOptions& options);

}  // namespace lastbit::internal::sdpa
