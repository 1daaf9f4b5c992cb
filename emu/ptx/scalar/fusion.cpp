#include "ptx/scalar/fusion.hpp"

#include <algorithm>
#include <map>

#include "ptx/linker.hpp"
#include "ptx/scalar/arithmetic.hpp"

namespace lastbit::ptx {
namespace fusion {
namespace {

using Kind = FloatStep::Kind;

// What a register is known to hold.
struct Product {
  const FloatStep* step = nullptr;
  bool negated = false;
};

struct Pair {
  const FloatStep* sum = nullptr;
  Product product{};
  bool is_first = false;  // The product is the sum's first operand.
};

struct Analysis {
  std::vector<std::vector<Pair>> sums;  // Each with one or two products.
  std::set<const FloatStep*> needed;    // Products whose rounded value is used anyway.
};

bool can_fuse(const FloatStep& product, const FloatStep& sum) {
  const internal::ElementRule& a = product.arithmetic->rule();
  const internal::ElementRule& b = sum.arithmetic->rule();
  return a.format == b.format && a.ftz == b.ftz && product.arithmetic->pairs() == sum.arithmetic->pairs();
}

// A register that is written once holds its product everywhere. Any other holds it to the end of a straight
// run of instructions; if it is read beyond that, the product is needed.
class Tracer {
 public:
  Tracer(const std::vector<Instruction>& code, std::uint32_t rows)
      : writers_(rows), crosses_(rows), held_(rows), written_in_(rows, -1) {
    for (const Instruction& instruction : code) {
      for (const Reg reg : instruction.writes) writers_[reg.row] += instruction.guarded ? 2 : 1;
    }
  }

  void start_run() {
    for (const std::uint32_t row : transient_) {
      if (held_[row].step != nullptr) left_.emplace_back(row, held_[row].step);
      held_[row] = {};
    }
    transient_.clear();
    ++run_;
  }

  void visit(const Instruction& instruction, const FloatStep* step) {
    for (const Reg reg : instruction.reads)
      crosses_[reg.row] = crosses_[reg.row] || written_in_[reg.row] != run_;
    Product result;
    if (step != nullptr && (step->kind == Kind::sum || step->kind == Kind::difference)) {
      visit_sum(*step);
    } else if (step != nullptr && step->kind != Kind::product && !instruction.guarded) {
      result = held_[step->a.row];
      result.negated ^= step->kind == Kind::negation;
    } else {
      for (const Reg reg : instruction.reads) need(held_[reg.row].step);
      if (step != nullptr && step->kind == Kind::product && !instruction.guarded) result = {.step = step};
    }
    for (const Reg reg : instruction.writes) {
      if (instruction.guarded) need(held_[reg.row].step);
      if (!instruction.guarded) written_in_[reg.row] = run_;
      held_[reg.row] = result;
      // A copy may outlive the factors that the product last had.
      if (writers_[reg.row] > 1 || result.step != step) transient_.push_back(reg.row);
    }
  }

  Analysis finish() && {
    start_run();
    for (const auto& [row, step] : left_) {
      if (crosses_[row]) need(step);
    }
    return std::move(analysis_);
  }

 private:
  void need(const FloatStep* product) {
    if (product != nullptr) analysis_.needed.insert(product);
  }

  void visit_sum(const FloatStep& sum) {
    std::vector<Pair> pairs;
    for (const bool is_first : {true, false}) {
      const Product product = held_[(is_first ? sum.a : sum.b).row];
      if (product.step != nullptr && can_fuse(*product.step, sum)) {
        pairs.push_back({.sum = &sum, .product = product, .is_first = is_first});
      } else {
        need(product.step);
      }
    }
    if (!pairs.empty()) analysis_.sums.push_back(std::move(pairs));
  }

  std::vector<int> writers_;
  std::vector<bool> crosses_;
  std::vector<Product> held_;
  std::vector<int> written_in_;
  std::vector<std::uint32_t> transient_;
  std::vector<std::pair<std::uint32_t, const FloatStep*>> left_;
  int run_ = 0;
  Analysis analysis_;
};

// One way to fuse a sum.
struct Fused {
  Reg a{};
  Reg b{};
  Reg addend{};
  u64 product_sign = 0;  // The bits that negate.
  u64 addend_sign = 0;

  void compute(Row& out, const Warp& warp, const Arithmetic& fma, Mask active) const {
    const auto with_sign = [&](Row& row, Reg reg, u64 sign) -> const void* {
      if (sign == 0) return warp.row(reg);
      if (reg.is_wide()) {
        for (int lane = 0; lane < warp_size; ++lane) row.wide[lane] = warp.u64(reg)[lane] ^ sign;
      } else {
        for (int lane = 0; lane < warp_size; ++lane)
          row.narrow[lane] = warp.u32(reg)[lane] ^ static_cast<u32>(sign);
      }
      return &row;
    };
    Row factor;
    Row term;
    fma.compute(out, {with_sign(factor, a, product_sign), warp.row(b), with_sign(term, addend, addend_sign)},
                active);
  }
};

bool differ(const Row& x, const Row& y, Reg reg, Mask active) {
  if (reg.is_wide())
    return (lanes_where([&](int lane) { return x.wide[lane] != y.wide[lane]; }) & active) != 0;
  const u32 used = reg.bits == 16 ? 0xffff : ~0U;
  return (lanes_where([&](int lane) { return ((x.narrow[lane] ^ y.narrow[lane]) & used) != 0; }) & active) !=
         0;
}

Handler fusing(const FloatStep& sum, std::shared_ptr<const Arithmetic> fma, std::vector<Fused> ways,
               int chosen) {
  return [sum, fma = std::move(fma), ways = std::move(ways), chosen](Warp& warp, Mask active) -> Mask {
    const bool may_fuse = warp.cluster->launch->fuse;
    const bool compares = may_fuse && !warp.depends(Dependence::Cause::fusion);
    const bool fuses = may_fuse && chosen >= 0;
    Row apart;
    Row together;
    if (!fuses || compares)
      sum.arithmetic->compute(apart, {warp.row(sum.a), warp.row(sum.b), warp.row({})}, active);
    for (std::size_t i = 0; compares && i < ways.size(); ++i) {
      ways[i].compute(together, warp, *fma, active);
      if (differ(apart, together, sum.target, active)) warp.depend(Dependence::Cause::fusion);
    }
    if (fuses) ways[chosen].compute(together, warp, *fma, active);
    warp.write(sum.target, active, fuses ? &together : &apart);
    return 0;
  };
}

// The factors may be overwritten before the sum, so the product keeps copies.
std::array<Reg, 2> keep_factors(Linker& linker, Instruction& instruction, const FloatStep& product) {
  const std::array copies{linker.new_register(product.a.bits), linker.new_register(product.b.bits)};
  instruction.run = [copies, a = product.a, b = product.b, multiply = std::move(instruction.run)](
                        Warp& warp, Mask active) {
    warp.write(copies[0], active, warp.row(a));
    warp.write(copies[1], active, warp.row(b));
    return multiply(warp, active);
  };
  return copies;
}

}  // namespace
}  // namespace fusion

void fuse_products(Linker& linker, std::vector<Instruction>& code, const std::vector<bool>& starts_run) {
  using namespace fusion;
  Tracer tracer(code, linker.program().rows);
  auto step = linker.float_steps.begin();
  for (std::uint32_t pc = 0; pc < code.size(); ++pc) {
    if (starts_run[pc] || code[pc - 1].control != Instruction::Control::none) tracer.start_run();
    const bool takes_part = step != linker.float_steps.end() && step->pc == pc;
    tracer.visit(code[pc], takes_part ? &*step++ : nullptr);
  }
  const Analysis analysis = std::move(tracer).finish();

  std::map<const FloatStep*, std::array<Reg, 2>> factors;
  for (const std::vector<Pair>& pairs : analysis.sums) {
    const FloatStep& sum = *pairs[0].sum;
    const internal::ElementRule& rule = sum.arithmetic->rule();
    const u64 one_sign = u64{1} << (rule.format.bits() - 1);
    const u64 sign = sum.arithmetic->pairs() ? one_sign | one_sign << rule.format.bits() : one_sign;
    const bool subtracts = sum.kind == Kind::difference;
    std::vector<Fused> ways;
    int chosen = -1;
    for (const Pair& pair : pairs) {
      const FloatStep* product = pair.product.step;
      if (!factors.contains(product)) factors[product] = keep_factors(linker, code[product->pc], *product);
      if (chosen < 0 && !analysis.needed.contains(product)) chosen = static_cast<int>(ways.size());
      ways.push_back({.a = factors[product][0],
                      .b = factors[product][1],
                      .addend = pair.is_first ? sum.b : sum.a,
                      .product_sign = pair.product.negated != (subtracts && !pair.is_first) ? sign : 0,
                      .addend_sign = subtracts && pair.is_first ? sign : 0});
    }
    auto fma = linker.once_for<Arithmetic>("fused " + code[sum.pc].statement->spelling, [&] {
      internal::ElementRule fused = rule;
      fused.operation = internal::find_operation("fma");
      return Arithmetic(fused, sum.arithmetic->pairs());
    });
    code[sum.pc].run = fusing(sum, std::move(fma), std::move(ways), chosen);
  }
}

}  // namespace lastbit::ptx
