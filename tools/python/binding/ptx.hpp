#pragma once

#include "binding.hpp"

namespace lastbit::python {

void bind_ptx(nb::module_& module);

}  // namespace lastbit::python
