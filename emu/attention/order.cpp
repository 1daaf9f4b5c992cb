#include "attention/order.hpp"

#include "format/names.hpp"
#include "options/values.hpp"
#include "support/fail.hpp"
#include "support/integer.hpp"
#include "support/text.hpp"
#include "unit/select.hpp"

namespace lastbit::internal::sdpa {
namespace {

constexpr std::int64_t most_splits = 128;
constexpr std::int64_t longest_block = 512;

// Empty if the kernel runs the problem.
std::string obstacle(const Problem& problem, Kernel kernel) {
  const Gpu& gpu = *problem.gpu;
  const Format& format = problem.format();
  if (!gpu.is_nvidia()) return fmt::format("runs only on NVIDIA's GPUs, not on {}", gpu.name);
  if (format.bytes() == 4) return fmt::format("has no known order for {} inputs", format.name);
  if (format.bytes() == 1 && (kernel != Kernel::flash3 || format != formats::e4m3))
    return fmt::format("takes no {} inputs; flash3 takes e4m3", format.name);
  if (kernel == Kernel::flash3 && gpu.sm() != 90) return "runs only on sm90";
  if (gpu.sm() < 80) return "is known only for sm80 and later";
  if (kernel != Kernel::torch_efficient && std::max(problem.depth(), problem.columns()) > 256)
    return "takes head sizes up to 256";
  return "";
}

std::int64_t own_block_n(const Problem& problem, Kernel kernel, bool is_split) {
  const std::int64_t size = std::max(problem.depth(), problem.columns());
  // The blocks are for head sizes up to 64, 96, 128, 192 and 256.
  const auto by_size = [size](const std::array<std::int64_t, 5>& blocks) {
    constexpr std::array<std::int64_t, 4> limits{64, 96, 128, 192};
    return blocks.at(std::ranges::lower_bound(limits, size) - limits.begin());
  };
  if (kernel == Kernel::triton) return 64;
  if (kernel == Kernel::torch_efficient) return by_size({64, 128, 128, 128, 128});
  if (problem.format().bytes() == 1) return by_size({160, 128, 128, 128, 128});
  if (kernel == Kernel::flash3)
    return problem.right == 0 ? by_size({128, 144, 128, 112, 80}) : by_size({192, 144, 176, 112, 80});
  if (is_split) return by_size({256, 128, 128, 64, 64});
  const bool has_less_memory = problem.gpu->sm() / 10 == 8 && problem.gpu->sm() != 80;
  const bool is_causal = problem.right == 0 && !problem.left;
  return by_size({128, 64, has_less_memory && !is_causal ? 32 : 64, 64, 64});
}

// Triton's tutorial takes no mask. Under one, its finite stand-in would let a row see the keys to its right.
Order own_order(const Problem& problem, Kernel kernel, std::int64_t splits) {
  const std::string_view instruction = kernel == Kernel::triton   ? ""
                                       : kernel == Kernel::flash3 ? "wgmma"
                                                                  : "mma";
  return {.kernel = kernel,
          .instruction = select_instruction(problem.gpu->name, instruction, problem.format(),
                                            problem.format(), formats::f32),
          .block_n = own_block_n(problem, kernel, splits > 1),
          .block_m = kernel == Kernel::triton && problem.right == 0 && !problem.mask ? 64 : 0,
          .splits = splits};
}

void require_sizes(const AttentionOptions& options) {
  for (const auto& [flag, size] : {std::pair("--block-n", options.block_n), {"--block-m", options.block_m}}) {
    if (size && (*size < 16 || *size > longest_block || *size % 16 != 0))
      fail("{} is {}, but must be a multiple of 16, from 16 to {}", flag, *size, longest_block);
  }
  if (options.split_kv && (*options.split_kv < 1 || *options.split_kv > most_splits))
    fail("--split-kv is {}; keep it from 1 to {}", *options.split_kv, most_splits);
}

Shape usual_blocks(Kernel kernel) {
  switch (kernel) {
    case Kernel::flash3: return {128, 64, 80, 96, 112, 144, 160, 176, 192, 224};
    case Kernel::torch_efficient: return {64, 128};
    default: return {64, 128, 32, 16, 256};
  }
}

// Only the blocks in a split count, so of the counts that give as many, the least stands for all.
Shape distinct_splits(std::int64_t blocks) {
  Shape counts;
  for (std::int64_t count = 2; count <= std::min(blocks, most_splits); ++count) {
    if (ceil_div(blocks, count) != ceil_div(blocks, count - 1)) counts.push_back(count);
  }
  return counts;
}

void add_orders_of(Kernel kernel, const Problem& problem, const AttentionOptions& options,
                   std::vector<Order>& own, std::vector<Order>& others) {
  const auto offer = [&](Order order, std::int64_t block_n, bool is_own) {
    order.block_n = block_n;
    Shape heights{order.block_m == 0 ? 0 : options.block_m.value_or(block_n)};
    for (const std::int64_t height : {64, 128}) {
      if (order.block_m > 0 && !options.block_m && height > block_n) heights.push_back(height);
    }
    for (const std::int64_t height : heights) {
      order.block_m = height;
      (is_own ? own : others).push_back(order);
    }
  };
  Order order = own_order(problem, kernel, options.split_kv.value_or(1));
  if (order.splits > 1 && !order.is_flash()) return;
  const std::int64_t first = options.block_n.value_or(order.block_n);
  offer(order, first, true);
  for (const std::int64_t block_n : options.block_n ? Shape{} : usual_blocks(kernel)) {
    if (block_n != first && block_n % order.instruction.k == 0) offer(order, block_n, false);
  }
  if (options.split_kv || !order.is_flash()) return;
  const std::int64_t block_n = options.block_n.value_or(own_block_n(problem, kernel, true));
  for (const std::int64_t splits : distinct_splits(ceil_div(problem.keys(), block_n))) {
    order.splits = splits;
    offer(order, block_n, false);
  }
}

}  // namespace

std::string Order::name() const { return std::string(choice_name(kernel, kernel_names)); }

std::string Order::flags() const {
  return fmt::format("--kernel {} --block-n {}{}{}", name(), block_n,
                     block_m > 0 ? fmt::format(" --block-m {}", block_m) : "",
                     splits > 1 ? fmt::format(" --split-kv {}", splits) : "");
}

Evidence Order::evidence() const {
  constexpr std::array<std::string_view, 5> sources{
      "FlashAttention-2's source and compiled code", "PyTorch's build of FlashAttention-2",
      "FlashAttention-3's source", "the source of PyTorch's memory-efficient kernel",
      "Triton's tutorial and a compiled loop like it"};
  const bool unread = kernel == Kernel::flash3 && splits > 1;
  return {Evidence::Level::assumed,
          fmt::format("read from {}{}; no attention order has been compared with a GPU",
                      sources.at(static_cast<std::size_t>(kernel)),
                      unread ? ", with FlashAttention-2's splits" : "")};
}

Order stated_order(const Problem& problem, const AttentionOptions& options) {
  require_sizes(options);
  const std::int64_t splits = options.split_kv.value_or(1);
  Kernel kernel = problem.has_bias() && splits == 1 ? Kernel::torch_efficient : Kernel::flash2;
  if (problem.format().bytes() == 1) kernel = Kernel::flash3;
  if (!options.kernel.empty())
    kernel = parse_choice<Kernel>(with_dashes(options.kernel), kernel_names, "attention kernel");
  if (const std::string why = obstacle(problem, kernel); !why.empty()) {
    fail("the kernel {} {}; `check attention` without --kernel judges an output all the same",
         choice_name(kernel, kernel_names), why);
  }
  Order order = own_order(problem, kernel, splits);
  if (splits > 1 && !order.is_flash())
    fail("the kernel {} does not split the keys; leave out --split-kv, or name flash2", order.name());
  order.block_n = options.block_n.value_or(order.block_n);
  if (order.block_m > 0) order.block_m = options.block_m.value_or(order.block_n);
  return order;
}

std::vector<Order> open_orders(const Problem& problem, const AttentionOptions& options) {
  require_sizes(options);
  using enum Kernel;
  std::vector<Kernel> kernels{flash2, torch_flash, torch_efficient, flash3, triton};
  if (problem.has_bias()) std::swap(kernels[0], kernels[2]);
  if (!options.kernel.empty()) kernels = {stated_order(problem, options).kernel};
  std::vector<Order> own;
  std::vector<Order> others;
  for (const Kernel kernel : kernels) {
    if (obstacle(problem, kernel).empty()) add_orders_of(kernel, problem, options, own, others);
  }
  own.insert(own.end(), others.begin(), others.end());
  return own;
}

}  // namespace lastbit::internal::sdpa
