// What the vendor's spelling of a matrix instruction says about its operands.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "isa/gpus.hpp"
#include "isa/words.hpp"

namespace lastbit::internal {

struct WarpForm {
  enum class Family : std::uint8_t { mma, wgmma, cdna, rdna3, rdna4, dpas };

  Family family = Family::mma;
  std::string arch{};
  std::string name{};  ///< Without AMD's modifiers.
  int lanes = 32;
  int m = 0;
  int n = 0;
  int k = 0;
  int blocks = 1;  ///< Independent products.
  Format a{};
  Format b{};
  Format c{};
  Format d{};
  int input_bits = 0;  ///< The container of an element of A or B.

  bool a_by_columns = false;  ///< `.col`, which f16 m8n8k4 alone has for A,
  bool b_by_rows = false;     ///< and `.row` for B.
  bool high_half = false;     ///< RDNA3's `op_sel`: a 16-bit C and D lie in bits 31:16.
  bool clamp = false;         ///< AMD's spelling of `.satfinite`.

  bool sparse = false;
  bool ordered_metadata = false;

  bool has_kind = false;  ///< It spells a `.kind::`.
  int scales = 0;         ///< For each row of A.
  Format scale{};

  /// How many k share four bits of metadata. A stores half of them.
  [[nodiscard]] int group() const { return input_bits == 32 ? 2 : input_bits == 4 && !is_amd() ? 8 : 4; }
  [[nodiscard]] int stored_k() const { return sparse ? k / 2 : k; }
  [[nodiscard]] bool is_amd() const {
    return family == Family::cdna || family == Family::rdna3 || family == Family::rdna4;
  }
};

/// The strict mode: only what the vendor's assembler takes. Throws InputError, saying what there is instead,
/// if the architecture has no such instruction.
[[nodiscard]] WarpForm parse_matrix_form(std::string_view arch, std::string_view instruction, int wave);

/// The instructions of an architecture. Of those in PTX that differ only in signs, in the choice among fp8,
/// fp6 and fp4, in modifiers or in N, one stands for all.
[[nodiscard]] std::vector<std::string> matrix_instructions(std::string_view arch);

// Each vendor's part of the above.
[[nodiscard]] WarpForm parse_ptx_matrix(const Gpu& gpu, std::string_view instruction);
[[nodiscard]] std::vector<std::string> ptx_matrix_instructions(const Gpu& gpu);
[[nodiscard]] WarpForm parse_amd_matrix(const Gpu& gpu, std::string_view instruction, int wave);
[[nodiscard]] std::vector<std::string> amd_matrix_instructions(const Gpu& gpu);

}  // namespace lastbit::internal
