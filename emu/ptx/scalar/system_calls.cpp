#include "ptx/scalar/system_calls.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

#include "ptx/run/access.hpp"
#include "support/text.hpp"

namespace lastbit::ptx {
namespace {

std::string string_at(Warp& warp, int lane, std::uint64_t address) {
  constexpr std::size_t longest = 1 << 16;
  if (address == 0) return "(null)";
  std::string text;
  while (text.size() < longest) {
    const std::byte next =
        *read_memory(warp, locate(Space::generic, address + text.size()), 1, {.lane = lane}).data;
    if (next == std::byte{}) break;
    text += static_cast<char>(next);
  }
  return text;
}

class Printer {
 public:
  Printer(Warp& warp, int lane, std::uint64_t arguments) : warp_(warp), lane_(lane), next_(arguments) {}

  [[nodiscard]] int count() const { return count_; }

  // Removes one conversion from the front of `rest`. One that is not known stays as it is.
  std::string convert(std::string_view& rest) {
    const std::size_t sizes = std::min(rest.find_first_not_of("#-+ .*0123456789", 1), rest.size());
    const std::size_t end = std::min(rest.find_first_not_of("hlz", sizes), rest.size());
    std::string whole(rest.substr(0, end + 1));
    std::string start(rest.substr(0, sizes));
    const std::string length(rest.substr(sizes, end - sizes));
    const char kind = end < rest.size() ? rest[end] : '\0';
    rest.remove_prefix(whole.size());
    const auto is_among = [&](std::string_view kinds) { return kinds.find(kind) != std::string_view::npos; };
    if (kind == '%') return "%";
    for (std::size_t star = start.find('*'); star != std::string::npos; star = start.find('*')) {
      // A negative precision counts as none.
      const int number = take<int>();
      const bool is_dropped = number < 0 && start[star - 1] == '.';
      start.replace(star - (is_dropped ? 1 : 0), is_dropped ? 2 : 1,
                    is_dropped ? "" : std::to_string(number));
    }
    if (!is_modest(start) || !internal::is_listed("x" + length, "x xh xhh xl xll xz")) return whole;
    if (is_among("fFeEgGaA")) return formatted(start + kind, take<double>());
    if (kind == 's') return formatted(start + kind, string_at(warp_, lane_, take<std::uint64_t>()).c_str());
    if (kind == 'p') return fmt::format("{:#x}", take<std::uint64_t>());
    if (kind == 'c') return formatted(start + kind, take<int>());
    if (!is_among("diuoxX")) return whole;
    if (length.empty() || length[0] == 'h') return formatted(start + length + kind, take<int>());
    return formatted(start + "ll" + kind, take<long long>());
  }

 private:
  // No width or precision has more than three digits.
  static bool is_modest(std::string_view start) {
    return std::ranges::search_n(start, 4, '0', [](char c, char) { return c >= '0' && c <= '9'; }).empty();
  }

  template <typename Value>
  Value take() {
    next_ += (0 - next_) % sizeof(Value);
    Value value;
    std::memcpy(&value, read_memory(warp_, locate(Space::generic, next_), sizeof value, {.lane = lane_}).data,
                sizeof value);
    next_ += sizeof value;
    ++count_;
    return value;
  }

  template <typename Value>
  static std::string formatted(const std::string& conversion, Value value) {
    std::string text(std::max(std::snprintf(nullptr, 0, conversion.c_str(), value), 0), '\0');
    std::snprintf(text.data(), text.size() + 1, conversion.c_str(), value);
    return text;
  }

  Warp& warp_;
  int lane_;
  std::uint64_t next_;
  int count_ = 0;
};

}  // namespace

int print(Warp& warp, int lane, std::uint64_t format, std::uint64_t arguments) {
  const std::string pattern = string_at(warp, lane, format);
  std::string& output = warp.cluster->output;
  Printer printer(warp, lane, arguments);
  for (std::string_view rest = pattern; !rest.empty() && output.size() < limits::output_bytes;) {
    const std::string_view plain = rest.substr(0, rest.find('%'));
    output += plain;
    rest.remove_prefix(plain.size());
    if (!rest.empty()) output += printer.convert(rest);
  }
  return printer.count();
}

// Whoever frees memory releases it to whoever allocates it next.
std::uint64_t take_from_heap(Warp& warp, Heap& heap, std::uint64_t size) {
  take_turn(warp);
  Ordering ordering(warp, true, false, false);
  ordering.touch({Space::global, heap.start()});
  ordering.finish();
  return heap.allocate(size);
}

void return_to_heap(Warp& warp, int lane, Heap& heap, std::uint64_t address) {
  if (address == 0) return;
  take_turn(warp);
  if (!heap.release(address))
    warp.fault(Fault::out_of_bounds, lane, "frees what malloc has not given out, or what has been freed");
  Ordering ordering(warp, false, true, true);
  ordering.touch({Space::global, heap.start()});
  ordering.finish();
}

void fail_assertion(Warp& warp, int lane, std::uint64_t message, std::uint64_t file, std::uint32_t line) {
  constexpr std::size_t longest = 400;
  warp.fault(Fault::trap, lane,
             fmt::format("fails the assertion `{}` of {}:{}",
                         internal::printable(string_at(warp, lane, message), longest),
                         internal::printable(string_at(warp, lane, file), longest), line));
}

}  // namespace lastbit::ptx
