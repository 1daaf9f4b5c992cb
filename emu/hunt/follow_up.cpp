// Probes a function once a hunt has found that it fails.
#include "hunt/probe/probe_set.hpp"
#include "hunt/target.hpp"
#include "support/fail.hpp"
#include "support/text.hpp"

namespace lastbit::internal {
namespace {

// A Python exception's text ends with its message, after the traceback.
std::string last_line_of(std::string_view text) {
  while (text.ends_with('\n')) text.remove_suffix(1);
  return printable(text.substr(text.rfind('\n') + 1), 160);
}

bool is_plain_product(const HuntTarget& target, const ProbeOptions& options, const Tensor& got) {
  try {
    return probe([&](const Tensors& inputs) { return target.model(inputs, got); }, options).causes.empty();
  } catch (const InputError&) {
    return false;
  }
}

// Throws InputError, with the reason, if this shape cannot be probed.
ProbeResult probe_at(const HuntTarget& target, const Shape& extents, std::int64_t last_call,
                     HuntResult& result) {
  const Counterexample& found = *result.counterexample;
  ProbeOptions options = target.probe_options(extents);
  options.out_format = found.report.format;
  if (const std::int64_t calls = probing::make_probes(options).calls; result.calls + calls > last_call)
    fail("it takes {}, which shrink_calls does not leave", counted(calls, "call"));
  // Whatever the options add to a product would be reported as the function's fault.
  if (!is_plain_product(target, options, found.got))
    fail("the stated model is no plain, dense product; hunt again without an epilogue");
  const auto call = [&](const Tensors& inputs) {
    ++result.calls;
    try {
      return target.function(inputs);
    } catch (const std::exception& error) {
      fail("the function refused a probe: {}", last_line_of(error.what()));
    }
  };
  return probe(call, options);
}

}  // namespace

void follow_up(const HuntTarget& target, const FailingShapes& shapes, std::int64_t calls,
               HuntResult& result) {
  const std::int64_t last_call = result.calls + calls;
  const auto shows_fault = [&](const Shape& extents) {
    try {
      ProbeResult found = probe_at(target, extents, last_call, result);
      const bool shown = !found.causes.empty();
      if (shown || !result.probe) result.probe = std::move(found);
      return shown;
    } catch (const InputError& error) {
      if (result.not_probed.empty()) result.not_probed = error.what();
      return false;
    }
  };
  if (shows_fault(shapes.drawn) || (shapes.shrunk != shapes.drawn && shows_fault(shapes.shrunk))) {
    // Many rules fit an axis of a few positions, so such axes are tried again at their largest.
    constexpr std::int64_t few = 16;
    Shape wider = shapes.drawn;
    for (std::size_t i = 0; i < wider.size(); ++i) wider[i] = wider[i] < few ? shapes.largest[i] : wider[i];
    if (wider != shapes.drawn) shows_fault(wider);
  }
  if (result.probe && !result.probe->causes.empty()) result.not_probed.clear();
}

}  // namespace lastbit::internal
