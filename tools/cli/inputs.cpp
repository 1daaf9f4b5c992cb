#include "inputs.hpp"

#include "support/fail.hpp"
#include "support/parallel.hpp"
#include "support/text.hpp"
#include "unit/select.hpp"

namespace lastbit::cli {

using internal::fail;

void RunArguments::declare(const Command& command) {
  command.option("--threads", "N", "0 is one for each processor", threads);
  command.option("--path", "plain|tuned", "Both give the same bits; plain is the slow specification", path);
}

int RunArguments::thread_count() const {
  return static_cast<int>(parse_count(threads, "--threads", internal::max_threads));
}

Path RunArguments::chosen_path() const {
  if (path != "plain" && path != "tuned")
    fail("unknown path '{}'; choose plain or tuned", internal::printable(path));
  return path == "plain" ? Path::plain : Path::tuned;
}

void GemmArguments::declare(const Command& command) {
  command.required("A", "PATH[:KEY]", "[M,K], or [batch,M,K]", a.source);
  command.required("B", "PATH[:KEY]", "[K,N], or [batch,K,N]", b.source);
  command.required("--arch", "GPU", "sm70 to sm120, or a name such as h100", arch);
  command.option("--instruction", "NAME",
                 "mma, wmma, wgmma, tcgen05, or the PTX spelling. Default: what libraries use", instruction);
  command.option("--format", "FORMAT", "Of A and B: f16, bf16, tf32, e4m3, e5m2. Default: the files' own",
                 format);
  command.option("--a-format", "FORMAT", "Of A alone", a_format);
  command.option("--b-format", "FORMAT", "Of B alone", b_format);
  command.option("--acc-format", "FORMAT", "f32 (the default) or f16", acc_format);
  command.option("--out-format", "FORMAT", "Default: the accumulator's", out_format);
  command.option("--out-round", "MODE", "Of the output cast: rne, rna, rnz, rz, ru, rd, odd", out_round);
  command.option("--out-overflow", "POLICY", "Of the output cast: nonfinite or saturate", out_overflow);
  command.flag("--transpose-a", "A is stored as [K,M]", transpose_a);
  command.flag("--transpose-b", "B is stored as [N,K]", transpose_b);
  command.option("--acc-init", "PATH[:KEY]", "The accumulator's first value: the instruction's own C",
                 acc_init);
  a.declare_raw(command, "--a-shape", "--lda");
  b.declare_raw(command, "--b-shape", "--ldb");
  command.option("--acc-init-shape", "RxC", "Shape, as stored, if the file is a raw dump", acc_init_shape);
  command.option("--ldc", "N", "Elements from row to row in that dump", acc_init_pitch);
  run.declare(command);
}

GemmArguments::Loaded GemmArguments::load() const {
  // Names first: a mistake in one should not wait for a large file.
  GemmOptions options{.arch = parse_arch(arch),
                      .instruction = instruction,
                      .acc_format = internal::accumulator_format(instruction, optional_format(acc_format)),
                      .out_format = optional_format(out_format),
                      .out_round = parse_rounding(out_round),
                      .out_overflow = parse_overflow(out_overflow),
                      .transpose_a = transpose_a,
                      .transpose_b = transpose_b,
                      .threads = run.thread_count(),
                      .path = run.chosen_path()};
  const std::optional<Format> both = optional_format(format);
  const std::optional<Format> of_a = a_format ? optional_format(a_format) : both;
  const std::optional<Format> of_b = b_format ? optional_format(b_format) : both;
  if (of_a && of_b) (void)internal::select_instruction(arch, instruction, *of_a, *of_b, options.acc_format);

  if (acc_init) {
    options.acc_init = TensorArgument{*acc_init, acc_init_shape, acc_init_pitch}.load(options.acc_format);
  } else if (acc_init_shape || acc_init_pitch) {
    fail("--acc-init-shape and --ldc describe --acc-init, which is not given");
  }
  return {.a = a.load(of_a), .b = b.load(of_b), .options = options};
}

}  // namespace lastbit::cli
