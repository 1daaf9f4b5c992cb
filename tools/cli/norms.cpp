// `check` and `explain` of softmax, rms-norm and layer-norm.
#include <limits>
#include <memory>

#include "commands.hpp"
#include "norms/check.hpp"
#include "option_arguments.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"
#include "terminal.hpp"
#include "verdict.hpp"

namespace lastbit::cli {
namespace {

struct NormArguments {
  norms::Kind kind{};
  TensorArgument x{};
  TensorArgument weight{};
  TensorArgument bias{};
  TensorArgument got{};
  Text format{};
  Text weight_format{};
  Text bias_format{};
  std::string eps{};

  void declare(const Command& command) {
    const Command formats = command.in(Group::formats);
    command.required("X", "PATH[:KEY]", "The input, whose last axis is a row", x.source);
    formats.option("--format", "FORMAT", "Of every input. Default: the files' own", format);
    x.declare_raw(command, "--x-shape");
    got.declare_raw(command, "--got-shape");
    if (kind == norms::Kind::softmax) return;
    command.option("W", "PATH[:KEY]",
                   "The weight of each column. Leave it out, or write none, if there is none", weight.source);
    command.required("--eps", "E", "What is added under the root", eps);
    formats.option("--w-format", "FORMAT", "Of W alone", weight_format);
    weight.declare_raw(command, "--w-shape");
    if (kind == norms::Kind::rms_norm) return;
    command.option("B", "PATH[:KEY]", "The bias of each column, if there is one", bias.source);
    formats.option("--b-format", "FORMAT", "Of B alone", bias_format);
    bias.declare_raw(command, "--b-shape");
  }

  [[nodiscard]] norms::Call load() const {
    const auto operand = [&](const TensorArgument& file, const Text& own) {
      return file.source == "none" ? std::nullopt : file.load_if_given(optional_format(own ? own : format));
    };
    norms::Call call{.kind = kind};
    if (kind != norms::Kind::softmax)
      internal::about("--eps", [&] { internal::parse_value(eps, "", call.eps); });
    call.x = x.load(optional_format(format));
    call.weight = operand(weight, weight_format);
    call.bias = operand(bias, bias_format);
    return call;
  }

  /// Sets `out_format` if the file only carries values of the stated format.
  [[nodiscard]] std::optional<Tensor> load_output(const norms::Call& call,
                                                  std::optional<Format>& out_format) const {
    std::optional<Tensor> output = got.load_if_given(out_format, call.x.format());
    if (output && !out_format) out_format = norms::carried_format(*output, optional_format(format));
    return output;
  }
};

template <typename Add>
void for_each_norm(const Command& parent, std::string_view verb, const Add& add) {
  using enum norms::Kind;
  for (const auto& [kind, name] :
       {std::pair(softmax, "a softmax"), {rms_norm, "an RMS norm"}, {layer_norm, "a layer norm"}})
    add(parent.subcommand(std::string(norms::name_of(kind)),
                          fmt::format("{} {} over the last axis", verb, name)),
        kind);
}

}  // namespace

void add_check_norms(const Command& check) {
  struct Arguments {
    NormArguments norm;
    OptionArguments options;
    VerdictArguments verdict;
  };
  for_each_norm(check, "Judge", [](const Command& command, norms::Kind kind) {
    const auto arguments = std::make_shared<Arguments>();
    arguments->norm.kind = kind;
    command.required("--got", "PATH[:KEY]", "The output under test", arguments->norm.got.source);
    arguments->norm.declare(command);
    arguments->verdict.declare(command);
    CheckNormOptions defaults;
    arguments->options.declare(command, norms::options_of(defaults));
    command.action([arguments] {
      return arguments->verdict.judge([&] {
        CheckNormOptions options;
        arguments->options.apply(norms::options_of(options));
        const norms::Call call = arguments->norm.load();
        const std::optional<Tensor> got = arguments->norm.load_output(call, options.out_format);
        if (!got) internal::fail("--got names no file");
        return norms::check(call, *got, options);
      });
    });
  });
}

void add_explain_norms(const Command& explain) {
  struct Arguments {
    NormArguments norm;
    std::string at;
    Text out_format;
  };
  for_each_norm(explain, "An element of", [](const Command& command, norms::Kind kind) {
    const auto arguments = std::make_shared<Arguments>();
    arguments->norm.kind = kind;
    command.required("--at", "I,J", "The element; or without the last index, a row", arguments->at);
    command.option("--got", "PATH[:KEY]", "A kernel's output, to read its statistics from",
                   arguments->norm.got.source);
    arguments->norm.declare(command);
    command.in(Group::formats)
        .option("--out-format", "FORMAT", "Default: that of --got, or of X", arguments->out_format);
    command.action([arguments] {
      Shape at;
      for (const std::string& part : internal::split(arguments->at, ','))
        at.push_back(parse_count(part, "--at (written like 3,5)", std::numeric_limits<std::int64_t>::max()));
      std::optional<Format> out_format = optional_format(arguments->out_format);
      const norms::Call call = arguments->norm.load();
      const std::optional<Tensor> got = arguments->norm.load_output(call, out_format);
      print(norms::explain(call, at, got, out_format).text);
      return Exit::success;
    });
  });
}

}  // namespace lastbit::cli
