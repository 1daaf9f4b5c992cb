#include "kernel/chain_cache.hpp"

#include "kernel/operand_loader.hpp"
#include "support/random.hpp"

namespace lastbit::internal {
namespace {

constexpr Block cached_element{.rows = 1, .columns = 1};

bool is_same_operand(const Operand& one, const Operand& other) {
  return one.is_matrix && one.tensor.data() == other.tensor.data() && one.format() == other.format();
}

std::uint64_t conversion_of(const Schedule& schedule) {
  return static_cast<std::uint64_t>(schedule.tf32.value_or(Schedule::Tf32::truncate)) * 2 +
         (schedule.widen ? 1 : 0);
}

std::vector<Number> numbers_in(const Matrix& line) {
  std::vector<Number> numbers(line.columns);
  line.read_row(0, std::span(numbers), [&](std::uint64_t code) { return decode(code, line.format); });
  return numbers;
}

}  // namespace

void ChainCache::add_to_key(std::uint64_t word) {
  const std::uint64_t mixed = Random(key_[0] ^ word).next();
  key_ = {Random(key_[1] + mixed).next(), mixed};
}

bool ChainCache::serves(const Problem& problem) const {
  const bool same_scales =
      !problem.instruction.is_scaled() || (is_same_operand(problem.scales->a, element_.scales->a) &&
                                           is_same_operand(problem.scales->b, element_.scales->b));
  return problem.k == element_.k && is_same_operand(problem.a, element_.a) &&
         is_same_operand(problem.b, element_.b) && same_scales;
}

std::uint64_t ChainCache::sum(const Problem& problem, const TermList& chain, std::uint64_t start) {
  key_ = {};
  add_to_key(reinterpret_cast<std::uintptr_t>(problem.instruction.unit));
  add_to_key(static_cast<std::uint64_t>(problem.instruction.k));
  add_to_key(conversion_of(problem.schedule));
  add_to_key(start);
  for (const Span& span : chain) {
    add_to_key(static_cast<std::uint64_t>(span.first));
    prefix_key_ = key_;
    add_to_key(static_cast<std::uint64_t>(span.count));
  }
  const auto known = sums_.find(key_);
  if (known != sums_.end()) return known->second;
  return sums_[key_] = compute(problem, chain, start);
}

std::uint64_t ChainCache::extend_prefix(const Instruction& instruction, const Line& line, Span terms,
                                        std::uint64_t start) {
  const auto run = [&](std::int64_t done, std::int64_t count, std::uint64_t from) {
    return run_chain(instruction, std::span(line.a).subspan(terms.first + done, count),
                     std::span(line.b).subspan(terms.first + done, count), from);
  };
  const std::int64_t step = round_up(32, instruction.k);
  if (terms.count <= 4 * step) return run(0, terms.count, start);
  std::vector<std::uint64_t>& sums = prefixes_.try_emplace(prefix_key_, 1, start).first->second;
  const std::int64_t steps = terms.count / step;
  while (std::ssize(sums) <= steps) sums.push_back(run((std::ssize(sums) - 1) * step, step, sums.back()));
  return terms.count % step == 0 ? sums[steps] : run(steps * step, terms.count % step, sums[steps]);
}

std::uint64_t ChainCache::compute(const Problem& problem, const TermList& chain, std::uint64_t start) {
  // 3xTF32 and block scales give the unit more than one number for each k.
  if (problem.instruction.is_scaled() || is_3xtf32(problem.schedule)) {
    OperandLoader(problem).run(cached_element, chain, plain_reducer(problem.instruction), {&start, 1});
    return start;
  }
  Line& line = decoded_[conversion_of(problem.schedule)];
  if (line.a.empty()) {
    OperandLoader loader(problem);
    const Chain all = loader.read(cached_element, std::array{Span{0, problem.k}});
    line = {numbers_in(all.a), numbers_in(all.b.transposed())};
  }
  if (chain.size() == 1 && chain[0].first >= 0)
    return extend_prefix(problem.instruction, line, chain[0], start);
  for (const auto side : {&Line::a, &Line::b}) {
    std::vector<Number>& terms = gathered_.*side;
    terms.clear();
    for (const Span& span : chain) {
      if (span.first < 0) {
        terms.resize(terms.size() + span.count);
      } else {
        terms.insert(terms.end(), (line.*side).begin() + span.first, (line.*side).begin() + span.end());
      }
    }
  }
  return run_chain(problem.instruction, gathered_.a, gathered_.b, start);
}

}  // namespace lastbit::internal
