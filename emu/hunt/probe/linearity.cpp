// Outputs that no map from terms to outputs could give.
#include <fmt/core.h>

#include <cmath>

#include "hunt/probe/evidence.hpp"

namespace lastbit::internal::probing {
namespace {

// Whether parts that should cancel leave more than their rounding could.
bool leave_a_rest(std::initializer_list<float> parts, float slack) {
  float sum = 0;
  float size = 0;
  for (const float part : parts) {
    sum += part;
    size += std::abs(part);
  }
  return std::abs(sum) > slack * size;
}

}  // namespace

Findings read_linearity(Evidence& evidence) {
  using enum Evidence::State;
  const Plan& plan = evidence.plan;
  const Wiring& wiring = plan.wiring();
  const std::vector<Answer>& got = evidence.got;
  const Answer& once = got[plan.rounds[0].first_call];
  Findings findings;
  // The first breach says enough.
  const auto report = [&](const std::vector<std::int64_t>& outputs, const std::string& breach) {
    if (!findings.empty()) return;
    findings.push_back({"not-linear", fmt::format("the answers in {} are not those of any linear map: {}",
                                                  plan.output().outputs_text(outputs), breach)});
  };

  for (const Multiple& multiple : plan.multiples) {
    const Answer& base = got[multiple.side == wiring.gate ? Plan::coded_alone : Plan::round_alone];
    const auto factor = static_cast<float>(multiple.factor);
    // Terms are traced with positive numbers, so a fault with negative ones hides none.
    const std::vector<std::int64_t> outputs =
        claim(evidence, factor < 0 ? explained : blind, [&](std::int64_t i) {
          return leave_a_rest({got[multiple.call][i], -factor * once[i], (factor - 1) * base[i]},
                              plan.slack());
        });
    if (outputs.empty()) continue;
    report(
        outputs,
        fmt::format("{} is {}, but {} when {} is multiplied by {}. Usually {}",
                    plan.output().element_text(outputs[0]), once[outputs[0]], got[multiple.call][outputs[0]],
                    wiring.sides[multiple.side].name, factor,
                    factor < 0 ? "an activation is applied, or signed numbers are read as unsigned"
                               : "bits are read in another format, or an activation or a clamp is applied"));
  }

  const std::vector<std::int64_t> outputs = claim(evidence, explained, [&](std::int64_t i) {
    return leave_a_rest(
        {got[Plan::comb][i], got[Plan::coded_alone][i], -got[Plan::even_teeth][i], -got[Plan::odd_teeth][i]},
        plan.slack());
  });
  if (!outputs.empty()) {
    const std::int64_t i = outputs[0];
    report(outputs,
           fmt::format("two sets of terms make {} {} and {}, but together {}. Usually the sum is clamped, "
                       "wraps, or is kept in too few bits",
                       plan.output().element_text(i), got[Plan::even_teeth][i], got[Plan::odd_teeth][i],
                       got[Plan::comb][i]));
  }
  return findings;
}

}  // namespace lastbit::internal::probing
