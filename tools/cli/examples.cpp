// tests/cli/test_help.py runs each of these.
#include "examples.hpp"

#include <algorithm>
#include <array>
#include <string>

namespace lastbit::cli {
namespace {

// A command with subcommands shows the first that starts with its name.
constexpr auto examples = std::to_array<std::string_view>({
    "check gemm a.npy b.npy --got d.npy --arch h100 --format bf16 --accept plausible",
    "golden list sm90.wgmma",
    "check conv x.npy w.npy --got y.npy --arch a100 --format f16 --pad 1",
    "check attention q.npy k.npy v.npy --got o.npy --arch h100 --causal --accept plausible",
    "check cast a.npy --got a8.npy --to e4m3 --like cuda",
    "check op mul a.npy a.npy --got squares.npy --format bf16",
    "check quantize a.npy --got a.safetensors --to mxfp4",
    "check softmax scores.npy --got p.npy --accept plausible",
    "check rms-norm rows.npy weight.npy --got rms.npy --eps 1e-6 --accept plausible",
    "check layer-norm rows.npy weight.npy bias.npy --got ln.npy --eps 1e-5 --accept plausible",
    "gemm a.npy b.npy -o d.npy --arch h100 --format bf16",
    "conv x.npy w.npy -o y.npy --arch a100 --format f16 --pad 1",
    "attention q.npy k.npy v.npy -o o.npy --arch a100 --kernel flash2 --causal",
    "compare d.npy golden.npy",
    "compare-archs a.npy b.npy --format bf16 --arch h100 --against a100 --accept plausible",
    "explain gemm a.npy b.npy --arch h100 --format bf16 --at 0,3",
    "explain conv x.npy w.npy --arch a100 --format f16 --at 0,1,2,2",
    "explain softmax scores.npy --at 0,2,5",
    "explain rms-norm rows.npy weight.npy --eps 1e-6 --at 0,2,5",
    "explain layer-norm rows.npy weight.npy bias.npy --eps 1e-5 --at 0,2 --got ln.npy",
    "explain attention q.npy k.npy v.npy --arch a100 --causal --at 0,1,5,3",
    "cast a.npy -o a8.npy --to e4m3 --like cuda",
    "op mul a.npy a.npy -o squares.npy --format bf16",
    "quantize a.npy -o a.safetensors --to mxfp4",
    "dequantize a.safetensors -o values.npy",
    "generate -o hard.npy --format bf16 --shape 64x256",
    "probe gemm -o probes --shape 64x64x512 --format bf16",
    "probe conv -o conv-probes --shape 2x16x9x9 --w-shape 8x16x3x3 --format f16 --pad 1",
    "probe cast -o cast-probes --shape 64x256 --format f32 --to e4m3",
    "probe op add -o add-probes --shape 64x256 --format bf16",
    "probe read answered",
    "golden verify golden/model",
    "golden regenerate golden/model",
    "golden export unit/sm90.wgmma.f32.bf16.bf16/k16 -o vectors",
    "run scale.ptx --arch h100 --grid 4 --block 128 --arg in:a.npy --arg out:scaled.npy:f32:8x64 --arg "
    "f32:0.5 --arg u32:512",
    "replay recordings",
    "suite -o cases.jsonl",
    "compact recordings -o small",
    "info a.npy",
    "formats e4m3",
    "units --arch h100",
    "peak gemm 4096x4096 4096x14336 --arch h100 --format bf16 --time-ms 0.7",
    "peak conv 32x64x56x56 64x64x3x3 --arch a100 --format f16 --pad 1",
    "layout --arch a100 --instruction mma.m16n8k16.f32.f16.f16.f32 --operand A",
    "kernels --arch h100 --format e4m3",
    "demo",
});

}  // namespace

std::string_view example_of(std::string_view command) {
  const auto* found = std::ranges::find_if(examples, [&](std::string_view example) {
    return command.empty() || example == command || example.starts_with(std::string(command) + ' ');
  });
  return found == examples.end() ? "" : *found;
}

}  // namespace lastbit::cli
