// The loops of an elementwise operation.
#include "lastbit/op.hpp"

#include <algorithm>
#include <array>
#include <memory>

#include "ops/estimated_function.hpp"
#include "ops/op_kernels.hpp"
#include "ops/op_plan.hpp"
#include "sfu/instruction.hpp"
#include "support/fail.hpp"
#include "support/integer.hpp"
#include "support/parallel.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"

namespace lastbit {
namespace internal {
namespace {

constexpr std::int64_t op_task_size = 64 * chunk_size;

// One thread's share of the work.
class OpWorker {
 public:
  OpWorker(const OpPlan& plan, Tensor& d, Path path)
      : plan_(plan),
        d_(d),
        kernel_(path == Path::tuned ? find_op_kernel(plan.rule) : nullptr),
        estimator_(path == Path::tuned ? estimator_for(plan.rule) : nullptr) {
    // Where the operands have few codes, each combination is worked out once.
    const int key_bits = plan.rule.format.bits() * plan.rule.operation.arity;
    if (path == Path::tuned && kernel_ == nullptr && plan.rule.format.is_float() && key_bits <= 18 &&
        d.size() >> key_bits >= 2) {
      known_.assign(std::size_t{1} << key_bits, unknown);
    }
  }

  void run(std::int64_t first, std::int64_t last) {
    if (kernel_ != nullptr && d_.is_contiguous() &&
        std::ranges::all_of(plan_.operands, &Tensor::is_contiguous)) {
      const std::int64_t count = (last - first) / op_kernel_step * op_kernel_step;
      const std::int64_t offset = first * d_.format().bytes();
      kernel_(each_operand([&](std::size_t i) { return plan_.operands[i].data() + offset; }),
              d_.mutable_data() + offset, count);
      first += count;
    }
    for (; first < last; first += chunk_size) {
      const std::int64_t count = std::min(chunk_size, last - first);
      for (std::size_t i = 0; i < plan_.operands.size(); ++i) {
        read_codes(plan_.operands[i], first, std::span(codes_[i]).first(count));
      }
      if (kernel_ != nullptr) {
        with_word_type(d_.format().bytes(), [&]<typename Word>(Word) { run_kernel<Word>(count); });
      } else {
        run_elements(first, count);
      }
      write_codes(d_, first, std::span(codes_[0]).first(count));
    }
  }

 private:
  static constexpr std::uint32_t unknown = ~std::uint32_t{0};

  template <typename Address>
  [[nodiscard]] OperandBytes each_operand(const Address& address) const {
    OperandBytes operands{};
    for (std::size_t i = 0; i < operands.size(); ++i)
      operands[i] = address(i < plan_.operands.size() ? i : 0);
    return operands;
  }

  // These two leave the results in place of the first operand.
  template <typename Word>
  void run_kernel(std::int64_t count) {
    static_assert(chunk_size % op_kernel_step == 0);
    std::array<std::array<Word, chunk_size>, 3> words;
    const std::int64_t padded = round_up(count, op_kernel_step);
    for (std::size_t i = 0; i < plan_.operands.size(); ++i)
      std::copy_n(codes_[i].begin(), padded, words[i].begin());
    kernel_(each_operand([&](std::size_t i) { return std::as_bytes(std::span(words[i])).data(); }),
            std::as_writable_bytes(std::span(words[0])).data(), padded);
    std::copy_n(words[0].begin(), count, codes_[0].begin());
  }

  void run_elements(std::int64_t first, std::int64_t count) {
    std::int64_t i = 0;
    try {
      for (; i < count; ++i) codes_[0][i] = element({codes_[0][i], codes_[1][i], codes_[2][i]});
    } catch (const InputError& error) {
      fail("{}, element {}: {}", plan_.rule.operation.name, bracketed(unflatten(first + i, plan_.shape)),
           error.what());
    }
  }

  [[nodiscard]] std::uint64_t computed(const ElementCodes& codes) const {
    return estimator_ != nullptr ? estimated_element(estimator_, plan_.rule, codes)
                                 : float_element(plan_.rule, codes);
  }

  std::uint64_t element(const ElementCodes& codes) {
    const ElementRule& rule = plan_.rule;
    if (!rule.format.is_float()) return integer_element(rule, codes);
    if (known_.empty()) return computed(codes);
    const int width = rule.format.bits();
    // The mask keeps stray high bits in a caller's own memory from leading outside the table.
    std::uint32_t& result =
        known_[(codes[0] | codes[1] << width | codes[2] << 2 * width) & (known_.size() - 1)];
    if (result == unknown) result = static_cast<std::uint32_t>(computed(codes));
    return result;
  }

  const OpPlan& plan_;
  Tensor& d_;
  OpKernel kernel_;
  Estimator estimator_;
  std::vector<std::uint32_t> known_;
  std::array<std::array<std::uint64_t, chunk_size>, 3> codes_{};
};

void run_rule(const OpPlan& plan, Tensor& d, const OpOptions& options) {
  parallel_for(ceil_div(d.size(), op_task_size), options.threads, [&]() -> Task {
    return [&, worker = std::make_shared<OpWorker>(plan, d, options.path)](std::int64_t task) {
      worker->run(task * op_task_size, std::min(d.size(), (task + 1) * op_task_size));
    };
  });
}

}  // namespace

void run_op(const OpPlan& plan, Tensor& d, const OpOptions& options) {
  // A diagnosis reruns an operation in other formats, but an instruction has only its own.
  if (const sfu::Instruction* instruction = plan.rule.operation.instruction;
      instruction != nullptr && plan.rule.format != instruction->format()) {
    fail("{} does not take {}", instruction->name, plan.rule.format.name);
  }
  if (!plan.narrowing) {
    run_rule(plan, d, options);
    return;
  }
  Tensor wide(formats::f32, plan.shape);
  run_rule(plan, wide, options);
  cast_into(d, wide, *plan.narrowing);
}

}  // namespace internal

Tensor op(std::string_view name, const std::vector<Tensor>& operands, const OpOptions& options) {
  const internal::OpPlan plan = internal::plan_op(name, operands, options);
  Tensor d(plan.format, plan.shape);
  internal::run_op(plan, d, options);
  return d;
}

void op_into(Tensor& d, std::string_view name, const std::vector<Tensor>& operands,
             const OpOptions& options) {
  const internal::OpPlan plan = internal::plan_op(name, operands, options);
  if (d.shape() != plan.shape || d.format() != plan.format) {
    internal::fail("the result is {} {}, but the output is {} {}", internal::bracketed(plan.shape),
                   plan.format.name, internal::bracketed(d.shape()), d.format().name);
  }
  internal::run_op(plan, d, options);
}

}  // namespace lastbit
