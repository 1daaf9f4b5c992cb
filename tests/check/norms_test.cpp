#include "lastbit/norms.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "lastbit/cast.hpp"

namespace lastbit {
namespace {

Tensor rms_norm_in_doubles(const Tensor& x, const Tensor& w, double eps) {
  const std::int64_t n = w.size();
  std::vector<double> y;
  for (std::int64_t first = 0; first < x.size(); first += n) {
    double squares = 0;
    for (std::int64_t j = 0; j < n; ++j) squares += x.value(first + j) * x.value(first + j);
    for (std::int64_t j = 0; j < n; ++j)
      y.push_back(x.value(first + j) / std::sqrt(squares / static_cast<double>(n) + eps) * w.value(j));
  }
  return cast(Tensor::from_values(formats::f64, x.shape(), y), x.format());
}

TEST(Norms, EachOperationHasItsOwnResult) {
  const auto row = [](const std::vector<double>& values) {
    return Tensor::from_values(formats::f32, {2}, values);
  };
  const Tensor x = row({1, 7});
  EXPECT_EQ(check_rms_norm(x, row({5, 10}), row({1, 14}), 0).verdict, Verdict::exact);
  EXPECT_EQ(check_layer_norm(x, std::nullopt, row({3, 4}), row({2.25, 4.75}), 7).verdict, Verdict::exact);
  EXPECT_EQ(check_softmax(row({3, 3}), row({0.5, 0.5})).verdict, Verdict::exact);
  EXPECT_EQ(check_softmax(x, row({0.5, 0.5})).verdict, Verdict::wrong);
}

TEST(Norms, AHuntFindsAFixedEps) {
  const auto kernel = [](const Tensor& x, const Tensor& w) { return rms_norm_in_doubles(x, w, 1e-6); };
  const HuntOptions hunt{.trials = 11, .accept = Verdict::plausible, .largest = {6, 40}};
  EXPECT_FALSE(hunt_rms_norm(kernel, formats::bf16, 1e-6, hunt).counterexample);
  const HuntResult result = hunt_rms_norm(kernel, formats::bf16, 1e-5, hunt);
  ASSERT_TRUE(result.counterexample);
  EXPECT_EQ(result.counterexample->report.causes.at(0).id, "wrong-eps");
}

}  // namespace
}  // namespace lastbit
