// The fields are those of the PTX ISA, and of CuTe's InstrDescriptor.
#include "ptx/matrix/tensor_product_form.hpp"

#include <array>

#include "ptx/matrix/forms.hpp"
#include "unit/select.hpp"

namespace lastbit::ptx::matrix {
namespace {

struct DescriptorBits {
  std::uint32_t word = 0;

  [[nodiscard]] int field(int low, int bits) const {
    return static_cast<int>(word >> low) & ((1 << bits) - 1);
  }
  [[nodiscard]] bool flag(int bit) const { return field(bit, 1) != 0; }
};

const Format& input_of_kind(const std::string& kind, int code) {
  using namespace formats;
  using Choices = std::array<const Format*, 8>;
  const Choices choices = kind == "f16"            ? Choices{&f16, &bf16}
                          : kind == "tf32"         ? Choices{nullptr, nullptr, &tf32}
                          : kind == "i8"           ? Choices{&formats::u8, &formats::s8}
                          : kind.ends_with("f6f4") ? Choices{&e4m3, &e5m2, nullptr, &e2m3, &e3m2, &e2m1}
                                                   : Choices{nullptr, &e2m1};
  if (choices[code] == nullptr) fail("kind::{} has no input type {}", kind, code);
  return *choices[code];
}

const Format& accumulator_of_code(int code) {
  if (code == 3) fail("there is no accumulator type 3");
  return code == 0 ? formats::f16 : code == 1 ? formats::f32 : formats::s32;
}

void require_legal_shape(const TensorProductKind& kind, int m, int n) {
  const int rows = m / kind.blocks;
  if (m % kind.blocks != 0 || (rows != 64 && rows != 128))
    fail("M is {}; it must be {} or {}", m, 64 * kind.blocks, 128 * kind.blocks);
  if (n == 0 || n > 256 || n % (8 * kind.blocks) != 0)
    fail("N is {}; it must be a multiple of {} up to 256", n, 8 * kind.blocks);
  if (rows == 64 && (kind.scales != 0 || (kind.blocks == 2 && kind.a_in_tensor_memory)))
    fail("64 rows for a block are not modelled with block scales, or for a pair with A in tensor memory");
}

}  // namespace

TensorProductForm read_instruction_descriptor(const internal::Gpu& gpu, const TensorProductKind& kind,
                                              std::uint32_t descriptor) {
  const DescriptorBits bits{descriptor};
  const bool scaled = kind.scales != 0;
  if (bits.flag(2)) fail("no source gives the arithmetic of a sparse tcgen05.mma");
  if (bits.flag(3)) fail("saturation is not modelled");
  if (scaled && bits.flag(31)) fail("K = 96 is not modelled");
  const int m = 16 * bits.field(24, 5);
  const int n = 8 * bits.field(17, 6);
  require_legal_shape(kind, m, n);

  const Format& a = input_of_kind(kind.kind, bits.field(7, 3));
  const Format& b = input_of_kind(kind.kind, bits.field(10, 3));
  const bool padded = kind.kind.ends_with("f6f4");
  const int container = padded ? 8 : a.bits();
  const int k = 256 / container;
  std::string spelling = "tcgen05.kind::" + kind.kind;
  if (scaled) spelling += fmt::format(".block{}.{}", k / kind.scales, bits.flag(23) ? "ue8m0" : "ue4m3");
  const internal::Unit* unit =
      internal::select_instruction(gpu.name, spelling, a, b,
                                   scaled ? formats::f32 : accumulator_of_code(bits.field(4, 2)))
          .unit;
  unit = with_e2m1_in_bytes(unit, padded && kind.a_in_tensor_memory, false);

  const auto factor = [&](const Format& format, int lines, int side) {
    return SharedFactor{.of_tcgen05 = true,
                        .lines = lines / kind.blocks,
                        .depth = k,
                        .bits = format.bits(),
                        .padded = padded,
                        .transposed = bits.flag(15 + side),
                        .negated = bits.flag(13 + side)};
  };
  TensorProductForm form{.instruction = {.unit = unit, .k = k}, .a = factor(a, m, 0), .b = factor(b, n, 1)};
  if (!a.is_float() && (form.a.negated || form.b.negated)) fail("integers cannot be negated");
  if (kind.a_in_tensor_memory) {
    if (form.a.transposed) fail("A cannot be transposed in tensor memory");
    form.a_in_tensor_memory = std::make_shared<const FactorForm>(
        FactorForm{Packing::strided(form.a.lines, k, 256, container, unit->info.a.bits()), form.a.negated});
  }
  if (scaled) {
    form.scale_byte_a = bits.field(29, 2);
    form.scale_byte_b = bits.field(4, 2);
    if ((form.scale_byte_a | form.scale_byte_b) % kind.scales != 0)
      fail("the ids of its scales must be multiples of {}", kind.scales);
  }
  return form;
}

}  // namespace lastbit::ptx::matrix
