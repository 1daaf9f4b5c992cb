// A second statement of the formats and the units' rules, in Boost.Multiprecision integers. It shares no
// arithmetic and no parameter with the library: it goes by names alone, and rounds by searching the codes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lastbit/unit.hpp"

namespace lastbit::test {

using OracleCodes = std::vector<std::uint64_t>;

struct OracleScales {
  OracleCodes a{};
  OracleCodes b{};
};

[[nodiscard]] std::uint64_t oracle_dot(const UnitInfo& unit, int instruction_k, OracleCodes a, OracleCodes b,
                                       std::uint64_t c, const OracleScales& scales = {});

/// Rounds a finite f32 to a narrower format, with overflow as IEEE 754 directs. `mode` is `rne` and so on.
[[nodiscard]] std::uint64_t oracle_round(std::uint32_t f32_code, std::string_view format,
                                         std::string_view mode);

}  // namespace lastbit::test
