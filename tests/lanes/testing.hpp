#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <lastbit/lanes.hpp>
#include <lastbit/lastbit.hpp>

namespace lastbit::test {

inline std::vector<std::uint64_t> all_codes(const Tensor& tensor) {
  std::vector<std::uint64_t> codes(tensor.size());
  for (std::int64_t i = 0; i < tensor.size(); ++i) codes[i] = tensor.bits(i);
  return codes;
}

/// A row-major copy that is aligned as a GPU's memory is, and that a kernel takes as a pointer of any type.
class OnDevice {
 public:
  explicit OnDevice(const Tensor& source)
      : bytes_(source.size() * source.format().bytes()),
        tensor_(Tensor::view(static_cast<void*>(bytes_.data()), source.format(), source.shape())) {
    std::memcpy(bytes_.data(), source.copy().data(), bytes_.size());
  }
  OnDevice(const Format& format, const Shape& shape) : OnDevice(Tensor(format, shape)) {}

  template <typename T>
  operator T*() {
    return reinterpret_cast<T*>(bytes_.data());
  }
  [[nodiscard]] std::vector<std::uint64_t> codes() const { return all_codes(tensor_); }

 private:
  ManagedVector<std::byte> bytes_;
  Tensor tensor_;
};

inline Tensor seeded(const Format& format, const Shape& shape, std::uint64_t seed,
                     Pattern pattern = Pattern::normal) {
  return generate(format, shape, {.pattern = pattern, .seed = seed});
}

}  // namespace lastbit::test
