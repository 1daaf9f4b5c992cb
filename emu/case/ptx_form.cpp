#include "case/ptx_form.hpp"

#include "support/fail.hpp"
#include "support/text.hpp"

namespace lastbit::internal {

PtxForm parse_ptx_form(std::string_view instruction) {
  const std::vector<std::string> words = split(instruction, '.');
  const int types = instruction.starts_with("cvt.") ? 2 : 1;
  if (std::ssize(words) <= types)
    fail("'{}' is not the PTX spelling of an instruction", printable(instruction));
  const auto element = [](std::string type) {
    if (type.ends_with("x2")) type.resize(type.size() - 2);
    return type == "ue8m0" ? "e8m0" : type;
  };
  return {.opcode = words.front(),
          .modifiers = {words.begin() + 1, words.end() - types},
          .result = element(*(words.end() - types)),
          .source = element(words.back())};
}

}  // namespace lastbit::internal
