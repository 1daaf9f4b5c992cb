// Reads the keyword arguments of a call into the library's option structs.
#pragma once

#include <string>
#include <vector>

#include "binding.hpp"
#include "options/tables.hpp"

namespace lastbit::python {

class Keywords {
 public:
  explicit Keywords(nb::dict given) : given_(std::move(given)) {}

  /// Leaves `target` as it is if the keyword is absent or None.
  template <typename T>
  void read(const char* name, T& target) {
    if (const nb::handle value = find(name)) convert(name, value, target);
  }

  /// The same, for a choice that is given by its name.
  template <typename T, typename Choice>
  void read(const char* name, T& target, Choice (*parse)(std::string_view)) {
    if (const std::optional text = get<std::string>(name)) target = parse(*text);
  }

  /// Reads the keyword of every row.
  void read(const internal::Options& rows);

  template <typename T>
  [[nodiscard]] std::optional<T> get(const char* name) {
    std::optional<T> value;
    read(name, value);
    return value;
  }

  /// Not valid if the keyword is absent or None.
  [[nodiscard]] nb::handle find(const char* name);

  /// The format under `name`, else the one under "format".
  [[nodiscard]] std::optional<Format> operand_format(const char* name);

  /// Throws TypeError, with the choices, if a keyword was given that nothing has read.
  void finish() const;

 private:
  /// Throws TypeError unless the value has the type that this kind takes.
  [[nodiscard]] static std::string text_of(const char* name, nb::handle value, internal::ValueKind kind);

  static void convert(const char* name, nb::handle value, bool& target);
  static void convert(const char* name, nb::handle value, int& target);
  static void convert(const char* name, nb::handle value, std::int64_t& target);
  static void convert(const char* name, nb::handle value, std::uint64_t& target);
  static void convert(const char* name, nb::handle value, float& target);
  static void convert(const char* name, nb::handle value, double& target);
  static void convert(const char* name, nb::handle value, std::string& target);
  static void convert(const char* name, nb::handle value, Shape& target);
  static void convert(const char* name, nb::handle value, Format& target);
  static void convert(const char* name, nb::handle value, Tensor& target);
  static void convert(const char* name, nb::handle value, Progress& target);
  static void convert(const char* name, nb::handle value, std::vector<Range>& target);

  template <typename T>
  static void convert(const char* name, nb::handle value, std::optional<T>& target) {
    convert(name, value, target.emplace());
  }

  nb::dict given_;
  std::vector<std::string> known_;
};

}  // namespace lastbit::python
