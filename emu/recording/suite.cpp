#include "recording/suite.hpp"

#include "support/text.hpp"

namespace lastbit::internal {
namespace {

// FNV-1a, cut to a size that any reader of JSON holds exactly.
std::int64_t seed_from(const std::string& name) {
  std::uint32_t hash = 0x811c9dc5;
  for (const char c : name) hash = (hash ^ static_cast<unsigned char>(c)) * 0x01000193;
  return hash;
}

}  // namespace

std::vector<std::string> expand_braces(std::string_view patterns) {
  std::vector<std::string> all;
  for (const std::string& pattern : split(patterns, ' ')) {
    const std::size_t open = pattern.find('{');
    if (open == std::string::npos) {
      all.push_back(pattern);
      continue;
    }
    const std::size_t close = pattern.find('}', open);
    for (const std::string& choice : split(pattern.substr(open + 1, close - open - 1), ',')) {
      const std::vector<std::string> rest =
          expand_braces(pattern.substr(0, open).append(choice).append(pattern, close + 1));
      all.insert(all.end(), rest.begin(), rest.end());
    }
  }
  return all;
}

std::vector<Case> capture_suite() {
  std::vector<Case> suite;
  add_matrix_cases(suite);
  add_elementwise_cases(suite);
  add_kernel_cases(suite);
  add_preset_cases(suite);
  add_attention_cases(suite);
  add_launch_cases(suite);
  for (Case& one : suite) {
    for (auto& [key, operand] : one.inputs) {
      if (!operand.fill.starts_with("only") && operand.fill != "every")
        operand.seed = seed_from(one.name + key);
      operand.crc32 = crc32_of(filled(operand));
    }
  }
  return suite;
}

}  // namespace lastbit::internal
