#include "kernel/plan.hpp"

#include <bit>

#include "kernel/epilogue.hpp"
#include "support/fail.hpp"
#include "support/integer.hpp"
#include "support/text.hpp"

namespace lastbit::internal {
namespace {

constexpr std::int64_t max_slices = 1 << 16;
constexpr std::int64_t max_pieces = 1 << 22;
constexpr std::int64_t max_length = std::int64_t{1} << 40;

void append_terms(Stream& stream, std::span<const Span> more) {
  for (const Span& span : more) {
    if (span.count == 0) continue;
    if (!stream.empty() && stream.back().first >= 0 && stream.back().end() == span.first) {
      stream.back().count += span.count;
    } else {
      stream.push_back(span);
    }
  }
}

std::int64_t length_of(const Stream& stream) {
  std::int64_t length = 0;
  for (const Span& span : stream) length += span.count;
  return length;
}

class Planner {
 public:
  explicit Planner(const Problem& problem)
      : problem_(problem),
        schedule_(problem.schedule),
        tile_(k_tile_of(schedule_, problem.instruction)),
        warps_(schedule_.warps_k.value_or(1)),
        every_(schedule_.promote_every.value_or(promotes_scales() ? problem.scales->block : 0)),
        slices_(schedule_.split_k.value_or(1)),
        grain_(schedule_.split_k_grain.value_or(tile_)) {}

  [[nodiscard]] Plan plan() const {
    require_fit();
    require_epilogue_fits(problem_, every_ > 0);
    Plan plan{.promotes = every_ > 0, .merge = schedule_.split_k_merge.value_or(Schedule::Merge::parallel)};
    for (const Stream& terms : deal()) {
      plan.slices.emplace_back();
      for (const Stream& stripe : stripe_over_warps(place_partial_tile(terms))) {
        plan.slices.back().push_back(cut_into_chains(stripe));
      }
    }
    if (plan.slices.empty()) plan.slices.emplace_back(1);
    choose_formats(plan);
    return plan;
  }

 private:
  [[nodiscard]] bool promotes_scales() const { return problem_.scales && !problem_.scales->in_unit; }
  [[nodiscard]] bool is_round_robin() const { return schedule_.split_k_deal == Schedule::Deal::round_robin; }

  void require_whole_instructions(std::string_view what, std::int64_t terms) const {
    if (terms % problem_.instruction.k == 0) return;
    fail("{} is {} terms, but {} takes {} at a time; make it a multiple of that", what, terms,
         problem_.instruction.unit->info.name, problem_.instruction.k);
  }

  void require_fit() const {
    const auto require_within = [](std::string_view flag, std::int64_t value, std::int64_t least,
                                   std::int64_t most) {
      if (value < least || value > most) fail("{} is {}; give {} to {}", flag, value, least, grouped(most));
    };
    require_within("--k-tile", tile_, 1, max_length);
    require_within("--warps-k", warps_, 1, 1024);
    require_within("--promote-every", every_, 0, max_length);
    require_within("--split-k", slices_, 1, max_slices);
    require_within("--split-k-grain", grain_, 1, max_length);
    require_whole_instructions("--k-tile", tile_);
    if (tile_ % warps_ != 0)
      fail("--warps-k {} does not divide --k-tile {}; change one of them", warps_, tile_);
    require_whole_instructions("a warp's stripe, --k-tile over --warps-k,", tile_ / warps_);
    require_whole_instructions(schedule_.promote_every ? "--promote-every" : "a block of the scales", every_);
    if (is_round_robin()) require_whole_instructions("--split-k-grain, dealt round-robin,", grain_);
    if (schedule_.promote_first) {
      if (every_ == 0) fail("--promote-first shortens the first of several chains; give --promote-every too");
      require_within("--promote-first", *schedule_.promote_first, 1, every_);
      require_whole_instructions("--promote-first", *schedule_.promote_first);
    }
    if (promotes_scales() && every_ == 0) {
      fail("scales of {} apply at each promotion, so --promote-every cannot be 0; leave it out",
           problem_.scales->a.format().name);
    }
    if (schedule_.split_k_merge == Schedule::Merge::butterfly &&
        !std::has_single_bit(static_cast<std::uint64_t>(slices_))) {
      fail("a butterfly cannot merge {} slices; make --split-k a power of two", slices_);
    }
    if (schedule_.tf32 && problem_.a.format() != formats::tf32) {
      fail("--tf32 converts f32 inputs, but these are {}; leave it out", problem_.a.format().name);
    }
    const std::int64_t shortest =
        std::min({every_ > 0 ? every_ : max_length, is_round_robin() ? grain_ : max_length,
                  warps_ > 1 ? tile_ / warps_ : max_length});
    if (problem_.k / shortest > max_pieces) {
      fail("the schedule cuts K = {} into more than {} pieces; make them longer", problem_.k,
           grouped(max_pieces));
    }
  }

  // A butterfly and a fold pair slices by their numbers, so they keep the empty ones.
  [[nodiscard]] std::vector<Stream> deal() const {
    const std::int64_t pieces = ceil_div(problem_.k, grain_);
    const std::int64_t share = is_round_robin() ? grain_ : ceil_div(pieces, slices_) * grain_;
    std::vector<Stream> dealt(slices_);
    for (std::int64_t k = 0, turn = 0; k < problem_.k; k += share, ++turn) {
      append_terms(dealt[turn % slices_], std::array{Span{k, std::min(share, problem_.k - k)}});
    }
    if (schedule_.split_k_merge != Schedule::Merge::butterfly &&
        schedule_.split_k_merge != Schedule::Merge::folded)
      std::erase_if(dealt, [](const Stream& s) { return s.empty(); });
    return dealt;
  }

  [[nodiscard]] Stream place_partial_tile(const Stream& terms) const {
    const std::int64_t partial = length_of(terms) % tile_;
    if (schedule_.partial_tile != Schedule::PartialTile::first || partial == 0) return terms;
    StreamCursor cursor(terms);
    Stream placed = cursor.take(partial);
    if (cursor.done()) return placed;
    placed.push_back({-1, tile_ - partial});
    append_terms(placed, cursor.take(problem_.k));
    return placed;
  }

  [[nodiscard]] std::vector<Stream> stripe_over_warps(const Stream& terms) const {
    if (warps_ == 1) return {terms};
    std::vector<Stream> stripes(warps_);
    StreamCursor cursor(terms);
    for (std::int64_t turn = 0; !cursor.done(); ++turn)
      append_terms(stripes[turn % warps_], cursor.take(tile_ / warps_));
    return stripes;
  }

  [[nodiscard]] Plan::Stripe cut_into_chains(const Stream& terms) const {
    Plan::Stripe chains;
    StreamCursor cursor(terms);
    std::int64_t length = every_ == 0 ? length_of(terms) : schedule_.promote_first.value_or(every_);
    for (; !cursor.done(); length = every_) {
      chains.push_back(cursor.take(length));
      require_whole_blocks(chains.back());
    }
    return chains;
  }

  void require_whole_blocks(const Stream& chain) const {
    const int granule = problem_.instruction.granule();
    for (const Span& span : chain) {
      if (span.first < 0) continue;
      if (span.first % granule != 0 || (span.count % granule != 0 && &span != &chain.back())) {
        fail(
            "the schedule cuts k at {}, within a group of {} that {} keeps together; make --split-k-grain a "
            "multiple of that, and put the partial tile last",
            span.first % granule != 0 ? span.first : span.end(), granule,
            problem_.instruction.unit->info.name);
      }
      if (promotes_scales() &&
          (span.end() - 1) / problem_.scales->block != chain[0].first / problem_.scales->block) {
        fail(
            "a chain sums terms {} and {}, which have different scales; the schedule must promote at every "
            "multiple of {}",
            chain[0].first, span.end() - 1, problem_.scales->block);
      }
    }
  }

  void choose_formats(Plan& plan) const {
    const Format& accumulator = problem_.instruction.accumulator();
    const bool scales_parts = promotes_scales() || place_of_scales(problem_) != Schedule::ScaleAt::end;
    const bool integer = !accumulator.is_float() && !scales_parts;
    const bool one_chain =
        !plan.promotes && warps_ == 1 && slices_ == 1 && !schedule_.split_k_format && !scales_parts;
    plan.sum_format = integer || one_chain ? accumulator : problem_.work_format();
    const Format partial = schedule_.split_k_format.value_or(plan.sum_format);
    if (partial == plan.sum_format) return;
    if (integer || !partial.has_infinity() || !partial.is_signed() || !holds(plan.sum_format, partial)) {
      fail("partial sums cannot be kept in {}; choose {}{}", partial.name, plan.sum_format.name,
           integer ? "" : ", or a narrower float with infinities, such as bf16");
    }
    plan.partial_format = partial;
  }

  const Problem& problem_;
  const Schedule& schedule_;
  std::int64_t tile_;
  std::int64_t warps_;
  std::int64_t every_;
  std::int64_t slices_;
  std::int64_t grain_;
};

}  // namespace

Stream StreamCursor::take(std::int64_t count) {
  Stream taken;
  while (count > 0 && !done()) {
    const Span& span = rest_.front();
    const std::int64_t length = std::min(count, span.count - used_);
    taken.push_back({span.first < 0 ? span.first : span.first + used_, length});
    count -= length;
    used_ += length;
    if (used_ == span.count) {
      rest_ = rest_.subspan(1);
      used_ = 0;
    }
  }
  return taken;
}

std::int64_t k_tile_of(const Schedule& schedule, const Instruction& instruction) {
  return schedule.k_tile.value_or(std::max(64, instruction.k));
}

Plan make_plan(const Problem& problem) { return Planner(problem).plan(); }

}  // namespace lastbit::internal
