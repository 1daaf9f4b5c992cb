// Which of cuBLASLt's algorithms is which preset, as measured by cublas_match in facebookexperimental/triton.
#include "case/cublaslt_model.hpp"

#include "support/fail.hpp"

namespace lastbit::internal {

void follow_cublaslt(const Recording::Provenance& provenance, bool fast_accumulation, GemmOptions& options) {
  const auto recorded = [&](const std::string& key) {
    const auto found = provenance.algorithm.find(key);
    if (found == provenance.algorithm.end()) fail("the {} of cuBLASLt's algorithm is not recorded", key);
    return found->second;
  };
  const std::int64_t id = recorded("id");
  if (id == 66) {
    options.kernel = fast_accumulation ? "cublaslt-fast" : "cublaslt";
  } else if (id == 21 || id == 23 || id == 24) {
    options.kernel = "cublaslt-unaligned";
    options.instruction = recorded("stages") == 0 ? "mma.m16n8k8" : "mma";
  } else {
    fail("the order in which cuBLASLt's algorithm {} sums is not known", id);
  }

  if (recorded("split_k") <= 1) return;
  options.schedule.split_k = recorded("split_k");
  // The values of cublasLtReductionScheme_t.
  constexpr std::int64_t in_place = 1;
  constexpr std::int64_t compute_type = 2;
  if (recorded("reduction_scheme") != compute_type) options.schedule.split_k_format = options.out_format;
  if (recorded("reduction_scheme") == in_place) options.schedule.split_k_merge = Schedule::Merge::serial;
}

}  // namespace lastbit::internal
