#pragma once

#include "binding.hpp"

namespace lastbit::python {

void bind_triton(nb::module_& module);

}  // namespace lastbit::python
