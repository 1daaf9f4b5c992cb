#pragma once

#include <span>
#include <string>
#include <string_view>

#include "lastbit/schedule.hpp"

namespace lastbit::internal {

struct ScheduleField {
  std::string_view name;    ///< The flag, without its dashes.
  std::string_view values;  ///< `N`, `FORMAT`, or the choices with spaces between.
  std::string_view help;
  void (*parse)(const ScheduleField&, std::string_view, Schedule&);
  std::string (*print)(const ScheduleField&, const Schedule&);  ///< Empty if the field is not set.
  void (*fill)(Schedule&, const Schedule&);
};

[[nodiscard]] std::span<const ScheduleField> schedule_fields();

[[nodiscard]] Schedule filled_in(Schedule stated, const Schedule& defaults);

}  // namespace lastbit::internal
