// JSON from files that we cannot trust, and JSON for other programs.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace lastbit::internal {

/// For reading. Its objects are trees, which stay quick with the thousands of keys that a header may have.
using Json = nlohmann::json;
/// For writing: the fields keep their order.
using OrderedJson = nlohmann::ordered_json;

/// Throws InputError unless `text` is an object, nested at most 16 deep.
[[nodiscard]] Json parse_json_object(std::string_view text);

/// Indented, with a last newline. Bytes that are not UTF-8, as a file name may hold, become U+FFFD.
[[nodiscard]] std::string json_text(const OrderedJson& json);

// Each throws InputError, naming the key, if the field is missing or of another type.
[[nodiscard]] const Json& object_field(const Json& object, const std::string& key);
[[nodiscard]] std::string string_field(const Json& object, const std::string& key);
[[nodiscard]] bool bool_field(const Json& object, const std::string& key);
[[nodiscard]] std::int64_t count_field(const Json& object, const std::string& key);
[[nodiscard]] std::vector<std::int64_t> counts_field(const Json& object, const std::string& key);

}  // namespace lastbit::internal
