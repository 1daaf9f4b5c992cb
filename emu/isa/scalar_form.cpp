#include "isa/scalar_form.hpp"

#include "isa/words.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"

namespace lastbit::internal {
namespace {

std::string element_type(std::string type) {
  if (type.ends_with("x2")) type.resize(type.size() - 2);
  return type == "ue8m0" ? "e8m0" : type;
}

}  // namespace

ScalarForm parse_scalar_form(std::string_view instruction) {
  Words words(instruction);
  const std::string source = words.take_last();
  const std::string result = words.opcode() == "cvt" ? words.take_last() : source;
  if (result.empty()) fail("'{}' is not the PTX spelling of an instruction", printable(instruction));
  const std::string rounding = words.take("rn rna rz rm rp rni rnai rzi rmi rpi");
  const bool to_integer = rounding.ends_with('i');
  const std::string approximation = words.take("approx full");
  ScalarForm form{.opcode = words.opcode(),
                  .result = element_type(result),
                  .source = element_type(source),
                  .writes_pair = result.ends_with("x2"),
                  .reads_pairs = source.ends_with("x2"),
                  .rounding = ptx_rounding(rounding.substr(0, rounding.size() - (to_integer ? 1 : 0))),
                  .to_integer = to_integer,
                  .satfinite = words.take_flag("satfinite"),
                  .sat = words.take_flag("sat"),
                  .relu = words.take_flag("relu"),
                  .ftz = words.take_flag("ftz"),
                  .passes_nans = words.take_flag("nan"),
                  .approximate = !approximation.empty(),
                  .full = approximation == "full"};
  if (!words.left().empty()) form.unknown = words.left().front();
  return form;
}

int first_sm_with(const Format& format) {
  if (format == formats::bf16 || format == formats::tf32) return 80;
  if (format == formats::e4m3 || format == formats::e5m2) return 89;
  return format.is_float() && format.bits() <= 8 ? 100 : 0;
}

}  // namespace lastbit::internal
