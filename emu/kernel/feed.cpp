#include "kernel/feed.hpp"

#include "kernel/math.hpp"

namespace lastbit::internal {
namespace {

std::uint32_t to_tf32(std::uint64_t word, Rounding mode) {
  return static_cast<std::uint32_t>(encode(decode(word, formats::f32), formats::tf32, mode).code);
}

}  // namespace

std::int64_t Feed::depth(std::span<const Span> terms) const {
  const bool in_place = problem_.a.is_matrix && problem_.b.is_matrix && !problem_.rows.picks &&
                        !problem_.columns.picks && terms.size() == 1 &&
                        conversion() == Schedule::Tf32::truncate;
  return std::int64_t{max_instruction_k} * (in_place ? 64 : 5);
}

Chain Feed::read(const Block& block, std::span<const Span> terms) {
  const std::int64_t batch = problem_.batches.at(block.batch)[0];
  const Matrix a = a_.read(problem_.a, batch, problem_.rows, {block.row, block.rows}, terms);
  const Matrix b = b_.read(problem_.b, batch, problem_.columns, {block.column, block.columns}, terms);
  Chain chain{.a = convert(a, 0, a_words_), .b = convert(b, 1, b_words_).transposed()};
  if (problem_.scales && problem_.scales->in_unit) {
    const std::int64_t size = problem_.scales->block;
    std::vector<Span> blocks;
    for (const Span& span : terms)
      blocks.push_back({span.first < 0 ? -1 : span.first / size, ceil_div(span.count, size)});
    std::tie(chain.scale_a, chain.scale_b) = read_scales(block, blocks);
  }
  return chain;
}

std::pair<Matrix, Matrix> Feed::read_scales(const Block& block, std::span<const Span> blocks) {
  const std::int64_t batch = problem_.batches.at(block.batch)[0];
  return {scale_a_.read(problem_.scales->a, batch, problem_.rows, {block.row, block.rows}, blocks),
          scale_b_.read(problem_.scales->b, batch, problem_.columns, {block.column, block.columns}, blocks)
              .transposed()};
}

// 3xTF32 runs small A by big B, big A by small B, then big by big. `small_turn` is this operand's turn.
Matrix Feed::convert(const Matrix& lines, int small_turn, std::vector<std::uint32_t>& words) const {
  const Schedule::Tf32 how = conversion();
  if (how == Schedule::Tf32::truncate) return lines;
  const std::int64_t step = problem_.instruction.k;
  const std::int64_t width = how == Schedule::Tf32::split ? 3 * round_up(lines.columns, step) : lines.columns;
  words.assign(lines.rows * width, 0);
  for (std::int64_t line = 0; line < lines.rows; ++line) {
    for (std::int64_t k = 0; k < lines.columns; ++k) {
      const std::uint64_t word = lines.at(line, k);
      if (how != Schedule::Tf32::split) {
        words[line * width + k] =
            to_tf32(word, how == Schedule::Tf32::rne ? Rounding::nearest_even : Rounding::nearest_away);
        continue;
      }
      const std::uint32_t big = to_tf32(word, Rounding::toward_zero);
      const std::uint32_t small =
          to_tf32(PlainMath{formats::f32}.add(word, big ^ 0x80000000U), Rounding::nearest_away);
      for (int turn = 0; turn < 3; ++turn) {
        words[line * width + (k / step * 3 + turn) * step + k % step] = turn == small_turn ? small : big;
      }
    }
  }
  return {.data = reinterpret_cast<const std::byte*>(words.data()),
          .format = formats::tf32,
          .rows = lines.rows,
          .columns = width,
          .row_stride = width,
          .column_stride = 1};
}

}  // namespace lastbit::internal
