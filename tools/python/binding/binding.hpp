// What the parts of the module `lastbit._core` share. The package's Python files give it its public face.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <functional>
#include <optional>
#include <string_view>

#include "lastbit/io.hpp"
#include "lastbit/tensor.hpp"
#include "lastbit/unit.hpp"

namespace lastbit::python {

namespace nb = nanobind;

void bind_tensors(nb::module_& module);
void bind_dlpack(nb::module_& module);
void bind_hunt(nb::module_& module);
void bind_inspection(nb::module_& module);
void bind_reports(nb::module_& module);
void bind_elementwise(nb::module_& module);
void bind_matrix(nb::module_& module);
void bind_attention(nb::module_& module);
void bind_generators(nb::module_& module);
void bind_norms(nb::module_& module);
void bind_peak(nb::module_& module);
void bind_warp(nb::module_& module);

/// A view of any array that the package takes. In `format`, floats are values and unsigned words are bits.
/// `name` is for errors.
[[nodiscard]] Tensor tensor_of(nb::handle array, std::string_view name,
                               const std::optional<Format>& format = {});
[[nodiscard]] Tensor interpreted(const Tensor& tensor, std::string_view name,
                                 const std::optional<Format>& format);

/// From a name or a dtype.
[[nodiscard]] Format format_of(nb::handle format);

[[nodiscard]] LoadOptions read_load_options(const nb::dict& given);

/// The arguments of `lastbit.Unit`.
[[nodiscard]] nb::dict unit_fields(const UnitInfo& unit);

/// Runs `work` without the GIL. Ctrl-C ends it with KeyboardInterrupt.
void run_unlocked(const std::function<void()>& work);

template <typename Work>
auto unlocked(const Work& work) {
  decltype(work()) result;
  run_unlocked([&] { result = work(); });
  return result;
}

}  // namespace lastbit::python
