// Matrix instructions wait here until something reads a result. Those that share an accumulator then form a
// chain, and chains that share operands form a tile, which is what makes the tuned units fast.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include <vector>

#include "ptx/matrix/packing.hpp"
#include "unit/unit.hpp"

namespace lastbit::ptx::matrix {

/// How to read A or B of one instruction from its bytes. These end with its block scales, line by line.
struct FactorForm {
  Packing packing{};
  bool negated = false;

  friend bool operator==(const FactorForm&, const FactorForm&) = default;
};

struct Factor {
  const std::shared_ptr<const FactorForm>& form;
  std::span<const std::byte> bytes;  ///< A multiple of 8.
  /// Where it came from, as any number. The last factor from there is likely to be the same.
  std::uint32_t site = 0;
};

struct QueuedChain;
struct FactorStore;

/// The value that an accumulator has after some of a chain's instructions. Later ones leave a copy as it is.
struct Sum {
  std::shared_ptr<QueuedChain> chain{};
  std::size_t length = 0;
};

/// For the instructions of one cluster.
class Queue {
 public:
  /// The codes are row-major.
  [[nodiscard]] static Sum given(std::vector<std::uint64_t> codes);

  /// Adds A times B to the sum. The factors are copied. The instruction is dense.
  void multiply(const internal::Instruction& instruction, const Factor& a, const Factor& b, Sum& sum);

  /// Row-major codes, which last as long as `sum`.
  [[nodiscard]] std::span<const std::uint64_t> value(Sum& sum);

  /// The steps of `multiply`, for a caller that knows a factor again. Its number lasts while sums can be
  /// extended.
  [[nodiscard]] bool can_extend(const internal::Instruction& instruction, const Sum& sum) const;
  [[nodiscard]] std::uint32_t keep(const Factor& factor);
  void extend(std::uint32_t a, std::uint32_t b, Sum& sum);

  /// Drops all that waits.
  void clear();

 private:
  void run_all();

  std::shared_ptr<FactorStore> store_;
  /// Equal factors get one number, whichever warp brought them. These two only give guesses, so they
  /// may be stale.
  std::array<std::array<std::uint16_t, 4>, 4096> numbers_{};  ///< By hash, with the newest first.
  std::array<std::uint32_t, 1021> last_from_{};               ///< By site.
  std::vector<std::weak_ptr<QueuedChain>> open_;
  std::size_t held_bytes_ = 0;
};

}  // namespace lastbit::ptx::matrix
