#include "io/cbor.hpp"

#include "io/byte_cursor.hpp"
#include "support/fail.hpp"

namespace lastbit::internal {
namespace {

enum class CborType : std::uint8_t { count, negative, bytes, text, array, map, tag, simple };

[[noreturn]] void refuse_cbor() { fail("its CBOR is damaged; copy or write it again"); }

// The library's parser recurses, and for strings of open length it does so without calling any hook.
void require_shallow_cbor(std::string_view bytes) {
  constexpr std::size_t max_depth = 16;
  constexpr int one_byte_follows = 24;
  constexpr int eight_bytes_follow = 27;
  ByteCursor cursor(bytes, "CBOR");
  std::vector<std::uint64_t> items_left{1};
  while (!items_left.empty()) {
    if (items_left.back()-- == 0) {
      items_left.pop_back();
      continue;
    }
    const auto head = cursor.word<std::uint8_t>();
    const auto type = static_cast<CborType>(head >> 5);
    const int form = head & 31;
    if (type == CborType::tag || form > eight_bytes_follow) refuse_cbor();
    std::uint64_t size = form < one_byte_follows ? form : 0;
    for (const char byte : cursor.take(form < one_byte_follows ? 0 : 1 << (form - one_byte_follows)))
      size = size << 8 | static_cast<std::uint8_t>(byte);
    if (type == CborType::bytes || type == CborType::text) cursor.skip(size);
    if (type != CborType::array && type != CborType::map) continue;
    if (size > cursor.rest().size()) refuse_cbor();
    if (items_left.size() > max_depth) fail("its CBOR is nested beyond the limit of {} levels", max_depth);
    items_left.push_back(type == CborType::map ? 2 * size : size);
  }
}

}  // namespace

Json parse_cbor_map(std::string_view bytes) {
  require_shallow_cbor(bytes);
  Json tree = Json::from_cbor(bytes.begin(), bytes.end(), /*strict=*/true, /*allow_exceptions=*/false);
  if (!tree.is_object()) refuse_cbor();
  return tree;
}

}  // namespace lastbit::internal
