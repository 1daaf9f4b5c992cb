// Every unit, by family. A family stands for each of its architectures, pairs of inputs and accumulators.
#include <fmt/core.h>

#include <array>

#include "support/text.hpp"
#include "unit/recorded.hpp"
#include "unit/unit.hpp"

namespace lastbit {
namespace internal {
namespace {

// What the tensor cores of one generation share.
struct Generation {
  int aligned_bits;
  int f32_floor;
  int f16_floor;
};

constexpr Generation volta{.aligned_bits = 23, .f32_floor = -131, .f16_floor = -19};
constexpr Generation ampere{.aligned_bits = 24, .f32_floor = -132, .f16_floor = -20};
constexpr Generation hopper{.aligned_bits = 25, .f32_floor = -133, .f16_floor = -21};

// The fp8 units of sm89 and sm90 keep this many bits, in the alignment and in an f32 result alike.
constexpr int short_fp8_bits = 13;

enum class Rule : std::uint8_t { fused, short_fused, via_f16, scalar };

struct Basis {
  Evidence::Level level;
  std::string_view source;
};

constexpr Basis two_models{Evidence::Level::published, "the models of Khattak and Mikaitis and of MMA-Sim"};
constexpr Basis mma_sim{Evidence::Level::published, "MMA-Sim's model"};
constexpr Basis fp8_models{Evidence::Level::published,
                           "MMA-Sim's model; for f32 results, Khattak and Mikaitis' too"};
constexpr Basis like_volta{Evidence::Level::published, "PantheonSim's report of a T4"};
constexpr Basis like_mma{Evidence::Level::assumed, "it compiles to the instructions of mma.sync"};
constexpr Basis machine_code{Evidence::Level::assumed, "the machine code that ptxas 12.9 and 13.0 emit"};

struct Family {
  std::string_view archs;
  std::string_view instruction;
  std::string_view inputs;  // f16, bf16, tf32 or fp8.
  std::string_view shapes;
  Generation generation;
  int step_products;
  Basis basis;  // The evidence for those of its units that have no recording.
  Rule rule = Rule::fused;
};

constexpr std::string_view wmma_shapes = "m16n16k16 m32n8k16 m8n32k16";

// clang-format off
constexpr std::array families{
  Family{"sm90",             "wgmma",      "f16 bf16", "m64nNk16",          hopper, 16, mma_sim},
  Family{"sm90",             "wgmma",      "tf32",     "m64nNk8",           hopper,  8, mma_sim},
  Family{"sm90",             "wgmma",      "fp8",      "m64nNk32",          hopper, 32, fp8_models, Rule::short_fused},
  Family{"sm100",            "tcgen05",    "f16 bf16", "mMnNk16",           hopper, 16, mma_sim},
  Family{"sm100",            "tcgen05",    "tf32",     "mMnNk8",            hopper,  8, mma_sim},
  Family{"sm100",            "tcgen05",    "fp8",      "mMnNk32",           hopper, 32, fp8_models},

  Family{"sm70",             "mma",        "f16",      "m8n8k4",            volta,   4, two_models},
  Family{"sm75",             "mma",        "f16",      "m16n8k8",           ampere,  8, mma_sim},
  Family{"sm80 sm86 sm89",   "mma",        "f16 bf16", "m16n8k8 m16n8k16",  ampere,  8, two_models},
  Family{"sm80 sm86 sm89",   "mma",        "tf32",     "m16n8k4 m16n8k8",   ampere,  4, two_models},
  Family{"sm89",             "mma",        "fp8",      "m16n8k16 m16n8k32", ampere, 16, fp8_models, Rule::short_fused},
  Family{"sm90 sm100 sm120", "mma",        "f16 bf16", "m16n8k8 m16n8k16",  hopper, 16, two_models},
  Family{"sm90 sm100 sm120", "mma",        "tf32",     "m16n8k4 m16n8k8",   hopper,  8, two_models},
  Family{"sm90 sm100",       "mma",        "fp8",      "m16n8k16 m16n8k32", hopper, 16, machine_code, Rule::via_f16},
  Family{"sm120",            "mma",        "fp8",      "m16n8k16 m16n8k32", hopper, 32, fp8_models},

  Family{"sm70",             "wmma",       "f16",      wmma_shapes,         volta,   4, like_mma},
  Family{"sm75",             "wmma",       "f16",      wmma_shapes,         ampere,  8, like_mma},
  Family{"sm80 sm86 sm89",   "wmma",       "f16 bf16", wmma_shapes,         ampere,  8, like_mma},
  Family{"sm80 sm86 sm89",   "wmma",       "tf32",     "m16n16k8",          ampere,  4, like_mma},
  Family{"sm90 sm100 sm120", "wmma",       "f16 bf16", wmma_shapes,         hopper, 16, like_mma},
  // tf32 wmma compiles to two K = 4 instructions, even where one of K = 8 exists.
  Family{"sm90 sm100 sm120", "wmma",       "tf32",     "m16n16k8",          hopper,  4, like_mma},

  Family{"sm75",             "mma.m8n8k4", "f16",      "m8n8k4",            volta,   4, like_volta},
  Family{"sm80 sm86 sm89 sm90 sm100 sm120",
                             "mma.m8n8k4", "f16",      "m8n8k4",            {},      4, machine_code, Rule::scalar},
};
// clang-format on

struct Formats {
  Format accumulator;
  Format a;
  Format b;
};

std::vector<Formats> formats_of(const Family& family) {
  using namespace formats;
  std::vector<Formats> all;
  for (const std::string& input : split(family.inputs, ' ')) {
    const std::vector<Format> choices =
        input == "fp8" ? std::vector{e4m3, e5m2} : std::vector{parse_format(input)};
    for (const Format& a : choices) {
      for (const Format& b : choices) {
        all.push_back({.accumulator = f32, .a = a, .b = b});
        if (a.exponent_bits <= f16.exponent_bits) all.push_back({.accumulator = f16, .a = a, .b = b});
      }
    }
  }
  return all;
}

Arithmetic arithmetic_of(const Family& family, const Format& accumulator) {
  const bool half = accumulator == formats::f16;
  Fused fused{.step_products = family.step_products,
              .aligned_bits = family.generation.aligned_bits,
              .floor_exponent = half ? family.generation.f16_floor : family.generation.f32_floor,
              .result_bits = accumulator.fraction_bits,
              .nearest = half};
  switch (family.rule) {
    case Rule::via_f16: return ViaF16{fused};
    case Rule::scalar: return Scalar{};
    case Rule::short_fused:
      fused.aligned_bits = short_fp8_bits;
      fused.result_bits = std::min(fused.result_bits, short_fp8_bits);
      break;
    case Rule::fused: break;
  }
  return fused;
}

std::string describe(const Fused& rule) {
  return fmt::format("fused(L={} F={} P={} E0={})", rule.step_products, rule.aligned_bits, rule.result_bits,
                     rule.floor_exponent);
}
std::string describe(const ViaF16& rule) { return "via f16 " + describe(rule.half); }
std::string describe(const Scalar& /*rule*/) { return "scalar f32"; }

Unit make_unit(const Family& family, const std::string& arch, const Formats& types) {
  const std::string name = fmt::format("{}.{}.{}.{}.{}", arch, family.instruction, types.accumulator.name,
                                       types.a.name, types.b.name);
  const Arithmetic arithmetic = arithmetic_of(family, types.accumulator);
  Evidence evidence{.level = Evidence::Level::recorded, .source = recordings_of(name)};
  if (evidence.source.empty())
    evidence = {.level = family.basis.level, .source = std::string(family.basis.source)};
  return {.info = {.name = name,
                   .arch = arch,
                   .instruction = std::string(family.instruction),
                   .a = types.a,
                   .b = types.b,
                   .accumulator = types.accumulator,
                   .shapes = split(family.shapes, ' '),
                   .arithmetic = std::visit([](const auto& rule) { return describe(rule); }, arithmetic),
                   .evidence = evidence},
          .arithmetic = arithmetic};
}

std::vector<Unit> expand_families() {
  std::vector<Unit> table;
  for (const Family& family : families) {
    for (const std::string& arch : split(family.archs, ' ')) {
      for (const Formats& types : formats_of(family)) table.push_back(make_unit(family, arch, types));
    }
  }
  std::ranges::stable_sort(table, {}, [](const Unit& unit) {
    return std::pair(unit.info.arch.size(), std::string_view(unit.info.arch));
  });
  return table;
}

}  // namespace

std::span<const Unit> unit_table() {
  static const std::vector<Unit> table = expand_families();
  return table;
}

}  // namespace internal

std::vector<UnitInfo> units(std::string_view arch) {
  const std::string wanted = arch.empty() ? "" : parse_arch(arch);
  std::vector<UnitInfo> list;
  for (const internal::Unit& unit : internal::unit_table()) {
    if (wanted.empty() || unit.info.arch == wanted) list.push_back(unit.info);
  }
  return list;
}

std::string_view to_string(Evidence::Level level) {
  constexpr std::array<std::string_view, 3> names{"recorded", "published", "assumed"};
  return names.at(static_cast<std::size_t>(level));
}

}  // namespace lastbit
