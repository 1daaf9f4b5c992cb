// `explain gemm` and `explain conv`.
#include "report/explain.hpp"

#include <limits>
#include <memory>

#include "commands.hpp"
#include "inputs.hpp"
#include "support/fail.hpp"
#include "support/float_environment.hpp"
#include "support/text.hpp"
#include "terminal.hpp"

namespace lastbit::cli {
namespace {

struct ExplainArguments {
  std::string at;
  Text terms;

  void declare(const Command& command) {
    command.required("--at", "I,J", "The element: one index for each axis of the result", at);
    command.option("--terms", "FIRST:END",
                   "Show the bits of the instructions that take these terms; 0: is all", terms);
  }

  [[nodiscard]] std::optional<Range> term_range(std::int64_t k) const {
    if (!terms) return std::nullopt;
    const auto position = [&](const std::string& digits) {
      return parse_count(digits, "--terms (written like 32:64)", k);
    };
    const std::size_t colon = terms->find(':');
    Range range{.first = colon == 0 ? 0 : position(terms->substr(0, colon)), .end = k};
    if (colon == std::string::npos) {
      range.end = std::min(range.first + 1, k);
    } else if (colon + 1 < terms->size()) {
      range.end = position(terms->substr(colon + 1));
    }
    if (range.first >= range.end)
      internal::fail("--terms {} holds none of the {} terms; they count from 0", *terms, k);
    return range;
  }

  template <typename Make>
  [[nodiscard]] Exit explain(const ProductArguments& product, const Make& make) const {
    using namespace internal;
    const DefaultFloatEnvironment environment;
    ProductArguments::Loaded loaded = product.load();
    if (!loaded.options.window.empty())
      fail("--at names the element in the whole result; leave out --window");
    const Shape shape = make(loaded).whole;
    Shape index;
    for (const std::string& part : split(at, ',')) {
      index.push_back(parse_count(part, "--at (written like 3,5)", std::numeric_limits<std::int64_t>::max()));
    }
    if (!std::ranges::equal(index, shape, std::less())) {
      fail("--at {} is no element of the result, which is {}; give one index for each axis, from 0", at,
           bracketed(shape));
    }
    for (const std::int64_t place : index) loaded.options.window.push_back({place, place + 1});
    const Problem problem = make(loaded);
    print(explain_element(problem, term_range(problem.k)));
    return Exit::success;
  }
};

}  // namespace

void add_explain(const Command& program) {
  const Command explain = program.subcommand("explain", "Show how one element is computed, step by step");
  const auto arguments = std::make_shared<ExplainArguments>();

  const auto product = std::make_shared<GemmArguments>();
  const Command of_gemm = explain.subcommand("gemm", "An element of A times B");
  arguments->declare(of_gemm);
  product->declare(of_gemm);
  of_gemm.action([=] {
    return arguments->explain(*product,
                              [](const auto& in) { return internal::make_problem(in.a, in.b, in.options); });
  });

  const auto convolution = std::make_shared<ConvArguments>();
  const Command of_conv = explain.subcommand("conv", "An element of a convolution");
  arguments->declare(of_conv);
  convolution->declare(of_conv);
  of_conv.action([=] {
    return arguments->explain(*convolution, [&](const auto& in) {
      return internal::make_problem(in.a, in.b, convolution->convolution(), in.options);
    });
  });
}

}  // namespace lastbit::cli
