#include "check/terms.hpp"

#include "tensor/matrix.hpp"

namespace lastbit::internal {

Terms terms_of(const Problem& problem, std::int64_t index) {
  const std::int64_t batch = index / problem.n / problem.m;
  const std::int64_t row = index / problem.n % problem.m;
  const std::int64_t column = index % problem.n;
  const auto decoded = [&](const Matrix& matrix, std::int64_t line) {
    std::vector<Number> numbers(problem.k);
    matrix.read_row(line, std::span(numbers),
                    [&](std::uint64_t code) { return decode(code, matrix.format); });
    return numbers;
  };
  return {.a = decoded(Matrix::of(problem.a, batch), row),
          .b = decoded(Matrix::of(problem.b, batch).transposed(), column),
          .c = problem.acc_init ? Matrix::of(*problem.acc_init, batch).at(row, column) : 0};
}

}  // namespace lastbit::internal
