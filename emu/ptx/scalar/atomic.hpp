// What `atom`, `red` and a bulk reduction do to one value in memory.
#pragma once

#include <cstdint>
#include <string_view>

#include "ops/element.hpp"
#include "ptx/text/syntax.hpp"

namespace lastbit::ptx {

class AtomicOperation {
 public:
  static constexpr std::string_view names = "add min max inc dec and or xor exch cas";

  /// Throws InputError if the operation is not for that type. A pair, such as f16x2, is one value.
  AtomicOperation(std::string_view name, const Type& type);

  /// `c` is for `cas`. An f32 sum flushes subnormals `in_global` memory alone.
  [[nodiscard]] std::uint64_t operator()(std::uint64_t old, std::uint64_t b, std::uint64_t c,
                                         bool in_global) const;
  /// Whether what is left in memory can depend on the order of several.
  [[nodiscard]] bool depends_on_order() const;

 private:
  enum class Code : std::uint8_t { add, min, max, inc, dec, bit_and, bit_or, bit_xor, exch, cas };

  Code code_;
  Type type_;
  internal::ElementRule rule_{};
  internal::ElementRule global_rule_{};
};

}  // namespace lastbit::ptx
