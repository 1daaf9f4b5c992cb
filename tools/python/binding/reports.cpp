#include "binding.hpp"
#include "format/names.hpp"
#include "keywords.hpp"
#include "lastbit/check.hpp"
#include "lastbit/report.hpp"

namespace lastbit::python {

void bind_reports(nb::module_& module) {
  nb::class_<Report>(module, "Report")
      .def("text", [](const Report& report) { return to_text(report); })
      .def("json", [](const Report& report) { return to_json(report); })
      .def("html", [](const Report& report, std::string_view title) { return to_html(report, title); })
      .def("html_fragment", [](const Report& report) { return to_html_fragment(report); })
      .def("junit",
           [](const Report& report, std::string_view name, std::string_view accept) {
             return to_junit(report, name,
                             internal::parse_choice<Verdict>(accept, "exact plausible", "accept"));
           })
      .def("serialize", [](const Report& report) {
        const std::string stored = serialize(report);
        return nb::bytes(stored.data(), stored.size());
      });
  module.def("deserialize",
             [](const nb::bytes& stored) { return deserialize_report({stored.c_str(), stored.size()}); });
  module.def("merge",
             [](const std::vector<Report>& parts) { return unlocked([&] { return merge(parts); }); });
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
