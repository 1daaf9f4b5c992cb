// `explain gemm` and `explain conv`.
#include "report/explain.hpp"

#include <limits>
#include <memory>

#include "commands.hpp"
#include "product_arguments.hpp"
#include "report/element.hpp"
#include "support/fail.hpp"
#include "support/float_environment.hpp"
#include "support/text.hpp"
#include "terminal.hpp"

namespace lastbit::cli {
namespace {

struct ExplainArguments {
  ProductArguments product;
  std::string at;
  Text terms;

  void declare(const Command& command, ProductKind kind) {
    product.declare(command, kind);
    command.required("--at", "I,J", "The element: one index for each axis of the result", at);
    command.option("--terms", "FIRST:END",
                   "Show the bits of the instructions that take these terms; 0: is all", terms);
  }

  [[nodiscard]] std::optional<Range> term_range(std::int64_t k) const {
    if (!terms) return std::nullopt;
    Range range;
    internal::about("--terms", [&] { internal::parse_value(*terms, "", range); });
    return internal::terms_within(range, k);
  }

  [[nodiscard]] Exit explain() const {
    using namespace internal;
    const DefaultFloatEnvironment environment;
    const ProductArguments::Loaded loaded = product.load();
    Shape index;
    for (const std::string& part : split(at, ',')) {
      index.push_back(parse_count(part, "--at (written like 3,5)", std::numeric_limits<std::int64_t>::max()));
    }
    const Problem problem = problem_of_element(loaded.product, loaded.options, index);
    print(explain_element(problem, term_range(problem.k)));
    return Exit::success;
  }
};

}  // namespace

void add_explain(const Command& program) {
  const Command explain = program.subcommand("explain", "Show how one element is computed, step by step");
  const auto add = [](const Command& command, ProductKind kind) {
    const auto arguments = std::make_shared<ExplainArguments>();
    arguments->declare(command, kind);
    command.action([arguments] { return arguments->explain(); });
  };
  add(explain.subcommand("gemm", "An element of A times B"), ProductKind::gemm);
  add(explain.subcommand("conv", "An element of a convolution"), ProductKind::conv);
  add_explain_norms(explain);
  add_explain_attention(explain);
}

}  // namespace lastbit::cli
