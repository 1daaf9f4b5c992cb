// The names that people give to architectures.
#include <algorithm>
#include <array>

#include "lastbit/unit.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"

namespace lastbit {
namespace {

struct ArchNames {
  std::string_view arch;
  std::string_view others;  // In lower case, without spaces, hyphens or underscores.
};

constexpr std::array arch_names{
    ArchNames{"sm70", "7.0 volta v100 v100s titanv"},
    ArchNames{"sm75", "7.5 turing t4 titanrtx rtx2060 rtx2070 rtx2080 rtx2080ti"},
    ArchNames{"sm80", "8.0 ampere a100 a800 a30"},
    ArchNames{"sm86",
              "8.6 a2 a10 a10g a16 a40 rtxa4000 rtxa5000 rtxa6000 rtx3050 rtx3060 rtx3060ti rtx3070 "
              "rtx3070ti rtx3080 rtx3080ti rtx3090 rtx3090ti"},
    ArchNames{"sm89",
              "8.9 ada lovelace adalovelace l4 l20 l40 l40s rtx6000ada rtx4060 rtx4060ti rtx4070 rtx4070ti "
              "rtx4080 rtx4090"},
    ArchNames{"sm90", "9.0 9.0a sm90a hopper h100 h200 h800 h20 gh200"},
    ArchNames{"sm100", "10.0 10.0a sm100a sm100f blackwell b100 b200 gb200"},
    ArchNames{"sm120",
              "12.0 12.0a sm120a sm120f rtxpro6000 rtx5060 rtx5060ti rtx5070 rtx5070ti rtx5080 rtx5090"},
    ArchNames{"gfx908", "cdna1 mi100"},
    ArchNames{"gfx90a", "cdna2 mi200 mi210 mi250 mi250x"},
    ArchNames{"gfx942", "cdna3 mi300 mi300a mi300x mi308x mi325x"},
    ArchNames{"gfx1100", "rdna3 navi31 rx7900gre rx7900xt rx7900xtx w7800 w7900 prow7800 prow7900"},
    ArchNames{"gfx1201", "rdna4 navi48 rx9070 rx9070xt r9700 aipror9700"},
};

}  // namespace

std::string parse_arch(std::string_view name) {
  std::string key = internal::lowercase(name);
  if (key == "auto")
    internal::fail("only check can find an architecture, from an output; name the GPU with --arch");
  std::erase_if(key, [](char c) { return c == ' ' || c == '-' || c == '_'; });
  for (const std::string_view brand : {"nvidia", "geforce", "tesla", "amd", "instinct", "radeon"}) {
    if (key.starts_with(brand)) key.erase(0, brand.size());
  }
  if (key.starts_with("compute")) key.replace(0, 7, "sm");
  // A board's form and memory, as in A100-SXM4-80GB or H100 80GB HBM3, do not change its arithmetic.
  // Nor do the features of an AMD target, as in gfx90a:xnack-.
  for (const std::string_view board : {"pcie", "sxm", "nvl", "80gb", ":xnack", ":sramecc"})
    key = key.substr(0, key.find(board));

  std::vector<std::string> known;
  for (const auto& [arch, others] : arch_names) {
    if (key == arch || internal::is_listed(key, others)) return std::string(arch);
    known.emplace_back(arch);
  }
  internal::fail("{}; choose from {}, or name a GPU such as h100",
                 name.empty() ? "no architecture is given (--arch)"
                              : fmt::format("unknown architecture '{}'", internal::printable(name)),
                 internal::join(known));
}

}  // namespace lastbit
