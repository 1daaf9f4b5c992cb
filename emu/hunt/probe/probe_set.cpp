#include "hunt/probe/probe_set.hpp"

#include "lastbit/rounding.hpp"
#include "support/fail.hpp"
#include "support/interrupt.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"
#include "tensor/interpret.hpp"

namespace lastbit {
namespace internal::probing {

Code::Code(std::int64_t numbers, int largest_digit) : count(numbers), radix(std::max(largest_digit, 1) + 1) {
  for (std::int64_t reach = 1; reach < count; reach *= radix) ++digits;
}

int whole_numbers_in(const Format& format) {
  // bf16 is the narrowest format in which any kernel may keep a partial sum.
  constexpr int most = 256;
  int count = 0;
  while (count <= most && !from_double(count, format).inexact) ++count;
  return count - 1;
}

void require_probed_size(const Shape& shape, std::string_view name) {
  if (!shape.empty() && std::ranges::min(shape) < 1)
    fail("{} is {}; every extent must be at least 1", name, bracketed(shape));
  if (element_count(shape) > 1 << 24) {
    fail("{} is {}, beyond the 2^24 elements that can be probed; choose a smaller shape", name,
         bracketed(shape));
  }
}

void require_probed_volume(std::int64_t calls, std::int64_t inputs, std::int64_t outputs) {
  if (calls > 2000 || calls * inputs > std::int64_t{1} << 31 || calls * outputs > 1 << 27) {
    fail(
        "probing would take {} with {} inputs and {} outputs each, but the limits are 2,000 calls, and 2^31 "
        "inputs and 2^27 outputs in all; choose a smaller shape or a wider output format",
        counted(calls, "call"), grouped(inputs), grouped(outputs));
  }
}

ProbeSet make_probes(const ProbeOptions& options) {
  if (!options.format) fail("name the format of the inputs, for example --format bf16");
  if (options.shape.empty()) fail("give the shape to probe, for example --shape 64x64x512");
  return options.op == "gemm" || options.op == "conv" ? product_probes(options) : elementwise_probes(options);
}

Answer answer_of(const Tensor& got, const ProbeSet& probes) {
  if (got.shape() != probes.result) {
    fail("mismatched shapes: it is {}, but should be {}; check the shape and any transposes",
         bracketed(got.shape()), bracketed(probes.result));
  }
  const bool holds_words = got.format().kind == Format::Kind::unsigned_integer;
  if (holds_words && !probes.out_format) {
    fail("holds unsigned words ({}), which may be bit patterns; make the probes with --out-format",
         got.format().name);
  }
  const Tensor values = holds_words ? interpret(got, *probes.out_format) : got;
  const Format& format = values.format();
  if (whole_numbers_in(format) < probes.largest_sum) {
    fail("is {}, which cannot hold the sums of these probes; make them again with --out-format {}",
         format.name, format.name);
  }
  Answer answer;
  answer.reserve(values.size());
  for_each_chunk(values, [&](std::int64_t, std::span<const std::uint64_t> codes) {
    for (const std::uint64_t code : codes) answer.push_back(static_cast<float>(to_double(code, format)));
  });
  return answer;
}

}  // namespace internal::probing

ProbeResult probe(const std::function<Tensor(const std::vector<Tensor>&)>& function,
                  const ProbeOptions& options) {
  using namespace internal;
  probing::ProbeSet probes = probing::make_probes(options);
  std::vector<probing::Answer> answers;
  for (std::int64_t call = 0; call < probes.calls; ++call) {
    Interruptible::poll();
    const Tensor got = function(probes.inputs(call));
    // A product's first probe is all zeros, whatever the output's format is.
    if (!probes.out_format && got.format().kind != Format::Kind::unsigned_integer) {
      ProbeOptions known = options;
      known.out_format = got.format();
      probes = probing::make_probes(known);
    }
    answers.push_back(about("the function's result", [&] { return probing::answer_of(got, probes); }));
  }
  return probes.read(answers);
}

}  // namespace lastbit
