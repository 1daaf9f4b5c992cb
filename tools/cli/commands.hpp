#pragma once

#include "command.hpp"

namespace lastbit::cli {

void add_gemm(const Command& program);
void add_conv(const Command& program);
void add_attention(const Command& program);
void add_kernels(const Command& program);
void add_compare(const Command& program);
void add_explain(const Command& program);
void add_cast(const Command& program);
void add_op(const Command& program);
void add_quantize(const Command& program);
void add_dequantize(const Command& program);
void add_info(const Command& program);
void add_formats(const Command& program);
void add_run(const Command& program);
void add_replay(const Command& program);
void add_suite(const Command& program);
void add_compact(const Command& program);
void add_units(const Command& program);
void add_generate(const Command& program);
void add_probe(const Command& program);
void add_golden(const Command& program);
void add_compare_archs(const Command& program);
void add_peak(const Command& program);
void add_layout(const Command& program);
void add_demo(const Command& program);

// The subcommands of `check`.
void add_check_gemm(const Command& check);
void add_check_conv(const Command& check);
void add_check_attention(const Command& check);
void add_check_cast(const Command& check);
void add_check_op(const Command& check);
void add_check_quantize(const Command& check);
void add_check_norms(const Command& check);

void add_explain_norms(const Command& explain);

void add_explain_attention(const Command& explain);

}  // namespace lastbit::cli
