#include "kernel/operand.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "kernel/widening.hpp"

namespace lastbit::internal {
namespace {

// Elements that lie at equal steps in the tensor, and side by side in the block.
struct Run {
  std::int64_t at = 0;
  std::int64_t count = 1;
  std::int64_t offset = 0;
  std::int64_t step = 1;

  // Takes in the run that follows, if it goes on at the same step.
  bool absorb(const Run& next) {
    const std::int64_t wanted = count == 1 ? next.offset - offset : step;
    if (next.at != at + count || next.offset != offset + count * wanted) return false;
    if (next.count > 1 && next.step != wanted) return false;
    step = wanted;
    count += next.count;
    return true;
  }
};

bool lie_alike(const Site& x, const Site& y) { return x.place == y.place && x.phase == y.phase; }

// The sites of one run are all inside the operand or all padding, whatever they meet.
std::vector<Run> runs_of(std::span<const Site> sites) {
  std::vector<Run> runs;
  for (std::int64_t i = 0; i < std::ssize(sites); ++i) {
    const Run run{.at = i, .offset = sites[i].offset};
    if (i == 0 || !lie_alike(sites[i - 1], sites[i]) || !runs.back().absorb(run)) runs.push_back(run);
  }
  return runs;
}

std::int64_t neighbours_in_memory(std::span<const Site> sites) {
  std::int64_t count = 0;
  for (std::size_t i = 1; i < sites.size(); ++i) count += sites[i].offset == sites[i - 1].offset + 1 ? 1 : 0;
  return count;
}

// Fills `out`, which is [outer][inner] and zero.
template <typename Word>
void gather_sites(const Operand& operand, std::int64_t base, std::span<const Site> outer,
                  std::span<const Site> inner, std::byte* out) {
  const std::byte* data = operand.tensor.data();
  const std::vector<Run> runs = runs_of(inner);
  std::vector<Run> inside;
  for (std::int64_t i = 0; i < std::ssize(outer); ++i) {
    if (i == 0 || !lie_alike(outer[i - 1], outer[i])) {
      inside.clear();
      for (const Run& run : runs) {
        if (!meet_inside(outer[i], inner[run.at], operand.bounds)) continue;
        if (inside.empty() || !inside.back().absorb(run)) inside.push_back(run);
      }
    }
    for (const auto [at, count, offset, step] : inside) {
      const std::int64_t from = base + outer[i].offset + offset;
      const std::int64_t to = i * std::ssize(inner) + at;
      if (constexpr std::int64_t size = sizeof(Word); step == 1) {
        std::memcpy(out + to * size, data + from * size, count * size);
        continue;
      }
      for (std::int64_t j = 0; j < count; ++j)
        store_word(out, to + j, load_word<Word>(data, from + j * step));
    }
  }
}

}  // namespace

Operand Operand::of(const Tensor& lines, std::int64_t lines_per_row) {
  const std::size_t line_axis = lines.rank() - 2;
  const std::int64_t line_stride = lines.strides()[line_axis];
  const std::int64_t term_stride = lines.strides().back();
  Axis::Coordinates batch_strides{};
  for (std::size_t axis = 0; axis < line_axis; ++axis)
    batch_strides[axis] = lines.shape()[axis] > 1 ? lines.strides()[axis] : 0;
  return {
      .tensor = lines,
      .batch_strides = batch_strides,
      .line =
          [=](const Axis::Coordinates& at) { return Site{.offset = at[0] / lines_per_row * line_stride}; },
      .term = [=](std::int64_t k) { return Site{.offset = k * term_stride, .k = k}; },
      .is_matrix = lines_per_row == 1};
}

const Format& Operand::format() const { return widening ? widening->format : tensor.format(); }

Matrix OperandReader::read(const Operand& operand, const Axis::Coordinates& batch, const Axis& axis,
                           Span lines, std::span<const Span> terms) {
  const Matrix stored = read_stored(operand, batch, axis, lines, terms);
  if (!operand.widening) return stored;
  find_terms(operand, terms);
  return widen(*operand.widening, {stored, batch, axis, lines, terms_}, widened_);
}

void OperandReader::find_terms(const Operand& operand, std::span<const Span> terms) {
  terms_.clear();
  for (const Span& span : terms) {
    for (std::int64_t k = span.first; k < span.end(); ++k) {
      terms_.push_back(span.first < 0 ? Site{.phase = Site::nowhere} : operand.term(k));
    }
  }
}

Matrix OperandReader::read_stored(const Operand& operand, const Axis::Coordinates& batch, const Axis& axis,
                                  Span lines, std::span<const Span> terms) {
  const Tensor& tensor = operand.tensor;
  const Format& format = tensor.format();
  const std::int64_t base =
      std::inner_product(batch.begin(), batch.end(), operand.batch_strides.begin(), std::int64_t{0});
  if (operand.is_matrix && !axis.picks && terms.size() == 1 && terms[0].first >= 0) {
    const Matrix whole{.data = tensor.data() + base * format.bytes(),
                       .format = format,
                       .row_stride = tensor.strides()[tensor.rank() - 2],
                       .column_stride = tensor.strides().back()};
    return whole.window(axis.at(lines.first)[0], terms[0].first, lines.count, terms[0].count);
  }
  lines_.clear();
  for (std::int64_t line = lines.first; line < lines.end(); ++line)
    lines_.push_back(operand.line(axis.at(line)));
  find_terms(operand, terms);

  // The block takes the layout of the tensor, so that both are walked in order.
  const std::int64_t depth = std::ssize(terms_);
  const bool by_terms = neighbours_in_memory(terms_) * lines.count >= neighbours_in_memory(lines_) * depth;
  codes_.resize(lines.count * depth * format.bytes());
  std::memset(codes_.data(), 0, codes_.size());
  with_word_type(format.bytes(), [&]<typename Word>(Word) {
    gather_sites<Word>(operand, base, by_terms ? lines_ : terms_, by_terms ? terms_ : lines_, codes_.data());
  });
  return {.data = codes_.data(),
          .format = format,
          .rows = lines.count,
          .columns = depth,
          .row_stride = by_terms ? depth : 1,
          .column_stride = by_terms ? 1 : lines.count};
}

}  // namespace lastbit::internal
