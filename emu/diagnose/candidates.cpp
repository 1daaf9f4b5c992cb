#include "diagnose/candidates.hpp"

#include <fmt/core.h>

#include <set>

#include "diagnose/alter.hpp"
#include "support/integer.hpp"
#include "support/text.hpp"
#include "unit/spelling.hpp"

namespace lastbit::internal::diagnose {
namespace {

using Orders = std::vector<Schedule>;

constexpr std::int64_t usual_tile = 64;
constexpr std::int64_t most_slices = 256;

Schedule with_tile(Schedule schedule, std::int64_t tile) {
  if (tile != usual_tile) schedule.k_tile = tile;
  return schedule;
}

// Those that cut the sum, into whole instructions.
std::vector<std::int64_t> fitting(const Problem& problem, std::vector<std::int64_t> lengths) {
  std::erase_if(lengths, [&](std::int64_t length) {
    return length >= problem.k || length % problem.instruction.k != 0;
  });
  return lengths;
}

std::int64_t slice_length(const Problem& problem, const Schedule& split) {
  const std::int64_t grain = split.split_k_grain.value_or(split.k_tile.value_or(usual_tile));
  return ceil_div(ceil_div(problem.k, grain), split.split_k.value_or(1)) * grain;
}

// A slice of one length has many names. That with the usual tile and the fewest slices comes first.
Orders splits_by(const Problem& problem, const std::vector<std::int64_t>& grains) {
  Orders splits;
  std::set<std::int64_t> lengths;
  for (const std::int64_t grain : grains) {
    if (grain % granule_of(problem) != 0) continue;
    for (std::int64_t slices = 2; slices <= std::min(most_slices, ceil_div(problem.k, grain)); ++slices) {
      Schedule split{.split_k = slices};
      if (grain % problem.instruction.k == 0) {
        split = with_tile(split, grain);
      } else {
        split.split_k_grain = grain;
      }
      if (lengths.insert(slice_length(problem, split)).second) splits.push_back(split);
    }
  }
  return splits;
}

Orders promotions(const Problem& problem, const std::vector<std::int64_t>& lengths) {
  Orders orders;
  for (const std::int64_t length : fitting(problem, lengths)) orders.push_back({.promote_every = length});
  return orders;
}

void append(Orders& orders, const Orders& more) { orders.insert(orders.end(), more.begin(), more.end()); }

void add_promoted_splits(Orders& orders, const Problem& problem, const Orders& splits,
                         const std::vector<std::int64_t>& lengths) {
  for (const std::int64_t length : fitting(problem, lengths)) {
    for (Schedule split : splits) {
      split.promote_every = length;
      if (length < slice_length(problem, split)) orders.push_back(split);
    }
  }
}

// What kernels do within and across their k tiles.
void add_tile_orders(Orders& orders, const Problem& problem, std::int64_t tile) {
  const std::int64_t tiles = ceil_div(problem.k, tile);
  const std::int64_t step = problem.instruction.k;
  const auto add = [&](const Schedule& order) { orders.push_back(with_tile(order, tile)); };
  const bool ragged = problem.k % step != 0;
  if (ragged) add({.partial_tile = Schedule::PartialTile::first});
  if (tile > step) add({.promote_every = tile, .promote_first = step});
  for (const std::int64_t warps : {2, 4}) {
    if (tile % (warps * step) == 0) add({.warps_k = warps});
  }
  for (std::int64_t slices = 2; slices <= std::min<std::int64_t>(16, tiles); ++slices) {
    if (problem.k % tile != 0) add({.partial_tile = Schedule::PartialTile::first, .split_k = slices});
    for (const auto deal : {std::optional<Schedule::Deal>(), std::optional(Schedule::Deal::round_robin)}) {
      if (deal && slices == tiles) continue;
      if (deal) add({.split_k = slices, .split_k_deal = deal});
      if (slices > 3)
        add({.split_k = slices, .split_k_deal = deal, .split_k_merge = Schedule::Merge::pairwise});
      if (slices > 2 && std::has_single_bit(static_cast<std::uint64_t>(slices)))
        add({.split_k = slices, .split_k_deal = deal, .split_k_merge = Schedule::Merge::butterfly});
      if (!problem.epilogue.empty() && problem.out_format == problem.work_format()) {
        add({.split_k = slices, .split_k_deal = deal, .split_k_merge = Schedule::Merge::serial});
      }
    }
  }
}

bool has_low_bits(const Tensor& words) {
  bool any = false;
  for_each_chunk(words, [&](std::int64_t, std::span<const std::uint64_t> codes) {
    for (const std::uint64_t code : codes)
      any = any || (code & detail::low_bits(formats::tf32.padding_bits)) != 0;
  });
  return any;
}

// The choices that are no order of summation, as far as they can matter to this problem.
Orders styles_of(const Problem& dense) {
  const Schedule stated = in_style({}, dense.schedule);
  Orders styles{stated};
  const auto cross = [&]<typename Choice>(std::optional<Choice> Schedule::* field,
                                          std::initializer_list<Choice> choices) {
    if (stated.*field) return;
    const Orders before = styles;
    for (const Choice choice : choices) {
      for (Schedule style : before) {
        style.*field = choice;
        styles.push_back(style);
      }
    }
  };
  if (dense.instruction.unit->info.a == formats::tf32 &&
      (has_low_bits(dense.a.tensor) || has_low_bits(dense.b.tensor))) {
    cross(&Schedule::tf32, {Schedule::Tf32::rna, Schedule::Tf32::rne, Schedule::Tf32::split});
  }
  const Epilogue& epilogue = dense.epilogue;
  if (epilogue.c || epilogue.bias) {
    cross(&Schedule::epilogue, {Schedule::Epilogue::fma_beta, Schedule::Epilogue::unfused});
  }
  const bool promotes_scaled = dense.scales && !dense.scales->in_unit;
  if (promotes_scaled) cross(&Schedule::promote_form, {Schedule::PromoteForm::unfused});
  if (promotes_scaled || (epilogue.scale_a && epilogue.scale_b)) {
    cross(&Schedule::scale_order, {Schedule::ScaleOrder::a_first, Schedule::ScaleOrder::b_first});
  }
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

// Shapes of one unit differ in their bits only if their steps do, or if each instruction ends in an addition.
bool same_bits(const Instruction& x, const Instruction& y) {
  return x.unit->info.arithmetic == y.unit->info.arithmetic && x.step_products() == y.step_products() &&
         (x.k == y.k || !std::holds_alternative<ViaF16>(x.unit->arithmetic));
}

void join_family(std::vector<Family>& families, const Instruction& instruction) {
  const auto family =
      std::ranges::find_if(families, [&](const Family& one) { return same_bits(one[0], instruction); });
  if (family == families.end()) {
    families.push_back({instruction});
  } else if (std::ranges::count(*family, instruction.unit, &Instruction::unit) == 0) {
    family->push_back(instruction);
  }
}

}  // namespace

Orders splits_of(const Problem& problem) { return splits_by(problem, {64, 128, 32, 256, 16, 8}); }

Orders common_orders(const Problem& problem) {
  Orders orders{{}};
  const Orders promoted = promotions(problem, {128, 64, 32, 256, 16, 512, 1024});
  const Orders splits = splits_by(problem, {64, 128});
  // Promoting every P terms and slices of P terms give the same bits. It is fp8 kernels that promote.
  const bool fp8 = problem.a.format().bytes() == 1;
  append(orders, fp8 ? promoted : splits);
  append(orders, fp8 ? splits : promoted);
  if (fp8) add_promoted_splits(orders, problem, splits, {128});
  return orders;
}

Orders rare_orders(const Problem& problem) {
  const Orders splits = splits_of(problem);
  Orders orders = splits;
  std::vector<std::int64_t> lengths;
  for (std::int64_t length = 4; length < problem.k;
       length += length < 256 ? 4 : (length < 2048 ? 32 : length)) {
    lengths.push_back(length);
  }
  append(orders, promotions(problem, lengths));
  for (const std::int64_t tile : {64, 32, 128}) {
    if (tile % problem.instruction.k == 0 && tile < problem.k) add_tile_orders(orders, problem, tile);
  }
  add_promoted_splits(orders, problem, splits_by(problem, {64, 128, 32}),
                      {128, 64, 32, 256, 16, 512, 1024, 96, 192, 384, 768});
  // Partial sums as narrow as the accumulator are legal.
  const Format& accumulator = problem.instruction.accumulator();
  for (Schedule split : accumulator == problem.work_format() ? Orders{} : splits) {
    split.split_k_format = accumulator;
    split.split_k_merge = Schedule::Merge::serial;
    orders.push_back(split);
  }
  const Orders common = common_orders(problem);
  std::erase_if(orders, [&](const Schedule& order) { return std::ranges::count(common, order) > 0; });
  return orders;
}

Schedule in_style(Schedule order, const Schedule& style) {
  order.tf32 = style.tf32;
  order.epilogue = style.epilogue;
  order.promote_form = style.promote_form;
  order.scale_order = style.scale_order;
  return order;
}

std::vector<Family> families_of(const Problem& problem, std::string_view arch) {
  const UnitInfo& own = problem.instruction.unit->info;
  std::vector<Family> families{{problem.instruction}};
  for (const Unit& unit : unit_table()) {
    const UnitInfo& info = unit.info;
    if (info.a != own.a || info.b != own.b || info.accumulator != own.accumulator ||
        !is_same_kind(info, own) || (!arch.empty() && info.arch != arch)) {
      continue;
    }
    join_family(families, deepest(unit));
    for (const std::string& shape : info.shapes) {
      join_family(families, {.unit = &unit, .k = parse_tile_shape(shape).value_or(TileShape{}).k});
    }
  }
  return families;
}

std::string instruction_flags(const Instruction& instruction, bool with_arch) {
  const UnitInfo& info = instruction.unit->info;
  std::string name = info.instruction;
  if (instruction.k != deepest(*instruction.unit).k) {
    name += "." + *std::ranges::find_if(info.shapes, [&](const std::string& shape) {
              return parse_tile_shape(shape).value_or(TileShape{}).k == instruction.k;
            });
  }
  return joined_flags({with_arch ? "--arch " + info.arch : "", "--instruction " + name});
}

std::string joined_flags(std::vector<std::string> flags) {
  std::erase(flags, "");
  return join(flags, " ");
}

Candidates::Candidates(const CheckRequest& request, const OutputPatch& patch)
    : any_arch_(request.any_arch),
      families_(families_of(request.problem, any_arch_ ? "" : request.problem.instruction.unit->info.arch)),
      term_orders_(term_orders_of(request)) {
  const Problem& problem = request.problem;
  if (request.instruction_stated) {
    const auto is_other = [&](const Instruction& one) {
      return !any_arch_ || one.unit->info.instruction != problem.instruction.unit->info.instruction;
    };
    for (Family& family : std::span(families_).subspan(any_arch_ ? 0 : 1)) std::erase_if(family, is_other);
    std::erase_if(families_, [](const Family& family) { return family.empty(); });
  }
  if (request.schedule_stated) {
    term_orders_.clear();
    for (std::size_t family = 0; family < families_.size(); ++family)
      all_.push_back({family, problem.schedule});
    common_ = all_.size();
    return;
  }
  // Each costs at least one element on the plain path.
  const std::int64_t limit = std::max<std::int64_t>(64, (1 << 25) / (problem.k + 256));
  const Orders styles = styles_of(patch.problem());
  add(common_orders(problem), styles, families_.size(), limit);
  common_ = all_.size();
  add(rare_orders(problem), styles, any_arch_ ? families_.size() : 1, limit);
}

void Candidates::add(const Orders& orders, const Orders& styles, std::size_t families, std::int64_t limit) {
  for (const Schedule& order : orders) {
    cut_short_ = std::ssize(all_) >= limit;
    if (cut_short_) return;
    for (const Schedule& style : styles) {
      for (std::size_t family = 0; family < families; ++family) {
        all_.push_back({family, in_style(order, style)});
      }
      for (std::size_t i = 0; i < term_orders_.size(); ++i) {
        // The tile of a tiled order is the schedule's own.
        const auto& tile = term_orders_[i].problem.schedule.k_tile;
        if (tile && order.k_tile && order.k_tile != tile) continue;
        all_.push_back({0, tile ? with_tile(in_style(order, style), *tile) : in_style(order, style), i});
      }
    }
  }
}

Variant Candidates::variant(const Candidate& candidate) const {
  Variant variant{.alter = [instruction = families_[candidate.family][0],
                            schedule = candidate.schedule](Problem& problem) {
    problem.instruction = instruction;
    problem.schedule = schedule;
  }};
  if (candidate.term_order) {
    variant.reindex = [other = &term_orders_[*candidate.term_order].problem](Problem& problem) {
      take_operands(problem, *other);
    };
  }
  return variant;
}

std::vector<std::string> Candidates::flags(const Candidate& candidate) const {
  const std::string rest = joined_flags(
      {candidate.term_order ? term_orders_[*candidate.term_order].flags : "", to_flags(candidate.schedule)});
  const Family& family = families_[candidate.family];
  if (!any_arch_)
    return {joined_flags({candidate.family == 0 ? "" : instruction_flags(family[0], false), rest})};
  std::vector<std::string> list;
  for (const Instruction& instruction : family)
    list.push_back(joined_flags({instruction_flags(instruction, true), rest}));
  return list;
}

}  // namespace lastbit::internal::diagnose
