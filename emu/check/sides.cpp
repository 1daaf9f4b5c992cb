#include "check/sides.hpp"

namespace lastbit::internal {

Sides::Sides(const Report& report) {
  if (!report.got_unit || !report.unit || report.got_unit->name == report.unit->name) return;
  const bool one_arch = report.got_unit->arch == report.unit->arch;
  got = one_arch ? report.got_unit->name : report.got_unit->arch;
  golden = one_arch ? report.unit->name : report.unit->arch;
}

}  // namespace lastbit::internal
