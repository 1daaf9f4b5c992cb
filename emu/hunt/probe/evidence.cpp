#include "hunt/probe/evidence.hpp"

#include <cmath>

#include "support/interrupt.hpp"

namespace lastbit::internal::probing {

Evidence::Evidence(const Plan& probes, const std::vector<Answer>& answers)
    : plan(probes), got(answers), states(plan.output().size()), tangled(states.size()) {
  right.resize(plan.rounds[0].first_call);
  for (std::size_t call = 0; call < got.size(); ++call) {
    Interruptible::poll();
    Answer answer = plan.right_answer(plan.calls[call]);
    for (std::size_t output = 0; output < answer.size(); ++output) {
      if (answer[output] != got[call][output]) states[output] = State::differs;
    }
    if (call < right.size()) right[call] = std::move(answer);
  }
}

void Evidence::trace() {
  for (const Round& round : plan.rounds) {
    if (!round.of_scales) trace(round);
  }
}

namespace {

// The calls of one round, as one output saw them.
struct RoundView {
  const Evidence& evidence;
  const Round& round;
  std::int64_t output;

  [[nodiscard]] const Code& code(int part) const { return evidence.plan.codes[round.wiring][part]; }
  [[nodiscard]] float count() const { return evidence.got[round.first_call][output]; }
  [[nodiscard]] float digit(int part, int place) const {
    return evidence.got[round.first_call + 1 + part * code(0).digits + place][output];
  }

  // Whether all came from this line of the gate and this coded element.
  [[nodiscard]] bool holds_only(const std::array<std::int64_t, 2>& numbers) const {
    const float slack = count() == 1 || count() == 2 ? 0 : evidence.plan.slack();
    for (const int part : {0, 1}) {
      for (int place = 0; place < code(part).digits; ++place) {
        const float wanted = count() * static_cast<float>(code(part).digit(numbers[part], place));
        if (!(std::abs(digit(part, place) - wanted) <= slack * std::abs(wanted))) return false;
      }
    }
    return std::isfinite(count());
  }

  // The term that is left when that of these numbers is taken away.
  [[nodiscard]] std::optional<Term> rest(const std::array<std::int64_t, 2>& less) const {
    const auto number = [&](int part) {
      return code(part).number([&](int place) {
        return digit(part, place) - static_cast<float>(code(part).digit(less[part], place));
      });
    };
    const std::int64_t line = number(0);
    const std::int64_t element = number(1);
    return line < 0 || element < 0 ? std::nullopt : std::optional(term(line, element));
  }

  [[nodiscard]] Term term(std::int64_t line, std::int64_t element) const {
    const Wiring& by = evidence.plan.wirings[round.wiring];
    Term found{0, 0, static_cast<std::int32_t>(output)};
    found[by.gate] = static_cast<std::int32_t>(by.gate_index(line, evidence.plan.term_of(round, line)));
    found[by.coded()] = static_cast<std::int32_t>(element);
    return found;
  }

  // Something that is not in the coded operand gives the same whatever that holds.
  [[nodiscard]] bool may_be_foreign() const {
    if (evidence.got[evidence.plan.alone(evidence.plan.wirings[round.wiring].gate)][output] == 0)
      return false;
    for (int place = 0; place < code(1).digits; ++place) {
      if (digit(1, place) != count()) return false;
    }
    return true;
  }
};

}  // namespace

void Evidence::trace(const Round& round) {
  Interruptible::poll();
  const Wiring& by = plan.wirings[round.wiring];
  const std::vector<std::int32_t> partners = plan.partners(round);
  for (std::int64_t output = 0; output < std::ssize(states); ++output) {
    // What the coded operand gives by itself would be in every digit.
    if (states[output] == State::blind || got[plan.alone(by.coded())][output] != 0) continue;
    const RoundView view{*this, round, output};
    const std::int64_t line = by.line_of(output);
    const std::int64_t partner = partners[output];
    if (view.may_be_foreign()) continue;
    if (partner >= 0 && view.holds_only({line, partner})) {
      counts.push_back(
          {view.term(line, partner), static_cast<std::int32_t>(plan.term_of(round, line)), view.count()});
      continue;
    }
    if (view.count() == 0) continue;
    tangled[output] = true;
    const bool is_pair = view.count() == 2 && partner >= 0;
    if (view.count() != 1 && !is_pair) continue;
    if (const std::optional<Term> term = is_pair ? view.rest({line, partner}) : view.rest({0, 0}))
      (is_pair ? beside : wrong).push_back(*term);
  }
}

std::vector<Term> Evidence::right_terms() const {
  std::vector<Term> terms;
  for (const Count& count : counts) {
    if (count.times != 0) terms.push_back(count.term);
  }
  return terms;
}

}  // namespace lastbit::internal::probing
