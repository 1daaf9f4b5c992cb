// Reading a case's fields. Each function throws InputError, saying what is not modelled.
#pragma once

#include <string>
#include <string_view>

#include "options/option.hpp"
#include "recording/recording.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"

namespace lastbit::internal {

// Ignoring a field or a tensor would replay some other computation.
void require_inputs_among(const Recording& recording, std::string_view inputs);
void require_understood(const Recording& recording, std::string_view settings, std::string_view inputs);

template <typename Value>
[[nodiscard]] Value setting_or(const Case& description, const std::string& key, const Value& otherwise) {
  const auto found = description.settings.find(key);
  if (found == description.settings.end()) return otherwise;
  if (const Value* value = std::get_if<Value>(&found->second)) return *value;
  fail("this kind of '{}' is not modelled", key);
}

/// A number, which may be written as an integer.
[[nodiscard]] double factor_setting(const Case& description, const std::string& key, double otherwise);

/// Sets the rows from the settings of the same keywords. Every setting must have one, or be among `others`.
void apply_settings(const Case& description, const Options& rows, std::string_view others = "");

[[nodiscard]] Format input_format(const Case& description, const std::string& name);

}  // namespace lastbit::internal
