// The matrix units that lastbit models, and how we know them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lastbit/format.hpp"

namespace lastbit {

struct Evidence {
  enum class Level : std::uint8_t {
    recorded,   ///< The model reproduces outputs of this instruction, in these formats, on this architecture.
    published,  ///< It follows a published model, and no recording of this very unit has been replayed.
    assumed,    ///< It is inferred from a related unit or from the compiler's output.
  };

  Level level = Level::assumed;
  std::string source{};
};

[[nodiscard]] std::string_view to_string(Evidence::Level level);

/// One instruction of one architecture, for one choice of formats.
struct UnitInfo {
  std::string name{};  ///< Architecture, instruction, accumulator, A and B: `sm90.wgmma.f32.e4m3.e4m3`.
  std::string arch{};
  std::string instruction{};
  Format a{};
  Format b{};
  Format accumulator{};
  std::vector<std::string> shapes{};  ///< `m16n8k16`; a capital letter stands for any legal size.
  std::string arithmetic{};           ///< The rule, in the notation of docs/arithmetic.md.
  Evidence evidence{};
  int scale_block = 0;   ///< If it is block-scaled: how many k share a scale.
  Format scale{};        ///< The format of those scales.
  int sparse_group = 0;  ///< If it is sparse: A keeps half of each run of this many k.
};

/// The units of one architecture, or all of them.
[[nodiscard]] std::vector<UnitInfo> units(std::string_view arch = {});

/// Our name (`sm90`) for an architecture or GPU: `sm_90a`, `9.0`, `hopper`, `h100`.
/// Throws InputError for an unknown one, which is never taken for its nearest neighbour.
[[nodiscard]] std::string parse_arch(std::string_view name);

}  // namespace lastbit
