#include "ptx/scalar/uneven_sums.hpp"

#include <algorithm>

namespace lastbit::ptx {
namespace uneven_sums {

bool is_spelled(const Instruction& instruction, std::string_view start) {
  return instruction.statement != nullptr && instruction.statement->spelling.starts_with(start);
}

bool is_butterfly(const Instruction& instruction) { return is_spelled(instruction, "shfl.sync.bfly"); }

// It looks at the program alone, so what it finds serves every block.
class Butterflies : public Extension {
 public:
  void reset() override {}

  struct Reduction {
    std::uint64_t span = 0;  // The bits of a lane's number over which the stored value was reduced.
    bool is_fused = false;
  };

  Reduction stored_by(const Program& program, std::uint32_t store) {
    if (const auto found = spans_.find(store); found != spans_.end()) return found->second;
    if (writers_.empty()) {
      writers_.resize(program.rows);
      for (const Instruction& instruction : program.code) {
        for (const Reg reg : instruction.writes) writers_[reg.row].push_back(&instruction);
      }
    }
    const auto computes = [](const Instruction& one) { return !is_spelled(one, "ld"); };
    const auto copies = [](const Instruction& one) { return is_spelled(one, "mov"); };
    std::uint64_t span = 0;
    bool is_fused = false;
    for (const Instruction* source : sources_of(program.code[store], computes)) {
      if (is_butterfly(*source) && source->statement->operands[2].kind == Operand::Kind::integer)
        span |= source->statement->operands[2].value;
      if (is_fused || !is_spelled(*source, "fma")) continue;
      is_fused = std::ranges::any_of(sources_of(*source, copies),
                                     [](const Instruction* one) { return is_butterfly(*one); });
    }
    return spans_[store] = {span, is_fused};
  }

 private:
  // The instructions that write what `user` reads, and in turn the sources of those that `goes_on` accepts.
  [[nodiscard]] std::set<const Instruction*> sources_of(const Instruction& user,
                                                        bool (*goes_on)(const Instruction&)) const {
    std::set<const Instruction*> found;
    for (std::vector<const Instruction*> left{&user}; !left.empty();) {
      const Instruction& reader = *left.back();
      left.pop_back();
      for (const Reg reg : reader.reads) {
        for (const Instruction* writer : writers_[reg.row]) {
          if (found.insert(writer).second && goes_on(*writer)) left.push_back(writer);
        }
      }
    }
    return found;
  }

  std::vector<std::vector<const Instruction*>> writers_;  // By row.
  std::map<std::uint32_t, Reduction> spans_;
};

}  // namespace uneven_sums

std::optional<Dependence::Cause> uneven_sum_cause(const Warp& warp, int lane, int other) {
  using namespace uneven_sums;
  const Program& program = *warp.cluster->program;
  const auto [span, is_fused] = warp.cluster->extensions.get<Butterflies>().stored_by(program, warp.at);
  if ((static_cast<std::uint64_t>(lane ^ other) & ~span) != 0) return std::nullopt;
  if (is_fused) return Dependence::Cause::fusion;
  // Triton's users cannot store to shared memory, so there the compiler has meant it, whatever the rule.
  const bool by_triton =
      is_spelled(program.code[warp.at], "st.shared") && program.syntax->variables.contains("global_smem");
  return by_triton ? std::optional(Dependence::Cause::atomic_order) : std::nullopt;
}

}  // namespace lastbit::ptx
