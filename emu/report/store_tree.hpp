// The fields of a stored report as a tree of named values, which every version is read into.
#pragma once

#include <algorithm>
#include <bit>
#include <boost/preprocessor/seq/for_each.hpp>
#include <boost/preprocessor/stringize.hpp>
#include <boost/preprocessor/variadic/to_seq.hpp>
#include <cmath>
#include <concepts>
#include <string_view>

#include "io/json.hpp"

namespace lastbit::internal::store {

/// For a struct, `each(value, visit)` calls `visit(name, field)`. For an enumeration, `name(value)` is how it
/// is stored, and is empty for a number that is no enumerator.
template <typename T>
struct Stored;

#define LASTBIT_VISIT_FIELD(unused, value, field) visit(BOOST_PP_STRINGIZE(field), (value).field);

/// The binding stops the build if the struct gains a field that is not listed.
#define LASTBIT_STORED_FIELDS(Type, ...)                                                       \
  template <>                                                                                  \
  struct Stored<Type> {                                                                        \
    static void each(auto& value, const auto& visit) {                                         \
      [[maybe_unused]] auto& [__VA_ARGS__] = value;                                            \
      BOOST_PP_SEQ_FOR_EACH(LASTBIT_VISIT_FIELD, value, BOOST_PP_VARIADIC_TO_SEQ(__VA_ARGS__)) \
    }                                                                                          \
  };

#define LASTBIT_NAME_CASE(unused, Type, enumerator) \
  case Type::enumerator: return BOOST_PP_STRINGIZE(enumerator);

/// The switch gives a warning if the enumeration gains a value that is not listed.
#define LASTBIT_STORED_VALUES(Type, ...)                                                      \
  template <>                                                                                 \
  struct Stored<Type> {                                                                       \
    static std::string_view name(Type value) {                                                \
      switch (value) {                                                                        \
        BOOST_PP_SEQ_FOR_EACH(LASTBIT_NAME_CASE, Type, BOOST_PP_VARIADIC_TO_SEQ(__VA_ARGS__)) \
      }                                                                                       \
      return {};                                                                              \
    }                                                                                         \
  };

template <typename T>
Json to_tree(const T& value) {
  if constexpr (std::integral<T>) {
    return value;
  } else if constexpr (std::is_enum_v<T>) {
    return Stored<T>::name(value);
  } else if constexpr (std::same_as<T, double>) {
    // The library writes every NaN alike, so one is kept as the integer of its bits.
    return std::isnan(value) ? Json(std::bit_cast<std::uint64_t>(value)) : Json(value);
  } else if constexpr (std::convertible_to<T, std::string_view>) {
    // CBOR's text must be UTF-8, which a file's name need not be.
    const bool ascii = std::ranges::all_of(value, [](unsigned char c) { return c < 0x80; });
    return ascii ? Json(value) : Json::binary(std::vector<std::uint8_t>(value.begin(), value.end()));
  } else if constexpr (requires { value.has_value(); }) {
    return value ? to_tree(*value) : Json();
  } else if constexpr (requires { value.begin(); }) {
    Json items = Json::array();
    for (const auto& item : value) items.push_back(to_tree(item));
    return items;
  } else {
    Json fields = Json::object();
    Stored<T>::each(value, [&](const char* name, const auto& field) { fields[name] = to_tree(field); });
    return fields;
  }
}

[[noreturn]] void refuse_damaged();

/// From what version 1 holds between its tag and its digest.
[[nodiscard]] Json tree_of_version_1(std::string_view bytes);

}  // namespace lastbit::internal::store
