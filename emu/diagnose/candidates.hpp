// The schedules and units that a correct kernel may have used, given what the caller stated.
#pragma once

#include <deque>
#include <string>
#include <unordered_set>
#include <vector>

#include "diagnose/families.hpp"
#include "diagnose/patch.hpp"
#include "diagnose/request.hpp"

namespace lastbit::internal::diagnose {

/// A convolution's terms in another order.
struct TermOrder {
  std::string flags{};
  Problem problem{};
};

/// All that decides the sum.
struct Order {
  std::size_t family = 0;
  Schedule schedule{};
  std::optional<std::size_t> term_order{};

  struct Hash {
    std::size_t operator()(const Order& order) const;
  };
  friend bool operator==(const Order&, const Order&) = default;
};

/// What follows the sum.
struct Finish {
  std::optional<Schedule::Epilogue> epilogue{};
  std::optional<Schedule::ScaleOrder> scale_order{};
  Overflow overflow{};
};

/// Places in the two lists. The first of each is the problem's own.
struct Candidate {
  std::size_t order = 0;
  std::size_t finish = 0;
};

class Candidates {
 public:
  enum class Breadth : std::uint8_t {
    usual,   ///< Some dozens of promotions and splits, on the problem's unit.
    common,  ///< Those of any length, on any unit of the GPU and in any style.
    all,     ///< The libraries' own first, and rare ones last.
  };

  /// `dense` is a patch of the request's problem. A named kernel narrows every breadth to its library.
  Candidates(const CheckRequest& request, const Problem& dense, Breadth breadth);

  /// The likeliest first. A very long sum gets fewer, so that the search costs about the same.
  [[nodiscard]] const std::deque<Order>& orders() const { return orders_; }
  /// At most 64.
  [[nodiscard]] const std::vector<Finish>& finishes() const { return finishes_; }
  /// A bit for each finish that goes with this order.
  [[nodiscard]] std::uint64_t finishes_for(std::size_t order) const;
  [[nodiscard]] bool is_cut_short() const { return cut_short_; }
  [[nodiscard]] const std::vector<Family>& families() const { return families_; }

  /// It refers to this object.
  [[nodiscard]] Variant variant(const Candidate& candidate) const;
  /// The same, but for the order of a convolution's terms.
  void apply(const Candidate& candidate, Problem& problem) const;
  /// The whole problem, with no needless flag in its schedule.
  [[nodiscard]] Problem problem_of(const Candidate& candidate) const;
  /// One entry, or with `--arch auto` one for each unit of the candidate's family.
  [[nodiscard]] std::vector<std::string> flags(const Candidate& candidate) const;

 private:
  void add_all(const Problem& dense, Breadth breadth, std::size_t families);
  void add(Order order);
  void add_orders(const std::vector<Schedule>& orders, const std::vector<Schedule>& styles,
                  std::size_t families);
  void add_library(const std::string& kernel, const std::vector<Schedule>& styles, Breadth breadth);

  CheckRequest request_;
  std::vector<Family> families_;
  std::vector<Finish> finishes_;
  std::int64_t limit_;
  std::vector<TermOrder> term_orders_;
  std::deque<Order> orders_;
  // Refers to the orders, and only while they are being listed.
  // NOLINTNEXTLINE(modernize-use-transparent-functors): the type unwraps the references.
  std::unordered_set<std::reference_wrapper<const Order>, Order::Hash, std::equal_to<Order>> known_;
  bool cut_short_ = false;
};

/// The first is the problem's own.
[[nodiscard]] std::vector<Finish> finishes_of(const CheckRequest& request);

/// The epilogues in which this problem's C or bias could start the accumulator.
[[nodiscard]] std::vector<std::optional<Schedule::Epilogue>> starting_forms(const Problem& problem);

/// Those of the problem's schedule, and of a saturation that nobody stated.
[[nodiscard]] std::string flags_of(const Problem& problem, const Latitude& latitude);

}  // namespace lastbit::internal::diagnose
