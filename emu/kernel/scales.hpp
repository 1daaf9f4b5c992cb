// What the shapes of a GEMM's scales mean, and who applies them: the unit, each promotion, or the epilogue.
#pragma once

#include "kernel/setup.hpp"

namespace lastbit::internal {

class GemmScales {
 public:
  /// Throws InputError if a shape fits no layout, or more than one.
  GemmScales(const GemmOptions& options, std::int64_t m, std::int64_t n, std::int64_t k, std::int64_t batch);

  [[nodiscard]] ScaleLayout layout(const Schedule& schedule) const;

  /// The terms that share a scale if promotions apply the scales; else 0.
  [[nodiscard]] std::int64_t promoted_block(const Schedule& schedule) const;

  /// Something if they ask for a block-scaled instruction.
  [[nodiscard]] std::optional<GivenScales> for_unit(const Schedule& schedule) const;

  /// The problem has its instruction and schedule.
  void attach(Problem& problem) const;

 private:
  struct Side {
    std::string_view flag{};
    std::int64_t lines = 0;
    bool given = false;
    Tensor scales{};  ///< [batch or 1, line blocks, k blocks]

    [[nodiscard]] std::int64_t line_blocks() const { return scales.shape()[1]; }
    [[nodiscard]] std::int64_t k_blocks() const { return scales.shape()[2]; }
    [[nodiscard]] bool blocks_lines() const { return line_blocks() != 1 && line_blocks() != lines; }
  };

  [[nodiscard]] Side orient(Side side, const Tensor& given, bool is_b, std::optional<bool> transposed) const;
  [[nodiscard]] std::string expected_shape(bool is_b, const std::string& blocks) const;
  [[nodiscard]] bool has_blocks() const;
  [[nodiscard]] std::int64_t k_blocks() const { return a_.k_blocks() != 1 ? a_.k_blocks() : b_.k_blocks(); }
  [[nodiscard]] std::int64_t block_under(const Schedule& schedule) const;
  void attach_to_unit(Problem& problem) const;
  void attach_to_promotion(Problem& problem) const;

  std::int64_t k_;
  std::int64_t batch_;
  Side a_;
  Side b_;
};

}  // namespace lastbit::internal
