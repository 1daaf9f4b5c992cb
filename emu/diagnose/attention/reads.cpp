// Faults in which head, element or format of Q, K and V is read.
#include <fmt/core.h>

#include "diagnose/attention/trial.hpp"
#include "diagnose/words.hpp"
#include "exact/value.hpp"
#include "kernel/setup.hpp"
#include "support/integer.hpp"

namespace lastbit::internal::sdpa {
namespace {

// Bit i stands for Q, K or V.
constexpr std::array<std::pair<unsigned, std::string_view>, 5> operand_sets{
    {{6, "K and V are"}, {7, "Q, K and V are"}, {4, "V is"}, {2, "K is"}, {1, "Q is"}}};

// Whether a view with these strides stays within a tensor that has no gaps.
bool fits_within(const Tensor& tensor, const Shape& strides) {
  std::int64_t last = 0;
  std::int64_t own_last = 0;
  for (std::size_t axis = 0; axis < 4; ++axis) {
    if (tensor.strides()[axis] < 0) return false;
    last += (tensor.shape()[axis] - 1) * strides[axis];
    own_last += (tensor.shape()[axis] - 1) * tensor.strides()[axis];
  }
  return last <= own_last;
}

class ReadProposer {
 public:
  ReadProposer(Trials& trials, Faults& faults)
      : trials_(trials), faults_(faults), problem_(trials.problem()) {}

  void propose() {
    heads();
    strides();
    pitches();
    swizzles();
    stale_blocks();
    formats();
    for (std::int64_t kept = (problem_.depth() - 1) / 8 * 8, tried = 0; kept > 0 && tried < 32;
         kept -= 8, ++tried)
      depth(kept);
    depth(problem_.depth() - 1);
    if (problem_.q.shape() == problem_.k.shape()) {
      Problem& turned = add("transposed", "the scores are transposed: Q and K are exchanged").problem;
      std::swap(turned.q, turned.k);
    } else if (problem_.rows() == problem_.keys()) {
      add("transposed", "the scores are transposed: Q and K are exchanged").on_scores =
          [&problem = problem_](Terms& terms) {
            const Matrix q = problem.queries_of(terms.query);
            const Matrix k = problem.keys_of(terms.query);
            for (std::int64_t key = terms.band.first; key < terms.band.end(); ++key) {
              double product = 0;
              for (std::int64_t d = 0; d < q.columns; ++d)
                product += value_of(decode(q.at(key, d), q.format)) *
                           value_of(decode(k.at(terms.query.row, d), k.format));
              terms.scores[key] = product * terms.scale + terms.addends[key];
            }
          };
    }
    if (problem_.depth() != problem_.columns()) return;
    Problem& swapped = add("permuted-operand", "K and V are exchanged").problem;
    std::swap(swapped.k, swapped.v);
  }

 private:
  Fault& add(std::string id, std::string message) {
    return faults_.emplace_back(trials_.fault(std::move(id), std::move(message)));
  }

  void heads() {
    const std::int64_t count = problem_.k.shape()[1];
    const std::int64_t group = std::ssize(problem_.kv_heads) / count;
    const auto map = [&](const std::string& message,
                         const std::function<std::int64_t(std::int64_t)>& head_of) {
      Shape heads(problem_.kv_heads.size());
      for (std::int64_t head = 0; head < std::ssize(heads); ++head) heads[head] = head_of(head);
      if (heads != problem_.kv_heads) add("wrong-head", message).problem.kv_heads = heads;
    };
    map(fmt::format(
            "query head h reads KV head h mod {}, in place of h / {}: the heads are tiled, not repeated",
            count, group),
        [&](std::int64_t head) { return head % count; });
    map("every query head reads KV head 0", [](std::int64_t) { return 0; });
    map(fmt::format("query head h reads KV head h / {}, in place of h / {}: it is divided by the KV heads, "
                    "not by the group",
                    count, group),
        [&](std::int64_t head) { return std::min(head / count, count - 1); });
    map("query head h reads KV head h, as if the heads were not grouped",
        [&](std::int64_t head) { return std::min(head, count - 1); });
    for (const std::int64_t shift : {1, -1}) {
      map(fmt::format("each query head reads the {} KV head", shift > 0 ? "next" : "previous"),
          [&](std::int64_t head) { return (head / group + count + shift) % count; });
    }
  }

  void restride(const std::string& id, const std::string& words,
                const std::function<Shape(const Shape&, Shape)>& strides_of) {
    for (const auto& [set, names] : operand_sets) {
      Fault fault = trials_.fault(id, fmt::format("{} read {}", names, words));
      const std::array operands{&fault.problem.q, &fault.problem.k, &fault.problem.v};
      bool changes = false;
      for (std::size_t i = 0; i < operands.size(); ++i) {
        Tensor& operand = *operands[i];
        const Shape strides = strides_of(operand.shape(), operand.strides());
        if ((set >> i & 1) == 0 || !fits_within(operand, strides)) continue;
        for (std::size_t axis = 0; axis < 4; ++axis)
          changes |= operand.shape()[axis] > 1 && strides[axis] != operand.strides()[axis];
        operand = restrided(operand, operand.shape(), strides);
      }
      if (changes) faults_.push_back(std::move(fault));
    }
  }

  void strides() {
    restride("wrong-stride", "as [B,S,H,D], although the heads come first",
             [](const Shape& n, const Shape& own) { return Shape{own[0], n[3], n[1] * n[3], 1}; });
    restride("wrong-stride", "as [B,H,S,D], although the positions come first",
             [](const Shape& n, const Shape& own) { return Shape{own[0], n[2] * n[3], n[3], 1}; });
    restride("transposed", "transposed, as [D,S]",
             [](const Shape& n, const Shape& own) { return Shape{own[0], own[1], 1, n[2]}; });
    restride("wrong-head", "from head 0 for every head",
             [](const Shape&, Shape own) { return own[1] = 0, own; });
    restride("wrong-stride", "from batch 0 for every batch",
             [](const Shape&, Shape own) { return own[0] = 0, own; });
    restride("wrong-stride", "with the strides of Q",
             [&](const Shape&, const Shape&) { return problem_.q.strides(); });
    restride("wrong-stride", "with the strides of K",
             [&](const Shape&, const Shape&) { return problem_.k.strides(); });
  }

  // A kernel that pads the head size may take the padded size for the distance between rows.
  void pitches() {
    if (std::max({problem_.q.size(), problem_.k.size(), problem_.v.size()}) > 1 << 19) return;
    for (const std::int64_t multiple : {0, 16, 32, 64}) {
      const auto padded = [multiple](std::int64_t size) {
        return multiple == 0 ? static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(size)))
                             : round_up(size, multiple);
      };
      for (const auto& [set, names] : operand_sets) {
        Fault fault = trials_.fault("wrong-stride", "");
        const std::array operands{&fault.problem.q, &fault.problem.k, &fault.problem.v};
        for (std::size_t i = 0; i < operands.size(); ++i) {
          const Shape shape = operands[i]->shape();
          if ((set >> i & 1) == 0 || padded(shape[3]) == shape[3]) continue;
          Shape strides = row_major_strides(shape);
          strides[2] = padded(shape[3]);
          *operands[i] = overrun(*operands[i], shape, strides);
          fault.message = fmt::format("{} read with rows {} apart, the padded head size, in place of {}",
                                      names, strides[2], shape[3]);
        }
        if (!fault.message.empty()) faults_.push_back(std::move(fault));
      }
    }
  }

  void swizzles() {
    for (const bool of_values : {false, true}) {
      const std::int64_t size = of_values ? problem_.columns() : problem_.depth();
      const auto propose = [&](const std::string& words,
                               const std::function<std::int64_t(std::int64_t, std::int64_t)>& other) {
        Fault& fault = add("permuted-operand", fmt::format("element d of key j of {} is read from {}",
                                                           of_values ? "V" : "K", words));
        fault.moves_values = of_values;
        fault.feature_of = [other, size](std::int64_t key, std::int64_t d) {
          return other(key, d) < size ? other(key, d) : d;
        };
      };
      for (const std::int64_t chunk : {8, 4, 16, 1}) {
        for (const auto& [rows, period] :
             {std::pair(1, 8), std::pair(2, 4), std::pair(4, 2), std::pair(1, 4), std::pair(1, 2)}) {
          propose(fmt::format(
                      "d XOR {} * (j / {} mod {}): a swizzle of shared memory is applied on one side only",
                      chunk, rows, period),
                  [=](std::int64_t key, std::int64_t d) { return d ^ (chunk * (key / rows % period)); });
        }
      }
      for (std::int64_t bit = 1; bit < size && !of_values; bit *= 2)
        propose(fmt::format("d XOR {}", bit), [bit](std::int64_t, std::int64_t d) { return d ^ bit; });
    }
  }

  void move_keys(const std::string& id, const std::string& words,
                 const std::function<std::int64_t(std::int64_t)>& source) {
    const auto within = [source, keys = problem_.keys()](std::int64_t key) {
      const std::int64_t other = source(key);
      return other >= 0 && other < keys ? other : key;
    };
    for (const auto& [set, names] : operand_sets) {
      if ((set & 1) != 0) continue;
      Fault& fault = add(id, fmt::format("{} read {}", names, words));
      if ((set & 2) != 0) fault.key_of = within;
      if ((set & 4) != 0) fault.value_of = within;
    }
  }

  void stale_blocks() {
    const std::int64_t keys = problem_.keys();
    for (const std::int64_t size : block_sizes) {
      if (size >= keys) continue;
      const std::int64_t last = (keys - 1) / size * size;
      for (const std::int64_t back : {size, 2 * size, -size}) {
        const std::string other =
            fmt::format("from {} keys {}, as from a stage of the pipeline that is not yet refilled",
                        std::abs(back), back > 0 ? "earlier" : "later");
        move_keys("stale-terms", "for every block " + other, [back](std::int64_t key) { return key - back; });
        if (back > 0)
          move_keys("stale-terms", "for the last block " + other,
                    [=](std::int64_t key) { return key >= last ? key - back : key; });
      }
      move_keys("stale-terms",
                fmt::format("from the first {} keys for every block: the pointer does not advance", size),
                [size](std::int64_t key) { return key % size; });
    }
    for (const std::int64_t shift : {1, -1}) {
      move_keys("permuted-operand", fmt::format("one key too {}", shift > 0 ? "late" : "early"),
                [=](std::int64_t key) { return (key + keys + shift) % keys; });
    }
    for (std::int64_t bit = 1; bit < std::min<std::int64_t>(keys, 256); bit *= 2) {
      move_keys("permuted-operand", fmt::format("from key j XOR {} in place of key j", bit),
                [bit](std::int64_t key) { return key ^ bit; });
      for (std::int64_t other = 1; other < bit && bit <= 16; other *= 2) {
        move_keys(
            "permuted-operand",
            fmt::format(
                "with the bits worth {} and {} of the key's index exchanged, as in another fragment layout",
                other, bit),
            [=](std::int64_t key) {
              return ((key & bit) != 0) == ((key & other) != 0) ? key : key ^ bit ^ other;
            });
      }
    }
  }

  void formats() {
    for (const Format& other : diagnose::lookalikes_of(problem_.format())) {
      Problem& misread =
          add("wrong-format", fmt::format("the inputs' bits are read as {}", other.name)).problem;
      for (Tensor* operand : {&misread.q, &misread.k, &misread.v}) *operand = operand->reinterpreted(other);
      faults_.back().on_inputs = [](int, double x) { return x; };
    }
    for (const Format& via : {formats::tf32, formats::f16, formats::bf16, formats::e4m3, formats::e5m2}) {
      if (holds(via, problem_.format())) continue;
      for (const Rounding mode : {Rounding::nearest_even, Rounding::toward_zero}) {
        if (mode == Rounding::toward_zero && via.exponent_bits != 8) continue;
        for (const auto& [set, names] : {operand_sets[1], std::pair(3U, std::string_view("Q and K are")),
                                         operand_sets[0], operand_sets[2]}) {
          const std::string message = fmt::format(
              "{} {} to {} before the products{}", names, mode == Rounding::toward_zero ? "cut" : "rounded",
              via.name, via == formats::tf32 ? "; if that is meant, give --format tf32" : "");
          add("wrong-format", message).on_inputs = [via, mode, set](int operand, double x) {
            return (set >> operand & 1) != 0 ? to_double(from_double(x, via, mode).code, via) : x;
          };
        }
      }
    }
  }

  void depth(std::int64_t kept) {
    if (kept == 0) return;
    Problem& shorter =
        add("missing-terms", fmt::format("the scores sum only the first {} of the {} elements of a head",
                                         kept, problem_.depth()))
            .problem;
    shorter.q = shorter.q.slice(3, 0, kept);
    shorter.k = shorter.k.slice(3, 0, kept);
  }

  Trials& trials_;
  Faults& faults_;
  const Problem& problem_;
};

}  // namespace

void propose_reads(Trials& trials, Faults& faults) { ReadProposer(trials, faults).propose(); }

}  // namespace lastbit::internal::sdpa
