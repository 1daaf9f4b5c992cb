#include "diagnose/candidates.hpp"

#include <boost/container_hash/hash.hpp>

#include "diagnose/alter.hpp"
#include "diagnose/orders.hpp"
#include "kernel/presets.hpp"
#include "options/schedule.hpp"

namespace lastbit::internal::diagnose {
namespace {

using Form = Schedule::Epilogue;
using Styles = std::vector<Schedule>;

constexpr std::int64_t most_usual_slices = 16;

bool has_low_bits(const Tensor& words) {
  bool any = false;
  for_each_chunk(words, [&](std::int64_t, std::span<const std::uint64_t> codes) {
    for (const std::uint64_t code : codes)
      any = any || (code & detail::low_bits(formats::tf32.padding_bits)) != 0;
  });
  return any;
}

bool promotes_block_scales(const Problem& problem) { return problem.scales && !problem.scales->in_unit; }

bool starts_accumulator(const std::optional<Form>& form) { return form >= Form::c_first; }

template <typename Item, typename Choice>
void cross(std::vector<Item>& items, Choice Item::* field,
           const std::type_identity_t<std::vector<Choice>>& choices) {
  const std::vector<Item> before = items;
  for (const Choice& choice : choices) {
    for (Item item : before) {
      if (item.*field == choice) continue;
      item.*field = choice;
      items.push_back(item);
    }
  }
}

// The choices in a scaled promotion. They cost little to try, since they share every chain.
Styles promotion_styles(const CheckRequest& request) {
  using enum Schedule::ScaleOrder;
  Styles styles{{.tf32 = request.problem.schedule.tf32, .widen = request.problem.schedule.widen}};
  if (!promotes_block_scales(request.problem)) return styles;
  if (!request.stated.promote_form) cross(styles, &Schedule::promote_form, {Schedule::PromoteForm::unfused});
  if (!request.stated.scale_order) cross(styles, &Schedule::scale_order, {a_first, b_first});
  return styles;
}

// Those too that change every chain or every part, as far as they can matter to this problem.
Styles all_styles(const CheckRequest& request, const Problem& dense) {
  Styles styles = promotion_styles(request);
  if (!request.stated.tf32 && dense.instruction.unit->info.a == formats::tf32 &&
      (has_low_bits(dense.a.tensor) || has_low_bits(dense.b.tensor))) {
    using enum Schedule::Tf32;
    std::vector<std::optional<Schedule::Tf32>> modes{rna, rne, split};
    if (dense.schedule.tf32) modes.emplace_back(truncate);
    cross(styles, &Schedule::tf32, modes);
  }
  if (request.latitude.epilogue_open) cross(styles, &Schedule::epilogue, starting_forms(dense));
  if (!request.stated.scale_at && (dense.epilogue.scale_a || dense.epilogue.scale_b))
    cross(styles, &Schedule::scale_at, {Schedule::ScaleAt::promotion, Schedule::ScaleAt::slice});
  return styles;
}

std::vector<TermOrder> term_orders_of(const CheckRequest& request) {
  std::vector<TermOrder> orders;
  if (!request.conv || request.conv->convolution.k_order) return orders;
  ConvInputs inputs = *request.conv;
  if (inputs.convolution.direction == Convolution::Direction::wgrad) return orders;
  const auto add = [&](Convolution::Order order, std::string flags) {
    inputs.convolution.k_order = order;
    try {
      orders.push_back(
          {std::move(flags), make_problem(inputs.x, inputs.w, inputs.convolution, inputs.options)});
    } catch (const InputError&) {
      return;  // The tile does not fit the instruction.
    }
  };
  add(Convolution::Order::crs, "--k-order crs");
  for (const std::int64_t tile : {64, 32, 16, 128}) {
    inputs.options.schedule.k_tile = tile;
    add(Convolution::Order::tiled, "--k-order tiled");
  }
  return orders;
}

// A library's schedule as an order: the finishes are crossed with it, and its defaults need no flag.
Schedule as_order(Schedule schedule, const Problem& problem) {
  schedule.epilogue.reset();
  if (!promotes_block_scales(problem)) schedule.scale_order.reset();
  if (problem.kernel) return schedule;
  if (schedule.tf32 == Schedule::Tf32::truncate) schedule.tf32 = problem.schedule.tf32;
  if (schedule.promote_form == Schedule::PromoteForm::fused) schedule.promote_form.reset();
  if (schedule.scale_order == Schedule::ScaleOrder::together) schedule.scale_order.reset();
  return schedule;
}

}  // namespace

std::vector<Finish> finishes_of(const CheckRequest& request) {
  const Problem& problem = request.problem;
  const Epilogue& epilogue = problem.epilogue;
  std::vector<Finish> finishes{
      {problem.schedule.epilogue, problem.schedule.scale_order, problem.out_overflow}};
  if (!request.search) return finishes;
  if (!request.stated.scale_order && epilogue.scale_a && epilogue.scale_b &&
      !promotes_block_scales(problem)) {
    using enum Schedule::ScaleOrder;
    std::vector<std::optional<Schedule::ScaleOrder>> orders{a_first, b_first};
    if (problem.schedule.scale_order) orders.emplace_back(together);
    cross(finishes, &Finish::scale_order, orders);
  }
  if (request.latitude.epilogue_open && !epilogue.empty()) {
    std::vector<std::optional<Form>> forms;
    if (problem.schedule.epilogue) forms.emplace_back(Form::fma_alpha);
    if (!epilogue.c) forms.emplace_back(Form::fma_alpha_zero);
    if (epilogue.c || epilogue.bias) forms.insert(forms.end(), {Form::fma_beta, Form::unfused});
    const bool may_cast = early_casts(problem, request.latitude) > 0;
    if (may_cast && epilogue.bias) forms.emplace_back(Form::cast_then_bias);
    if (may_cast && epilogue.c) forms.emplace_back(Form::cast_then_add);
    cross(finishes, &Finish::epilogue, forms);
  }
  if (request.latitude.overflow_open) cross(finishes, &Finish::overflow, {Overflow::saturate});
  return finishes;
}

std::vector<std::optional<Form>> starting_forms(const Problem& problem) {
  const Epilogue& epilogue = problem.epilogue;
  std::vector<std::optional<Form>> forms;
  if (problem.acc_init || epilogue.alpha.value_or(1) != 1) return forms;
  if (epilogue.c) forms.emplace_back(Form::c_first);
  if (epilogue.bias) forms.emplace_back(Form::bias_first);
  if (epilogue.c && epilogue.bias) forms.emplace_back(Form::both_first);
  return forms;
}

std::size_t Order::Hash::operator()(const Order& order) const {
  const Schedule& own = order.schedule;
  const auto number = [](const auto& field) { return field ? static_cast<std::int64_t>(*field) : -1; };
  return boost::hash_value(std::array{number(own.split_k), number(own.promote_every), number(own.k_tile),
                                      number(own.split_k_grain), number(own.split_k_deal),
                                      number(own.split_k_merge), number(own.epilogue),
                                      number(own.scale_order), static_cast<std::int64_t>(order.family)});
}

Candidates::Candidates(const CheckRequest& request, const Problem& dense, Breadth breadth)
    : request_(request),
      families_(
          families_of(request.problem, request.any_arch ? "" : request.problem.instruction.unit->info.arch)),
      finishes_(finishes_of(request)),
      // Each order costs up to one element on the plain path.
      limit_(std::max<std::int64_t>(64, (1 << 26) / (request.problem.k + 256))) {
  const Problem& problem = request.problem;
  if (request.instruction_stated) {
    const auto is_other = [&](const Instruction& one) {
      return !request.any_arch || one.unit->info.instruction != problem.instruction.unit->info.instruction;
    };
    for (Family& family : std::span(families_).subspan(request.any_arch ? 0 : 1))
      std::erase_if(family, is_other);
    std::erase_if(families_, [](const Family& family) { return family.empty(); });
  }
  const std::size_t families = breadth == Breadth::usual ? 1 : families_.size();
  for (std::size_t family = 0; family < (request.any_arch ? families : 1); ++family)
    orders_.push_back({family, problem.schedule});
  if (!request.search) return;
  known_.insert(orders_.begin(), orders_.end());
  add_all(dense, breadth, families);
  known_ = {};
}

void Candidates::add_all(const Problem& dense, Breadth breadth, std::size_t families) {
  const CheckRequest& request = request_;
  const Problem& problem = request.problem;
  const Styles styles =
      breadth == Breadth::usual ? Styles{promotion_styles(request)[0]} : all_styles(request, dense);
  if (breadth != Breadth::usual) term_orders_ = term_orders_of(request);
  if (problem.kernel) {
    add_library(problem.kernel->name, styles, breadth);
    return;
  }
  add_orders({Schedule{}}, styles, 1);
  if (breadth == Breadth::all && !request.any_arch) {
    // Some splits always give the bits of a promotion, which is the likelier name in fp8.
    if (is_fp8(problem)) add_orders(common_promotions(problem), {Schedule{}}, 1);
    for (const KernelInfo& kernel : kernels()) add_library(kernel.name, {Schedule{}}, breadth);
  }
  std::vector<Schedule> common = common_orders(problem);
  if (breadth == Breadth::usual)
    std::erase_if(common, [](const Schedule& order) { return order.split_k > most_usual_slices; });
  add_orders(common, styles, families);
  if (breadth == Breadth::all)
    add_orders(rare_orders(problem), promotion_styles(request), request.any_arch ? families : 1);
}

void Candidates::add(Order order) {
  Schedule& schedule = order.schedule;
  // Promotions in slices of another grain would pass for a number of slices that was not stated.
  if (request_.stated.split_k && schedule.promote_every && !request_.stated.promote_every &&
      (schedule.k_tile || schedule.split_k_grain) && !is_fp8(request_.problem) && !request_.problem.kernel) {
    return;
  }
  schedule = filled_in(request_.stated, schedule);
  if (cuts_by_tile(schedule) && schedule.split_k > 1) return;
  // As a flag, a promotion would take the scales away from the unit. Slices of its length give the same bits.
  if (schedule.promote_every > 0 && request_.problem.instruction.is_scaled()) return;
  if (schedule.scale_at == Schedule::ScaleAt::promotion && schedule.promote_every.value_or(0) == 0) return;
  if (schedule.scale_at == Schedule::ScaleAt::slice && schedule.split_k.value_or(1) == 1 &&
      !request_.stated.scale_at)
    return;
  cut_short_ = cut_short_ || std::ssize(orders_) >= limit_;
  if (!cut_short_ && !known_.contains(order)) known_.insert(orders_.emplace_back(order));
}

void Candidates::add_orders(const std::vector<Schedule>& orders, const Styles& styles, std::size_t families) {
  for (const Schedule& order : orders) {
    for (const Schedule& style : styles) {
      const Schedule styled = filled_in(order, style);
      for (std::size_t family = 0; family < families; ++family) add({family, styled});
      for (std::size_t i = 0; i < term_orders_.size(); ++i) {
        // The tile of a tiled order is the schedule's own.
        const auto& tile = term_orders_[i].problem.schedule.k_tile;
        const auto own = request_.stated.k_tile ? request_.stated.k_tile : order.k_tile;
        if (tile && own && own != tile) continue;
        add({0, tile ? with_tile(styled, *tile) : styled, i});
      }
    }
  }
}

void Candidates::add_library(const std::string& kernel, const Styles& styles, Breadth breadth) {
  const Problem& problem = request_.problem;
  for (const LibraryChoice& choice :
       library_choices(kernel, problem, request_.stated, request_.instruction_stated)) {
    Schedule schedule = choice.schedule;
    // Narrow partial sums are legal only where the caller has stated them, or named a kernel that has them.
    const bool narrow = schedule.split_k_format && !request_.stated.split_k_format &&
                        !holds(*schedule.split_k_format, problem.instruction.accumulator());
    if ((narrow && !problem.kernel) || schedule.split_k_merge == Schedule::Merge::atomic) continue;
    if (breadth == Breadth::usual && schedule.split_k > most_usual_slices) continue;
    // With no epilogue to repeat, a serial merge is the usual one under another name.
    if (schedule.split_k_merge == Schedule::Merge::serial && problem.epilogue.empty() && !problem.kernel &&
        problem.work_format() == problem.instruction.accumulator()) {
      schedule.split_k_merge = request_.stated.split_k_merge;
      schedule.split_k_format = request_.stated.split_k_format;
    }
    const std::size_t family = join_family(families_, choice.instruction);
    for (const Schedule& style : styles) {
      // What the library is known to do is not searched.
      if (!style.scale_at) add({family, filled_in(as_order(schedule, problem), style)});
    }
  }
}

std::uint64_t Candidates::finishes_for(std::size_t order) const {
  std::uint64_t mask = 0;
  const bool has_form = order != 0 && starts_accumulator(orders_[order].schedule.epilogue);
  for (std::size_t i = 0; i < finishes_.size(); ++i) {
    if (!has_form || finishes_[i].epilogue == finishes_[0].epilogue) mask |= std::uint64_t{1} << i;
  }
  return mask;
}

void Candidates::apply(const Candidate& candidate, Problem& problem) const {
  const Order& order = orders_[candidate.order];
  const Finish& finish = finishes_[candidate.finish];
  problem.instruction = families_[order.family][0];
  problem.schedule = order.schedule;
  if (candidate.order == 0 || !starts_accumulator(order.schedule.epilogue))
    problem.schedule.epilogue = finish.epilogue;
  if (!promotes_block_scales(problem)) problem.schedule.scale_order = finish.scale_order;
  problem.out_overflow = finish.overflow;
}

Variant Candidates::variant(const Candidate& candidate) const {
  Variant variant{.alter = [this, candidate](Problem& problem) { apply(candidate, problem); }};
  if (const std::optional<std::size_t> terms = orders_[candidate.order].term_order) {
    variant.reindex = [other = &term_orders_[*terms].problem](Problem& problem) {
      take_operands(problem, *other);
    };
  }
  return variant;
}

Problem Candidates::problem_of(const Candidate& candidate) const {
  const Variant change = variant(candidate);
  Problem problem = request_.problem;
  if (change.reindex) change.reindex(problem);
  change.alter(problem);
  if (!problem.kernel && !change.reindex) problem.schedule = simplified(problem, request_.stated);
  return problem;
}

std::vector<std::string> Candidates::flags(const Candidate& candidate) const {
  const Order& order = orders_[candidate.order];
  const std::string rest = joined_flags({order.term_order ? term_orders_[*order.term_order].flags : "",
                                         flags_of(problem_of(candidate), request_.latitude)});
  const Family& family = families_[order.family];
  if (!request_.any_arch)
    return {joined_flags({order.family == 0 ? "" : instruction_flags(family[0], false), rest})};
  std::vector<std::string> list;
  for (const Instruction& instruction : family)
    list.push_back(joined_flags({instruction_flags(instruction, true), rest}));
  return list;
}

std::string flags_of(const Problem& problem, const Latitude& latitude) {
  const bool found_saturation = latitude.overflow_open && problem.out_overflow == Overflow::saturate;
  return joined_flags({to_flags(problem.schedule), found_saturation ? "--out-overflow saturate" : ""});
}

}  // namespace lastbit::internal::diagnose
