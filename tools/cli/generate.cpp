#include "lastbit/generate.hpp"

#include <limits>
#include <memory>

#include "commands.hpp"
#include "io/file_identity.hpp"
#include "io/safetensors.hpp"
#include "io/save.hpp"
#include "lastbit/attention.hpp"
#include "lastbit/io.hpp"
#include "lastbit/norms.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"
#include "tensor_argument.hpp"

namespace lastbit::cli {
namespace {

struct GenerateArguments {
  std::string output;
  std::string format;
  std::string shape;
  std::string pattern = "mixed";
  std::string seed = "0";
  Text target;
  Text b_format;
  Text b_output;
  bool gemm = false;
  bool attention = false;
  bool softmax = false;
  bool norm = false;
  bool ragged = false;
};

Exit generate_product(const GenerateArguments& arguments, const Shape& shape,
                      const GenerateOptions& options) {
  if (arguments.b_output && internal::is_same_file(internal::destination_path(arguments.output),
                                                   internal::destination_path(*arguments.b_output)))
    internal::fail("-o and --b-output name one file; give two");
  if (!arguments.b_output && !arguments.output.ends_with(".safetensors")) {
    internal::fail("--gemm makes two tensors; write them to one .safetensors file, or give --b-output");
  }
  if (arguments.b_output) internal::require_savable(*arguments.b_output);
  const auto [a, b] =
      generate_gemm(parse_format(arguments.format),
                    parse_format(arguments.b_format.value_or(arguments.format)), shape, options);
  if (arguments.b_output) {
    internal::save_together({{arguments.output, a}, {*arguments.b_output, b}});
    return Exit::success;
  }
  internal::OutputFile file(arguments.output);
  internal::write_safetensors(file, {{"a", a}, {"b", b}});
  file.commit();
  return Exit::success;
}

Exit generate_qkv(const GenerateArguments& arguments, const Shape& shape, const GenerateOptions& options) {
  if (!arguments.output.ends_with(".safetensors"))
    internal::fail("--attention makes four tensors; write them to one .safetensors file");
  const AttentionInputs inputs = generate_attention(parse_format(arguments.format), shape, options);
  internal::OutputFile file(arguments.output);
  internal::write_safetensors(file,
                              {{"q", inputs.q}, {"k", inputs.k}, {"v", inputs.v}, {"mask", inputs.mask}});
  file.commit();
  return Exit::success;
}

Exit run_generate(const GenerateArguments& arguments) {
  constexpr std::int64_t any = std::numeric_limits<std::int64_t>::max();
  const std::int64_t seed = parse_count(arguments.seed, "--seed", any);
  const GenerateOptions options{.pattern = parse_pattern(arguments.pattern),
                                .seed = static_cast<std::uint64_t>(seed),
                                .target = optional_format(arguments.target)};
  Shape shape;
  for (const std::string& extent : internal::split(arguments.shape, 'x')) {
    shape.push_back(parse_count(extent, "--shape (written like 128x64)", any));
  }
  if (arguments.ragged && arguments.attention && shape.size() == 6) {
    std::ranges::copy(ragged_shape({shape[3], shape[4]}, options.seed), shape.begin() + 3);
  } else if (arguments.ragged) {
    shape = ragged_shape(shape, options.seed);
  }
  internal::require_savable(arguments.output);
  if (int{arguments.gemm} + int{arguments.attention} + int{arguments.softmax} + int{arguments.norm} > 1)
    internal::fail("choose one of --gemm, --attention, --softmax and --norm");
  if (arguments.gemm) return generate_product(arguments, shape, options);
  if (arguments.b_format || arguments.b_output) internal::fail("--b-format and --b-output need --gemm");
  if (arguments.attention) return generate_qkv(arguments, shape, options);

  const auto make = arguments.softmax ? generate_softmax : arguments.norm ? generate_norm : generate;
  save(arguments.output, make(parse_format(arguments.format), shape, options));
  return Exit::success;
}

}  // namespace

void add_generate(const Command& program) {
  std::vector<std::string> patterns;
  for (const Pattern pattern : all_patterns()) patterns.emplace_back(to_string(pattern));
  const auto arguments = std::make_shared<GenerateArguments>();
  const Command command = program.subcommand("generate", "Write seeded hard inputs");
  command.output(".npy, .safetensors or .bin", arguments->output);
  command.required("--format", "FORMAT", "Of the elements", arguments->format);
  command.required("--shape", "RxC", "With --gemm, MxNxK; with --attention, BxHxHkvxSxTxD", arguments->shape);
  command.option("--pattern", "NAME", internal::join(patterns), arguments->pattern);
  command.option("--seed", "N", "One seed gives the same bits on every machine", arguments->seed);
  command.option("--target", "FORMAT", "The format that results will be rounded to", arguments->target);
  command.flag("--ragged", "Draw the shape from the seed, up to --shape", arguments->ragged);
  command.flag("--attention", "Make q, k, v and a mask, with late maxima, large scores and masked rows",
               arguments->attention);
  command.flag("--gemm", "Make A [M,K] and B [K,N] together, under the keys a and b", arguments->gemm);
  command.flag("--softmax", "Make rows of scores: masked, large, or with late maxima", arguments->softmax);
  command.flag("--norm", "Make rows for a norm: tiny, constant, or with large means", arguments->norm);
  command.option("--b-format", "FORMAT", "Of B alone", arguments->b_format);
  command.option("--b-output", "PATH", "Write B here, and A alone to -o", arguments->b_output);
  command.action([arguments] { return run_generate(*arguments); });
}

}  // namespace lastbit::cli
