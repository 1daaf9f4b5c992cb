// A libFuzzer target for PTX: its parser, and with LASTBIT_FUZZ_DECODER the decoder too.
#include <string>
#include <vector>

#include "lastbit/error.hpp"
#include "ptx/text/syntax.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's own.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  // A copy of the exact size, so that the byte after the text is out of bounds.
  const std::vector<char> bytes(data, data + size);
  const std::string_view text(bytes.data(), bytes.size());
  try {
    const lastbit::ptx::Syntax syntax = lastbit::ptx::parse(text);
    for (const auto& [name, function] : syntax.functions) {
      for (const auto& statement : function.body) (void)syntax.place_of(statement);
    }
#ifdef LASTBIT_FUZZ_DECODER
    // The GPU that the text asks for: sm_90a runs on sm90.
    std::string arch = "sm";
    for (const char c : syntax.target) arch.append(c >= '0' && c <= '9' ? 1 : 0, c);
    const lastbit::ptx::Module module(text, arch);
    (void)module.entry("k");
#endif
  } catch (const lastbit::InputError&) {
    return 0;  // Any other exception is a finding.
  }
  return 0;
}
