// CBOR (RFC 8949) from bytes that we cannot trust.
#pragma once

#include <string_view>

#include "io/json.hpp"

namespace lastbit::internal {

/// Throws InputError unless `bytes` are one map, nested at most 16 deep, without tags or open lengths.
[[nodiscard]] Json parse_cbor_map(std::string_view bytes);

}  // namespace lastbit::internal
