// A request for an operation, checked and reduced to what the loops need.
#pragma once

#include <optional>
#include <vector>

#include "lastbit/cast.hpp"
#include "lastbit/op.hpp"
#include "ops/element.hpp"

namespace lastbit::internal {

struct OpPlan {
  ElementRule rule{};
  /// In the rule's format, as views of the result's shape.
  std::vector<Tensor> operands{};
  Shape shape{};
  Format format{};  ///< Of the result.
  /// If present, the rule gives f32, and this cast gives the result.
  std::optional<CastOptions> narrowing{};
  std::optional<Report::Profile> profile{};
};

/// Throws InputError for whatever is wrong with the request but its values.
[[nodiscard]] OpPlan plan_op(std::string_view name, const std::vector<Tensor>& operands,
                             const OpOptions& options);

/// The plan's format, at no cost for each element.
[[nodiscard]] Format op_result_format(std::string_view name, const std::vector<Tensor>& operands,
                                      const OpOptions& options);

/// `d` has the plan's shape and format.
void run_op(const OpPlan& plan, Tensor& d, const OpOptions& options);

}  // namespace lastbit::internal
