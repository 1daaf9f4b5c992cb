#include "cuda/fiber.hpp"

#include <boost/context/protected_fixedsize_stack.hpp>

// Weak, so that they are called if the program has the sanitizer, even when this library was built without.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming, readability-redundant-declaration)
extern "C" {
[[gnu::weak]] void __sanitizer_start_switch_fiber(void** saved, const void* bottom, std::size_t bytes);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void* saved, const void** bottom, std::size_t* bytes);
[[gnu::weak]] void __asan_unpoison_memory_region(const volatile void* first, std::size_t bytes);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming, readability-redundant-declaration)

namespace lastbit::internal::cuda {
namespace {

namespace context = boost::context;

void start_switch(void** saved, const void* bottom, std::size_t bytes) {
  if (__sanitizer_start_switch_fiber != nullptr) __sanitizer_start_switch_fiber(saved, bottom, bytes);
}

void finish_switch(void* saved, const void** bottom, std::size_t* bytes) {
  if (__sanitizer_finish_switch_fiber != nullptr) __sanitizer_finish_switch_fiber(saved, bottom, bytes);
}

}  // namespace

Fiber::Fiber(std::function<void()> body)
    : body_(std::move(body)),
      stack_(context::protected_fixedsize_stack(stack_bytes).allocate()),
      self_(std::allocator_arg, context::preallocated(stack_.sp, stack_.size, stack_),
            context::protected_fixedsize_stack(stack_bytes),
            [this](context::fiber&& caller) -> context::fiber {
              caller_ = std::move(caller);
              run();
            }) {}

Fiber::~Fiber() {
  // The sanitizer frees its frames when a fiber says that it leaves for good, so we report such a visit.
  void* own_frames = nullptr;
  start_switch(&own_frames, stack_bottom(), stack_.size);
  finish_switch(sanitizer_frames_, &caller_bottom_, &caller_bytes_);
  start_switch(nullptr, caller_bottom_, caller_bytes_);
  finish_switch(own_frames, nullptr, nullptr);
  // Frames that were never left would stay poisoned for whoever gets these addresses next.
  if (__asan_unpoison_memory_region != nullptr) __asan_unpoison_memory_region(stack_bottom(), stack_.size);
  context::protected_fixedsize_stack(stack_bytes).deallocate(stack_);
}

void Fiber::run() {
  finish_switch(nullptr, &caller_bottom_, &caller_bytes_);
  while (true) {
    body_();
    suspend();
  }
}

void Fiber::resume() {
  void* saved = nullptr;
  start_switch(&saved, stack_bottom(), stack_.size);
  self_ = std::move(self_).resume();
  finish_switch(saved, nullptr, nullptr);
}

void Fiber::suspend() {
  start_switch(&sanitizer_frames_, caller_bottom_, caller_bytes_);
  caller_ = std::move(caller_).resume();
  finish_switch(sanitizer_frames_, &caller_bottom_, &caller_bytes_);
}

}  // namespace lastbit::internal::cuda
