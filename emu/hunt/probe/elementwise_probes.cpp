// Which element of each operand a cast or an operation reads. As in plan.hpp, folders depend on these inputs.
#include <cmath>
#include <cstring>
#include <memory>

#include <ranges>

#include "hunt/probe/misread.hpp"
#include "hunt/probe/probe_set.hpp"
#include "lastbit/cast.hpp"
#include "lastbit/op.hpp"
#include "ops/operation.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"

namespace lastbit::internal::probing {
namespace {

// A value of one operand, and the results that any rounding or fair approximation may make of it.
struct Symbol {
  int value = 0;
  double low = 0;
  double high = 0;
};

// The calls of one operand: all the first symbol, all the second, the first again, and then the digits.
struct Alphabet {
  int others = 0;  // What the other operands hold.
  std::vector<Symbol> symbols{};
  Code code{};
  std::int64_t first_call = 0;
};
constexpr int steady_calls = 3;

std::optional<Symbol> symbol_for(const ProbeOptions& options, const std::vector<int>& values,
                                 std::size_t operand) {
  Symbol symbol{.value = values[operand], .low = INFINITY, .high = -INFINITY};
  std::vector<Tensor> operands;
  operands.reserve(values.size());
  try {
    for (const double value : values) operands.push_back(Tensor::from_values(*options.format, {1}, {value}));
    const bool rounds = options.op == "cast" || options.format->is_float();
    for (const auto& [mode, overflow] : {std::pair(Rounding::up, std::optional<Overflow>()),
                                         {Rounding::down, {}},
                                         {Rounding::down, Overflow::saturate}}) {
      const Rounding round = rounds ? mode : Rounding::nearest_even;
      const double result =
          (options.op == "cast"
               ? cast(operands[0], *options.out_format, {.round = round, .overflow = overflow})
               : op(options.op, operands, {.round = round, .overflow = overflow}))
              .value(0);
      if (!(std::abs(result) < 0x1p24)) return std::nullopt;
      const double margin = 0x1p-9 * (1 + std::abs(result));
      symbol.low = std::min(symbol.low, result - margin);
      symbol.high = std::max(symbol.high, result + margin);
    }
  } catch (const InputError&) {
    return std::nullopt;  // The format lacks a value, or the operation has no result.
  }
  return symbol;
}

Alphabet alphabet_for(const ProbeOptions& options, std::size_t arity, std::size_t operand) {
  Alphabet best;
  for (const int others : {1, 0, 2, 7, 100}) {
    Alphabet alphabet{.others = others};
    std::vector<int> values(arity, others);
    for (int step = 1; step <= 16; ++step) {
      values[operand] = step % 16;
      const std::optional<Symbol> symbol = symbol_for(options, values, operand);
      if (symbol && std::ranges::all_of(alphabet.symbols, [&](const Symbol& other) {
            return other.high < symbol->low || symbol->high < other.low;
          }))
        alphabet.symbols.push_back(*symbol);
    }
    if (alphabet.symbols.size() > best.symbols.size()) best = alphabet;
  }
  if (best.symbols.size() < 2) {
    fail("cannot probe {} in {}: no two small whole numbers give results that are safely apart; use a check",
         options.op, options.format->name);
  }
  best.code = Code(element_count(options.shape), static_cast<int>(best.symbols.size()) - 1);
  return best;
}

class ElementwisePlan {
 public:
  explicit ElementwisePlan(const ProbeOptions& options)
      : op_(options.op), output_{.name = "D", .shape = options.shape, .format = *options.format} {
    require_probed_size(options.shape, "the shape");
    if (op_ == "cast" && !options.out_format) fail("name the format of the result, for example --to e4m3");
    const std::size_t arity = op_ == "cast" ? 1 : find_operation(op_).arity;
    out_format = op_ == "cast" ? *options.out_format : find_operation(op_).result_format(*options.format);
    const std::size_t rank = options.shape.size();
    output_.axes =
        rank == 1 ? std::vector<std::string>{"element"} : std::vector<std::string>{"row", "column"};
    output_.axes.resize(rank);
    for (std::size_t axis = 0; rank > 2 && axis < rank; ++axis) output_.axes[axis] = fmt::format("i{}", axis);
    for (std::size_t operand = 0; operand < arity; ++operand) {
      alphabets_.push_back(alphabet_for(options, arity, operand));
      alphabets_.back().first_call = calls;
      calls += steady_calls + alphabets_.back().code.digits;
      names.emplace_back(1, op_ == "cast" ? 'x' : "abc"[operand]);
    }
    require_probed_volume(calls, output_.size() * std::ssize(names), output_.size());
  }

  [[nodiscard]] std::vector<Tensor> inputs(std::int64_t call) const {
    const Alphabet& coded =
        *std::ranges::find_if(alphabets_ | std::views::reverse,
                              [&](const Alphabet& alphabet) { return alphabet.first_call <= call; });
    const auto step = static_cast<int>(call - coded.first_call);
    const Format& format = output_.format;
    std::vector<Tensor> tensors;
    tensors.reserve(alphabets_.size());
    for (const Alphabet& alphabet : alphabets_) {
      std::vector<std::uint64_t> codes;
      codes.reserve(coded.symbols.size());
      for (const Symbol& symbol : coded.symbols)
        codes.push_back(from_double(&alphabet == &coded ? symbol.value : coded.others, format).code);
      tensors.push_back(
          map_codes(Tensor(format, output_.shape), format, [&](std::int64_t index, std::uint64_t) {
            return codes[step < steady_calls ? step % 2 : coded.code.digit(index, step - steady_calls)];
          }));
    }
    return tensors;
  }

  [[nodiscard]] ProbeResult read(const std::vector<Answer>& answers) const {
    ProbeResult result{.subject = fmt::format("{} of {}", op_, bracketed(output_.shape)), .calls = calls};
    std::vector<std::vector<Swap>> reads(alphabets_.size());
    std::vector<std::int64_t> unmoved;
    std::vector<std::int64_t> other;
    std::vector<std::int32_t> terms;
    for (std::int64_t index = 0; index < output_.size(); ++index) {
      const std::size_t before = terms.size();
      for (std::int32_t operand = 0; operand < std::ssize(alphabets_); ++operand) {
        const std::int64_t used = element_read(alphabets_[operand], answers, index);
        if (used < 0) continue;
        reads[operand].emplace_back(index, used);
        terms.insert(terms.end(),
                     {operand, static_cast<std::int32_t>(used), static_cast<std::int32_t>(index)});
      }
      if (terms.size() - before == 3 * alphabets_.size()) continue;
      const float first = answers[0][index];
      const auto is_first = [&](const Answer& answer) {
        return answer[index] == first || (std::isnan(first) && std::isnan(answer[index]));
      };
      (std::ranges::all_of(answers, is_first) ? unmoved : other).push_back(index);
    }
    result.causes = explain_reads(reads);
    if (!unmoved.empty()) {
      result.causes.push_back(
          {"bad-region",
           fmt::format("no input has any effect in {}. Usually nothing is written there: the grid or a "
                       "loop over vectors falls short",
                       output_.outputs_text(unmoved))});
    }
    if (!other.empty()) {
      result.causes.push_back(
          {"bad-region",
           fmt::format("in {}, the results are not the {} of any elements. They depend on other "
                       "memory or an earlier call, or the arithmetic is another, which a check can name",
                       output_.outputs_text(other), op_)});
    }
    result.terms = Tensor::view(terms.data(), formats::s32, {std::ssize(terms) / 3, 3}).copy();
    return result;
  }

  std::vector<std::string> names{};
  Format out_format{};
  std::int64_t calls = 0;

 private:
  static std::int64_t element_read(const Alphabet& alphabet, const std::vector<Answer>& answers,
                                   std::int64_t index) {
    const auto digit = [&](int step) {
      const float value = answers[alphabet.first_call + step][index];
      return static_cast<double>(std::ranges::find_if(alphabet.symbols,
                                                      [&](const Symbol& symbol) {
                                                        return symbol.low <= value && value <= symbol.high;
                                                      }) -
                                 alphabet.symbols.begin());
    };
    if (digit(0) != 0 || digit(1) != 1 || digit(2) != 0) return -1;
    return alphabet.code.number([&](int place) { return digit(steady_calls + place); });
  }

  [[nodiscard]] std::optional<Finding> misstored(std::vector<Swap> reads) const {
    for (Swap& swap : reads) std::swap(swap.first, swap.second);
    const Misread stored = find_misread(output_, reads);
    if (stored.kind > Misread::Kind::stride) return std::nullopt;
    return Finding{stored.kind == Misread::Kind::layout ? "transposed" : "wrong-stride",
                   "the output is written " + stored.text};
  }

  [[nodiscard]] Findings explain_reads(const std::vector<std::vector<Swap>>& reads) const {
    Findings findings;
    const bool alike = std::ranges::count(reads, reads[0]) == std::ssize(reads);
    for (std::size_t operand = 0; operand < (alike ? 1 : reads.size()); ++operand) {
      if (std::ranges::all_of(reads[operand], [](const Swap& swap) { return swap.first == swap.second; }))
        continue;
      Side side = output_;
      side.name = std::string(1, op_ == "cast" ? 'X' : "ABC"[operand]);
      const Misread misread = find_misread(side, reads[operand]);
      if (const std::optional<Finding> stored =
              alike && misread.kind > Misread::Kind::stride ? misstored(reads[0]) : std::nullopt)
        return {*stored};
      const bool has_nibbles = output_.format.bits() == 4 || out_format.bits() == 4;
      std::string id = alike ? "permuted-output" : "permuted-operand";
      if (misread.kind == Misread::Kind::layout) id = "transposed";
      if (misread.kind == Misread::Kind::stride || misread.kind == Misread::Kind::offset) id = "wrong-stride";
      if (misread.kind == Misread::Kind::axes && has_nibbles && misread.within_eight && misread.one_to_one)
        id = "nibble-order";
      findings.push_back(
          {id, fmt::format("{} is read {}{}", alike && reads.size() > 1 ? "each operand" : side.name,
                           misread.text, alike ? "; or the output is written the reverse way" : "")});
    }
    return findings;
  }

  std::string op_;
  Side output_;
  std::vector<Alphabet> alphabets_;
};

}  // namespace

ProbeSet elementwise_probes(const ProbeOptions& options) {
  const auto plan = std::make_shared<const ElementwisePlan>(options);
  return {.names = plan->names,
          .result = options.shape,
          .calls = plan->calls,
          .out_format = plan->out_format,
          .largest_sum = -1,
          .inputs = [plan](std::int64_t call) { return plan->inputs(call); },
          .read = [plan](const std::vector<Answer>& answers) { return plan->read(answers); }};
}

}  // namespace lastbit::internal::probing
