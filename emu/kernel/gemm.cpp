#include "lastbit/gemm.hpp"

#include "kernel/scales.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"

namespace lastbit {
namespace internal {
namespace {

void require_matrices(const Tensor& tensor, std::string_view name) {
  if (tensor.rank() == 2 || tensor.rank() == 3) return;
  fail("{} has shape {}; reshape it to a matrix, with at most one batch axis before it", name,
       bracketed(tensor.shape()));
}

std::int64_t batch_of(const Tensor& tensor) { return tensor.rank() == 3 ? tensor.shape()[0] : 1; }
std::int64_t rows_of(const Tensor& tensor) { return tensor.shape()[tensor.rank() - 2]; }
std::int64_t columns_of(const Tensor& tensor) { return tensor.shape().back(); }

// These are [M,K] and [K,N].
void require_matching_shapes(const Tensor& a, const Tensor& b, const GemmOptions& options) {
  if (batch_of(a) != batch_of(b) && batch_of(a) != 1 && batch_of(b) != 1) {
    fail("mismatched shapes: A has a batch of {} and B one of {}; they must be equal, or one must be 1",
         batch_of(a), batch_of(b));
  }
  if (columns_of(a) == rows_of(b)) return;
  std::string hint = "A must be [M,K] and B [K,N]";
  if (columns_of(a) == columns_of(b)) {
    hint = fmt::format("{} --transpose-b, and they agree", options.transpose_b ? "leave out" : "add");
  } else if (rows_of(a) == rows_of(b)) {
    hint = fmt::format("{} --transpose-a, and they agree", options.transpose_a ? "leave out" : "add");
  }
  fail("mismatched shapes: A{} is {} and B{} is {}, so K is both {} and {}; {}",
       options.transpose_a ? " transposed" : "", bracketed(a.shape()),
       options.transpose_b ? " transposed" : "", bracketed(b.shape()), columns_of(a), rows_of(b), hint);
}

}  // namespace

Problem make_problem(const Tensor& a, const Tensor& b, const GemmOptions& options) {
  require_matrices(a, "A");
  require_matrices(b, "B");
  Tensor left = options.transpose_a ? a.transposed() : a;
  Tensor right = options.transpose_b ? b.transposed() : b;
  require_matching_shapes(left, right, options);
  const std::int64_t batch = batch_of(a) == 1 ? batch_of(b) : batch_of(a);
  const std::int64_t m = rows_of(left);
  const std::int64_t n = columns_of(right);
  const std::int64_t k = columns_of(left);

  const GemmScales scales(options, m, n, k, batch);
  const Preset preset =
      resolve_kernel(options, {.input = a.format(),
                               .m = m,
                               .n = n,
                               .k = k,
                               .k_is_contiguous = !options.transpose_a || options.transpose_b,
                               .scales = scales.layout(options.schedule),
                               .scale_block = scales.promoted_block(options.schedule)});
  left = unit_input(left, preset.schedule, "A");
  right = unit_input(right, preset.schedule, "B");
  Problem problem =
      start_problem(options, preset, left.format(), right.format(), scales.for_unit(preset.schedule));
  problem.a = Operand::of(left);
  problem.b = Operand::of(right.transposed());
  problem.k = k;
  problem.whole = {m, n};
  if (a.rank() == 3 || b.rank() == 3) {
    problem.whole = {batch, m, n};
    problem.batches.digits = {{.result_axis = 0}};
  }
  problem.rows.digits = {{.result_axis = problem.whole.size() - 2}};
  problem.columns.digits = {{.result_axis = problem.whole.size() - 1}};
  scales.attach(problem);
  finish_problem(problem, options, preset, options.bias);
  return problem;
}

}  // namespace internal

Tensor gemm(const Tensor& a, const Tensor& b, const GemmOptions& options) {
  return internal::solve_result(internal::make_problem(a, b, options), options);
}

void gemm_into(Tensor& d, const Tensor& a, const Tensor& b, const GemmOptions& options) {
  GemmOptions complete = options;
  complete.out_format = options.out_format.value_or(d.format());
  const internal::Problem problem = internal::make_problem(a, b, complete);
  if (d.shape() != problem.shape || d.format() != problem.out_format) {
    internal::fail("D is {} in {}, but must be {} in {} to hold the result", internal::bracketed(d.shape()),
                   d.format().name, internal::bracketed(problem.shape), problem.out_format.name);
  }
  internal::solve_into(problem, internal::Execution::of(options), d);
}

}  // namespace lastbit
