#include <fmt/core.h>

#include "lastbit/detail/shrinking.hpp"
#include "lastbit/hunt.hpp"
#include "report/table.hpp"
#include "report/wording.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"

namespace lastbit {

std::string detail::describe(const Tensor& tensor) {
  using namespace internal;
  constexpr std::int64_t shown = 16;
  std::vector<Row> rows;
  std::int64_t count = 0;
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    const std::uint64_t code = tensor.bits(i);
    if (code == 0 || ++count > shown) continue;
    rows.push_back({bracketed(unflatten(i, tensor.shape())), code_text(code, tensor.format())});
  }
  const std::string_view rest = count == tensor.size() ? ":"
                                : count == 0           ? ", all bits zero"
                                                       : ", all bits zero but:";
  return fmt::format("{} {}{}\n{}{}", bracketed(tensor.shape()), tensor.format().name, rest,
                     table_text(rows, "", "  "),
                     count > shown ? fmt::format("  and {} more\n", grouped(count - shown)) : "");
}

std::string to_text(const HuntResult& result) {
  if (!result.counterexample) return fmt::format("No disagreement in {} trials.\n", result.trials);
  const Counterexample& found = *result.counterexample;
  std::string text =
      fmt::format("A disagreement on '{}' inputs, shrunk to {} in {}.\n\n", to_string(found.pattern),
                  internal::counted(found.terms, "nonzero term"), internal::counted(result.calls, "call"));
  int number = 0;
  for (const Tensor& input : found.inputs)
    text += fmt::format("Input {}: {}", ++number, detail::describe(input));
  if (result.probe) text += '\n' + to_text(*result.probe);
  if (!result.not_probed.empty())
    text += fmt::format("\nNot probed{}: {}.\n", result.probe ? " at another shape" : "", result.not_probed);
  return text + '\n' + to_text(found.report);
}

}  // namespace lastbit
