#include <chrono>

#include "binding.hpp"
#include "lastbit/error.hpp"
#include "probe.hpp"
#include "ptx.hpp"
#include "quantize.hpp"
#include "support/interrupt.hpp"
#include "support/memory.hpp"
#include "triton.hpp"

namespace lastbit::python {
namespace {

// Taking the GIL can cost 5 ms while another Python thread runs.
constexpr std::chrono::milliseconds signal_period{100};

bool on_main_thread() {
  const nb::object main = nb::module_::import_("threading").attr("main_thread")();
  return nb::cast<unsigned long>(main.attr("ident")) == PyThread_get_thread_ident();
}

void translate_input_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const InputError& error) {
    // A message may quote bytes of a file, which need not be UTF-8.
    const nb::object message = nb::bytes(error.what()).attr("decode")("utf-8", "replace");
    const nb::object type = nb::module_::import_("lastbit._errors").attr("InputError");
    PyErr_SetObject(type.ptr(), message.ptr());
  }
}

}  // namespace

void run_unlocked(const std::function<void()>& work) {
  using Clock = std::chrono::steady_clock;
  std::function<void()> poll;
  // Python runs signal handlers on its main thread alone.
  if (on_main_thread()) {
    poll = [last = Clock::now()]() mutable {
      if (Clock::now() - last < signal_period) return;
      const nb::gil_scoped_acquire lock;
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      last = Clock::now();
    };
  }
  const internal::Interruptible interruptible(std::move(poll));
  const nb::gil_scoped_release release;
  work();
}

}  // namespace lastbit::python

NB_MODULE(_core, module) {
  using namespace lastbit::python;
  // Reports that a traceback or a notebook still holds at exit are no leak.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate_input_error);
  module.attr("version") = LASTBIT_VERSION;
  module.def("release_freed_memory", lastbit::internal::release_freed_memory);
  bind_tensors(module);
  bind_dlpack(module);
  bind_hunt(module);
  bind_probe(module);
  bind_inspection(module);
  bind_reports(module);
  bind_elementwise(module);
  bind_quantize(module);
  bind_norms(module);
  bind_matrix(module);
  bind_attention(module);
  bind_generators(module);
  bind_peak(module);
  bind_warp(module);
  bind_ptx(module);
  bind_triton(module);
}
