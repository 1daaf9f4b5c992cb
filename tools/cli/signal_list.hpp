#pragma once

#include <atomic>
#include <utility>

namespace lastbit::cli {

/// A list that a signal handler may read at any moment: it only grows, and is never freed.
template <typename T>
class SignalList {
 public:
  struct Node {
    T item;
    const Node* older;
  };

  void add(T item) {
    auto* node = new Node{std::move(item), newest_.load()};
    while (!newest_.compare_exchange_weak(node->older, node)) {
    }
  }

  [[nodiscard]] const Node* newest() const { return newest_.load(); }

 private:
  std::atomic<const Node*> newest_ = nullptr;
};

}  // namespace lastbit::cli
