// Outputs that depend on something other than the operands: earlier calls, other memory, or nothing at all.
#include <fmt/core.h>

#include <cmath>

#include "hunt/probe/evidence.hpp"

namespace lastbit::internal::probing {
namespace {

class StateReader {
 public:
  explicit StateReader(Evidence& evidence) : evidence_(evidence), plan_(evidence.plan), got_(evidence.got) {}

  Findings read() {
    read_unsteady();
    read_history();
    read_constants();
    for (const int side : {0, 1}) read_foreign(side);
    return findings_;
  }

 private:
  [[nodiscard]] bool same(int call, int other, std::int64_t output) const {
    const float value = got_[call][output];
    return value == got_[other][output] || (std::isnan(value) && std::isnan(got_[other][output]));
  }

  // `message` takes the words for the outputs, and the first of them.
  template <typename Test, typename Message>
  void report(const char* id, const Test& test, const Message& message) {
    const std::vector<std::int64_t> outputs = claim(evidence_, Evidence::State::blind, test);
    if (!outputs.empty())
      findings_.push_back({id, message(plan_.output().outputs_text(outputs), outputs[0])});
  }

  // The slope of what the outputs hold against what they should hold, over the calls before the rounds.
  [[nodiscard]] bool follow_inputs(const std::vector<std::int64_t>& outputs) const {
    double covariance = 0;
    double variance = 0;
    for (const std::int64_t output : outputs) {
      double mean = 0;
      for (const Answer& right : evidence_.right)
        mean += right[output] / static_cast<double>(evidence_.right.size());
      for (std::size_t call = 0; call < evidence_.right.size(); ++call) {
        const double offset = evidence_.right[call][output] - mean;
        covariance += offset * got_[call][output];
        variance += offset * offset;
      }
    }
    return std::abs(covariance - variance) < variance / 2;
  }

  void read_unsteady() {
    const std::vector<std::int64_t> outputs =
        claim(evidence_, Evidence::State::blind,
              [&](std::int64_t output) { return !same(Plan::zeros, Plan::zeros_again, output); });
    if (outputs.empty()) return;
    const std::string start =
        fmt::format("two calls with all-zero inputs differ in {}", plan_.output().outputs_text(outputs));
    findings_.push_back(
        follow_inputs(outputs)
            ? Finding{"stale-terms", start + ", though the inputs count too. Usually an accumulator or a "
                                             "workspace is not cleared"}
            : Finding{"bad-region", start +
                                        ", and the inputs do not show there. Usually they are never written: "
                                        "the grid or a store's mask falls short"});
  }

  void read_history() {
    const auto adds_up = [&](std::int64_t output) {
      return !same(Plan::zeros, Plan::comb, output) && same(Plan::comb, Plan::zeros_after_comb, output);
    };
    report("stale-terms", adds_up, [](const std::string& outputs, std::int64_t) {
      return fmt::format(
          "in {}, all-zero inputs give the result of the call before. Usually the kernel adds into "
          "an output or a workspace that nothing clears",
          outputs);
    });
    const auto remembers = [&](std::int64_t output) {
      return !same(Plan::zeros, Plan::zeros_after_comb, output) ||
             !same(Plan::gate_alone, Plan::gate_alone_again, output) ||
             !same(Plan::coded_alone, Plan::coded_alone_again, output);
    };
    report("stale-terms", remembers, [](const std::string& outputs, std::int64_t) {
      return fmt::format(
          "in {}, the same inputs give other results after another call. Usually a buffer is read "
          "before this call has filled it, or lies beside an operand and is read too",
          outputs);
    });
  }

  void read_constants() {
    const auto is_constant = [&](std::int64_t output) {
      for (int call = Plan::zeros_again; call < std::ssize(got_); ++call) {
        if (!same(Plan::zeros, call, output)) return false;
      }
      return true;
    };
    report("bad-region", is_constant, [&](const std::string& outputs, std::int64_t first) {
      const float value = got_[Plan::zeros][first];
      return fmt::format(
          "no input has any effect in {}: {} is always {}. Usually nothing is written there: the grid or a "
          "store's mask falls short{}",
          outputs, plan_.output().element_text(first), value,
          std::isnan(value) ? ". Or a NaN is read from outside the operands"
          : value == 0      ? ". Or the loop over the terms never runs"
                            : "");
    });
    report(
        "extra-terms", [&](std::int64_t output) { return got_[Plan::zeros][output] != 0; },
        [&](const std::string& outputs, std::int64_t first) {
          return fmt::format(
              "all-zero inputs do not give zero in {}; {} is {}. Usually the accumulator is not "
              "cleared, both operands are read past their ends, or a bias is added",
              outputs, plan_.output().element_text(first), got_[Plan::zeros][first]);
        });
  }

  [[nodiscard]] float right_terms_of(std::int64_t output) const {
    float terms = 0;
    for (const Window& window : plan_.windows) terms += evidence_.right[window.first_call][output];
    return terms;
  }

  // What each of `count(output)` places would have to hold for these results, if one value fits all.
  template <typename CountOf>
  [[nodiscard]] std::optional<float> common_value(const Answer& sums,
                                                  const std::vector<std::int64_t>& outputs,
                                                  const CountOf& count) const {
    const float value = sums[outputs[0]] / count(outputs[0]);
    const bool fits = std::ranges::all_of(outputs, [&](std::int64_t output) {
      return std::abs(sums[output] / count(output) - value) <= plan_.slack() * std::abs(value);
    });
    return fits ? std::optional(value) : std::nullopt;
  }

  // Ones in one operand and zeros in `side` give zero, unless something else is read for `side`.
  void read_foreign(int side) {
    const Wiring& wiring = plan_.wiring();
    const Answer& sums = got_[plan_.alone(1 - side)];
    const std::vector<std::int64_t> outputs =
        claim(evidence_, Evidence::State::explained, [&](std::int64_t output) { return sums[output] != 0; });
    if (outputs.empty()) return;
    const Side& operand = wiring.sides[side];
    const std::string where = plan_.output().outputs_text(outputs);
    const auto terms = [&](std::int64_t output) { return right_terms_of(output); };
    const auto padded = [&](std::int64_t output) { return static_cast<float>(wiring.terms) - terms(output); };
    if (side == wiring.x &&
        std::ranges::all_of(outputs, [&](std::int64_t output) { return padded(output) > 0; })) {
      const std::optional<float> value = common_value(sums, outputs, padded);
      findings_.push_back(
          {"wrong-padding",
           fmt::format("in {}, the padding holds {} and not zero. Usually a load lacks its mask, or a padded "
                       "buffer has the wrong fill",
                       where,
                       value ? fmt::format("{:.3g}", *value) : "memory from outside " + operand.name)});
      return;
    }
    const std::optional<float> offset = common_value(sums, outputs, terms);
    if (offset && !operand.format.is_float() && std::abs(*offset) > 0.9F) {
      findings_.push_back(
          {"zero-point", fmt::format("in {}, {:.3g} is added to each element of {}. Usually a zero point "
                                     "is applied that these operands do not have",
                                     where, *offset, operand.name)});
      return;
    }
    findings_.push_back(
        {"extra-terms",
         fmt::format(
             "in {0}, {1} is multiplied by memory outside {2}: {3} is {4} when {2} is all zeros. Usually the "
             "last tile is loaded without a mask, or a stride is too large",
             where, wiring.sides[1 - side].name, operand.name, plan_.output().element_text(outputs[0]),
             sums[outputs[0]])});
  }

  Evidence& evidence_;
  const Plan& plan_;
  const std::vector<Answer>& got_;
  Findings findings_;
};

}  // namespace

Findings read_state(Evidence& evidence) { return StateReader(evidence).read(); }

}  // namespace lastbit::internal::probing
