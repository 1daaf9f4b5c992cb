// Each kernel has one fault. A comment with its name marks the line to be reported, and one with "other"
// after the name marks the second place of a race. All run as two blocks of 64 threads, on two arrays of 128
// ints.
#include <cassert>

#define KERNEL(name) extern "C" __global__ void name(int* x, int* y)
#define ID (blockIdx.x * 64 + threadIdx.x)

KERNEL(reads_past_the_end) {
  const int next = x[ID + 1];  // reads_past_the_end
  y[ID] = next;
}

KERNEL(writes_before_the_start) {
  y[static_cast<int>(ID) - 1] = 1;  // writes_before_the_start
}

KERNEL(follows_a_wild_pointer) {
  y[ID] = *reinterpret_cast<int*>(4096 + 4LL * x[ID]);  // follows_a_wild_pointer
}

KERNEL(overruns_shared) {
  __shared__ int words[60];
  words[threadIdx.x] = x[ID];  // overruns_shared
  __syncthreads();
  y[ID] = words[threadIdx.x / 2];
}

__device__ int element(const int* array, int index) {
  return array[index];  // overruns_in_a_helper
}

KERNEL(overruns_in_a_helper) {
  y[ID] = element(x, 2 * ID);  // overruns_in_a_helper other
}

KERNEL(loads_a_crooked_vector) {
  const int4 four = *reinterpret_cast<int4*>(x + threadIdx.x);  // loads_a_crooked_vector
  y[ID] = four.x + four.y + four.z + four.w;
}

KERNEL(lacks_a_barrier) {
  __shared__ int words[64];
  words[threadIdx.x] = x[ID];       // lacks_a_barrier
  y[ID] = words[63 - threadIdx.x];  // lacks_a_barrier other
}

KERNEL(overwrites_too_soon) {
  __shared__ int words[64];
  int sum = 0;
#pragma unroll 1
  for (int round = 0; round < 2; ++round) {
    words[threadIdx.x] = x[ID] + round;  // overwrites_too_soon other
    __syncthreads();
    sum += words[63 - threadIdx.x];  // overwrites_too_soon
  }
  y[ID] = sum;
}

KERNEL(lanes_collide) {
  y[ID / 2] = ID;  // lanes_collide
}

KERNEL(blocks_collide) {
  y[threadIdx.x] = ID;  // blocks_collide
}

KERNEL(shifts_in_place) {
  const int before = x[blockIdx.x * 64 + (threadIdx.x + 32) % 64];  // shifts_in_place
  x[ID] = before + 1;                                               // shifts_in_place other
}

KERNEL(lacks_a_fence) {
  if (threadIdx.x != 0) return;
  if (blockIdx.x == 0) {
    x[5] = 77;  // lacks_a_fence other
    atomicExch(y, 1);
    return;
  }
  while (atomicAdd(y, 0) == 0) {
  }
  y[9] = x[5];  // lacks_a_fence
}

KERNEL(reads_a_sum_too_soon) {
  __shared__ int sum;
  if (threadIdx.x == 0) sum = 0;
  __syncthreads();
  atomicAdd(&sum, x[ID]);  // reads_a_sum_too_soon
  y[ID] = sum;             // reads_a_sum_too_soon other
}

KERNEL(lacks_a_wait) {
  __shared__ int words[64];
  const unsigned to = __cvta_generic_to_shared(words + threadIdx.x);
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to), "l"(x + ID));  // lacks_a_wait other
  asm volatile("cp.async.commit_group; cp.async.wait_group 1;" ::: "memory");
  __syncthreads();
  y[ID] = words[threadIdx.x];  // lacks_a_wait
}

KERNEL(sums_unwritten_words) {
  __shared__ int words[64];
  __shared__ int copies[64];
  if (threadIdx.x < 60) words[threadIdx.x] = x[ID];
  __syncthreads();
  copies[threadIdx.x] = words[63 - threadIdx.x] * 3;  // sums_unwritten_words
  __syncthreads();
  y[ID] = __shfl_xor_sync(~0U, copies[63 - threadIdx.x], 16);  // sums_unwritten_words other
}

KERNEL(branches_on_an_unwritten_word) {
  __shared__ int words[64];
  if (threadIdx.x > 0) words[threadIdx.x] = x[ID];
  __syncthreads();
  if (words[63 - threadIdx.x] > 3) y[ID] = 1;  // branches_on_an_unwritten_word
}

KERNEL(counts_from_nothing) {
  __shared__ int count;
  atomicAdd(&count, x[ID]);  // counts_from_nothing
  __syncthreads();
  y[ID] = count;
}

KERNEL(waits_at_two_barriers) {
  if (threadIdx.x < 32) {
    asm volatile("bar.sync 1, 64;");  // waits_at_two_barriers
  } else {
    asm volatile("bar.sync 2, 64;");  // waits_at_two_barriers other
  }
}

KERNEL(waits_for_a_flag) {
  while (*static_cast<volatile int*>(y) == 0) {  // waits_for_a_flag
  }
}

KERNEL(expects_too_many) {
  __shared__ long long barrier;
  const unsigned at = __cvta_generic_to_shared(&barrier);
  if (threadIdx.x == 0) asm volatile("mbarrier.init.shared.b64 [%0], 65;" ::"r"(at));
  __syncthreads();
  asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(at));
  // clang-format off
  asm volatile("{ .reg .pred p; W: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra W; }" ::"r"(at));  // expects_too_many
  // clang-format on
}

KERNEL(asserts) {
  assert(x[ID] != 70);  // asserts
}
