#pragma once

#include "binding.hpp"
#include "lastbit/probe.hpp"

namespace lastbit::python {

void bind_probe(nb::module_& module);

/// What the package makes a `lastbit.ProbeResult` of.
[[nodiscard]] nb::tuple probe_fields(const ProbeResult& result);

}  // namespace lastbit::python
