// Hypotheses: the right terms, rounded in the wrong way.
#include <fmt/core.h>

#include <cmath>
#include <utility>

#include "diagnose/alter.hpp"
#include "diagnose/fault.hpp"
#include "diagnose/orders.hpp"
#include "diagnose/sieve.hpp"
#include "diagnose/words.hpp"
#include "support/text.hpp"

namespace lastbit::internal::diagnose {
namespace {

// The formats in which this problem may keep no sum: those below its accumulator and its stated partial sums.
std::vector<Format> narrow_formats(const Problem& problem) {
  const Format& accumulator = problem.instruction.accumulator();
  const int allowed = std::min(accumulator.fraction_bits,
                               problem.schedule.split_k_format.value_or(accumulator).fraction_bits);
  std::vector<Format> narrow{formats::bf16, formats::f16, formats::f32};
  std::erase_if(narrow, [&](const Format& format) {
    return !accumulator.is_float() || format.fraction_bits >= allowed;
  });
  return narrow;
}

Tensor rounded_to(const Tensor& tensor, const Format& format, Rounding mode, Overflow policy) {
  return map_codes(tensor, format, [&, from = tensor.format()](std::int64_t, std::uint64_t code) {
    return encode(decode(code, from), format, mode, policy).code;
  });
}

Variant by_way_of(const Format& format, Rounding first_mode) {
  return {.run = [=](Problem problem, const Execution& execution) {
    const Format out = std::exchange(problem.out_format, format);
    const Rounding mode = std::exchange(problem.out_round, first_mode);
    const Overflow policy = std::exchange(problem.out_overflow, Overflow::nonfinite);
    return rounded_to(solve(problem, execution), out, mode, policy);
  }};
}

// How a piece of the sum meets a running total that is kept in a narrow format.
enum class Carry : std::uint8_t { chained, added, rounded_and_added };

// The next `count` terms of a dense problem, on top of its `acc_init`.
std::vector<double> piece_of(Problem piece, std::int64_t first, std::int64_t count,
                             const Execution& execution) {
  pick_terms(piece, ascending(count, first));
  piece.schedule = {.tf32 = piece.schedule.tf32, .widen = piece.schedule.widen};
  piece.epilogue = {};
  piece.out_format = piece.instruction.accumulator();
  piece.out_overflow = Overflow::nonfinite;
  return numbers_of(solve(piece, execution));
}

Tensor as_accumulators(const Problem& problem, const std::vector<double>& totals) {
  return Tensor::from_values(problem.instruction.accumulator(), {problem.batch, problem.m, problem.n},
                             totals);
}

Tensor with_narrow_total(Problem problem, const Execution& execution, const Format& format,
                         std::int64_t every, Carry carry) {
  const auto narrow = [&](double value) { return number_of(from_double(value, format).code, format); };
  const Format wide = problem.instruction.accumulator();
  const auto add = [&](double& total, double piece) {
    if (carry == Carry::chained) total = 0;
    total += carry == Carry::rounded_and_added ? narrow(piece) : piece;
    total = narrow(wide == formats::f32 ? static_cast<float>(total) : total);
  };
  std::vector<double> totals = problem.acc_init ? numbers_of(*problem.acc_init)
                                                : std::vector<double>(problem.batch * problem.m * problem.n);
  problem.acc_init.reset();
  if (every == 1) {
    const std::vector<double> a = numbers_of(problem.a.tensor);
    const std::vector<double> b = numbers_of(problem.b.tensor);
    for (std::int64_t i = 0; i < std::ssize(totals); ++i) {
      const std::int64_t row = i / problem.n;
      const std::int64_t column = first_line_of_b(problem, row) + i % problem.n;
      for (std::int64_t k = 0; k < problem.k; ++k)
        add(totals[i], a[row * problem.k + k] * b[column * problem.k + k]);
    }
  }
  for (std::int64_t first = 0; every > 1 && first < problem.k; first += every) {
    if (carry == Carry::chained) problem.acc_init = as_accumulators(problem, totals);
    const std::vector<double> piece = piece_of(problem, first, std::min(every, problem.k - first), execution);
    for (std::size_t i = 0; i < totals.size(); ++i) add(totals[i], piece[i]);
  }
  problem.acc_init = as_accumulators(problem, totals);
  problem.schedule = in_style({}, problem.schedule);
  pick_terms(problem, {});
  return solve(problem, execution);
}

Variant cast_before_epilogue(const Format& format) {
  return {.run =
              [=](Problem problem, const Execution& execution) {
                Problem bare = problem;
                bare.epilogue = {};
                bare.out_format = format;
                bare.out_overflow = Overflow::nonfinite;
                problem.acc_init = rounded_to(solve(bare, execution), problem.instruction.accumulator(),
                                              Rounding::nearest_even, Overflow::nonfinite);
                problem.schedule = in_style({}, problem.schedule);
                pick_terms(problem, {});
                return solve(problem, execution);
              },
          .cost = 1.5};
}

Variant with_unit_and_schedule(const Instruction& instruction, const Schedule& schedule) {
  return {.alter = [=](Problem& problem) {
    problem.instruction = instruction;
    problem.schedule = schedule;
  }};
}

void add_narrow_units(const Problem& problem, Faults& faults) {
  const UnitInfo& own = problem.instruction.unit->info;
  const std::vector<Format> narrow = narrow_formats(problem);
  for (const Unit& unit : unit_table()) {
    const UnitInfo& info = unit.info;
    if (info.arch != own.arch || info.a != own.a || info.b != own.b || !is_same_kind(info, own) ||
        std::ranges::count(narrow, info.accumulator) == 0) {
      continue;
    }
    faults.push_back(
        {"narrow-accumulator",
         fmt::format("the unit accumulates in {}, not {}", info.accumulator.name, own.accumulator.name),
         {.alter =
              [instruction = deepest(unit)](Problem& other) {
                other.instruction = instruction;
                if (!other.acc_init) return;
                other.acc_init = rounded_to(*other.acc_init, instruction.accumulator(),
                                            Rounding::nearest_even, Overflow::nonfinite);
              }},
         Fault::Kind::subtle,
         fmt::format("--acc-format {} {}", info.accumulator.name, instruction_flags(deepest(unit), false))});
  }
}

void add_narrow_partials(const Problem& problem, bool few, Faults& faults) {
  const auto add = [&](const Schedule& schedule, const Format& format) {
    const bool serial = schedule.split_k_merge == Schedule::Merge::serial;
    faults.push_back({"narrow-partials",
                      fmt::format("K is split in {}, and {} in {}", *schedule.split_k,
                                  serial ? "the slices take turns at a total" : "the partial sums are stored",
                                  format.name),
                      with_unit_and_schedule(problem.instruction, schedule),
                      few ? Fault::Kind::general : Fault::Kind::exact_only, to_flags(schedule)});
  };
  std::vector<Schedule> splits;
  if (problem.schedule.split_k > 1) splits.push_back(problem.schedule);
  for (const Schedule& split : splits_of(problem)) {
    splits.push_back(in_style(split, problem.schedule));
    if (problem.a.format().bytes() > 1 && !problem.schedule.promote_every) continue;
    splits.push_back(splits.back());
    splits.back().promote_every = problem.schedule.promote_every.value_or(128);
  }
  for (Schedule split : splits) {
    if (few != (split.split_k <= 16 && !split.k_tile && !split.split_k_grain)) continue;
    const auto merge = split.split_k_merge;
    for (const Format& format : narrow_formats(problem)) {
      split.split_k_format = format;
      split.split_k_merge = merge;
      add(split, format);
      if (format != problem.out_format) continue;
      split.split_k_merge = Schedule::Merge::serial;
      add(split, format);
    }
  }
}

}  // namespace

void output_rounding(const CheckRequest& request, const OutputPatch& patch, Faults& faults) {
  const Problem& problem = request.problem;
  const Format& out = problem.out_format;
  if (!out.is_float()) {
    faults.push_back({"output-rounding", "the result passes through f32, which holds only 24 bits of it",
                      by_way_of(formats::f32, Rounding::nearest_even)});
    return;
  }
  // A matmul and then a scaling is a legal way to compute this, until its sums overflow.
  const auto specials = [](const Tensor& output) {
    return std::ranges::count_if(numbers_of(output), [](double value) { return !std::isfinite(value); });
  };
  if (!problem.epilogue.empty() && problem.instruction.accumulator().is_float() &&
      specials(patch.got()) > specials(patch.golden())) {
    faults.push_back({"output-rounding", "the sum is cast to f16 before it is scaled, and overflows there",
                      cast_before_epilogue(formats::f16)});
  }
  for (const auto& [mode, words] : named_modes) {
    if (mode == problem.out_round || !has_narrow_output(problem)) continue;
    faults.push_back({"output-rounding",
                      fmt::format("the cast to {} rounds {}", out.name, words),
                      {.alter = [chosen = mode](Problem& other) { other.out_round = chosen; }},
                      mode == Rounding::nearest_zero || mode == Rounding::to_odd ? Fault::Kind::general
                                                                                 : Fault::Kind::subtle,
                      fmt::format("--out-round {}", to_string(mode))});
  }
  for (const Format& format : narrow_formats(problem)) {
    for (const auto& [mode, words] : std::span(named_modes).first(2)) {
      if (format == out) continue;
      faults.push_back({"output-rounding",
                        fmt::format("the result passes through {} on its way to {}, rounding {}", format.name,
                                    out.name, words),
                        by_way_of(format, mode)});
    }
  }
}

void overflow_policy(const CheckRequest& request, const OutputPatch& /*patch*/, Faults& faults) {
  if (request.latitude.overflow_open) return;
  const bool saturates = request.problem.out_overflow == Overflow::nonfinite;
  const Overflow policy = saturates ? Overflow::saturate : Overflow::nonfinite;
  faults.push_back({"overflow-policy",
                    fmt::format("results beyond the range of {} {}", request.problem.out_format.name,
                                saturates ? "saturate" : "do not saturate"),
                    {.alter = [policy](Problem& other) { other.out_overflow = policy; }},
                    Fault::Kind::general,
                    fmt::format("--out-overflow {}", to_string(policy))});
}

void narrow_accumulator(const CheckRequest& request, const OutputPatch& /*patch*/, Faults& faults) {
  const Problem& problem = request.problem;
  add_narrow_units(problem, faults);
  if (problem.scales && !problem.scales->in_unit) return;
  for (const std::int64_t every : {16, 32, 64, 128, 8, 4, 1}) {
    const bool fits = every == 1 ? !problem.scales : every % problem.instruction.k == 0;
    if (!fits || every >= problem.k) continue;
    const bool is_integer = !problem.instruction.accumulator().is_float();
    for (const Format& format : is_integer ? std::vector{formats::f32} : narrow_formats(problem)) {
      for (const Carry carry : {Carry::chained, Carry::added, Carry::rounded_and_added}) {
        if ((every == 1 || is_integer) && carry == Carry::chained) continue;
        faults.push_back({"narrow-accumulator",
                          fmt::format("the running sum is rounded to {} after every {}", format.name,
                                      every == 1 ? "term" : counted(every, "term")),
                          {.run =
                               [=](const Problem& dense, const Execution& execution) {
                                 return with_narrow_total(dense, execution, format, every, carry);
                               },
                           .cost = 2 + 1000.0 / static_cast<double>(every)},
                          Fault::Kind::exact_only});
      }
    }
  }
}

void few_narrow_partials(const CheckRequest& request, const OutputPatch& /*patch*/, Faults& faults) {
  add_narrow_partials(request.problem, true, faults);
}

void many_narrow_partials(const CheckRequest& request, const OutputPatch& /*patch*/, Faults& faults) {
  add_narrow_partials(request.problem, false, faults);
}

void lost_promotion(const CheckRequest& request, const OutputPatch& /*patch*/, Faults& faults) {
  const std::int64_t stated = request.latitude.promotion;
  const Problem& problem = request.problem;
  if (stated == 0 || stated >= problem.k || (problem.scales && !problem.scales->in_unit)) return;
  faults.push_back({"narrow-accumulator",
                    lost_promotion_text(stated, 0),
                    {.alter =
                         [](Problem& other) {
                           other.schedule.promote_every = 0;
                           other.schedule.promote_first.reset();
                         }},
                    Fault::Kind::subtle,
                    "--promote-every 0"});
}

void other_schedule(const CheckRequest& request, const OutputPatch& patch, Faults& faults) {
  const bool all_was_searched = request.search && !request.instruction_stated && !request.problem.kernel &&
                                request.stated == Schedule{.tf32 = request.stated.tf32};
  if (all_was_searched) return;
  const Schedule conversion{.tf32 = request.problem.schedule.tf32, .widen = request.problem.schedule.widen};
  CheckRequest open;
  open.problem = request.problem;
  open.stated = conversion;
  open.latitude = {.epilogue_open = true, .overflow_open = request.latitude.overflow_open};
  open.problem.schedule = conversion;
  open.problem.kernel.reset();
  const Candidates candidates(open, patch.problem(), Candidates::Breadth::common);
  Sieve sieve(candidates);
  sieve.add(patch);
  constexpr int most_offered = 4;
  std::optional<Candidate> fit = sieve.next();
  for (int offered = 0; fit && offered < most_offered; ++offered, fit = sieve.next(fit->order + 1)) {
    const Problem other = candidates.problem_of(*fit);
    const std::string flags = candidates.flags(*fit).front();
    Fault fault{candidates.orders()[fit->order].family == 0 ? "other-schedule" : "other-instruction",
                fmt::format("the bits are those of {}, which is legal but not what was stated",
                            flags.empty() ? "one chain" : flags),
                with_unit_and_schedule(other.instruction, other.schedule), Fault::Kind::legal, flags};
    fault.variant = followed_by(
        fault.variant, {.alter = [policy = other.out_overflow](Problem& one) { one.out_overflow = policy; }});
    const std::int64_t promotion = request.latitude.promotion;
    if (promotion > 0 && other.instruction.step_products() > 1 && longest_chain(other) > promotion) {
      fault.id = "narrow-accumulator";
      fault.message =
          lost_promotion_text(promotion, longest_chain(other) < other.k ? longest_chain(other) : 0);
      fault.kind = Fault::Kind::exact_only;
    } else if (early_casts(other, {}) > early_casts(request.problem, request.latitude)) {
      fault.id = "wrong-epilogue";
      fault.message = "the product is cast before C or the bias is added, unlike the stated epilogue";
      fault.kind = Fault::Kind::exact_only;
    }
    faults.push_back(fault);
  }
}

void other_arch(const CheckRequest& request, const OutputPatch& /*patch*/, Faults& faults) {
  if (request.any_arch) return;
  const Problem& problem = request.problem;
  const std::string& own = problem.instruction.unit->info.arch;
  std::vector<Schedule> schedules{problem.schedule};
  for (const Schedule& order : common_orders(problem)) {
    if (request.search && !problem.kernel && request.stated == in_style({}, request.stated))
      schedules.push_back(in_style(order, problem.schedule));
  }
  std::vector<std::pair<Instruction, std::string>> foreign;
  for (const Family& family : families_of(problem, "")) {
    std::vector<std::string> archs;
    for (const Instruction& instruction : family) add_once(archs, instruction.unit->info.arch);
    if (std::ranges::count(archs, own) == 0) foreign.emplace_back(family[0], join(archs));
  }
  for (const Schedule& schedule : schedules) {
    for (const auto& [instruction, archs] : foreign) {
      faults.push_back({"other-arch", fmt::format("the bits are those of {}, not {}", archs, own),
                        with_unit_and_schedule(instruction, schedule), Fault::Kind::foreign,
                        joined_flags({instruction_flags(instruction, true), to_flags(schedule)})});
    }
  }
}

}  // namespace lastbit::internal::diagnose
