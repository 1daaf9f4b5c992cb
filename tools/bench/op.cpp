// Elementwise operations on one thread, against copying one operand. An operation reads two and writes one.
#include <benchmark/benchmark.h>

#include <cstring>

#include "bench.hpp"
#include "inputs/generate.hpp"
#include "lastbit/op.hpp"

namespace lastbit::bench {
namespace {

Setup operation_into(const std::string& name, const Format& format, std::int64_t count) {
  return [=]() -> Work {
    return [name, d = Tensor(format, {count}),
            operands = std::vector{internal::normal_tensor(format, {count}, 1),
                                   internal::normal_tensor(format, {count}, 2)}]() mutable {
      op_into(d, name, operands, {.threads = 1});
    };
  };
}

Setup copy_of_one_operand(const Format& format, std::int64_t count) {
  return [=]() -> Work {
    return [d = Tensor(format, {count}), a = internal::normal_tensor(format, {count}, 1)]() mutable {
      std::memcpy(d.mutable_data(), a.data(), a.size() * a.format().bytes());
      benchmark::ClobberMemory();
    };
  };
}

}  // namespace

void add_op_benchmarks() {
  constexpr std::int64_t count = 1 << 24;
  for (const Format& format : {formats::f16, formats::bf16}) {
    for (const std::string name : {"add", "mul"}) {
      add_ratio("op_over_copy/" + name + '/' + std::string(format.name), operation_into(name, format, count),
                copy_of_one_operand(format, count));
    }
  }
}

}  // namespace lastbit::bench
