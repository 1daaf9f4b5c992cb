#include "ptx/linker.hpp"

#include <algorithm>
#include <charconv>

#include "ptx/decoder.hpp"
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

const Operand* callee_of(const Statement& statement) {
  if (!statement.spelling.starts_with("call")) return nullptr;
  const auto found = std::ranges::find(statement.operands, Operand::Kind::name, &Operand::kind);
  return found == statement.operands.end() ? nullptr : &*found;
}

}  // namespace

Linker::Linker(const Syntax& syntax, const Variables& variables, const internal::Gpu& gpu,
               std::size_t& budget)
    : syntax_(syntax),
      variables_(variables),
      budget_(budget),
      program_{.syntax = &syntax, .gpu = &gpu, .rows = 2} {}

// Callees come first. The lanes at the lowest address run first, so those in a call catch up with the rest.
void Linker::order(const Function& function, std::vector<const Function*>& callers) {
  if (!function.is_defined || !frames_.try_emplace(&function).second) return;
  if (callers.size() == limits::nesting)
    fail("line {} of the PTX: calls nest more than {} deep", function.line, limits::nesting);
  callers.push_back(&function);
  for (const Statement& statement : function.body) {
    const Operand* name = callee_of(statement);
    if (name == nullptr) continue;
    const auto callee = syntax_.functions.find(name->name);
    if (callee == syntax_.functions.end()) {
      calls_through_pointers_ = true;
    } else if (std::ranges::count(callers, &callee->second) != 0) {
      fail("line {} of the PTX: the call of '{}' is recursive, which is not supported", statement.line,
           printable(name->name));
    } else if (!callee->second.is_entry) {
      order(callee->second, callers);
    }
  }
  callers.pop_back();
  if (!function.is_entry) functions_.push_back(&function);
}

std::uint32_t Linker::offset_of(const Variable& variable, std::uint32_t& used, std::uint64_t limit) {
  const auto [at, is_new] = offsets_.try_emplace(&variable);
  if (!is_new) return at->second;
  const auto start =
      static_cast<std::uint64_t>(internal::round_up(used, static_cast<std::int64_t>(variable.align)));
  if (start + variable.size > limit)
    fail("'{}' of line {} does not fit in the {} bytes of its space", printable(variable.name), variable.line,
         limit);
  used = static_cast<std::uint32_t>(start + variable.size);
  return at->second = static_cast<std::uint32_t>(start);
}

void Linker::lay_out_parameters() {
  for (const std::string& name : program_.entry->parameters) {
    const Variable& parameter = program_.entry->scopes[0].variables.at(name);
    program_.parameters.push_back(
        {.offset = offset_of(parameter, program_.parameter_bytes, limits::parameter_bytes),
         .size = static_cast<std::uint32_t>(parameter.size)});
  }
}

Program Linker::link(const Function& entry) && {
  program_.entry = &entry;
  lay_out_parameters();
  std::vector<const Function*> callers;
  order(entry, callers);
  if (calls_through_pointers_) {
    for (const Function* function : variables_.pointed_to()) {
      if (function->is_entry || !function->is_defined) continue;
      pointed_to_.push_back(function);
      order(*function, callers);
    }
  }
  functions_.push_back(&entry);
  std::size_t size = 0;
  for (const Function* function : functions_) {
    Frame& frame = frames_.at(function);
    frame = {.start = static_cast<std::uint32_t>(size), .return_to = new_register(32)};
    for (std::size_t i = 0; i < function->results.size(); ++i)
      frame.result_places.push_back(new_register(32));
    size += function->body.size();
  }
  spend(budget_, size);
  program_.start = frames_.at(&entry).start;
  program_.code.resize(size);
  std::vector<bool> starts_run(size);
  for (const Function* function : functions_) {
    function_ = function;
    starts_run[pc_] = true;
    for (const Scope& scope : function->scopes) {
      for (const auto& [name, index] : scope.labels) starts_run[pc_ + index] = true;
    }
    for (const Statement& statement : function->body) {
      decode(statement, program_.code[pc_]);
      ++pc_;
    }
  }
  fuse_products(*this, program_.code, starts_run);
  program_.is_read.resize(program_.rows);
  for (const Instruction& instruction : program_.code) {
    for (const Reg reg : instruction.reads) program_.is_read[reg.row] = true;
  }
  return std::move(program_);
}

void Linker::decode(const Statement& statement, Instruction& instruction) {
  scope_ = statement.scope;
  instruction.statement = &statement;
  try {
    Decoder decoder(*this, statement, instruction);
    decode_instruction(decoder);
    decoder.finish();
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
  for (int i = 0; i < variable->vector; ++i) {
    const auto [at, is_new] = registers_.try_emplace({variable, number * 4 + i});
    if (is_new) at->second = new_register(variable->type.bits);
    elements.push_back(at->second);
  }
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

Linker::Symbol Linker::symbol_of(const Variable& variable, int bits) {
  using Kind = Preset::Kind;
  Symbol symbol{.space = variable.space, .size = variable.size};
  const auto& of_entry = program_.entry->scopes[0].variables;
  const auto parameter = of_entry.find(variable.name);
  symbol.of_entry = parameter != of_entry.end() && &parameter->second == &variable;
  const bool is_far = variable.space == Space::global || variable.space == Space::constant;
  if (is_far && bits < 64) fail("the address of '{}' needs 64 bits", printable(variable.name));
  if (symbol.of_entry) {
    symbol.offset = offsets_.at(&variable);
    symbol.address = preset(Kind::constant, parameter_start + symbol.offset, bits);
  } else if (is_far) {
    symbol.address = preset(Kind::constant, variables_.address_of(variable), bits);
  } else if (variable.space != Space::shared) {
    symbol.offset = offset_of(variable, program_.local_bytes, limits::local_bytes);
    symbol.address = preset(Kind::constant, symbol.offset, bits);
  } else if (variable.is_extern || variable.size == 0) {
    symbol.address = preset(Kind::dynamic_shared, 0, bits);
  } else {
    const std::uint64_t limit = static_cast<std::uint64_t>(program_.gpu->shared_kib) << 10;
    symbol.address =
        preset(Kind::shared, shared_start + offset_of(variable, program_.static_shared_bytes, limit), bits);
  }
  return symbol;
}

std::optional<Linker::Symbol> Linker::symbol(std::string_view name, int bits) {
  if (const Variable* variable = find_variable(name)) {
    return variable->space == Space::reg ? std::nullopt : std::optional(symbol_of(*variable, bits));
  }
  const auto function = syntax_.functions.find(name);
  if (function == syntax_.functions.end()) return std::nullopt;
  return Symbol{.address = preset(Preset::Kind::constant, function_address(function->second), bits)};
}

std::uint32_t Linker::label(std::string_view name) const {
  for (int at = scope_; at >= 0; at = function_->scopes[at].parent) {
    const auto& labels = function_->scopes[at].labels;
    if (const auto found = labels.find(name); found != labels.end())
      return frames_.at(function_).start + static_cast<std::uint32_t>(found->second);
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
