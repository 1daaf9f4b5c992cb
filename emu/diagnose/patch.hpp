// A few rows and columns of an output, on which a guess costs microseconds to try.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "diagnose/disagreement.hpp"

namespace lastbit::internal::diagnose {

/// Another way to compute a problem. Every part is optional.
struct Variant {
  /// Changes the whole problem, before rows and columns are picked from it.
  std::function<void(Problem&)> reindex{};
  /// Changes the whole problem or any part of it alike.
  std::function<void(Problem&)> alter{};
  /// In place of solve().
  std::function<Tensor(const Problem&, const Execution&)> run{};
  /// If above 1: about how many times slower `run` is than solve(), and it needs a dense_copy().
  double cost = 1;
  /// Reads the output under test in another layout.
  std::function<Tensor(const Tensor&)> view{};
};

/// `second` changes the problem after `first` has. Only `second` may run or view.
[[nodiscard]] Variant followed_by(const Variant& first, Variant second);

/// On the whole problem. Nothing if the variant does not fit it.
[[nodiscard]] std::optional<Tensor> output_with(const Variant& variant, Problem problem,
                                                const Execution& execution);

struct Rerun {
  std::int64_t elements = 0;
  std::int64_t mismatches = 0;  ///< All of them, if the variant does not fit the problem.
};

/// Holds a variant against all of `got`, or against a sample if that would take more than `products`.
[[nodiscard]] Rerun retry(const Variant& variant, Problem problem, Tensor got, const Execution& execution,
                          double products);

/// The rows and columns of the `chosen` elements, filled up from `pool`. The default pool is the whole
/// output.
[[nodiscard]] Selection select_around(const Problem& problem, const std::vector<std::int64_t>& chosen,
                                      Selection pool = {}, std::int64_t side = 0);

/// How many rows, and how many columns, a patch has at most.
[[nodiscard]] std::int64_t patch_side(const Problem& problem);

class OutputPatch {
 public:
  struct Part {
    Selection selection{};
    Problem problem{};
    Tensor got{};
    Execution execution{};
    std::shared_ptr<ChainCache> chains{};  ///< Owns what `execution` points to.
  };

  /// `got` is all of the output under test.
  OutputPatch(Problem whole, Tensor got, const Selection& selection, const Execution& execution);

  [[nodiscard]] const Problem& whole() const { return whole_; }
  /// A dense_copy().
  [[nodiscard]] const Problem& problem() const { return all_.problem; }
  [[nodiscard]] const Selection& selection() const { return all_.selection; }
  [[nodiscard]] const Tensor& got() const { return all_.got; }
  [[nodiscard]] const Tensor& golden() const { return golden_; }
  [[nodiscard]] const ElementMask& mismatches() const { return mismatches_; }
  [[nodiscard]] bool is_whole() const { return got().size() == whole_got_.size(); }

  [[nodiscard]] std::optional<Tensor> rerun(const Variant& variant) const;
  /// Between the output under test and the variant's; nothing if that has none.
  [[nodiscard]] std::optional<Distance> distance(const Variant& variant) const;
  /// Tries single elements first, which settles nearly every wrong guess. Not for several threads at once.
  [[nodiscard]] bool is_given_by(const Variant& variant) const;

  /// Single elements of the patch, most of which differ from the golden output.
  [[nodiscard]] const std::vector<Part>& witnesses() const { return witnesses_; }
  [[nodiscard]] Part witness_at(std::int64_t index) const;
  [[nodiscard]] bool gives(const Variant& variant, const Part& part) const;

 private:
  [[nodiscard]] Part part_at(const Selection& selection, const Execution& execution) const;
  [[nodiscard]] std::optional<Tensor> output_of(const Variant& variant, const Part& part) const;
  [[nodiscard]] Tensor target_of(const Variant& variant, const Part& part) const;

  Problem whole_;
  Tensor whole_got_;
  Part all_;
  Tensor golden_;
  ElementMask mismatches_;
  mutable std::vector<Part> witnesses_;  ///< Single elements. That which last refuted a guess comes first.
};

/// Around some of the marked elements.
[[nodiscard]] OutputPatch patch_around(const Problem& problem, const Tensor& got, const ElementMask& marks,
                                       const Execution& execution, const Selection& pool = {});

}  // namespace lastbit::internal::diagnose
