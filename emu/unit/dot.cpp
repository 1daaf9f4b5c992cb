// Chains of instructions, and the two rules that both vendors share.
#include "unit/dot.hpp"

#include <vector>

#include "lastbit/detail/arithmetic.hpp"
#include "support/fail.hpp"
#include "support/integer.hpp"
#include "unit/rules.hpp"
#include "unit/sparse.hpp"

namespace lastbit::internal {
namespace rules {

std::uint64_t execute(const FmaChain& rule, const Products& products, std::uint64_t c) {
  const Format& format = products.unit.accumulator;
  for (std::size_t k = 0; k < products.size(); ++k) {
    const Number sum =
        detail::arithmetic::fused(products.a[k], products.b[k], decode(c, format), rule.rounding);
    c = products.result(
        sum,
        sum.is_nan() && !rule.all_ones_nan ? default_nan(format) : encode(sum, format, rule.rounding).code,
        rule.rounding == Rounding::nearest_even ? "to nearest" : to_string(rule.rounding));
  }
  return c;
}

std::uint64_t execute(const IntegerSum& rule, const Products& products, std::uint64_t c) {
  const std::size_t step = rule.step_of(static_cast<int>(products.size()));
  for (std::size_t first = 0; first < products.size(); first += step) {
    std::int64_t sum = sign_extended(c, 32);
    for (std::size_t k = first; k < first + step; ++k) {
      sum += rule.exclusive_or ? std::int64_t{products.a[k].significand != products.b[k].significand}
                               : chop(products[k], 0);
    }
    c = encode(from_units(sum, 0), formats::s32, Rounding::toward_zero,
               rule.saturates ? Overflow::saturate : Overflow::wrap)
            .code;
  }
  return c;
}

}  // namespace rules

std::uint64_t run_stored(const Instruction& instruction, std::span<const Number> a, std::span<const Number> b,
                         std::uint64_t c, const DotScales& scales, Trace* trace) {
  const UnitInfo& unit = instruction.unit->info;
  const auto size = static_cast<std::size_t>(instruction.stored(instruction.k));
  const auto block = static_cast<std::size_t>(instruction.stored(unit.scale_block));
  const auto run_one = [&](std::size_t k, std::span<const Number> x, std::span<const Number> y) {
    const auto from_k = [&](std::span<const Number> all) {
      return all.subspan(block != 0 ? std::min(k / block, all.size()) : all.size());
    };
    const rules::Products products{unit, x, y, {from_k(scales.a), from_k(scales.b)}, trace, k};
    c = std::visit([&](const auto& rule) { return rules::execute(rule, products, c); },
                   instruction.unit->arithmetic);
  };
  std::size_t k = 0;
  for (; k + size <= a.size(); k += size) run_one(k, a.subspan(k, size), b.subspan(k, size));
  if (k < a.size()) {
    std::vector<Number> padded(2 * size);
    std::ranges::copy(a.subspan(k), padded.data());
    std::ranges::copy(b.subspan(k), padded.data() + size);
    run_one(k, std::span(padded).first(size), std::span(padded).last(size));
  }
  return c;
}

std::uint64_t run_chain(const Instruction& instruction, std::span<const Number> a, std::span<const Number> b,
                        std::uint64_t c, const DotScales& scales, Trace* trace) {
  if (!instruction.is_sparse()) return run_stored(instruction, a, b, c, scales, trace);
  const int group = instruction.unit->info.sparse_group;
  std::vector<Number> stored_a;
  std::vector<Number> stored_b;
  std::vector<int> positions;
  stored_a.reserve(a.size() / 2 + group);
  stored_b.reserve(a.size() / 2 + group);
  for (std::size_t first = 0; first < a.size(); first += group) {
    const auto at = [first](std::span<const Number> all, int i) {
      return first + i < all.size() ? all[first + i] : Number{};
    };
    unsigned nonzero = 0;
    for (int i = 0; i < group; ++i) nonzero |= unsigned{!at(a, i).is_zero()} << i;
    const std::optional<unsigned> stored = stored_elements(nonzero, group);
    if (!stored) fail("A is not {} sparse from k = {}", sparsity_name(group), first);
    for (int i = 0; i < group; ++i) {
      if ((*stored >> i & 1) == 0) continue;
      stored_a.push_back(at(a, i));
      stored_b.push_back(at(b, i));
      if (trace != nullptr) positions.push_back(static_cast<int>(first) + i);
    }
  }
  if (trace == nullptr) return run_stored(instruction, stored_a, stored_b, c, scales);
  const std::size_t earlier = trace->size();
  c = run_stored(instruction, stored_a, stored_b, c, scales, trace);
  for (TraceEvent& event : std::span(*trace).subspan(earlier)) {
    if (event.k >= 0) event.k = positions.at(event.k);
  }
  return c;
}

}  // namespace lastbit::internal
