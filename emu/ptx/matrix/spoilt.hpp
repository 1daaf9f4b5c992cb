// How values that must not be used pass from the factors of a product to its result.
#pragma once

#include <bitset>
#include <optional>
#include <vector>

#include "ptx/matrix/queue.hpp"

namespace lastbit::ptx::matrix {

/// A bit for each k of an instruction.
using Terms = std::bitset<256>;

/// The elements of a factor that hold such values.
struct SpoiltLines {
  std::vector<Terms> lines{};  ///< Empty if there is none. All bits are set if the whole line is spoilt.
  std::uint32_t origin = 0;

  [[nodiscard]] bool has(int line) const { return !lines.empty() && lines[line].all(); }
  void add(int line, int of, std::uint32_t load, const Terms& terms = Terms{}.set()) {
    lines.resize(of);
    lines[line] |= terms;
    origin = load;
  }

  /// `taint_of(line, k)` gives the load to blame, if there is one.
  template <typename TaintOf>
  static SpoiltLines of(const Packing& packing, const TaintOf& taint_of) {
    SpoiltLines spoilt;
    for (int line = 0; line < packing.height(); ++line) {
      Terms terms;
      std::optional<std::uint32_t> first;
      for (int k = 0; k < packing.width(); ++k) {
        const std::optional<std::uint32_t> load = taint_of(line, k);
        terms[k] = load.has_value();
        if (!first) first = load;
      }
      if (static_cast<int>(terms.count()) == packing.width()) terms.set();
      if (first) spoilt.add(line, packing.height(), *first, terms);
    }
    return spoilt;
  }
};

/// A whole line spoils its row or column. A kernel may meet the rest of a line's padding with zeros in the
/// other factor, so a single element spoils only the results in which it meets something else.
class SpoiltProduct {
 public:
  SpoiltProduct(const Factor& a, const SpoiltLines& rows, const Factor& b, const SpoiltLines& columns);

  [[nodiscard]] bool is_clean() const { return rows_.lines.empty() && columns_.lines.empty(); }
  [[nodiscard]] std::optional<std::uint32_t> taint_of(int row, int column) const;

 private:
  const SpoiltLines& rows_;
  const SpoiltLines& columns_;
  std::vector<Terms> live_in_a_;  // The terms that may not be zero. Empty where no answer needs them.
  std::vector<Terms> live_in_b_;
};

}  // namespace lastbit::ptx::matrix
