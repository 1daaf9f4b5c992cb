// Part of lastbit/lanes.hpp: CUDA's wmma API, for the emulator.
#pragma once

#include "lastbit/lanes/halves.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): CUDA's names.

namespace lastbit::builtins::nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t : std::uint8_t { mem_row_major, mem_col_major };
namespace precision {
struct tf32;
}

inline float __float_to_tf32(float a) { return detail::scalar<"cvt.rna.tf32.f32", float>(a); }

template <typename Use, int M, int N, int K, typename T, typename Layout = void>
class fragment {
  template <typename X, typename... Choices>
  static constexpr bool is = (std::is_same_v<X, Choices> || ...);

  static constexpr bool is_operand = is<Use, matrix_a, matrix_b>;
  static constexpr bool deep = K == 16 && M * N == 256 && M >= 8 && N >= 8;
  static constexpr bool tf32_shape = M == 16 && N == 16 && K == 8;
  static constexpr bool f64_shape = M == 8 && N == 8 && K == 4;
  static_assert(is_operand ? is<Layout, row_major, col_major> : is<Use, accumulator> && is<Layout, void>,
                "matrix_a and matrix_b take row_major or col_major, and an accumulator takes neither");
  static_assert(is<T, double> ? f64_shape
                : is_operand  ? (deep && is<T, __half, __nv_bfloat16, signed char, unsigned char>) ||
                                   (tf32_shape && is<T, precision::tf32>)
                             : (deep && is<T, __half, float, int>) || (tf32_shape && is<T, float>),
                "wmma has no fragment of this shape and type");

  static constexpr int rows = is<Use, matrix_b> ? K : M;
  static constexpr int columns = is<Use, matrix_a> ? K : N;

 public:
  using element_type = T;
  using storage_element_type = std::conditional_t<is<T, precision::tf32>, float, T>;
  /// As in CUDA, an f16 operand is held more than once.
  static constexpr int num_elements = is_operand && is<T, __half> ? 16 : rows * columns / 32;
  static constexpr int num_storage_elements = num_elements;

  storage_element_type x[num_elements];

  /// For the functions below, which write only to the fragments that they may.
  friend detail::Fragment describe(const fragment& self) {
    return {.format = is<T, __half>            ? &formats::f16
                      : is<T, __nv_bfloat16>   ? &formats::bf16
                      : is<T, precision::tf32> ? &formats::tf32
                      : is<T, float>           ? &formats::f32
                      : is<T, double>          ? &formats::f64
                      : is<T, signed char>     ? &formats::s8
                      : is<T, unsigned char>   ? &formats::u8
                                               : &formats::s32,
            .rows = rows,
            .columns = columns,
            .count = num_elements,
            .elements = const_cast<storage_element_type*>(self.x)};
  }
};

template <typename Use, int M, int N, int K, typename T, typename Layout>
void fill_fragment(fragment<Use, M, N, K, T, Layout>& target,
                   const typename fragment<Use, M, N, K, T, Layout>::storage_element_type& value) {
  for (auto& element : target.x) element = value;
}

template <typename Use, int M, int N, int K, typename T, typename Layout>
  requires(!std::is_void_v<Layout>)
void load_matrix_sync(fragment<Use, M, N, K, T, Layout>& target,
                      const typename fragment<Use, M, N, K, T, Layout>::storage_element_type* memory,
                      unsigned ldm, detail::Site site = detail::Site::current()) {
  detail::load_fragment(describe(target), memory, ldm, std::is_same_v<Layout, row_major>, site);
}

template <int M, int N, int K, typename T>
void load_matrix_sync(fragment<accumulator, M, N, K, T>& target, const T* memory, unsigned ldm,
                      layout_t layout, detail::Site site = detail::Site::current()) {
  detail::load_fragment(describe(target), memory, ldm, layout == mem_row_major, site);
}

template <int M, int N, int K, typename T>
void store_matrix_sync(T* memory, const fragment<accumulator, M, N, K, T>& source, unsigned ldm,
                       layout_t layout, detail::Site site = detail::Site::current()) {
  detail::store_fragment(describe(source), memory, ldm, layout == mem_row_major, site);
}

template <int M, int N, int K, typename Sum, typename T, typename ALayout, typename BLayout>
void mma_sync(fragment<accumulator, M, N, K, Sum>& d, const fragment<matrix_a, M, N, K, T, ALayout>& a,
              const fragment<matrix_b, M, N, K, T, BLayout>& b, const fragment<accumulator, M, N, K, Sum>& c,
              bool satf = false, detail::Site site = detail::Site::current()) {
  detail::multiply_fragments(describe(d), describe(a), describe(b), describe(c), satf, site);
}

}  // namespace lastbit::builtins::nvcuda::wmma

// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
