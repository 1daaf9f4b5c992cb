// What the JSON of every kind of report has in common.
#pragma once

#include <functional>
#include <optional>

#include "io/json.hpp"
#include "lastbit/unit.hpp"

namespace lastbit::internal {

template <typename T, typename Convert>
OrderedJson or_null(const std::optional<T>& value, const Convert& convert) {
  return value ? OrderedJson(convert(*value)) : OrderedJson();
}

template <typename T>
OrderedJson or_null(const std::optional<T>& value) {
  return or_null(value, std::identity{});
}

inline OrderedJson unit_json(const UnitInfo& unit) {
  return {{"name", unit.name},
          {"arch", unit.arch},
          {"instruction", unit.instruction},
          {"a_format", unit.a.name},
          {"b_format", unit.b.name},
          {"acc_format", unit.accumulator.name},
          {"shapes", unit.shapes},
          {"arithmetic", unit.arithmetic},
          {"evidence", {{"level", to_string(unit.evidence.level)}, {"source", unit.evidence.source}}}};
}

}  // namespace lastbit::internal
