#include "kernel/problem.hpp"

#include "support/fail.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"
#include "tensor/interpret.hpp"
#include "unit/select.hpp"

namespace lastbit::internal {
namespace {

void require_matrices(const Tensor& tensor, std::string_view name) {
  if (tensor.rank() == 2 || tensor.rank() == 3) return;
  fail("{} has shape {}; reshape it to a matrix, with at most one batch axis before it", name,
       bracketed(tensor.shape()));
}

std::int64_t batch_of(const Tensor& tensor) { return tensor.rank() == 3 ? tensor.shape()[0] : 1; }
std::int64_t rows_of(const Tensor& tensor) { return tensor.shape()[tensor.rank() - 2]; }
std::int64_t columns_of(const Tensor& tensor) { return tensor.shape().back(); }

void require_common_k(const Problem& problem, const GemmOptions& options) {
  if (problem.k == rows_of(problem.b)) return;
  std::string hint = "A must be [M,K] and B [K,N]";
  if (problem.k == problem.n) {
    hint = fmt::format("{} --transpose-b, and they agree", options.transpose_b ? "leave out" : "add");
  } else if (problem.m == rows_of(problem.b)) {
    hint = fmt::format("{} --transpose-a, and they agree", options.transpose_a ? "leave out" : "add");
  }
  fail("mismatched shapes: A{} is {} and B{} is {}, so K is both {} and {}; {}",
       options.transpose_a ? " transposed" : "", bracketed(problem.a.shape()),
       options.transpose_b ? " transposed" : "", bracketed(problem.b.shape()), problem.k, rows_of(problem.b),
       hint);
}

Tensor checked_acc_init(const Tensor& init, const Problem& problem) {
  const bool fits = (init.rank() == 2 || init.rank() == problem.shape.size()) && rows_of(init) == problem.m &&
                    columns_of(init) == problem.n && (batch_of(init) == 1 || batch_of(init) == problem.batch);
  if (!fits) {
    fail("mismatched shapes: --acc-init is {}, but must have the result's shape, {}", bracketed(init.shape()),
         bracketed(problem.shape));
  }
  return about("--acc-init", [&] { return interpret(init, problem.instruction.accumulator()); });
}

}  // namespace

Problem make_problem(const Tensor& a, const Tensor& b, const GemmOptions& options) {
  require_float(a.format(), "A");
  require_float(b.format(), "B");
  require_matrices(a, "A");
  require_matrices(b, "B");

  Problem problem{.instruction = select_instruction(options.arch, options.instruction, a.format(), b.format(),
                                                    options.acc_format),
                  .a = options.transpose_a ? a.transposed() : a,
                  .b = options.transpose_b ? b.transposed() : b,
                  .out_round = options.out_round,
                  .out_overflow = options.out_overflow};
  problem.out_format = options.out_format.value_or(problem.instruction.accumulator());
  if (!problem.out_format.is_float()) {
    fail("cannot write the result as {}; choose a float format", problem.out_format.name);
  }
  if (!problem.out_format.is_signed() || !problem.out_format.has_zero ||
      !holds(formats::f64, problem.out_format) ||
      problem.out_format.min_exponent() < formats::f64.min_exponent()) {
    fail(
        "cannot write the result as {}; choose a format with a sign and a zero within the range of f64, or "
        "round the result with lastbit cast",
        problem.out_format.name);
  }
  if (options.out_round == Rounding::stochastic || options.out_overflow == Overflow::wrap) {
    fail(
        "the output cast can neither round stochastically nor wrap; write f32, and round that with lastbit "
        "cast");
  }
  problem.m = rows_of(problem.a);
  problem.k = columns_of(problem.a);
  problem.n = columns_of(problem.b);
  require_common_k(problem, options);
  if (batch_of(a) != batch_of(b) && batch_of(a) != 1 && batch_of(b) != 1) {
    fail("mismatched shapes: A has a batch of {} and B one of {}; they must be equal, or one must be 1",
         batch_of(a), batch_of(b));
  }
  problem.batch = batch_of(a) == 1 ? batch_of(b) : batch_of(a);
  problem.shape = {problem.m, problem.n};
  if (a.rank() == 3 || b.rank() == 3) problem.shape.insert(problem.shape.begin(), problem.batch);
  if (options.acc_init) problem.acc_init = checked_acc_init(*options.acc_init, problem);
  return problem;
}

}  // namespace lastbit::internal
