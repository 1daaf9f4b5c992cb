// The quick ways to apply a rule to consecutive elements: vectors, or a table for a source of one byte.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "ops/cast_kernels.hpp"
#include "ops/cast_rule.hpp"

namespace lastbit::internal {

class TunedCast {
 public:
  /// `size` is the number of elements to come, which tells whether a table pays.
  TunedCast(const CastRule& rule, std::int64_t size);

  /// Returns how many elements from the start it converted: perhaps none, and never one without a result.
  [[nodiscard]] std::int64_t convert(const std::byte* input, std::byte* output, std::int64_t count) const;

 private:
  [[nodiscard]] bool mend_nonfinite(const std::byte* input, std::byte* output, std::int64_t count) const;
  [[nodiscard]] std::int64_t look_up(const std::byte* input, std::byte* output, std::int64_t count) const;

  CastRule rule_;
  VectorCast vector_cast_{};
  CastKernel kernel_ = nullptr;
  std::vector<std::optional<std::uint64_t>> table_;
};

}  // namespace lastbit::internal
