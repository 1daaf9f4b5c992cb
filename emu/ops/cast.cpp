#include "lastbit/cast.hpp"

#include <algorithm>
#include <mutex>

#include "format/names.hpp"
#include "ops/cast_rule.hpp"
#include "ops/stochastic.hpp"
#include "ops/tuned_cast.hpp"
#include "support/fail.hpp"
#include "support/integer.hpp"
#include "support/parallel.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"

namespace lastbit {
namespace {

using namespace internal;

// Enough work to be worth a thread.
constexpr std::int64_t cast_task_size = 256 * chunk_size;

class Caster {
 public:
  Caster(const Tensor& input, const Format& to, const CastOptions& options)
      : input_(input),
        rule_(make_cast_rule(input.format(), to, options)),
        threads_(thread_count(options.threads)) {
    const Stochastic& stochastic = options.stochastic;
    if (rule_.round == Rounding::stochastic) {
      dithers_.emplace(input, to, options);
    } else if (stochastic.variant || stochastic.random || stochastic.seed || stochastic.bits) {
      fail("random bits are given or described, but the rounding is {}; add --round stochastic",
           to_string(rule_.round));
    }
    if (options.path == Path::tuned && input.is_contiguous()) tuned_.emplace(rule_, input.size());
  }

  void run(Tensor& output) const {
    std::mutex mutex;
    std::int64_t first_refused = input_.size();  // The lowest, so that the error is that of any thread count.
    const Task task = [&](std::int64_t number) {
      const std::int64_t end = std::min(input_.size(), (number + 1) * cast_task_size);
      const std::int64_t reached = convert(output, number * cast_task_size, end);
      if (reached == end) return;
      const std::scoped_lock lock(mutex);
      first_refused = std::min(first_refused, reached);
    };
    parallel_for(ceil_div(input_.size(), cast_task_size), threads_, [&] { return Task(task); });
    if (first_refused == input_.size()) return;
    fail("element {} {}", bracketed(unflatten(first_refused, input_.shape())),
         rule_.refusal(input_.bits(first_refused)));
  }

 private:
  // Returns `end`, or the first element without a result.
  std::int64_t convert(Tensor& output, std::int64_t first, std::int64_t end) const {
    if (tuned_ && output.is_contiguous()) {
      first += tuned_->convert(input_.data() + first * rule_.from.bytes(),
                               output.mutable_data() + first * rule_.to.bytes(), end - first);
      if (first == end) return end;
    }
    std::array<std::uint64_t, chunk_size> buffer{};
    std::array<std::uint64_t, chunk_size> dithers{};
    for (; first < end; first += chunk_size) {
      const std::span<std::uint64_t> codes(buffer.data(), std::min(chunk_size, end - first));
      read_codes(input_, first, codes);
      if (dithers_) dithers_->fill(first, std::span(dithers).first(codes.size()));
      for (std::int64_t i = 0; i < std::ssize(codes); ++i) {
        const std::optional<std::uint64_t> result = rule_.apply(codes[i], dithers[i]);
        if (!result) return first + i;
        codes[i] = *result;
      }
      write_codes(output, first, codes);
    }
    return end;
  }

  Tensor input_;
  CastRule rule_;
  int threads_;
  std::optional<Dithers> dithers_;
  std::optional<TunedCast> tuned_;
};

}  // namespace

NanPolicy parse_nan_policy(std::string_view name) {
  return parse_choice<NanPolicy>(name, "canonical keep zero max error", "NaN policy");
}

Flush parse_flush(std::string_view name) {
  return parse_choice<Flush>(name, "none inputs outputs both", "flush policy");
}

Clamp parse_clamp(std::string_view name) { return parse_choice<Clamp>(name, "none relu sat", "clamp"); }

Tensor cast(const Tensor& input, const Format& to, const CastOptions& options) {
  const Caster caster(input, to, options);
  Tensor output(to, input.shape());
  caster.run(output);
  return output;
}

void cast_into(Tensor& output, const Tensor& input, const CastOptions& options) {
  if (output.shape() != input.shape()) {
    fail("mismatched shapes: the input is {}, but the output is {}", bracketed(input.shape()),
         bracketed(output.shape()));
  }
  Caster(input, output.format(), options).run(output);
}

}  // namespace lastbit
