// PTX modules. ptx.py has turned the arguments into bytes and spans of memory, and keeps that memory alive.
#include "lastbit/ptx.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/tuple.h>

#include <bit>

#include "ptx.hpp"

namespace lastbit::python {
namespace {

// The address, the size, whether it is writable, the name, and the offset of a pointer into it.
using MemorySpan = std::tuple<std::uintptr_t, std::size_t, bool, std::string, std::int64_t>;

ptx::Argument pointer_from(nb::handle given) {
  auto [address, size, writable, name, offset] = nb::cast<MemorySpan>(given);
  return ptx::Argument::pointer({.data = std::bit_cast<const void*>(address),
                                 .size = size,
                                 .writable = writable,
                                 .name = std::move(name)},
                                offset);
}

ptx::Extent extent_from(nb::handle given) {
  const auto [x, y, z] = nb::cast<std::array<std::int64_t, 3>>(given);
  return {.x = x, .y = y, .z = z};
}

// Paths and what a kernel prints need not be UTF-8.
nb::object decoded(std::string_view text) {
  return nb::bytes(text.data(), text.size()).attr("decode")("utf-8", "replace");
}

nb::dict launch_module(const ptx::Module& module, std::string_view entry, const nb::list& given,
                       const nb::dict& options) {
  std::vector<ptx::Argument> arguments;
  for (const nb::handle argument : given) {
    if (nb::isinstance<nb::bytes>(argument)) {
      const auto bytes = nb::borrow<nb::bytes>(argument);
      const auto* start = static_cast<const std::byte*>(bytes.data());
      arguments.push_back({.bytes = {start, start + bytes.size()}});
    } else {
      arguments.push_back(pointer_from(argument));
    }
  }
  ptx::Launch launch{.grid = extent_from(options["grid"]),
                     .block = extent_from(options["block"]),
                     .shared = nb::cast<std::int64_t>(options["shared"]),
                     .fuse = nb::cast<bool>(options["fuse"]),
                     .check = nb::cast<bool>(options["check"]),
                     .max_steps = nb::cast<std::int64_t>(options["max_steps"]),
                     .threads = nb::cast<int>(options["threads"])};
  if (!options["cluster"].is_none()) launch.cluster = extent_from(options["cluster"]);
  for (const nb::handle buffer : nb::list(options["buffers"]))
    launch.buffers.push_back(*pointer_from(buffer).buffer);

  const ptx::Run run = unlocked([&] { return module.launch(entry, arguments, launch); });
  nb::list dependences;
  for (const ptx::Dependence& dependence : run.dependences)
    dependences.append(
        nb::make_tuple(to_string(dependence.cause), decoded(dependence.place), dependence.instruction));
  nb::dict fields;
  fields["grade"] = run.grade();
  fields["dependences"] = dependences;
  fields["evidence"] = run.evidence;
  fields["output"] = decoded(run.output);
  fields["steps"] = run.steps;
  return fields;
}

nb::tuple entry_fields(const ptx::Entry& entry) {
  nb::list parameters;
  for (const auto& [name, type, size] : entry.parameters) parameters.append(nb::make_tuple(name, type, size));
  return nb::make_tuple(entry.name, parameters);
}

void translate_kernel_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const KernelError& error) {
    const nb::object type = nb::module_::import_("lastbit.ptx").attr("KernelError");
    const nb::object raised = type(decoded(error.what()), to_string(error.kind()));
    PyErr_SetObject(type.ptr(), raised.ptr());
  }
}

}  // namespace

void bind_ptx(nb::module_& module) {
  nb::register_exception_translator(translate_kernel_error);
  nb::class_<ptx::Module>(module, "PtxModule")
      .def("__init__",
           [](ptx::Module* self, const nb::bytes& text, std::string_view arch) {
             const std::string_view view(text.c_str(), text.size());
             run_unlocked([&] { new (self) ptx::Module(view, arch); });
           })
      .def("entries",
           [](const ptx::Module& self) {
             nb::list entries;
             for (const ptx::Entry& entry : self.entries()) entries.append(entry_fields(entry));
             return entries;
           })
      .def("entry", [](const ptx::Module& self, std::string_view name) { return self.entry(name).name; })
      .def("launch", &launch_module);
}

}  // namespace lastbit::python
