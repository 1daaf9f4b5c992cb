// The schedules and units that a correct kernel may have used.
#pragma once

#include <string>
#include <vector>

#include "diagnose/patch.hpp"
#include "diagnose/request.hpp"

namespace lastbit::internal::diagnose {

/// Orders of summation with f32 partial sums, each once, the commonest first. The first is one chain.
[[nodiscard]] std::vector<Schedule> common_orders(const Problem& problem);
[[nodiscard]] std::vector<Schedule> rare_orders(const Problem& problem);

/// The splits of K into contiguous slices, each length of slice once.
[[nodiscard]] std::vector<Schedule> splits_of(const Problem& problem);

/// `order`, with the conversion and the roundings of the epilogue that `style` has.
[[nodiscard]] Schedule in_style(Schedule order, const Schedule& style);

/// Instructions that give the same bits for every input. The first stands for them all.
using Family = std::vector<Instruction>;

/// Those for the problem's formats, on one architecture or, if `arch` is empty, on all. Its own comes first.
[[nodiscard]] std::vector<Family> families_of(const Problem& problem, std::string_view arch);

/// `--arch sm90 --instruction mma.m16n8k8`, with or without the architecture.
[[nodiscard]] std::string instruction_flags(const Instruction& instruction, bool with_arch);

/// A convolution's terms in another order.
struct TermOrder {
  std::string flags{};
  Problem problem{};
};

struct Candidate {
  std::size_t family = 0;
  Schedule schedule{};
  std::optional<std::size_t> term_order{};
};

/// All that a search goes through.
class Candidates {
 public:
  Candidates(const CheckRequest& request, const OutputPatch& patch);

  /// The commonest first. A very long sum gets fewer, so that the search costs about the same.
  [[nodiscard]] const std::vector<Candidate>& all() const { return all_; }
  [[nodiscard]] std::span<const Candidate> common() const { return std::span(all_).first(common_); }
  [[nodiscard]] bool is_cut_short() const { return cut_short_; }
  [[nodiscard]] const std::vector<Family>& families() const { return families_; }

  /// It refers to this object.
  [[nodiscard]] Variant variant(const Candidate& candidate) const;
  /// One entry, or with `--arch auto` one for each unit of the candidate's family.
  [[nodiscard]] std::vector<std::string> flags(const Candidate& candidate) const;

 private:
  void add(const std::vector<Schedule>& orders, const std::vector<Schedule>& styles, std::size_t families,
           std::int64_t limit);

  bool any_arch_;
  std::vector<Family> families_;
  std::vector<TermOrder> term_orders_;
  std::vector<Candidate> all_;
  std::size_t common_ = 0;
  bool cut_short_ = false;
};

/// The non-empty ones, with spaces between.
[[nodiscard]] std::string joined_flags(std::vector<std::string> flags);

}  // namespace lastbit::internal::diagnose
