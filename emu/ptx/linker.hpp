// Lays out an entry and what it calls, and gives every name its register or address.
#pragma once

#include <map>
#include <optional>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "ptx/program.hpp"
#include "ptx/scalar/fusion.hpp"
#include "ptx/variables.hpp"

namespace lastbit::ptx {

class Linker {
 public:
  /// Registers and local memory have fixed places, so a function that recurses has a copy for each level.
  struct Copy {
    const Function* function = nullptr;
    int level = 0;

    friend auto operator<=>(const Copy&, const Copy&) = default;
  };

  struct Frame {
    std::uint32_t start = 0;
    Reg return_to{};                   ///< 0 while the function is not running.
    std::vector<Reg> result_places{};  ///< Where the caller wants each.
  };

  struct Symbol {
    Space space = Space::generic;
    Reg address{};
    std::uint64_t size = 0;
    std::uint32_t offset = 0;  ///< In local memory, or among the entry's parameters.
    bool of_entry = false;
  };

  /// `budget` is how many more instructions the module may have.
  Linker(const Syntax& syntax, const Variables& variables, const internal::Gpu& gpu, std::size_t& budget);
  [[nodiscard]] Program link(const Function& entry) &&;

  [[nodiscard]] const Program& program() const { return program_; }
  [[nodiscard]] Copy current() const { return {function_, level_}; }
  /// What a call by name reaches from there. Nothing, if that is too deep.
  [[nodiscard]] std::optional<Copy> called_from(Copy caller, const Function& function) const;
  [[nodiscard]] Heap* heap() const { return variables_.heap(); }
  [[nodiscard]] std::uint32_t pc() const { return pc_; }

  /// A declared register in the current scope; for a vector, each of its elements.
  [[nodiscard]] std::vector<Reg> registers(std::string_view name);
  [[nodiscard]] Reg register_of(const Variable& variable, int level, std::uint64_t element = 0);
  /// Of a variable or a function, in `bits` bits.
  [[nodiscard]] std::optional<Symbol> symbol(std::string_view name, int bits);
  [[nodiscard]] Symbol symbol_of(const Variable& variable, int bits, int level = 0);
  [[nodiscard]] Reg preset(Preset::Kind kind, std::uint64_t value, int bits);
  [[nodiscard]] Reg new_register(int bits);
  [[nodiscard]] std::uint32_t label(std::string_view name) const;
  [[nodiscard]] std::vector<std::uint32_t> branch_targets(std::string_view name) const;
  [[nodiscard]] const Frame& frame_of(Copy copy) const { return frames_.at(copy); }
  /// Those that a pointer may lead to.
  [[nodiscard]] const std::vector<const Function*>& pointed_to() const { return pointed_to_; }

  /// The hidden register of `add.cc` and its kin.
  [[nodiscard]] Reg carry() { return carry_ ? *carry_ : carry_.emplace(new_register(32)); }

  /// What `make` gives for this spelling, made once.
  template <typename Value, typename Make>
  std::shared_ptr<const Value> once_for(const std::string& spelling, const Make& make) {
    std::shared_ptr<const void>& known = made_[spelling];
    if (!known) known = std::make_shared<const Value>(make());
    return std::static_pointer_cast<const Value>(known);
  }

  std::vector<FloatStep> float_steps{};

 private:
  bool find_recursion(const Function& function, int depth);
  void order(Copy copy);
  [[nodiscard]] std::uint32_t place_local(const Variable& variable, int level);
  [[nodiscard]] std::uint32_t place_shared(const Variable& variable);
  void lay_out_parameters();
  void decode(const Statement& statement, Instruction& instruction);
  [[nodiscard]] const Variable* find_variable(std::string_view name) const;

  const Syntax& syntax_;
  const Variables& variables_;
  std::size_t& budget_;
  Program program_;
  std::vector<Copy> copies_;
  std::map<const Function*, bool> leads_to_recursion_;
  std::vector<const Function*> pointed_to_;
  bool calls_through_pointers_ = false;
  std::map<Copy, Frame> frames_;
  std::map<std::tuple<const Variable*, std::uint64_t, int>, Reg> registers_;
  std::map<std::tuple<Preset::Kind, std::uint64_t, int>, Reg> presets_;
  std::map<std::pair<const Variable*, int>, std::uint32_t> offsets_;  // By level too.
  std::unordered_map<std::string, std::shared_ptr<const void>> made_;
  std::optional<Reg> carry_;
  const Function* function_ = nullptr;
  int level_ = 0;
  int scope_ = 0;
  std::uint32_t pc_ = 0;
};

/// Throws InputError for an instruction that no family knows.
void decode_instruction(class Decoder& decoder);

}  // namespace lastbit::ptx
