// Instructions for which the lanes of a mask meet: shuffles, votes, matches and reductions.
#include <algorithm>

#include "ptx/scalar/arithmetic.hpp"
#include "ptx/scalar/families.hpp"
#include "support/text.hpp"

namespace lastbit::ptx {
namespace collective {
namespace {

using Words = std::array<u32, warp_size>;

struct Exchange {
  std::array<u64, warp_size> a;
  Words b;
  Words c;
  Words result;
  Words source;  // The lane whose taint a result takes.
  Mask truth = 0;
  Mask undefined = 0;  // The lanes whose source takes no part.
};

using Rule = std::function<void(Exchange& x, Mask lanes)>;

struct Site {
  std::string spelling{};
  Rule rule{};
  Reg members{};
  Reg a{};
  Reg b{};
  Reg c{};
  std::optional<Reg> result{};
  std::optional<Reg> truth{};
  bool is_shuffle = false;
  bool gives_bits = false;  // One for each lane, and the kernel may mask those of tainted lanes.

  void give(const Warp& warp, Mask lanes, Exchange& x) const {
    for (const int lane : Lanes{lanes}) {
      x.a[lane] = a.bits == 1 ? u64{has_lane(warp.test(a), lane)} : warp.get(a, lane);
      x.b[lane] = warp.u32(b)[lane];
      x.c[lane] = warp.u32(c)[lane];
    }
  }

  void take(Warp& warp, Mask lanes, const Exchange& x, Tainted taint) const {
    if (result) warp.write(*result, lanes, x.result.data());
    if (truth) warp.set_predicate(*truth, lanes, x.truth);
    if (result) warp.set_taint(*result, lanes, taint);
    if ((x.undefined & lanes) != 0 && warp.cluster->checks())
      warp.set_taint(*result, x.undefined & lanes,
                     {.lanes = all_lanes, .origin = warp.site() | Tainted::of_absent_lane});
    if (truth) warp.set_taint(*truth, lanes, is_shuffle ? Tainted{} : taint);
  }

  [[nodiscard]] Tainted taint_after(const Warp& warp, Mask lanes, const Exchange& x) const {
    Tainted taint = warp.taint_of(a);
    const Mask given = taint.lanes & lanes;
    if (gives_bits && given != lanes) return {.lanes = a.bits == 1 ? 0 : given, .origin = taint.origin};
    taint.lanes = given != 0 && !is_shuffle ? all_lanes : 0;
    for (const int lane : Lanes{given != 0 && is_shuffle ? lanes : 0})
      taint.lanes |= has_lane(given, static_cast<int>(x.source[lane])) ? bit_of(lane) : 0;
    return taint;
  }
};

// Lanes may meet from different instructions of one spelling, as in both arms of a branch.
struct Meeting : Extension {
  std::array<const Site*, warp_size> sites{};
  Mask waiting = 0;
  Mask released = 0;

  void reset() override { waiting = released = 0; }
};

void complete_apart(Warp& warp, Meeting& meeting, const Site& site, Mask lanes) {
  Exchange x;
  for (const int lane : Lanes{lanes}) meeting.sites[lane]->give(warp, bit_of(lane), x);
  site.rule(x, lanes);
  for (const int lane : Lanes{lanes}) meeting.sites[lane]->take(warp, bit_of(lane), x, {});
  meeting.released |= lanes;
}

Mask meet(const Site& site, Warp& warp, Mask active) {
  auto& meeting = warp.extensions.get<Meeting>();
  const u32* members = warp.u32(site.members);
  for (Mask left = active & ~meeting.released; left != 0;) {
    const int first = first_lane(left);
    const Mask lanes = members[first] & warp.live;
    if (!has_lane(lanes, first))
      warp.fault(Fault::illegal_instruction, first,
                 fmt::format("is not in its own mask, {:#010x}", members[first]));
    const Mask here = left & lanes;
    left &= ~lanes;
    if (here == lanes) {
      Exchange x;
      site.give(warp, lanes, x);
      site.rule(x, lanes);
      site.take(warp, lanes, x, site.taint_after(warp, lanes, x));
      meeting.released |= lanes;
    } else {
      for (const int lane : Lanes{here}) meeting.sites[lane] = &site;
      meeting.waiting |= here;
      const auto has_come = [&](int lane) {
        return has_lane(meeting.waiting, lane) && meeting.sites[lane]->spelling == site.spelling &&
               warp.u32(meeting.sites[lane]->members)[lane] == members[first];
      };
      if ((lanes_where(has_come) & lanes) == lanes) complete_apart(warp, meeting, site, lanes);
    }
    meeting.waiting &= ~meeting.released;
  }
  const Mask waiting = active & ~meeting.released;
  meeting.released &= ~active;
  return waiting;
}

template <char Mode>
void shuffle(Exchange& x, Mask lanes) {
  for (const int lane : Lanes{lanes}) {
    const int argument = static_cast<int>(x.b[lane] % warp_size);
    const int segment = static_cast<int>((x.c[lane] >> 8) % warp_size);
    const int limit = (lane & segment) | (static_cast<int>(x.c[lane] % warp_size) & ~segment);
    int source = Mode == 'u'   ? lane - argument
                 : Mode == 'd' ? lane + argument
                 : Mode == 'b' ? lane ^ argument
                               : (lane & segment) | (argument & ~segment);
    const bool is_valid = Mode == 'u' ? source >= limit : source <= limit;
    if (!is_valid) source = lane;
    // What an absent lane gives is undefined, and sound reductions read it and drop it. All ones is a NaN.
    x.result[lane] = has_lane(lanes, source) ? static_cast<u32>(x.a[source]) : ~0U;
    x.source[lane] = source;
    x.undefined |= has_lane(lanes, source) ? 0 : bit_of(lane);
    x.truth |= is_valid ? bit_of(lane) : 0;
  }
}

Mask lanes_with(const Exchange& x, Mask lanes, u64 value) {
  Mask found = 0;
  for (const int lane : Lanes{lanes}) found |= x.a[lane] == value ? bit_of(lane) : 0;
  return found;
}

void take_results(Decoder& d, Site& site) {
  const Operand& results = d.operand(0);
  const bool has_two = results.kind == Operand::Kind::pair;
  site.result = d.target(has_two ? results.items[0] : results, b32);
  if (has_two) site.truth = d.target(results.items[1], pred);
}

void decode_shuffle(Decoder& d, Site& site) {
  const char mode = d.need("up down bfly idx").front();
  site.rule = mode == 'u'   ? shuffle<'u'>
              : mode == 'd' ? shuffle<'d'>
              : mode == 'b' ? shuffle<'b'>
                            : shuffle<'i'>;
  site.is_shuffle = true;
  take_results(d, site);
  site.a = d.source(1, d.type("b32"));
  site.b = d.source(2, b32);
  site.c = d.source(3, b32);
  site.members = d.source(4, b32);
}

void decode_vote(Decoder& d, Site& site) {
  const std::string mode = d.need("all any uni ballot");
  (mode == "ballot" ? site.result : site.truth) = d.target(0, d.type(mode == "ballot" ? "b32" : "pred"));
  site.a = d.source(1, pred);
  site.gives_bits = mode == "ballot";
  site.members = d.source(2, b32);
  site.rule = [if_none = mode == "uni", if_some = mode == "any"](Exchange& x, Mask lanes) {
    const Mask ayes = lanes_with(x, lanes, 1);
    x.result.fill(ayes);
    x.truth = ayes == lanes || (ayes == 0 ? if_none : if_some) ? all_lanes : 0;
  };
}

void decode_match(Decoder& d, Site& site) {
  take_results(d, site);
  site.a = d.source(1, d.type("b32 b64"));
  site.members = d.source(2, b32);
  site.gives_bits = d.need("any all") == "any";
  site.rule = [needs_all = !site.gives_bits](Exchange& x, Mask lanes) {
    x.truth = lanes_with(x, lanes, x.a[first_lane(lanes)]) == lanes ? all_lanes : 0;
    for (const int lane : Lanes{lanes})
      x.result[lane] = needs_all ? lanes & x.truth : lanes_with(x, lanes, x.a[lane]);
  };
}

void decode_reduction(Decoder& d, Site& site) {
  const Type type = d.type("u32 s32 b32 f32");
  d.require_sm(type.is_float() ? 100 : 80);
  const std::string name = d.need(type.is_float()      ? "min max"
                                  : type.name == "b32" ? "and or xor"
                                                       : "add min max");
  internal::ElementRule rule =
      gpu_rule(type.is_float() && d.flag("nan") ? name + "_nan" : name, type.is_float()    ? formats::f32
                                                                        : type.is_signed() ? formats::s32
                                                                                           : formats::u32);
  if (!type.is_float()) rule.overflow = Overflow::wrap;
  const u64 used = type.is_float() && d.flag("abs") ? 0x7fff'ffff : ~0U;
  site.result = d.target(0, type);
  site.a = d.source(1, type);
  site.members = d.source(2, b32);
  site.rule = [rule, used](Exchange& x, Mask lanes) {
    u64 total = x.a[first_lane(lanes)] & used;
    const bool is_float = rule.format.is_float();
    // A lone float meets itself, which gives a NaN its usual bits.
    for (const int lane : Lanes{is_float ? lanes : lanes & (lanes - 1)})
      total =
          (is_float ? internal::float_element : internal::integer_element)(rule, {total, x.a[lane] & used});
    x.result.fill(static_cast<u32>(total));
  };
}

void decode_election(Decoder& d, Site& site) {
  d.require_sm(90);
  take_results(d, site);
  site.members = d.source(1, b32);
  site.rule = [](Exchange& x, Mask lanes) {
    x.result.fill(first_lane(lanes));
    x.truth = bit_of(first_lane(lanes));
  };
}

}  // namespace
}  // namespace collective

bool decode_collective(Decoder& d) {
  using namespace collective;
  const std::string& opcode = d.opcode();
  if (opcode == "activemask") {
    d.emit([target = d.target(0, d.type("b32"))](Warp& warp, Mask active) -> Mask {
      for (const int lane : Lanes{active}) warp.set(target, lane, active);
      return 0;
    });
    return true;
  }
  Site site{.spelling = d.spelling()};
  if (opcode == "bar" && d.flag("warp")) {
    site.members = d.source(0, b32);
    site.rule = [](Exchange&, Mask) {};
  } else if (opcode == "shfl") {
    decode_shuffle(d, site);
  } else if (opcode == "vote") {
    decode_vote(d, site);
  } else if (opcode == "match") {
    decode_match(d, site);
  } else if (opcode == "redux") {
    decode_reduction(d, site);
  } else if (opcode == "elect") {
    decode_election(d, site);
  } else {
    return false;
  }
  d.need("sync");
  d.instruction().taint = Taint::custom;
  d.emit([site = std::move(site)](Warp& warp, Mask active) { return meet(site, warp, active); });
  return true;
}

}  // namespace lastbit::ptx
