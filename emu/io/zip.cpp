#include "io/zip.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>

#include "io/byte_cursor.hpp"
#include "io/contents.hpp"
#include "support/memory.hpp"
#include "support/text.hpp"

namespace lastbit::internal {
namespace {

constexpr std::uint64_t max_zip_members = 100'000;
// Numbers seldom shrink to a tenth. Zeros do, and may still inflate to max_expanded_bytes.
constexpr std::uint64_t max_inflation = 100;
// A match of 258 bytes takes two bits at the least.
constexpr std::uint64_t greatest_possible_inflation = 1032;
constexpr std::uint32_t see_zip64 = 0xffff'ffff;
constexpr std::uint16_t zip_stored = 0;
constexpr std::uint16_t zip_deflated = 8;

[[noreturn]] void damaged_zip(std::string_view what) {
  fail("is a damaged or truncated zip archive: {}; copy or write it again", what);
}

ByteCursor zip_record(std::string_view bytes, std::uint64_t offset, std::string_view signature) {
  ByteCursor cursor(bytes, "zip records");
  if (cursor.skip(offset).take(4) != signature) damaged_zip("a record is not where it should be");
  return cursor;
}

struct ZipDirectory {
  std::uint64_t members = 0;
  std::uint64_t offset = 0;
};

ZipDirectory find_zip_directory(std::string_view bytes) {
  // The end record has 22 bytes, and a comment of up to 65,535 may follow it.
  const std::size_t tail = bytes.size() - std::min<std::size_t>(bytes.size(), 22 + 65'535);
  const std::size_t found = bytes.substr(tail).rfind("PK\5\6", bytes.size() - tail - 22);
  if (found == std::string_view::npos) damaged_zip("it has no directory at its end");
  const std::size_t end = tail + found;
  if (end >= 20 && bytes.substr(end - 20).starts_with("PK\6\7")) {
    const auto offset = zip_record(bytes, end - 20, "PK\6\7").skip(4).word<std::uint64_t>();
    ByteCursor record = zip_record(bytes, offset, "PK\6\6");
    return {.members = record.skip(28).word<std::uint64_t>(), .offset = record.skip(8).word<std::uint64_t>()};
  }
  ByteCursor record = zip_record(bytes, end, "PK\5\6");
  return {.members = record.skip(6).word<std::uint16_t>(), .offset = record.skip(4).word<std::uint32_t>()};
}

void widen_from_zip64(ZipMember& member, std::string_view extras) {
  for (ByteCursor cursor(extras, "zip records"); cursor.rest().size() >= 4;) {
    const auto tag = cursor.word<std::uint16_t>();
    ByteCursor extra(cursor.take(cursor.word<std::uint16_t>()), "zip records");
    if (tag != 1) continue;
    for (std::uint64_t* field : {&member.size, &member.packed_size, &member.header_offset}) {
      if (*field == see_zip64) *field = extra.word<std::uint64_t>();
    }
  }
}

std::string_view packed_bytes(const ZipMember& member) {
  if ((member.flags & 1) != 0) fail("is an encrypted zip archive; unpack it first");
  if (member.method != zip_stored && member.method != zip_deflated) {
    fail("uses zip method {}, and only stored and deflated members are read; unpack it first", member.method);
  }
  if (member.method == zip_stored ? member.size != member.packed_size
                                  : member.size / greatest_possible_inflation > member.packed_size) {
    damaged_zip("a member cannot have the size that it claims");
  }
  constexpr std::size_t header_size = 30;
  ByteCursor rest(member.archive.bytes, "zip records");
  const InputFile record = member.archive.part(rest.skip(member.header_offset).take(header_size));
  ByteCursor header = zip_record(record.bytes, 0, "PK\3\4");
  const auto name_length = header.skip(22).word<std::uint16_t>();
  const auto extra_length = header.word<std::uint16_t>();
  return rest.skip(name_length + extra_length).take(member.packed_size);
}

// Never writes more than `size` bytes, whatever the stream holds.
InputFile inflated(std::string_view packed, std::uint64_t size) {
  const std::shared_ptr<void> memory = allocate(static_cast<std::int64_t>(size), "inflating it");
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  stream.next_in = reinterpret_cast<const Bytef*>(packed.data());
  stream.next_out = static_cast<Bytef*>(memory.get());
  constexpr std::uint64_t step = 1 << 30;  // zlib counts in 32 bits.
  for (int status = Z_OK; status == Z_OK && stream.total_out < size;) {
    stream.avail_in = static_cast<uInt>(std::min<std::uint64_t>(packed.size() - stream.total_in, step));
    stream.avail_out = static_cast<uInt>(std::min<std::uint64_t>(size - stream.total_out, step));
    status = inflate(&stream, Z_NO_FLUSH);
  }
  const bool whole = stream.total_out == size;
  inflateEnd(&stream);
  if (!whole) damaged_zip("a member does not inflate to its stated size");
  return {.bytes = {static_cast<const char*>(memory.get()), size}, .owner = memory};
}

}  // namespace

bool is_zip(std::string_view bytes) { return bytes.starts_with("PK\3\4") || bytes.starts_with("PK\5\6"); }

InputFile ZipMember::head(std::uint64_t count) const {
  const std::string_view packed = packed_bytes(*this);
  if (method == zip_stored) return archive.part(packed.substr(0, count));
  return inflated(archive.part(packed).bytes, std::min(count, size));
}

InputFile ZipMember::read() const {
  if (size / max_inflation > packed_bytes(*this).size() && size > max_expanded_bytes) {
    fail(
        "member '{}' would inflate from {} to {} bytes, and beyond {} MiB the limit is {} times; if you "
        "trust "
        "it, unzip it first",
        printable(name), grouped(static_cast<std::int64_t>(packed_size)),
        grouped(static_cast<std::int64_t>(size)), max_expanded_bytes >> 20, max_inflation);
  }
  InputFile contents = head(size);
  // PyTorch can be told to leave checksums out, and then writes zeros.
  if (checksum != 0 && checksum != crc32_z(0, reinterpret_cast<const Bytef*>(contents.bytes.data()), size)) {
    damaged_zip(fmt::format("member '{}' fails its checksum", printable(name)));
  }
  return contents;
}

std::vector<ZipMember> zip_members(const InputFile& archive) {
  const ZipDirectory directory = find_zip_directory(archive.bytes);
  if (directory.members > max_zip_members) {
    fail("claims {} zip members, and the limit is {}; save the tensor in a file of its own",
         directory.members, grouped(max_zip_members));
  }
  std::vector<ZipMember> members;
  std::string_view rest = ByteCursor(archive.bytes, "zip records").skip(directory.offset).rest();
  std::uint64_t room = archive.bytes.size();
  while (members.size() < directory.members) {
    ByteCursor record = zip_record(rest, 0, "PK\1\2");
    ZipMember member{.archive = archive,
                     .flags = record.skip(4).word<std::uint16_t>(),
                     .method = record.word<std::uint16_t>(),
                     .checksum = record.skip(4).word<std::uint32_t>(),
                     .packed_size = record.word<std::uint32_t>(),
                     .size = record.word<std::uint32_t>()};
    const auto name_length = record.word<std::uint16_t>();
    const auto extra_length = record.word<std::uint16_t>();
    const auto comment_length = record.word<std::uint16_t>();
    member.header_offset = record.skip(8).word<std::uint32_t>();
    member.name = record.take(name_length);
    widen_from_zip64(member, record.take(extra_length));
    rest = record.skip(comment_length).rest();
    // Members that share their bytes would multiply the limit on inflation.
    if (member.packed_size > room) damaged_zip("its members overlap, or are larger than it is");
    room -= member.packed_size;
    members.push_back(std::move(member));
  }
  return members;
}

}  // namespace lastbit::internal
