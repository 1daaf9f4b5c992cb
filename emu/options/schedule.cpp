// A schedule's fields by name, for flags and keywords.
#include "options/schedule.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "format/names.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"

namespace lastbit {
namespace internal {
namespace {

template <auto Member>
constexpr ScheduleField field_of(std::string_view name, std::string_view values, std::string_view help) {
  using Value = typename std::remove_cvref_t<decltype(Schedule{}.*Member)>::value_type;
  return {.name = name,
          .values = values,
          .help = help,
          .parse =
              [](const ScheduleField& field, std::string_view text, Schedule& schedule) {
                if constexpr (std::is_enum_v<Value>) {
                  schedule.*Member = parse_choice<Value>(text, field.values, "value");
                } else if constexpr (std::is_same_v<Value, Format>) {
                  schedule.*Member = parse_format(text);
                } else {
                  Value count = 0;
                  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
                  if (error != std::errc{} || end != text.data() + text.size())
                    fail("'{}' is not a whole number", printable(text));
                  schedule.*Member = count;
                }
              },
          .print = []([[maybe_unused]] const ScheduleField& field, const Schedule& schedule) -> std::string {
            if (!(schedule.*Member)) return {};
            const Value& value = *(schedule.*Member);
            if constexpr (std::is_enum_v<Value>) {
              return std::string(choice_name(value, field.values));
            } else if constexpr (std::is_same_v<Value, Format>) {
              return std::string(value.name);
            } else {
              return std::to_string(value);
            }
          },
          .fill =
              [](Schedule& schedule, const Schedule& other) {
                if (!(schedule.*Member)) schedule.*Member = other.*Member;
              }};
}

constexpr std::array schedule_table{
    field_of<&Schedule::tf32>("tf32", "truncate rne rna split split-triton",
                              "How f32 inputs become tf32; the splits are CUTLASS's and Triton's 3xTF32"),
    field_of<&Schedule::k_tile>("k-tile", "N", "Terms in one k tile. Default: 64"),
    field_of<&Schedule::partial_tile>("partial-tile", "last first", "When the incomplete k tile is summed"),
    field_of<&Schedule::warps_k>("warps-k", "N", "Warps that each sum a stripe of every k tile"),
    field_of<&Schedule::promote_every>("promote-every", "N",
                                       "Chains of N terms from zero, each added to an f32 total"),
    field_of<&Schedule::promote_first>("promote-first", "N", "Terms in the first such chain, if fewer"),
    field_of<&Schedule::promote_form>("promote-form", "fused unfused",
                                      "Whether a scaled promotion is one multiply-add"),
    field_of<&Schedule::scale_order>("scale-order", "together a-first b-first",
                                     "How a sum takes its two scales"),
    field_of<&Schedule::split_k>("split-k", "N", "Slices of k that are summed apart and merged"),
    field_of<&Schedule::split_k_grain>("split-k-grain", "N",
                                       "Slices are made of pieces this long. Default: the k tile"),
    field_of<&Schedule::split_k_deal>("split-k-deal", "contiguous round-robin balanced rounded-down",
                                      "How the pieces go to the slices"),
    field_of<&Schedule::split_k_merge>("split-k-merge", "parallel serial pairwise butterfly atomic folded",
                                       "How the slices are added"),
    field_of<&Schedule::split_k_format>("split-k-format", "FORMAT", "Of the partial sums. Default: f32"),
    field_of<&Schedule::epilogue>("epilogue",
                                  "fma-alpha fma-alpha-zero fma-beta unfused cast-then-bias cast-then-add "
                                  "c-first bias-first both-first",
                                  "Where C and the bias are added, and which product is fused"),
    field_of<&Schedule::scale_at>("scale-at", "end slice promotion",
                                  "Where scales for a tensor, a row or a column are applied"),
    field_of<&Schedule::widen>("widen", "FORMAT", "Both operands become this format before the unit"),
};

std::string with_dashes(std::string_view text) {
  std::string dashed(text);
  std::ranges::replace(dashed, '_', '-');
  return dashed;
}

}  // namespace

std::span<const ScheduleField> schedule_fields() { return schedule_table; }

Schedule filled_in(Schedule stated, const Schedule& defaults) {
  for (const ScheduleField& field : schedule_table) field.fill(stated, defaults);
  return stated;
}

}  // namespace internal

void Schedule::set(std::string_view name, std::string_view value) {
  std::vector<std::string> names;
  for (const internal::ScheduleField& field : internal::schedule_fields()) {
    names.emplace_back(field.name);
    if (field.name != internal::with_dashes(name)) continue;
    const std::string text = field.values == "FORMAT" ? std::string(value) : internal::with_dashes(value);
    internal::about(fmt::format("--{}", field.name), [&] { field.parse(field, text, *this); });
    return;
  }
  internal::fail("a schedule has no '{}'; it has {}", internal::printable(name), internal::join(names));
}

std::string to_flags(const Schedule& schedule) {
  std::vector<std::string> flags;
  for (const internal::ScheduleField& field : internal::schedule_fields()) {
    const std::string value = field.print(field, schedule);
    if (!value.empty()) flags.push_back(fmt::format("--{} {}", field.name, value));
  }
  return internal::join(flags, " ");
}

}  // namespace lastbit
