// A product as the tensors that it is linear in. A guess at a fault is a copy that reads some of them
// wrongly.
#pragma once

#include <functional>
#include <optional>

#include "diagnose/request.hpp"
#include "diagnose/residual/locate.hpp"

namespace lastbit::internal::diagnose {

/// Whose lines a tensor follows. The entries of one that follows both are the output's columns.
enum class Side : std::uint8_t { rows, columns, both };

struct Ingredient {
  enum class Role : std::uint8_t {
    operand,
    zero,   ///< It is subtracted from the operand.
    scale,  ///< It multiplies the terms of a block.
    gain,   ///< It multiplies the whole sum.
    bias,
    c,
    init,  ///< It starts the accumulator.
  };

  /// The tensor as it was given. A slab is a batch, or a group of a grouped product.
  struct Given {
    Numbers numbers;
    Indices matrix_of_slab{};
    Indices row_of_line{};
    std::int64_t span = 1;  ///< The terms that share an entry.
    Spread spread{};
  };

  /// What the kernel read for a slab, a line and an entry. Nothing if that is memory which we do not have.
  using Reader = std::function<std::optional<double>(std::int64_t, std::int64_t, std::int64_t)>;

  Role role{};
  Side side{};
  std::string name{};  ///< `A`, `the scales of B`.
  IndexNames index_names{};
  std::shared_ptr<const Given> given{};
  std::int64_t span = 1;  ///< As it is read.
  std::shared_ptr<const Reader> misread{};

  [[nodiscard]] bool runs_along_k() const { return role <= Role::scale; }
  [[nodiscard]] bool is_factor() const { return role == Role::scale || role == Role::gain; }
  [[nodiscard]] bool is_addend() const { return role >= Role::bias; }
  [[nodiscard]] const Numbers& numbers() const { return given->numbers; }
  /// `is` or `are`, for its name.
  [[nodiscard]] std::string_view verb() const {
    return name.find("s of ") == std::string::npos ? "is" : "are";
  }

  [[nodiscard]] Place place(std::int64_t slab, std::int64_t line, std::int64_t entry) const {
    return {given->matrix_of_slab[slab], given->row_of_line[line], entry};
  }
  /// Past its end, an operand is zero and anything else repeats its last entry.
  [[nodiscard]] std::optional<double> at(std::int64_t slab, std::int64_t line, std::int64_t entry) const {
    if (misread) return (*misread)(slab, line, entry);
    const std::int64_t last = numbers().extents().entry - 1;
    return entry > last && role == Role::operand ? 0 : numbers()(place(slab, line, std::min(entry, last)));
  }
  /// For one that follows the sum.
  [[nodiscard]] std::optional<double> at_element(std::int64_t slab, std::int64_t row,
                                                 std::int64_t column) const {
    return at(slab, side == Side::columns ? column : row, side == Side::both ? column : 0);
  }

  [[nodiscard]] Ingredient read_by(Reader reader) const;
  [[nodiscard]] Ingredient recoded(std::function<double(double)> change) const;
  [[nodiscard]] Ingredient fixed_at(double value) const;
  /// Each number comes from another place of the given tensor.
  [[nodiscard]] Ingredient read_from(std::function<Place(const Place&, const Place&)> source) const;
};

struct Formula {
  Problem problem{};                      ///< For its axes, its formats and the scalars of its epilogue.
  std::vector<Ingredient> ingredients{};  ///< A and B come first.
  std::vector<int> counts{};              ///< How often each term is summed. Some may lie past K.
  /// If set, each accumulator starts from the final one at this place.
  std::function<Place(const Place&)> carried_from{};

  [[nodiscard]] std::int64_t terms() const { return std::ssize(counts); }
  [[nodiscard]] std::int64_t slab_of(std::int64_t batch, std::int64_t row) const {
    return problem.group_ends ? problem.group_of(row) : batch;
  }
  [[nodiscard]] Formula with(std::size_t index, Ingredient ingredient) const;
  /// The places of those that have this role.
  [[nodiscard]] std::vector<std::size_t> all_of(Ingredient::Role role) const;
  /// Those that multiply, in either role.
  [[nodiscard]] std::vector<std::size_t> factors() const;
};

[[nodiscard]] Formula formula_of(const CheckRequest& request);

/// A or B of a problem that has the axes of `frame`.
[[nodiscard]] Numbers operand_numbers(const Operand& operand, const Problem& frame, Side side);

/// Scales of 1 for an operand, each for this many terms.
[[nodiscard]] Ingredient unit_scales(const Ingredient& operand, std::int64_t span);

/// An ingredient that no tensor gives, for each element of the output.
[[nodiscard]] Ingredient made_up(Ingredient::Role role, Ingredient::Reader reader);

/// The selected elements as a dense problem that the model can solve. Unknown numbers become zeros, or ones.
/// Throws InputError if a number does not fit the format that the unit takes.
[[nodiscard]] Problem problem_of(const Formula& formula, const Selection& selection,
                                 const Execution& execution);

}  // namespace lastbit::internal::diagnose
