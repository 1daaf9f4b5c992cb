// A recorded call of PyTorch's attention, as the arguments of a check. The flash kernel splits its keys
// unasked and does not say how, so even a known order needs a search.
#pragma once

#include "lastbit/attention.hpp"
#include "recording/recording.hpp"

namespace lastbit::internal {

struct LibraryAttention {
  Tensor q{};
  Tensor k{};
  Tensor v{};
  AttentionOptions options{};
};

/// `inputs` are all those of the recording. Throws InputError, saying why, if no check can take such a case.
[[nodiscard]] LibraryAttention library_attention(const Recording& recording,
                                                 const std::map<std::string, Tensor>& inputs);

}  // namespace lastbit::internal
