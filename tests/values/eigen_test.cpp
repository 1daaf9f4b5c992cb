#include "lastbit/eigen.hpp"

#include <gtest/gtest.h>

#include <sstream>

namespace lastbit::test {
namespace {

template <typename Scalar>
using MatrixOf = Eigen::Matrix<Scalar, Eigen::Dynamic, Eigen::Dynamic>;

// Small whole numbers, so that every order of summation gives the same result.
Eigen::MatrixXf whole_numbers(int rows, int columns) {
  return Eigen::MatrixXf::NullaryExpr(rows, columns, [](Eigen::Index i, Eigen::Index j) {
    return static_cast<float>((3 * i + j * j) % 7 - 3);
  });
}

TEST(EigenAdapter, ValueTypesAreScalars) {
  const Eigen::Matrix2f wide = whole_numbers(2, 2);
  const Eigen::Matrix<f16, 2, 2> a = wide.cast<f16>();
  const Eigen::Matrix<f16, 2, 2> result = a * a + f16(2) * a.cwiseAbs();
  EXPECT_EQ(result.cast<float>(), wide * wide + 2 * wide.cwiseAbs());
  EXPECT_EQ(a.minCoeff(), -3);
  EXPECT_TRUE(a.isApprox(a));
  EXPECT_EQ(a.array().exp().eval()(1, 1), exp(f16(1)));
  EXPECT_EQ((Eigen::Matrix<e4m3, 2, 1>(e4m3(3), e4m3(4)).norm()), 5);
  std::ostringstream text;
  text << a.row(0);
  EXPECT_EQ(text.str(), "-3 -2");
}

TEST(EigenAdapter, MatricesGoToGemmAndCompare) {
  const Eigen::MatrixXf a = whole_numbers(3, 20);
  const Eigen::MatrixXf b = whole_numbers(5, 20);
  const MatrixOf<bf16> narrow = b.cast<bf16>();
  const Tensor d = gemm(a.cast<Eigen::bfloat16>(), narrow.transpose(), {.arch = "h100"});
  Eigen::MatrixXf want = a.lazyProduct(b.transpose());
  EXPECT_EQ(to_eigen<float>(d), want);
  EXPECT_EQ(compare(want, d).verdict, Verdict::exact);
  want(2, 1) += 1;
  EXPECT_EQ(compare(to_eigen<float>(d).array(), want).worst.at(0).index, (Shape{2, 1}));
  EXPECT_THROW((void)to_eigen<f16>(d), InputError);
  EXPECT_THROW((void)to_eigen<float>(Tensor()), InputError);
}

}  // namespace
}  // namespace lastbit::test
