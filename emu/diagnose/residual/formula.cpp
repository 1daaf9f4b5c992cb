#include "diagnose/residual/formula.hpp"

#include <map>
#include <numeric>

#include "diagnose/alter.hpp"
#include "kernel/widening.hpp"
#include "support/integer.hpp"

namespace lastbit::internal::diagnose {
namespace {

using Role = Ingredient::Role;

std::int64_t slab_count(const Problem& problem) {
  return problem.group_ends ? std::ssize(*problem.group_ends) : problem.batch;
}

// Leaves each offset once, and returns the new place of every old one.
Indices without_repeats(Indices& offsets) {
  std::map<std::int64_t, std::int64_t> places;
  Indices place_of;
  Indices distinct;
  for (const std::int64_t offset : offsets) {
    const auto [entry, is_new] = places.emplace(offset, std::ssize(distinct));
    if (is_new) distinct.push_back(offset);
    place_of.push_back(entry->second);
  }
  offsets = distinct;
  return place_of;
}

Ingredient::Given given_by(const Operand& operand, const Problem& problem, Side side, std::int64_t span) {
  const Axis& axis = side == Side::rows ? problem.rows : problem.columns;
  const bool is_padded = problem.size.m == 0 && span == 1;
  Numbers::Offsets offsets{.bounds = operand.bounds};
  for (std::int64_t slab = 0; slab < slab_count(problem); ++slab) {
    const Axis::Coordinates at =
        problem.group_ends ? Axis::Coordinates{side == Side::rows ? 0 : slab} : problem.batches.at(slab);
    offsets.matrices.push_back(
        std::inner_product(at.begin(), at.end(), operand.batch_strides.begin(), std::int64_t{0}));
  }
  const auto add = [&](const Site& site, Indices& list, std::vector<Site>& sites) {
    list.push_back(site.offset);
    if (is_padded) sites.push_back(site);
  };
  for (std::int64_t line = 0; line < axis.size(); ++line)
    add(operand.line(axis.at(line)), offsets.rows, offsets.row_sites);
  for (std::int64_t entry = 0; entry < ceil_div(problem.k, span); ++entry)
    add(operand.term(entry), offsets.entries, offsets.entry_sites);
  const Indices matrix_of_slab = without_repeats(offsets.matrices);
  const Indices row_of_line = span == 1 ? ascending(axis.size()) : without_repeats(offsets.rows);
  return {Numbers(operand.tensor, std::move(offsets)), matrix_of_slab, row_of_line, span};
}

class FormulaBuilder {
 public:
  explicit FormulaBuilder(const CheckRequest& request) : request_(request), problem_(request.problem) {}

  Formula build() {
    const bool swapped = problem_.operands_swapped;
    add_along_k(Role::operand, Side::rows, request_.conv ? conv_name(!swapped) : "A", problem_.a, 1);
    add_along_k(Role::operand, Side::columns, request_.conv ? conv_name(swapped) : "B", problem_.b, 1);
    if (const Widening* widening = problem_.b.widening.get()) {
      const auto add_grid = [&](Role role, const std::string& name, const WeightGrid& grid) {
        add_along_k(role, Side::columns, name, grid.values,
                    std::clamp<std::int64_t>(problem_.k, 2, grid.group));
      };
      if (widening->zeros) add_grid(Role::zero, "the zero points of B", *widening->zeros);
      if (widening->scales && widening->form != WidenForm::unscaled)
        add_grid(Role::scale, "the scales of B", *widening->scales);
    }
    if (const std::optional<BlockScales>& scales = problem_.scales) {
      // One that was not given is a single 1.
      for (const auto& [operand, side] : {std::pair(&scales->a, Side::rows), {&scales->b, Side::columns}}) {
        if (is_all_ones(operand->tensor)) continue;
        add_along_k(Role::scale, side, side == Side::rows ? "the scales of A" : "the scales of B", *operand,
                    scales->block);
      }
    }
    add_after_sum(Role::gain, "the scales of A", problem_.epilogue.scale_a, Side::rows);
    add_after_sum(Role::gain, "the scales of B", problem_.epilogue.scale_b, Side::columns);
    add_after_sum(Role::bias, "the bias", problem_.epilogue.bias, Side::columns);
    add_after_sum(Role::c, "C", problem_.epilogue.c, Side::columns);
    add_after_sum(Role::init, "the accumulator's first value", problem_.acc_init, Side::columns);
    return {problem_, ingredients_, std::vector<int>(problem_.k, 1)};
  }

 private:
  [[nodiscard]] std::string conv_name(bool is_first) const {
    using enum Convolution::Direction;
    const Convolution::Direction direction = request_.conv->convolution.direction;
    return is_first ? (direction == dgrad ? "dY" : "X") : (direction == wgrad ? "dY" : "W");
  }

  static bool is_all_ones(const Tensor& tensor) {
    for (std::size_t axis = 0; axis < tensor.rank(); ++axis) {
      if (tensor.shape()[axis] > 1 && tensor.strides()[axis] != 0) return false;
    }
    return tensor.value(0) == 1;
  }

  void add(Role role, Side side, const std::string& name, Ingredient::Given given) {
    const auto singular = [](const std::string& lines) { return lines.substr(0, lines.size() - 1); };
    const std::string line = singular(side == Side::columns ? problem_.column_name : problem_.row_name);
    const bool by_blocks = given.numbers.extents().row < std::ssize(given.row_of_line);
    const std::string entry = side == Side::both ? singular(problem_.column_name) : "block";
    given.spread = spread_of(given.numbers);
    ingredients_.push_back(
        {.role = role,
         .side = side,
         .name = name,
         .index_names = {problem_.group_ends || request_.conv ? "group" : "batch",
                         by_blocks ? line + " block" : line, role == Role::operand ? "k" : entry},
         .given = std::make_shared<const Ingredient::Given>(given),
         .span = given.span});
  }

  void add_along_k(Role role, Side side, const std::string& name, const Operand& operand, std::int64_t span) {
    add(role, side, name, given_by(operand, problem_, side, span));
  }

  // A tensor that is broadcast to the result keeps only the axes along which it changes.
  void add_after_sum(Role role, const std::string& name, const std::optional<Tensor>& tensor, Side usual) {
    if (!tensor) return;
    const auto offsets_of = [&](const Axis& axis) {
      Indices offsets = ascending(axis.size());
      for (std::int64_t& offset : offsets) offset = axis.offset(offset, tensor->strides());
      return offsets;
    };
    Indices matrices = offsets_of(problem_.batches);
    Indices rows = offsets_of(problem_.rows);
    Indices columns = offsets_of(problem_.columns);
    if (problem_.group_ends) {
      const Numbers all(*tensor, {{matrices[0]}, rows, columns});
      matrices.resize(slab_count(problem_), matrices[0]);
      if (repeats_in_groups(all)) {
        for (std::int64_t row = problem_.m; row-- > 0;) matrices[problem_.group_of(row)] = rows[row];
        std::ranges::fill(rows, 0);
      }
    }
    const auto is_fixed = [](const Indices& list) {
      return std::ranges::count(list, list[0]) == std::ssize(list);
    };
    const bool by_rows = !is_fixed(rows);
    const bool by_columns = !is_fixed(columns);
    const Side side = by_rows ? (by_columns ? Side::both : Side::rows) : (by_columns ? Side::columns : usual);
    if (side == Side::columns) std::swap(rows, columns);
    if (side != Side::both) columns.resize(1);
    const Indices matrix_of_slab = without_repeats(matrices);
    const Indices row_of_line = without_repeats(rows);
    add(role, side, name, {Numbers(*tensor, {matrices, rows, columns}), matrix_of_slab, row_of_line});
  }

  [[nodiscard]] bool repeats_in_groups(const Numbers& all) const {
    for (std::int64_t row = 1; row < problem_.m; ++row) {
      if (problem_.group_of(row) != problem_.group_of(row - 1)) continue;
      for (std::int64_t column = 0; column < problem_.n; column += ceil_div(problem_.n, 8)) {
        if (all({0, row, column}) != all({0, row - 1, column})) return false;
      }
    }
    return true;
  }

  const CheckRequest& request_;
  const Problem& problem_;
  std::vector<Ingredient> ingredients_;
};

}  // namespace

Ingredient Ingredient::read_by(Reader reader) const {
  Ingredient other = *this;
  other.misread = std::make_shared<const Reader>(std::move(reader));
  return other;
}

Ingredient Ingredient::recoded(std::function<double(double)> change) const {
  return read_by([old = *this, change = std::move(change)](std::int64_t slab, std::int64_t line,
                                                           std::int64_t entry) -> std::optional<double> {
    const std::optional<double> value = old.at(slab, line, entry);
    const bool is_padding =
        old.role == Role::operand &&
        (entry >= old.numbers().extents().entry || old.numbers().is_padding(old.place(slab, line, entry)));
    return value && !is_padding ? change(*value) : value;
  });
}

Ingredient Ingredient::fixed_at(double value) const {
  return read_by([value](std::int64_t, std::int64_t, std::int64_t) { return value; });
}

Ingredient Ingredient::read_from(std::function<Place(const Place&, const Place&)> source) const {
  return read_by([old = *this, source = std::move(source)](std::int64_t slab, std::int64_t line,
                                                           std::int64_t entry) -> std::optional<double> {
    const Numbers& numbers = old.numbers();
    const Place own = old.place(slab, line, entry);
    const Place from = entry < numbers.extents().entry ? source(own, numbers.extents()) : own;
    if (from == own) return old.at(slab, line, entry);
    return numbers.holds(from) ? std::optional(numbers(from)) : std::nullopt;
  });
}

Formula Formula::with(std::size_t index, Ingredient ingredient) const {
  Formula other = *this;
  other.ingredients.resize(std::max(ingredients.size(), index + 1));
  other.ingredients[index] = std::move(ingredient);
  return other;
}

std::vector<std::size_t> Formula::all_of(Ingredient::Role role) const {
  std::vector<std::size_t> indices;
  for (std::size_t i = 0; i < ingredients.size(); ++i) {
    if (ingredients[i].role == role && ingredients[i].given) indices.push_back(i);
  }
  return indices;
}

std::vector<std::size_t> Formula::factors() const {
  std::vector<std::size_t> indices = all_of(Role::scale);
  std::ranges::copy(all_of(Role::gain), std::back_inserter(indices));
  return indices;
}

Formula formula_of(const CheckRequest& request) { return FormulaBuilder(request).build(); }

Numbers operand_numbers(const Operand& operand, const Problem& frame, Side side) {
  return given_by(operand, frame, side, 1).numbers;
}

Ingredient unit_scales(const Ingredient& operand, std::int64_t span) {
  const Place extents = operand.numbers().extents();
  const Numbers ones(Tensor::from_values(formats::f32, {1}, {1}),
                     {Indices(extents.matrix), Indices(extents.row), Indices(ceil_div(extents.entry, span))});
  const Ingredient::Given given{
      ones, operand.given->matrix_of_slab, operand.given->row_of_line, span, {.mean = 1}};
  return {
      Role::scale, operand.side, "", operand.index_names, std::make_shared<const Ingredient::Given>(given),
      span};
}

Ingredient made_up(Ingredient::Role role, Ingredient::Reader reader) {
  return Ingredient{.role = role, .side = Side::both}.read_by(std::move(reader));
}

}  // namespace lastbit::internal::diagnose
