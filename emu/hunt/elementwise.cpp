// The hunts for casts and elementwise operations.
#include "hunt/target.hpp"
#include "inputs/patterns.hpp"
#include "lastbit/check.hpp"
#include "ops/operation.hpp"
#include "support/fail.hpp"

namespace lastbit {
namespace {

using namespace internal;

HuntTarget elementwise_target(const ElementwiseModel& model, const Format& format, int arity,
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

HuntResult hunt_op(const TensorFunction& function, std::string_view name, const Format& format,
                   const OpOptions& options, const HuntOptions& hunt, const CheckOpOptions& check) {
  if (!check.bound.empty() && hunt.accept == Verdict::exact) {
    fail("a result within a bound is plausible, not exact; set the hunt's accept to plausible");
  }
  HuntTarget target = elementwise_target([&](const Tensors& operands) { return op(name, operands, options); },
                                         format, find_operation(name).arity, format);
  target.function = function;
  target.check = [&](const Tensors& in, const Tensor& got) {
    return check_op(name, in, got, options, check);
  };
  return run_hunt(target, hunt);
}

HuntResult hunt_cast(const UnaryFunction& function, const Format& from, const Format& to,
                     const CastOptions& options, const HuntOptions& hunt) {
  HuntTarget target =
      elementwise_target([&](const Tensors& in) { return cast(in[0], to, options); }, from, 1, to);
  target.function = [&](const Tensors& in) { return function(in[0]); };
  target.check = [&](const Tensors& in, const Tensor& got) { return check_cast(in[0], got, to, options); };
  return run_hunt(target, hunt);
}

}  // namespace lastbit
