// The public hunts: each describes its computation to the search.
#include "case/patterns.hpp"
#include "hunt/quarry.hpp"
#include "lastbit/check.hpp"
#include "ops/operation.hpp"
#include "support/fail.hpp"
#include "support/integer.hpp"
#include "unit/select.hpp"

namespace lastbit {
namespace {

using namespace internal;

GemmOptions with_result_format(GemmOptions options, const Tensor& got) {
  if (!options.out_format && got.format().is_float()) options.out_format = got.format();
  return options;
}

// Ties in the output cast and ties in the accumulator take different inputs, so trials alternate.
GenerateOptions aimed_at_product(GenerateOptions generation, const GemmOptions& options) {
  generation.target =
      options.out_format && generation.seed % 3 == 0 ? options.out_format : options.acc_format;
  return generation;
}

Quarry product_quarry(const Format& a, const Format& b, const GemmOptions& options) {
  return {
      .extent_names = "M, N and K",
      .largest = {40, 40, 520},
      .shapes = [&options](const Shape& extents) -> std::vector<Shape> {
        const auto [m, n, k] = std::array{extents[0], extents[1], extents[2]};
        return {options.transpose_a ? Shape{k, m} : Shape{m, k},
                options.transpose_b ? Shape{n, k} : Shape{k, n}};
      },
      .generate = [&options, a, b](const std::vector<Shape>& shapes,
                                   const GenerateOptions& generation) -> Tensors {
        const auto [left, right] = generate_factors({a, shapes[0], options.transpose_a ? 0U : 1U},
                                                    {b, shapes[1], options.transpose_b ? 1U : 0U},
                                                    aimed_at_product(generation, options));
        return {left, right};
      },
      .model = [&options](const Tensors& in,
                          const Tensor& got) { return gemm(in[0], in[1], with_result_format(options, got)); },
      .check =
          [&options](const Tensors& in, const Tensor& got) {
            return check_gemm(in[0], in[1], got, with_result_format(options, got));
          }};
}

Quarry elementwise_quarry(const ElementwiseModel& model, const Format& format, int arity,
                          const Format& target) {
  return {.extent_names = "the number of elements alone",
          .largest = {1024},
          .shapes = [arity](const Shape& extents) { return std::vector<Shape>(arity, extents); },
          .generate =
              [=](const std::vector<Shape>& shapes, GenerateOptions generation) {
                generation.target = target;
                Tensors operands;
                for (const Shape& shape : shapes) {
                  generation.seed = part_seed(generation.seed, 1);
                  operands.push_back(generate(format, shape, generation));
                }
                avoid_undefined(model, operands);
                return operands;
              },
          .admits = [model](const Tensors& operands) { return has_result(model, operands); },
          .model = [model](const Tensors& operands, const Tensor&) { return model(operands); }};
}

}  // namespace

HuntResult hunt_gemm(const BinaryFunction& function, const Format& a, const Format& b,
                     const GemmOptions& options, const HuntOptions& hunt) {
  Quarry quarry = product_quarry(a, b, options);
  quarry.function = [&](const Tensors& in) { return function(in[0], in[1]); };
  return run_hunt(quarry, hunt);
}

HuntResult hunt_op(const TensorFunction& function, std::string_view name, const Format& format,
                   const OpOptions& options, const HuntOptions& hunt, const CheckOpOptions& check) {
  if (!check.bound.empty() && hunt.accept == Verdict::exact) {
    fail("a result within a bound is plausible, not exact; set the hunt's accept to plausible");
  }
  Quarry quarry = elementwise_quarry([&](const Tensors& operands) { return op(name, operands, options); },
                                     format, find_operation(name).arity, format);
  quarry.function = function;
  quarry.check = [&](const Tensors& in, const Tensor& got) {
    return check_op(name, in, got, options, check);
  };
  return run_hunt(quarry, hunt);
}

HuntResult hunt_cast(const UnaryFunction& function, const Format& from, const Format& to,
                     const CastOptions& options, const HuntOptions& hunt) {
  Quarry quarry =
      elementwise_quarry([&](const Tensors& in) { return cast(in[0], to, options); }, from, 1, to);
  quarry.function = [&](const Tensors& in) { return function(in[0]); };
  quarry.check = [&](const Tensors& in, const Tensor& got) { return check_cast(in[0], got, to, options); };
  return run_hunt(quarry, hunt);
}

}  // namespace lastbit
