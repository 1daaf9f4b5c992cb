#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <rapidcheck/gtest.h>

#include <string>
#include <vector>

#include "lastbit/lastbit.hpp"

namespace lastbit::test {

using namespace formats;

/// From `low` to `high`, both included, evenly at every test size.
inline std::int64_t draw(std::int64_t low, std::int64_t high) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
}

template <typename List>
auto draw_from(const List& list) {
  return list[draw(0, std::ssize(list) - 1)];
}

inline std::uint64_t draw_seed() { return static_cast<std::uint64_t>(draw(0, std::int64_t{1} << 40)); }

inline std::vector<std::uint64_t> codes_of(const Tensor& tensor) {
  std::vector<std::uint64_t> codes(tensor.size());
  for (std::int64_t i = 0; i < tensor.size(); ++i) codes[i] = tensor.bits(i);
  return codes;
}

/// The message of the InputError that `action` throws; empty if it throws none.
inline std::string refusal(const std::function<void()>& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "";
}

}  // namespace lastbit::test

#define EXPECT_REFUSED(expression, words) \
  EXPECT_THAT(::lastbit::test::refusal([&] { (void)(expression); }), ::testing::HasSubstr(words))
