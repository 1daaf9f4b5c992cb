#pragma once

#include "keywords.hpp"
#include "lastbit/attention.hpp"

namespace lastbit::python {

void bind_attention(nb::module_& module);

/// Reads the options, but for the mask, and then finishes the keywords.
[[nodiscard]] AttentionOptions read_attention_options(Keywords& keywords);

}  // namespace lastbit::python
