// Two kernels that a tolerance judges the wrong way round.
#include <fmt/core.h>

#include <cmath>

#include "commands.hpp"
#include "exact/reference.hpp"
#include "inputs/generate.hpp"
#include "lastbit/check.hpp"
#include "support/text.hpp"
#include "terminal.hpp"

namespace lastbit::cli {
namespace {

using internal::grouped;

// The defaults of torch.testing.assert_close for bf16.
constexpr double relative_tolerance = 1.6e-2;
constexpr double absolute_tolerance = 1e-5;

std::int64_t count_beyond_tolerance(const Tensor& output, const internal::Reference& reference) {
  const std::int64_t columns = output.shape().back();
  std::int64_t count = 0;
  for (std::int64_t i = 0; i < output.size(); ++i) {
    const double want = reference.sums[i / columns * reference.pitch + i % columns];
    if (std::abs(output.value(i) - want) > absolute_tolerance + relative_tolerance * std::abs(want)) ++count;
  }
  return count;
}

Exit run_demo() {
  const Tensor a = internal::normal_tensor(formats::e4m3, {128, 1024}, 1);
  const Tensor b = internal::normal_tensor(formats::e4m3, {1024, 256}, 2);
  internal::Reference reference(a.shape()[0], b.shape()[1]);
  reference.add_product(internal::Matrix::of(a, 0), internal::Matrix::of(b, 0), {});
  print(
      fmt::format("Two fp8 kernels multiply the same e4m3 matrices, {} by {}, and write bf16.\n"
                  "Both outputs are emulated here: no GPU made them.\n"
                  "The tolerance is PyTorch's default for bf16 (rtol {}, atol {}), against float64.\n",
                  internal::bracketed(a.shape()), internal::bracketed(b.shape()), relative_tolerance,
                  absolute_tolerance));

  const auto show = [&](std::string_view title, const std::string& arch, Rounding kernel_cast) {
    const Tensor output = gemm(a, b, {.arch = arch, .out_format = formats::bf16, .out_round = kernel_cast});
    const std::int64_t beyond = count_beyond_tolerance(output, reference);
    const Report report = check_gemm(a, b, output, {.arch = arch});
    print(fmt::format("\n{}\n  tolerance  {}: {} of {} elements are outside it\n  lastbit    {}: {}\n", title,
                      beyond == 0 ? "passes" : "FAILS", grouped(beyond), grouped(output.size()),
                      to_string(report.verdict), report.reason));
    if (!report.causes.empty()) {
      print(fmt::format("  cause      {}: {}\n", report.causes[0].id, report.causes[0].message));
    }
    if (report.unit) {
      print(fmt::format("  model      {} ({}: {})\n", report.unit->name,
                        to_string(report.unit->evidence.level), report.unit->evidence.source));
    }
  };
  show("1. A correct kernel on an H100, whose fp8 unit keeps 14 bits of each sum", "h100",
       Rounding::nearest_even);
  show("2. A faulty kernel on an RTX 5090, which truncates its output instead of rounding it", "rtx5090",
       Rounding::toward_zero);
  print(
      "\nTo judge your own kernel:\n  lastbit check gemm a.npy b.npy --got d.npy --arch h100 --format e4m3 "
      "--out-format bf16\n");
  return Exit::success;
}

}  // namespace

void add_demo(const Command& program) {
  program.subcommand("demo", "Show a tolerance failing a correct kernel and passing a faulty one")
      .action(run_demo);
}

}  // namespace lastbit::cli
