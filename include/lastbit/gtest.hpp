// GoogleTest matchers whose failure message is the report. Opt-in: link GoogleMock yourself.
#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <ostream>
#include <string>
#include <utility>

#include "lastbit/check.hpp"
#include "lastbit/detail/shrinking.hpp"
#include "lastbit/hunt.hpp"

namespace lastbit {

// NOLINTBEGIN(readability-identifier-naming): GoogleTest looks for these names.
inline void PrintTo(const Tensor& tensor, std::ostream* out) { *out << detail::describe(tensor); }
inline void PrintTo(const Report& report, std::ostream* out) { *out << to_text(report); }
inline void PrintTo(const HuntResult& result, std::ostream* out) { *out << to_text(result); }
inline void PrintTo(Verdict verdict, std::ostream* out) { *out << to_string(verdict); }

namespace detail {

struct VerdictMatcher {
  using is_gtest_matcher = void;

  bool MatchAndExplain(const Tensor& got, std::ostream* out) const {
    const Report report = check(got);
    if (out != nullptr) *out << "which is " << to_text(report);
    return report.verdict <= accept;
  }
  void DescribeTo(std::ostream* out) const {
    *out << (accept == Verdict::exact ? "has the bits of " : "is a plausible result of ") << subject;
  }
  void DescribeNegationTo(std::ostream* out) const {
    *out << (accept == Verdict::exact ? "does not have the bits of " : "is a wrong result of ") << subject;
  }

  std::string subject;
  Verdict accept;
  std::function<Report(const Tensor&)> check;
};

struct CleanHuntMatcher {
  using is_gtest_matcher = void;

  static bool MatchAndExplain(const HuntResult& result, std::ostream* /*out*/) {
    return !result.counterexample;
  }
  static void DescribeTo(std::ostream* out) { *out << "finds no disagreement with the model"; }
  static void DescribeNegationTo(std::ostream* out) { *out << "finds a disagreement with the model"; }
};
// NOLINTEND(readability-identifier-naming)

inline ::testing::Matcher<const Tensor&> verdict_matcher(const std::string& subject, Verdict accept,
                                                         std::function<Report(const Tensor&)> check) {
  if (accept == Verdict::wrong) throw InputError("a matcher cannot accept wrong; choose exact or plausible");
  return VerdictMatcher{subject, accept, std::move(check)};
}

}  // namespace detail

/// For `EXPECT_THAT(got, ...)`. `accept` is the weakest verdict that matches.
namespace matchers {

inline auto has_bits_of(const Tensor& want) {
  return detail::verdict_matcher("the wanted tensor", Verdict::exact,
                                 [=](const Tensor& got) { return compare(got, want); });
}

inline auto is_gemm_of(const Tensor& a, const Tensor& b, const GemmOptions& options,
                       Verdict accept = Verdict::exact) {
  return detail::verdict_matcher("the product on " + options.arch, accept,
                                 [=](const Tensor& got) { return check_gemm(a, b, got, options); });
}

inline auto is_conv_of(const Tensor& x, const Tensor& w, const Convolution& convolution,
                       const GemmOptions& options, Verdict accept = Verdict::exact) {
  return detail::verdict_matcher("the convolution on " + options.arch, accept, [=](const Tensor& got) {
    return check_conv(x, w, got, convolution, options);
  });
}

inline auto is_op_of(const std::string& name, const std::vector<Tensor>& operands,
                     const OpOptions& options = {}, Verdict accept = Verdict::exact,
                     const CheckOpOptions& check = {}) {
  return detail::verdict_matcher(
      name, accept, [=](const Tensor& got) { return check_op(name, operands, got, options, check); });
}

inline auto is_cast_of(const Tensor& input, const Format& to, const CastOptions& options = {},
                       Verdict accept = Verdict::exact) {
  return detail::verdict_matcher("the cast to " + std::string(to.name), accept,
                                 [=](const Tensor& got) { return check_cast(input, got, to, options); });
}

/// For the result of a hunt.
inline ::testing::Matcher<const HuntResult&> finds_nothing() { return detail::CleanHuntMatcher{}; }

}  // namespace matchers
}  // namespace lastbit
