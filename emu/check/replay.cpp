#include "lastbit/replay.hpp"

#include "check/difference.hpp"
#include "lastbit/check.hpp"
#include "lastbit/kernel_error.hpp"
#include "recording/library_attention.hpp"
#include "recording/library_product.hpp"
#include "recording/model.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"
#include "tensor/codes.hpp"
#include "tensor/interpret.hpp"

namespace lastbit {
namespace {

using namespace internal;

// For an elementwise operation, they tell more than the index.
std::string recorded_operands(const Recording& recording, std::int64_t index) {
  const std::string& op = recording.description().op;
  if (op != "op" && op != "cast") return "";
  std::vector<std::string> codes;
  for (const std::string& name : recording.input_names()) {
    const Tensor input = recording.input(name);
    if (input.shape() != recording.output_shape()) return "";
    codes.push_back(hex_code(input.bits(index), input.format()));
  }
  return ", from " + join(codes);
}

void count_mismatches(const Recording& recording, const Tensor& got, const Tensor& golden,
                      Replay::Recording& result) {
  std::array<std::uint64_t, chunk_size> wanted{};
  for_each_chunk(got, [&](std::int64_t first, std::span<const std::uint64_t> codes) {
    read_codes(golden, first, std::span(wanted).first(codes.size()));
    for (std::int64_t i = 0; i < std::ssize(codes); ++i) {
      if (codes[i] == wanted[i] || ++result.mismatches > 1) continue;
      result.first_mismatch =
          fmt::format("at {} the recording has {} and the model {}{}",
                      bracketed(unflatten(first + i, got.shape())), hex_code(codes[i], got.format()),
                      hex_code(wanted[i], got.format()), recorded_operands(recording, first + i));
    }
  });
}

void judge_recording(const Recording& recording, const Tensor& golden, Replay::Recording& result) {
  const CaseTensor& stated = recording.description().output;
  if (const std::optional<Tensor> output = recording.output()) {
    require_comparable(*output, golden.shape());
    count_mismatches(recording, interpret(*output, golden.format()), golden, result);
    return;
  }
  require_comparable(golden, stated.shape);
  if (const std::string digest = crc32_of(golden); digest != stated.crc32) {
    result.mismatches = 1;
    result.first_mismatch = fmt::format(
        "at least one element differs: the recording keeps only the digest {}, and the model's is {}",
        printable(stated.crc32), digest);
  }
}

// A library chooses its unit, so the reading that fares best counts.
Report best_check(const LibraryProduct& product, const Tensor& output, const ReplayOptions& replay_options) {
  std::optional<Report> best;
  for (auto [first, second, options] : product.readings) {
    options.threads = replay_options.threads;
    options.path = replay_options.path;
    const Tensor got = interpret(output, *options.out_format);
    Report report = product.convolution ? check_conv(first, second, got, *product.convolution, options)
                                        : check_gemm(first, second, got, options);
    if (report.schedule && !options.instruction.empty()) {
      std::string& flags = report.schedule->flags;
      flags = fmt::format("--instruction {}{}{}", options.instruction, flags.empty() ? "" : " ", flags);
    }
    if (!best || report.verdict < best->verdict) best = std::move(report);
    if (best->verdict == Verdict::exact) break;
  }
  return *best;
}

Report best_check(LibraryAttention call, const Tensor& output, const ReplayOptions& replay_options) {
  call.options.threads = replay_options.threads;
  call.options.path = replay_options.path;
  return check_attention(call.q, call.k, call.v, interpret(output, *call.options.out_format), call.options);
}

void take_verdict(const Report& report, Replay::Recording& result) {
  result.verdict = report.verdict;
  result.mismatches = report.mismatches;
  if (report.verdict == Verdict::exact) {
    result.schedule = report.schedule;
    // A unit that is named here counts as confirmed by the recording.
    if (report.schedule && !report.schedule->undetermined) result.unit = report.unit;
  } else if (report.verdict == Verdict::wrong) {
    result.first_mismatch = "wrong: " + report.reason;
    if (!report.causes.empty()) result.first_mismatch += "; " + report.causes.front().message;
  }
}

void check_recording(const Recording& recording, const ReplayOptions& options, Replay::Recording& result) {
  // A damaged input is an error, and no reason to decline.
  std::map<std::string, Tensor> inputs;
  for (const std::string& name : recording.input_names()) inputs[name] = recording.input(name);
  try {
    const auto judge = [&](const auto& call) {
      const std::optional<Tensor> output = recording.output();
      if (!output) fail("its order is not known, and a search needs the bits, not their digest");
      take_verdict(best_check(call, *output, options), result);
    };
    if (result.op == "attention") {
      judge(library_attention(recording, inputs));
    } else {
      judge(library_product(recording, inputs));
    }
    result.not_judged.clear();
  } catch (const InputError& error) {
    result.not_judged = error.what();
  }
}

Replay::Recording replay_file(const std::string& file, const ReplayOptions& options) {
  const Recording recording(file);
  const Recording::Provenance& provenance = recording.provenance();
  Replay::Recording result{.file = file,
                           .op = recording.description().op,
                           .origin = provenance.origin,
                           .device = provenance.device,
                           .source = provenance.source,
                           .method = provenance.method,
                           .elements = element_count(recording.output_shape())};
  CaseModel model;
  try {
    model = model_of(recording, options.threads, options.path);
  } catch (const InputError& error) {
    result.not_judged = error.what();
  }
  if (model.compute) {
    result.unit = model.unit;
    try {
      judge_recording(recording, model.compute(), result);
    } catch (const KernelError& fault) {
      result.mismatches = result.elements;
      result.first_mismatch = fmt::format("the executor gave no result: {}", fault.what());
    }
    return result;
  }
  if (const std::optional<Tensor> output = recording.output()) {
    // With no model, only the digest can show that a bit has flipped since.
    about("its output", [&] { require_digest(*output, recording.description().output); });
  }
  // Damaged PTX is an error too, and no reason to decline.
  if (recording.description().inputs.contains("ptx")) (void)recording.input("ptx");
  if (result.op == "attention" || is_library_product(recording.description()))
    check_recording(recording, options, result);
  return result;
}

}  // namespace

bool Replay::passed() const {
  return std::ranges::any_of(recordings, [](const Recording& one) { return one.not_judged.empty(); }) &&
         std::ranges::all_of(
             recordings, [](const Recording& one) { return one.mismatches == 0 || one.found_no_schedule(); });
}

Replay replay(const std::vector<std::string>& paths, const ReplayOptions& options) {
  const std::vector<std::string> files = find_recordings(paths);
  Replay result;
  for (const std::string& file : files) {
    result.recordings.push_back(about(file, [&] { return replay_file(file, options); }));
    if (options.progress)
      options.progress(static_cast<double>(result.recordings.size()) / static_cast<double>(files.size()));
  }
  return result;
}

}  // namespace lastbit
