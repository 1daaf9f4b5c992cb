// The tuned path: a vector loop for f32 and f64, and a table of every result for 16 bits.
#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include "sfu/kernels.hpp"
#include "support/float_environment.hpp"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace lastbit::sfu {
namespace {

#ifdef __x86_64__

// Attention calls once for each row of a block. The x87 state, which no kernel uses, takes longer to save
// than such a row takes to compute.
class VectorEnvironment {
 public:
  VectorEnvironment() { _mm_setcsr((saved_ & _MM_EXCEPT_MASK) | _MM_MASK_MASK); }
  ~VectorEnvironment() { _mm_setcsr(saved_); }
  VectorEnvironment(const VectorEnvironment&) = delete;
  VectorEnvironment& operator=(const VectorEnvironment&) = delete;

 private:
  unsigned saved_ = _mm_getcsr();
};

#else

using VectorEnvironment = internal::DefaultFloatEnvironment;

#endif

const std::uint16_t* every_result(const Instruction& instruction) {
  static std::mutex mutex;
  static std::map<std::pair<std::string_view, Instruction::Type>, std::vector<std::uint16_t>> tables;
  const std::scoped_lock lock(mutex);
  std::vector<std::uint16_t>& table = tables[{instruction.name, instruction.type}];
  if (table.empty()) {
    table.resize(std::size_t{1} << 16);
    for (std::size_t code = 0; code < table.size(); ++code) table[code] = element(instruction, code);
  }
  return table.data();
}

template <typename Word>
Word word_at(const std::byte* words, std::int64_t index) {
  Word word;
  std::memcpy(&word, words + index * sizeof word, sizeof word);
  return word;
}

template <typename Word, typename Result>
void fill_words(std::byte* d, std::int64_t count, const Result& result) {
  for (std::int64_t i = 0; i < count; ++i) {
    const auto word = static_cast<Word>(result(i));
    std::memcpy(d + i * sizeof word, &word, sizeof word);
  }
}

template <typename Word>
void plain_elements(const Instruction& instruction, const std::byte* a, const std::byte* b, std::byte* d,
                    std::int64_t count) {
  fill_words<Word>(d, count, [&](std::int64_t i) {
    return element(instruction, word_at<Word>(a, i), word_at<Word>(b, i));
  });
}

void run_kernel(Kernel kernel, const Instruction& instruction, const std::byte* a, const std::byte* b,
                std::byte* d, std::int64_t bytes) {
  const VectorEnvironment environment;
  const std::int64_t rest = bytes % kernel_step_bytes;
  const std::int64_t whole = bytes - rest;
  kernel(instruction, a, b, d, whole);
  if (rest == 0) return;
  std::array<std::byte, kernel_step_bytes> x{};
  std::array<std::byte, kernel_step_bytes> y{};
  std::copy_n(a + whole, rest, x.begin());
  std::copy_n(b + whole, rest, y.begin());
  kernel(instruction, x.data(), y.data(), x.data(), kernel_step_bytes);
  std::copy_n(x.begin(), rest, d + whole);
}

}  // namespace

void elements(const Instruction& instruction, const std::byte* a, const std::byte* b, std::byte* d,
              std::int64_t count) {
  using enum Instruction::Type;
  if (instruction.operand_count() == 1) b = a;
  if (const Kernel kernel = find_kernel(instruction)) {
    run_kernel(kernel, instruction, a, b, d, count * (instruction.type == f64 ? 8 : 4));
  } else if (instruction.type == f64) {
    plain_elements<std::uint64_t>(instruction, a, b, d, count);
  } else if (instruction.type == f32) {
    plain_elements<std::uint32_t>(instruction, a, b, d, count);
  } else if (instruction.operand_count() == 2) {
    plain_elements<std::uint16_t>(instruction, a, b, d, count);
  } else {
    fill_words<std::uint16_t>(d, count, [a, table = every_result(instruction)](std::int64_t i) {
      return table[word_at<std::uint16_t>(a, i)];
    });
  }
}

void approx(Function function, std::span<const float> in, std::span<float> out, bool ftz) {
  static constexpr auto rows = [] {
    std::array<Instruction, 16> all{};
    for (std::size_t i = 0; i < all.size(); ++i)
      all[i] = {.function = static_cast<Function>(i / 2), .ftz = i % 2 != 0};
    return all;
  }();
  elements(rows[2 * static_cast<std::size_t>(function) + (ftz ? 1 : 0)], std::as_bytes(in).data(), nullptr,
           std::as_writable_bytes(out).data(), std::ssize(in));
}

}  // namespace lastbit::sfu
