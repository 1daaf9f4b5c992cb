#include "diagnose/residual/numbers.hpp"

#include "diagnose/alter.hpp"

namespace lastbit::internal::diagnose {
namespace {

Indices offsets_along(const Tensor& tensor, std::size_t axis) {
  Indices offsets = ascending(tensor.shape()[axis]);
  for (std::int64_t& offset : offsets) offset *= tensor.strides()[axis];
  return offsets;
}

}  // namespace

Numbers::Numbers(const Tensor& tensor)
    : Numbers(tensor, {offsets_along(tensor, 0), offsets_along(tensor, 1), offsets_along(tensor, 2)}) {}

Numbers::Numbers(const Tensor& tensor, Offsets offsets)
    : tensor_(tensor.format() == formats::tf32 ? tensor.reinterpreted(formats::f32) : tensor),
      offsets_(std::make_shared<const Offsets>(std::move(offsets))),
      extents_{std::ssize(offsets_->matrices), std::ssize(offsets_->rows), std::ssize(offsets_->entries)},
      is_padded_(!offsets_->row_sites.empty()) {
  constexpr std::int64_t worth_a_table = 1 << 13;
  const int bytes = format().bytes();
  if (format() == formats::f32) reading_ = Reading::f32;
  if (bytes > 2 || (bytes == 2 && size() < worth_a_table)) return;
  const auto table = std::make_shared<std::vector<double>>(std::size_t{1} << (8 * bytes));
  for (std::size_t code = 0; code < table->size(); ++code)
    (*table)[code] = number_of(code & detail::low_bits(format().bits()), format());
  table_ = table;
  reading_ = bytes == 1 ? Reading::byte_table : Reading::half_table;
}

bool Numbers::is_padding(const Place& at) const {
  return is_padded_ &&
         !meet_inside(offsets_->row_sites[at.row], offsets_->entry_sites[at.entry], offsets_->bounds);
}

double Numbers::decoded(std::int64_t offset) const {
  return with_word_type(format().bytes(), [&]<typename Word>(Word) {
    return number_of(load_word<Word>(tensor_.data(), offset), format());
  });
}

}  // namespace lastbit::internal::diagnose
