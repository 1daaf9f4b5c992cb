#include "attention/problem.hpp"

#include <cmath>
#include <limits>

#include "exact/value_reader.hpp"
#include "kernel/setup.hpp"
#include "support/fail.hpp"
#include "support/float_environment.hpp"
#include "support/text.hpp"
#include "tensor/interpret.hpp"

namespace lastbit::internal::sdpa {
namespace {

void require_operands(const Tensor& q, const Tensor& k, const Tensor& v) {
  if (q.rank() < 2 || q.rank() > 4 || k.rank() != q.rank() || v.rank() != q.rank()) {
    fail("Q, K and V are {}, {} and {}, but must all be [B,H,S,D], [H,S,D] or [S,D]", bracketed(q.shape()),
         bracketed(k.shape()), bracketed(v.shape()));
  }
  require_float(q.format(), "Q");
  if (k.format() != q.format() || v.format() != q.format()) {
    fail("Q, K and V are {}, {} and {}; cast them to one format", q.format().name, k.format().name,
         v.format().name);
  }
  if (!is_listed(q.format().name, "f32 tf32 f16 bf16 e4m3 e5m2 e4m3fnuz e5m2fnuz"))
    fail("attention takes f16, bf16, fp8, tf32 or f32, not {}; cast the inputs", q.format().name);
}

void require_shapes(const Problem& problem) {
  const Shape& q = problem.q.shape();
  const Shape& k = problem.k.shape();
  const Shape& v = problem.v.shape();
  const auto mismatch = [&](const std::string& rule) {
    fail("mismatched shapes: Q is {}, K is {} and V is {}, but {}; check --layout, which is {}",
         bracketed(problem.in_layout(q)), bracketed(problem.in_layout(k)), bracketed(problem.in_layout(v)),
         rule, problem.heads_inside ? "bshd" : "bhsd");
  };
  if (k[0] != q[0] || v[0] != q[0]) mismatch("all must have one batch size");
  if (k[1] != v[1] || k[2] != v[2]) mismatch("K and V must have the same heads and keys");
  if (k[3] != q[3]) mismatch("Q and K must have one head size");
  if (k[1] == 0 ? q[1] != 0 : q[1] % k[1] != 0)
    mismatch(fmt::format("{} KV heads do not divide {} query heads", k[1], q[1]));
  if (std::min(q[3], v[3]) < 1 || std::max(q[3], v[3]) > max_head_size)
    mismatch(fmt::format("a head size must be from 1 to {}", max_head_size));
  constexpr std::int64_t most_rows = std::int64_t{1} << 28;
  if (std::max({element_count({q[0], q[1], q[2]}), q[0], q[1], k[2]}) > most_rows)
    fail("attention takes at most {} rows and as many keys; give a part of the batch", grouped(most_rows));
}

Shape resolve_lengths(const Shape& given, std::int64_t batches, std::int64_t longest, std::string_view flag) {
  if (given.empty()) return Shape(batches, longest);
  if (std::ssize(given) != batches)
    fail("{} has {}, but the batch size is {}; give one for each", flag, counted(std::ssize(given), "length"),
         batches);
  for (const std::int64_t length : given) {
    if (length < 0 || length > longest) fail("{} has {}; keep each from 0 to {}", flag, length, longest);
  }
  return given;
}

Tensor broadcast_mask(const Tensor& mask, const Shape& scores) {
  const Tensor wide = with_rank(mask, 4);
  Shape strides(4);
  for (std::size_t axis = 0; axis < 4; ++axis) {
    if (wide.rank() > 4 || (wide.shape()[axis] != 1 && wide.shape()[axis] != scores[axis])) {
      fail("mismatched shapes: --mask is {}, but must broadcast to the scores, which are {}",
           bracketed(mask.shape()), bracketed(scores));
    }
    strides[axis] = wide.shape()[axis] == 1 ? 0 : wide.strides()[axis];
  }
  if (!mask.format().is_float()) {
    for_each_chunk(mask, [](std::int64_t, std::span<const std::uint64_t> codes) {
      if (std::ranges::max(codes) > 1)
        fail("--mask holds integers other than 0 and 1; if they are bit patterns, give --mask-format");
    });
  }
  return restrided(wide, scores, strides);
}

std::optional<std::int64_t> resolve_side(const std::optional<std::int64_t>& given, std::string_view flag) {
  if (given && *given < 0) fail("{} is {}; for a side without a limit, leave it out", flag, *given);
  constexpr std::int64_t beyond_any_key = std::int64_t{1} << 48;
  return given ? std::optional(std::min(*given, beyond_any_key)) : std::nullopt;
}

float resolve_scale(const std::optional<double>& given, std::int64_t depth) {
  const double scale = given.value_or(1 / std::sqrt(static_cast<double>(depth)));
  if (std::isnan(scale) || scale < 0x1p-126 || scale > 0x1p126)
    fail("--softmax-scale is {}, but must be a positive number in the normal range of f32", scale);
  return static_cast<float>(scale);
}

}  // namespace

Span Problem::band(const Query& query) const {
  if (is_padding(query)) return {};
  const std::int64_t length = kv_lengths[query.batch];
  const std::int64_t first = left ? std::clamp<std::int64_t>(diagonal(query) - *left, 0, length) : 0;
  const std::int64_t end = right ? std::clamp(diagonal(query) + *right + 1, first, length) : length;
  return {first, end - first};
}

Matrix matrix_at(const Tensor& tensor, std::int64_t batch, std::int64_t head) {
  const Shape& strides = tensor.strides();
  const std::int64_t offset = tensor.size() == 0 ? 0 : batch * strides[0] + head * strides[1];
  return {tensor.data() + offset * tensor.format().bytes(),
          tensor.format(),
          tensor.shape()[2],
          tensor.shape()[3],
          strides[2],
          strides[3]};
}

Matrix Problem::queries_of(const Query& query) const { return matrix_at(q, query.batch, query.head); }
Matrix Problem::keys_of(const Query& query) const { return matrix_at(k, query.batch, kv_heads[query.head]); }
Matrix Problem::values_of(const Query& query) const {
  return matrix_at(v, query.batch, kv_heads[query.head]);
}

void Problem::read_mask(const Query& query, std::int64_t first, std::span<double> addends) const {
  if (!mask || addends.empty()) {
    std::ranges::fill(addends, 0.0);
    return;
  }
  const Matrix part =
      matrix_at(*mask, query.batch, query.head).window(query.row, first, 1, std::ssize(addends));
  if (has_bias()) return ValueReader(part.format).read(part, 0, addends);
  part.read_row(0, addends, [](std::uint64_t keeps) {
    return keeps != 0 ? 0 : -std::numeric_limits<double>::infinity();
  });
}

Shape Problem::in_layout(Shape axes) const {
  if (heads_inside) std::swap(axes[1], axes[2]);
  return {axes.end() - static_cast<std::ptrdiff_t>(rank), axes.end()};
}

Tensor Problem::heads_first(const Tensor& tensor) const {
  const Tensor wide = with_rank(tensor, 4);
  Shape shape = wide.shape();
  Shape strides = wide.strides();
  if (heads_inside) {
    std::swap(shape[1], shape[2]);
    std::swap(strides[1], strides[2]);
  }
  return restrided(wide, shape, strides);
}

Problem make_problem(const Tensor& q, const Tensor& k, const Tensor& v, const AttentionOptions& options) {
  const DefaultFloatEnvironment environment;
  Problem problem{.gpu = &find_gpu(options.arch),
                  .top_left = options.align == AttentionOptions::Align::top_left,
                  .rank = q.rank(),
                  .heads_inside = options.layout == AttentionOptions::Layout::bshd && q.rank() > 2};
  require_operands(q, k, v);
  problem.q = problem.heads_first(q);
  problem.k = problem.heads_first(k);
  problem.v = problem.heads_first(v);
  require_shapes(problem);

  const std::int64_t batches = problem.q.shape()[0];
  const std::int64_t heads = problem.q.shape()[1];
  problem.kv_heads.resize(heads);
  for (std::int64_t head = 0; head < heads; ++head)
    problem.kv_heads[head] = head / (heads / problem.k.shape()[1]);
  problem.q_lengths = resolve_lengths(options.q_lengths, batches, problem.rows(), "--q-lengths");
  problem.kv_lengths = resolve_lengths(options.kv_lengths, batches, problem.keys(), "--kv-lengths");
  if (options.mask)
    problem.mask = broadcast_mask(*options.mask, {batches, heads, problem.rows(), problem.keys()});
  problem.left = resolve_side(options.window_left, "--window-left");
  problem.right = resolve_side(options.window_right, "--window-right");
  if (options.causal) problem.right = 0;
  problem.scale = resolve_scale(options.softmax_scale, problem.depth());

  const Format own = q.format() == formats::tf32 ? formats::f32 : q.format();
  problem.out_format = options.out_format.value_or(own.bytes() == 1 ? formats::bf16 : own);
  if (!problem.out_format.has_nan() || !problem.out_format.is_signed())
    fail("attention's output must be a signed float that has a NaN, not {}; name one with --out-format",
         problem.out_format.name);

  std::vector<Span> window = resolve_window(options.window, problem.whole_shape());
  window.insert(window.begin(), 4 - window.size(), Span{0, 1});
  if (problem.heads_inside) std::swap(window[1], window[2]);
  std::ranges::copy(window, problem.window.begin());
  return problem;
}

Queries window_queries(const Problem& problem) {
  const auto& [batches, heads, rows, columns] = problem.window;
  Queries queries;
  for (std::int64_t batch = batches.first; batch < batches.end() && columns.count > 0; ++batch) {
    const std::int64_t end = std::min(rows.end(), problem.q_lengths[batch]);
    for (std::int64_t head = heads.first; head < heads.end() && rows.first < end; ++head) {
      for (std::int64_t row = rows.first; row < end; ++row) queries.push_back({batch, head, row});
    }
  }
  return queries;
}

std::vector<Span> runs_of_one_head(const Problem& problem, std::span<const Query> queries,
                                   std::int64_t longest) {
  std::vector<Span> runs;
  for (std::int64_t i = 0; i < std::ssize(queries); ++i) {
    const bool continues = i > 0 && runs.back().count < longest && queries[i].batch == queries[i - 1].batch &&
                           problem.kv_heads[queries[i].head] == problem.kv_heads[queries[i - 1].head];
    if (!continues) runs.push_back({i, 0});
    ++runs.back().count;
  }
  return runs;
}

}  // namespace lastbit::internal::sdpa
