#include <optional>

#include "testing.hpp"

namespace lastbit::test {
namespace {

std::optional<KernelError::Kind> kind_of_fault(void (*kernel)()) {
  try {
    launch(kernel, {.arch = "sm80", .block = 32, .shared_bytes = 64});
  } catch (const KernelError& error) {
    return error.kind();
  }
  return std::nullopt;
}

template <int Offset>
void load_shared_row() {
  std::uint32_t d[1];
  ptx::ldmatrix<"ldmatrix.sync.aligned.m8n8.x1.shared.b16">(d, dynamic_shared<std::byte>() + Offset);
}

TEST(LaneErrors, EachFaultHasItsKind) {
  using enum KernelError::Kind;
  EXPECT_EQ(kind_of_fault(load_shared_row<48>), std::nullopt);
  EXPECT_EQ(kind_of_fault(load_shared_row<64>), out_of_bounds);
  EXPECT_EQ(kind_of_fault(load_shared_row<8>), misaligned);
  EXPECT_EQ(kind_of_fault([] {
              if (threadIdx.x != 3) __syncthreads();
            }),
            deadlock);
  EXPECT_EQ(kind_of_fault([] { ptx::cvt<"cvt.rn.satfinite.e4m3x2.f32", short>(1.0F, 2.0F); }),
            illegal_instruction);
  EXPECT_EQ(kind_of_fault([] { __trap(); }), trap);
}

}  // namespace
}  // namespace lastbit::test
