// What a hunt needs to know of the computation that it tests.
#pragma once

#include <functional>

#include "inputs/defined.hpp"
#include "lastbit/hunt.hpp"

namespace lastbit::internal {

struct HuntTarget {
  std::string_view extent_names{};
  Shape largest{};  ///< The default.
  /// The shape of each input, given the extents.
  std::function<std::vector<Shape>(const Shape&)> shapes{};
  std::function<Tensors(const std::vector<Shape>&, const GenerateOptions&)> generate{};
  std::size_t scale_inputs = 0;  ///< How many of the last inputs are scales, which shrink toward 1.
  /// Whether the model has a result. Empty if it always has.
  std::function<bool(const Tensors&)> admits{};
  TensorFunction function{};
  /// Both take the inputs and the function's output, whose format may decide the model's.
  std::function<Tensor(const Tensors&, const Tensor&)> model{};
  std::function<Report(const Tensors&, const Tensor&)> check{};
  /// Given the extents. Empty if a failure is not probed.
  std::function<ProbeOptions(const Shape&)> probe_options{};

  /// The code toward which the elements of one input shrink.
  [[nodiscard]] std::uint64_t neutral_code(const Tensors& inputs, std::size_t which) const;
};

struct FailingInput {
  Shape extents{};
  Tensors inputs{};
};

struct ShrinkTest {
  std::function<bool(const Tensors&)> disagrees{};
  std::function<bool()> may_go_on{};
};

/// Makes the input smaller and simpler, for as long as it still disagrees.
void shrink(FailingInput& failing, const HuntTarget& target, const Shape& multiple, const ShrinkTest& test);

/// Extents.
struct FailingShapes {
  Shape drawn{};
  Shape shrunk{};
  Shape largest{};  ///< That the function may be given.
};

/// Probes the function behind `result.counterexample`, in at most `calls` calls.
void follow_up(const HuntTarget& target, const FailingShapes& shapes, std::int64_t calls, HuntResult& result);

[[nodiscard]] HuntResult run_hunt(const HuntTarget& target, const HuntOptions& options);

}  // namespace lastbit::internal
