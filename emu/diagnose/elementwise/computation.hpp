// A cast or an operation that can be rerun with faults, on any of its elements.
#pragma once

#include <functional>
#include <string>

#include "diagnose/residual/numbers.hpp"
#include "ops/op_plan.hpp"

namespace lastbit::internal::diagnose::elementwise {

using Inputs = std::vector<Tensor>;

/// All that a kernel may have done differently. A cast ignores `rule`, and an operation `cast`.
struct Recipe {
  CastOptions cast{};
  ElementRule rule{};
  std::optional<Format> by_way_of{};
  Rounding first_round = Rounding::nearest_even;  ///< Of a cast, into that format.
  std::optional<Format> computed_in{};            ///< Of an operation, whose operands are converted to it.
  std::optional<Format> read_as{};
  std::optional<Format> written_as{};
  std::vector<std::function<void(Inputs&)>> before{};
  std::vector<std::function<Tensor(const Tensor&, const Inputs&)>> after{};
};

struct Change {
  std::string id{};
  std::string message{};
  std::string flags{};
  std::function<void(Recipe&)> apply{};
  std::string_view needs{};  ///< If set, the inputs that expose it; their absence is worth a warning.
  bool is_sweeping = false;  ///< It would fit a few elements by chance.
};

using Changes = std::vector<Change>;

struct Computation {
  Recipe stated{};
  Inputs inputs{};  ///< As views of the result's shape.
  Tensor got{};
  std::function<Tensor(const Recipe&, const Inputs&)> run{};
  std::optional<Operation> operation{};  ///< A cast has none.
  /// Set if the kernel may approximate: whether `got` is near enough to `model`.
  std::function<bool(const ElementCodes&, std::uint64_t got, std::uint64_t model)> tolerates{};

  [[nodiscard]] bool is(std::initializer_list<Opcode> codes) const {
    return operation && std::ranges::count(codes, operation->code) > 0;
  }
  /// `the input`, `operand b`.
  [[nodiscard]] std::string name_of(std::size_t input) const;
};

[[nodiscard]] Computation cast_computation(const Tensor& input, const Tensor& got,
                                           const CastOptions& options);
[[nodiscard]] Computation op_computation(const OpPlan& plan, const Tensor& got, const OpOptions& options);

[[nodiscard]] Tensor gathered(const Tensor& tensor, const Indices& indices);
[[nodiscard]] Computation gathered(Computation computation, const Indices& indices);
[[nodiscard]] ElementCodes codes_at(const Inputs& inputs, std::int64_t index);

/// Nothing if the recipe has no result for these inputs.
[[nodiscard]] std::optional<Tensor> output_of(const Computation& computation, const Recipe& recipe);
/// Whether it gives every bit. With `any_nan`, any NaN stands for any other.
[[nodiscard]] bool gives(const Computation& computation, const Recipe& recipe, bool any_nan = true);
/// The elements that are further from `model` than the kernel may leave them.
[[nodiscard]] ElementMask wrong_elements(const Computation& computation, const Tensor& model);

}  // namespace lastbit::internal::diagnose::elementwise
