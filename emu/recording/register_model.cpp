#include "recording/register_model.hpp"

#include <algorithm>

#include "lastbit/warp.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"
#include "warp/fragment.hpp"

namespace lastbit::internal {
namespace {

using CallWords = std::vector<std::uint32_t>;
using CallInputs = std::map<std::string, CallWords>;
using RunCall = std::function<void(CallInputs& inputs, std::span<std::uint32_t> d)>;

struct RegisterSettings {
  int wave = 0;
  int sparsity_selector = 0;
  bool layout_only = false;
};

RegisterSettings register_settings(const Case& description) {
  RegisterSettings settings;
  for (const auto& [key, value] : description.settings) {
    if (key == "wave" && (value == Setting(std::int64_t{32}) || value == Setting(std::int64_t{64}))) {
      settings.wave = static_cast<int>(std::get<std::int64_t>(value));
    } else if (key == "sparsity_selector" && value >= Setting(std::int64_t{0}) &&
               value <= Setting(std::int64_t{3})) {
      settings.sparsity_selector = static_cast<int>(std::get<std::int64_t>(value));
    } else if (key == "layout_only" && std::holds_alternative<bool>(value)) {
      settings.layout_only = std::get<bool>(value);
    } else if (key != "registers" || value != Setting(true)) {
      fail("this '{}' is not modelled", printable(key));
    }
  }
  return settings;
}

void require_input_names(const Recording& recording, const std::vector<std::string>& names) {
  std::vector<std::string> given = recording.input_names();
  std::erase(given, "d_before");
  std::erase(given, "places");
  if (!std::ranges::is_permutation(given, names)) {
    fail("only the inputs {} are modelled for it", join(names));
  }
}

void require_call_shape(std::string_view name, const Tensor& tensor, const Shape& shape) {
  if (tensor.shape() != shape) {
    fail("'{}' is {}; it must be {}", name, bracketed(tensor.shape()), bracketed(shape));
  }
}

CallWords words_of_call(const Tensor& tensor, std::int64_t call) {
  std::vector<std::uint64_t> codes(tensor.size() / tensor.shape()[0]);
  read_codes(tensor, call * std::ssize(codes), codes);
  return {codes.begin(), codes.end()};
}

// Every register of every call, [calls,lanes,registers].
Tensor run_calls(const std::map<std::string, Tensor>& tensors, const Shape& shape, const RunCall& run) {
  for (const auto& [name, tensor] : tensors) {
    const std::int64_t last = tensor.rank() == 0 ? 1 : tensor.shape().back();
    require_call_shape(name, tensor,
                       name == "selectors"  ? Shape{shape[0], 4}
                       : name == "d_before" ? shape
                                            : Shape{shape[0], shape[1], last});
  }
  Tensor output(formats::u32, shape);
  std::int64_t written = 0;
  for (std::int64_t call = 0; call < shape[0]; ++call) {
    CallInputs inputs;
    for (const auto& [name, tensor] : tensors) inputs[name] = words_of_call(tensor, call);
    CallWords d = inputs["d_before"];
    d.resize(shape[1] * shape[2]);
    run(inputs, d);
    for (const std::uint32_t word : d) output.set_bits(written++, word);
  }
  return output;
}

Tensor words_at(const Tensor& registers, const Tensor& places) {
  const Shape& shape = registers.shape();
  Tensor words(formats::u32, {places.shape()[0]});
  for (std::int64_t word = 0; word < words.size(); ++word) {
    std::int64_t index = 0;
    for (std::int64_t axis = 0; axis < 3; ++axis) {
      const auto position = static_cast<std::int64_t>(places.bits(3 * word + axis));
      if (position >= shape[axis]) fail("place {} lies outside D, which is {}", word, bracketed(shape));
      index = index * shape[axis] + position;
    }
    words.set_bits(word, registers.bits(index));
  }
  return words;
}

// A source may have published only the first lanes and registers of D, or only the words at some places.
Tensor recorded_words(const Recording& recording, const Layout& result, const RunCall& run) {
  std::map<std::string, Tensor> tensors;
  for (const std::string& name : recording.input_names()) {
    const Tensor& tensor = tensors[name] = recording.input(name);
    if (tensor.format() != formats::u32) fail("'{}' is {}; it must be u32", name, tensor.format().name);
  }
  const Shape kept = recording.output_shape();
  if (const auto places = tensors.extract("places")) {
    require_call_shape("places", places.mapped(), {element_count(kept), 3});
    const Shape& first = tensors.begin()->second.shape();
    const Shape whole{first.empty() ? 1 : first[0], result.lanes, result.registers};
    return words_at(run_calls(tensors, whole, run), places.mapped());
  }
  if (kept.size() != 3 || kept[1] > result.lanes || kept[2] > result.registers) {
    fail("its output is {}; it must be [calls,{},{}]", bracketed(kept), result.lanes, result.registers);
  }
  return run_calls(tensors, {kept[0], result.lanes, result.registers}, run)
      .slice(1, 0, kept[1])
      .slice(2, 0, kept[2])
      .copy();
}

CaseModel ldmatrix_model(const Recording& recording) {
  const MoveInstruction instruction(recording.description().arch, recording.description().instruction);
  if (instruction.kind() != MoveInstruction::Kind::load) fail("of the moves, only ldmatrix is replayed");
  require_input_names(recording, {"rows"});
  return {.compute = [&recording, instruction] {
    CallWords addresses(32);
    for (std::uint32_t lane = 0; lane < 32; ++lane) addresses[lane] = 16 * lane;
    return recorded_words(recording, instruction.layout(), [&](CallInputs& inputs, auto d) {
      require_registers("'rows'", inputs["rows"].size(), 32, 4);
      instruction.load(std::as_bytes(std::span(inputs["rows"])), addresses, d);
    });
  }};
}

MmaOperands operands_of_call(CallInputs& inputs, int sparsity_selector) {
  MmaOperands operands{.a = inputs["a"],
                       .b = inputs["b"],
                       .c = inputs["c"],
                       .metadata = inputs["metadata"],
                       .sparsity_selector = sparsity_selector};
  if (const CallWords& ids = inputs["selectors"]; !ids.empty()) {
    operands.scale_a = {inputs["scale_a"], static_cast<int>(ids[0]), static_cast<int>(ids[1])};
    operands.scale_b = {inputs["scale_b"], static_cast<int>(ids[2]), static_cast<int>(ids[3])};
  }
  return operands;
}

}  // namespace

CaseModel register_model(const Recording& recording) {
  const Case& description = recording.description();
  const RegisterSettings settings = register_settings(description);
  if (is_move(description.instruction)) return ldmatrix_model(recording);
  const MmaInstruction instruction(description.arch, description.instruction, settings.wave);
  if (instruction.lanes() == 128) fail("wgmma is replayed from matrices only");
  std::vector<std::string> names{"a", "b", "c"};
  if (instruction.unit().sparse_group != 0) names.emplace_back("metadata");
  if (instruction.unit().scale_block != 0) names.insert(names.end(), {"scale_a", "scale_b", "selectors"});
  require_input_names(recording, names);
  return {.unit = settings.layout_only ? std::nullopt : std::optional(instruction.unit()),
          .compute = [&recording, instruction, settings] {
            return recorded_words(recording, instruction.layout("D"), [&](CallInputs& inputs, auto d) {
              instruction.execute(operands_of_call(inputs, settings.sparsity_selector), d);
            });
          }};
}

}  // namespace lastbit::internal
