// Probes, with a Python function as the kernel or through a folder.
#include "probe.hpp"

#include "hunt/probe/probe_set.hpp"
#include "keywords.hpp"

namespace lastbit::python {
namespace {

ProbeOptions read_probe_options(Keywords& keywords, const std::string& op) {
  ProbeOptions options{.op = op};
  const internal::Options rows = internal::probing::probe_options(options);
  keywords.read(rows);
  keywords.finish();
  for (const internal::Option& row : rows) {
    if (row.required && row.print().empty())
      throw nb::type_error(("give the keyword " + row.keyword()).c_str());
  }
  return options;
}

nb::tuple probe_with(nb::handle kernel, const std::string& op, const nb::dict& given) {
  Keywords keywords(given);
  (void)keywords.find("device");  // The package reads it.
  const ProbeOptions options = read_probe_options(keywords, op);
  const auto function = [kernel](const std::vector<Tensor>& inputs) {
    const nb::gil_scoped_acquire lock;
    return tensor_of(kernel(inputs), "the function's result");
  };
  return probe_fields(unlocked([&] { return probe(function, options); }));
}

}  // namespace

nb::tuple probe_fields(const ProbeResult& result) {
  return nb::make_tuple(to_text(result), to_json(result), result.terms);
}

void bind_probe(nb::module_& module) {
  module.def("probe", &probe_with);
  module.def("write_probes",
             [](const std::string& folder, const std::string& op, bool raw, const nb::dict& given) {
               Keywords keywords(given);
               const ProbeOptions options = read_probe_options(keywords, op);
               return unlocked([&] { return write_probes(folder, options, raw); });
             });
  module.def("read_probes", [](const std::string& folder) {
    return probe_fields(unlocked([&] { return read_probes(folder); }));
  });
}

}  // namespace lastbit::python
