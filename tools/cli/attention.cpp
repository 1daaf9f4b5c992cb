// `attention`, `check attention` and `explain attention`.
#include "lastbit/attention.hpp"

#include <memory>

#include "attention/options.hpp"
#include "attention/order.hpp"
#include "commands.hpp"
#include "io/file_identity.hpp"
#include "io/save.hpp"
#include "option_arguments.hpp"
#include "report/explain_attention.hpp"
#include "support/fail.hpp"
#include "terminal.hpp"
#include "verdict.hpp"

namespace lastbit::cli {
namespace {

namespace sdpa = internal::sdpa;

class AttentionArguments {
 public:
  struct Loaded {
    AttentionOptions options;
    Tensor q;
    Tensor k;
    Tensor v;
  };

  void declare(const Command& command) {
    command.required("Q", "PATH[:KEY]", "[B,H,S,D], [H,S,D] or [S,D]", q_.source);
    command.required("K", "PATH[:KEY]", "[B,Hkv,T,D]", k_.source);
    command.required("V", "PATH[:KEY]", "[B,Hkv,T,Dv]", v_.source);
    AttentionOptions options;
    flags_.declare(command, sdpa::options_of(options));
    command.in(Group::formats)
        .option("--format", "FORMAT", "Of Q, K and V. Default: the files' own", format_);
    command.in(Group::formats)
        .option("--mask-format", "FORMAT", "Of the mask. Default: the file's own", mask_format_);
    mask_.declare_optional(
        command, "--mask",
        "Broadcast to [B,H,S,T]. Floats are added to the scores; integers are 1 to keep a key");
    q_.declare_raw(command, "--q-shape");
    k_.declare_raw(command, "--k-shape");
    v_.declare_raw(command, "--v-shape");
  }

  [[nodiscard]] Loaded load() const {
    AttentionOptions options;
    flags_.apply(sdpa::options_of(options));
    options.mask = mask_.load_if_given(optional_format(mask_format_));
    const std::optional<Format> format = optional_format(format_);
    return {options, q_.load(format), k_.load(format), v_.load(format)};
  }

 private:
  TensorArgument q_;
  TensorArgument k_;
  TensorArgument v_;
  TensorArgument mask_;
  Text format_;
  Text mask_format_;
  OptionArguments flags_;
};

Exit write_attention(const AttentionArguments& inputs, const std::string& output, const Text& lse) {
  auto [options, q, k, v] = inputs.load();
  internal::require_savable(output);
  if (lse) internal::require_savable(*lse);
  if (lse && internal::is_same_file(internal::destination_path(output), internal::destination_path(*lse)))
    internal::fail("-o and --lse name one file; give two");
  {
    ProgressLine progress;
    options.progress = progress.callback();
    const AttentionResult result = attention(q, k, v, options);
    std::vector<std::pair<std::string, Tensor>> files{{output, result.output}};
    if (lse) files.emplace_back(*lse, result.lse);
    internal::save_together(files);
  }
  const sdpa::Order order = sdpa::stated_order(sdpa::make_problem(q, k, v, options), options);
  print(fmt::format("{} on {}\nevidence: {} ({})\n", order.flags(), order.instruction.unit->info.name,
                    to_string(order.evidence().level), order.evidence().source));
  return Exit::success;
}

}  // namespace

void add_attention(const Command& program) {
  struct Arguments {
    AttentionArguments inputs;
    std::string output;
    Text lse;
  };
  const auto arguments = std::make_shared<Arguments>();
  const Command command =
      program.subcommand("attention", "Compute attention, with the bits of a known kernel's order");
  command.output(".npy, .safetensors or .bin", arguments->output);
  arguments->inputs.declare(command);
  command.report("--lse", "Write each row's LSE here, as f32 [B,H,S]", arguments->lse);
  command.action(
      [arguments] { return write_attention(arguments->inputs, arguments->output, arguments->lse); });
}

void add_check_attention(const Command& check) {
  struct Arguments {
    AttentionArguments inputs;
    TensorArgument got;
    TensorArgument lse;
    OptionArguments check;
    VerdictArguments verdict;
  };
  const auto arguments = std::make_shared<Arguments>();
  const Command command = check.subcommand("attention", "Judge the output of attention");
  command.required("--got", "PATH[:KEY]", "The output under test", arguments->got.source);
  arguments->inputs.declare(command);
  arguments->got.declare_raw(command, "--got-shape");
  arguments->lse.declare_optional(command, "--lse", "The kernel's LSE, in base e or 2, to be judged too");
  arguments->verdict.declare(command);
  arguments->check.declare_all<CheckOptions>(command);
  command.action([arguments] {
    return arguments->verdict.judge([&] {
      const auto how = arguments->check.read<CheckOptions>();
      if (arguments->check.has("sample") && how.sample == 0)
        internal::fail("--sample 0 would judge nothing; leave it out to judge all");
      auto [options, q, k, v] = arguments->inputs.load();
      const Tensor got = arguments->got.load(options.out_format, q.format());
      return check_attention(q, k, v, got, options, how,
                             arguments->lse.load_if_given(std::nullopt, formats::f32));
    });
  });
}

void add_explain_attention(const Command& explain) {
  const auto inputs = std::make_shared<AttentionArguments>();
  const auto at = std::make_shared<std::string>();
  const Command command = explain.subcommand("attention", "An element of attention, block by block");
  inputs->declare(command);
  command.required("--at", "B,H,S,D", "The element: one index for each axis of the output", *at);
  command.action([inputs, at] {
    Shape index;
    internal::about("--at", [&] { internal::parse_value(*at, "", index); });
    const auto [options, q, k, v] = inputs->load();
    print(sdpa::explain(q, k, v, options, index).text);
    return Exit::success;
  });
}

}  // namespace lastbit::cli
