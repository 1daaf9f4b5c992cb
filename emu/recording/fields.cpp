#include "recording/fields.hpp"

#include <algorithm>

#include "support/text.hpp"

namespace lastbit::internal {

void require_understood(const Recording& recording, std::string_view settings, std::string_view inputs) {
  for (const auto& entry : recording.description().settings) {
    if (!is_listed(entry.first, settings)) fail("'{}' is not modelled", printable(entry.first));
  }
  require_inputs_among(recording, inputs);
}

void require_inputs_among(const Recording& recording, std::string_view inputs) {
  for (const std::string& name : recording.input_names()) {
    if (!is_listed(name, inputs)) fail("'{}' is not modelled", printable(name));
  }
}

void apply_settings(const Case& description, const Options& rows, std::string_view others) {
  for (const auto& [key, setting] : description.settings) {
    if (is_listed(key, others)) continue;
    const Option* row = find_option(rows, key);
    // How fast to replay is the reader's choice.
    if (row == nullptr || row->group == Group::run) fail("'{}' is not modelled", printable(key));
    const std::string text = std::visit([](const auto& value) { return print_value(value, ""); }, setting);
    about(fmt::format("'{}'", printable(key)), [&] { row->parse(text); });
  }
}

double factor_setting(const Case& description, const std::string& key, double otherwise) {
  const auto found = description.settings.find(key);
  if (found != description.settings.end() && std::holds_alternative<std::int64_t>(found->second)) {
    return static_cast<double>(std::get<std::int64_t>(found->second));
  }
  return setting_or(description, key, otherwise);
}

Format input_format(const Case& description, const std::string& name) {
  const auto found = description.inputs.find(name);
  if (found == description.inputs.end()) fail("the format of '{}' is not stated", name);
  return parse_format(found->second.format);
}

}  // namespace lastbit::internal
