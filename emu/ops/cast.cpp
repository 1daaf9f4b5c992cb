#include "lastbit/cast.hpp"

#include "support/fail.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"
#include "tensor/interpret.hpp"

namespace lastbit {

Tensor cast(const Tensor& input, const Format& to, const CastOptions& options) {
  const Format from = input.format();
  internal::require_float(from, "the input");
  if (!to.is_float()) internal::fail("cannot cast to {}; choose a float format", to.name);
  return internal::map_codes(input, to, [&](std::int64_t index, std::uint64_t code) {
    const Number number = decode(code, from);
    if (number.is_nan() && to.specials == Specials::none) {
      internal::fail("element {} is NaN, and {} has no NaN; replace it first",
                     internal::bracketed(internal::unflatten(index, input.shape())), to.name);
    }
    return encode(number, to, options.round, options.overflow).code;
  });
}

}  // namespace lastbit
