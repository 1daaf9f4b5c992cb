// The functions that the driver gives a kernel.
#pragma once

#include <cstdint>

#include "ptx/run/heap.hpp"
#include "ptx/run/machine.hpp"

namespace lastbit::ptx {

/// `vprintf`, with generic addresses. Returns how many arguments it took.
int print(Warp& warp, int lane, std::uint64_t format, std::uint64_t arguments);
/// `malloc` and `free`.
[[nodiscard]] std::uint64_t take_from_heap(Warp& warp, Heap& heap, std::uint64_t size);
void return_to_heap(Warp& warp, int lane, Heap& heap, std::uint64_t address);
/// `__assertfail`.
[[noreturn]] void fail_assertion(Warp& warp, int lane, std::uint64_t message, std::uint64_t file,
                                 std::uint32_t line);

}  // namespace lastbit::ptx
