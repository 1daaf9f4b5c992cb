#include "check/decide.hpp"

#include "support/testing.hpp"

namespace lastbit::test {
namespace {

using internal::Findings;
using Basis = Findings::Basis;

struct DecisionRow {
  Findings findings;
  Verdict verdict;
  std::string reason;  // A part of it.
};

Findings differing(Findings findings) {
  findings.elements = 100;
  findings.mismatches = 5;
  return findings;
}

void expect_decisions(const std::vector<DecisionRow>& rows) {
  for (const DecisionRow& row : rows) {
    const internal::Decision decision = internal::decide(row.findings);
    EXPECT_EQ(decision.verdict, row.verdict) << row.reason;
    EXPECT_THAT(decision.reason, testing::HasSubstr(row.reason));
  }
}

TEST(Decide, Products) {
  using enum Verdict;
  using Bounds = Report::Bounds;
  expect_decisions({
      {{}, exact, "every bit equals the golden output"},
      {{.atomic = true}, exact, "atomic additions"},
      {{.schedule = Report::Schedule{.flags = "--split-k 2", .found = true}}, exact, "under --split-k 2"},
      {{.schedule = Report::Schedule{.undetermined = true}}, exact, "undetermined"},
      {differing({.error_ratio = 1.02, .bounds = Bounds{.tried = 64}}), plausible, "1.02 times"},
      {differing({.has_cause = true}), plausible, "another legal order"},
      {differing({.bounds = Bounds{.beyond_proven = 1200, .beyond_trials = 1}}), wrong,
       "can give 1,200 of the elements, and no known fault"},
      {differing({.bounds = Bounds{.tried = 64, .beyond_trials = 3, .beyond_pooled = true}}), wrong,
       "3 of the 64 most suspect"},
      {differing({.pooled_reason = "the bias",
                  .has_cause = true,
                  .error_ratio = 5300,
                  .bounds = Bounds{.beyond_pooled = true}}),
       wrong, "the bias; its error is 5,300 times"},
      {differing({.fault_decides = true, .has_cause = true}), wrong, "a fault gives the bits"},
  });
}

TEST(Decide, AWrongProductIsGivenNoExcuse) {
  const Findings findings =
      differing({.causes_sought = false, .error_ratio = 1.0, .bounds = Report::Bounds{.beyond_proven = 1}});
  EXPECT_EQ(internal::decide(findings).reason,
            "no order of summation on this unit can give 1 of the elements");
}

TEST(Decide, CastsAndOperations) {
  using enum Verdict;
  using enum Basis;
  using Tolerance = Report::Tolerance;
  expect_decisions({
      {{.basis = cast}, exact, "every bit"},
      {{.basis = cast, .random_bits_unknown = true}, plausible, "--random"},
      {differing({.basis = cast, .random_bits_unknown = true}), wrong, "no single change"},
      {differing({.basis = cast, .has_cause = true}), wrong, "the stated conversion"},
      {{.basis = operation}, exact, "every bit"},
      {differing({.basis = operation}), wrong, "only one right result"},
      {differing({.basis = operation, .has_cause = true}), wrong, "the stated operation"},
      {differing({.basis = operation, .nan_payload_mismatches = 4}), wrong, "only one right result"},
      {differing({.basis = operation, .nan_payload_mismatches = 5}), plausible, "leaves those open"},
      {differing({.basis = operation, .nan_bits_fixed = true, .nan_payload_mismatches = 5}), wrong,
       "fixes those"},
      {differing({.basis = function}), wrong, "--bound"},
      {differing({.basis = function, .tolerance = Tolerance{.name = "cuda", .largest_share = 0.5}}),
       plausible, "50% of the cuda bound"},
      {differing({.basis = function, .tolerance = Tolerance{.name = "cuda", .beyond = 2, .unpromised = 1}}),
       wrong, "broken in 2 of 100 elements; 1 that differ"},
  });
}

TEST(Decide, Comparisons) {
  using enum Verdict;
  using enum Basis;
  expect_decisions({
      {{.basis = two_files}, exact, "every bit"},
      {differing({.basis = two_files}), wrong, "give the inputs"},
      {{.basis = two_models, .models = "x and y"}, exact, "x and y give the same bits"},
      {differing({.basis = two_models, .models = "x and y"}), plausible, "each is right"},
  });
}

}  // namespace
}  // namespace lastbit::test
