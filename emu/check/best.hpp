#pragma once

#include <algorithm>
#include <vector>

namespace lastbit::internal {

/// Keeps the items with the highest `rank()`, highest first. If no two rank alike, their order of arrival
/// does not matter, so neither does the number of threads.
template <typename Item>
class Best {
 public:
  explicit Best(std::size_t limit) : limit_(limit) {}

  void offer(const Item& item) {
    const auto outranks = [](const Item& x, const Item& y) { return x.rank() > y.rank(); };
    if (items_.size() == limit_) {
      if (!outranks(item, items_.back())) return;
      items_.pop_back();
    }
    items_.insert(std::ranges::upper_bound(items_, item, outranks), item);
  }

  [[nodiscard]] bool full() const { return items_.size() == limit_; }
  [[nodiscard]] const std::vector<Item>& items() const { return items_; }

 private:
  std::size_t limit_;
  std::vector<Item> items_;
};

}  // namespace lastbit::internal
