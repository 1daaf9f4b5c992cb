// The hunts for softmax and the norms.
#include "hunt/target.hpp"
#include "inputs/generate.hpp"
#include "inputs/patterns.hpp"
#include "norms/check.hpp"
#include "norms/survey.hpp"
#include "support/text.hpp"

namespace lastbit {
namespace {

using namespace internal;

HuntResult hunt_rows(norms::Kind kind, const TensorFunction& function, const Format& format, double eps,
                     const HuntOptions& hunt) {
  const auto arity = static_cast<std::size_t>(kind) + 1;
  const auto call = [&](const Tensors& in) {
    return norms::Call{kind, in[0], arity > 1 ? std::optional(in[1]) : std::nullopt,
                       arity > 2 ? std::optional(in[2]) : std::nullopt, eps};
  };
  const HuntTarget target{
      .extent_names = "the rows and the columns",
      .largest = {12, 1100},
      .shapes =
          [&](const Shape& extents) {
            std::vector<Shape> shapes(arity, {extents[1]});
            shapes[0] = extents;
            return shapes;
          },
      .generate =
          [&](const std::vector<Shape>& shapes, const GenerateOptions& options) {
            Tensors inputs{(kind == norms::Kind::softmax ? generate_softmax : generate_norm)(
                format, shapes[0], options)};
            for (std::size_t i = 1; i < arity; ++i)
              inputs.push_back(normal_tensor(format, shapes[i], part_seed(~options.seed, i)));
            return inputs;
          },
      .scale_inputs = kind == norms::Kind::rms_norm ? 1U : 0U,
      .function = function,
      .model =
          [&](const Tensors& in, const Tensor& got) {
            Tensor output = norms::output_under_test(call(in), got, {});
            if (hunt.accept == Verdict::exact &&
                norms::check(call(in), got, {.diagnose = false, .threads = 1}).verdict == Verdict::exact)
              return output.copy();
            return norms::survey(norms::Problem(call(in), output.format()), output, /*proven_only=*/true, 1)
                .golden;
          },
      .check =
          [&](const Tensors& in, const Tensor& got) {
            return norms::check(call(in), got, {.search = false, .diagnose = false, .threads = 1});
          }};
  HuntResult result = run_hunt(target, hunt);
  if (!result.counterexample) return result;
  Counterexample& found = *result.counterexample;
  found.report = norms::check(call(found.inputs), found.got, {});

  // Many faults fit a few elements, so the cause is read from inputs of the largest shape.
  HuntOptions large{.seed = hunt.seed,
                    .trials = 1,
                    .patterns = {found.pattern},
                    .accept = Verdict::plausible,
                    .largest = hunt.largest.empty() ? target.largest : hunt.largest,
                    .shrink_calls = 0};
  for (std::size_t i = 0; i < hunt.multiple.size(); ++i)
    large.largest[i] = std::max<std::int64_t>(large.largest[i] / hunt.multiple[i], 1) * hunt.multiple[i];
  large.multiple = large.largest;
  const HuntResult again = run_hunt(target, large);
  result.calls += again.calls;
  if (!again.counterexample || found.report.verdict != Verdict::wrong) return result;
  Report report = norms::check(call(again.counterexample->inputs), again.counterexample->got, {});
  if (report.causes.empty()) return result;
  for (Report::Cause& cause : report.causes)
    cause.message = "on inputs of " + bracketed(large.largest) + ", " + cause.message;
  found.report.causes = std::move(report.causes);
  found.report.details.sketches = std::move(report.details.sketches);
  return result;
}

}  // namespace

HuntResult hunt_softmax(const UnaryFunction& function, const Format& format, const HuntOptions& hunt) {
  return hunt_rows(norms::Kind::softmax, [&](const Tensors& in) { return function(in[0]); }, format, 0, hunt);
}

HuntResult hunt_rms_norm(const BinaryFunction& function, const Format& format, double eps,
                         const HuntOptions& hunt) {
  return hunt_rows(
      norms::Kind::rms_norm, [&](const Tensors& in) { return function(in[0], in[1]); }, format, eps, hunt);
}

HuntResult hunt_layer_norm(const TensorFunction& function, const Format& format, double eps,
                           const HuntOptions& hunt) {
  return hunt_rows(norms::Kind::layer_norm, function, format, eps, hunt);
}

}  // namespace lastbit
