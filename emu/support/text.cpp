#include "support/text.hpp"

#include <algorithm>

namespace lastbit::internal {

std::string lowercase(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return result;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts(1);
  for (const char c : text) {
    if (c == separator) {
      parts.emplace_back();
    } else {
      parts.back() += c;
    }
  }
  return parts;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string result;
  for (const std::string& part : parts) {
    if (&part != parts.data()) result += separator;
    result += part;
  }
  return result;
}

void add_once(std::vector<std::string>& list, std::string_view entry) {
  if (std::ranges::find(list, entry) == list.end()) list.emplace_back(entry);
}

std::string printable(std::string_view text, std::size_t limit) {
  std::string result(text.substr(0, limit));
  std::ranges::replace_if(result, [](unsigned char c) { return c < 0x20 || c == 0x7f; }, '?');
  return text.size() > limit ? result + "..." : result;
}

std::string bracketed(const std::vector<std::int64_t>& numbers) {
  std::string result = "[";
  for (const std::int64_t number : numbers) {
    if (result.size() > 1) result += ',';
    result += std::to_string(number);
  }
  return result + ']';
}

std::string grouped(std::int64_t count) {
  std::string digits = std::to_string(count);
  const std::size_t sign = count < 0 ? 1 : 0;
  for (std::size_t end = digits.size(); end > 3 + sign; end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

}  // namespace lastbit::internal
