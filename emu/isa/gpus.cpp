#include "isa/gpus.hpp"

#include <algorithm>
#include <array>

#include "lastbit/unit.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"

namespace lastbit {
namespace internal {
namespace {

constexpr std::array gpu_table{
    Gpu{.name = "sm70", .other_names = "7.0 volta v100 v100s titanv", .shared_kib = 96},
    Gpu{.name = "sm75",
        .other_names = "7.5 turing t4 titanrtx rtx2060 rtx2070 rtx2080 rtx2080ti",
        .shared_kib = 64,
        .reads_every_address = true},
    Gpu{.name = "sm80", .other_names = "8.0 ampere a100 a800 a30", .shared_kib = 163},
    Gpu{.name = "sm86",
        .other_names = "8.6 a2 a10 a10g a16 a40 rtxa4000 rtxa5000 rtxa6000 rtx3050 rtx3060 rtx3060ti rtx3070 "
                       "rtx3070ti rtx3080 rtx3080ti rtx3090 rtx3090ti",
        .shared_kib = 99},
    Gpu{.name = "sm89",
        .other_names = "8.9 ada lovelace adalovelace l4 l20 l40 l40s rtx6000ada rtx4060 rtx4060ti rtx4070 "
                       "rtx4070ti rtx4080 rtx4090",
        .shared_kib = 99},
    Gpu{.name = "sm90", .other_names = "9.0 9.0a sm90a hopper h100 h200 h800 h20 gh200", .shared_kib = 227},
    Gpu{.name = "sm100",
        .other_names = "10.0 10.0a sm100a sm100f blackwell b100 b200 gb200",
        .shared_kib = 227},
    Gpu{.name = "sm120",
        .other_names =
            "12.0 12.0a sm120a sm120f rtxpro6000 rtx5060 rtx5060ti rtx5070 rtx5070ti rtx5080 rtx5090",
        .shared_kib = 99},
    Gpu{.name = "gfx908", .family = Gpu::Family::cdna, .other_names = "cdna1 mi100"},
    Gpu{.name = "gfx90a", .family = Gpu::Family::cdna, .other_names = "cdna2 mi200 mi210 mi250 mi250x"},
    Gpu{.name = "gfx942",
        .family = Gpu::Family::cdna,
        .other_names = "cdna3 mi300 mi300a mi300x mi308x mi325x",
        .spells_blocks = true},
    Gpu{.name = "gfx1100",
        .family = Gpu::Family::rdna3,
        .other_names = "rdna3 navi31 rx7900gre rx7900xt rx7900xtx w7800 w7900 prow7800 prow7900"},
    Gpu{.name = "gfx1201",
        .family = Gpu::Family::rdna4,
        .other_names = "rdna4 navi48 rx9070 rx9070xt r9700 aipror9700"},
};

constexpr Gpu intel_xe{
    .name = "xe_simd16", .family = Gpu::Family::intel, .other_names = "xesimd16 xehpc pvc xe2 battlemage"};

static_assert(std::ranges::all_of(gpu_table,
                                  [](const Gpu& gpu) {
                                    return gpu.family != Gpu::Family::nvidia || gpu.shared_kib > 0;
                                  }),
              "CUDA kernels need the limit of shared memory");

std::string bare_gpu_name(std::string_view name) {
  std::string key = lowercase(name);
  std::erase_if(key, [](char c) { return c == ' ' || c == '-' || c == '_'; });
  for (const std::string_view brand : {"nvidia", "geforce", "tesla", "amd", "instinct", "radeon"}) {
    if (key.starts_with(brand)) key.erase(0, brand.size());
  }
  if (key.starts_with("compute")) key.replace(0, 7, "sm");
  // A board's form and memory, as in A100-SXM4-80GB or H100 80GB HBM3, do not change its arithmetic.
  // Nor do the features of an AMD target, as in gfx90a:xnack-.
  for (const std::string_view board : {"pcie", "sxm", "nvl", "80gb", ":xnack", ":sramecc"})
    key = key.substr(0, key.find(board));
  return key;
}

}  // namespace

int Gpu::sm() const { return is_nvidia() ? std::stoi(std::string(design().substr(2))) : 0; }

std::span<const Gpu> gpus() { return gpu_table; }

const Gpu& find_gpu(std::string_view name) {
  if (const auto* own = std::ranges::find(gpu_table, name, &Gpu::name); own != gpu_table.end()) return *own;
  const std::string key = bare_gpu_name(name);
  if (key == "auto") fail("only check can find an architecture, from an output; name the GPU with --arch");
  std::vector<std::string> known;
  for (const Gpu& gpu : gpu_table) {
    if (key == gpu.name || is_listed(key, gpu.other_names)) return gpu;
    known.emplace_back(gpu.name);
  }
  fail("{}; choose from {}, or name a GPU such as h100",
       name.empty() ? "no architecture is given (--arch)"
                    : fmt::format("unknown architecture '{}'", printable(name)),
       join(known));
}

const Gpu& find_layout_gpu(std::string_view name) {
  return is_listed(bare_gpu_name(name), intel_xe.other_names) ? intel_xe : find_gpu(name);
}

}  // namespace internal

std::string parse_arch(std::string_view name) { return std::string(internal::find_gpu(name).name); }

}  // namespace lastbit
