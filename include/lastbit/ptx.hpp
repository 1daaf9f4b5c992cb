// Runs PTX kernels on the CPU, with a GPU's bits and a sanitizer. See docs/ptx.md.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "lastbit/kernel_error.hpp"

namespace lastbit::ptx {

/// Host memory that a kernel may touch. It must outlive the launch.
struct Buffer {
  const void* data = nullptr;
  std::size_t size = 0;  ///< In bytes.
  bool writable = true;
  std::string name{};  ///< For messages. Default: the number of its argument.
};

/// The value of one parameter.
struct Argument {
  std::vector<std::byte> bytes{};
  std::optional<Buffer> buffer{};
  std::int64_t offset = 0;

  /// A pointer to `offset` bytes into the buffer, all of which the kernel may touch.
  [[nodiscard]] static Argument pointer(Buffer buffer, std::int64_t offset = 0) {
    return {.buffer = std::move(buffer), .offset = offset};
  }
  template <typename T>
  [[nodiscard]] static Argument pointer(std::span<T> elements) {
    return pointer({.data = elements.data(), .size = elements.size_bytes(), .writable = !std::is_const_v<T>});
  }
  /// A number or a struct. What its pointers point to must be among `Launch::buffers`.
  template <typename T>
    requires std::is_trivially_copyable_v<T>
  [[nodiscard]] static Argument value(const T& value) {
    const std::span<const std::byte> raw = std::as_bytes(std::span(&value, 1));
    return {.bytes = {raw.begin(), raw.end()}};
  }
};

struct Extent {
  std::int64_t x = 1;
  std::int64_t y = 1;
  std::int64_t z = 1;

  [[nodiscard]] constexpr std::int64_t count() const { return x * y * z; }
  friend constexpr bool operator==(const Extent&, const Extent&) = default;
};

struct Launch {
  Extent grid{};  ///< In blocks.
  Extent block{};
  std::int64_t shared = 0;          ///< Bytes of dynamic shared memory.
  std::optional<Extent> cluster{};  ///< Default: what the kernel requires, else one block.
  /// More memory, which the kernel reaches by host addresses in structs, tables or tensor maps.
  std::vector<Buffer> buffers{};
  bool fuse = true;   ///< Whether ptxas may fuse `mul` and `add`. False is `--fmad=false`.
  bool check = true;  ///< Whether to look for races and uninitialised reads. Addresses are always checked.
  std::int64_t max_steps = 200'000'000;  ///< The most warp instructions of one block.
  int threads = 0;                       ///< 0: one for each processor that the process may use.
};

/// A reason why a GPU may give other bits than this run did.
struct Dependence {
  enum class Cause : std::uint8_t { fusion, approximation, atomic_order };

  Cause cause = Cause::fusion;
  std::string place{};  ///< `file:line` of the source, or else the line of the PTX.
  std::string instruction{};
};

/// `fusion`, `approximate` or `atomic-order`.
[[nodiscard]] std::string_view to_string(Dependence::Cause cause);

struct Run {
  std::vector<Dependence> dependences{};
  /// The matrix units and approximate functions that ran, each with its evidence.
  std::vector<std::string> evidence{};
  std::string output{};    ///< What the kernel printed, in the order of its blocks.
  std::int64_t steps = 0;  ///< Warp instructions.

  /// `certain`, or the causes with commas between them.
  [[nodiscard]] std::string grade() const;
};

struct Entry {
  struct Parameter {
    std::string name{};
    std::string type{};    ///< As PTX spells it, such as `u64`. A struct is an array of `b8`.
    std::size_t size = 0;  ///< In bytes.
  };

  std::string name{};
  std::vector<Parameter> parameters{};
};

/// Decoded PTX. Its `.global` variables keep their values between launches, and copies share them.
class Module {
 public:
  /// Throws InputError, naming the spelling and its line, for anything that cannot be run on `arch`.
  Module(std::string_view text, std::string_view arch);

  [[nodiscard]] const std::vector<Entry>& entries() const;
  /// By its name, or by its name in C++ if only one has that. An empty name stands for the only entry.
  [[nodiscard]] const Entry& entry(std::string_view name) const;

  /// Throws KernelError at a fault, with the buffers partly written, or InputError for a bad launch.
  // NOLINTNEXTLINE(modernize-use-nodiscard): the results are in the buffers.
  Run launch(std::string_view name, const std::vector<Argument>& arguments, const Launch& launch) const;

 private:
  struct Loaded;
  std::shared_ptr<const Loaded> loaded_;
};

}  // namespace lastbit::ptx
