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

/// Each k gives three products, of the big and the small parts of its two words.
[[nodiscard]] inline bool is_3xtf32(const Schedule& schedule) {
  return schedule.tf32 == Schedule::Tf32::split || schedule.tf32 == Schedule::Tf32::split_triton;
}

[[nodiscard]] Schedule filled_in(Schedule stated, const Schedule& defaults);

}  // namespace lastbit::internal
