// Opt-in: the value types as Eigen scalars, and Eigen matrices as tensors. Needs Eigen 3.4 on the include
// path.
#pragma once

#include <Eigen/Core>
#include <concepts>
#include <limits>
#include <memory>
#include <string>

#include "lastbit/check.hpp"
#include "lastbit/gemm.hpp"
#include "lastbit/tensor.hpp"
#include "lastbit/values.hpp"

// NOLINTBEGIN(readability-identifier-naming): Eigen's own names.
template <const lastbit::Format& Of, lastbit::Overflow Policy>
struct Eigen::NumTraits<lastbit::Float<Of, Policy>> : Eigen::GenericNumTraits<lastbit::Float<Of, Policy>> {
  using T = lastbit::Float<Of, Policy>;

  static constexpr int RequireInitialization = 0;
  static constexpr int AddCost = 20;
  static constexpr int MulCost = 20;

  /// Eigen's default tolerance: about half of the bits.
  static constexpr T dummy_precision() { return lastbit::sqrt(std::numeric_limits<T>::epsilon()); }
  static constexpr T lowest() { return std::numeric_limits<T>::lowest(); }
  /// Eigen prints with this many digits, and `digits10` is 0 for most of these types.
  static constexpr int digits10() { return std::numeric_limits<T>::max_digits10; }
};
// NOLINTEND(readability-identifier-naming)

namespace lastbit {
namespace detail {

template <typename Scalar>
constexpr Format scalar_format() {
  if constexpr (Narrow<Scalar>) {
    return Scalar::format;
  } else if constexpr (std::same_as<Scalar, Eigen::half>) {
    return formats::f16;
  } else if constexpr (std::same_as<Scalar, Eigen::bfloat16>) {
    return formats::bf16;
  } else if constexpr (std::same_as<Scalar, float>) {
    return formats::f32;
  } else {
    static_assert(std::same_as<Scalar, double>, "the scalar must be a lastbit or Eigen float type");
    return formats::f64;
  }
}

}  // namespace detail

/// A tensor of two axes that owns a copy of a matrix, an array or an expression.
template <typename Derived>
[[nodiscard]] Tensor to_tensor(const Eigen::DenseBase<Derived>& matrix) {
  using Scalar = typename Derived::Scalar;
  using Rows = Eigen::Matrix<Scalar, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  const auto copy = std::make_shared<Rows>(matrix.derived().matrix());
  return Tensor::view(static_cast<void*>(copy->data()), detail::scalar_format<Scalar>(),
                      {copy->rows(), copy->cols()}, {}, copy);
}

/// A copy of a tensor that has two axes and the scalar's format.
template <typename Scalar>
[[nodiscard]] Eigen::Matrix<Scalar, Eigen::Dynamic, Eigen::Dynamic> to_eigen(const Tensor& tensor) {
  constexpr Format format = detail::scalar_format<Scalar>();
  if (tensor.rank() != 2) throw InputError("an Eigen matrix takes a tensor of two axes");
  if (tensor.format() != format) {
    throw InputError("the tensor holds " + std::string(tensor.format().name) + ", not " +
                     std::string(format.name) + "; cast it first");
  }
  Eigen::Matrix<Scalar, Eigen::Dynamic, Eigen::Dynamic> matrix(tensor.shape()[0], tensor.shape()[1]);
  Tensor target = Tensor::view(static_cast<void*>(matrix.data()), format, tensor.shape(), {1, matrix.rows()});
  for (std::int64_t i = 0; i < tensor.size(); ++i) target.set_bits(i, tensor.bits(i));
  return matrix;
}

template <typename A, typename B>
[[nodiscard]] Tensor gemm(const Eigen::DenseBase<A>& a, const Eigen::DenseBase<B>& b,
                          const GemmOptions& options) {
  return gemm(to_tensor(a), to_tensor(b), options);
}

template <typename Got>
[[nodiscard]] Report compare(const Eigen::DenseBase<Got>& got, const Tensor& want) {
  return compare(to_tensor(got), want);
}

template <typename Got, typename Want>
[[nodiscard]] Report compare(const Eigen::DenseBase<Got>& got, const Eigen::DenseBase<Want>& want) {
  return compare(to_tensor(got), to_tensor(want));
}

}  // namespace lastbit
