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

KERNEL(overruns_into_a_neighbour) {
  __shared__ int first[60];
  __shared__ int second[64];
  first[threadIdx.x] = x[ID];  // overruns_into_a_neighbour
  __syncthreads();
  second[threadIdx.x] = first[threadIdx.x / 2];
  __syncthreads();
  y[ID] = second[63 - threadIdx.x];
}

KERNEL(underruns_into_a_neighbour) {
  __shared__ int first[64];
  __shared__ int second[64];
  first[threadIdx.x] = x[ID];
  __syncthreads();
  second[threadIdx.x] = first[63 - threadIdx.x];
  __syncthreads();
  y[ID] = second[static_cast<int>(threadIdx.x) - 1];  // underruns_into_a_neighbour
}

KERNEL(overruns_a_local_array) {
  int own[8] = {};
  own[x[ID] % 9] = 1;  // overruns_a_local_array
  y[ID] = own[threadIdx.x % 8];
}

KERNEL(counts_in_an_unwritten_local_array) {
  int counts[8];
  for (int i = 0; i < 7 + y[ID]; ++i) counts[i] = 0;
  counts[x[ID] % 8] += 1;           // counts_in_an_unwritten_local_array
  y[ID] = counts[threadIdx.x % 8];  // counts_in_an_unwritten_local_array other
}

KERNEL(chooses_by_an_unwritten_word) {
  __shared__ int words[64];
  if (threadIdx.x > 0) words[threadIdx.x] = x[ID];
  __syncthreads();
  int chosen = 7;
  if (words[63 - threadIdx.x] > 3) chosen = fmodf(ID, 3);  // chooses_by_an_unwritten_word
  y[ID] = chosen;
}

KERNEL(counts_past_the_end) {
  atomicAdd(y + ID + 1, 1);  // counts_past_the_end
}

KERNEL(takes_a_ticket_in_two_steps) {
  const int ticket = y[0];  // takes_a_ticket_in_two_steps
  atomicAdd(y, 1);          // takes_a_ticket_in_two_steps other
  x[ID] = ticket;
}

KERNEL(reads_what_it_has_freed) {
  auto* own = static_cast<volatile int*>(malloc(8));
  own[1] = x[ID];
  free(const_cast<int*>(own));
  y[ID] = own[1];  // reads_what_it_has_freed
}

KERNEL(overruns_what_it_has_allocated) {
  auto* own = static_cast<volatile int*>(malloc(16));
  own[x[ID] % 5] = 1;  // overruns_what_it_has_allocated
}

__device__ int descend(int* x, int depth) {
  return x[depth % 128] < 0 ? 0 : descend(x, depth + 1) / 3 + depth;  // recurses_for_ever
}

KERNEL(recurses_for_ever) { y[ID] = descend(x, 0); }

extern "C" __global__ void __cluster_dims__(2) leaves_its_neighbour(int* x, int* y) {
  __shared__ int words[64];
  words[threadIdx.x] = x[ID];
  __cluster_barrier_arrive();
  __cluster_barrier_wait();
  const auto* other = static_cast<int*>(__cluster_map_shared_rank(words, blockIdx.x ^ 1));
  y[ID] = other[threadIdx.x];  // leaves_its_neighbour
}

KERNEL(shuffles_with_absent_lanes) {
  int v = x[ID];
  if (threadIdx.x < 16) v += __shfl_down_sync(~0U, v, 1);  // shuffles_with_absent_lanes
  __syncthreads();                                         // shuffles_with_absent_lanes other
  y[ID] = v;
}

KERNEL(counts_for_ever) {
  for (unsigned i = 1; i != x[0]; i += 2) atomicAdd(y + ID, i);  // counts_for_ever
}

KERNEL(takes_a_count_for_a_barrier) {
  __shared__ int words[64];
  words[threadIdx.x] = x[ID];  // takes_a_count_for_a_barrier other
  asm volatile("red.global.add.s32 [%0], 1;" ::"l"(y + 127) : "memory");
  y[ID % 127] = words[threadIdx.x % 32];  // takes_a_count_for_a_barrier
}

KERNEL(sums_with_lanes_that_have_left) {
  if (ID >= 100) return;
  int sum = x[ID];
  for (int step = 16; step > 0; step /= 2)
    sum += __shfl_down_sync(~0U, sum, step);    // sums_with_lanes_that_have_left
  if (threadIdx.x % 32 == 0) y[ID / 32] = sum;  // sums_with_lanes_that_have_left other
}
