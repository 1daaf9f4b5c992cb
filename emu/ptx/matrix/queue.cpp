#include "ptx/matrix/queue.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <memory_resource>
#include <numeric>
#include <tuple>

#include "kernel/reducer.hpp"
#include "kernel/tuned/kernels.hpp"
#include "support/float_environment.hpp"
#include "support/integer.hpp"
#include "tensor/codes.hpp"

namespace lastbit::ptx::matrix {

using namespace internal;

struct FactorStore {
  struct Entry {
    std::shared_ptr<const FactorForm> form;
    std::span<const std::byte> bytes;
    std::uint64_t hash = 0;
  };
  std::pmr::monotonic_buffer_resource memory{1 << 14};
  std::vector<Entry> entries;
};

struct QueuedChain {
  internal::Instruction instruction{};
  std::shared_ptr<const FactorStore> store{};
  std::vector<std::uint32_t> a{};  // For each instruction, the number of its factor in the store.
  std::vector<std::uint32_t> b{};
  std::vector<std::uint64_t> start{};
  std::vector<std::uint64_t> result{};  // Empty while the chain can grow.
};

namespace {

// Longer chains are no faster, and these fit the second-level cache.
constexpr std::size_t max_queued_bytes = std::size_t{1} << 20;

constexpr std::size_t usual_length = 32;

using FactorList = std::vector<std::uint32_t>;

std::uint64_t hash_of(std::span<const std::byte> bytes) {
  constexpr std::uint64_t odd = 0x9e3779b97f4a7c15;
  const auto mixed = [&](std::uint64_t state, std::uint64_t word) {
    return std::rotl((state ^ word) * odd, 29);
  };
  // Eight at a time, so that no multiplication waits for the last.
  std::array<std::uint64_t, 8> states{1, 2, 3, 4, 5, 6, 7, 8};
  const std::int64_t words = std::ssize(bytes) / 8;
  std::int64_t i = 0;
  for (; i + 8 <= words; i += 8) {
#pragma GCC unroll 8
    for (int j = 0; j < 8; ++j) states[j] = mixed(states[j], load_word<std::uint64_t>(bytes.data(), i + j));
  }
  for (; i < words; ++i) states[0] = mixed(states[0], load_word<std::uint64_t>(bytes.data(), i));
  return std::accumulate(states.begin(), states.end(), std::uint64_t{0}, mixed);
}

// Whether positions come in runs of `length` that are `bits` apart.
bool has_runs(std::span<const int> positions, std::size_t length, int bits) {
  for (std::size_t i = 0; i < positions.size(); i += length) {
    for (std::size_t j = 1; j < length; ++j) {
      if (positions[i + j] != positions[i + j - 1] + bits) return false;
    }
  }
  return true;
}

// No factor has fewer than four lines or columns, or a number that four does not divide.
template <typename Word>
void gather_lines(const std::byte* from, std::span<const int> outer, std::span<const int> inner, Word sign,
                  std::byte* to, std::int64_t pitch) {
  constexpr int bits = 8 * sizeof(Word);
  const auto at = [&](std::size_t i, std::size_t j) { return to + (i * pitch + j) * sizeof(Word); };
  if (sign == 0 && has_runs(inner, inner.size(), bits)) {
    for (std::size_t i = 0; i < outer.size(); ++i)
      std::memcpy(at(i, 0), from + outer[i] / 8, inner.size() * sizeof(Word));
    return;
  }
  const bool in_pairs = sign == 0 && has_runs(inner, 2, bits);
  for (std::size_t j = 0; j < inner.size(); j += 4) {
    const std::array<const std::byte*, 4> starts{from + inner[j] / 8, from + inner[j + 1] / 8,
                                                 from + inner[j + 2] / 8, from + inner[j + 3] / 8};
    for (std::size_t i = 0; in_pairs && i < outer.size(); ++i) {
      const int line = outer[i] >> 3;
      std::memcpy(at(i, j), starts[0] + line, 2 * sizeof(Word));
      std::memcpy(at(i, j + 2), starts[2] + line, 2 * sizeof(Word));
    }
    for (std::size_t i = 0; !in_pairs && i < outer.size(); ++i) {
      const int line = outer[i] >> 3;
      for (int k = 0; k < 4; ++k)
        store_word(at(i, j), k, static_cast<Word>(load_word<Word>(starts[k] + line, 0) ^ sign));
    }
  }
}

// One side of a tile: the factors of several chains, one below the other.
class Side {
 public:
  Side(const FactorStore& store, const std::vector<const FactorList*>& lists,
       const internal::Instruction& instruction, const Format& format) {
    const UnitInfo& unit = instruction.unit->info;
    const std::int64_t lines = lines_of(store, lists);
    const std::int64_t depth = std::ssize(*lists[0]) * instruction.k;
    const int blocks = instruction.is_scaled() ? instruction.k / unit.scale_block : 0;
    codes_.resize(lines * depth * format.bytes());
    scale_codes_.resize(lines * lists[0]->size() * blocks);
    // The tuned units turn a matrix with vectors, so it keeps the order in which its elements came.
    const Packing& packing = store.entries[lists[0]->front()].form->packing;
    const bool by_lines = packing.lines[1] - packing.lines[0] != packing.bits;
    codes = {codes_.data(), format, lines, depth, by_lines ? depth : 1, by_lines ? 1 : lines};
    const std::int64_t all_blocks = std::ssize(*lists[0]) * blocks;
    if (blocks != 0) scales = {scale_codes_.data(), unit.scale, lines, all_blocks, all_blocks, 1};
    std::int64_t line = 0;
    for (const FactorList* list : lists) {
      for (std::int64_t step = 0; step < std::ssize(*list); ++step) {
        const FactorStore::Entry& factor = store.entries[(*list)[step]];
        place_codes(factor, codes.offset(line, step * instruction.k));
        place_scales(factor, blocks, scales.offset(line, step * blocks));
      }
      line += height_of(store, *list);
    }
  }

  static int height_of(const FactorStore& store, const FactorList& list) {
    return store.entries[list[0]].form->packing.height();
  }
  static std::int64_t lines_of(const FactorStore& store, const std::vector<const FactorList*>& lists) {
    std::int64_t lines = 0;
    for (const FactorList* list : lists) lines += height_of(store, *list);
    return lines;
  }

  Matrix codes;
  Matrix scales;

 private:
  void place_codes(const FactorStore::Entry& factor, std::int64_t first) {
    const Packing& packing = factor.form->packing;
    const bool by_lines = codes.column_stride == 1;
    const std::span<const int> outer = by_lines ? packing.lines : packing.columns;
    const std::span<const int> inner = by_lines ? packing.columns : packing.lines;
    const std::int64_t pitch = by_lines ? codes.row_stride : codes.column_stride;
    const std::byte* from = factor.bytes.data();
    with_word_type(codes.format.bytes(), [&]<typename Word>(Word) {
      const auto sign = static_cast<Word>(std::uint64_t{factor.form->negated} << (codes.format.bits() - 1));
      const bool whole = packing.bits == 8 * sizeof(Word);
      std::byte* to = codes_.data() + first * sizeof(Word);
      if (whole) return gather_lines(from, outer, inner, sign, to, pitch);
      for (int i = 0; i < std::ssize(outer); ++i, to += pitch * sizeof(Word)) {
        for (int j = 0; j < std::ssize(inner); ++j)
          store_word(to, j, static_cast<Word>(packing.read(from, by_lines ? i : j, by_lines ? j : i) ^ sign));
      }
    });
  }

  void place_scales(const FactorStore::Entry& factor, int blocks, std::int64_t first) {
    if (blocks == 0) return;
    const int lines = factor.form->packing.height();
    const std::byte* from = factor.bytes.data() + factor.bytes.size() - std::int64_t{lines} * blocks;
    const auto mask = static_cast<std::byte>(detail::low_bits(scales.format.bits()));
    for (int i = 0; i < lines; ++i) {
      for (int j = 0; j < blocks; ++j) scale_codes_[first + scales.offset(i, j)] = *from++ & mask;
    }
  }

  std::vector<std::byte> codes_;
  std::vector<std::byte> scale_codes_;
};

// A reducer owns scratch memory, which is too dear to make for each block.
const Reducer& reducer_for(const internal::Instruction& instruction) {
  thread_local std::map<std::pair<const Unit*, int>, Reducer> reducers;
  Reducer& reducer = reducers[{instruction.unit, instruction.k}];
  if (!reducer) reducer = tuned_reducer(instruction);
  return reducer;
}

// The chains of a row share A, and those of a column B.
using ChainGrid = std::vector<std::vector<QueuedChain*>>;

void run_tile(const ChainGrid& grid) {
  const QueuedChain& first = *grid[0][0];
  const FactorStore& store = *first.store;
  const UnitInfo& unit = first.instruction.unit->info;
  std::vector<const FactorList*> of_a;
  std::vector<const FactorList*> of_b;
  of_a.reserve(grid.size());
  of_b.reserve(grid[0].size());
  for (const auto& row : grid) of_a.push_back(&row[0]->a);
  for (const QueuedChain* chain : grid[0]) of_b.push_back(&chain->b);
  const std::int64_t m = Side::lines_of(store, of_a);
  const std::int64_t n = Side::lines_of(store, of_b);
  // Vectors run along the columns, and the transposed product may fill them better.
  const bool turned =
      unit.a == unit.b && round_up(m, tuned::max_width) * n < round_up(n, tuned::max_width) * m;
  const Side a(store, of_a, first.instruction, unit.a);
  const Side b(store, of_b, first.instruction, unit.b);

  std::vector<std::uint64_t> sums(m * n);
  const auto for_each_sum = [&](const auto& visit) {
    const std::int64_t row_pitch = turned ? 1 : n;
    const std::int64_t column_pitch = turned ? m : 1;
    std::int64_t top = 0;
    for (const auto& row : grid) {
      const int height = Side::height_of(store, row[0]->a);
      std::int64_t left = 0;
      for (QueuedChain* chain : row) {
        const int width = Side::height_of(store, chain->b);
        chain->result.resize(chain->start.size());
        for (int i = 0; i < height; ++i) {
          std::uint64_t* line = &sums[(top + i) * row_pitch + left * column_pitch];
          for (int j = 0; j < width; ++j) visit(*chain, i * width + j, line[j * column_pitch]);
        }
        left += width;
      }
      top += height;
    }
  };
  for_each_sum([](const QueuedChain& chain, int at, std::uint64_t& sum) { sum = chain.start[at]; });
  const Side& upper = turned ? b : a;
  const Side& lower = turned ? a : b;
  reducer_for(first.instruction)(
      {upper.codes, lower.codes.transposed(), upper.scales, lower.scales.transposed()}, sums);
  for_each_sum([](QueuedChain& chain, int at, std::uint64_t sum) { chain.result[at] = sum; });
}

std::vector<ChainGrid> tiles_of(const std::vector<std::shared_ptr<QueuedChain>>& chains) {
  std::map<std::tuple<const Unit*, int, const FactorList&>, std::vector<QueuedChain*>> rows;
  for (const auto& chain : chains)
    rows[{chain->instruction.unit, chain->instruction.k, chain->a}].push_back(chain.get());
  std::map<std::tuple<const Unit*, int, const FactorList&>, int> columns;
  std::map<std::vector<int>, ChainGrid> grids;
  for (auto& [shared, row] : rows) {
    std::vector<int> met;
    met.reserve(row.size());
    for (const QueuedChain* chain : row) {
      const auto number = static_cast<int>(columns.size());
      met.push_back(columns.try_emplace({chain->instruction.unit, chain->instruction.k, chain->b}, number)
                        .first->second);
    }
    grids[met].push_back(std::move(row));
  }
  std::vector<ChainGrid> tiles;
  tiles.reserve(grids.size());
  for (auto& [met, grid] : grids) tiles.push_back(std::move(grid));
  return tiles;
}

}  // namespace

Sum Queue::given(std::vector<std::uint64_t> codes) {
  return {.chain = std::make_shared<QueuedChain>(QueuedChain{.start = std::move(codes)})};
}

std::uint32_t Queue::keep(const Factor& factor) {
  std::vector<FactorStore::Entry>& entries = store_->entries;
  const auto is_kept_as = [&](std::uint32_t number) {
    const FactorStore::Entry& old = entries[number];
    return old.bytes.size() == factor.bytes.size() &&
           std::memcmp(old.bytes.data(), factor.bytes.data(), old.bytes.size()) == 0 &&
           (old.form == factor.form || *old.form == *factor.form);
  };
  std::uint32_t& last = last_from_[factor.site % last_from_.size()];
  if (last < entries.size() && is_kept_as(last)) return last;
  const std::uint64_t hash = hash_of(factor.bytes);
  auto& alike = numbers_[hash % numbers_.size()];
  for (const std::uint16_t number : alike) {
    if (number < entries.size() && entries[number].hash == hash && is_kept_as(number)) return last = number;
  }
  last = static_cast<std::uint32_t>(entries.size());
  alike = {static_cast<std::uint16_t>(last), alike[0], alike[1], alike[2]};
  auto* copy = static_cast<std::byte*>(store_->memory.allocate(factor.bytes.size()));
  std::ranges::copy(factor.bytes, copy);
  entries.push_back({factor.form, {copy, factor.bytes.size()}, hash});
  held_bytes_ += factor.bytes.size();
  return last;
}

bool Queue::can_extend(const internal::Instruction& instruction, const Sum& sum) const {
  const QueuedChain& chain = *sum.chain;
  return held_bytes_ <= max_queued_bytes && sum.length != 0 && sum.length == chain.a.size() &&
         chain.result.empty() && chain.instruction.unit == instruction.unit &&
         chain.instruction.k == instruction.k;
}

void Queue::extend(std::uint32_t a, std::uint32_t b, Sum& sum) {
  sum.chain->a.push_back(a);
  sum.chain->b.push_back(b);
  held_bytes_ += 2 * sizeof(std::uint32_t);
  ++sum.length;
}

void Queue::multiply(const internal::Instruction& instruction, const Factor& a, const Factor& b, Sum& sum) {
  if (held_bytes_ > max_queued_bytes) run_all();
  if (!can_extend(instruction, sum)) {
    if (!sum.chain->a.empty()) {
      const std::span<const std::uint64_t> codes = value(sum);
      sum = given({codes.begin(), codes.end()});
    }
    if (!store_) store_ = std::make_shared<FactorStore>();
    QueuedChain& chain = *sum.chain;
    chain.instruction = instruction;
    chain.store = store_;
    chain.a.reserve(usual_length);
    chain.b.reserve(usual_length);
    open_.push_back(sum.chain);
    held_bytes_ += sizeof chain;
  }
  const std::uint32_t of_a = keep(a);
  extend(of_a, keep(b), sum);
}

std::span<const std::uint64_t> Queue::value(Sum& sum) {
  if (sum.length == 0) return sum.chain->start;
  if (sum.length < sum.chain->a.size()) {
    // The kernel has kept a sum that a later instruction went on from.
    auto part = std::make_shared<QueuedChain>(*sum.chain);
    part->a.resize(sum.length);
    part->b.resize(sum.length);
    const DefaultFloatEnvironment environment;
    run_tile({{part.get()}});
    sum.chain = std::move(part);
  }
  if (sum.chain->result.empty()) run_all();
  return sum.chain->result;
}

void Queue::run_all() {
  std::vector<std::shared_ptr<QueuedChain>> chains;
  for (const std::weak_ptr<QueuedChain>& open : open_) {
    if (auto chain = open.lock()) chains.push_back(std::move(chain));
  }
  for (const ChainGrid& grid : tiles_of(chains)) {
    const DefaultFloatEnvironment environment;
    run_tile(grid);
  }
  clear();
}

void Queue::clear() {
  open_.clear();

  store_.reset();
  held_bytes_ = 0;
}

}  // namespace lastbit::ptx::matrix
