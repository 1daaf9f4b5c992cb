// One entry and all that it calls, decoded into handlers.
#pragma once

#include <bit>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "isa/gpus.hpp"
#include "ptx/text/syntax.hpp"

namespace lastbit::ptx {

struct Warp;

inline constexpr int warp_size = 32;
/// One bit for each lane.
using Mask = std::uint32_t;
inline constexpr Mask all_lanes = ~Mask{0};

constexpr Mask bit_of(int lane) { return Mask{1} << lane; }
constexpr bool has_lane(Mask lanes, int lane) { return ((lanes >> lane) & 1) != 0; }
constexpr int first_lane(Mask lanes) { return std::countr_zero(lanes); }

/// For `for (const int lane : Lanes{mask})`.
struct Lanes {
  Mask left = 0;

  [[nodiscard]] constexpr Lanes begin() const { return *this; }
  [[nodiscard]] static constexpr Lanes end() { return {}; }
  constexpr int operator*() const { return first_lane(left); }
  constexpr void operator++() { left &= left - 1; }
  friend constexpr bool operator==(Lanes, Lanes) = default;
};

/// A register of all 32 lanes. Immediates, special registers and the addresses of variables are such, too.
struct Reg {
  std::uint32_t row = 0;  ///< Row 0 is always zero. A register of 64 bits takes two rows.
  std::uint8_t bits = 32;
  bool negated = false;  ///< For a predicate that is read.

  [[nodiscard]] constexpr bool is_wide() const { return bits > 32; }
};

/// `[base + offset]`.
struct Address {
  Reg base{};
  std::int64_t offset = 0;
  Space space = Space::generic;  ///< That of the variable, if it names one.
};

/// Runs an instruction on the `active` lanes, of which there is at least one. Returns those that must wait;
/// it is called again for them, perhaps together with lanes that arrive later.
using Handler = std::function<Mask(Warp& warp, Mask active)>;

/// How a value that must not be used, such as one from unwritten memory, passes from operands to results.
enum class Taint : std::uint8_t {
  any,      ///< From any operand of the same lane.
  all,      ///< Only if all that vary have it, since the instruction may mask the bad bits.
  product,  ///< As `any`, but the first two are integer factors, and a sound zero clears the other.
  cleared,  ///< Never.
  custom,   ///< The handler sees to it.
};

struct Instruction {
  enum class Control : std::uint8_t {
    none,
    branch,    ///< To `target`, after the handler if there is one.
    computed,  ///< The handler sets each lane's `Warp::pc`.
    exit,
  };

  Handler run{};
  Control control = Control::none;
  Taint taint = Taint::any;
  bool guarded = false;
  bool aligned = false;     ///< It waits until every lane that has not exited is here.
  bool own_queued = false;  ///< The handler settles its queued registers itself, or leaves them queued.
  bool settles = false;     ///< One of its registers may be queued.
  bool computes = false;    ///< It does more with its operands than move their bits.
  bool peeks = false;       ///< A plain load that counts as atomic; see peeks.hpp.
  Reg guard{};
  /// In a function that is not the user's, the register that tells where it was called. Else row 0.
  Reg return_to{};
  std::uint32_t target = 0;
  std::vector<Reg> reads{};  ///< Without constants.
  std::vector<Reg> writes{};
  std::vector<Reg> addresses{};  ///< Those of `reads` whose taint is a fault.
  const Statement* statement = nullptr;
  std::string evidence{};
};

/// A row that is filled when a block starts, and never written.
struct Preset {
  enum class Kind : std::uint8_t { constant, special, shared, dynamic_shared };

  Reg reg{};
  Kind kind = Kind::constant;
  std::uint64_t value = 0;  ///< The constant, the index of the special register, or an offset.
};

/// No block's shared memory has a lower address, so a null pointer is a fault.
inline constexpr std::uint32_t shared_start = 1024;

/// In the space `.param`, an entry's parameters start here. Lower addresses are those of functions, in local
/// memory.
inline constexpr std::uint32_t parameter_start = 1 << 30;

enum class LocalByte : std::uint8_t { written, unwritten, tainted, gap };

struct Program {
  struct Array {
    std::uint32_t start = 0;
    std::uint32_t size = 0;
    std::string name{};
  };

  struct Parameter {
    std::uint32_t offset = 0;
    std::uint32_t size = 0;
  };

  const Syntax* syntax = nullptr;
  const Function* entry = nullptr;
  const internal::Gpu* gpu = nullptr;
  std::vector<Instruction> code{};
  std::uint32_t start = 0;
  std::uint32_t rows = 0;
  std::vector<bool> is_read{};  ///< By row: whether any instruction reads it.
  std::vector<Preset> presets{};
  std::vector<Parameter> parameters{};
  std::uint32_t parameter_bytes = 0;
  std::uint32_t static_shared_bytes = 0;  ///< As a GPU counts them.
  std::vector<Array> shared_arrays{};     ///< In order, with gaps that catch an overrun.
  std::vector<LocalByte> local_map{};     ///< How each byte of a thread's local memory starts.
  bool has_grid_barrier = false;

  /// Where another shared array may start. Kernels count on more alignment than they declare, and Triton's
  /// swizzles on this much.
  [[nodiscard]] std::uint32_t next_shared_start() const {
    constexpr std::uint32_t align = 1024;
    constexpr std::uint32_t least_gap = 512;
    if (shared_arrays.empty()) return shared_start;
    return (shared_arrays.back().start + shared_arrays.back().size + least_gap + align - 1) / align * align;
  }
  [[nodiscard]] std::string place_of(std::uint32_t pc) const { return syntax->place_of(*code[pc].statement); }
};

}  // namespace lastbit::ptx
