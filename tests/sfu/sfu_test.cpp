// The tuned path against the plain one, and both against digests of real GPUs. With LASTBIT_SWEEP set, as the
// target sweep_sfu sets it, these tests take all the digests and many more operands.
#include <hwy/targets.h>

#include <cfenv>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "sfu/instruction.hpp"
#include "support/random.hpp"
#include "support/testing.hpp"
#include "support/text.hpp"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace lastbit::test::special_functions {
namespace {

// NOLINTNEXTLINE(concurrency-mt-unsafe): no test changes the environment.
const char* variable(const char* name) { return std::getenv(name); }
bool is_sweep() { return variable("LASTBIT_SWEEP") != nullptr; }

// Any word, the ends of binades, subnormals, and the ranges where the functions vary or underflow.
std::vector<std::uint32_t> hard_words(std::int64_t count, std::uint64_t seed) {
  internal::Random random(seed);
  std::vector<std::uint32_t> words(count);
  for (std::uint32_t& word : words) {
    word = static_cast<std::uint32_t>(random.next());
    const std::uint32_t without_exponent = word & 0x807fffff;
    switch (random.below(6)) {
      case 0: word = (word & 0xff800000) + random.below(3) - 1; break;
      case 1: word &= 0x80ffffff; break;
      case 2: word = without_exponent | (133 + random.below(2)) << 23; break;
      case 3:
      case 4: word = without_exponent | (117 + random.below(16)) << 23; break;
      default: break;
    }
  }
  return words;
}

// One byte past the start, so that nothing is aligned.
Tensor misaligned_view(const std::vector<std::uint32_t>& words, const Format& format, std::int64_t count,
                       std::vector<std::byte>& storage) {
  storage.resize(1 + count * format.bytes());
  std::memcpy(storage.data() + 1, words.data(), storage.size() - 1);
  return Tensor::view(static_cast<void*>(storage.data() + 1), format, {count});
}

TEST(SpecialFunctions, TunedEqualsPlainOnEveryInstructionSet) {
  const std::int64_t count = is_sweep() ? 4'000'001 : 10'001;
  const std::array words{hard_words(2 * count, 1), hard_words(2 * count, 2)};
  std::array<std::vector<std::byte>, 2> storage;
  for (const auto rows : {sfu::instructions(), sfu::intrinsics()}) {
    for (const sfu::Instruction& row : rows) {
      // A table is the same on every instruction set, and slow to fill under the sanitizers.
      if (row.format().bits() == 16 && row.name != "ex2.approx.f16" && row.name != "__hdiv" && !is_sweep())
        continue;
      std::vector<Tensor> operands(row.operand_count());
      for (std::size_t i = 0; i < operands.size(); ++i)
        operands[i] = misaligned_view(words[i], row.format(), count, storage[i]);
      const bool ftz = row.routine && row.ftz;
      const Tensor plain = op(row.name, operands, {.ftz = ftz, .path = Path::plain});
      for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
        hwy::SetSupportedTargetsForTest(target);
        EXPECT_EQ(compare(op(row.name, operands, {.ftz = ftz}), plain).mismatches, 0)
            << row.name << (ftz ? " with -ftz " : " ") << hwy::TargetName(target);
      }
      hwy::SetSupportedTargetsForTest(0);
    }
  }
}

TEST(SpecialFunctions, RowsInPlaceIgnoreAndKeepTheCallersFloatingPointState) {
  const std::vector<std::uint32_t> words = hard_words(1999, 3);
  for (int function = 0; function < 8; ++function) {
    for (const bool ftz : {false, true}) {
      std::vector<float> row(words.size());
      std::memcpy(row.data(), words.data(), 4 * words.size());
      std::fenv_t saved;
      std::fegetenv(&saved);
      std::fesetround(FE_UPWARD);
      std::feclearexcept(FE_ALL_EXCEPT);
#ifdef __x86_64__
      _mm_setcsr(_mm_getcsr() | 0x8040);  // Subnormal operands and results are zeros.
#endif
      sfu::approx(static_cast<sfu::Function>(function), row, row, ftz);
      const std::pair state(std::fegetround(), std::fetestexcept(FE_ALL_EXCEPT));
      std::fesetenv(&saved);
      EXPECT_EQ(state, std::pair(FE_UPWARD, 0));
      for (std::size_t i = 0; i < row.size(); ++i) {
        ASSERT_EQ(std::bit_cast<std::uint32_t>(row[i]),
                  sfu::approx(static_cast<sfu::Function>(function), words[i], ftz))
            << function << ' ' << std::hex << words[i];
      }
    }
  }
}

std::uint64_t splitmix64_output(std::uint64_t n) { return internal::Random(n * 0x9e3779b97f4a7c15).next(); }

// The columns are the device, the instruction, the kind of inputs, the first, the count, the hash and the
// digest.
std::uint64_t fnv1a_of_results(const std::vector<std::string>& row, Path path) {
  const Format& format = sfu::find_instruction(row[1]).format();
  const int shift = row[2] == "high-words" ? 32 : 0;
  const std::uint64_t first = std::stoull(row[3], nullptr, 16);
  std::vector<std::uint64_t> codes(std::stoll(row[4]));
  for (std::size_t i = 0; i < codes.size(); ++i)
    codes[i] = row[2] == "splitmix64" ? splitmix64_output(first + i) & 0xffffffff : (first + i) << shift;
  const Tensor results = op(row[1], {Tensor::from_bits(format, {std::ssize(codes)}, codes)}, {.path = path});
  std::uint64_t hash = 0xcbf29ce484222325;
  for (std::int64_t i = 0; i < results.size(); ++i) {
    const std::uint64_t word = results.bits(i) >> shift;
    for (const int byte : {0, 8, 16, 24}) hash = (hash ^ (word >> byte & 0xff)) * 0x100000001b3;
  }
  return hash;
}

// tests/python/test_special_functions.py takes the RTX 4090's, which are SHA-256.
TEST(SpecialFunctions, GiveTheDigestsOfAGb300) {
  const char* data = variable("LASTBIT_DATA");
  const std::filesystem::path folder =
      data != nullptr ? data : std::filesystem::path(__FILE__).parent_path() / "../../../shared";
  std::ifstream file(folder / "recordings/sfu/digests.csv");
  if (!file) GTEST_SKIP() << "NOT CHECKED AGAINST REAL GPUS: " << folder << " is missing; set LASTBIT_DATA";
  int checked = 0;
  for (std::string line; std::getline(file, line);) {
    const std::vector<std::string> row = internal::split(line, ',');
    if (row[0] != "GB300" || (std::stoll(row[4]) > 65536 && !is_sweep())) continue;
    for (const Path path : {Path::plain, Path::tuned})
      EXPECT_EQ(fnv1a_of_results(row, path), std::stoull(row[6], nullptr, 16)) << line;
    ++checked;
  }
  EXPECT_EQ(checked, is_sweep() ? 57 : 6);
}

}  // namespace
}  // namespace lastbit::test::special_functions
