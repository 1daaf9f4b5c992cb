#include "ptx/matrix/forms.hpp"

#include <map>
#include <mutex>
#include <tuple>

#include "unit/select.hpp"
#include "warp/fragment.hpp"

namespace lastbit::ptx::matrix {

using namespace internal;

namespace {

ProductForm::InRegisters in_registers(const WarpForm& spelled, std::string_view operand,
                                      const Format& format) {
  const Layout layout = stored_layout(spelled, operand);
  Packing packing = Packing::of_registers(layout);
  packing.bits = format.bits();
  return {.count = static_cast<std::size_t>(layout.registers / (layout.bits == 64 ? 2 : 1)),
          .form = std::make_shared<const FactorForm>(FactorForm{.packing = std::move(packing)})};
}

std::vector<int> scale_lanes(const WarpForm& spelled, bool of_b) {
  const int lines = of_b ? spelled.n : spelled.m;
  std::vector<int> lanes(32);
  std::vector<int> seen(lines);
  for (const Layout::Place& place : stored_layout(spelled, of_b ? "SFB" : "SFA").places) {
    const int line = of_b ? place.column : place.row;
    if (place.element == 0) lanes[seen[line]++ * lines + line] = place.lane;
  }
  return lanes;
}

ProductForm read_product_form(const Gpu& gpu, const std::string& spelling) {
  ProductForm form{.spelled = parse_ptx_matrix(gpu, spelling)};
  const WarpForm& spelled = form.spelled;
  if (spelled.sparse || spelled.blocks != 1) form.alone.emplace(gpu.name, spelling);
  form.instruction = {
      .unit = select_instruction(gpu.name, spelled.name, spelled.a, spelled.b, spelled.d).unit,
      .k = spelled.k};
  if (spelled.input_bits == 8) form.instruction.unit = with_e2m1_in_bytes(form.instruction.unit, true, true);
  const UnitInfo& unit = form.instruction.unit->info;
  form.a = in_registers(spelled, "A", unit.a);
  if (spelled.family == WarpForm::Family::mma) form.b = in_registers(spelled, "B", unit.b);
  form.d = in_registers(spelled, "D", spelled.d);
  form.c = spelled.c == spelled.d ? form.d : in_registers(spelled, "C", spelled.c);
  if (spelled.scales != 0) {
    form.scale_lanes_a = scale_lanes(spelled, false);
    form.scale_lanes_b = scale_lanes(spelled, true);
  }
  return form;
}

}  // namespace

std::shared_ptr<const ProductForm> product_form(const Gpu& gpu, const std::string& spelling) {
  // A kernel repeats a few spellings hundreds of times.
  constexpr std::size_t most_remembered = 64;
  thread_local std::map<std::pair<const Gpu*, std::string>, std::shared_ptr<const ProductForm>> known;
  if (known.size() > most_remembered) known.clear();
  std::shared_ptr<const ProductForm>& form = known[{&gpu, spelling}];
  if (!form) form = std::make_shared<const ProductForm>(read_product_form(gpu, spelling));
  return form;
}

const Unit* with_e2m1_in_bytes(const Unit* unit, bool a, bool b) {
  a = a && unit->info.a == formats::e2m1;
  b = b && unit->info.b == formats::e2m1;
  if (!a && !b) return unit;
  static std::mutex mutex;
  static std::map<std::tuple<const Unit*, bool, bool>, Unit> units;
  const std::scoped_lock lock(mutex);
  const auto [found, is_new] = units.try_emplace({unit, a, b}, *unit);
  if (is_new && a) found->second.info.a = formats::e2m3;
  if (is_new && b) found->second.info.b = formats::e2m3;
  return &found->second;
}

}  // namespace lastbit::ptx::matrix
