// The probes of a product. Folders on disk depend on them: a change needs a new version in folder.cpp, and
// the old plan must stay readable.
//
// Every sum has terms of one sign, all whole numbers, and a total of at most `largest_sum`, or is one power
// of two. So each partial sum is exact too, in any order and on any unit.
#pragma once

#include "hunt/probe/probe_set.hpp"
#include "hunt/probe/wiring.hpp"

namespace lastbit::internal::probing {

struct Fill {
  enum class Kind : std::uint8_t {
    constant,
    digit,  ///< At this place: of the line in the gate, and of the flat index in the coded operand.
    coin,   ///< 0 or 1, from this seed.
  };
  Kind kind = Kind::constant;
  int value = 1;
};

struct Call {
  int wiring = 0;
  /// The terms that are on in the gate: those of this round, or else a range in every line.
  int round = -1;
  std::int64_t first = 0;
  std::int64_t end = 0;
  std::int64_t step = 1;
  Fill gate{};
  Fill coded{};
  int scale = -1;  ///< The operand whose scales are 2^digit of their flat index plus 1. All others are 1.
  int scale_place = 0;
};

/// One term is on in each line. The first call counts it. The digits follow: those of the gate and of the
/// coded operand, or those of the scales of A and of B.
struct Round {
  int wiring = 0;
  std::int64_t number = 0;
  bool of_scales = false;
  int first_call = 0;
};

/// A run of terms. The first call counts them, and `checks` more sum coins.
struct Window {
  std::int64_t first = 0;
  std::int64_t end = 0;
  int first_call = 0;
};

/// A call that is the first of round 0, with one operand multiplied by a factor.
struct Multiple {
  int side = 0;
  int factor = 0;
  int call = 0;
};

class Plan {
 public:
  /// The first calls. The very first only clears what came before. A comb is terms from all over the sum.
  enum Opening : std::uint8_t {
    zeros = 1,
    zeros_again,
    gate_alone,
    coded_alone,
    coded_alone_again,
    gate_alone_again,
    comb,
    zeros_after_comb,
    even_teeth,
    odd_teeth,
    round_alone,  ///< The gate of round 0, by zeros.
  };

  explicit Plan(const ProbeOptions& options);

  /// A GEMM has two, since an operand that is misread hides most when it is the gate.
  std::vector<Wiring> wirings{};
  std::vector<std::array<Code, 2>> codes{};  ///< For each wiring: of the gate's lines and of coded elements.
  std::vector<std::int64_t> round_counts{};  ///< For each wiring.
  std::vector<Side> scales{};
  std::vector<Code> scale_codes{};
  std::int64_t scale_block = 0;
  int largest_sum = 0;
  int checks = 0;
  std::vector<Call> calls{};
  std::vector<Multiple> multiples{};
  std::vector<Window> windows{};
  std::vector<Round> rounds{};

  [[nodiscard]] const Wiring& wiring() const { return wirings[0]; }
  [[nodiscard]] const Side& output() const { return wiring().sides[output_side]; }
  /// The call in which this operand is all ones and the other all zeros.
  [[nodiscard]] int alone(int side) const { return side == wiring().gate ? gate_alone : coded_alone; }
  /// The relative error that rounding may leave in the inexact outputs of a faulty kernel.
  [[nodiscard]] float slack() const { return 2.0F / static_cast<float>(largest_sum); }

  [[nodiscard]] std::int64_t term_of(const Round& round, std::int64_t line) const;
  /// For each output, the coded element that its term of this round has. -1 in the padding.
  [[nodiscard]] std::vector<std::int32_t> partners(const Round& round) const;
  [[nodiscard]] int gate_value(const Call& call, std::int64_t line, std::int64_t element) const;
  [[nodiscard]] int coded_value(const Call& call, std::int64_t element) const;
  /// The flat index of the scale that this operand has for an output and a term.
  [[nodiscard]] std::int64_t scale_index(int side, std::int64_t output, std::int64_t term) const;

  [[nodiscard]] std::vector<Tensor> inputs(const Call& call) const;
  [[nodiscard]] Answer right_answer(const Call& call) const;

 private:
  void add_scales(const ProbeOptions& options, const Format& out);
  void add_opening();
  void add_multiples(const Format& out);
  void add_windows();
  void add_rounds(int which, std::int64_t budget);
  void add_scale_rounds();
  [[nodiscard]] Answer gemm_range_answer(const Call& call) const;
  template <typename Visit>
  void for_each_on(const Call& call, const Visit& visit) const;

  std::int64_t term_step_ = 1;
};

}  // namespace lastbit::internal::probing
