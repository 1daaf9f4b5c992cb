#include "diagnose/residual/index_rule.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <set>

#include "support/text.hpp"

namespace lastbit::internal::diagnose {
namespace {

using enum IndexRule::Kind;
using Rules = std::vector<IndexRule>;

// Beyond this, a kernel's tiles do not mix the bits of an index.
constexpr std::int64_t longest_tile = 256;

std::vector<std::int64_t> powers_of_two(std::int64_t first, std::int64_t end) {
  std::vector<std::int64_t> powers;
  for (std::int64_t power = first; power < end; power *= 2) powers.push_back(power);
  return powers;
}

// The lengths that a tile, a slice or a head may have.
std::set<std::int64_t> usual_lengths(std::int64_t extent) {
  std::set<std::int64_t> lengths;
  for (const std::int64_t power : powers_of_two(1, extent)) lengths.insert(power);
  for (std::int64_t parts = 2; parts <= 8 && parts < extent; ++parts)
    lengths.insert({parts, (extent + parts - 1) / parts});
  return lengths;
}

IndexRule affine_rule(std::int64_t step, std::int64_t start) {
  std::string formula = step == 1 ? "{0}" : fmt::format("{} * {{0}}", step);
  if (start != 0) formula += fmt::format(" {} {}", start < 0 ? '-' : '+', std::abs(start));
  return {stride, step == 0 ? std::to_string(start) : formula,
          [=](std::int64_t i) { return step * i + start; }};
}

void add_exchanges(Rules& rules, std::int64_t extent) {
  for (std::int64_t mask = 1; mask < extent; mask = mask < longest_tile ? mask + 1 : 2 * mask) {
    const auto bits = static_cast<std::uint64_t>(mask);
    if (mask >= 32 && std::popcount(bits) > 2 && !std::has_single_bit((bits >> std::countr_zero(bits)) + 1))
      continue;
    rules.push_back({shuffle, fmt::format("{{0}} XOR {}", mask), [=](std::int64_t i) { return i ^ mask; },
                     static_cast<std::int64_t>(std::bit_ceil(bits + 1))});
  }
}

// Each run of `period` is taken as `ways` rows of units, and read down its columns.
IndexRule interleaving(std::int64_t period, std::int64_t ways, std::int64_t unit) {
  return {shuffle,
          fmt::format("{{0}} with each run of {} interleaved {} ways{}", period, ways,
                      unit == 1 ? "" : fmt::format(", {} at a time", unit)),
          [=](std::int64_t i) {
            const std::int64_t place = i % period / unit;
            return i - i % period + place % ways * (period / ways) + place / ways * unit + i % unit;
          },
          period};
}

void add_interleavings(Rules& rules, std::int64_t extent) {
  for (const std::int64_t period : powers_of_two(4, std::min(extent, longest_tile) + 1)) {
    for (const std::int64_t unit : powers_of_two(1, period / 2)) {
      for (const std::int64_t ways : powers_of_two(2, period / unit))
        rules.push_back(interleaving(period, ways, unit));
    }
  }
  for (std::int64_t ways = 2; ways <= 32 && ways < extent; ++ways) {
    if (extent % ways != 0) continue;
    rules.push_back(interleaving(extent, ways, 1));
    rules.push_back(interleaving(extent, extent / ways, 1));
  }
  for (const std::int64_t high : powers_of_two(4, std::min(extent, longest_tile))) {
    for (const std::int64_t low : powers_of_two(1, high / 2)) {
      rules.push_back(
          {shuffle, fmt::format("{{0}} with the bits of {} and {} exchanged", low, high),
           [=](std::int64_t i) { return ((i & low) == 0) == ((i & high) == 0) ? i : i ^ low ^ high; },
           2 * high});
    }
  }
}

void add_repeats(Rules& rules, std::int64_t length) {
  if (length > 1) {
    rules.push_back(
        {repeat, fmt::format("{{0}} mod {}", length), [=](std::int64_t i) { return i % length; }});
    rules.push_back({repeat, fmt::format("{{0}} rounded down to a multiple of {}", length),
                     [=](std::int64_t i) { return i - i % length; }});
    rules.push_back({repeat, fmt::format("{{0}} / {}", length), [=](std::int64_t i) { return i / length; }});
    rules.push_back({repeat, fmt::format("{{0}}, but at most {}", length - 1),
                     [=](std::int64_t i) { return std::min(i, length - 1); }});
  }
  rules.push_back({repeat, fmt::format("{{0}} - {0}, from {0} on", length),
                   [=](std::int64_t i) { return i < length ? i : i - length; }});
}

void add_steps(Rules& rules, std::int64_t length, std::int64_t extent) {
  if (length > 1) rules.push_back(affine_rule(length, 0));
  for (const std::int64_t shift : {length, -length}) {
    rules.push_back({stride, fmt::format("({}) mod {}", affine_rule(1, shift).formula, extent),
                     [=](std::int64_t i) { return (i + shift + extent) % extent; }});
    rules.push_back(affine_rule(1, shift));
  }
  for (const std::int64_t step : std::set<std::int64_t>{1, length / 4, length / 2, 2 * length, 4 * length}) {
    if (length == 1 || step == 0) continue;
    rules.push_back({stride, fmt::format("{{0}} with tiles of {} that start {} apart", length, step),
                     [=](std::int64_t i) { return i / length * step + i % length; }});
  }
}

bool gives_all(const IndexRule& rule, const IndexPairs& pairs) {
  return std::ranges::all_of(pairs, [&](const auto& pair) { return rule.source(pair.first) == pair.second; });
}

std::optional<IndexRule> fit_periodic(const IndexPairs& pairs, std::int64_t period) {
  IndexPairs table;
  for (const auto& [index, used] : pairs) {
    const std::int64_t within = used - (index - index % period);
    if (within < 0 || within >= period || table.emplace(index % period, within).first->second != within)
      return std::nullopt;
  }
  if (std::ssize(table) < period || std::ssize(pairs) < 2 * period) return std::nullopt;
  return IndexRule{kind_of(table),
                   fmt::format("{{0}} with, in each run of {}, {}", period, pairs_text(table)),
                   [=](std::int64_t i) { return i - i % period + table.at(i % period); }, period};
}

}  // namespace

std::string IndexRule::text(std::string_view index) const {
  return fmt::format(fmt::runtime(formula), index);
}

std::vector<IndexRule> usual_index_rules(std::int64_t extent) {
  if (extent < 2) return {};
  Rules rules{affine_rule(0, 0), affine_rule(0, extent - 1)};
  rules[0].kind = rules[1].kind = repeat;
  add_exchanges(rules, extent);
  rules.push_back({shuffle, fmt::format("{} - {{0}}", extent - 1),
                   [=](std::int64_t i) { return extent - 1 - i; }, extent});
  for (const std::int64_t length : usual_lengths(extent)) add_repeats(rules, length);
  for (const std::int64_t length : usual_lengths(extent)) add_steps(rules, length, extent);
  add_interleavings(rules, extent);
  return rules;
}

std::optional<IndexRule> fit_index_rule(const IndexPairs& pairs, std::int64_t extent) {
  constexpr std::size_t fewest_pairs = 3;
  if (pairs.size() < fewest_pairs) return std::nullopt;
  for (const IndexRule& rule : usual_index_rules(extent)) {
    if (gives_all(rule, pairs)) return rule;
  }
  const auto [first, first_used] = *pairs.begin();
  const auto [last, last_used] = *pairs.rbegin();
  const std::int64_t step = (last_used - first_used) / (last - first);
  IndexRule line = affine_rule(step, first_used - step * first);
  if (gives_all(line, pairs)) return line;
  for (const std::int64_t period : powers_of_two(2, longest_tile + 1)) {
    if (auto rule = fit_periodic(pairs, period)) return rule;
  }
  return std::nullopt;
}

IndexRule::Kind kind_of(const IndexPairs& pairs) {
  std::set<std::int64_t> moved;
  std::multiset<std::int64_t> sources;
  for (const auto& [index, used] : pairs) {
    if (index == used) continue;
    moved.insert(index);
    sources.insert(used);
  }
  return std::ranges::equal(moved, sources) ? shuffle : repeat;
}

std::string pairs_text(const IndexPairs& pairs) {
  constexpr std::size_t shown = 4;
  const auto range = [](std::int64_t first, std::int64_t count) {
    return count == 1 ? std::to_string(first) : fmt::format("{} to {}", first, first + count - 1);
  };
  std::vector<std::string> runs;
  for (auto pair = pairs.begin(); pair != pairs.end();) {
    const auto [index, used] = *pair;
    std::int64_t count = 0;
    for (; pair != pairs.end() && pair->first == index + count && pair->second == used + count; ++pair)
      ++count;
    if (index == used) continue;
    if (runs.size() == shown) return join(runs) + ", and more";
    runs.push_back(fmt::format("{} in place of {}", range(used, count), range(index, count)));
  }
  return join(runs);
}

}  // namespace lastbit::internal::diagnose
