// Part of lastbit/lanes.hpp: what ptx.hpp describes, for nvcc.
//
// The operands of an asm statement are fixed, and those of an instruction depend on its spelling. So each
// statement moves the most operands that there can be through named registers, and the constraint "C" splices
// in an instruction that uses some of them. ptxas removes the moves.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "lastbit/lanes/text.hpp"

namespace lastbit::detail {

/// `Source::text` as the array that "C" needs. Device code may not call the functions that make it.
template <typename Source, typename = std::make_index_sequence<sizeof(Source::text)>>
struct AsmText;
template <typename Source, std::size_t... I>
struct AsmText<Source, std::index_sequence<I...>> {
  static constexpr char value[] = {Source::text.chars[I]...};
};

template <int Value>
constexpr Text<2> digit() {
  static_assert(Value >= 0 && Value < 4, "a selector is 0 to 3");
  Text<2> text;
  text.chars[0] = '0' + Value;
  return text;
}

/// `{a0,a1}`.
template <char Letter, std::size_t Count>
constexpr auto register_list() {
  Text<3 * Count + 2> list;
  for (std::size_t i = 0; i < Count; ++i) {
    list.chars[3 * i] = i == 0 ? '{' : ',';
    list.chars[3 * i + 1] = Letter;
    list.chars[3 * i + 2] = static_cast<char>('0' + i);
  }
  list.chars[3 * Count] = '}';
  return list;
}

/// The operands after C: none, a sparsity selector, or the four selectors of the scales.
template <int... Selectors>
constexpr auto mma_tail() {
  constexpr int ids[]{Selectors..., 0};
  if constexpr (sizeof...(Selectors) == 0) {
    return Text("");
  } else if constexpr (sizeof...(Selectors) == 1) {
    return joined(",e0,", digit<ids[0]>());
  } else {
    return joined(",e0,{", digit<ids[0]>(), ",", digit<ids[1]>(), "},e1,{", digit<ids[2]>(), ",",
                  digit<ids[3]>(), "}");
  }
}

template <Text Spelling, typename D, typename A, typename B, typename C, int... Selectors>
struct MmaText {
  using Word =
      std::conditional_t<std::is_same_v<std::remove_all_extents_t<D>, double>, std::uint64_t, std::uint32_t>;
  static constexpr auto text = joined(
      Spelling, " ", register_list<'d', sizeof(D) / sizeof(Word)>(), ",",
      register_list<'a', sizeof(A) / sizeof(Word)>(), ",", register_list<'b', sizeof(B) / sizeof(Word)>(),
      ",", register_list<'c', sizeof(C) / sizeof(Word)>(), mma_tail<Selectors...>());
};
template <Text Spelling, typename D>
struct LoadText {
  static constexpr auto text = joined(Spelling, " ", register_list<'d', sizeof(D) / 4>(), ",[p]");
};
template <Text Spelling, typename A>
struct StoreText {
  static constexpr auto text = joined(Spelling, " [p],", register_list<'a', sizeof(A) / 4>());
};
template <Text Spelling>
struct TransposeText {
  static constexpr auto text = joined(Spelling, " d0,a0");
};

template <typename Word, std::size_t Count>
struct Words {
  Word at[Count]{};

  Words() = default;
  template <typename Array>
  __device__ explicit Words(const Array& registers) {
    memcpy(at, checked(registers), sizeof(Array));
  }
  template <typename Array>
  __device__ void copy_to(Array& registers) const {
    memcpy(static_cast<void*>(checked(registers)), at, sizeof(Array));
  }

  template <typename Array>
  static __device__ auto checked(Array& registers) {
    static_assert(std::is_array_v<Array> && sizeof(Array) % sizeof(Word) == 0 && sizeof(Array) <= sizeof at,
                  "registers are an array of whole words, no more than the instruction takes");
    return +registers;
  }
};

// clang-format off
#define LASTBIT_MMA_ASM(type, r)                                                                           \
  asm volatile("{ .reg ." type " d<8>, a<8>, b<4>, c<8>; .reg .b32 e<2>;"                                  \
               " mov." type " a0, %8; mov." type " a1, %9; mov." type " a2, %10; mov." type " a3, %11;"    \
               " mov." type " a4, %12; mov." type " a5, %13; mov." type " a6, %14; mov." type " a7, %15;"  \
               " mov." type " b0, %16; mov." type " b1, %17; mov." type " b2, %18; mov." type " b3, %19;"  \
               " mov." type " c0, %20; mov." type " c1, %21; mov." type " c2, %22; mov." type " c3, %23;"  \
               " mov." type " c4, %24; mov." type " c5, %25; mov." type " c6, %26; mov." type " c7, %27;"  \
               " mov.b32 e0, %28; mov.b32 e1, %29;\n\t%30;\n\t"                                            \
               " mov." type " %0, d0; mov." type " %1, d1; mov." type " %2, d2; mov." type " %3, d3;"      \
               " mov." type " %4, d4; mov." type " %5, d5; mov." type " %6, d6; mov." type " %7, d7; }"    \
               : "=" r(w.at[0]), "=" r(w.at[1]), "=" r(w.at[2]), "=" r(w.at[3]),                           \
                 "=" r(w.at[4]), "=" r(w.at[5]), "=" r(w.at[6]), "=" r(w.at[7])                            \
               : r(x.at[0]), r(x.at[1]), r(x.at[2]), r(x.at[3]), r(x.at[4]), r(x.at[5]), r(x.at[6]),       \
                 r(x.at[7]), r(y.at[0]), r(y.at[1]), r(y.at[2]), r(y.at[3]), r(z.at[0]), r(z.at[1]),       \
                 r(z.at[2]), r(z.at[3]), r(z.at[4]), r(z.at[5]), r(z.at[6]), r(z.at[7]), "r"(e0), "r"(e1), \
                 "C"(AsmText<Source>::value))
// clang-format on

template <typename Source, typename D, typename A, typename B, typename C>
__device__ __forceinline__ void mma_on_gpu(D& d, const A& a, const B& b, const C& c, std::uint32_t e0 = 0,
                                           std::uint32_t e1 = 0) {
#ifdef __CUDA_ARCH__
  using Word = typename Source::Word;
  Words<Word, 8> w;
  const Words<Word, 8> x(a);
  const Words<Word, 4> y(b);
  const Words<Word, 8> z(c);
  if constexpr (sizeof(Word) == 8) {
    LASTBIT_MMA_ASM("b64", "l");
  } else {
    LASTBIT_MMA_ASM("b32", "r");
  }
  w.copy_to(d);
#endif
}
#undef LASTBIT_MMA_ASM

/// The instruction reads the registers a0 to a3 and the address p, and writes d0 to d3.
template <typename Source>
__device__ __forceinline__ Words<std::uint32_t, 4> move_on_gpu(const Words<std::uint32_t, 4>& a,
                                                               const void* row) {
  Words<std::uint32_t, 4> d;
#ifdef __CUDA_ARCH__
  const auto address = static_cast<std::uint32_t>(__cvta_generic_to_shared(row));
  asm volatile(
      "{ .reg .b32 d<4>, a<4>, p; mov.b32 a0, %4; mov.b32 a1, %5; mov.b32 a2, %6; mov.b32 a3, %7;"
      " mov.b32 p, %8;\n\t%9;\n\t mov.b32 %0, d0; mov.b32 %1, d1; mov.b32 %2, d2; mov.b32 %3, d3; }"
      : "=r"(d.at[0]), "=r"(d.at[1]), "=r"(d.at[2]), "=r"(d.at[3])
      : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "r"(address), "C"(AsmText<Source>::value)
      : "memory");
#endif
  return d;
}

template <typename T>
constexpr auto width_text() {
  static_assert(sizeof(T) == 1 || sizeof(T) == 2 || sizeof(T) == 4 || sizeof(T) == 8,
                "a register holds 1, 2, 4 or 8 bytes");
  if constexpr (sizeof(T) == 1) {
    return Text("8");
  } else {
    return sizeof(T) == 2 ? Text("16") : sizeof(T) == 4 ? Text("32") : Text("64");
  }
}

/// Declares the register sI, as wide as T, and fills it from the 64 bits of wI.
template <typename T, int I>
constexpr auto narrowed_operand() {
  return joined(".reg .b", width_text<T>(), " s", digit<I>(), "; cvt.u", width_text<T>(), ".u64 s",
                digit<I>(), ", w", digit<I>(), "; ");
}

template <Text Spelling, typename Result, typename... Operands, int... I>
constexpr auto scalar_text(std::integer_sequence<int, I...> /*indices*/) {
  return joined(narrowed_operand<Operands, I>()..., ".reg .b", width_text<Result>(), " r; ", Spelling, " r",
                joined(", s", digit<I>())..., "; cvt.u64.u", width_text<Result>(), " w3, r");
}

template <Text Spelling, typename Result, typename... Operands>
struct ScalarText {
  static constexpr auto text =
      scalar_text<Spelling, Result, Operands...>(std::make_integer_sequence<int, sizeof...(Operands)>{});
};

template <Text Spelling, typename Result, typename... Operands>
__device__ __forceinline__ Result scalar_on_gpu(Operands... operands) {
  static_assert(sizeof...(Operands) <= 3, "an instruction has at most three operands");
  Result result{};
#ifdef __CUDA_ARCH__
  std::uint64_t words[4]{};
  int count = 0;
  (memcpy(&words[count++], &operands, sizeof(Operands)), ...);
  asm("{ .reg .b64 w<4>; mov.b64 w0, %1; mov.b64 w1, %2; mov.b64 w2, %3;\n\t%4;\n\t mov.b64 %0, w3; }"
      : "=l"(words[3])
      : "l"(words[0]), "l"(words[1]), "l"(words[2]),
        "C"(AsmText<ScalarText<Spelling, Result, Operands...>>::value));
  memcpy(static_cast<void*>(&result), &words[3], sizeof(Result));
#endif
  return result;
}

}  // namespace lastbit::detail

namespace lastbit::ptx {
inline namespace on_gpu {

template <detail::Text Spelling, typename D, typename A, typename B, typename C>
__device__ __forceinline__ void mma(D& d, const A& a, const B& b, const C& c) {
  detail::mma_on_gpu<detail::MmaText<Spelling, D, A, B, C>>(d, a, b, c);
}

template <detail::Text Spelling, int Selector = 0, typename D, typename A, typename B, typename C>
__device__ __forceinline__ void mma_sparse(D& d, const A& a, const B& b, const C& c, std::uint32_t metadata) {
  detail::mma_on_gpu<detail::MmaText<Spelling, D, A, B, C, Selector>>(d, a, b, c, metadata);
}

template <detail::Text Spelling, int ByteA = 0, int ThreadA = 0, int ByteB = 0, int ThreadB = 0, typename D,
          typename A, typename B, typename C>
__device__ __forceinline__ void mma_scaled(D& d, const A& a, const B& b, const C& c, std::uint32_t scale_a,
                                           std::uint32_t scale_b) {
  detail::mma_on_gpu<detail::MmaText<Spelling, D, A, B, C, ByteA, ThreadA, ByteB, ThreadB>>(d, a, b, c,
                                                                                            scale_a, scale_b);
}

template <detail::Text Spelling, typename D>
__device__ __forceinline__ void ldmatrix(D& d, const void* row) {
  detail::move_on_gpu<detail::LoadText<Spelling, D>>({}, row).copy_to(d);
}

template <detail::Text Spelling, typename A>
__device__ __forceinline__ void stmatrix(void* row, const A& a) {
  detail::move_on_gpu<detail::StoreText<Spelling, A>>(detail::Words<std::uint32_t, 4>(a), row);
}

template <detail::Text Spelling>
__device__ __forceinline__ std::uint32_t movmatrix(std::uint32_t a) {
  detail::Words<std::uint32_t, 4> source;
  source.at[0] = a;
  return detail::move_on_gpu<detail::TransposeText<Spelling>>(source, nullptr).at[0];
}

template <detail::Text Spelling, typename Result, typename... Operands>
__device__ __forceinline__ Result cvt(Operands... operands) {
  return detail::scalar_on_gpu<Spelling, Result>(operands...);
}

template <detail::Text Spelling, typename T, typename... Others>
__device__ __forceinline__ T op(T first, Others... others) {
  return detail::scalar_on_gpu<Spelling, T>(first, others...);
}

}  // namespace on_gpu
}  // namespace lastbit::ptx
