// The hunt for attention.
#include "lastbit/attention.hpp"

#include "attention/problem.hpp"
#include "hunt/target.hpp"
#include "kernel/setup.hpp"
#include "support/fail.hpp"
#include "tensor/codes.hpp"
#include "tensor/interpret.hpp"

namespace lastbit {

HuntResult hunt_attention(const TensorFunction& function, const Format& format,
                          const AttentionOptions& options, const HuntOptions& hunt, bool masked) {
  using namespace internal;
  if (options.mask || !options.q_lengths.empty() || !options.kv_lengths.empty() || !options.window.empty())
    fail("a hunt draws its own shapes, so it takes no mask, lengths or window; ask for a drawn mask instead");
  const sdpa::Problem axes{.heads_inside = options.layout == AttentionOptions::Layout::bshd};
  const auto check = [&](const Tensors& in, const Tensor& got, const CheckOptions& how) {
    AttentionOptions stated = options;
    if (masked) stated.mask = in[3];
    return check_attention(in[0], in[1], in[2], got, stated, how);
  };
  const HuntTarget target{
      .extent_names = "the query heads for each KV head, the KV heads, S, T and D",
      .largest = {2, 2, 70, 300, 64},
      .shapes =
          [&](const Shape& n) {
            const Shape keys = axes.in_layout({1, n[1], n[3], n[4]});
            std::vector<Shape> shapes{axes.in_layout({1, n[0] * n[1], n[2], n[4]}), keys, keys};
            if (masked) shapes.push_back({n[2], n[3]});
            return shapes;
          },
      .generate =
          [&](const std::vector<Shape>& shapes, const GenerateOptions& how) {
            const Shape q = axes.in_layout(shapes[0]);
            const Shape k = axes.in_layout(shapes[1]);
            const AttentionInputs drawn = generate_attention(format, {1, q[1], k[1], q[2], k[2], q[3]}, how);
            Tensors inputs{axes.heads_first(drawn.q).copy(), axes.heads_first(drawn.k).copy(),
                           axes.heads_first(drawn.v).copy()};
            if (masked) inputs.push_back(drawn.mask);
            return inputs;
          },
      .scale_inputs = masked ? 1U : 0U,
      .function = function,
      // Many orders are exact, so the model is the output itself if it is accepted, and otherwise not.
      .model =
          [&](const Tensors& in, const Tensor& got) {
            const Report report =
                check(in, got, {.search = hunt.accept == Verdict::exact, .diagnose = false});
            const std::uint64_t flip = report.verdict <= hunt.accept ? 0 : 1;
            return map_codes(interpret(got, report.format), report.format,
                             [flip](std::int64_t, std::uint64_t code) { return code ^ flip; });
          },
      .check = [&](const Tensors& in, const Tensor& got) { return check(in, got, {.diagnose = false}); }};
  HuntOptions extents = hunt;
  if (hunt.largest.empty() && hunt.multiple.empty()) extents.multiple = {1, 1, 1, 1, 64};
  HuntResult result = run_hunt(target, extents);
  if (auto& found = result.counterexample) found->report = check(found->inputs, found->got, {});
  return result;
}

}  // namespace lastbit
