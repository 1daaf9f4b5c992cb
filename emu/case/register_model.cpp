#include "case/register_model.hpp"

#include <algorithm>

#include "lastbit/warp.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"
#include "warp/fragment.hpp"

namespace lastbit::internal {
namespace {

using CallWords = std::vector<std::uint32_t>;
using RunCall = std::function<void(const std::vector<CallWords>& inputs, std::span<std::uint32_t> d)>;

struct RegisterSettings {
  int wave = 0;
  bool layout_only = false;
};

RegisterSettings register_settings(const Case& description) {
  RegisterSettings settings;
  for (const auto& [key, value] : description.settings) {
    if (key == "wave" && (value == Setting(std::int64_t{32}) || value == Setting(std::int64_t{64}))) {
      settings.wave = static_cast<int>(std::get<std::int64_t>(value));
    } else if (key == "layout_only" && std::holds_alternative<bool>(value)) {
      settings.layout_only = std::get<bool>(value);
    } else if (key != "registers" || value != Setting(true)) {
      fail("this '{}' is not modelled", printable(key));
    }
  }
  return settings;
}

// A source may have published only the first lanes and registers of D.
Tensor run_calls(const Recording& recording, const Layout& result, const RunCall& run) {
  const Shape kept = recording.output_shape();
  if (kept.size() != 3 || kept[1] > result.lanes || kept[2] > result.registers) {
    fail("its output is {}; it must be [calls,{},{}]", bracketed(kept), result.lanes, result.registers);
  }
  std::vector<Tensor> tensors;
  for (const std::string& name : recording.input_names()) {
    const Tensor& tensor = tensors.emplace_back(recording.input(name));
    if (tensor.format() != formats::u32 || tensor.rank() != 3 || tensor.shape()[0] != kept[0] ||
        tensor.shape()[1] != result.lanes) {
      fail("'{}' is {} {}; it must be u32 [{},{},registers]", name, tensor.format().name,
           bracketed(tensor.shape()), kept[0], result.lanes);
    }
  }
  Tensor output(formats::u32, kept);
  std::int64_t written = 0;
  for (std::int64_t call = 0; call < kept[0]; ++call) {
    std::vector<CallWords> inputs;
    for (const Tensor& tensor : tensors) {
      std::vector<std::uint64_t> codes(tensor.size() / kept[0]);
      read_codes(tensor, call * std::ssize(codes), codes);
      inputs.emplace_back(codes.begin(), codes.end());
    }
    CallWords d(static_cast<std::size_t>(result.lanes) * result.registers);
    run(inputs, d);
    for (std::int64_t i = 0; i < kept[1] * kept[2]; ++i) {
      output.set_bits(written++, d[i / kept[2] * result.registers + i % kept[2]]);
    }
  }
  return output;
}

void require_input_names(const Recording& recording, const std::vector<std::string>& names) {
  if (recording.input_names() != names) fail("with registers, only the inputs {} are modelled", join(names));
}

CaseModel load_model(const Recording& recording) {
  const MoveInstruction instruction(recording.description().arch, recording.description().instruction);
  if (instruction.kind() != MoveInstruction::Kind::load) fail("of the moves, only ldmatrix is replayed");
  require_input_names(recording, {"rows"});
  return {.compute = [&recording, instruction] {
    CallWords addresses;
    for (std::uint32_t lane = 0; lane < 32; ++lane) addresses.push_back(16 * lane);
    return run_calls(recording, instruction.layout(), [&](const std::vector<CallWords>& inputs, auto d) {
      require_registers("'rows'", inputs[0].size(), 32, 4);
      instruction.load(std::as_bytes(std::span(inputs[0])), addresses, d);
    });
  }};
}

}  // namespace

CaseModel register_model(const Recording& recording) {
  const Case& description = recording.description();
  const RegisterSettings settings = register_settings(description);
  if (is_move(description.instruction)) return load_model(recording);
  const MmaInstruction instruction(description.arch, description.instruction, settings.wave);
  require_input_names(recording, {"a", "b", "c"});
  return {.unit = settings.layout_only ? std::nullopt : std::optional(instruction.unit()),
          .compute = [&recording, instruction] {
            return run_calls(recording, instruction.layout("D"),
                             [&](const std::vector<CallWords>& inputs, auto d) {
                               instruction.execute({.a = inputs[0], .b = inputs[1], .c = inputs[2]}, d);
                             });
          }};
}

}  // namespace lastbit::internal
