#include <csignal>
#include <cstdio>
#include <exception>
#include <new>

#include "commands.hpp"
#include "input_watch.hpp"
#include "unfinished.hpp"

namespace lastbit::cli {
namespace {

void add_commands(const Command& program) {
  const Command check = program.subcommand("check", "Judge a kernel's output: exact, plausible or wrong");
  add_check_gemm(check);
  add_check_conv(check);
  add_check_attention(check);
  add_check_cast(check);
  add_check_op(check);
  add_check_quantize(check);
  add_check_norms(check);
  add_gemm(program);
  add_conv(program);
  add_attention(program);
  add_compare(program);
  add_compare_archs(program);
  add_explain(program);
  add_cast(program);
  add_op(program);
  add_quantize(program);
  add_dequantize(program);
  add_generate(program);
  add_probe(program);
  add_golden(program);
  add_run(program);
  add_replay(program);
  add_suite(program);
  add_compact(program);
  add_info(program);
  add_formats(program);
  add_units(program);
  add_peak(program);
  add_layout(program);
  add_kernels(program);
  add_demo(program);
}

}  // namespace
}  // namespace lastbit::cli

int main(int argc, char** argv) {
  using namespace lastbit::cli;
  // A file size limit then fails the write, which is reported and cleaned up, instead of killing us.
  std::signal(SIGXFSZ, SIG_IGN);
  clean_up_when_stopped();
  try {
    return static_cast<int>(with_inputs_watched([&] { return run_program(argc, argv, add_commands); }));
  } catch (const std::bad_alloc&) {
    std::fputs("lastbit: out of memory; raise the limit, or work on a part at a time\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "lastbit: %s\n", error.what());
  }
  return static_cast<int>(Exit::bad_input);
}
