#include <memory>

#include "commands.hpp"
#include "lastbit/unit.hpp"
#include "report/table.hpp"
#include "support/text.hpp"
#include "terminal.hpp"

namespace lastbit::cli {

void add_units(const Command& program) {
  const auto arch = std::make_shared<std::string>();
  const Command command =
      program.subcommand("units", "List the matrix units, with their shapes and evidence");
  command.option("--arch", "GPU", "Only those of one architecture", *arch);
  command.action([arch] {
    std::vector<internal::Row> rows{{"arch.instruction.accumulator.A.B", "shapes", "arithmetic", "evidence"}};
    for (const UnitInfo& unit : units(*arch)) {
      rows.push_back({unit.name, internal::join(unit.shapes, " "), unit.arithmetic,
                      std::string(to_string(unit.evidence.level)) + ": " + unit.evidence.source});
    }
    print(internal::table_text(rows));
    return Exit::success;
  });
}

}  // namespace lastbit::cli
