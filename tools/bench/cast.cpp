// Conversions on one thread, against a copy that moves as many bytes. peers.py sets them against other
// libraries.
#include "lastbit/cast.hpp"

#include <cstring>

#include "bench.hpp"
#include "inputs/generate.hpp"

namespace lastbit::bench {
namespace {

constexpr std::int64_t cast_elements = 1 << 24;

// A copy reads and writes each byte, so it is given the mean of the two sizes.
Setup copy_like(const Format& from, const Format& to) {
  return [bytes = cast_elements * (from.bytes() + to.bytes()) / 2] {
    return [source = std::vector<char>(bytes, 1), target = std::vector<char>(bytes, 2)]() mutable {
      std::memcpy(target.data(), source.data(), source.size());
    };
  };
}

void add_cast(const Format& from, const Format& to, bool allocates) {
  const Setup subject = [=]() -> Work {
    const Tensor input = internal::normal_tensor(from, {cast_elements}, 1);
    if (allocates) return [=] { (void)cast(input, to, {.threads = 1}); };
    return [=, output = Tensor(to, input.shape())]() mutable { cast_into(output, input, {.threads = 1}); };
  };
  add_ratio(std::string(allocates ? "cast " : "cast_into ") + std::string(from.name) + " to " +
                std::string(to.name) + " / copy",
            subject, copy_like(from, to));
}

}  // namespace

void add_cast_benchmarks() {
  using namespace formats;
  for (const Format& half : {f16, bf16}) {
    add_cast(f32, half, false);
    add_cast(half, f32, false);
    add_cast(half, half == f16 ? bf16 : f16, false);
    add_cast(half, e4m3, false);
  }
  for (const Format& to : {e4m3, e5m2, e4m3fnuz, e5m2fnuz, e3m2, e2m3, e2m1}) add_cast(f32, to, true);
}

}  // namespace lastbit::bench
