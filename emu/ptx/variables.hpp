// The memory of a module's global and constant variables.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "ptx/run/heap.hpp"
#include "ptx/text/syntax.hpp"

namespace lastbit::ptx {

/// The bits of a number in a type. Throws InputError for a float where the type can have none.
[[nodiscard]] std::uint64_t literal_bits(const Operand& number, const Type& type);

/// What a pointer to the function holds.
[[nodiscard]] std::uint64_t function_address(const Function& function);

class Variables {
 public:
  explicit Variables(const Syntax& syntax);

  /// A host address. Throws InputError for a variable that is only declared.
  [[nodiscard]] std::uint64_t address_of(const Variable& variable) const;
  [[nodiscard]] const std::vector<Buffer>& buffers() const { return buffers_; }
  /// Null unless the module calls `malloc` or `free`.
  [[nodiscard]] Heap* heap() const { return heap_.get(); }
  /// The functions whose address is taken.
  [[nodiscard]] const std::vector<const Function*>& pointed_to() const { return pointed_to_; }

 private:
  void initialise(const Syntax& syntax, const Variable& variable);

  std::shared_ptr<void> storage_;
  std::unique_ptr<Heap> heap_;
  std::map<const Variable*, std::byte*> places_;
  std::vector<Buffer> buffers_;
  std::vector<const Function*> pointed_to_;
};

}  // namespace lastbit::ptx
