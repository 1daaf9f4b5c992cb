#include "ptx/linker.hpp"

#include <algorithm>
#include <charconv>

#include "ptx/decoder.hpp"
#include "ptx/peeks.hpp"
#include "ptx/special.hpp"
#include "support/integer.hpp"
#include "support/text.hpp"

namespace lastbit::ptx {
namespace {

using internal::printable;

// `%r12` is number 12 of `%r<20>`, or number 2 of `%r1<5>`.
std::pair<const Variable*, std::uint64_t> find_in_ranges(const Scope& scope, std::string_view name) {
  if (scope.ranges.empty()) return {};
  for (std::size_t length = name.find_last_not_of("0123456789") + 1; length < name.size(); ++length) {
    const auto found = scope.ranges.find(name.substr(0, length));
    if (found == scope.ranges.end()) continue;
    std::uint64_t number = 0;
    if (std::from_chars(name.data() + length, name.data() + name.size(), number).ec == std::errc{} &&
        number < found->second.range)
      return {&found->second, number};
  }
  return {};
}

void spend(std::size_t& budget, std::size_t instructions) {
  if (instructions > budget)
    fail("the entries and what they call have more than {} instructions",
         internal::grouped(limits::instructions));
  budget -= instructions;
}

// Null unless it calls a function of the module by name.
const Function* function_called(const Syntax& syntax, const Statement& statement,
                                bool& calls_through_pointers) {
  if (!statement.spelling.starts_with("call")) return nullptr;
  const auto name = std::ranges::find(statement.operands, Operand::Kind::name, &Operand::kind);
  if (name == statement.operands.end()) return nullptr;
  const auto found = syntax.functions.find(name->name);
  calls_through_pointers |= found == syntax.functions.end();
  return found == syntax.functions.end() || found->second.is_entry || !found->second.is_defined
             ? nullptr
             : &found->second;
}

// Returns its offset.
std::uint32_t append(const Variable& variable, std::uint32_t& used, std::uint64_t limit) {
  const auto start =
      static_cast<std::uint64_t>(internal::round_up(used, static_cast<std::int64_t>(variable.align)));
  if (start + variable.size > limit)
    fail("'{}' of line {} does not fit in the {} bytes of its space", printable(variable.name), variable.line,
         limit);
  used = static_cast<std::uint32_t>(start + variable.size);
  return static_cast<std::uint32_t>(start);
}

// C++ turns `tile` into `_ZZ6kernelPfE4tile`, and a second of that name into `_ZZ6kernelPfE4tile_0`.
std::string_view name_in_source(std::string_view name) {
  for (std::size_t at = name.find('E'); name.starts_with("_ZZ") && at != std::string_view::npos;
       at = name.find('E', at + 1)) {
    std::size_t length = 0;
    const char* start = std::from_chars(name.data() + at + 1, name.data() + name.size(), length).ptr;
    const std::string_view rest = name.substr(start - name.data());
    if (length != 0 && length <= rest.size() &&
        (length == rest.size() || (length + 2 == rest.size() && rest[length] == '_')))
      return rest.substr(0, length);
  }
  return name;
}

void mark_settling(Program& program) {
  std::vector<bool> is_queued(program.rows);
  for (const Instruction& instruction : program.code) {
    if (!instruction.own_queued) continue;
    for (const Reg reg : instruction.writes) is_queued[reg.row] = true;
  }
  const auto has_queued = [&](const std::vector<Reg>& registers) {
    return std::ranges::any_of(registers, [&](Reg reg) { return is_queued[reg.row]; });
  };
  for (Instruction& instruction : program.code)
    instruction.settles =
        !instruction.own_queued && (has_queued(instruction.reads) || has_queued(instruction.writes));
}

}  // namespace

Linker::Linker(const Syntax& syntax, const Variables& variables, const internal::Gpu& gpu,
               std::size_t& budget)
    : syntax_(syntax),
      variables_(variables),
      budget_(budget),
      program_{.syntax = &syntax, .gpu = &gpu, .rows = 2} {}

// Returns whether the function, or one that it leads to, is called while it runs.
bool Linker::find_recursion(const Function& function, int depth) {
  // It counts as such while its callees are looked at, which is just right for one that calls it back.
  const auto [known, is_new] = leads_to_recursion_.try_emplace(&function, true);
  if (!is_new) return known->second;
  if (depth == limits::nesting)
    fail("line {} of the PTX: calls nest more than {} deep", function.line, limits::nesting);
  bool recurses = false;
  for (const Statement& statement : function.body) {
    if (const Function* callee = function_called(syntax_, statement, calls_through_pointers_))
      recurses |= find_recursion(*callee, depth + 1);
  }
  return known->second = recurses;
}

std::optional<Linker::Copy> Linker::called_from(Copy caller, const Function& function) const {
  if (!leads_to_recursion_.at(&function)) return Copy{&function};
  return caller.level == limits::nesting ? std::nullopt : std::optional(Copy{&function, caller.level + 1});
}

// Callees come first. The lanes at the lowest address run first, so those in a call catch up with the rest.
void Linker::order(Copy copy) {
  if (!frames_.try_emplace(copy).second) return;
  spend(budget_, copy.function->body.size());
  for (const Statement& statement : copy.function->body) {
    const Function* function = function_called(syntax_, statement, calls_through_pointers_);
    if (const auto callee = function == nullptr ? std::nullopt : called_from(copy, *function)) order(*callee);
  }
  if (!copy.function->is_entry) copies_.push_back(copy);
}

std::uint32_t Linker::place_local(const Variable& variable, int level) {
  const auto [at, is_new] = offsets_.try_emplace({&variable, level});
  if (!is_new) return at->second;
  // nvcc joins all of a function's arrays in one variable. The others are parameters.
  const bool is_array = variable.space == Space::local;
  const std::uint32_t gap = is_array ? 32 : 0;
  std::vector<LocalByte>& map = program_.local_map;
  auto used = static_cast<std::uint32_t>(map.size() + gap);
  at->second = append(variable, used, limits::local_bytes);
  map.resize(at->second, LocalByte::gap);
  map.resize(used, is_array ? LocalByte::unwritten : LocalByte::written);
  map.resize(used + gap, LocalByte::gap);
  return at->second;
}

std::uint32_t Linker::place_shared(const Variable& variable) {
  // With more gaps, an address might not fit the descriptor of a matrix.
  constexpr std::size_t most_arrays = 16;
  const auto [at, is_new] = offsets_.try_emplace({&variable, 0});
  if (!is_new) return at->second;
  append(variable, program_.static_shared_bytes, program_.gpu->shared_kib * 1024);
  std::vector<Program::Array>& arrays = program_.shared_arrays;
  if (arrays.size() < most_arrays) {
    arrays.push_back({program_.next_shared_start(), 0,
                      fmt::format("shared {}", printable(name_in_source(variable.name)))});
  } else {
    arrays.back().name = "the last shared arrays";
  }
  return at->second =
             arrays.back().start + append(variable, arrays.back().size, program_.gpu->shared_kib * 1024);
}

void Linker::lay_out_parameters() {
  for (const std::string& name : program_.entry->parameters) {
    const Variable& parameter = program_.entry->scopes[0].variables.at(name);
    const std::uint32_t offset = append(parameter, program_.parameter_bytes, limits::parameter_bytes);
    offsets_[{&parameter, 0}] = offset;
    program_.parameters.push_back({.offset = offset, .size = static_cast<std::uint32_t>(parameter.size)});
  }
}

Program Linker::link(const Function& entry) && {
  program_.entry = &entry;
  lay_out_parameters();
  find_recursion(entry, 0);
  order({&entry});
  if (calls_through_pointers_) {
    for (const Function* function : variables_.pointed_to()) {
      if (function->is_entry || !function->is_defined) continue;
      pointed_to_.push_back(function);
      find_recursion(*function, 0);
      order({function});
    }
  }
  copies_.push_back({&entry});
  std::size_t size = 0;
  for (const Copy copy : copies_) {
    Frame& frame = frames_.at(copy);
    frame = {.start = static_cast<std::uint32_t>(size), .return_to = new_register(32)};
    for (std::size_t i = 0; i < copy.function->results.size(); ++i)
      frame.result_places.push_back(new_register(32));
    size += copy.function->body.size();
  }
  program_.start = frames_.at({&entry}).start;
  program_.code.resize(size);
  std::vector<bool> starts_run(size);
  for (const Copy copy : copies_) {
    function_ = copy.function;
    level_ = copy.level;
    starts_run[pc_] = true;
    for (const Scope& scope : function_->scopes) {
      for (const auto& [name, index] : scope.labels) starts_run[pc_ + index] = true;
    }
    for (const Statement& statement : function_->body) {
      decode(statement, program_.code[pc_]);
      ++pc_;
    }
  }
  fuse_products(*this, program_.code, starts_run);
  mark_peeks(program_);
  mark_settling(program_);
  program_.is_read.resize(program_.rows);
  for (const Instruction& instruction : program_.code) {
    for (const Reg reg : instruction.reads) program_.is_read[reg.row] = true;
  }
  program_.has_grid_barrier = std::ranges::any_of(program_.presets, [](const Preset& preset) {
    return preset.kind == Preset::Kind::special && needs_workspace(static_cast<std::uint32_t>(preset.value));
  });
  return std::move(program_);
}

void Linker::decode(const Statement& statement, Instruction& instruction) {
  scope_ = statement.scope;
  instruction.statement = &statement;
  if (!function_->is_entry && !syntax_.is_users(statement))
    instruction.return_to = frames_.at(current()).return_to;
  try {
    Decoder decoder(*this, statement, instruction);
    decode_instruction(decoder);
    decoder.finish();
    instruction.computes = !internal::is_listed(decoder.opcode(), "mov cvt prmt bfi bfe and or shl shr shf");
  } catch (const InputError& error) {
    fail("line {} of the PTX{}: cannot run '{}': {}", statement.line,
         statement.source < 0 ? "" : fmt::format(", from {}", syntax_.place_of(statement)),
         printable(statement.spelling, 200), error.what());
  }
}

Reg Linker::new_register(int bits) {
  const Reg reg{.row = program_.rows, .bits = static_cast<std::uint8_t>(bits)};
  program_.rows += std::max(bits / 32, 1);
  if (program_.rows > limits::register_rows)
    fail("the kernel has more than {} registers of 32 bits", internal::grouped(limits::register_rows));
  return reg;
}

Reg Linker::preset(Preset::Kind kind, std::uint64_t value, int bits) {
  const int stored = bits > 32 ? 64 : 32;
  if (kind == Preset::Kind::constant && stored == 32) value = static_cast<std::uint32_t>(value);
  const auto [at, is_new] = presets_.try_emplace({kind, value, stored});
  if (is_new) {
    at->second = new_register(stored);
    program_.presets.push_back({.reg = at->second, .kind = kind, .value = value});
  }
  return {.row = at->second.row, .bits = static_cast<std::uint8_t>(bits)};
}

Reg Linker::register_of(const Variable& variable, int level, std::uint64_t element) {
  const auto [at, is_new] = registers_.try_emplace({&variable, element, level});
  if (is_new) at->second = new_register(variable.type.bits);
  return at->second;
}

std::vector<Reg> Linker::registers(std::string_view name) {
  const std::string_view whole = name.substr(0, name.find('.'));
  const Variable* variable = nullptr;
  std::uint64_t number = 0;
  for (int at = scope_; at >= 0 && variable == nullptr; at = function_->scopes[at].parent) {
    const Scope& scope = function_->scopes[at];
    if (const auto found = scope.variables.find(whole); found != scope.variables.end()) {
      variable = &found->second;
    } else {
      std::tie(variable, number) = find_in_ranges(scope, whole);
    }
  }
  if (variable == nullptr || variable->space != Space::reg) return {};
  std::vector<Reg> elements;
  elements.reserve(variable->vector);
  for (int i = 0; i < variable->vector; ++i)
    elements.push_back(register_of(*variable, level_, number * 4 + i));
  if (whole.size() == name.size()) return elements;
  const std::size_t element = name.size() == whole.size() + 2 ? std::string_view("xyzwrgba").find(name.back())
                                                              : std::string_view::npos;
  if (element == std::string_view::npos || variable->vector == 1 || element % 4 >= elements.size())
    fail("'{}' is no element of a vector", printable(name));
  return {elements[element % 4]};
}

const Variable* Linker::find_variable(std::string_view name) const {
  for (int at = scope_; at >= 0; at = function_->scopes[at].parent) {
    const auto& variables = function_->scopes[at].variables;
    if (const auto found = variables.find(name); found != variables.end()) return &found->second;
  }
  const auto found = syntax_.variables.find(name);
  return found == syntax_.variables.end() ? nullptr : &found->second;
}

Linker::Symbol Linker::symbol_of(const Variable& variable, int bits, int level) {
  using Kind = Preset::Kind;
  Symbol symbol{.space = variable.space, .size = variable.size};
  const auto& of_entry = program_.entry->scopes[0].variables;
  const auto parameter = of_entry.find(variable.name);
  symbol.of_entry = parameter != of_entry.end() && &parameter->second == &variable;
  const bool is_far = variable.space == Space::global || variable.space == Space::constant;
  if (is_far && bits < 64) fail("the address of '{}' needs 64 bits", printable(variable.name));
  if (symbol.of_entry) {
    symbol.offset = offsets_.at({&variable, 0});
    symbol.address = preset(Kind::constant, parameter_start + symbol.offset, bits);
  } else if (is_far) {
    symbol.address = preset(Kind::constant, variables_.address_of(variable), bits);
  } else if (variable.space != Space::shared) {
    symbol.offset = place_local(variable, level);
    symbol.address = preset(Kind::constant, symbol.offset, bits);
  } else if (variable.is_extern || variable.size == 0) {
    symbol.address = preset(Kind::dynamic_shared, 0, bits);
  } else {
    symbol.address = preset(Kind::shared, place_shared(variable), bits);
  }
  return symbol;
}

std::optional<Linker::Symbol> Linker::symbol(std::string_view name, int bits) {
  if (const Variable* variable = find_variable(name)) {
    return variable->space == Space::reg ? std::nullopt : std::optional(symbol_of(*variable, bits, level_));
  }
  const auto function = syntax_.functions.find(name);
  if (function == syntax_.functions.end()) return std::nullopt;
  return Symbol{.address = preset(Preset::Kind::constant, function_address(function->second), bits)};
}

std::uint32_t Linker::label(std::string_view name) const {
  for (int at = scope_; at >= 0; at = function_->scopes[at].parent) {
    const auto& labels = function_->scopes[at].labels;
    if (const auto found = labels.find(name); found != labels.end())
      return frames_.at(current()).start + static_cast<std::uint32_t>(found->second);
  }
  fail("there is no label '{}'", printable(name));
}

std::vector<std::uint32_t> Linker::branch_targets(std::string_view name) const {
  for (int at = scope_; at >= 0; at = function_->scopes[at].parent) {
    const auto& lists = function_->scopes[at].branch_targets;
    const auto found = lists.find(name);
    if (found == lists.end()) continue;
    spend(budget_, found->second.size());
    std::vector<std::uint32_t> targets;
    targets.reserve(found->second.size());
    for (const std::string& target : found->second) targets.push_back(label(target));
    return targets;
  }
  fail("there are no branch targets '{}'", printable(name));
}

}  // namespace lastbit::ptx
