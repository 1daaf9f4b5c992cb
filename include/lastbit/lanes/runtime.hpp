// Part of lastbit/lanes.hpp: what the emulator's side of it calls. Nothing in `detail` is interface.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <source_location>
#include <span>
#include <string_view>
#include <type_traits>

#include "lastbit/format.hpp"
#include "lastbit/lanes/text.hpp"

#if defined(__VECTOR_TYPES_H__) || defined(__CUDA_FP16_H__)
#error "lastbit/lanes.hpp takes the place of CUDA's own headers; remove their #include lines from this file"
#endif

namespace lastbit::builtins {

// NOLINTBEGIN(readability-identifier-naming): CUDA's names.
struct uint3 {
  unsigned x, y, z;
};

struct dim3 {
  unsigned x, y, z;

  constexpr dim3(unsigned width = 1, unsigned height = 1, unsigned depth = 1)
      : x(width), y(height), z(depth) {}
  constexpr dim3(uint3 index) : x(index.x), y(index.y), z(index.z) {}
};
// NOLINTEND(readability-identifier-naming)

}  // namespace lastbit::builtins

namespace lastbit::detail {

using Site = std::source_location;

struct Position {
  builtins::uint3 thread{};
  builtins::uint3 block{};
  builtins::dim3 block_size{};
  builtins::dim3 grid_size{};
};

/// That of the lane that is running on this thread.
extern thread_local constinit Position lane_position;

template <typename T>
std::uint64_t bits_of(const T& value) {
  static_assert(std::is_trivially_copyable_v<T> && sizeof(T) <= 8, "a register holds at most 8 bytes");
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(T));
  return bits;
}

template <typename T>
T from_bits(std::uint64_t bits) {
  static_assert(std::is_trivially_copyable_v<T> && sizeof(T) <= 8, "a register holds at most 8 bytes");
  T value{};
  std::memcpy(static_cast<void*>(&value), &bits, sizeof(T));
  return value;
}

template <typename Array>
auto bytes_of(Array& registers) {
  static_assert(std::is_array_v<Array> && sizeof(Array) % 4 == 0, "registers are an array of whole words");
  using Byte = std::conditional_t<std::is_const_v<Array>, const std::byte, std::byte>;
  return std::span<Byte>(reinterpret_cast<Byte*>(registers), sizeof(Array));
}

/// Ends the launch with an error that names the running lane.
[[noreturn]] void stop_lane(std::string_view reason);
[[nodiscard]] bool is_in_kernel();
[[nodiscard]] void* dynamic_shared_memory();
[[nodiscard]] bool is_shared_memory(const void* address, std::size_t bytes);

// Each of the following waits for the other lanes. `name` is for messages, and tells instructions apart.

/// Returns how many threads of the block gave `true`.
int meet_block(std::string_view name, bool predicate, Site site);
/// Returns a bit for each lane that gave `true`.
std::uint32_t vote(std::string_view name, std::uint32_t mask, bool predicate, Site site);

enum class Shuffle : std::uint8_t { index, up, down, butterfly };
std::uint64_t shuffle(Shuffle kind, std::uint32_t mask, std::uint64_t value, unsigned argument, int width,
                      Site site);

/// One lane's registers.
struct LaneMma {
  struct Scale {
    std::uint32_t word = 0;
    int byte_id = 0;
    int thread_id = 0;
  };
  enum class Form : std::uint8_t { dense, sparse, scaled };

  std::span<std::byte> d{};
  std::span<const std::byte> a{};
  std::span<const std::byte> b{};
  std::span<const std::byte> c{};
  Form form = Form::dense;
  std::uint32_t metadata = 0;
  int selector = 0;
  Scale scale_a{};
  Scale scale_b{};
};
void lane_mma(std::string_view spelling, LaneMma registers, Site site);

void lane_ldmatrix(std::string_view spelling, std::span<std::byte> d, const void* row, Site site);
void lane_stmatrix(std::string_view spelling, void* row, std::span<const std::byte> a, Site site);
std::uint32_t lane_movmatrix(std::string_view spelling, std::uint32_t a, Site site);

/// One lane's share of a `wmma` matrix.
struct Fragment {
  const Format* format = nullptr;
  int rows = 0;
  int columns = 0;
  int count = 0;
  void* elements = nullptr;
};
void load_fragment(Fragment fragment, const void* memory, unsigned stride, bool by_rows, Site site);
void store_fragment(Fragment fragment, void* memory, unsigned stride, bool by_rows, Site site);
void multiply_fragments(Fragment d, Fragment a, Fragment b, Fragment c, bool saturate, Site site);

/// A conversion or an operation of one lane, parsed once. A bad one is reported when it runs.
class ScalarInstruction {
 public:
  ScalarInstruction(std::string_view spelling, std::size_t result_bytes,
                    std::initializer_list<std::size_t> operand_bytes);

  /// Stops the lane if the launch's architecture lacks one of its formats.
  void require_formats() const;
  [[nodiscard]] std::uint64_t run(const std::array<std::uint64_t, 3>& operands) const;

 private:
  struct Rule;
  std::shared_ptr<const Rule> rule_;
};

/// CUDA's intrinsics work on every architecture and on the host, so only bare instructions are `Gated`.
template <Text Spelling, typename Result, bool Gated = false, typename... Operands>
Result scalar(Operands... operands) {
  static_assert(sizeof...(Operands) <= 3, "an instruction has at most three operands");
  static const ScalarInstruction instruction(Spelling.view(), sizeof(Result), {sizeof(Operands)...});
  if constexpr (Gated) instruction.require_formats();
  return from_bits<Result>(instruction.run({bits_of(operands)...}));
}

}  // namespace lastbit::detail
