#include "attention/options.hpp"

#include "attention/order.hpp"
#include "options/tables.hpp"

namespace lastbit::internal::sdpa {

Options options_of(AttentionOptions& options) {
  using enum Group;
  Options rows{
      option(options.arch, {.name = "arch",
                            .help = "A name such as h100, or an architecture such as sm90",
                            .values = "GPU",
                            .required = true}),
      option(
          options.kernel,
          {.name = "kernel",
           .help = "flash2 (the default), torch-flash, flash3, torch-efficient or triton. A check tries all",
           .values = "NAME"}),
      option(options.softmax_scale,
             {.name = "softmax-scale", .help = "Multiplies the scores. Default: 1/sqrt(D)"}),
      option(options.causal, {.name = "causal", .help = "A row sees no key to the right of the diagonal"}),
      option(options.align,
             {.name = "align",
              .help = "Where the diagonal lies if S and T differ. PyTorch's is_causal is top-left",
              .values = "bottom-right top-left"}),
      option(options.window_left,
             {.name = "window-left", .help = "A row sees at most N keys left of the diagonal"}),
      option(options.window_right, {.name = "window-right", .help = "A row sees at most N keys right of it"}),
      option(options.out_format,
             {.name = "out-format",
              .group = formats,
              .help = "The output's format. Default: the inputs', or in a check that of --got"}),
      option(options.layout,
             {.name = "layout",
              .group = layout,
              .help = "Of Q, K, V and the output. The mask and LSE always have the heads first",
              .values = "bhsd bshd"}),
      option(options.q_lengths, {.name = "q-lengths",
                                 .group = layout,
                                 .help = "For each batch, the queries that are not padding: 100,37"}),
      option(
          options.kv_lengths,
          {.name = "kv-lengths", .group = layout, .help = "For each batch, the keys that are not padding"}),
      option(options.window,
             {.name = "window",
              .group = layout,
              .help = "Only this part of the output, with a range for each axis: :,0:1,4096:,:"}),
      option(options.block_n,
             {.name = "block-n", .group = order, .help = "The keys in a block. Default: the kernel's own"}),
      option(options.block_m, {.name = "block-m",
                               .group = order,
                               .help = "The queries in a block of causal triton. Default: --block-n"}),
      option(options.split_kv, {.name = "split-kv",
                                .group = order,
                                .help = "Split the keys N ways. Default: 1. A check tries all"}),
  };
  std::ranges::copy(run_options(options.threads, options.path), std::back_inserter(rows));
  return rows;
}

}  // namespace lastbit::internal::sdpa
