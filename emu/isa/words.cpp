#include "isa/words.hpp"

#include <algorithm>

#include "support/text.hpp"

namespace lastbit::internal {

Words::Words(std::string_view spelling) {
  std::string text = lowercase(spelling);
  const bool amd = text.find_first_not_of(' ') == text.find("v_") && !text.empty();
  if (amd) std::ranges::replace(text, ' ', '.');
  left_ = split(text, '.');
  if (amd) std::erase(left_, "");
  if (left_.empty()) return;
  opcode_ = left_.front();
  left_.erase(left_.begin());
}

std::string Words::take(std::string_view choices) {
  const auto found =
      std::ranges::find_if(left_, [&](const std::string& word) { return is_listed(word, choices); });
  if (found == left_.end()) return {};
  std::string word = *found;
  left_.erase(found);
  return word;
}

std::string Words::take_last() {
  if (left_.empty()) return {};
  std::string word = left_.back();
  left_.pop_back();
  return word;
}

std::optional<Rounding> ptx_rounding(std::string_view word) {
  using enum Rounding;
  for (const auto& [name, mode] :
       {std::pair("rn", nearest_even), std::pair("rna", nearest_away), std::pair("rz", toward_zero),
        std::pair("rm", down), std::pair("rp", up)}) {
    if (word == name) return mode;
  }
  return std::nullopt;
}

}  // namespace lastbit::internal
