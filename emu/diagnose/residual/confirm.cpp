#include "diagnose/residual/confirm.hpp"

#include <utility>

#include "diagnose/alter.hpp"
#include "diagnose/fault_search.hpp"
#include "diagnose/sieve.hpp"
#include "diagnose/thresholds.hpp"
#include "support/parallel.hpp"

namespace lastbit::internal::diagnose {
namespace {

bool is_known(const Formula& formula, Side side, std::int64_t slab, std::int64_t line) {
  return std::ranges::all_of(formula.ingredients, [&](const Ingredient& one) {
    if (!one.misread || one.side != side) return true;
    for (std::int64_t entry = 0; entry * one.span < (one.runs_along_k() ? formula.terms() : 1); ++entry) {
      if (!one.at(slab, line, entry)) return false;
    }
    return true;
  });
}

// Of the selected elements, as [batch,M,N].
ElementMask undetermined_in(const Formula& formula, const Selection& all, int threads = 1) {
  ElementMask open{{std::ssize(all.batches), std::ssize(all.rows), std::ssize(all.columns)}};
  std::vector<int> known_columns(all.columns.size());
  std::int64_t last_slab = -1;
  for (const std::int64_t batch : all.batches) {
    for (const std::int64_t row : all.rows) {
      const std::int64_t slab = formula.slab_of(batch, row);
      if (std::exchange(last_slab, slab) != slab) {
        parallel_for(std::ssize(all.columns), threads, [&]() -> Task {
          return [&](std::int64_t j) {
            known_columns[j] = is_known(formula, Side::columns, slab, all.columns[j]) ? 1 : 0;
          };
        });
      }
      const bool is_row_known = is_known(formula, Side::rows, slab, row);
      for (std::size_t j = 0; j < all.columns.size(); ++j) {
        const bool is_open =
            !is_row_known || known_columns[j] == 0 ||
            std::ranges::any_of(formula.ingredients, [&](const Ingredient& one) {
              return one.misread && one.side == Side::both && !one.at(slab, row, all.columns[j]);
            });
        open.marked.push_back(is_open);
        open.count += is_open ? 1 : 0;
      }
    }
  }
  return open;
}

ElementMask without(ElementMask marks, const ElementMask& others) {
  for (std::size_t i = 0; others.count > 0 && i < marks.marked.size(); ++i) {
    if (!marks.marked[i] || !others.marked[i]) continue;
    marks.marked[i] = false;
    --marks.count;
  }
  return marks;
}

// Lines that cross in determined elements alone, around one of them.
Selection determined_lines(const ElementMask& open, std::int64_t index) {
  if (open.count == 0) return {};
  const Shape at = unflatten(index, open.shape);
  const auto is_open = [&](std::int64_t row, std::int64_t column) {
    return open.marked[(at[0] * open.shape[1] + row) * open.shape[2] + column];
  };
  Selection lines{{at[0]}, ascending(open.shape[1]), ascending(open.shape[2])};
  std::erase_if(lines.rows, [&](std::int64_t row) { return is_open(row, at[2]); });
  std::erase_if(lines.columns, [&](std::int64_t column) { return is_open(at[1], column); });
  return lines;
}

// A faulty problem against an output, under the orders that nobody stated and with the listed faults on top.
class Rerunner {
 public:
  /// `differing` says where an output of the problem is not what the kernel gave.
  Rerunner(const Residual& residual, const Problem& faulty, const Tensor& got, ElementMask open)
      : budget_(residual.budget()), request_(residual.request()), open_(std::move(open)) {
    request_.problem = faulty;
    request_.got = got;
    request_.conv.reset();
  }

  Confirmation run() {
    Confirmation result{.undetermined = open_.count};
    const std::int64_t size = request_.got.size();
    if (open_.count == size) return result;
    const ElementMask all{open_.shape, std::vector<bool>(size, true), size};
    // A patch spares a large product a run that would be in vain.
    differing_ = without(all, open_);
    patches_.push_back(patch_around_differences());
    if (patches_[0].mismatches().count == 0 && gives_all({})) return {true, "", std::nullopt, open_.count};
    if (patches_[0].mismatches().count == 0 && !add_patch()) return result;
    if (request_.search && find_schedule(result)) return result;
    if (budget_.allows_more()) find_second_fault(result);
    return result;
  }

 private:
  [[nodiscard]] OutputPatch patch_around_differences() const {
    const Indices chosen = differing_.some(open_.count == 0 ? patch_side(request_.problem) : 1);
    return {request_.problem, request_.got,
            select_around(request_.problem, chosen, determined_lines(open_, chosen[0])), request_.execution};
  }

  bool add_patch() {
    if (runs_left_ <= 0) return false;
    patches_.push_back(patch_around_differences());
    return true;
  }

  bool gives_all(const Variant& variant) {
    runs_left_ = std::min(runs_left_, spare_runs(request_.problem)) - 1;
    const std::optional<Tensor> output = output_with(variant, request_.problem, request_.execution);
    if (!output) return false;
    differing_ = without(mismatches_of(request_.got, *output), open_);
    return differing_.count == 0;
  }

  bool find_schedule(Confirmation& result) {
    const Candidates candidates(
        request_, patches_[0].problem(),
        budget_.left() > 0 ? Candidates::Breadth::common : Candidates::Breadth::usual);
    budget_.spend(static_cast<double>(candidates.orders().size()) * 4 *
                  static_cast<double>(request_.problem.k + 1000));
    Sieve sieve(candidates);
    for (const OutputPatch& patch : patches_) sieve.add(patch);
    while (const std::optional<Candidate> next = sieve.next()) {
      result.gives_every_bit = gives_all(candidates.variant(*next));
      if (result.gives_every_bit) {
        const std::string flags = candidates.flags(*next).front();
        result.schedule = flags.empty() ? "one chain" : flags;
        return true;
      }
      if (!add_patch()) break;
      sieve.add(patches_.back());
    }
    return false;
  }

  void find_second_fault(Confirmation& result) {
    FaultSearch search(request_, patches_.back());
    if (search.patch().mismatches().count < thresholds::telling_mismatches) return;
    for (const Fault& fault : search.faults()) {
      if (fault.kind != Fault::Kind::subtle || !search.patch().is_given_by(fault.variant)) continue;
      if (search.legal_orders().evidence_bits() < thresholds::deciding_bits) return;
      result.on_top = Finding{{fault.id}, fault.message};
      result.gives_every_bit = runs_left_ > 0 && gives_all(fault.variant);
      return;
    }
  }

  Budget& budget_;
  CheckRequest request_;
  ElementMask open_;
  ElementMask differing_;
  std::vector<OutputPatch> patches_;
  std::int64_t runs_left_ = 4;
};

Selection everything_of(const Problem& problem) {
  return {ascending(problem.batch), ascending(problem.m), ascending(problem.n)};
}

// Every element that is not the golden one must be what some piece gives.
Confirmation confirm_local(const Residual& residual, const std::vector<Piece>& pieces, const Tensor& golden) {
  const CheckRequest& request = residual.request();
  ElementMask differing = mismatches_of(request.got, golden);
  Confirmation result;
  for (const Piece& piece : pieces) {
    const bool is_small = spare_runs(request.problem) >= std::ssize(pieces) + 1;
    const Selection lines = is_small ? everything_of(request.problem)
                                     : Selection{{piece.area.batch}, piece.area.rows, piece.area.columns};
    const Tensor output = solve(problem_of(piece.formula, lines, request.execution), request.execution);
    const ElementMask unlike = mismatches_of(part_of(request.got, lines), output);
    const ElementMask open = undetermined_in(piece.formula, lines);
    const Numbers frame(output);
    for (std::int64_t i = 0; i < output.size(); ++i) {
      const Place local = frame.place(i);
      const Place at{lines.batches[local.matrix], lines.rows[local.row], lines.columns[local.entry]};

      const std::int64_t index = residual.got().flat(at);
      if (!differing.marked[index] || (open.marked[i] ? !piece.area.holds(at) : unlike.marked[i])) continue;
      differing.marked[index] = false;
      --differing.count;
      result.undetermined += open.marked[i] ? 1 : 0;
    }
  }
  result.gives_every_bit = differing.count == 0;
  return result;
}

}  // namespace

Confirmation confirm(const Residual& residual, const std::vector<Piece>& pieces) {
  const CheckRequest& request = residual.request();
  try {
    if (!pieces.front().is_global) return confirm_local(residual, pieces, residual.golden().tensor());
    const Formula& formula = pieces.front().formula;
    const ElementMask open =
        undetermined_in(formula, everything_of(request.problem),
                        spare_runs(request.problem) == 1 ? request.execution.threads : 1);
    Confirmation result =
        Rerunner(residual, problem_of(formula, {}, request.execution), request.got, open).run();
    // Elements that were right anyway confirm nothing.
    if (without(residual.bad(), open).count == 0) result.gives_every_bit = false;
    return result;
  } catch (const InputError&) {
    return {};  // The unit cannot take what the kernel seems to have read.
  }
}

Confirmation confirm(const Residual& residual, const Tensor& golden, const Relocation& relocation) {
  if (!relocation.source) return {};
  // The output with each result back in its place. One that is missing is undetermined.
  const CheckRequest& request = residual.request();
  const Numbers& got = residual.got();
  Tensor restored = golden.copy();
  ElementMask open{golden.shape(), std::vector<bool>(golden.size(), true), golden.size()};
  std::vector<std::uint64_t> codes(golden.shape()[2]);
  std::int64_t unwritten = 0;
  for (std::int64_t line = 0; line < golden.shape()[0] * golden.shape()[1]; ++line) {
    read_codes(request.got, line * std::ssize(codes), codes);
    for (Place at = got.place(line * std::ssize(codes)); at.entry < std::ssize(codes); ++at.entry) {
      const Place from = relocation.source(at);
      unwritten += got.holds(from) ? 0 : 1;
      if (!got.holds(from)) continue;
      const std::int64_t index = got.flat(from);
      if (!open.marked[index] && !same_code(restored.bits(index), codes[at.entry], golden.format()))
        return {};
      with_word_type(golden.format().bytes(), [&]<typename Word>(Word) {
        store_word(restored.mutable_data(), index, static_cast<Word>(codes[at.entry]));
      });
      open.count -= open.marked[index] ? 1 : 0;
      open.marked[index] = false;
    }
  }
  Confirmation result{.gives_every_bit = mismatches_of(restored, golden).count == 0};
  if (!result.gives_every_bit && open.count == 0)
    result = Rerunner(residual, request.problem, restored, open).run();
  result.undetermined = unwritten;
  return result;
}

}  // namespace lastbit::internal::diagnose
