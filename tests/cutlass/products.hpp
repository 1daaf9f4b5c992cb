// Two of CUTLASS's GEMMs. Each is slow to compile, so it has a file of its own.
#pragma once

#include <cstdint>
#include <span>

#include "lastbit/ptx.hpp"

namespace lastbit::cutlass_study {

/// D = alpha A B + beta C, from f16 into f32. A, C and D are stored by rows, and B by columns.
struct Product {
  int m = 0;
  int n = 0;
  int k = 0;
  std::span<const std::uint16_t> a{};
  std::span<const std::uint16_t> b{};
  std::span<const float> c{};
  std::span<float> d{};
  float alpha = 1;
  float beta = 0;
  int slices = 1;  ///< Of a serial split-K, on sm80.
  int threads = 1;

  [[nodiscard]] ptx::Launch options() const {
    return {.buffers = {{a.data(), a.size_bytes(), false, "A"},
                        {b.data(), b.size_bytes(), false, "B"},
                        {c.data(), c.size_bytes(), false, "C"},
                        {d.data(), d.size_bytes(), true, "D"}},
            .threads = threads};
  }
};

ptx::Run run_on_sm80(const ptx::Module& module, const Product& product);
ptx::Run run_on_sm90(const ptx::Module& module, const Product& product);

}  // namespace lastbit::cutlass_study
