#include "binding.hpp"
#include "keywords.hpp"
#include "lastbit/check.hpp"
#include "lastbit/report.hpp"

namespace lastbit::python {

void bind_reports(nb::module_& module) {
  nb::class_<Report>(module, "Report")
      .def("text", [](const Report& report) { return to_text(report); })
      .def("json", [](const Report& report) { return to_json(report); });
  module.def("compare", [](nb::handle got, nb::handle want, const nb::dict& given) {
    Keywords keywords(given);
    const std::optional<Format> format = keywords.get<Format>("format");
    keywords.finish();
    const Tensor output = tensor_of(got, "got", format);
    const Tensor golden = tensor_of(want, "want", format);
    return unlocked([&] { return compare(output, golden); });
  });
}

}  // namespace lastbit::python
