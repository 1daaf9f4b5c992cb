// The runner's kernels on the emulator, as a module that Python calls the way it calls cuLaunchKernel.
#include <map>

#include "../../tools/capture/kernels.cu"

namespace {

template <auto Kernel>
void launch_packed(const lastbit::LaunchOptions& options, void** packed) {
  [&]<typename... Parameters>(void (*kernel)(Parameters...)) {
    [&]<std::size_t... I>(std::index_sequence<I...>) {
      lastbit::launch(kernel, options, *static_cast<Parameters*>(packed[I])...);
    }(std::index_sequence_for<Parameters...>{});
  }(Kernel);
}

}  // namespace

/// Returns an error's message, or null.
extern "C" const char* launch_emulated(const char* name, const char* arch, unsigned blocks, unsigned threads,
                                       void** parameters) {
#define KERNEL(name) {#name, launch_packed<lastbit::examples::name>}
  static std::string message;
  try {
    const std::map<std::string, void (*)(const lastbit::LaunchOptions&, void**)> kernels{
        KERNEL(gemm_f16), KERNEL(gemm_bf16), KERNEL(gemm_tf32), KERNEL(gemm_e4m3),
        KERNEL(conv_f16), KERNEL(conv_bf16), KERNEL(conv_tf32), KERNEL(conv_e4m3),
        KERNEL(op_f32),   KERNEL(op_f16),    KERNEL(op_bf16)};
    kernels.at(name)({.arch = arch, .grid = blocks, .block = threads}, parameters);
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}
