// What Triton's driver asks of a GPU.
#include "triton.hpp"

#include "isa/gpus.hpp"
#include "lastbit/tensor_map.hpp"
#include "peak/figures.hpp"

namespace lastbit::python {
namespace {

// The architecture, the most shared memory of a block, and the SMs, or 0 if no datasheet gives them.
nb::tuple gpu_limits(std::string_view name) {
  const internal::Gpu& gpu = internal::find_gpu(name);
  const internal::Datasheet* sheet = internal::find_datasheet(internal::read_product_name(name));
  return nb::make_tuple(gpu.name, 1024 * gpu.shared_kib, sheet != nullptr ? sheet->sms : 0);
}

nb::bytes tensor_map_bytes(int data_type, std::uintptr_t address, std::vector<std::uint64_t> sizes,
                           std::vector<std::uint64_t> strides, std::vector<std::uint32_t> box, int swizzle,
                           int fill) {
  const auto map = ptx::encode_tensor_map({.data_type = data_type,
                                           .address = address,
                                           .sizes = std::move(sizes),
                                           .strides = std::move(strides),
                                           .box = std::move(box),
                                           .swizzle = swizzle,
                                           .fill = fill});
  return nb::bytes(map.data(), map.size());
}

}  // namespace

void bind_triton(nb::module_& module) {
  module.def("gpu_limits", &gpu_limits);
  module.def("encode_tensor_map", &tensor_map_bytes);
}

}  // namespace lastbit::python
