// The sets for casts, operations and quantisers.
#include <fmt/core.h>

#include "golden/corpus.hpp"
#include "inputs/defined.hpp"
#include "inputs/patterns.hpp"
#include "lastbit/cast.hpp"
#include "lastbit/op.hpp"
#include "lastbit/quantize.hpp"
#include "ops/cast_rule.hpp"
#include "ops/op_plan.hpp"
#include "ops/operation.hpp"
#include "ops/stochastic.hpp"
#include "sfu/instruction.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"

namespace lastbit::internal::elementwise_sets {
namespace {

using namespace formats;
using Model = std::function<Tensor(const Tensors&, Path)>;

constexpr std::array operand_names{"a", "b", "c"};
constexpr std::array plain_modes{"rne", "rna", "rnz", "rz", "ru", "rd", "odd"};
constexpr std::array profiles{"cuda",      "hip",           "hip@2024", "torch",   "torch@2.12",
                              "ml_dtypes", "ml_dtypes@0.6", "onnx",     "onnx@23", "intel"};

Tensor hard_vector(const Format& format, const Format& target, std::int64_t per_pattern, std::uint64_t seed) {
  const Tensor stack = stack_patterns(seed, [&](GenerateOptions options) {
    options.target = target;
    return generate(format, {per_pattern}, options);
  });
  return Tensor::view(stack.data(), format, {stack.size()}).copy();
}

struct Signature {
  Format format{};
  int arity = 1;
  Format target{};
  std::int64_t per_pattern = 64;
};

// Leaves out what the model refuses, such as a format that a vendor lacks.
void add_set(std::vector<VectorSet>& sets, VectorSet set, const Signature& signature, const Model& model,
             const std::function<Evidence(const Tensors&)>& evidence) {
  const ElementwiseModel plain = [model](const Tensors& operands) { return model(operands, Path::plain); };
  const Tensor one = Tensor::from_bits(signature.format, {1}, {one_code(signature.format)});
  const Tensors ones(signature.arity, one);
  if (!has_result(plain, ones)) return;
  set.evidence = evidence(ones);
  set.inputs = [=](std::uint64_t seed) {
    Tensors operands;
    NamedTensors named;
    for (int i = 0; i < signature.arity; ++i) {
      operands.push_back(
          hard_vector(signature.format, signature.target, signature.per_pattern, part_seed(seed, i)));
      named[operand_names.at(i)] = operands.back();
    }
    avoid_undefined(plain, operands);
    return named;
  };
  set.outputs = [model](const NamedTensors& inputs, Path path) -> NamedTensors {
    Tensors operands;
    for (const auto& entry : inputs) operands.push_back(entry.second);
    return {{"d", model(operands, path)}};
  };
  sets.push_back(set);
}

void add_cast(std::vector<VectorSet>& sets, const Format& from, const Format& to, const std::string& mode,
              const std::string& flags, const CastOptions& options) {
  add_set(
      sets,
      {.name = fmt::format("cast/{}/{}/{}", from.name, to.name, mode),
       .command = fmt::format("cast a.npy --format {} --to {} {}", from.name, to.name, flags)},
      // 256 of the pattern that counts are every code of a byte.
      {.format = from, .target = to, .per_pattern = from.bits() <= 8 ? 256 : 64},
      [to, options](const Tensors& operands, Path path) {
        CastOptions chosen = options;
        chosen.threads = 1;
        chosen.path = path;
        return cast(operands[0], to, chosen);
      },
      [&](const Tensors&) {
        return options.like.vendor == Vendor::none ? evidence_of({})
                                                   : make_cast_rule(from, to, options).evidence;
      });
}

void add_casts_to(std::vector<VectorSet>& sets, const Format& to) {
  const Format from = to == f32 || to.bits() == 64 ? f64 : f32;
  if (to != f64) add_cast(sets, to, f64, "rne", "--round rne", {.round = Rounding::nearest_even});
  if (to == from) return;
  for (const char* mode : plain_modes) {
    add_cast(sets, from, to, mode, fmt::format("--round {}", mode), {.round = parse_rounding(mode)});
  }
  for (const char* policy : {"saturate", "propagate", "wrap"}) {
    add_cast(sets, from, to, policy, fmt::format("--overflow {}", policy),
             {.overflow = parse_overflow(policy)});
  }
  if (!to.is_float() && to != s8 && to != s32 && to != u32) return;
  for (const char* profile : profiles) {
    add_cast(sets, from, to, profile, fmt::format("--like {}", profile), {.like = parse_profile(profile)});
  }
}

void add_cast_policies(std::vector<VectorSet>& sets) {
  for (const char* policy : {"keep", "zero", "max"}) {
    add_cast(sets, f32, f16, fmt::format("nan-{}", policy), fmt::format("--nan {}", policy),
             {.nan = parse_nan_policy(policy)});
  }
  for (const char* policy : {"inputs", "outputs", "both"}) {
    add_cast(sets, f32, bf16, fmt::format("flush-{}", policy), fmt::format("--flush {}", policy),
             {.flush = parse_flush(policy)});
  }
  for (const char* policy : {"relu", "sat"}) {
    add_cast(sets, f32, f16, policy, fmt::format("--clamp {}", policy), {.clamp = parse_clamp(policy)});
  }
}

// The random words are an input, so that another implementation can be given them.
void add_stochastic_cast(std::vector<VectorSet>& sets, const Format& to, const std::string& variant) {
  constexpr std::int64_t count = 512;
  const std::int64_t sharing = variant != "nvidia" ? 1 : to.bits() == 16 ? 2 : 4;
  const auto options = [variant](const Tensor& random, Path path) {
    return CastOptions{.round = Rounding::stochastic,
                       .stochastic = {.variant = parse_stochastic_variant(variant), .random = random},
                       .threads = 1,
                       .path = path};
  };
  sets.push_back(
      {.name = fmt::format("cast/f32/{}/stochastic-{}", to.name, variant),
       .command = fmt::format("cast a.npy --to {} --round stochastic --stochastic {} --random random.npy",
                              to.name, variant),
       .evidence = Dithers(Tensor(f32, {sharing}), to, options(Tensor(u32, {1}), Path::plain)).evidence(),
       .inputs = [=](std::uint64_t seed) -> NamedTensors {
         const Tensor a = hard_vector(f32, to, count / 8, seed);
         return {{"a", a},
                 {"random", generate(u32, {a.size() / sharing}, {.pattern = Pattern::normal, .seed = seed})}};
       },
       .outputs = [=](const NamedTensors& inputs, Path path) -> NamedTensors {
         return {{"d", cast(inputs.at("a"), to, options(inputs.at("random"), path))}};
       }});
}

void add_op(std::vector<VectorSet>& sets, const std::string& name, const Format& format,
            const std::string& mode, const std::string& flags, const OpOptions& options) {
  const Operation operation = find_operation(name);
  const std::array files{"a.npy", "a.npy b.npy", "a.npy b.npy c.npy"};
  add_set(
      sets,
      {.name = fmt::format("op/{}/{}/{}", name, format.name, mode),
       .command =
           fmt::format("op {} {} --format {} {}", name, files.at(operation.arity - 1), format.name, flags)},
      {.format = format,
       .arity = operation.arity,
       .target = format,
       .per_pattern = operation.code == Opcode::function ? 16 : 64},
      [name, options](const Tensors& operands, Path path) {
        OpOptions chosen = options;
        chosen.threads = 1;
        chosen.path = path;
        return op(name, operands, chosen);
      },
      [&](const Tensors& operands) {
        const auto profile = plan_op(name, operands, options).profile;
        return profile ? profile->evidence : evidence_of({});
      });
}

// Every operation in the common formats, and the arithmetic ones in every format and mode.
void add_ops(std::vector<VectorSet>& sets, const std::string& name) {
  const bool arithmetic = is_listed(name, "add mul div fma sqrt");
  for (const Format& format : all_formats()) {
    const bool main_float = format == f32 || format == f16 || format == bf16;
    if (!arithmetic && !main_float && format != s32 && format != u8) continue;
    add_op(sets, name, format, "rne", "--round rne", {});
    if (!arithmetic || !main_float) continue;
    for (const char* mode : std::span(plain_modes).subspan(1)) {
      add_op(sets, name, format, mode, fmt::format("--round {}", mode), {.round = parse_rounding(mode)});
    }
    add_op(sets, name, format, "ftz", "--ftz", {.ftz = true});
    add_op(sets, name, format, "sat", "--sat", {.sat = true});
    add_op(sets, name, format, "relu", "--relu", {.relu = true});
    for (const char* profile : {"cuda", "hip", "torch", "intel"}) {
      add_op(sets, name, format, profile, fmt::format("--like {}", profile),
             {.like = parse_profile(profile)});
    }
  }
}

// On the GPU that has the most evidence. The 16-bit intrinsics equal sets that are already there.
void add_approximations(std::vector<VectorSet>& sets) {
  for (const auto rows : {sfu::instructions(), sfu::intrinsics()}) {
    for (const sfu::Instruction& row : rows) {
      if (row.paired || (row.routine && row.format() != f32)) continue;
      const bool ftz = row.routine && row.ftz;
      add_op(sets, std::string(row.name), row.format(), ftz ? "ftz" : "sm103",
             ftz ? "--arch sm103 --ftz" : "--arch sm103", {.ftz = ftz, .arch = "sm103"});
    }
  }
}

// `choice` is a scale rule for MX, and otherwise a recipe.
void add_quantizer(std::vector<VectorSet>& sets, const std::string& scheme, const std::string& choice) {
  const bool is_rule = scheme.starts_with("mx");
  const QuantizeOptions options{
      .scale_rule = is_rule ? std::optional(parse_scale_rule(choice)) : std::nullopt,
      .recipe = is_rule ? "" : choice};
  const std::string flag = choice.empty() ? "" : (is_rule ? " --scale-rule " : " --recipe ") + choice;
  const Evidence evidence{.level = Evidence::Level::published, .source = "the recipes of docs/quantize.md"};
  sets.push_back(
      {.name = fmt::format("quantize/{}{}", scheme, choice.empty() ? "" : "/" + choice),
       .command = fmt::format("quantize a.npy --to {}{}", scheme, flag),
       .evidence = evidence,
       .inputs = [](std::uint64_t seed) -> NamedTensors {
         // In f16's range: a huge value would leave nothing of those that share its scale.
         const Tensor hard =
             stack_patterns(seed, [](const GenerateOptions& one) { return generate(f16, {2, 160}, one); });
         return {{"a", cast(cast(hard, f16, {.overflow = Overflow::saturate, .nan = NanPolicy::zero}), f32)}};
       },
       .outputs =
           [=](const NamedTensors& inputs, Path) {
             const Quantized result = quantize(inputs.at("a"), scheme, options);
             NamedTensors outputs{{"elements", result.elements}, {"scales", result.scales}};
             if (result.zeros) outputs["zeros"] = *result.zeros;
             if (result.tensor_scale)
               outputs["tensor_scale"] = Tensor::from_values(f32, {1}, {*result.tensor_scale});
             return outputs;
           }});
}

}  // namespace
}  // namespace lastbit::internal::elementwise_sets

void lastbit::internal::add_elementwise_sets(std::vector<VectorSet>& sets) {
  namespace own = elementwise_sets;
  for (const Format& format : all_formats()) own::add_casts_to(sets, format);
  for (const char* name : {"binary8p4se", "binary8p3sf", "binary8p4ue"})
    own::add_casts_to(sets, parse_format(name));
  own::add_cast_policies(sets);
  for (const char* variant : {"p3109a", "p3109b", "p3109c", "nvidia", "amd", "hip"}) {
    own::add_stochastic_cast(sets, formats::e4m3, variant);
  }
  for (const char* variant : {"p3109c", "nvidia", "intel"})
    own::add_stochastic_cast(sets, formats::f16, variant);
  for (const std::string& name : operation_names()) own::add_ops(sets, name);
  own::add_approximations(sets);
  for (const char* scheme : {"mxfp8", "mxfp8-e5m2", "mxfp6-e3m2", "mxfp6-e2m3", "mxfp4", "mxint8"}) {
    for (const char* rule : {"floor", "even", "rceil", "ceil"}) own::add_quantizer(sets, scheme, rule);
  }
  for (const char* scheme :
       {"nvfp4", "fp8-tensor", "fp8-row", "fp8-1x128", "fp8-128x128", "int8-row", "int4-g32", "uint4-g128"}) {
    own::add_quantizer(sets, scheme, "");
  }
  for (const char* recipe : {"deepgemm", "vllm", "torchao-float8"})
    own::add_quantizer(sets, "fp8-1x128", recipe);
  for (const char* scheme : {"int8-row", "int8-row-asym"}) {
    for (const char* recipe : {"vllm", "torchao"}) own::add_quantizer(sets, scheme, recipe);
  }
}
