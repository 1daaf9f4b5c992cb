// The order that each of cuBLASLt's algorithms sums in, as measured by cublas_match in
// facebookexperimental/triton.
#include "recording/cublaslt_model.hpp"

#include <algorithm>
#include <array>

#include "lastbit/unit.hpp"
#include "support/fail.hpp"
#include "support/integer.hpp"
#include "support/text.hpp"

namespace lastbit::internal {
namespace {

std::int64_t algorithm_field(const Recording& recording, const std::string& key) {
  const auto& algorithm = recording.provenance().algorithm;
  const auto found = algorithm.find(key);
  if (found == algorithm.end()) fail("the {} of cuBLASLt's algorithm is not recorded", key);
  return found->second;
}

// cublasLtMatmulStages_t names each id after its k tile, but for 0, whose tile was measured.
std::int64_t k_tile_of_stages(std::int64_t stages) {
  if (stages == 0 || stages == 25) return 32;
  if (stages < 0 || stages > 25) fail("the k tile of cuBLASLt's stages {} is not known", stages);
  return std::int64_t{16} << ((stages - 1) / 6);
}

// Each lane sums a contiguous share of k, in chains of `chain` terms. The lanes are added first to last.
Schedule contiguous_lanes(std::int64_t lanes, std::int64_t chain) {
  return {.promote_every = chain, .split_k = lanes, .split_k_grain = 1};
}

// The lanes of algorithm 13 take `run` terms each in turn, or fewer if k would not reach the last lane.
struct StridedLanes {
  std::string_view custom_options;
  std::int64_t lanes = 1;
  std::int64_t run = 1;
  std::int64_t chain = 0;  // With none, the lanes meet in a butterfly.
};

// Of an H100. Option 10 is left out, since its lanes follow the card's occupancy.
constexpr std::array<StridedLanes, 15> strided_lanes{{
    {.custom_options = "6 84"},
    {.custom_options = "0", .chain = 512},
    {.custom_options = "7 8", .chain = 256},
    {.custom_options = "11", .lanes = 16, .chain = 32},
    {.custom_options = "12 13 14", .lanes = 16, .chain = 16},
    {.custom_options = "49 57 63 95", .lanes = 2},
    {.custom_options = "41 51 59 65 69 111", .lanes = 4},
    {.custom_options = "43 53 61 67 89", .lanes = 8},
    {.custom_options = "35 45 55 81 91 101", .lanes = 16},
    {.custom_options = "37 47 75 83 93", .lanes = 32},
    {.custom_options = "48 56 62 102", .lanes = 2, .run = 64},
    {.custom_options = "40 50 58 68 86 96 110", .lanes = 4, .run = 64},
    {.custom_options = "42 52 60 66 98 106", .lanes = 8, .run = 64},
    {.custom_options = "44 54 72 90 100", .lanes = 16, .run = 64},
    {.custom_options = "36 46 74 82 92", .lanes = 32, .run = 64},
}};

std::optional<Schedule> scalar_order(std::int64_t id, std::int64_t custom, std::int64_t k) {
  if (id == 16 && custom == 0) return Schedule{};
  if (id == 11 && custom == 0) return contiguous_lanes(2, 256);
  if (id == 11 && custom == 1) return contiguous_lanes(4, 128);
  if (id != 13) return std::nullopt;
  if (custom == 5) return contiguous_lanes(32, 16);
  for (const StridedLanes& row : strided_lanes) {
    if (!is_listed(std::to_string(custom), row.custom_options)) continue;
    return Schedule{.promote_every = row.chain,
                    .split_k = row.lanes,
                    .split_k_grain = std::clamp<std::int64_t>(ceil_div(k, row.lanes), 1, row.run),
                    .split_k_deal = Schedule::Deal::round_robin,
                    .split_k_merge = row.chain == 0 ? Schedule::Merge::butterfly : Schedule::Merge::parallel};
  }
  return std::nullopt;
}

// These use no matrix unit. A split on top of the lanes has two merges, which no schedule states.
void follow_scalar_algorithm(const Recording& recording, std::int64_t id, GemmOptions& options) {
  const auto& inputs = recording.description().inputs;
  const auto a = inputs.find("a");
  const bool measured = parse_arch(options.arch) == "sm90" && a != inputs.end() &&
                        a->second.shape.size() == 2 &&
                        (a->second.format == "f16" || a->second.format == "bf16");
  const std::optional<Schedule> order =
      measured && algorithm_field(recording, "split_k") <= 1
          ? scalar_order(id, algorithm_field(recording, "custom_option"), a->second.shape[1])
          : std::nullopt;
  if (!order) fail("the order in which cuBLASLt's algorithm {} sums is not known here", id);
  options.instruction = "fma";
  options.schedule = *order;
}

}  // namespace

void follow_cublaslt_split(const Recording& recording, GemmOptions& options) {
  if (algorithm_field(recording, "split_k") <= 1) return;
  options.schedule.split_k = algorithm_field(recording, "split_k");
  // The values of cublasLtReductionScheme_t.
  constexpr std::int64_t in_place = 1;
  constexpr std::int64_t compute_type = 2;
  const std::int64_t scheme = algorithm_field(recording, "reduction_scheme");
  if (scheme != compute_type) options.schedule.split_k_format = options.out_format;
  if (scheme == in_place) options.schedule.split_k_merge = Schedule::Merge::serial;
}

void follow_cublaslt(const Recording& recording, bool fast_accumulation, GemmOptions& options) {
  const std::int64_t id = algorithm_field(recording, "id");
  if (id == 66) {
    options.kernel = fast_accumulation ? "cublaslt-fast" : "cublaslt";
  } else if (id == 21 || id == 23 || id == 24) {
    const std::int64_t stages = algorithm_field(recording, "stages");
    options.kernel = "cublaslt-unaligned";
    options.instruction = stages == 0 ? "mma.m16n8k8" : "mma";
    options.schedule.k_tile = k_tile_of_stages(stages);
  } else {
    follow_scalar_algorithm(recording, id, options);
  }
  follow_cublaslt_split(recording, options);
}

}  // namespace lastbit::internal
