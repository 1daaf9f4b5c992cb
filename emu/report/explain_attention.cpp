#include "report/explain_attention.hpp"

#include "attention/solve.hpp"
#include "attention/truth.hpp"
#include "report/table.hpp"
#include "report/wording.hpp"
#include "support/fail.hpp"
#include "support/float_environment.hpp"
#include "support/text.hpp"

namespace lastbit::internal::sdpa {

ExplainedElement explain(const Tensor& q, const Tensor& k, const Tensor& v, AttentionOptions options,
                         const Shape& at) {
  const DefaultFloatEnvironment environment;
  options.window.clear();
  const Shape whole = make_problem(q, k, v, options).whole_shape();
  for (std::size_t axis = 0; axis < std::max(at.size(), whole.size()); ++axis) {
    if (at.size() != whole.size() || at[axis] < 0 || at[axis] >= whole[axis])
      fail("--at {} is not an element of the output, which is {}", bracketed(at), bracketed(whole));
    options.window.push_back({at[axis], at[axis] + 1});
  }
  const Problem problem = make_problem(q, k, v, options);
  const Order order = stated_order(problem, options);
  const Queries queries = window_queries(problem);
  if (queries.empty())
    fail("element {} lies in the padding beyond --q-lengths, where the output is zero", bracketed(at));
  const std::int64_t column = problem.window[3].first;

  const auto f32_text = [](float x) {
    return code_text(std::isnan(x) ? 0x7fffffff : word_of(x), formats::f32);
  };
  std::vector<Row> steps{{"keys", "maximum", "rescale", "sum", "accumulator"}};
  const Rows result =
      solve(problem, order, queries, {.threads = 1, .path = options.path}, [&](const BlockTrace& block) {
        const std::int64_t last = std::min(block.keys.end(), problem.kv_lengths[queries[0].batch]) - 1;
        steps.push_back({fmt::format("{} to {}", block.keys.first, last),
                         fmt::format("{:.9g}", block.maximum), fmt::format("{:.9g}", block.rescale),
                         f32_text(block.sum), f32_text(block.output[column])});
      });
  RowTruth truth;
  for_each_truth(problem, queries, Detail::quick, 1,
                 [&](std::int64_t, const RowTruth& found) { truth = found; });

  const Span band = problem.band(queries[0]);
  const std::vector<Row> facts{
      {"order", order.flags()},
      {"evidence", fmt::format("{}: {}", to_string(order.evidence().level), order.evidence().source)},
      {"unit", order.instruction.unit->info.name},
      {"reads",
       fmt::format("KV head {}, {}{}", problem.kv_heads[queries[0].head],
                   band.count == 0 ? "no key" : fmt::format("keys {} to {}", band.first, band.end() - 1),
                   problem.mask ? ", under the mask" : "")},
      {"scale", f32_text(problem.scale)}};
  const std::vector<Row> outcome{
      {"output", code_text(result.output.bits(0), problem.out_format)},
      {"true value", fmt::format("{:.12g}", truth.values[column])},
      {"allowed error", truth.is_settled ? fmt::format("{:.3g}, before the output cast", truth.bounds[column])
                                         : "any, since a score is not finite or too large for f32"},
      {"LSE", code_text(result.lse.bits(0), formats::f32)}};
  return {fmt::format("Element {} of attention\n{}\nAfter each block, in the order taken{}. The maximum is "
                      "that of {}.\n{}\n{}",
                      bracketed(at), table_text(facts, "", "  "),
                      order.splits > 1 ? "; each split starts afresh" : "",
                      order.is_flash() ? "the products, before the scale" : "the scores in base 2",
                      table_text(steps, "", "  "), table_text(outcome, "", "  ")),
          result.output, truth.values[column]};
}

}  // namespace lastbit::internal::sdpa
