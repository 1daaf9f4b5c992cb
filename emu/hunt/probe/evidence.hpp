// What the outputs of a product's probes show, and the readers that put it in words.
#pragma once

#include "hunt/probe/plan.hpp"

namespace lastbit::internal::probing {

struct Evidence {
  /// A right term, and how often it was summed.
  struct Count {
    Term term{};
    std::int32_t k = 0;
    float times = 0;
  };

  enum class State : std::uint8_t {
    right,
    differs,
    explained,  ///< It differs, and a finding already says why.
    blind,      ///< Likewise, and in a way that hides its terms.
  };

  Evidence(const Plan& probes, const std::vector<Answer>& answers);
  /// Fills in the lists of terms, from the outputs that are not blind.
  void trace();
  [[nodiscard]] std::vector<Term> right_terms() const;

  const Plan& plan;
  const std::vector<Answer>& got;
  std::vector<Answer> right{};  ///< Empty for the calls of rounds, which are many.
  std::vector<State> states{};
  std::vector<Count> counts{};
  std::vector<Term> wrong{};    ///< Summed, but no term of that output.
  std::vector<Term> beside{};   ///< Likewise, if the right term was the other of the two that came at once.
  std::vector<bool> tangled{};  ///< For each output: it has terms that are not its own.

 private:
  void trace(const Round& round);
};

// Each marks the outputs that it explains. The first two need no terms.
[[nodiscard]] Findings read_state(Evidence& evidence);
[[nodiscard]] Findings read_linearity(Evidence& evidence);
[[nodiscard]] Findings read_routes(Evidence& evidence);
[[nodiscard]] Findings read_scales(Evidence& evidence);
[[nodiscard]] Findings read_counts(const Evidence& evidence);

/// A convolution's window or padding, if that explains all of the wrong terms.
[[nodiscard]] std::optional<Finding> read_window(const Wiring& wiring, const std::vector<Term>& wrong,
                                                 const std::vector<Term>& right);

/// The outputs that differ, are not yet explained, and pass the test. Their state becomes `then`.
template <typename Test>
std::vector<std::int64_t> claim(Evidence& evidence, Evidence::State then, const Test& test) {
  std::vector<std::int64_t> outputs;
  for (std::int64_t output = 0; output < std::ssize(evidence.states); ++output) {
    if (evidence.states[output] != Evidence::State::differs || !test(output)) continue;
    evidence.states[output] = then;
    outputs.push_back(output);
  }
  return outputs;
}

}  // namespace lastbit::internal::probing
