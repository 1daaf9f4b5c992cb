#include "diagnose/kernels.hpp"

#include <cmath>
#include <cstring>
#include <numeric>

namespace lastbit::study {
namespace {

using Sums = std::vector<float>;

// Both with k along their rows.
struct Lowered {
  Tensor a;
  Tensor b;
  Shape result;
};

Tensor reshaped(const Tensor& tensor, const Shape& shape) {
  const Tensor dense = tensor.copy();
  return Tensor::view(dense.data(), dense.format(), shape).copy();
}

Lowered lower(const Task& task, const Kernel& kernel) {
  if (!task.convolution) return {task.a, task.b.transposed().copy(), {task.a.shape()[0], task.b.shape()[1]}};
  const Shape& x = task.a.shape();
  const Shape& w = task.b.shape();
  const std::int64_t stride = task.convolution->stride[0];
  const std::int64_t pad = task.convolution->pad[0];
  const Shape y{x[0], (x[1] + 2 * pad - w[1]) / stride + 1, (x[2] + 2 * pad - w[2]) / stride + 1, w[0]};
  Tensor patches(task.a.format(), {y[0] * y[1] * y[2], task.k()});
  for (std::int64_t i = 0; i < patches.size(); ++i) {
    const std::int64_t pixel = i / task.k();
    std::int64_t tap = i % task.k() / x[3];
    if (kernel.flips_filter) tap = w[1] * w[2] - 1 - tap;
    const std::int64_t row = pixel / y[2] % y[1] * stride - pad + kernel.misses_padding + tap / w[2];
    const std::int64_t column = pixel % y[2] * stride - pad + kernel.misses_padding + tap % w[2];
    if (row < 0 || row >= x[1] || column < 0 || column >= x[2]) continue;
    patches.set_bits(i, task.a.bits(((pixel / y[2] / y[1] * x[1] + row) * x[2] + column) * x[3] + i % x[3]));
  }
  return {patches, reshaped(task.b, {w[0], task.k()}), y};
}

Tensor as_tensor(const Sums& sums, const Shape& shape) {
  return Tensor::view(sums.data(), formats::f32, shape).copy();
}

Sums as_sums(const Tensor& tensor) {
  Sums sums(tensor.size());
  std::memcpy(sums.data(), cast(tensor, formats::f32).data(), sums.size() * sizeof(float));
  return sums;
}

Sums rounded(const Sums& sums, const std::optional<Format>& format) {
  return format ? as_sums(cast(as_tensor(sums, {std::ssize(sums)}), *format)) : sums;
}

void add_to(Sums& total, const Sums& part) {
  total.resize(part.size());
  for (std::size_t i = 0; i < part.size(); ++i) total[i] += part[i];
}

std::vector<Terms> pieces_of(const Terms& terms, std::int64_t length) {
  if (length == 0) return {terms};
  std::vector<Terms> pieces;
  for (std::int64_t first = 0; first < std::ssize(terms); first += length) {
    pieces.emplace_back(terms.begin() + first, terms.begin() + std::min(first + length, std::ssize(terms)));
  }
  return pieces;
}

Sums chain(const Task& task, const Lowered& lowered, const Kernel& kernel, const Terms& terms) {
  GemmOptions options{.arch = task.options.arch,
                      .instruction = task.options.instruction,
                      .acc_format = task.options.acc_format,
                      .transpose_b = true,
                      .threads = 1};
  Sums sums;
  for (const Terms& piece : pieces_of(terms, kernel.running_every)) {
    const Tensor part = gemm(columns_of(lowered.a, piece), columns_of(lowered.b, piece), options);
    sums = rounded(as_sums(part), kernel.running);
    options.acc_init = as_tensor(sums, part.shape());
  }
  return sums;
}

// What the scales make of element [line,k] of A, or of [k,line] of B.
double scale_at(const std::optional<Tensor>& scales, bool is_b, std::int64_t line, std::int64_t k,
                std::int64_t terms) {
  if (!scales) return 1;
  if (scales->rank() == 1) return scales->value(line);
  const Tensor by_line = is_b ? scales->transposed() : *scales;
  return by_line.value(line * by_line.shape()[1] + k / (terms / by_line.shape()[1]));
}

}  // namespace

double Dice::normal() {
  double sum = 0;
  for (int i = 0; i < 12; ++i) sum += share();
  return sum - 6;
}

std::int64_t Task::k() const { return convolution ? b.size() / b.shape()[0] : b.shape()[0]; }

Report Task::check(const Tensor& got) const {
  return convolution ? check_conv(a, b, got, *convolution, options) : check_gemm(a, b, got, options);
}

Tensor run(const Task& task, const Kernel& kernel) {
  const Lowered lowered = lower(task, kernel);
  Terms terms = counting(task.k());
  if (kernel.walk) kernel.walk(terms);
  std::vector<Terms> slices = pieces_of(terms, kernel.slice);
  if (kernel.merges_backward) std::ranges::reverse(slices);
  Sums total;
  for (const Terms& slice : slices) {
    Sums sum;
    for (const Terms& piece : pieces_of(slice, kernel.promote))
      add_to(sum, chain(task, lowered, kernel, piece));
    add_to(total, kernel.adds_in_place ? sum : rounded(sum, kernel.partials));
    if (kernel.adds_in_place) total = rounded(total, kernel.partials);
  }
  const GemmOptions& options = task.options;
  for (std::int64_t i = 0; i < std::ssize(total); ++i) {
    total[i] *= static_cast<float>(options.alpha.value_or(1));
    if (options.bias) total[i] += static_cast<float>(options.bias->value(i % options.bias->size()));
    total[i] *= kernel.factor;
  }
  return cast(as_tensor(total, lowered.result), *options.out_format, {.round = options.out_round});
}

std::vector<double> reference(const Task& task) {
  const Lowered lowered = lower(task, {});
  const std::int64_t k = task.k();
  const auto values = [&](const Tensor& lines, const std::optional<Tensor>& scales, bool is_b) {
    std::vector<double> all(lines.size());
    for (std::int64_t i = 0; i < lines.size(); ++i)
      all[i] = lines.value(i) * scale_at(scales, is_b, i / k, i % k, k);
    return all;
  };
  const std::vector<double> a = values(lowered.a, task.options.scale_a, false);
  const std::vector<double> b = values(lowered.b, task.options.scale_b, true);
  const std::int64_t n = lowered.result.back();
  std::vector<double> result(lowered.a.shape()[0] * n);
  for (std::int64_t i = 0; i < std::ssize(result); ++i) {
    const auto row = a.begin() + i / n * k;
    result[i] =
        task.options.alpha.value_or(1) * std::inner_product(row, row + k, b.begin() + i % n * k, 0.0) +
        (task.options.bias ? task.options.bias->value(i % n) : 0);
  }
  return result;
}

Tensor filled(const Format& format, const Shape& shape, const std::function<double()>& value) {
  Tensor tensor(format, shape);
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    tensor.set_bits(i, from_double(value(), format, Rounding::nearest_even, Overflow::saturate).code);
  }
  return tensor;
}

Tensor columns_of(const Tensor& matrix, const Terms& columns) {
  const Tensor dense = matrix.is_contiguous() ? matrix : matrix.copy();
  const std::int64_t size = matrix.format().bytes();
  Tensor picked(matrix.format(), {matrix.shape()[0], std::ssize(columns)});
  std::byte* to = picked.mutable_data();
  for (std::int64_t row = 0; row < matrix.shape()[0]; ++row) {
    for (const std::int64_t column : columns) {
      if (column >= 0) std::memcpy(to, dense.data() + (row * matrix.shape()[1] + column) * size, size);
      to += size;
    }
  }
  return picked;
}

Terms counting(std::int64_t count) {
  Terms terms(count);
  std::iota(terms.begin(), terms.end(), 0);
  return terms;
}

}  // namespace lastbit::study
