// A matrix in a warp's registers, and the results that the queue still owes to them.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ptx/decoder.hpp"
#include "ptx/matrix/queue.hpp"
#include "ptx/matrix/spoilt.hpp"
#include "ptx/run/machine.hpp"

namespace lastbit::ptx::matrix {

/// Takes `.sync.aligned`, and says that the handler sees to taints.
void decode_aligned(Decoder& decoder);
/// Faults unless all 32 lanes are active.
void require_whole_warp(const Warp& warp, Mask active);
/// Faults unless all lanes have the same value there.
std::uint64_t uniform_value(const Warp& warp, Reg reg, std::string_view what);
/// Refuses an operand that has not `count` registers.
std::vector<Reg> require_count(std::vector<Reg> registers, std::size_t count, std::string_view operand);

/// A predicate, or an immediate that stands for one.
Reg decode_condition(Decoder& decoder, std::size_t index);

[[nodiscard]] std::string evidence_of(const UnitInfo& unit);

struct Fragment {
  std::vector<Reg> registers{};
  std::shared_ptr<const FactorForm> form{};

  [[nodiscard]] const Packing& packing() const { return form->packing; }
  [[nodiscard]] std::size_t register_bytes() const {
    return Warp::row_bytes * (registers[0].is_wide() ? 2 : 1);
  }

  /// Replaces `bytes` with the registers, one after another, having computed any that was queued.
  void read(Warp& warp, std::vector<std::byte>& bytes) const;
  /// The same, but registers that are neighbours already are not copied.
  [[nodiscard]] Factor factor(Warp& warp, std::vector<std::byte>& scratch) const;
  void write(const Warp& warp, const std::byte* bytes) const;

  /// The load to blame, if that element is tainted.
  [[nodiscard]] std::optional<std::uint32_t> taint_of(const Warp& warp, int line, int column) const;
  [[nodiscard]] SpoiltLines spoilt_lines(const Warp& warp) const;
  /// Replaces all taints. A lane's register gets one only if each of its elements has.
  void set_taints(Warp& warp,
                  const std::function<std::optional<std::uint32_t>(int line, int column)>& of) const;
};

/// One object for all instructions that name these registers, so that it is quick to know again.
using SharedFragment = std::shared_ptr<const Fragment>;
[[nodiscard]] SharedFragment shared_fragment(Decoder& decoder, Fragment fragment);

/// What a cluster's matrix instructions share.
struct ClusterQueue : Extension {
  Queue queue;
  std::vector<std::byte> a;  ///< Scratch for the two factors.
  std::vector<std::byte> b;

  /// In a streak of `mma`, no register changes, so a factor's number serves all that name its registers.
  struct Known {
    std::uint64_t streak = 0;
    const Fragment* fragment = nullptr;
    std::uint32_t number = 0;
  };
  std::array<Known, 256> known{};  ///< By the first row.
  std::uint64_t streak = 0;
  std::int64_t next_step = -1;  ///< Of the cluster, should the streak go on.
  const Warp* streak_of = nullptr;

  void reset() override {
    queue.clear();
    streak_of = nullptr;
  }
};

/// D = A B + C, where C and D are in registers.
struct RegisterProduct {
  internal::Instruction instruction{};
  SharedFragment c{};
  SharedFragment d{};

  struct Factors {
    Factor a;
    Factor b;
    SpoiltLines rows{};
    SpoiltLines columns{};
  };

  /// Queues it. Without `adds_c`, C is zero. A later use of D orders `completes` before the warp.
  void issue(Warp& warp, const Factors& factors, bool adds_c = true, Epoch completes = {}) const;
  /// The short way, where C is D and is queued already. Returns false, having done nothing, in other cases.
  [[nodiscard]] bool extend(Warp& warp, const Fragment& a, const Fragment& b) const;
};

}  // namespace lastbit::ptx::matrix
