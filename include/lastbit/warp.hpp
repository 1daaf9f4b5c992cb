// Matrix instructions on the registers of a warp's lanes, and their fragment layouts. See docs/warp.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lastbit/unit.hpp"

namespace lastbit {

/// Where one operand of an instruction lies, for D[m,n] = A[m,k] B[k,n] + C[m,n].
struct Layout {
  struct Place {
    int lane = 0;
    int element = 0;  ///< Its index in the lane's fragment.
    int reg = 0;
    int bit = 0;    ///< Its lowest bit in that register. An f64 goes on into the next.
    int block = 0;  ///< Which of the instruction's independent products.
    int row = 0;
    int column = 0;
  };

  std::string operand{};
  int lanes = 0;
  int registers = 0;  ///< For each lane, of 32 bits. On Intel, for all lanes together, of 512 bits.
  int bits = 0;       ///< The width of one element's container.
  int blocks = 1;
  int rows = 0;
  int columns = 0;
  int span = 1;  ///< How many k a place stands for: a group of sparse A or of E, or the block of a scale.
  std::vector<Place> places{};  ///< By lane, then by element. A matrix element may have several.
  Evidence evidence{};
};

/// `operand` is `A`, `B`, `C`, `D`, `E` (sparsity metadata), `SFA` or `SFB` (scales). `wave` is 32 or 64 on
/// RDNA; 0 is the architecture's default. Throws InputError if the architecture lacks the instruction.
[[nodiscard]] Layout layout(std::string_view arch, std::string_view instruction, std::string_view operand,
                            int wave = 0);

/// One operand of every lane, lane by lane: register r of lane l is at `l * registers + r`.
using Registers = std::span<const std::uint32_t>;

/// What an instruction does not take stays empty.
struct MmaOperands {
  struct Scales {
    Registers registers{};
    int byte_id = 0;
    int thread_id = 0;
  };

  Registers a{};
  Registers b{};
  Registers c{};  ///< Empty for zeros, which is also what `wgmma` does with scale-d false.

  Registers metadata{};
  int sparsity_selector = 0;

  Scales scale_a{};
  Scales scale_b{};

  /// `wgmma` reads B, and A unless it is in registers, from here. Addresses count from its start.
  std::span<const std::byte> shared{};
  std::optional<std::uint64_t> a_descriptor{};
  std::optional<std::uint64_t> b_descriptor{};
  bool transpose_a = false;  ///< imm-trans-a: the tile is M-major.
  bool transpose_b = false;
  bool negate_a = false;  ///< imm-scale-a is -1.
  bool negate_b = false;
};

/// `mma.sync`, `mma.sp`, `wgmma`, MFMA or WMMA. Make it once: it is cheap to copy and to execute, on any
/// thread.
class MmaInstruction {
 public:
  /// Takes the vendor's spelling, such as `mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32` or
  /// `v_mfma_f32_32x32x8_f16`. Throws InputError if it is illegal on `arch`, or its arithmetic is unknown.
  MmaInstruction(std::string_view arch, std::string_view instruction, int wave = 0);

  [[nodiscard]] const UnitInfo& unit() const;
  /// 32, 64, or 128 for `wgmma`.
  [[nodiscard]] int lanes() const;
  /// Throws InputError if that operand is never in registers.
  [[nodiscard]] const Layout& layout(std::string_view operand) const;

  /// `d` may be the same registers as any operand. Throws InputError, and leaves `d` alone, for a wrong
  /// register count, selector, descriptor or metadata.
  void execute(const MmaOperands& operands, std::span<std::uint32_t> d) const;

 private:
  struct Plan;
  std::shared_ptr<const Plan> plan_;
};

/// `ldmatrix`, `stmatrix` or `movmatrix`, on 8x8 matrices of 16-bit elements and 32 lanes.
class MoveInstruction {
 public:
  enum class Kind : std::uint8_t { load, store, transpose };

  /// Takes PTX, such as `ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16`.
  MoveInstruction(std::string_view arch, std::string_view instruction);

  [[nodiscard]] Kind kind() const { return kind_; }
  /// For each lane: one for each matrix.
  [[nodiscard]] int registers() const { return matrices_; }
  /// `block` is the matrix. Lane `8 * block + row` gives the address of a row.
  [[nodiscard]] Layout layout() const;

  /// `addresses` has each lane's byte offset into `shared`. The first `8 * registers()` are used. Throws
  /// InputError, naming the lane, if one of those (on sm75, any) is outside `shared` or not aligned to 16
  /// bytes. Stores to one row from several lanes are a race, which is not detected.
  void load(std::span<const std::byte> shared, Registers addresses, std::span<std::uint32_t> d) const;
  void store(std::span<std::byte> shared, Registers addresses, Registers a) const;
  void transpose(Registers a, std::span<std::uint32_t> d) const;

 private:
  Kind kind_ = Kind::load;
  int matrices_ = 1;
  int addressing_lanes_ = 0;
  bool transposed_ = false;
};

}  // namespace lastbit
