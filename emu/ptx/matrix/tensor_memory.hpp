// The tensor memory of one block on sm100: 128 lanes by 512 columns of 32 bits.
#pragma once

#include <array>
#include <bitset>
#include <optional>
#include <vector>

#include "ptx/matrix/queue.hpp"
#include "ptx/run/machine.hpp"

namespace lastbit::ptx::matrix {

/// Some columns of some lanes.
struct TensorArea {
  std::uint8_t bands = 0;  ///< Bit i stands for lanes 16 i to 16 i + 15.
  int column = 0;
  int columns = 0;

  [[nodiscard]] int height() const { return 16 * std::popcount(bands); }
  /// The lanes, in ascending order.
  [[nodiscard]] std::vector<int> lanes() const;
  [[nodiscard]] bool overlaps(const TensorArea& other) const {
    return (bands & other.bands) != 0 && column < other.column + other.columns &&
           other.column < column + columns;
  }
  friend bool operator==(const TensorArea&, const TensorArea&) = default;
};

/// Who touches it, and when that is complete.
struct TensorAccess {
  int lane = 0;
  bool writes = false;
  Epoch until{};
  /// The newest operation that it runs after without any wait, since both are in one pipeline.
  Epoch follows{};
};

class TensorMemory : public Extension {
 public:
  static constexpr int lanes = 128;
  static constexpr int columns = 512;

  TensorMemory();
  void reset() override;

  /// The first column, or nothing while too few are free.
  [[nodiscard]] std::optional<int> allocate(int count);
  /// False unless all of them were allocated.
  [[nodiscard]] bool release(std::int64_t first, std::int64_t count);

  /// Faults if the area is not allocated, or if the access is a race.
  void check(Warp& warp, const TensorArea& area, const TensorAccess& access);
  /// The same, and then computes whatever the queue owes to the area. Call it before `word`.
  void open(Warp& warp, const TensorArea& area, const TensorAccess& access);

  [[nodiscard]] std::uint32_t& word(int lane, int column) { return words_[column * lanes + lane]; }
  /// The instruction to blame if the word is tainted. For an unwritten one, that is the running one.
  [[nodiscard]] std::optional<std::uint32_t> taint(const Warp& warp, int lane, int column) const;
  void set_taint(int lane, int column, std::optional<std::uint32_t> origin);
  [[nodiscard]] bool has_taint(const TensorArea& area) const;
  void clear_taint(const TensorArea& area);

  /// An accumulator has one element in each word, of which `bits` count.
  [[nodiscard]] Sum sum_at(Queue& queue, const TensorArea& area, int bits);
  void owe(Queue& queue, const TensorArea& area, int bits, Sum sum);

 private:
  static constexpr std::uint32_t unwritten = ~std::uint32_t{0};
  static constexpr int bands = lanes / 16;

  struct Owed {
    TensorArea area{};
    int bits = 0;
    Sum sum{};
  };
  struct BandTaint {
    std::uint16_t lanes = 0;
    std::uint32_t origin = 0;
  };

  void settle_area(Queue& queue, const TensorArea& area);

  std::vector<std::uint32_t> words_;
  std::vector<std::array<BandTaint, bands>> taints_;  // By column.
  std::bitset<columns> allocated_;
  std::vector<Owed> owed_;
  Shadow shadow_;
};

}  // namespace lastbit::ptx::matrix
