#include "options/option.hpp"

#include <algorithm>

#include "support/fail.hpp"
#include "support/text.hpp"

namespace lastbit::internal {

void Option::set(std::string_view text) const {
  about(fmt::format("--{}", name), [&] { parse(text); });
}

std::string Option::keyword() const {
  std::string text(name);
  std::ranges::replace(text, '-', '_');
  return text;
}

const Option* find_option(const Options& options, std::string_view name) {
  const auto found = std::ranges::find(options, with_dashes(name), &Option::name);
  return found == options.end() ? nullptr : &*found;
}

std::string flags_for(const Options& options, const Options& defaults) {
  std::vector<std::string> flags;
  for (std::size_t i = 0; i < options.size(); ++i) {
    const Option& row = options[i];
    const std::string value = row.print();
    if (value == defaults[i].print()) continue;
    flags.push_back(row.kind == ValueKind::flag
                        ? fmt::format("--{}", value == "yes" ? row.name : row.off_flag)
                        : fmt::format("--{} {}", row.name, value));
  }
  return join(flags, " ");
}

}  // namespace lastbit::internal
