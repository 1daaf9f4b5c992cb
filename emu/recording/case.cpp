#include "recording/case.hpp"

#include <boost/crc.hpp>

#include "inputs/fill.hpp"
#include "io/json.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"

namespace lastbit::internal {
namespace {

constexpr std::int64_t case_version = 1;
// A few bytes of recipe can ask for any amount of work.
constexpr std::int64_t max_filled_bytes = std::int64_t{1} << 30;

CaseTensor parse_operand(const Json& json) {
  CaseTensor operand{.format = string_field(json, "format"), .shape = counts_field(json, "shape")};
  if (json.contains("fill")) operand.fill = string_field(json, "fill");
  if (json.contains("seed")) operand.seed = count_field(json, "seed");
  if (json.contains("crc32")) operand.crc32 = string_field(json, "crc32");
  return operand;
}

OrderedJson operand_json(const CaseTensor& operand) {
  OrderedJson json{{"format", operand.format}, {"shape", operand.shape}};
  if (!operand.fill.empty()) json["fill"] = operand.fill;
  if (operand.seed != 0) json["seed"] = operand.seed;
  if (!operand.crc32.empty()) json["crc32"] = operand.crc32;
  return json;
}

Setting parse_setting(const Json& value) {
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number_integer()) return value.get<std::int64_t>();
  if (value.is_number()) return value.get<double>();
  if (value.is_array() && std::ranges::all_of(value, &Json::is_number_integer)) return value.get<Shape>();
  return value.is_string() ? value.get<std::string>() : value.dump();
}

}  // namespace

Case parse_case(std::string_view text) {
  Json json = parse_json_object(text);
  const auto take = [&]<typename Value>(const std::string& key, const auto& read, Value& target) {
    if (json.contains(key)) target = read(json, key);
    json.erase(key);
  };
  std::int64_t version = case_version;
  take("lastbit_case", count_field, version);
  if (version != case_version) {
    fail("has a case of version {}, and this lastbit reads version {}; upgrade lastbit", version,
         case_version);
  }
  Case description{.op = string_field(json, "op")};
  take("name", string_field, description.name);
  take("runner", string_field, description.runner);
  take("arch", string_field, description.arch);
  take("min_sm", count_field, description.min_sm);
  take("max_sm", count_field, description.max_sm);
  take("instruction", string_field, description.instruction);
  if (json.contains("inputs")) {
    for (const auto& item : object_field(json, "inputs").items()) {
      description.inputs[item.key()] = parse_operand(item.value());
    }
  }
  if (json.contains("output")) description.output = parse_operand(object_field(json, "output"));
  // The short form, for tensors that are stored with their shapes.
  take("out_format", string_field, description.output.format);
  for (const std::string name : {"a", "b", "c"}) {
    if (json.contains(name + "_format"))
      take(name + "_format", string_field, description.inputs[name].format);
  }
  for (const char* key : {"op", "inputs", "output"}) json.erase(key);
  for (const auto& item : json.items()) description.settings[item.key()] = parse_setting(item.value());
  return description;
}

std::string case_json(const Case& description) {
  OrderedJson json{{"lastbit_case", case_version}};
  const auto put = [&]<typename Value>(const char* key, const Value& value) {
    if (value != Value{}) json[key] = value;
  };
  put("name", description.name);
  put("op", description.op);
  put("runner", description.runner);
  put("arch", description.arch);
  put("min_sm", description.min_sm);
  put("max_sm", description.max_sm);
  put("instruction", description.instruction);
  for (const auto& entry : description.settings) {
    std::visit([&](const auto& value) { json[entry.first] = value; }, entry.second);
  }
  for (const auto& [key, operand] : description.inputs) json["inputs"][key] = operand_json(operand);
  json["output"] = operand_json(description.output);
  return json.dump(-1, ' ', /*ensure_ascii=*/false, OrderedJson::error_handler_t::replace);
}

std::string crc32_of(const Tensor& tensor) {
  const Tensor packed = tensor.is_contiguous() ? tensor : tensor.copy();
  boost::crc_32_type crc;
  crc.process_bytes(packed.data(), packed.size() * packed.format().bytes());
  return fmt::format("{:08x}", crc.checksum());
}

void require_digest(const Tensor& tensor, const CaseTensor& operand) {
  if (operand.crc32.empty()) return;
  if (const std::string found = crc32_of(tensor); found != operand.crc32) {
    fail("has the digest {}, but was recorded with {}; the file is damaged, so copy it again", found,
         printable(operand.crc32));
  }
}

Tensor filled(const CaseTensor& operand) {
  const int bytes = fill_format(operand.format).bytes();
  if (element_count(operand.shape) > max_filled_bytes / bytes) {
    fail("has the shape {}, beyond the limit of {} bytes for a fill", bracketed(operand.shape),
         grouped(max_filled_bytes));
  }
  Tensor tensor(unsigned_format(bytes), operand.shape);
  fill_elements(operand.format, operand.fill, operand.seed, tensor.size(), tensor.mutable_data());
  return tensor;
}

}  // namespace lastbit::internal
