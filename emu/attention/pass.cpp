#include "attention/pass.hpp"

#include "support/integer.hpp"

namespace lastbit::internal::sdpa {

Caster::Caster(const Format& to, Path path)
    : rule_(make_cast_rule(formats::f32, to,
                           {.overflow = to.bytes() == 1 ? Overflow::saturate : Overflow::nonfinite})) {
  if (path == Path::tuned) tuned_.emplace(rule_, 0);
}

void Caster::cast(std::span<const float> values, std::byte* codes) const {
  const int bytes = rule_.to.bytes();
  const std::int64_t done =
      tuned_ ? tuned_->convert(std::as_bytes(values).data(), codes, std::ssize(values)) : 0;
  for (std::int64_t i = done; i < std::ssize(values); ++i) {
    const std::uint64_t code = rule_.apply(word_of(values[i])).value();
    std::memcpy(codes + i * bytes, &code, bytes);
  }
}

Pass::Pass(const Problem& problem, const Order& order, Path path, Tracer tracer)
    : problem_(problem),
      order_(order),
      path_(path),
      tracer_(std::move(tracer)),
      math_(path, order.has_fast_math()),
      caster_(problem.format(), path),
      with_queries_(order.instruction, path),
      with_weights_(order.instruction, path),
      width_(with_queries_.width()) {}

void Pass::load(std::span<const Query> queries) {
  const Format& format = problem_.format();
  panels_.resize(ceil_div(std::ssize(queries), width_));
  for (std::int64_t index = 0; index < std::ssize(panels_); ++index) {
    Panel& panel = panels_[index];
    panel.queries = queries.subspan(index * width_, std::min(width_, std::ssize(queries) - index * width_));
    panel.query_codes.assign(problem_.depth() * width_ * format.bytes(), std::byte{});
    with_word_type(format.bytes(), [&]<typename Word>(Word) {
      for (std::int64_t lane = 0; lane < std::ssize(panel.queries); ++lane) {
        const Matrix q = problem_.queries_of(panel.queries[lane]);
        for (std::int64_t d = 0; d < q.columns; ++d) {
          store_word(panel.query_codes.data(), d * width_ + lane,
                     load_word<Word>(q.data, q.offset(panel.queries[lane].row, d)));
        }
      }
    });
    with_queries_.set_panel(index, {panel.query_codes.data(), format, problem_.depth(), width_, width_, 1});
  }
}

// From the scores to the operand of the second product, and to the accumulator that it starts from.
void Pass::weigh(std::size_t index, Span block, std::int64_t keys) {
  Panel& panel = panels_[index];
  const Lanes scores = lanes_of(panel.scores, block.count);
  panel.rescale = panel.softmax->advance(scores, block);
  const Format& format = problem_.format();
  panel.weight_codes.resize(block.count * width_ * format.bytes());
  caster_.cast({scores.values, static_cast<std::size_t>(block.count * width_)}, panel.weight_codes.data());
  with_weights_.set_panel(index, {panel.weight_codes.data(), format, keys, width_, width_, 1});

  const Lanes output = lanes_of(panel.output, problem_.columns());
  bool keeps_some = spills();
  for (std::int64_t lane = 0; lane < std::ssize(panel.queries); ++lane)
    keeps_some |= !panel.softmax->visits(lane, block);
  if (keeps_some)
    std::copy(output.values, output.row(output.rows), lanes_of(panel.before, output.rows).values);
  if (spills()) {
    std::fill(output.values, output.row(output.rows), 0.0F);
  } else {
    math_.apply(LaneStep::multiply, output, panel.rescale.data());
  }
}

void Pass::settle(Panel& panel, Span block) {
  const Lanes output = lanes_of(panel.output, problem_.columns());
  const Lanes before = lanes_of(panel.before, output.rows);
  for (std::int64_t lane = 0; lane < std::ssize(panel.queries); ++lane) {
    if (!panel.softmax->visits(lane, block)) {
      for (std::int64_t d = 0; d < output.rows; ++d) output.row(d)[lane] = before.row(d)[lane];
    } else if (spills()) {
      const bool is_last = panel.softmax->reach(lane).end() <= block.end();
      const float inverse = is_last ? panel.softmax->inverse(lane) : 1;
      const float of_before = math_.multiply(inverse, panel.rescale[lane]);
      for (std::int64_t d = 0; d < output.rows; ++d) {
        float& value = output.row(d)[lane];
        value = math_.fma(inverse, value, math_.multiply(of_before, before.row(d)[lane]));
      }
    }
  }
  if (!tracer_ || !panel.softmax->visits(0, block)) return;
  BlockTrace trace{block, panel.softmax->maximum(0), panel.rescale[0], panel.softmax->sum(0),
                   std::vector<float>(output.rows)};
  for (std::int64_t d = 0; d < output.rows; ++d) trace.output[d] = output.row(d)[0];
  tracer_(trace);
}

void Pass::take_block(Span block) {
  std::vector<Lanes> sums(panels_.size());
  bool any = false;
  for (std::size_t i = 0; i < panels_.size(); ++i) {
    std::int64_t lane = 0;
    while (lane < width_ && !panels_[i].softmax->visits(lane, block)) ++lane;
    if (lane == width_) continue;
    sums[i] = lanes_of(panels_[i].scores, block.count);
    std::fill_n(sums[i].values, block.count * width_, 0.0F);
    any = true;
  }
  if (!any) return;
  const Query& first = panels_[0].queries[0];
  const std::int64_t keys = std::min(block.count, problem_.kv_lengths[first.batch] - block.first);
  with_queries_.chain(problem_.keys_of(first).window(block.first, 0, keys, problem_.depth()), sums);
  for (std::size_t i = 0; i < panels_.size(); ++i) {
    if (sums[i].values == nullptr) continue;
    weigh(i, block, keys);
    sums[i] = lanes_of(panels_[i].output, problem_.columns());
  }
  with_weights_.chain(problem_.values_of(first).window(block.first, 0, keys, problem_.columns()).transposed(),
                      sums);
  for (std::size_t i = 0; i < panels_.size(); ++i) {
    if (sums[i].values != nullptr) settle(panels_[i], block);
  }
}

void Pass::finish(Panel& panel, std::int64_t first, Partial& result) {
  const Lanes output = lanes_of(panel.output, problem_.columns());
  const OnlineSoftmax& softmax = *panel.softmax;
  const bool divides = order_.kernel == Kernel::triton;
  PerLane inverses{};
  for (std::int64_t lane = 0; lane < std::ssize(panel.queries); ++lane)
    inverses[lane] = softmax.inverse(lane);
  if (!divides && !spills()) math_.apply(LaneStep::multiply, output, inverses.data());
  for (std::int64_t lane = 0; lane < std::ssize(panel.queries); ++lane) {
    const float sum = softmax.sum(lane);
    result.lse[first + lane] = softmax.lse(lane);
    float* values = &result.values[(first + lane) * output.rows];
    for (std::int64_t d = 0; d < output.rows; ++d) {
      const float value = output.row(d)[lane];
      values[d] =
          divides && sum != 0 ? float_of(sfu::divide(word_of(value), word_of(sum), true, false)) : value;
    }
  }
}

void Pass::run(Span blocks, Partial& result) {
  std::int64_t queries = 0;
  for (Panel& panel : panels_) {
    panel.softmax.emplace(problem_, order_, path_, panel.queries);
    std::fill_n(lanes_of(panel.output, problem_.columns()).values, problem_.columns() * width_, 0.0F);
    queries += std::ssize(panel.queries);
  }
  for (std::int64_t turn = 0; turn < blocks.count; ++turn) {
    const std::int64_t block = order_.is_flash() ? blocks.end() - 1 - turn : blocks.first + turn;
    take_block({block * order_.block_n, order_.block_n});
  }
  result.values.resize(queries * problem_.columns());
  result.lse.resize(queries);
  for (std::int64_t index = 0; index < std::ssize(panels_); ++index)
    finish(panels_[index], index * width_, result);
}

}  // namespace lastbit::internal::sdpa
