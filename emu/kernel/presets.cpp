#include "kernel/presets.hpp"

#include <array>

#include "support/fail.hpp"
#include "support/text.hpp"

namespace lastbit {
namespace internal {
namespace {

using Level = Evidence::Level;

bool is_fp8(const PresetRequest& request) { return request.input.is_float() && request.input.bits() == 8; }
bool is_f32(const PresetRequest& request) {
  return request.input == formats::f32 || request.input == formats::tf32;
}
bool splits_k(const PresetRequest& request) { return request.stated.split_k > 1; }

// The fp8 units of Ada and Hopper keep 14 bits, so libraries promote there unless asked to be fast.
bool has_short_accumulator(const PresetRequest& request) {
  return is_fp8(request) && (request.arch == "sm89" || request.arch == "sm90");
}

Preset cublaslt_fast(const PresetRequest& request) {
  Preset preset{.schedule = {.epilogue = Schedule::Epilogue::fma_alpha_zero}, .saturates_fp8 = true};
  if (is_fp8(request) && splits_k(request)) {
    if (request.arch == "sm89") {
      preset.schedule.split_k_deal = Schedule::Deal::round_robin;
    } else {
      preset.schedule.split_k_grain = 128;
    }
  }
  return preset;
}

Preset cublaslt(const PresetRequest& request) {
  Preset preset = cublaslt_fast(request);
  if (has_short_accumulator(request)) preset.schedule.promote_every = 128;
  return preset;
}

Preset cublaslt_unaligned(const PresetRequest& request) {
  Preset preset{.schedule = {.partial_tile = Schedule::PartialTile::first}, .instruction = "mma"};
  if (splits_k(request)) preset.schedule.split_k_grain = request.k % 64 == 0 ? 64 : 8;
  return preset;
}

Preset cutlass2(const PresetRequest& request) {
  Preset preset{
      .schedule = {.partial_tile = Schedule::PartialTile::first, .epilogue = Schedule::Epilogue::fma_alpha},
      .instruction = "mma",
      .saturates_fp8 = true,
      .k_order = Convolution::Order::tiled};
  Schedule& schedule = preset.schedule;
  if (is_f32(request)) schedule.tf32 = Schedule::Tf32::rna;
  const bool three_tf32 = request.stated.tf32 == Schedule::Tf32::split;
  if (three_tf32 || (is_fp8(request) && request.arch == "sm89")) {
    schedule.promote_every = request.stated.k_tile.value_or(64);
    if (request.stated.promote_every != 0) schedule.promote_first = three_tf32 ? 8 : 32;
  }
  if (!splits_k(request)) return preset;
  const std::int64_t line = 1024 / request.input.bits();
  schedule.split_k_grain = request.k % line == 0 ? line : line / 8;
  schedule.split_k_merge = request.stated.split_k_merge.value_or(Schedule::Merge::serial);
  if (schedule.split_k_merge == Schedule::Merge::serial && request.output.is_float())
    schedule.split_k_format = request.output;
  return preset;
}

Preset cutlass3_fast(const PresetRequest& /*request*/) {
  return {.schedule = {.epilogue = Schedule::Epilogue::fma_beta}, .saturates_fp8 = true};
}

Preset cutlass3(const PresetRequest& request) {
  Preset preset = cutlass3_fast(request);
  if (has_short_accumulator(request)) preset.schedule.promote_every = 128;
  return preset;
}

Preset triton(const PresetRequest& request) {
  Preset preset{.saturates_fp8 = true};
  if (is_f32(request)) preset.schedule.tf32 = Schedule::Tf32::truncate;
  return preset;
}

Preset deepgemm(const PresetRequest& request) {
  if (!is_fp8(request))
    fail("it is an fp8 kernel, and the inputs are {}; choose another", request.input.name);
  return {.schedule = {.k_tile = 128,
                       .promote_every = 128,
                       .promote_form = Schedule::PromoteForm::fused,
                       .scale_order = Schedule::ScaleOrder::together,
                       .epilogue = Schedule::Epilogue::unfused}};
}

Preset scaled_mm_fast(const PresetRequest& request) {
  if (!request.input.is_float() || request.input.bits() > 8) {
    fail("it takes fp8 or fp4 inputs, and these are {}; choose another", request.input.name);
  }
  if (!request.scales_by_line) return cublaslt_fast(request);
  return {
      .schedule = {.scale_order = Schedule::ScaleOrder::b_first, .epilogue = Schedule::Epilogue::fma_beta},
      .saturates_fp8 = true};
}

Preset scaled_mm(const PresetRequest& request) {
  Preset preset = scaled_mm_fast(request);
  if (has_short_accumulator(request)) preset.schedule.promote_every = 128;
  return preset;
}

struct PresetRow {
  std::string_view name;
  std::string_view summary;
  std::string_view archs;  // Empty for every NVIDIA one.
  Level level;
  std::string_view source;
  Preset (*make)(const PresetRequest&);
};

constexpr std::string_view cublaslt_source =
    "others' measurements: cublas_match in facebookexperimental/triton, and mmaemu 0.1.0; the order of C and "
    "the bias is assumed";
constexpr std::string_view cutlass_source =
    "the source of CUTLASS 4.7; that each multiply-add is fused is assumed";
constexpr std::string_view scaled_mm_source =
    "cuBLASLt's for scales per tensor; PyTorch's source at 07a99ec for scales per row, with a fused bias "
    "assumed";

constexpr std::array<PresetRow, 10> preset_rows{{
    {"cublaslt", "cuBLASLt's usual kernels; fp8 is promoted on Ada and Hopper", "", Level::published,
     cublaslt_source, cublaslt},
    {"cublaslt-fast", "The same with fast accumulation", "", Level::published, cublaslt_source,
     cublaslt_fast},
    {"cublaslt-unaligned", "Its algorithms 21, 23 and 24, for unaligned shapes", "", Level::published,
     cublaslt_source, cublaslt_unaligned},
    {"cutlass2", "CUTLASS 2.x; give its tile's K with --k-tile", "", Level::published, cutlass_source,
     cutlass2},
    {"cutlass3", "CUTLASS 3.x; fp8 is promoted on Hopper", "sm90, sm100, sm120", Level::published,
     cutlass_source, cutlass3},
    {"cutlass3-fast", "Its FastAccum schedules", "sm90, sm100, sm120", Level::published, cutlass_source,
     cutlass3_fast},
    {"triton", "A loop of tl.dot with default settings", "", Level::published,
     "the source of Triton's compiler; that f32 is truncated to tf32 is assumed", triton},
    {"deepgemm", "DeepGEMM's fp8 kernel, with 1x128 and 128x128 scales", "sm90", Level::published,
     "the source of DeepGEMM at 54e2261; that the promotion is fused is assumed", deepgemm},
    {"scaled-mm", "torch._scaled_mm", "", Level::assumed, scaled_mm_source, scaled_mm},
    {"scaled-mm-fast", "The same with use_fast_accum", "", Level::assumed, scaled_mm_source, scaled_mm_fast},
}};

KernelInfo info_of(const PresetRow& row) {
  return {.name = std::string(row.name),
          .summary = std::string(row.summary),
          .evidence = {.level = row.level, .source = std::string(row.source)}};
}

// `torch._scaled_mm`, `cuBLASLt` and `cutlass-2` are all names.
std::string bare_name(std::string_view name) {
  std::string bare = lowercase(name);
  std::erase_if(bare, [](char c) { return c == '-' || c == '_' || c == '.'; });
  return bare.starts_with("torch") ? bare.substr(5) : bare;
}

}  // namespace

Preset find_preset(std::string_view name, const PresetRequest& request) {
  std::vector<std::string> names;
  for (const PresetRow& row : preset_rows) {
    names.emplace_back(row.name);
    if (bare_name(row.name) != bare_name(name)) continue;
    if (!request.arch.starts_with("sm") ||
        (!row.archs.empty() && row.archs.find(request.arch) == std::string_view::npos)) {
      fail("--kernel {} is known for {}, not for {}; state the schedule with its own flags", row.name,
           row.archs.empty() ? "NVIDIA GPUs" : row.archs, request.arch);
    }
    Preset preset = about(fmt::format("--kernel {}", row.name), [&] { return row.make(request); });
    preset.info = info_of(row);
    return preset;
  }
  fail("unknown kernel '{}'; choose from {}", printable(name), join(names));
}

}  // namespace internal

std::vector<KernelInfo> kernels() {
  std::vector<KernelInfo> all(internal::preset_rows.size());
  std::ranges::transform(internal::preset_rows, all.begin(), internal::info_of);
  return all;
}

}  // namespace lastbit
