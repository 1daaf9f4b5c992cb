// Joins the plan of a product's probes to the readers of their outputs.
#include <fmt/core.h>

#include <cstring>
#include <memory>

#include "hunt/probe/evidence.hpp"
#include "support/text.hpp"

namespace lastbit::internal::probing {
namespace {

Finding untraced_difference(const Evidence& evidence, const std::vector<std::int64_t>& outputs) {
  const Plan& plan = evidence.plan;
  for (std::size_t call = 0;; ++call) {
    const float right = plan.right_answer(plan.calls[call])[outputs[0]];
    if (evidence.got[call][outputs[0]] == right) continue;
    return {"bad-region",
            fmt::format(
                "in {}, the results are wrong, but no term that was traced shows why: in call {}, {} is {} "
                "and not {}",
                plan.output().outputs_text(outputs), call, plan.output().element_text(outputs[0]),
                evidence.got[call][outputs[0]], right)};
  }
}

Findings read_causes(Evidence& evidence) {
  Findings state = read_state(evidence);
  Findings causes = read_linearity(evidence);
  evidence.trace();
  // A wrong index also causes reads past the end, unwritten outputs and missing terms, so it comes first.
  for (const Findings& more : {read_routes(evidence), read_scales(evidence), state, read_counts(evidence)})
    causes.insert(causes.end(), more.begin(), more.end());
  if (causes.empty()) {
    const std::vector<std::int64_t> outputs =
        claim(evidence, Evidence::State::explained, [](std::int64_t) { return true; });
    if (!outputs.empty()) causes.push_back(untraced_difference(evidence, outputs));
  }
  return causes;
}

ProbeResult read_product_answers(const Plan& plan, const std::vector<Answer>& answers) {
  const Wiring& wiring = plan.wiring();
  Evidence evidence(plan, answers);
  ProbeResult result{
      .subject = fmt::format("{} {} by {} {}", wiring.sides[0].name, bracketed(wiring.sides[0].shape),
                             wiring.sides[1].name, bracketed(wiring.sides[1].shape)),
      .calls = std::ssize(answers),
      .causes = read_causes(evidence)};
  const std::int64_t traced = plan.round_counts[0] * wiring.lines / wiring.geometry.groups;
  if (traced < wiring.terms) {
    result.warnings.push_back(fmt::format(
        "All {} terms of a sum were counted, but only about {} were traced. More {} would trace more.",
        grouped(wiring.terms), grouped(traced),
        wiring.is_gemm() ? "rows or columns" : "channels in the output"));
  }
  std::vector<Term> terms = evidence.right_terms();
  terms.insert(terms.end(), evidence.wrong.begin(), evidence.wrong.end());
  std::ranges::sort(terms);
  terms.erase(std::ranges::unique(terms).begin(), terms.end());
  result.terms = Tensor(formats::s32, {std::ssize(terms), 3});
  if (!terms.empty()) std::memcpy(result.terms.mutable_data(), terms.data(), terms.size() * sizeof(Term));
  return result;
}

}  // namespace

ProbeSet product_probes(const ProbeOptions& options) {
  const auto plan = std::make_shared<const Plan>(options);
  std::vector<std::string> names = split(options.op == "gemm" ? "a b scale_a scale_b" : "x w", ' ');
  names.resize(2 + plan->scales.size());
  return {
      .names = names,
      .result = plan->output().shape,
      .calls = std::ssize(plan->calls),
      .out_format = options.out_format,
      .largest_sum = plan->largest_sum,
      .inputs = [plan](std::int64_t call) { return plan->inputs(plan->calls[call]); },
      .read = [plan](const std::vector<Answer>& answers) { return read_product_answers(*plan, answers); }};
}

}  // namespace lastbit::internal::probing
