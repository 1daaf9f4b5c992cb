// Casts all 2^32 f32 inputs and holds each result against the judge. Too slow for CTest:
//   cmake --build build --target lastbit_sweep && build/bin/lastbit_sweep [plain] [FORMAT...] [MODE...]
#include <fmt/core.h>

#include <cstdio>
#include <numeric>

#include "lastbit/cast.hpp"
#include "support/cast_judge.hpp"
#include "tensor/codes.hpp"

namespace lastbit::test {
namespace {

constexpr std::int64_t sweep_chunk = 1 << 18;

struct Run {
  std::int64_t end;
  Place place;
};

// Within one sign a place never falls, so inputs between two of one place all have it.
void find_runs(std::uint32_t first, std::uint32_t last, const JudgedFormat& to, std::vector<Run>& runs) {
  static const JudgedFormat& from = judged_format("f32");
  const Place place = place_of(first, from, to);
  if (place == place_of(last, from, to)) {
    if (runs.empty() || runs.back().place != place) runs.push_back({.end = 0, .place = place});
    runs.back().end = last % sweep_chunk + 1;
    return;
  }
  find_runs(first, std::midpoint(first, last), to, runs);
  find_runs(std::midpoint(first, last) + 1, last, to, runs);
}

std::int64_t count_others(const Tensor& output, std::int64_t first, std::int64_t end, std::uint64_t code) {
  return internal::with_word_type(output.format().bytes(), [&]<typename Word>(Word) {
    const auto* words = reinterpret_cast<const Word*>(output.data());
    const bool all_equal = words[first] == code && std::equal(words + first + 1, words + end, words + first);
    return all_equal ? 0 : end - first - std::count(words + first, words + end, code);
  });
}

std::int64_t sweep(const JudgedFormat& to, const std::vector<Rounding>& modes, Path path) {
  std::vector<std::uint32_t> codes(sweep_chunk);
  const Tensor input = Tensor::view(codes.data(), formats::f32, {sweep_chunk});
  Tensor output(parse_format(to.name), {sweep_chunk});
  const NanPolicy nan = to.nan ? NanPolicy::canonical : NanPolicy::zero;
  std::int64_t wrong = 0;
  for (std::uint64_t start = 0; start >> 32 == 0; start += sweep_chunk) {
    std::iota(codes.begin(), codes.end(), start);
    std::vector<Run> runs;
    find_runs(codes.front(), codes.back(), to, runs);
    for (const Rounding mode : modes) {
      cast_into(output, input, {.round = mode, .nan = nan, .threads = 1, .path = path});
      std::int64_t first = 0;
      for (const auto& [end, place] : runs) {
        wrong +=
            count_others(output, first, end, judged_code(place, to, mode, Overflow::nonfinite).value_or(0));
        first = end;
      }
    }
  }
  return wrong;
}

int run_sweeps(const std::vector<std::string>& arguments) {
  std::vector<Rounding> modes;
  std::vector<JudgedFormat> targets;
  Path path = Path::tuned;
  for (const std::string& argument : arguments) {
    const auto* mode =
        std::ranges::find(deterministic_modes, argument, [](Rounding one) { return to_string(one); });
    if (argument == "plain") {
      path = Path::plain;
    } else if (mode != deterministic_modes.end()) {
      modes.push_back(*mode);
    } else {
      targets.push_back(judged_format(argument));
    }
  }
  if (modes.empty()) modes.assign(deterministic_modes.begin(), deterministic_modes.end());
  if (targets.empty()) {
    std::ranges::copy_if(judged_formats(), std::back_inserter(targets), [](const JudgedFormat& format) {
      return format.is_signed && format.fraction_bits >= 0 && format.fraction_bits < 23;
    });
  }
  int status = 0;
  for (const JudgedFormat& to : targets) {
    const std::int64_t wrong = sweep(to, modes, path);
    fmt::print("f32 to {}: {} x 2^32 results, {} wrong\n", to.name, modes.size(), wrong);
    std::fflush(stdout);
    if (wrong > 0) status = 1;
  }
  return status;
}

}  // namespace
}  // namespace lastbit::test

int main(int argc, char** argv) {
  try {
    return lastbit::test::run_sweeps({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
