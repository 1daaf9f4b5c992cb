// One walk over blocks of keys, for queries that share a head of K and V.
#pragma once

#include <functional>
#include <vector>

#include "attention/online_softmax.hpp"
#include "attention/panel_product.hpp"
#include "ops/tuned_cast.hpp"

namespace lastbit::internal::sdpa {

/// Before the output cast.
struct Partial {
  std::vector<float> values{};  ///< [queries][Dv]
  std::vector<float> lse{};
};

/// The state of the first query after one block.
struct BlockTrace {
  Span keys{};
  float maximum = 0;
  float rescale = 0;
  float sum = 0;
  std::vector<float> output{};
};

using Tracer = std::function<void(const BlockTrace&)>;

/// Casts f32 values as NVIDIA's conversions do: fp8 saturates.
class Caster {
 public:
  Caster(const Format& to, Path path);
  void cast(std::span<const float> values, std::byte* codes) const;

 private:
  CastRule rule_;
  std::optional<TunedCast> tuned_;
};

/// Owns scratch memory, so each thread makes its own.
class Pass {
 public:
  Pass(const Problem& problem, const Order& order, Path path, Tracer tracer = {});

  /// They must outlive the runs.
  void load(std::span<const Query> queries);
  /// `blocks` are counted from key 0.
  void run(Span blocks, Partial& result);

 private:
  struct Panel {
    std::span<const Query> queries{};
    std::optional<OnlineSoftmax> softmax{};
    std::vector<std::byte> query_codes{};   // [D][width]
    std::vector<std::byte> weight_codes{};  // [N][width]
    tuned::Scratch<float> scores{};         // [N][width]
    tuned::Scratch<float> output{};         // [Dv][width]
    tuned::Scratch<float> before{};         // The output before this block.
    PerLane rescale{};
  };

  [[nodiscard]] Lanes lanes_of(tuned::Scratch<float>& memory, std::int64_t rows) const {
    return {memory.reserve(rows * width_), rows, width_};
  }
  /// The memory-efficient kernel cannot keep wide outputs in registers, so each block's chain starts at zero.
  [[nodiscard]] bool spills() const {
    return order_.kernel == Kernel::torch_efficient && problem_.columns() > 128;
  }
  void take_block(Span block);
  void weigh(std::size_t index, Span block, std::int64_t keys);
  void settle(Panel& panel, Span block);
  void finish(Panel& panel, std::int64_t first, Partial& result);

  const Problem& problem_;
  const Order& order_;
  Path path_;
  Tracer tracer_;
  Math math_;
  Caster caster_;
  PanelProduct with_queries_;
  PanelProduct with_weights_;
  std::int64_t width_;
  std::vector<Panel> panels_;
};

}  // namespace lastbit::internal::sdpa
