// How runners.py calls a vendor's library. Requests and replies are text, so that no struct has to be kept
// alike in two languages. A request is pairs of words: `m 16 a_format bf16 a_address 139637976727552`.
// A reply is `done`, the library's version and pairs of words that name its choices, a line for each;
// or `unsupported` or `failed`, and a line that says why.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <string>
#include <type_traits>

namespace lastbit::capture {

struct Unsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Request {
 public:
  explicit Request(const char* text) {
    std::istringstream words(text);
    for (std::string key, value; words >> key >> value;) fields_[key] = value;
  }

  [[nodiscard]] const std::string& text(const std::string& key) const {
    const auto found = fields_.find(key);
    if (found == fields_.end()) throw std::runtime_error("the request lacks " + key);
    return found->second;
  }
  [[nodiscard]] bool has(const std::string& key) const { return fields_.contains(key); }
  [[nodiscard]] int integer(const std::string& key) const { return std::stoi(text(key)); }
  [[nodiscard]] float real(const std::string& key) const { return std::stof(text(key)); }
  [[nodiscard]] void* address(const std::string& key) const {
    return reinterpret_cast<void*>(std::stoull(text(key)));  // NOLINT(performance-no-int-to-ptr)
  }

  template <typename Value>
  [[nodiscard]] Value choice(const std::string& key, const std::map<std::string, Value>& choices) const {
    const auto found = choices.find(text(key));
    if (found == choices.end()) throw std::runtime_error(key + " cannot be " + text(key));
    return found->second;
  }

 private:
  std::map<std::string, std::string> fields_;
};

/// Destroys a library's handle with the function that goes with it.
template <typename Handle, typename Destroy>
auto owned(Handle handle, Destroy* destroy) {
  return std::unique_ptr<std::remove_pointer_t<Handle>, Destroy*>(handle, destroy);
}

template <typename Run>
const char* reply_to(const char* request, const Run& run) {
  static std::string reply;
  try {
    reply = "done\n" + run(Request(request));
  } catch (const Unsupported& error) {
    reply = std::string("unsupported\n") + error.what();
  } catch (const std::exception& error) {
    reply = std::string("failed\n") + error.what();
  }
  return reply.c_str();
}

}  // namespace lastbit::capture
